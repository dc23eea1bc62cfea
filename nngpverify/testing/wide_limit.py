"""A user's random networks against the Gaussian process that they should tend to.

Along a direction u of the outputs, the variance is u K u in the limit and u E[S] u at a finite
width. Simulated networks of the same width give E[S] and the noise to expect; any variance between
the two values passes.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from nngpverify.finite.simulation import simulate
from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import Network, require_network
from nngpverify.model.limits import whole_number
from nngpverify.report.data import Section, Table, overall
from nngpverify.report.report import Report
from nngpverify.testing.conventions import alternatives
from nngpverify.testing.laws import laws
from nngpverify.testing.matrices import CallError, OnRows
from nngpverify.verification.claims import calls
from nngpverify.verification.claims.phrases import short

FALSE_ALARM = 1e-3
OUTPUTS = 6000  # by default, draws times n_out
COARSEST = 0.25  # a test that would miss a variance off by more than this is inconclusive
_LEAST_DRAWS, _FEWEST_ALLOWED = 600, 30
_SIMULATED = 2000
_MOST_ROWS = 12
_DRIFT = 4  # over the width: the room for initialisations that differ at order 1/width
_FLOAT32_NOISE = 1e-10  # of a variance, relative to the largest


def check_wide_limit(
    net: Network,
    x: Any,
    draw: Callable[..., Any],
    *,
    width: int = 128,
    draws: int | None = None,
    seed: int = 0,
    timeout: float = 300.0,
) -> Report:
    """Whether `draw(x, width, seed)`, of shape (m, n_out), is a network with the limit of `net`."""
    x, width = input_rows(x), whole_number("width", width)
    seed = whole_number("seed", seed, least=0)
    draws = None if draws is None else whole_number("draws", draws)
    calls.require_signature(draw, "x", "width", "seed")
    rows = np.unique(np.linspace(0, len(x) - 1, min(len(x), _MOST_ROWS)).round().astype(int))
    limit = gram_matrix(require_network(net).layers, x[rows])
    settings = {"network": repr(net), "rows": rows, "width": width, "seed": seed}
    try:
        outputs = calls.Clock(timeout).run(partial(_drawn, draw, x, rows, width, draws, seed))
    except CallError as error:
        sections = [Section("Call", str(error), "refuted")]
    except calls.OutOfTimeError as error:
        sections = [Section("Call", str(error), "inconclusive")]
    else:
        settings |= {"draws": len(outputs), "n_out": outputs.shape[2]}
        sections = _tested(net, x[rows], rows, limit, outputs, width, seed)
    verdict = overall(sections)
    return Report(
        title=f"{calls.name_of(draw)} as a random network with the limit of {net!r}",
        verdict=verdict,
        evidence="statistical",
        summary=" ".join(section.summary for section in sections if section.verdict == verdict),
        sections=sections,
        settings={**settings, "false-alarm rate": FALSE_ALARM},
    )


def _drawn(draw: Any, x: Array, rows: Any, width: int, draws: int | None, seed: int) -> Array:
    """(draws, rows, n_out). Seeds are consecutive, and fit the 32 bits that every library takes."""
    function, start = OnRows(draw), int(np.random.default_rng(seed).integers(2**30))
    kept: list[Array] = []
    while draws is None or len(kept) < draws:
        call = f"draw(x, {width}, {start + len(kept)})"
        try:
            found = function([x], width, start + len(kept))
        except CallError as error:
            raise CallError(f"{call} failed. {error}") from None
        found = found[:, None] if found.ndim == 1 else found
        n_out = kept[0].shape[1] if kept else max(found.shape[-1] if found.ndim else 1, 1)
        if found.shape != (len(x), n_out):
            raise CallError(f"{call} returned shape {found.shape}, not ({len(x)}, n_out).")
        if not (np.abs(found) < 1e70).all():
            raise CallError(f"{call} returned NaN, or a number past 1e70.")
        kept.append(found[rows].astype(np.float64))
        draws = draws or max(math.ceil(OUTPUTS / n_out), _LEAST_DRAWS)
    return np.array(kept)


def _tested(
    net: Network, x: Array, rows: Any, limit: Array, outputs: Array, width: int, seed: int
) -> list[Section]:
    if len(outputs) < _FEWEST_ALLOWED:
        return [Section("Draws", f"{len(outputs)} draws are too few for a test.", "inconclusive")]
    if outputs.any() and (outputs == outputs[0]).all():
        return [Section("Draws", "Every seed gives the same outputs. Use the seed.", "refuted")]
    ours: Any = simulate(net, x, width=width, draws=_SIMULATED, seed=seed, n_out=4, kernels=True)
    names, directions = zip(*_directions(limit, rows), strict=True)
    test = _Variances(np.array(directions), limit, ours.kernels[:, -1], outputs, width)
    section = test.section(names)
    if section.verdict == "refuted":
        summary = " ".join([section.summary, *_conventions(net, x, test)])
        return [replace(section, summary=summary)]
    live = limit.diagonal() > 0
    return [
        section,
        laws(rows[live], outputs[:, live], ours.outputs[:, live], FALSE_ALARM / 2, _DRIFT / width),
    ]


def _directions(limit: Array, rows: Any) -> Iterator[tuple[str, Array]]:
    """Each input, and the principal axes, along which a small term such as a bias stands out."""
    yield from ((f"at row {row}", axis) for row, axis in zip(rows, np.eye(len(rows)), strict=True))
    if len(rows) > 1:
        sd = np.sqrt(limit.diagonal())
        sd = np.where(sd > 0, sd, 1)
        axes = np.linalg.eigh(limit / sd / sd[:, None])[1].T[::-1] / sd
        yield from ((f"along principal axis {n} of K", axis) for n, axis in enumerate(axes, 1))


@dataclass
class _Variances:
    directions: Array
    limit: Array
    kernels: Array
    outputs: Array
    width: int

    def __post_init__(self) -> None:
        draws, _, n_out = self.outputs.shape
        self.floor = (
            _FLOAT32_NOISE * (np.abs(self.directions) @ np.sqrt(self.limit.diagonal())) ** 2
        )
        given = np.maximum(self.along(self.kernels), 0) + self.floor
        squares = np.mean((self.directions @ self.outputs) ** 2, axis=2) + self.floor
        self.observed, self.error = squares.mean(axis=0), squares.std(axis=0) / math.sqrt(draws)
        self.finite, self.infinite = given.mean(axis=0), self.along(self.limit) + self.floor
        # Given S, a square is chi-squared. Heavy tails may show in either sample, so both count.
        noise = (2 * np.mean(given**2, axis=0) / n_out + given.var(axis=0)) / draws
        with np.errstate(invalid="ignore"):
            relative = np.fmax(noise / self.finite**2, (self.error / self.observed) ** 2)
            relative = np.nan_to_num(relative + given.var(axis=0) / len(given) / self.finite**2)
        # A mean of squares is near a gamma law, whose tails are not those of a normal one.
        shape, tail = 1 / np.maximum(relative, 1e-12), FALSE_ALARM / (4 * len(self.directions))
        self.below = special.gammaincinv(shape, tail) / shape / (1 + _DRIFT / self.width)
        self.above = special.gammainccinv(shape, tail) / shape * (1 + _DRIFT / self.width)

    def along(self, matrices: Array) -> Array:
        values: Array = np.einsum("ka,...ab,kb->...k", self.directions, matrices, self.directions)
        return values

    def range(self) -> tuple[Array, Array]:
        ends = self.finite, self.infinite
        return np.minimum(*ends) * self.below, np.maximum(*ends) * self.above

    def misfit(self, limit: Array) -> float:
        """Under 1 if the outputs would pass with this limit, and the same finite-width shift."""
        with np.errstate(all="ignore"):
            room = np.log(self.above) + np.abs(np.log(self.finite / self.infinite))
            gaps = np.abs(np.log(self.observed / (self.along(limit) + self.floor))) / room
        return float(np.nanmax(gaps, initial=0))

    def section(self, names: tuple[str, ...]) -> Section:
        (low, high), inputs = self.range(), len(self.limit)
        with np.errstate(all="ignore"):
            excess = np.fmax(self.observed / high, low / self.observed)
            resolution = np.nanmax((np.sqrt(high / low) - 1)[:inputs], initial=0)
        measured = map(partial(Estimate, kind="standard error"), self.observed, self.error)
        columns = ["variance", "yours", "limit", "passes from", "to"]
        rows = list(zip(names, measured, self.infinite, low, high, strict=True))
        blocks, data = [Table("", columns, rows)], {"resolution": resolution}
        if (failed := np.flatnonzero(excess > 1)).size:
            failed = failed[failed < inputs] if failed[0] < inputs else failed
            worst = failed[np.argmax(excess[failed])]
            seen = self.observed[worst] - self.floor[worst]
            summary = (
                f"The variance {names[worst]} is {short(seen)} +- "
                f"{short(self.error[worst], 2)}, and its limit is {short(self.infinite[worst])}. "
                f"Chance and the finite width explain {short(low[worst])} to {short(high[worst])}."
            )
            return Section("Covariance", summary, "refuted", "statistical", blocks, data)
        if resolution > COARSEST:
            summary = (
                f"A variance that is off by {resolution:.0%} could pass, which is too coarse. "
                "Raise draws=, and for a deep network width=."
            )
            return Section("Covariance", summary, "inconclusive", "statistical", blocks, data)
        summary = f"The covariance of the outputs fits the limit, to about {resolution:.0%}."
        return Section("Covariance", summary, "verified", "statistical", blocks, data)


def _conventions(net: Network, x: Array, test: _Variances) -> Iterator[str]:
    fits = []
    for words, layers in alternatives(net.layers, x.shape[1]):
        with suppress(InputError):  # that network has no kernel at these inputs
            if (other := gram_matrix(layers, x)).any() and (misfit := test.misfit(other)) < 1:
                fits.append((words.count(", and "), misfit, words.removesuffix(" (fan_in=False)")))
    if fits:
        simplest = [words for count, _, words in sorted(fits) if count == min(fits)[0]]
        yield f"The outputs would fit the network {'; or '.join(simplest[:3])}."
