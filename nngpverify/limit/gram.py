"""Gram matrices, tile by tile: one triangle, all layers while a tile is in cache, on all cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nngpverify.limit.angles import Inputs, signed_gaps
from nngpverify.limit.passes import from_gaps, transpose
from nngpverify.limit.stages import Stage, recursion
from nngpverify.model.arrays import Array
from nngpverify.model.layers import Dense
from nngpverify.runtime.threads import run_tasks, single_threaded_blas

# Entries times layers. Below this, NumPy finishes before Numba could even be imported.
JIT_THRESHOLD = 100_000
_WORTH_THREADS = 6_000_000  # a few milliseconds, below which starting them loses time
_TILES_IN_A_BLOCK = 8

Span = tuple[slice, slice]


class Block(NamedTuple):
    """A square of tiles with the inputs that it needs: the unit of work sent to an executor."""

    first: Inputs
    second: Inputs  # the same object on the diagonal of a symmetric matrix
    top: int  # where its rows and columns start among the rows of a Stage
    left: int


@dataclass(frozen=True)
class Tiling:
    stages: list[Stage]
    ntk: bool
    jit: bool
    shape: tuple[int, int]  # of a tile. It never depends on the workers, so neither do results

    def tile(self, block: Block, span: Span) -> Array:
        rows, columns = span
        first = block.first.part(rows)
        on_diagonal = block.first is block.second and rows == columns
        state = signed_gaps(first, first if on_diagonal else block.second.part(columns), self.jit)
        tangent = np.zeros_like(state) if self.ntk else None
        top, left = block.top + rows.start, block.left + columns.start
        # On the diagonal, bands of rows cover little more than the lower triangle.
        band = 64 if on_diagonal and len(state) > 128 else len(state)
        for start in range(0, len(state), band):
            part = np.s_[start : start + band, : start + band if on_diagonal else None]
            gaps = np.ascontiguousarray(state[part])
            sums = None if tangent is None else np.ascontiguousarray(tangent[part])
            for stage in self.stages:
                stage.advance(gaps, sums, top + start, left)
            if sums is None:
                sd = self.stages[-1].rows[-1, 4]
                from_gaps(
                    gaps, sd[top + start :][: len(gaps)], sd[left:][: gaps.shape[1]], self.jit
                )
                sums = gaps
            if not on_diagonal:
                return sums
            corner = sums[:, start:]
            corner[...] = np.where(np.tri(len(corner), dtype=bool), corner, corner.T)
            state[part], state[part[::-1]] = sums, sums.T
        return state

    def spans(self, block: Block) -> Iterator[Span]:
        sizes = len(block.first.rows), len(block.second.rows)
        return _spans(sizes, self.shape, triangle=block.first is block.second)

    def whole(self, block: Block) -> Array:
        """A block's entries, computed where this runs."""
        out = np.empty((len(block.first.rows), len(block.second.rows)))
        self.fill(block, out, out if block.first is block.second else None)
        return out

    def fill(self, block: Block, out: Array, mirror: Array | None) -> None:
        def work(span: Span) -> None:
            values = out[span] = self.tile(block, span)
            if mirror is not None and not (mirror is out and span[0] == span[1]):
                transpose(values, mirror[span[::-1]], self.jit)

        features, layers = block.first.rows.shape[1], sum(len(s.rows) for s in self.stages)
        if out.size * (layers + features / 8) >= _WORTH_THREADS:
            list(run_tasks(work, self.spans(block)))
            return
        tiny = out.size * features < 50_000  # BLAS would use one thread anyway
        with nullcontext() if tiny else single_threaded_blas():
            list(map(work, self.spans(block)))


def diagonal(layers: tuple[Dense, ...], inputs: Inputs, ntk: bool) -> Array:
    return recursion(layers, inputs.squares / inputs.rows.shape[1], ntk, jit=False).diagonal


def fill_gram(
    layers: tuple[Dense, ...],
    first: Inputs,
    second: Inputs | None,
    ntk: bool,
    opened: Callable[[], Array],
    executor: Executor | None = None,
    in_blocks: bool = False,
) -> None:
    """Write the matrix into `opened()`, which is called anew for each block, if `in_blocks`."""
    height, features = first.rows.shape
    width = height if second is None else len(second.rows)
    squares = first.squares if second is None else np.concatenate([first.squares, second.squares])
    jit = height * width * len(layers) >= JIT_THRESHOLD
    stages, _, exact_diagonal = recursion(layers, squares / features, ntk, jit)
    tiling = Tiling(stages, ntk, jit, _tile_shape(height, width, features))

    step = [side * _TILES_IN_A_BLOCK for side in tiling.shape]
    sizes = (height, width)
    spans = list(_spans(sizes, step if in_blocks or executor else sizes, triangle=second is None))

    def block_at(rows: slice, columns: slice) -> Block:
        part = first.part(rows)
        if second is not None:
            return Block(part, second.part(columns), rows.start, height + columns.start)
        return Block(
            part, part if rows == columns else first.part(columns), rows.start, columns.start
        )

    blocks = (block_at(*span) for span in spans)
    finished = run_tasks(partial(Tiling.whole, tiling), blocks, executor) if executor else None
    for rows, columns in spans:
        matrix = opened()
        out = matrix[rows, columns]
        mirror = None if second is not None else out if rows == columns else matrix[columns, rows]
        if finished is None:
            tiling.fill(block_at(rows, columns), out, mirror)
        else:
            out[...] = next(finished)
            if mirror is not None and mirror is not out:
                mirror[...] = out.T
        if mirror is out:
            np.fill_diagonal(out, exact_diagonal[rows])


def _tile_shape(height: int, width: int, features: int) -> tuple[int, int]:
    """Large enough for BLAS, small enough for the cache and to share out. Thin tiles grow long."""
    side = 512 if features >= 128 and min(height, width) > 1500 else 256
    if max(height, width) <= 512:
        side = 128 if height * width > 150**2 else 256
    longest = min(side * side, max(2**21 // features, side))

    def length(other: int) -> int:
        return side if other >= side else min(side * side // other, longest)

    return (side, side) if height == width else (length(width), length(height))


def _spans(
    sizes: tuple[int, int], steps: "tuple[int, int] | list[int]", triangle: bool
) -> Iterator[Span]:
    for top in reversed(range(0, sizes[0], steps[0])):
        for left in range(0, top + 1 if triangle else sizes[1], steps[1]):
            yield (
                slice(top, min(top + steps[0], sizes[0])),
                slice(left, min(left + steps[1], sizes[1])),
            )
