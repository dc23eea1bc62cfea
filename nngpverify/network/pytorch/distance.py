"""How far a finite network's output is from its Gaussian limit, at each input.

In one dimension, W_2^2 = int (Q - q)^2 over the two quantile functions. A sample's own noise would
add to that. So the networks are split into groups, and only products of the deviations of two
different groups are averaged: their noise is independent, and cancels.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from nngpverify.finite.layer import LayerDraw, output_layer
from nngpverify.finite.sampler import Sampler
from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import checked_variance
from nngpverify.model.limits import whole_number
from nngpverify.network.mlp import MLP
from nngpverify.report.data import Curve, Plot, Section, Table, Verdict
from nngpverify.report.report import Report

MOST_ROWS = 16
FALSE_ALARM = 0.001
_GROUPS = 20
_OUTPUTS = 256  # independent given the last hidden layer, and each has the law of a real output
_LEAST_DRAWS, _MOST_DRAWS, _WORK = 200, 4000, 1e9  # by default; work counts parameters drawn

Pair = tuple[Array, Array]


@dataclass(frozen=True, kw_only=True, repr=False)
class Distance(Report):
    """Each list has an entry for each of `rows`, in the output's own units."""

    rows: Sequence[int]
    w2: Sequence[Estimate]
    variance: Sequence[Estimate]
    excess_kurtosis: Sequence[Estimate]
    limit_variance: Sequence[float]


def distance_report(
    finite: MLP,
    limit: MLP,
    widths: Sequence[int],
    x: Array,
    tolerance: Any,
    draws: int | None,
    seed: int,
    executor: Executor | None,
) -> Distance:
    rows = np.linspace(0, len(x) - 1, min(len(x), MOST_ROWS)).round().astype(int).tolist()
    tolerance, seed = checked_variance("tolerance", tolerance), whole_number("seed", seed, least=0)
    if draws is None:
        parameters = np.dot([x.shape[1], *widths], [*widths, _OUTPUTS])
        draws = int(np.clip(_WORK / parameters, _LEAST_DRAWS, _MOST_DRAWS))
    draws = -(-whole_number("draws", draws, least=_LEAST_DRAWS) // _GROUPS) * _GROUPS
    kernel = limit.nngp_estimate(x[rows])
    variance = kernel.value.diagonal()
    if not variance.all():
        raise InputError(
            f"The limit is exactly 0 at row {rows[variance.argmin()]}, so no distance is relative "
            "to it. Leave that row out."
        )
    sampler = Sampler(finite, x[rows], list(widths), n_out=_OUTPUTS)
    (outputs,) = sampler.collect(partial(_standardised, np.sqrt(variance)), draws, seed, executor)
    found = _Comparison.of(outputs, kernel.error.diagonal() / variance / 2)

    worst = int(found.w2[0].argmax())
    verdict, judgement = found.against(tolerance)
    summary = (
        f"At widths {list(widths)}, an output is at W_2 = {found.w2[0][worst]:.3g} +- "
        f"{found.w2[1][worst]:.1g} from its Gaussian limit, in units of the limit's standard "
        f"deviation. {judgement} This is at row {rows[worst]}, the worst of {len(rows)}, where the "
        f"variance is {found.variance[0][worst]:.3g} times the limit's and the excess kurtosis is "
        f"{found.kurtosis[0][worst]:.2g}."
    )
    note = "Each row is tested alone, so the distance between the joint laws is at least as large."
    if share := _bias_effect(finite, limit, x[[rows[worst]]]):
        note += (
            " The later biases vanish in the limit. At their real size, they alone multiply the "
            f"variance at row {rows[worst]} by {share:.3g}."
        )
    variances, kurtoses = _estimates(found.variance, variance), _estimates(found.kurtosis)
    table = Table(
        f"{draws:,} networks, drawn as the model was.",
        ["row", "limit's variance", "variance", "excess kurtosis", "W_2 / limit's sd"],
        list(zip(rows, variance.tolist(), variances, kurtoses, _estimates(found.w2), strict=True)),
    )
    blocks = table, _quantile_plot(found.quantiles[worst], rows[worst])
    used = {"widths": list(widths), "tolerance": tolerance, "draws": draws, "seed": seed}
    return Distance(
        title="A PyTorch model against its Gaussian limit",
        verdict=verdict,
        evidence="statistical",
        summary=summary,
        sections=[Section("Simulated outputs", note, verdict, "statistical", blocks)],
        settings={**finite.settings(), **used},
        rows=rows,
        w2=_estimates(found.w2, np.sqrt(variance)),
        variance=variances,
        excess_kurtosis=kurtoses,
        limit_variance=variance.tolist(),
    )


@dataclass(frozen=True)
class _Comparison:
    """Standardised outputs against N(0, 1), row by row. A pair is a value and its error."""

    quantiles: Array
    square: Pair  # of W_2
    variance: Pair
    kurtosis: Pair
    unsure: Array  # the relative error of the limit's standard deviation

    @classmethod
    def of(cls, outputs: Array, unsure: Array) -> "_Comparison":
        groups = np.sort(outputs.swapaxes(0, 1).reshape(len(unsure), _GROUPS, -1))
        count = groups.shape[-1]
        deviations = groups - _normal_scores(count)
        products = deviations @ deviations.mT / count * (1 - np.eye(_GROUPS))
        without = products.sum(axis=(1, 2))[:, None] - 2 * products.sum(axis=2)
        second, fourth = (_left_out(p.mean(axis=-1)) for p in (groups**2, (groups**2) ** 2))
        return cls(
            groups.mean(axis=1),
            _jackknifed(without / ((_GROUPS - 1) * (_GROUPS - 2))),
            _jackknifed(second),
            _jackknifed(fourth / np.maximum(second**2, 1e-300) - 3),
            unsure,
        )

    @property
    def w2(self) -> Pair:
        """Near 0 the root is steep, so its error is measured upward."""
        value = np.sqrt(np.maximum(self.square[0], 0))
        return value, np.sqrt(value**2 + self.square[1]) - value + self.unsure

    def against(self, tolerance: float) -> tuple[Verdict, str]:
        square, error = self.square
        room = -stdtrit(_GROUPS - 1, FALSE_ALARM / len(square)) * error
        if (square - room > (tolerance + self.unsure) ** 2).any():
            return "refuted", f"That is beyond the tolerance of {tolerance:g}."
        if (np.sqrt(np.maximum(square, 0) + room) + self.unsure <= tolerance).all():
            return "verified", f"That is within the tolerance of {tolerance:g}."
        return "inconclusive", f"More draws must tell that from the tolerance of {tolerance:g}."


def _bias_effect(finite: MLP, limit: MLP, x: Array) -> float | None:
    """The factor on the limit's variance, if its layers kept their real bias variances."""
    pairs = zip(limit.layers, finite.layers, strict=True)
    kept = tuple(replace(layer, bias_var=real.bias_var) for layer, real in pairs)
    if kept == limit.layers:
        return None
    return float((gram_matrix(kept, x) / limit.nngp(x)).item())


def _quantile_plot(quantiles: Array, row: int) -> Plot:
    normal = _normal_scores(len(quantiles))
    some = np.searchsorted(normal, np.linspace(-3, 3, 25))
    curves = [
        Curve("the finite network", list(normal[some]), list(quantiles[some])),
        Curve("its limit", [-3.0, 3.0], [-3.0, 3.0], style="dashed"),
    ]
    labels = "the limit, in its standard deviations", "the output, in the same units"
    return Plot(f"Quantiles of an output at row {row}", *labels, curves)


def _standardised(sd: Array, layers: Iterator[LayerDraw]) -> tuple[Array]:
    return (output_layer(layers).preactivations / sd[:, None],)


def _normal_scores(count: int) -> Array:
    """The expected values of so many sorted standard normals, by Blom's formula."""
    return np.asarray(ndtri((np.arange(count) + 0.625) / (count + 0.25)))


def _left_out(means: Array) -> Array:
    """The mean over all groups but each one."""
    return np.asarray((means.sum(axis=1, keepdims=True) - means) / (_GROUPS - 1))


def _jackknifed(left_out: Array) -> Pair:
    return left_out.mean(axis=1), left_out.std(axis=1) * (_GROUPS - 1) ** 0.5


def _estimates(found: Pair, unit: Array | float = 1.0) -> list[Estimate]:
    pairs = zip(*((unit * part).tolist() for part in found), strict=True)
    return [Estimate(value, error, "standard error") for value, error in pairs]
