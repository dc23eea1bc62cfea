"""Chebyshev interpolation, and what its last coefficients say about its error."""

from functools import cache

import numpy as np

from nngpverify.model.arrays import Array

GOAL = 2e-14  # well inside the tolerance, because a deep network adds up its layers' errors
NOISE = 2e-13  # the most that is accepted where rounding keeps a fit from GOAL


def nodes(low: float | Array, high: float | Array, count: int) -> Array:
    """`count` Chebyshev points from low to high, ends included, along the last axis."""
    share = np.sin(np.linspace(0, np.pi / 2, count)) ** 2
    return np.asarray(np.minimum(low + (high - low) * share, high))


@cache
def _transform(count: int) -> Array:
    if count == 1:
        return np.ones((1, 1))
    last = count - 1
    turns = np.outer(np.arange(count), np.arange(last, -1, -1)) % (2 * last)
    matrix: Array = np.cos(np.pi * turns / last) * (2 / last)
    matrix[[0, -1]] /= 2
    matrix[:, [0, -1]] /= 2
    return matrix


def coefficients(values: Array, axis: int = 0) -> Array:
    """The Chebyshev series through values at `nodes`, along one axis."""
    return np.moveaxis(np.tensordot(_transform(values.shape[axis]), values, (1, axis)), 0, axis)


def standardised(points: Array, low: float, high: float) -> Array:
    """[low, high] mapped to [-1, 1]."""
    return (points - low) * (2 / (high - low)) - 1 if high > low else np.zeros_like(points)


def basis(points: Array, low: float, high: float, count: int) -> Array:
    """T_0 .. T_(count - 1) of the interval, with one row for each point."""
    t = standardised(points, low, high)
    return np.asarray(np.polynomial.chebyshev.chebvander(t, count - 1), dtype=np.float64)


def settled(tail: Array | float, earlier: Array | float) -> Array:
    """Whether a series has converged, or has levelled off at a harmless level of noise.

    `tail` is the relative size of its last coefficients, and `earlier` that of those before.
    """
    return np.asarray((tail <= GOAL) | ((tail <= NOISE) & (earlier <= 8 * tail)))


def verdict(sizes: Array) -> tuple[float, bool]:
    """The error of a series whose coefficients have these relative sizes, and if it will do."""
    if len(sizes) == 1:
        return 0.0, bool(np.isfinite(sizes[0]))
    tail = float(sizes[-2:].max())
    return 2 * tail, bool(settled(tail, sizes[-5:-2].max()))
