"""The derivatives of M(K) = E[s(z) s(z)^T], entry by entry and on the whole closed domain.

In a matrix below, [a, b] refers to the variance of a, and the transpose to that of b.
"""

from collections.abc import Sequence

import numpy as np

from nngpverify.limit.values import expectation_values
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.expectation import Expectation, kernel_of
from nngpverify.model.points import float_points
from nngpverify.series import pointwise

_ROUNDING = 2.0**-49  # 1 - |rho| below this is 0
_ALIGNED = 1e-12  # below this, the singular terms of D^2 M : C cancel to noise
_RETREAT = 1e-12  # from |rho| = 1, where single terms are infinite: a kink costs its square root
_FITTED = 1e-6  # the relative error allowed to the fitted derivatives of a Python function
_STEP = 2.0**-7
# Central differences of order 8: the weights of f(k) -+ f(-k), for k = 1 .. 4.
_STENCIL = ((4 / 5, 8 / 5), (-1 / 5, -1 / 5), (4 / 105, 8 / 315), (-1 / 280, -1 / 560))


def partials(s: Activation, kernel: Array) -> list[Array]:
    """T_1, T_c, T_11, T_1c and T_cc, or what acts as them on the boundary of the domain.

    At |rho| = 1 or zero variance the partials may be infinite. But there S has rank one and can
    move only along the ray t K, so the derivatives of T(t K) in t are all that counts. They are
    shared between the two variances. The diagonal is such an entry.
    """
    var1, var2, cov = entry_points(kernel)
    boundary = np.abs(cov) >= (1 - _ALIGNED) * np.sqrt(var1) * np.sqrt(var2)
    inside, t = np.where(boundary, 0.0, cov), kernel_of(s)
    found = [
        np.zeros_like(cov)
        if boundary.all()
        else np.where(boundary, 0.0, _derivative(t.diff(*names), var1, var2, inside))
        for names in (["var1"], ["cov"], ["var1", "var1"], ["var1", "cov"], ["cov", "cov"])
    ]
    first, second = (np.broadcast_to(v, cov.shape)[boundary] for v in (var1, var2))
    slope, curvature = _along_ray(t, first, second, cov[boundary])
    share = np.where(first > 0, np.where(second > 0, 0.5, 1.0), 0.0)
    unit = np.where(first > 0, first, 1.0)
    found[0][boundary] = share * slope / unit
    found[2][boundary] = share * curvature / unit / unit
    return found


def _derivative(e: Expectation, var1: Array, var2: Array, cov: Array | float) -> Array:
    """It multiplies a term that holds only to O(1/n), so it need not have every digit."""
    if e.left.function is None and e.right.function is None:
        return expectation_values(e, var1, var2, cov)
    return pointwise.expectation_values(e, *float_points(var1, var2, cov), tolerance=_FITTED)[0]


def _along_ray(t: Expectation, var1: Array, var2: Array, cov: Array) -> tuple[Array, Array]:
    """The first two derivatives of T(t var1, t var2, t cov) at t = 1, to about 1e-10."""
    stretches = 1 + _STEP * np.r_[0:5, -4:0][:, None]
    values = expectation_values(t, stretches * var1, stretches * var2, stretches * cov)
    slope, curvature = np.zeros_like(cov), np.zeros_like(cov)
    for steps, (odd, even) in enumerate(_STENCIL, start=1):
        above, below = values[steps] - values[0], values[-steps] - values[0]
        slope += odd * (above - below)
        curvature += even * (above + below)
    return slope / _STEP, curvature / _STEP**2


def entry_points(kernel: Array) -> tuple[Array, Array, Array]:
    """(var1, var2, cov). A cov within rounding of the boundary goes just past it, which counts as
    on it: with a jump in s, rho = 1 - 1e-16 would grow to 0.99 in three layers."""
    diagonal = kernel.diagonal(0, -2, -1)
    var1, var2 = diagonal[..., :, None], diagonal[..., None, :]
    edge = np.sqrt(var1) * np.sqrt(var2)
    aligned = np.abs(kernel) >= (1 - _ROUNDING) * edge
    return var1, var2, np.where(aligned, np.sign(kernel) * edge * (1 + _ROUNDING), kernel)


def first_order(derivatives: Sequence[Array], shift: Array) -> Array:
    """DM B."""
    half = derivatives[0] * shift.diagonal()[:, None]
    return half + half.T + derivatives[1] * shift


def second_order(derivatives: Sequence[Array], abab: Array, aaab: Array, aabb: Array) -> Array:
    """D^2 M : C / 2, from three kinds of entry of C. Price's theorem gives T_12 = T_cc / 4."""
    t_11, t_1c, t_cc = derivatives[2:]
    half = t_11 * abab.diagonal()[:, None] / 2 + t_1c * aaab
    return half + half.T + t_cc * (abab / 2 + aabb / 4)


def third_order(s: Activation, kernel: Array, aab: Array) -> Array:
    """k3 : E[d^3 (s(u) s(v))] / 6. On a row and its copy, that is a derivative of s^2."""
    var1, var2, cov = entry_points(kernel)
    aligned = (np.abs(cov) >= (1 - _ALIGNED) * np.sqrt(var1) * np.sqrt(var2)) & (cov != 0)
    copies = aligned & (np.abs(cov - var1) <= 4 * _ALIGNED * var1)
    inside = np.where(copies, 0.0, cov * (1 - _RETREAT * aligned))
    safe = np.where(var1 > 0, var1, 1.0)  # a row of variance 0 has no cumulants
    first, second = (
        _derivative(Expectation(s, s, *orders), safe, var2, inside) for orders in ((3, 0), (2, 1))
    )
    aaa = aab.diagonal()[:, None]
    half = aaa * first / 6 + aab * np.where(var2 > 0, second, 0.0) / 2
    square = _derivative(Expectation(s.power(2), s.power(0), 3), safe, safe, 0.0)
    return np.where(copies, aaa * square / 6, half + half.T)
