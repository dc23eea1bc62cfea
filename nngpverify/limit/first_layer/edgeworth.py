"""E[f(u) f(v)] for sums of many small terms, u = sum_j a_j w_j and v = sum_j b_j w_j.

Sampling is poor in hundreds of dimensions, but there (u, v) is nearly Gaussian. With the joint
cumulants c_pq = k_(p+q) sum_j a_j^p b_j^q, and D_r = sum_(p+q=r) c_pq d_u^p d_v^q / (p! q!),

    E[f(u) f(v)] = E_Gaussian[(1 + D_3 + D_4 + D_3^2 / 2) f(u) f(v)] + ...
"""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from nngpverify.limit.first_layer.cubature import periodised
from nngpverify.limit.first_layer.roughness import fine_share, grid_error, grid_step
from nngpverify.limit.values import expectation_values
from nngpverify.model.arrays import Array
from nngpverify.model.expectation import Expectation
from nngpverify.model.laws import Law
from nngpverify.model.layers import Dense
from nngpverify.series.integrand import Integrand

# With a kink, the terms of D_r are infinite at rho = 1 and only their sum is finite. So they are
# taken at a correlation smaller by this share.
_RETREAT = 1e-5


def remainders(layer: Dense, f: Integrand, x: Array, most: float) -> tuple[Array, Array]:
    """For each row, the error relative to E f(u)^2, and what `concentration` may add to a pair.

    Rows whose error is already past `most` get no closer look.
    """
    size, in_pairs = _left_out(layer, f, x), np.zeros(len(x))
    a, bias, sd = _shares(layer, x)
    if not (kept := (size <= most) & (sd > 0)).any():
        return size, in_pairs
    a, bias, sd = a[kept], bias[kept], sd[kept]
    terms = np.abs(_other_terms(layer, a, bias))
    laws = map(_cumulants, (layer.weights, layer.biases))
    strength = max(k[3] ** 2 + abs(k[4]) + abs(k[6]) / 30 for k in laws)
    strength = min(strength, 1 + strength / 8)  # a characteristic function is at most 1
    longest = 2 * terms.max(axis=1)  # in u - v, where a feature changes its sign
    in_pairs[kept] = strength / 2 * fine_share(f, sd, longest, 3)
    size[kept] += in_pairs[kept] * (terms**4).sum(axis=1) / 4  # the price of _RETREAT
    if layer.weight_var and (gap := grid_step(layer.weights)):
        step = gap * np.sqrt((a**4).sum(axis=1)) + 1e-100  # no grid through all terms is coarser
        size[kept] += grid_error(f, sd, step, bias * layer.biases.is_gaussian)
    return size, in_pairs


def concentration(layer: Dense, x: Array, y: Array) -> Array:
    """For each pair, 1 if one term is all that v leaves unexplained of u; near 0 if many are."""
    (a, bias1, _), (b, bias2, _) = _shares(layer, x), _shares(layer, y)
    rho = a @ b.T + np.outer(bias1, bias2)
    a, b = _other_terms(layer, a, bias1), _other_terms(layer, b, bias2)
    a2, b2 = a * a, b * b
    ends = np.vecdot(a2, a2)[:, None] + np.vecdot(b2, b2)
    odd, square = (a2 * a) @ b.T + a @ (b2 * b).T, rho * rho
    # sum (a - rho b)^4 + sum (b - rho a)^4
    fourth = ends * (1 + square**2) - 4 * rho * (1 + square) * odd + 12 * square * (a2 @ b2.T)
    share: Array = fourth / 2 / (1 - square + 1e-7) ** 2  # 1e-7 absorbs rounding at rho = 1
    return share.clip(0, 1)


def _other_terms(layer: Dense, a: Array, bias: Array) -> Array:
    """The coefficients of the weights and then the bias, with 0 for those that are Gaussian."""
    return np.column_stack(
        [a * (not layer.weights.is_gaussian), bias * (not layer.biases.is_gaussian)]
    )


def _left_out(layer: Dense, f: Integrand, x: Array) -> Array:
    """For each row, the size of the terms left out, relative to E f(u)^2.

    A term of order r multiplies the Gaussian density by a Hermite polynomial of norm sqrt(r!).
    Where f grows fast, that polynomial's mean under the weight f^2 is larger, and counts twice.
    """
    if not (layer.weights.has_all_moments and layer.biases.has_all_moments):
        return np.full(len(x), np.inf)
    a, bias, sd = _shares(layer, x)
    a = np.abs(a)
    sizes = np.abs(_cumulants(layer.weights)), np.abs(_cumulants(layer.biases))
    d3, d4, d5, d6 = (
        (sizes[0][r] * (a**r).sum(axis=1) + sizes[1][r] * bias**r) / math.factorial(r)
        for r in range(3, 7)
    )
    left_out = {5: d5, 6: d6, 7: d3 * d4, 8: d4**2 / 2 + d3 * d5, 9: d3**3 / 6}
    z = np.linspace(-16, 16, 321)
    with np.errstate(all="ignore"):
        tilted = np.square(f(np.outer(sd, z)) * np.exp(-z * z / 4))
        hermite = tilted @ hermevander(z, 9) / tilted.sum(axis=1, keepdims=True)
        size: Array = np.sqrt(
            sum(
                np.fmax(math.factorial(r), 4 * hermite[:, r] ** 2) * d**2
                for r, d in left_out.items()
            )
        )
    return np.where((sd == 0) | ((sd > 1e-20) & (sd < 1e20)), size, np.inf)  # sd^8 must fit


def products(layer: Dense, f: Integrand, x: Array, y: Array | None, pairs: Any) -> Array:
    """The expansion at these index pairs of rows of x and y; without y, of each row with itself."""
    a, bias1, sd1 = _shares(layer, x)
    b, bias2, sd2 = (a, bias1, sd1) if y is None else _shares(layer, y)
    i, j = pairs

    def joint(p: int, q: int, weights: float, biases: float) -> Array:
        left, right = math.prod([a] * p, start=a * 0 + 1), math.prod([b] * q, start=b * 0 + 1)
        sums = np.vecdot(left, right)[i] if y is None else (left @ right.T)[i, j]
        total: Array = weights * sums + biases * bias1[i] ** p * bias2[j] ** q
        return total

    terms: dict[tuple[int, int], Array | float] = defaultdict(float)
    for r, laws in (
        (3, (layer.weights.k3, layer.biases.k3)),
        (4, (layer.weights.k4, layer.biases.k4)),
    ):
        for p in range(r + 1) if any(laws) else ():
            terms[p, r - p] = joint(p, r - p, *laws) / (math.factorial(p) * math.factorial(r - p))
    skew = [(orders, term) for orders, term in terms.items() if sum(orders) == 3]
    for ((p, q), one), ((r, s), other) in product(skew, skew):
        terms[p + r, q + s] += one * other / 2

    sd1, sd2 = sd1[i], sd2[j]
    cov = sd1 * sd2 * np.clip(joint(1, 1, 1.0, 1.0), -1, 1)
    if y is None:
        cov = sd1 * sd2

    def gaussian(p: int, q: int, cov: Array) -> Array:
        derivative = Expectation(f.activation, f.activation, f.order + p, f.order + q)
        return expectation_values(derivative, sd1 * sd1, sd2 * sd2, cov)

    values = gaussian(0, 0, cov)
    for (p, q), term in terms.items():
        derivative = np.where(term == 0, 0.0, gaussian(p, q, (1 - _RETREAT) * cov))  # a zero row
        values = values + term * sd1**p * sd2**q * derivative
    return values


def _shares(layer: Dense, x: Array) -> tuple[Array, Array, Array]:
    """The coefficients of the weights and of the bias in u / sd, and sd."""
    a = math.sqrt(layer.weight_var / x.shape[1]) * x
    sd = np.sqrt(np.vecdot(a, a) + layer.bias_var)
    unit = np.where(sd > 0, sd, 1.0)
    return a / unit[:, None], math.sqrt(layer.bias_var) / unit, sd


@lru_cache(maxsize=64)
def _cumulants(law: Law) -> Array:
    """k_0 .. k_6. The last two only size an error."""
    values, weights = law.atoms or periodised(law, (np.arange(1024) + 0.5) / 1024)
    m5, m6 = (weights @ values**r / weights.sum() for r in (5, 6))
    k5, k6 = m5 - 10 * law.k3, m6 - 15 * law.k4 - 10 * law.k3**2 - 15
    return np.array([0, 0, 1, law.k3, law.k4, *((0, 0) if law.is_gaussian else (k5, k6))])
