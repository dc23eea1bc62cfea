"""The first and the last pass over a tile of a Gram matrix, in NumPy or compiled."""

from collections.abc import Callable
from functools import cache

import numpy as np

from nngpverify.codegen.helpers import complement
from nngpverify.model.arrays import Array

_LOOPS = {
    "to_gaps": (
        """
def to_gaps(tile, left, right, near):
    count = 0
    for i in range(tile.shape[0]):
        line, factor = tile[i], left[i]
        for j in range(len(line)):
            line[j] = complement(line[j] * factor * right[j])
            count += abs(line[j]) < near
    return count
""",
        "intp(f8[:, ::1], f8[::1], f8[::1], f8)",
    ),
    "from_gaps": (
        """
def from_gaps(tile, left, right):
    for i in range(tile.shape[0]):
        line, factor = tile[i], left[i]
        for j in range(len(line)):
            line[j] = complement(line[j]) * factor * right[j]
""",
        "void(f8[:, ::1], f8[::1], f8[::1])",
    ),
    # Eight rows of the mirror at a time, so that each cache line of the tile is read once.
    "transpose": (
        """
def transpose(tile, mirror):
    for start in range(0, tile.shape[1], 8):
        for i in range(tile.shape[0]):
            for j in range(start, min(start + 8, tile.shape[1])):
                mirror[j, i] = tile[i, j]
""",
        "void(f8[:, ::1], f8[:, :])",
    ),
}


def to_gaps(tile: Array, left: Array, right: Array, near: float, jit: bool) -> int:
    """Dot products become signed gaps in place. Returns how many gaps are below `near`."""
    if jit:
        return _loop("to_gaps")(tile, left, right, near)
    tile[...] = complement(tile * left[:, None] * right)
    return int(np.count_nonzero(np.abs(tile) < near))


def from_gaps(tile: Array, left: Array, right: Array, jit: bool) -> None:
    """Signed gaps become covariances in place, given the two sides' standard deviations."""
    if jit:
        _loop("from_gaps")(tile, left, right)
    else:
        tile[...] = complement(tile) * left[:, None] * right


def transpose(tile: Array, mirror: Array, jit: bool) -> None:
    if jit and mirror.flags.aligned:
        _loop("transpose")(tile, np.asarray(mirror))
    else:
        mirror[...] = tile.T


@cache
def _loop(name: str) -> Callable[..., int]:
    from nngpverify.codegen.loop import with_numba_helpers
    from nngpverify.runtime.jit import compiled

    source, signature = _LOOPS[name]
    return compiled(with_numba_helpers(source), name, signature)
