"""Many points between the samples. Code shows no thresholds, so a narrow fault needs numbers."""

from typing import Any

import numpy as np
import sympy

from nngpverify.model.arrays import Array
from nngpverify.model.evaluate import evaluator, numpy_arithmetic
from nngpverify.verification.claims.measurement import Measurement
from nngpverify.verification.claims.regions import Mask, correlations

_POINTS, _POINTS_BY_QUADRATURE = 2**15, 2**8
_BLOCK = 256  # code that integrates may take a large array for each point
_SHARE_OF_TIME, _RESERVE = 0.1, 0.7
_WORST_KEPT = 3
_DIAGONAL_EVERY = 8


def sweep(sparse: Measurement) -> Measurement:
    """The same points each time; slow code gets as many as fit in a tenth of its time."""
    count = _POINTS if sparse.question.is_elementary else _POINTS_BY_QUADRATURE
    reached = sparse.points[:, sparse.in_reach()]
    points = _blends(reached, count, sparse.dtype)
    if (variances := reached[:2][reached[:2] > 0]).size:
        points[:, ::_DIAGONAL_EVERY] = _diagonal(variances, count // _DIAGONAL_EVERY, sparse.dtype)
    points = points[:, _is_asked(sparse, points)]
    clock, values, raised = sparse.code.clock, [], list[str]()
    reserve = max(clock.left - _SHARE_OF_TIME * clock.limit, _RESERVE * clock.limit)
    for start in range(0, points.shape[1], _BLOCK):
        if clock.left < reserve:
            break
        found, errors = sparse.call(points[:, start : start + _BLOCK])
        values.append(found)
        raised += errors
    dense = Measurement(sparse.question, sparse.parameters, sparse.code, sparse.rtol)
    if values:
        dense.add(points[:, : len(raised)], np.concatenate(values), raised)
    return dense


def telling_misses(dense: Measurement) -> list[int]:
    """The most ordinary miss, those that bound where the code holds, and the worst."""
    if not (missed := np.flatnonzero(dense.misses())).size:
        return []
    points = dense.points[:, missed]
    low, high = np.sort(points[:2], axis=0)
    with np.errstate(all="ignore"):
        oddness = np.where(low > 0, np.maximum(high, 1 / low), np.inf)
    orders = oddness, np.where(high > 1, high, np.inf), np.where(low < 1, -low, 1)
    firsts = [*map(np.argmin, orders), np.argmin(np.abs(correlations(points)))]
    worst = np.argsort(-dense.errors()[missed], kind="stable")[:_WORST_KEPT]
    return list(dict.fromkeys(missed[[*firsts, *worst]].tolist()))


def _blends(points: Array, count: int, dtype: Any) -> Array:
    """Mixtures of two points keep what both have: an edge, equal variances, a narrow `where`."""
    rng = np.random.default_rng(0)
    first, second = (points[:, rng.integers(points.shape[1], size=count)] for _ in range(2))
    shares = rng.random((2, count))
    shares = np.where(rng.random(count) < 0.5, shares, shares[0])
    variances = first[:2] ** (1 - shares) * second[:2] ** shares
    variances = np.where(first[:2] == second[:2], first[:2], variances)
    var1, var2 = variances.astype(dtype).astype(float)
    # Stay at the first correlation, leave it by a step of any order of size, or move evenly.
    steps = [np.zeros(count), 2 ** rng.uniform(-50, 0, count), *rng.random((2, count))]
    rho = correlations(first)
    rho += np.choose(rng.integers(4, size=count), steps) * (correlations(second) - rho)
    largest = np.where(var1 == var2, 1, 1 - 3 * np.finfo(dtype).eps)  # no rounding past the edge
    edge = np.where(var1 == var2, var1, np.sqrt(var1) * np.sqrt(var2))
    return np.array([var1, var2, (np.clip(rho, -largest, largest) * edge).astype(dtype) + 0.0])


def _diagonal(variances: Array, count: int, dtype: Any) -> Array:
    """Equal variances of every size at rho = +-1, where one rounding can leave the domain."""
    low, high, rng = variances.min(), variances.max(), np.random.default_rng(0)
    sizes = np.clip(np.exp(rng.uniform(np.log(low), np.log(high), count)), low, high).astype(dtype)
    return np.array([sizes, sizes, sizes * rng.choice([1, -1], count)], dtype=float)


def _is_asked(sparse: Measurement, points: Array) -> Mask:
    """Where `where` holds however the floats in it are rounded. NaN passes no test."""
    question, (var1, var2, cov) = sparse.question, points
    arithmetic = {**numpy_arithmetic(), "Unequality": lambda a, b: (a < b) | (a > b)}
    parameters = [np.float64(value) for value in sparse.parameters]
    asked = np.ones(len(cov), dtype=bool)
    with np.errstate(all="ignore"):
        holds = evaluator(sympy.to_nnf(question.where), question.symbols, arithmetic)
        for nudge in (-1e-15, 0, 1e-15):
            asked &= holds(var1, var2, cov * (1 + nudge), *parameters)
    return asked
