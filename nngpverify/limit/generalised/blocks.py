"""Covariances between the positions of inputs, and what linear maps do to them.

A block is an array [p, q, d, a, b]: between position p of input a and position q of input b, in
each of d separate problems. If only p = q is needed, the axis of q has length 1. Values at single
points, such as variances, are [p, d, a]. The inputs come last, so a map on positions is one sparse
product with long rows.
"""

from typing import Any

import numpy as np

from nngpverify.model.architecture import Layer
from nngpverify.model.arrays import Array
from nngpverify.model.maps import Maps


def all_pairs(layers: tuple[Layer, ...], at_output: bool) -> list[bool]:
    """Whether each layer's kernel is needed off the diagonal of its positions.

    Convolution and flatten only move entries along diagonals. Pooling and aggregation mix them.
    """
    needed = [at_output]
    for layer in layers[:0:-1]:
        needed.append(_step_needs(layer, needed[-1])[0])
    return [need and layer.positions > 1 for need, layer in zip(needed[::-1], layers, strict=True)]


def first_block(layer: Layer, first: Array, second: Array, complete: bool) -> Array:
    """K^1, from the features [p, d, a, channel] of two sets of inputs."""
    return _biased(layer, mean_products(first, second, complete, layer.weight_var))


def mean_products(first: Array, second: Array, complete: bool, scale: float = 1.0) -> Array:
    """The block of scale * first . second / channels."""
    rows = grouped(first, complete) * (scale / first.shape[-1])
    return from_matrices(rows @ grouped(second, complete).mT, len(first), complete)


def next_block(layer: Layer, products: Array, complete: bool) -> Array:
    """K', from the block of T(K). It may overwrite that."""
    for step, need in zip(layer.steps, _step_needs(layer, complete)[1:], strict=True):
        products = _mapped(step, products)
        if not need:
            products = position_diagonal(products)
    if not complete:
        products = position_diagonal(products)
    products *= layer.weight_var / layer.taps
    return _biased(layer, products)


def position_diagonal(block: Array) -> Array:
    return block if block.shape[1] == 1 else np.einsum("pp...->p...", block)[:, None].copy()


def variances(block: Array) -> Array:
    """Of a block between a set of inputs and itself. A signed map may round them below zero."""
    return position_diagonal(block)[:, 0].diagonal(0, 2, 3).clip(min=0.0)


def as_matrices(block: Array) -> Array:
    """A stack of ordinary matrices, whose rows and columns are ordered as by `grouped`."""
    p, q, d, a, b = block.shape
    if q == 1:
        return block.reshape(p * d, a, b)
    return block.transpose(2, 0, 3, 1, 4).reshape(d, p * a, q * b)


def from_matrices(matrices: Array, positions: int, complete: bool) -> Array:
    count, rows, columns = matrices.shape
    if not complete:
        return matrices.reshape(positions, 1, -1, rows, columns)
    split = matrices.reshape(count, positions, rows // positions, positions, -1)
    return split.transpose(1, 3, 0, 2, 4)


def grouped(values: Any, complete: bool) -> Any:
    """From [p, d, a, ...] to [matrix, row, ...]."""
    p, d, a, *rest = values.shape
    if not complete:
        return values.reshape(p * d, a, *rest)
    return values.swapaxes(0, 1).reshape(d, p * a, *rest)


def by_input(block: Array) -> Array:
    """A complete block as matrices [d, (a, p), (b, q)], the order that users see."""
    p, q, d, a, b = block.shape
    return block.transpose(2, 3, 0, 4, 1).reshape(d, a * p, b * q)


def from_inputs(matrices: Array, positions: int, complete: bool) -> Array:
    """The inverse of `by_input`, as a new array."""
    inputs = matrices.shape[-1] // positions
    block = matrices.reshape(-1, inputs, positions, inputs, positions).transpose(2, 4, 0, 1, 3)
    return position_diagonal(block) if positions > 1 and not complete else block.copy()


def _step_needs(layer: Layer, after: bool) -> list[bool]:
    """Whether all pairs are needed before the first step, and after each."""
    needed = [after and layer.positions > 1]
    for step in reversed(layer.steps):
        needed.append((needed[-1] and step.size > 1) or not step.selects)
    return needed[::-1]


def _mapped(step: Maps, block: Array) -> Array:
    """sum_b P_b X P_b^T."""
    before, columns, *rest = block.shape
    if step.selects:
        operator = step.on_pairs if columns == before else step.on_diagonal
        mapped = operator @ block.reshape(before * columns, -1)
        return np.asarray(mapped.reshape(step.size, -1, *rest))
    for _ in "pq":
        half = step.stack @ block.reshape(before, -1)
        block = half.reshape(step.size, -1, *rest).swapaxes(0, 1)
    return block


def _biased(layer: Layer, block: Array) -> Array:
    if layer.bias_var and set(layer.offset) == {1.0}:
        block += layer.bias_var
    elif layer.bias_var:
        offset = np.array(layer.offset)
        pairs = np.outer(offset, offset) if block.shape[1] > 1 else offset[:, None] ** 2
        block += layer.bias_var * pairs[:, :, None, None, None]
    return block
