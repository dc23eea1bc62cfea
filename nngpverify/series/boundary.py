"""Correlations near +-1, where Mehler's series is slow for a kink or a large variance.

A few entries are integrated one by one. For many, quadrature fills a Chebyshev table on a box in
(sigma1, sigma2, sqrt(1 - |rho|)); the square root makes a kink's branch point analytic. A box is
halved until its table converges, or until it holds too few entries to be worth one.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.runtime.threads import single_threaded_blas
from nngpverify.series import chebyshev, quadrature
from nngpverify.series.blur import factors
from nngpverify.series.hermite import Index
from nngpverify.series.integrand import Integrand
from nngpverify.series.mesh import mesh_for, octave

_NODES = 19
_WORTH_A_TABLE = 50  # entries: about what a table costs
_LARGEST_ANGLE = 0.25  # beyond it, Mehler's series always converges
_BATCH = 1024

Interval = tuple[float, float]
Box = tuple[Interval, ...]


class Side(NamedTuple):
    """Entry e has the standard deviation sigmas[which[e]] on this side."""

    f: Integrand
    sigmas: Array
    which: Index

    def select(self, entries: Index) -> "Side":
        return self._replace(which=self.which[entries])


class _Table(NamedTuple):
    series: Array | None  # by sigma1, angle and sigma2; None if it has not converged
    error: float = math.inf
    smooth_in_sigma: bool = False
    refused: bool = False


def entry(
    f: Integrand, sigma1: float, g: Integrand, sigma2: float, sign: float, gap: float
) -> tuple[float, float]:
    """E[f(u) g(v)] over its Cauchy-Schwarz scale at any correlation, and the error of that."""
    values, error = _relative(f, np.array([sigma1]), g, np.array([sigma2]), sign, gap)
    return float(values[0, 0]), error


@single_threaded_blas()
def near_boundary(
    left: Side, right: Side, rho: Array, gap: Array, reuse: float = 1.0
) -> tuple[Array, Array]:
    """The same for many entries. `reuse` is how many calls like this one are to be expected."""
    if left.f == right.f:
        left, right = _larger_first(left, right)
    points = [left.sigmas[left.which], right.sigmas[right.which], np.sqrt(gap)]
    values, errors = np.empty((2, len(gap)))
    for sign, chosen, box in _octaves(left, right, rho, points):
        pending = [(chosen, box)]
        while pending:
            chosen, box = pending.pop()
            tiny = all(high - low <= 1e-14 * high for low, high in box)
            if tiny or len(chosen) * reuse < _WORTH_A_TABLE:
                triples = np.column_stack([points[0][chosen], points[1][chosen], gap[chosen]])
                distinct, inverse = np.unique(triples, axis=0, return_inverse=True)
                found = [entry(left.f, a, right.f, b, sign, c) for a, b, c in distinct.tolist()]
                values[chosen], errors[chosen] = np.array(found)[inverse.ravel()].T
                continue
            table = _table(left.f, right.f, sign, box)
            if table.series is None:
                if table.refused:  # stop now if the entries themselves are out of reach
                    last = chosen[np.argmax(points[0][chosen] * points[1][chosen])]
                    entry(left.f, points[0][last], right.f, points[1][last], sign, gap[last])
                pending += _halves(chosen, box, table.smooth_in_sigma, points)
                continue
            sides = left.select(chosen), right.select(chosen)
            values[chosen] = _evaluate(table.series, box, *sides, points[2][chosen])
            errors[chosen] = table.error
    return values, errors


def _larger_first(left: Side, right: Side) -> tuple[Side, Side]:
    """With one function on both sides, a pair of octaves needs a table in one order only."""
    sigmas, i, j = np.append(left.sigmas, right.sigmas), left.which, right.which + len(left.sigmas)
    octaves = np.frexp(sigmas)[1]
    swapped = octaves[i] < octaves[j]
    first, second = np.where(swapped, j, i), np.where(swapped, i, j)
    return Side(left.f, sigmas, first), Side(left.f, sigmas, second)


def _octaves(
    left: Side, right: Side, rho: Array, points: list[Array]
) -> Iterator[tuple[float, Index, Box]]:
    first, second = (np.frexp(side.sigmas)[1][side.which] for side in (left, right))
    keys = (first * 4096 + second) * 2 + (rho < 0)
    for key in np.unique(keys) if np.ptp(keys) else keys[:1]:
        chosen = np.flatnonzero(keys == key)
        lows = [octave(axis[chosen[0]]) for axis in points[:2]]
        angle = points[2][chosen].max()
        angles = (0.0, max(_LARGEST_ANGLE, 2 * octave(angle)) if angle else 0.0)
        yield 1.0 - 2 * int(key & 1), chosen, (*((low, 2 * low) for low in lows), angles)


def _halves(
    chosen: Index, box: Box, smooth_in_sigma: bool, points: list[Array]
) -> list[tuple[Index, Box]]:
    """The box's entries in smaller boxes."""
    if smooth_in_sigma:  # whole octaves share their blurs with other boxes
        (low, high), middle = box[2], sum(box[2]) / 2
        below = points[2][chosen] < middle
        parts = [(below, (*box[:2], (low, middle))), (~below, (*box[:2], (middle, high)))]
        return [(chosen[half], part) for half, part in parts if half.any()]
    # Kinks away from 0 meet along lines in sigma, on a scale that the angle sets.
    close = tuple(_narrowed(span, p[chosen]) for span, p in zip(box, points, strict=True))
    if close != box:
        return [(chosen, close)]
    widths = [(high - low) / high for low, high in box[:2]]
    axis = int(np.argmax([*widths, 4 * (box[2][1] - 2 * box[2][0])])) if any(widths) else 2
    below = points[axis][chosen] < sum(box[axis]) / 2
    return [
        (half, tuple(_narrowed(span, p[half]) for span, p in zip(box, points, strict=True)))
        for half in (chosen[below], chosen[~below])
        if half.size
    ]


def _narrowed(interval: Interval, points: Array) -> Interval:
    """The least interval around the points that halving reaches: other tiles will share it."""
    (low, high), least, most = interval, float(points.min()), float(points.max())
    if least == most:
        return least, most
    while low < (middle := (low + high) / 2) < high and not least < middle <= most:
        low, high = (low, middle) if most < middle else (middle, high)
    return low, high


def _relative(
    f: Integrand, first: Array, g: Integrand, second: Array, sign: float, gap: float
) -> tuple[Array, float]:
    rows, columns = _norms(f, tuple(first))[:, None], _norms(g, tuple(second))[:, None]
    noise = mesh_for(f, first).noise + mesh_for(g, second).noise

    def block(order: int) -> Array:
        left, right = factors(f, first, g, second, sign, gap, order)
        return (left / rows) @ (right / columns).T  # scaled first, or the product may underflow

    return quadrature.refined(f, block, noise)


@lru_cache(maxsize=256)
def _norms(f: Integrand, sigmas: tuple[float, ...]) -> Array:
    return quadrature.norms(f, np.array(sigmas))[0]


@lru_cache(maxsize=1024)
def _table(f: Integrand, g: Integrand, sign: float, box: Box) -> _Table:
    counts = [_node_count(*box[0]), _node_count(*box[1]), _NODES if box[2][1] > box[2][0] else 1]
    first, second, angles = (chebyshev.nodes(*s, n) for s, n in zip(box, counts, strict=True))
    layers, error = [], 0.0
    try:
        for angle in angles:
            layer, layer_error = _relative(f, first, g, second, sign, angle**2)
            layers.append(layer)
            error = max(error, layer_error)
            for axis in (0, 1):  # most tables that fail do so on their first layer
                if not _converged(chebyshev.coefficients(layer, axis), axis, error)[1]:
                    return _Table(None)
    except AccuracyError:
        return _Table(None, refused=True)
    series = np.stack(layers, axis=1)
    tail, good = _converged(chebyshev.coefficients(series, 1), 1, error)
    if not good:
        return _Table(None, smooth_in_sigma=True)
    for axis in range(3):
        series = chebyshev.coefficients(series, axis)
    large = np.nonzero(np.abs(series) > 2e-16)
    series = series[tuple(slice(index.max(initial=0) + 1) for index in large)]
    return _Table(series.copy(), 2 * error + tail + 4 * chebyshev.GOAL)


def _converged(series: Array, axis: int, noise: float) -> tuple[float, bool]:
    sizes = np.abs(np.moveaxis(series, axis, 0)).reshape(series.shape[axis], -1).max(axis=1)
    error, good = chebyshev.verdict(sizes)
    return error, good or error <= noise


def _node_count(low: float, high: float) -> int:
    """Fewer on a narrow interval, as when the variances of a deep network have converged."""
    return 1 if low == high else 7 if high - low < 1e-9 * high else _NODES


def _evaluate(series: Array, box: Box, left: Side, right: Side, angles: Array) -> Array:
    (rows, row), (columns, column) = (
        _bases(side, interval, count)
        for side, interval, count in zip((left, right), box, series.shape[::2], strict=False)
    )
    t = chebyshev.standardised(angles, *box[2])
    if len(rows) * len(columns) <= min(8 * len(t), 2**18):  # most of a block: two matrix products
        planes = np.tensordot(rows, series, 1).transpose(1, 0, 2) @ columns.T
        place = row * len(columns) + column
        return _clenshaw(planes.reshape(len(planes), -1).take(place, axis=1), t)
    values = np.empty_like(t)
    for start in range(0, len(t), _BATCH):
        part = slice(start, start + _BATCH)
        halves = np.tensordot(rows[row[part]], series, 1)
        values[part] = _clenshaw(np.einsum("ekb,eb->ke", halves, columns[column[part]]), t[part])
    return values


def _bases(side: Side, interval: Interval, count: int) -> tuple[Array, Index]:
    """The basis at each sigma that is in use, and each entry's row of it."""
    used = np.bincount(side.which, minlength=len(side.sigmas)) > 0
    return chebyshev.basis(side.sigmas[used], *interval, count), (np.cumsum(used) - 1)[side.which]


def _clenshaw(series: Array, t: Array) -> Array:
    """sum_k series[k] T_k(t), overwriting `series`."""
    twice = 2 * t
    for k in range(len(series) - 1, 0, -1):
        series[k - 1] += (twice if k > 1 else t) * series[k]
        if k > 1:
            series[k - 2] -= series[k]
    return np.asarray(series[0])
