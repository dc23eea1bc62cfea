"""The parts that users list to describe a network. Each says what it does to the positions."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from nngpverify.model.arrays import real_array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import checked_variance
from nngpverify.model.limits import whole_number
from nngpverify.model.maps import PADDINGS, Maps, averaging, fixed, shifts

Shape: TypeAlias = tuple[int, ...]
MAX_SIDE = 2**20


@dataclass(frozen=True)
class Dense:
    """Weights of variance weight_var / fan-in, and biases. All positions share them."""

    weight_var: float = 1.0
    bias_var: float = 0.0

    def __post_init__(self) -> None:
        checked_variance("weight_var", self.weight_var)
        checked_variance("bias_var", self.bias_var)


@dataclass(frozen=True)
class Conv:
    """A convolution. `size` and `stride` are one number, or one for each axis of the positions.

    `padding` is "same", "valid", "circular", or the zeros to add on each side. The fan-in is the
    window's size times the channels, padding included.
    """

    size: Any
    _: KW_ONLY
    stride: Any = 1
    padding: str | int = "same"
    weight_var: float = 1.0
    bias_var: float = 0.0

    def __post_init__(self) -> None:
        Dense(self.weight_var, self.bias_var)

    def on(self, shape: Shape) -> tuple[Maps, Shape]:
        return _window(shape, self.size, self.stride, self.padding)


@dataclass(frozen=True)
class AvgPool:
    """The mean over a window, in which padding counts as zeros. `stride` defaults to `size`."""

    size: Any
    _: KW_ONLY
    stride: Any = None
    padding: str | int = "valid"

    def on(self, shape: Shape) -> tuple[Maps, Shape]:
        stride = self.size if self.stride is None else self.stride
        taps, after = _window(shape, self.size, stride, self.padding)
        return averaging(taps), after


@dataclass(frozen=True)
class GlobalAvgPool:
    """The mean over all positions."""

    def on(self, shape: Shape) -> tuple[Maps, Shape]:
        return fixed(np.full((1, math.prod(shape)), 1 / math.prod(shape))), ()


@dataclass(frozen=True)
class Flatten:
    """Gives the next Dense layer separate weights for each position."""


class Aggregate:
    """Node i becomes sum_j matrix[i, j] (node j). The matrix, dense or sparse, is used as given."""

    def __init__(self, matrix: Any) -> None:
        if not sparse.issparse(matrix):
            matrix = real_array(matrix, "The matrix of Aggregate")
        if matrix.ndim != 2 or 0 in matrix.shape:
            raise InputError(
                f"Aggregate needs a matrix (nodes after, nodes before); got shape {matrix.shape}."
            )
        entries = sparse.csr_array(matrix, copy=True)
        entries.data = real_array(entries.data, "The stored values of Aggregate's matrix")
        self.maps = fixed(entries)

    def on(self, shape: Shape) -> tuple[Maps, Shape]:
        after, before = self.maps.stack.shape
        if before != math.prod(shape):
            raise InputError(
                f"Its matrix has {before} columns, and needs one for each of the positions "
                f"{shape}. For a graph, give its nodes as Sequential(..., positions={before})."
            )
        return self.maps, shape if after == before else (after,)

    def __repr__(self) -> str:
        return "Aggregate(<{} x {} matrix>)".format(*self.maps.stack.shape)


def sides(name: str, value: Any, axes: int = 1) -> Shape:
    """A list of whole numbers, or one that stands for all axes."""
    values = value if isinstance(value, list | tuple) else [value] * axes
    return tuple(whole_number(name, side, most=MAX_SIDE) for side in values)


def _window(shape: Shape, size: Any, stride: Any, padding: Any) -> tuple[Maps, Shape]:
    if not shape:
        raise InputError(
            "There are no positions to slide over. Give them as Sequential(..., positions=(8, 8)), "
            "and put Flatten or GlobalAvgPool later."
        )
    size, stride = sides("size", size, len(shape)), sides("stride", stride, len(shape))
    if not len(size) == len(stride) == len(shape):
        raise InputError(f"size and stride need one number for each axis of the positions {shape}.")
    if not isinstance(padding, str):
        return shifts(shape, size, stride, whole_number("padding", padding, 0, MAX_SIDE))
    if padding.lower() not in PADDINGS:
        raise InputError(
            f"padding must be a number or one of {', '.join(PADDINGS)}; got {quoted(padding)}."
        )
    return shifts(shape, size, stride, padding.lower())
