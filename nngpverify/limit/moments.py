"""The delta method through the layers: the mean shift and entry variances of S, in O(m^2).

With J = Cw DM(K), to first order in 1/n (Trevisan 2023, 4.26 to 4.28, and the next term):

    C' = Cw^2 V(K) / n + J C J^T        B' = J B + (Cw / 2) D^2 M(K) : C

Entry (a, b) of the next layer depends on entries aa, bb and ab alone, so only their covariances
are carried. In a matrix below, [a, b] refers to entry aa, and the transpose to entry bb.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nngpverify.limit.values import expectation_values
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import Expectation, kernel_of
from nngpverify.model.layers import Dense, Network, per_layer, require_network
from nngpverify.model.limits import whole_number
from nngpverify.runtime.memory import require_memory

_ROUNDING = 2.0**-49  # 1 - |rho| below this is 0
_ALIGNED = 1e-12  # below this, the singular terms of D^2 M : C cancel to noise
_STEP = 2.0**-7
# Central differences of order 8: the weights of f(k) -+ f(-k), for k = 1 .. 4.
_STENCIL = ((4 / 5, 8 / 5), (-1 / 5, -1 / 5), (4 / 105, 8 / 315), (-1 / 280, -1 / 560))


@dataclass(frozen=True)
class LayerMoments:
    """One layer's (m, m) matrices."""

    kernel: Array  # K
    mean_shift: Array  # B = E S - K
    variance: Array  # Var S_ab
    with_diagonal: Array  # Cov(S_aa, S_ab)
    between_diagonals: Array  # Cov(S_aa, S_bb)


def layer_moments(net: Network, x: Any, width: Any) -> Iterator[LayerMoments]:
    """The moments of S^1 .. S^(depth+1), in turn. `width` is one number or one per hidden layer."""
    layers = require_network(net).layers
    widths = [whole_number("width", n) for n in per_layer("width", width, net.depth)]
    for number, layer in enumerate(layers[:-1], start=1):  # the output's law does not enter S
        if not layer.is_gaussian:
            raise InputError(
                f"The delta method needs Gaussian weights and biases; layer {number} has "
                f"{layer.weights} weights and {layer.biases} biases. Use simulate instead."
            )
    x = input_rows(x)
    require_memory((25, len(x), len(x)), f"The delta method on {len(x):,} inputs", "Use fewer.")
    return _recursion(layers, x, widths)


def first_kernel(layer: Dense, x: Array) -> Array:
    """K^1 = Cb + Cw x x^T / n_0."""
    with np.errstate(over="ignore", invalid="ignore"):
        kernel: Array = layer.bias_var + layer.weight_var / x.shape[1] * (x @ x.T)
    return _finite(kernel, 1)


def entry_values(expectation: Expectation, kernel: Array) -> Array:
    """The expectation at (K_aa, K_bb, K_ab), for a matrix K or a stack of them."""
    return expectation_values(expectation, *_points(kernel))


def _recursion(layers: tuple[Dense, ...], x: Array, widths: list[int]) -> Iterator[LayerMoments]:
    kernel = first_kernel(layers[0], x)
    moments = LayerMoments(kernel, *[np.zeros_like(kernel)] * 4)
    yield moments
    for number, (layer, width) in enumerate(zip(layers[1:], widths, strict=True), start=2):
        with np.errstate(over="ignore", invalid="ignore"):
            moments = _next_moments(moments, layer, width)
        for matrix in vars(moments).values():
            _finite(matrix, number)
        yield moments


def _next_moments(before: LayerMoments, layer: Dense, width: int) -> LayerMoments:
    s = layer.activation
    assert s is not None
    mean = entry_values(kernel_of(s), before.kernel)
    squares = entry_values(kernel_of(s.power(2)), before.kernel)
    cube = entry_values(Expectation(s.power(3), s), before.kernel)
    power = mean.diagonal()[:, None]
    fresh = squares - mean**2, cube - power * mean, squares - power * power.T
    shift, *carried = _carried(before, s) if before.variance.any() else [np.zeros_like(mean)] * 4
    variance, with_diagonal, between = (
        layer.weight_var**2 * (new / width + old) for new, old in zip(fresh, carried, strict=True)
    )
    return LayerMoments(
        layer.bias_var + layer.weight_var * (mean + mean.T) / 2,
        layer.weight_var * shift,
        np.maximum(variance + variance.T, 0) / 2,
        with_diagonal,
        between,
    )


def _carried(before: LayerMoments, s: Activation) -> tuple[Array, Array, Array, Array]:
    """DM B + D^2 M : C / 2, and the three kinds of entry of DM C DM^T."""
    t_1, t_c, t_11, t_1c, t_cc = _partials(s, before.kernel)
    c_abab, c_aaab, c_aabb = before.variance, before.with_diagonal, before.between_diagonals
    c_aaaa = c_abab.diagonal()[:, None]
    b = before.mean_shift
    half = t_1 * b.diagonal()[:, None] + t_11 * c_aaaa / 2 + t_1c * c_aaab
    # Price's theorem gives T_12 = T_cc / 4.
    shift = half + half.T + t_c * b + t_cc * (c_abab / 2 + c_aabb / 4)

    with_aa = t_1 * c_aaaa + t_1.T * c_aabb + t_c * c_aaab  # Cov(S_aa, dT_ab)
    with_ab = t_1 * c_aaab + t_1.T * c_aaab.T + t_c * c_abab  # Cov(S_ab, dT_ab)
    slope = 2 * t_1.diagonal()[:, None]
    variance = t_1 * with_aa + (t_1 * with_aa).T + t_c * with_ab
    return shift, variance, slope * with_aa, slope * slope.T * c_aabb


def _partials(s: Activation, kernel: Array) -> list[Array]:
    """T_1, T_c, T_11, T_1c and T_cc, or what acts as them on the boundary of the domain.

    At |rho| = 1 or zero variance the partials may be infinite. But there S has rank one and can
    move only along the ray t K, so the derivatives of T(t K) in t are all that counts. They are
    shared between the two variances. The diagonal is such an entry.
    """
    var1, var2, cov = _points(kernel)
    boundary = np.abs(cov) >= (1 - _ALIGNED) * np.sqrt(var1) * np.sqrt(var2)
    inside, t = np.where(boundary, 0.0, cov), kernel_of(s)
    partials = [
        np.zeros_like(cov)
        if boundary.all()
        else np.where(boundary, 0.0, expectation_values(t.diff(*names), var1, var2, inside))
        for names in (["var1"], ["cov"], ["var1", "var1"], ["var1", "cov"], ["cov", "cov"])
    ]
    first, second = (np.broadcast_to(v, cov.shape)[boundary] for v in (var1, var2))
    slope, curvature = _along_ray(t, first, second, cov[boundary])
    share = np.where(first > 0, np.where(second > 0, 0.5, 1.0), 0.0)
    unit = np.where(first > 0, first, 1.0)
    partials[0][boundary] = share * slope / unit
    partials[2][boundary] = share * curvature / unit / unit
    return partials


def _along_ray(t: Expectation, var1: Array, var2: Array, cov: Array) -> tuple[Array, Array]:
    """The first two derivatives of T(t var1, t var2, t cov) at t = 1, to about 1e-10."""

    def at(steps: int) -> Array:
        stretch = 1 + steps * _STEP
        return expectation_values(t, stretch * var1, stretch * var2, stretch * cov)

    centre, slope, curvature = at(0), np.zeros_like(cov), np.zeros_like(cov)
    for steps, (odd, even) in enumerate(_STENCIL, start=1):
        above, below = at(steps) - centre, at(-steps) - centre
        slope += odd * (above - below)
        curvature += even * (above + below)
    return slope / _STEP, curvature / _STEP**2


def _points(kernel: Array) -> tuple[Array, Array, Array]:
    """(var1, var2, cov). A cov within rounding of the boundary goes just past it, which counts as
    on it: with a jump in s, rho = 1 - 1e-16 would grow to 0.99 in three layers."""
    diagonal = kernel.diagonal(0, -2, -1)
    var1, var2 = diagonal[..., :, None], diagonal[..., None, :]
    edge = np.sqrt(var1) * np.sqrt(var2)
    aligned = np.abs(kernel) >= (1 - _ROUNDING) * edge
    return var1, var2, np.where(aligned, np.sign(kernel) * edge * (1 + _ROUNDING), kernel)


def _finite(matrix: Array, number: int) -> Array:
    if not np.isfinite(matrix).all():
        raise InputError(
            f"The moments of S overflow float64 at layer {number}. Scale the inputs down, or "
            "lower weight_var or the depth."
        )
    return matrix
