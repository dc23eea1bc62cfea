"""A user's Gram function against a network's NNGP kernel."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nngpverify.limit.matrix import gram_estimate, gram_matrix, is_universal
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.definition import exact_number
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Network, require_network
from nngpverify.report.data import Section, Table, overall
from nngpverify.report.report import Report
from nngpverify.testing.conventions import Layers, alternatives, without_fan_in
from nngpverify.testing.inputs import default_inputs
from nngpverify.testing.matrices import ROUNDING_ULPS, CallError, OnRows, definiteness, symmetry
from nngpverify.verification.claims import calls
from nngpverify.verification.claims.floats import FORMATS
from nngpverify.verification.claims.phrases import matching_digits, recognised, short

_VALUES = "Values of "
_WORST_SHOWN = 5
_ORDINARY_ROWS = 6


def check_gram(
    net: Network,
    gram: Callable[..., Any],
    *,
    x: Any = None,
    rtol: float | None = None,
    scale: Any = 1,
    cross: Callable[..., Any] | bool | None = None,
    diag: Callable[..., Any] | bool | None = None,
    fan_in: bool = True,
    timeout: float = calls.TIMEOUT,
) -> Report:
    """Whether `gram(x)` is `scale` times K, to within `rtol` sqrt(K_aa K_bb).

    `cross(x, x2)` and `diag(x)` are checked too, if given; True stands for `gram(x, x2)` and
    `gram(x, diag=True)`. With `fan_in=False`, the first layer has no factor 1/n_0.
    """
    layers = require_network(net).layers
    x = default_inputs(layers, fan_in) if x is None else input_rows(x)
    if not (factor := float(exact_number(scale))) > 0:
        raise InputError(f"scale must be positive; got {quoted(scale)}.")
    given = None if rtol is None else calls.positive_number("rtol", rtol)
    calls.require_signature(gram, "x")
    cross = gram if cross is True else cross
    diag = partial(gram, diag=True) if diag is True else diag
    for function, names in ((cross, ("x", "x2")), (diag, ("x",))):
        if function is not None and function is not False:
            calls.require_signature(function, *names)
    job = _Job(layers, x, factor, fan_in, calls.Clock(timeout))
    truth = job.truth()
    settings = {"network": repr(net), "x": x, "scale": scale, "fan_in": fan_in}
    try:
        found = job.called("gram(x)", gram, [x], truth.shape)
        rtol = given or FORMATS[found.dtype.name].tolerance * len(net.layers)
        settings |= {"dtype": found.dtype.name, "rtol": rtol}
        job = replace(job, rtol=rtol + (noise := job.noise()))
        sections = [*job.square(found, truth), *job.others(truth, cross, diag)]
        if noise > rtol:
            summary = f"With these weight laws K is known only to {short(noise, 2)}. Raise rtol."
            sections.append(Section("Accuracy of K", summary, "inconclusive"))
    except CallError as error:
        sections = [Section("Call", str(error), "refuted")]
    except calls.OutOfTimeError as error:
        sections = [Section("Call", str(error), "inconclusive")]
    verdict = overall(sections)
    return Report(
        title=f"{calls.name_of(gram)} as the Gram function of {net!r}",
        verdict=verdict,
        evidence="high-precision",
        summary=_summary([section for section in sections if section.verdict == verdict]),
        sections=sections,
        settings=settings,
    )


@dataclass(frozen=True)
class _Job:
    layers: Layers
    x: Array
    scale: float
    fan_in: bool
    clock: calls.Clock
    rtol: float = 0.0

    @property
    def effective_layers(self) -> Layers:
        return self.layers if self.fan_in else without_fan_in(self.layers, self.x.shape[1])

    def truth(self, rows: Any = slice(None), ntk: bool = False) -> Array:
        return self.scale * gram_matrix(self.effective_layers, self.x[rows], ntk=ntk)

    def noise(self) -> float:
        """The relative error of K itself, where the first layer's law has to be integrated over."""
        if is_universal(self.layers):
            return 0.0
        known = gram_estimate(self.effective_layers, self.x)
        return float(_errors(known.interval(1 - 1e-6)[1], known.value, _sizes(known.value)).max())

    def called(self, name: str, function: Any, arrays: list[Array], shape: tuple[int, ...]) -> Any:
        try:
            found = self.clock.run(partial(OnRows(function), arrays))
        except CallError as error:
            raise CallError(f"{name} failed on the inputs under Settings. {error}") from None
        if found.shape != shape:
            raise CallError(f"{name} returned shape {found.shape}, where {shape} is needed.")
        return found

    def square(self, found: Any, truth: Array) -> Iterator[Section]:
        matrix, sizes = found.astype(np.float64), _sizes(truth)
        values = self.compared("gram(x)", matrix, truth, sizes)
        if values.verdict == "refuted":
            values = replace(
                values, summary=" ".join([values.summary, *self.reasons(matrix, truth)])
            )
        yield values
        if np.isfinite(matrix).all():
            yield symmetry(matrix, np.maximum(sizes, _sizes(matrix)), self.rtol)
            ulp = float(np.finfo(found.dtype).eps)
            yield definiteness(matrix, ROUNDING_ULPS * len(self.layers) * ulp)

    def others(self, truth: Array, cross: Any, diag: Any) -> Iterator[Section]:
        sizes = _sizes(truth)
        if callable(cross):
            # A square block of different rows catches code that takes their norms from one side.
            half = max(len(self.x) // 2, 1)
            for name, rows, columns in (
                (f"cross(x[:{half}], x[-{half}:])", np.s_[:half], np.s_[-half:]),
                (f"cross(x, x[:{half}])", np.s_[:], np.s_[:half]),
            ):
                block = truth[rows, columns]
                found = self.called(name, cross, [self.x[rows], self.x[columns]], block.shape)
                yield self.compared(name, found, block, sizes[rows, columns])
        if callable(diag):
            found = self.called("diag(x)", diag, [self.x], (len(self.x),))
            yield self.compared("diag(x)", found, truth.diagonal(), sizes.diagonal())

    def compared(self, name: str, found: Array, truth: Array, sizes: Array) -> Section:
        errors = _errors(found, truth, sizes)
        order = np.argsort(-errors, axis=None, kind="stable")[:_WORST_SHOWN]
        places = [tuple(map(int, np.unravel_index(index, errors.shape))) for index in order]
        data = {"worst_error": errors.max()}
        if errors.max() <= self.rtol:
            summary = (
                f"{name} is within {short(errors.max(), 2)} of K, relative to sqrt(K_aa K_bb)."
            )
            return Section(_VALUES + name, summary, "verified", data=data)
        rows = [
            [str(list(at)), str(found[at]), str(truth[at]), errors[at]]
            for at in places
            if errors[at] > self.rtol
        ]
        summary = (
            f"{name}{rows[0][0]} is {rows[0][1].replace('nan', 'NaN')}, where the kernel is "
            f"{rows[0][2]}. {(errors > self.rtol).sum()} of {errors.size} entries miss the "
            f"tolerance of {short(self.rtol)}."
        )
        table = Table("The worst entries", ["entry", "yours", "true", "error"], rows)
        return Section(_VALUES + name, summary, "refuted", blocks=[table], data=data)

    def reasons(self, found: Array, truth: Array) -> Iterator[str]:
        norms = np.linalg.norm(self.x, axis=1)
        zero = (norms == 0)[:, None] | (norms == 0)
        unit = self.x / np.where(norms > 0, norms, 1)[:, None]
        aligned = np.abs(unit @ unit.T) > 1 - 1e-9
        errors = _errors(found, truth, _sizes(truth))
        wrong, ordinary = errors > self.rtol, ~zero & ~aligned
        if ordinary.any() and not (wrong & ordinary).any():
            yield "It is right between rows that are neither zero nor parallel."
            if (wrong & zero & ~(np.eye(len(found), dtype=bool) & np.isfinite(found))).any():
                yield "It is wrong at a zero input."
            if (wrong & aligned).any() and (worst := errors[aligned].max()) < math.inf:
                yield (
                    f"On the diagonal or between parallel rows it is biased by up to "
                    f"{short(worst, 2)}, as a clip, a jitter or acos near 1 would cause."
                )
            elif (wrong & aligned).any():
                yield "It is not finite on the diagonal or between parallel rows."
            return
        rows = np.flatnonzero(norms)[:_ORDINARY_ROWS]
        with np.errstate(all="ignore"):
            if len(rows) > 2 and (words := self.convention(found, rows, ordinary)):
                yield words
            elif ordinary.any() and (worst := errors[ordinary].max()) < 0.01:
                yield f"Off the diagonal it matches to {matching_digits(math.log10(worst))} digits."

    def convention(self, found: Array, rows: Any, ordinary: Any) -> str | None:
        """A candidate must fit every pair of ordinary rows; a few rows rule most of them out."""

        def fits(kernel: Callable[[Any], Array], rescale: bool = False) -> float | None:
            for chosen in (rows, np.arange(len(self.x))):
                pairs, other = np.ix_(chosen, chosen), kernel(chosen)
                mine, theirs = found[pairs][ordinary[pairs]], other[ordinary[pairs]]
                factor = float(mine @ theirs / (theirs @ theirs)) if rescale else 1.0
                errors = _errors(
                    mine, factor * theirs, abs(factor) * _sizes(other)[ordinary[pairs]]
                )
                if len(mine) < 6 or not errors.max() <= max(self.rtol, 1e-7):
                    return None
            return factor

        def of(layers: Layers) -> Callable[[Any], Array]:
            return lambda chosen: self.scale * gram_matrix(layers, self.x[chosen])

        if factor := fits(self.truth, rescale=True):
            if abs(factor - 1) < 0.01:
                return None
            shown = recognised(factor, self.rtol) or short(factor, 6)
            return f"It is {shown} times the kernel. If that is your convention, state it: scale=."
        with suppress(InputError):
            if fits(partial(self.truth, ntk=True)):
                return "It matches the neural tangent kernel, not the NNGP kernel."
        candidates = list(alternatives(self.layers, self.x.shape[1], self.fan_in))
        for rescale in (False, True):
            for words, layers in candidates:
                with suppress(InputError):  # that network has no kernel at these inputs
                    if factor := fits(of(layers), rescale):
                        times = f"{recognised(factor, self.rtol) or short(factor, 6)} times "
                        return f"It matches {times * rescale}the network {words}."
        return None


def _summary(sections: list[Section]) -> str:
    """The first table of values in full, and the others by name."""
    later = [section for section in sections if section.title.startswith(_VALUES)][1:]
    sentences = [section.summary for section in sections if section not in later]
    if later:
        names = " and ".join(section.title.removeprefix(_VALUES) for section in later)
        outcome = "pass" if later[0].verdict == "verified" else "fail"
        sentences.append(f"The values of {names} {outcome} too.")
    return " ".join(sentences)


def _sizes(matrix: Array) -> Array:
    sd = np.sqrt(np.abs(matrix.diagonal()))
    return np.outer(sd, sd)


def _errors(found: Array, truth: Array, sizes: Array) -> Array:
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(found - truth) / sizes, nan=np.inf, posinf=np.inf)
    return np.where(found == truth, 0.0, errors)
