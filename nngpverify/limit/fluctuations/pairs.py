"""A symmetric matrix as the vector of its m (m + 1) / 2 distinct entries."""

import math
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array


def pairs(size: int) -> tuple[Any, Any]:
    """The row and the column of each distinct entry."""
    rows, columns = np.triu_indices(size)
    return rows, columns


def places(size: int) -> Any:
    """Where entry (a, b) stands among the distinct ones."""
    rows, columns = pairs(size)
    place = np.empty((size, size), dtype=np.intp)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    return place


def pack(matrices: Array) -> Array:
    """The last two axes as one."""
    rows, columns = pairs(matrices.shape[-1])
    packed: Array = matrices[..., rows, columns]
    return packed


def unpack(packed: Array, *axes: int) -> Array:
    """Each of `axes`, counted from 0, as the two axes of a symmetric matrix."""
    for axis in sorted(axes, reverse=True):
        packed = packed.take(places(math.isqrt(2 * packed.shape[axis])), axis=axis)
    return packed
