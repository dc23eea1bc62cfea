"""What the Edgeworth series cannot see: the law of z at the scale of a single term.

The series describes the characteristic function near 0. Discrete weights give it further peaks,
and so do two rows that differ in a few features. These count as far as f has such frequencies.
"""

import math
from functools import lru_cache

import numpy as np

from nngpverify.limit.first_layer.cubature import at_points
from nngpverify.limit.values import expectation_values
from nngpverify.model.arrays import Array
from nngpverify.model.expectation import Expectation
from nngpverify.model.laws import Law
from nngpverify.model.ties import tie_points
from nngpverify.series.integrand import Integrand

_STRATA = 1024


def fine_share(f: Integrand, sd: Array, length: Array, order: int) -> Array:
    """The share of E f(u)^2 that varies within `length` standard deviations, for Gaussian u.

    Hermite degree k has the frequency sqrt(k) / sd, and the kernel is sum_k c_k^2 rho^k. So its
    differences near rho = 1 weight that degree by (1 - exp(-k length^2))^order.
    """
    steps = np.arange(order + 1)
    kernel = _kernel(f, sd[:, None], np.exp(-np.outer(length**2, steps)))
    signs = np.array([(-1) ** j * math.comb(order, j) for j in range(order + 1)])
    share: Array = np.abs(kernel @ signs) / np.where(kernel[:, 0] > 0, kernel[:, 0], 1.0)
    return share


def grid_error(f: Integrand, sd: Array, step: Array, blur: Array) -> Array:
    """Relative to E f(u)^2, if u / sd lies on or near a grid of this step or a finer one.

    The first peak is at 2 pi / step, and one factor of f(u) f(v) must supply half of that
    frequency. A Gaussian bias of deviation `blur` damps it, unless it cancels, as in u - v.
    """
    fine = fine_share(f, sd, step / np.pi, 4) / (1 - 1 / math.e) ** 4
    damping = np.exp(-2 * (np.pi * blur / step) ** 2)
    error: Array = 2 * fine + damping * (2 * np.sqrt(fine) + _point_error(f, sd, step))
    return error


@lru_cache(maxsize=64)
def grid_step(law: Law) -> float:
    """The widest gap between the law's values or clusters of values; 0 if they are spread out."""
    if (atoms := law.atoms) is not None:
        return float(np.diff(np.sort(atoms[0])).max())
    gaps = np.diff(law.quantile((np.arange(_STRATA) + 0.5) / _STRATA))
    if np.median(gaps) > 0.01 * gaps.mean():
        return 0.0
    return float(gaps[_STRATA // 16 : -_STRATA // 16].max() or gaps.max())


def _point_error(f: Integrand, sd: Array, step: Array) -> Array:
    """A value that f takes only at one point is nothing to a Gaussian, but a grid may hit it."""
    points = np.array(tie_points(f.activation))[:, None]
    near = 1e-3 * step * sd
    beside = (f(points - near) + f(points + near)) / 2
    size = np.sqrt(_kernel(f, sd, np.ones_like(sd))) + 1e-100
    excess = np.abs(at_points(f, points) - beside) / size
    chance = step * np.exp(-((points / sd) ** 2) / 2) / math.sqrt(2 * math.pi)
    error: Array = (chance * excess * (excess + 2 * np.abs(beside) / size + 2)).sum(axis=0)
    return error


def _kernel(f: Integrand, sd: Array, rho: Array) -> Array:
    kernel = Expectation(f.activation, f.activation, f.order, f.order)
    return expectation_values(kernel, sd * sd, sd * sd, sd * sd * rho)
