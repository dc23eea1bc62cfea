"""The delta method through the layers: the mean shift and entry variances of S, in O(m^2).

With J = Cw DM(K), to first order in 1/n (Trevisan 2023, 4.26 to 4.28, and the next term):

    C' = Cw^2 V(K) / n + J C J^T        B' = J B + (Cw / 2) D^2 M(K) : C

Entry (a, b) of the next layer depends on entries aa, bb and ab alone, so only their covariances
are carried. In a matrix below, [a, b] refers to entry aa, and the transpose to entry bb.

Non-Gaussian weights give z the cumulants k3 Cw^1.5 E[s s s] / sqrt(n) and k4 Cw^2 E[s s s s] / n,
which add to the next B. In the first layer, they change the law under which V is taken.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nngpverify.limit.derivatives import (
    entry_points,
    first_order,
    partials,
    second_order,
    third_order,
)
from nngpverify.limit.first_layer.cubature import COPIES, Cubature
from nngpverify.limit.matrix import gram_matrix
from nngpverify.limit.values import expectation_values
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import Expectation
from nngpverify.model.layers import Dense, Network, per_layer, require_network
from nngpverify.model.limits import whole_number
from nngpverify.runtime.memory import require_memory

_SYMMETRIC = 1e-9  # a standardised third moment below this is 0


Powers = Callable[[int, int], Array]  # (i, j) -> E[s(z_a)^i s(z_b)^j]


@dataclass(frozen=True)
class LayerMoments:
    """One layer's (m, m) matrices. Those that Gaussian weights lack are None."""

    kernel: Array  # K
    mean_shift: Array  # B = E S - K
    variance: Array  # Var S_ab
    with_diagonal: Array  # Cov(S_aa, S_ab)
    between_diagonals: Array  # Cov(S_aa, S_bb)
    skew_shift: Array | None = None  # the part of B that is of order 1/sqrt(n)
    third_aab: Array | None = None  # cumulants of z given the layer before
    fourth_aaab: Array | None = None
    fourth_aabb: Array | None = None


def layer_moments(
    net: Network, x: Any, width: Any, copies: Sequence[int] = range(COPIES)
) -> Iterator[LayerMoments]:
    """The moments of S^1 .. S^(depth+1), in turn. `width` is one number or one per hidden layer.

    `copies` are those of the cubature rule that a non-Gaussian first layer needs.
    """
    layers = require_network(net).layers
    widths = [whole_number("width", n) for n in per_layer("width", width, net.depth)]
    for number, layer in enumerate(layers[:-1], start=1):  # the output's law does not enter S
        require_expansion(layer, number, is_first=number == 1)
    x = input_rows(x)
    require_memory((25, len(x), len(x)), f"The delta method on {len(x):,} inputs", "Use fewer.")
    return _recursion(layers, x, widths, copies)


def require_expansion(layer: Dense, number: int, is_first: bool = False) -> None:
    """An error if the law of this layer's z has no expansion around its limit."""
    for law, variance in (layer.weights, layer.weight_var), (layer.biases, layer.bias_var):
        if variance and not law.has_all_moments:
            raise InputError(
                f"Layer {number} has {law} parameters, which lack some moments, so there is no "
                "expansion in 1/n. Use simulate instead."
            )
    if layer.bias_var and not layer.biases.is_gaussian and not is_first:
        raise InputError(
            f"Layer {number} has {layer.biases} biases, so it is not Gaussian at any width. "
            "Make them Gaussian, or use simulate instead."
        )


def first_kernel(layer: Dense, x: Array) -> Array:
    """K^1 = Cb + Cw x x^T / n_0."""
    with np.errstate(over="ignore", invalid="ignore"):
        kernel: Array = layer.bias_var + layer.weight_var / x.shape[1] * (x @ x.T)
    return _finite(kernel, 1)


def entry_values(expectation: Expectation, kernel: Array) -> Array:
    """The expectation at (K_aa, K_bb, K_ab), for a matrix K or a stack of them."""
    return expectation_values(expectation, *entry_points(kernel))


def _recursion(
    layers: tuple[Dense, ...], x: Array, widths: list[int], copies: Sequence[int]
) -> Iterator[LayerMoments]:
    kernel = first_kernel(layers[0], x)
    moments = LayerMoments(kernel, *[np.zeros_like(kernel)] * 4)
    yield moments
    for number, (layer, width) in enumerate(zip(layers[1:], widths, strict=True), start=2):
        s = layer.activation
        assert s is not None
        with np.errstate(over="ignore", invalid="ignore"):
            if number == 2 and not layers[0].is_gaussian:
                powers = _first_layer_powers(layers[0], layer, x, copies)
                moments = _next_moments(moments, layer, width, powers)
                moments = replace(moments, kernel=gram_matrix(layers[:2], x))
            else:
                moments = _next_moments(moments, layer, width, partial(_powers, s, moments.kernel))
        for matrix in vars(moments).values():
            if matrix is not None:
                _finite(matrix, number)
        yield moments


def _powers(s: Activation, kernel: Array, i: int, j: int) -> Array:
    return entry_values(Expectation(s.power(i), s.power(j)), kernel)


def _first_layer_powers(first: Dense, second: Dense, x: Array, copies: Sequence[int]) -> Powers:
    """Under the true law of z^1."""
    rule, s = Cubature(first, x.shape[1]), second.activation
    assert s is not None
    copies = copies[: rule.copies]
    wanted = [(1, 1), (2, 2), (3, 1), *([(2, 1)] if second.weights.k3 else [])]
    totals = {orders: np.zeros((len(x), len(x))) for orders in wanted}
    for copy in copies:
        for points, weights in rule.nodes(copy):
            h = s(rule.preactivations(x, points, s))
            raised = {1: h * np.sqrt(weights / len(copies))}
            raised[2] = raised[1] * h
            raised[3] = raised[2] * h
            for (i, j), total in totals.items():
                total += raised[i] @ raised[j].T  # with i = j, NumPy computes one triangle
    return lambda i, j: totals[i, j]


def _next_moments(before: LayerMoments, layer: Dense, width: int, powers: Powers) -> LayerMoments:
    s, gain = layer.activation, layer.weight_var
    assert s is not None
    mean, squares, cube = powers(1, 1), powers(2, 2), powers(3, 1)
    power = mean.diagonal()[:, None]
    fresh = squares - mean**2, cube - power * mean, squares - power * power.T
    skew, carried = None, [np.zeros_like(mean)] * 4
    if before.variance.any() or before.fourth_aabb is not None:
        derivatives = partials(s, before.kernel)
        carried = _carried(before, derivatives)
        if before.skew_shift is not None:
            skew = gain * first_order(derivatives, before.skew_shift)
    shift = gain * carried[0]
    if before.third_aab is not None:
        gained = gain * third_order(s, before.kernel, before.third_aab)
        shift, skew = shift + gained, gained if skew is None else skew + gained
    variance, with_diagonal, between = (
        gain**2 * (new / width + old) for new, old in zip(fresh, carried[1:], strict=True)
    )
    moments = LayerMoments(
        layer.bias_var + gain * (mean + mean.T) / 2,
        shift,
        np.maximum(variance + variance.T, 0) / 2,
        with_diagonal,
        between,
        skew,
    )
    if layer.weights.is_gaussian or not (gain and layer.weights.has_all_moments):
        return moments
    k3, k4 = layer.weights.k3 * gain**1.5 / width**0.5, layer.weights.k4 * gain**2 / width
    moments = replace(moments, fourth_aaab=k4 * cube, fourth_aabb=k4 * squares)
    if abs(layer.weights.k3) < _SYMMETRIC:
        return moments
    third = powers(2, 1)
    is_odd = (np.abs(third) <= _SYMMETRIC * power * np.sqrt(power.T)).all()
    return moments if is_odd else replace(moments, third_aab=k3 * third)


def _carried(before: LayerMoments, derivatives: Sequence[Array]) -> list[Array]:
    """DM B + D^2 M : (C + k4 / 3) / 2, and the three kinds of entry of DM C DM^T."""
    t_1, t_c = derivatives[:2]
    c_abab, c_aaab, c_aabb = before.variance, before.with_diagonal, before.between_diagonals
    c_aaaa = c_abab.diagonal()[:, None]
    shift = first_order(derivatives, before.mean_shift)
    shift += second_order(derivatives, c_abab, c_aaab, c_aabb)
    if (aabb := before.fourth_aabb) is not None and before.fourth_aaab is not None:
        shift += second_order(derivatives, aabb, before.fourth_aaab, aabb) / 3

    with_aa = t_1 * c_aaaa + t_1.T * c_aabb + t_c * c_aaab  # Cov(S_aa, dT_ab)
    with_ab = t_1 * c_aaab + t_1.T * c_aaab.T + t_c * c_abab  # Cov(S_ab, dT_ab)
    slope = 2 * t_1.diagonal()[:, None]
    variance = t_1 * with_aa + (t_1 * with_aa).T + t_c * with_ab
    return [shift, variance, slope * with_aa, slope * slope.T * c_aabb]


def _finite(matrix: Array, number: int) -> Array:
    if not np.isfinite(matrix).all():
        raise InputError(
            f"The moments of S overflow float64 at layer {number}. Scale the inputs down, or "
            "lower weight_var or the depth."
        )
    return matrix
