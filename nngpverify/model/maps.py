"""The linear maps P_b on the positions that each neuron carries."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError

PADDINGS = ("same", "valid", "circular")
MAX_WINDOW_ENTRIES = 2**23  # taps times positions


@dataclass(frozen=True, eq=False)
class Maps:
    """`count` matrices of one shape, stacked. Each has weights of its own in a network."""

    stack: Any  # (count * size, positions before), sparse or dense
    count: int = 1

    @property
    def size(self) -> int:
        """The positions after."""
        return int(self.stack.shape[0]) // self.count

    @cached_property
    def selects(self) -> bool:
        """Whether each position reads at most one other. Then a diagonal maps to a diagonal."""
        return bool((self.stack != 0).sum(axis=1).max() <= 1)

    @cached_property
    def is_signed(self) -> bool:
        return bool(self.stack.min() < 0)

    @cached_property
    def on_pairs(self) -> Any:
        """sum_b P_b (x) P_b: what X -> sum_b P_b X P_b^T does to the entries of X."""
        return sum(sparse.kron(p, p, format="csr") for p in map(sparse.csr_array, self))

    @cached_property
    def on_diagonal(self) -> Any:
        """The part of `on_pairs` that takes the diagonal to the diagonal."""
        entries = sparse.coo_array(self.stack)
        squares = entries.data**2, (entries.row % self.size, entries.col)
        return sparse.csr_array(squares, shape=(self.size, entries.shape[1]))

    def __iter__(self) -> Any:
        return (self.stack[b * self.size : (b + 1) * self.size] for b in range(self.count))

    def __call__(self, values: Array) -> Array:
        """From (inputs, positions, channels) to (inputs, size, count * channels)."""
        inputs, positions, _ = values.shape
        mapped = self.stack @ values.transpose(1, 0, 2).reshape(positions, -1)
        by_input = mapped.reshape(self.count, self.size, inputs, -1).transpose(2, 1, 0, 3)
        return np.asarray(by_input.reshape(inputs, self.size, -1))


def fixed(matrix: Any) -> Maps:
    """One map, stored in the form that multiplies faster."""
    matrix = sparse.csr_array(matrix)
    return Maps(matrix.toarray() if matrix.nnz > 0.1 * math.prod(matrix.shape) else matrix)


def flattening(positions: int) -> Maps:
    return Maps(sparse.eye_array(positions, format="csr"), positions)


@lru_cache(maxsize=4)  # equal layers share their maps
def shifts(
    shape: tuple[int, ...], size: tuple[int, ...], stride: tuple[int, ...], padding: str | int
) -> tuple[Maps, tuple[int, ...]]:
    """One map for each tap of a sliding window, and the shape of the positions that it leaves."""
    axes = [_axis(*entry, padding) for entry in zip(shape, size, stride, strict=True)]
    after = tuple(len(starts) for starts in axes)
    if math.prod(size) * math.prod(after) > MAX_WINDOW_ENTRIES:
        raise InputError(
            f"A window of {size} on positions {after} has more than {MAX_WINDOW_ENTRIES:,} "
            "entries. Use a smaller one."
        )
    grid = np.meshgrid(*map(np.arange, size), *axes, indexing="ij")
    places = np.add(grid[: len(shape)], grid[len(shape) :]).reshape(len(shape), -1)
    inside: Any = ((places >= 0) & (places < np.array(shape)[:, None])).all(axis=0)
    rows = np.flatnonzero(inside | (padding == "circular"))
    columns: Any = np.ravel_multi_index(tuple(places[:, rows]), shape, mode="wrap")
    stack = sparse.csr_array(
        (np.ones(len(rows)), (rows, columns)), shape=(len(inside), math.prod(shape))
    )
    return Maps(stack, math.prod(size)), after


def averaging(taps: Maps) -> Maps:
    """The mean over a window's taps. Padding counts as zeros."""
    entries = taps.stack.tocoo()
    mean = entries.data / taps.count, (entries.row % taps.size, entries.col)
    return fixed(sparse.coo_array(mean, shape=(taps.size, entries.shape[1])))


def _axis(length: int, size: int, stride: int, padding: str | int) -> np.ndarray:
    """Where each window starts. "same" pads as JAX and TensorFlow do: any odd one at the end."""
    if padding in ("same", "circular"):
        count = -(-length // stride)
        low = max((count - 1) * stride + size - length, 0) // 2
    else:
        low = 0 if isinstance(padding, str) else padding
        count = (length + 2 * low - size) // stride + 1
    if count < 1:
        raise InputError(
            f"A window of size {size} does not fit {length} positions. Use padding='same', or a "
            "smaller window."
        )
    return np.arange(count) * stride - low
