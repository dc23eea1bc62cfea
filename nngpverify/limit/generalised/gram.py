"""The Gram matrix, a tile of inputs at a time: memory does not grow with their number."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nngpverify.limit.generalised import blocks
from nngpverify.limit.generalised.products import Products
from nngpverify.limit.generalised.vector import REPLICATES, is_tabulated, vector_kernel
from nngpverify.limit.gram import JIT_THRESHOLD
from nngpverify.model.architecture import Architecture, Layer
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.vector import VectorActivation
from nngpverify.runtime.memory import require_memory
from nngpverify.runtime.threads import run_tasks

_TILE = 2**16  # entries: a block and its image stay in a core's cache
MAX_SAMPLED_ENTRIES = 10**6  # each costs a few milliseconds


def kernels_of(net: Architecture, seed: int, replicate: int) -> list[Any]:
    """Each hidden layer's activation, or one estimate of its kernel if it is vector-valued."""
    return [
        vector_kernel(s, seed, replicate) if isinstance(s, VectorActivation) else s
        for s in net.activations
    ]


def gram_estimate(
    net: Architecture, x: Array, x2: Array | None, diagonal: bool, seed: int
) -> tuple[Array, Array]:
    """K and its standard error, with one row for each position of each input."""
    if x2 is not None and x2.shape[2] != x.shape[2]:
        raise InputError(f"x has {x.shape[2]} channels, and x2 has {x2.shape[2]}. They must agree.")
    if diagonal and x2 is not None:
        raise InputError("diagonal=True gives K(x_a, x_a) for each input of x, so it takes no x2.")
    sides = [len(x)] if diagonal else [len(x), len(x if x2 is None else x2)]
    shape = tuple(side * net.layers[-1].positions for side in sides)
    require_memory((1 + 4 * net.is_sampled, *shape), "A Gram matrix", "Pass fewer inputs.")
    _require_room(net, math.prod(sides) * (not diagonal))

    def replicate(number: int) -> Array:
        kernels = kernels_of(net, seed, number)
        if diagonal:
            return _own_variances(net.layers, kernels, x)[-1][:, 0].T.ravel()
        return _gram(net.layers, kernels, x, x2)

    first = replicate(0)
    if not net.is_sampled:
        return first, np.broadcast_to(0.0, shape)
    unit = np.abs(first).max() or 1.0
    total, squares = np.zeros(shape), np.zeros(shape)
    for number in range(1, REPLICATES):
        apart = (replicate(number) - first) / unit
        total += apart
        squares += apart * apart
    spread = np.maximum(squares - total**2 / REPLICATES, 0) / (REPLICATES - 1)
    return first + unit * total / REPLICATES, unit * np.sqrt(spread / REPLICATES)


def features(layer: Layer, x: Array) -> Array:
    """What the first weights see, as [p, d, a, channel] for one problem d."""
    return np.ascontiguousarray(layer.mapped(x).swapaxes(0, 1))[:, None]


def own_blocks(
    layers: tuple[Layer, ...],
    kernels: list[Any],
    block: Array,
    complete: list[bool],
    noise: list[Array] | None = None,
) -> Iterator[Array]:
    """K^1, K^2, ... between inputs and themselves, with `noise[l]` added after hidden layer l.

    Each block is overwritten when the next is asked for.
    """
    yield _finite(block, 1)
    for number, (layer, s) in enumerate(zip(layers[1:], kernels, strict=False), start=1):
        alone = block.shape[1] == block.shape[-1] == 1
        jit = not alone and block.size * len(layers) >= JIT_THRESHOLD
        products = Products(s, blocks.variances(block), complete[number - 1], jit)
        with np.errstate(all="ignore"):
            moments = products.diagonal[:, None, :, :, None] if alone else products(block)
            block = blocks.next_block(layer, moments, complete[number])
            if noise is not None:
                block += noise[number - 1]
        yield _finite(block, number + 1)


def _own_variances(layers: tuple[Layer, ...], kernels: list[Any], x: Array) -> list[Array]:
    """Each layer's variances [p, 1, a]. Every input is a problem of its own here."""
    complete = blocks.all_pairs(layers, at_output=False)
    entries = _entries(layers, complete)
    step = max(min(_TILE // max(entries), 8 * _TILE // (layers[0].taps * x[0].size)), 1)

    def work(start: int) -> list[Array]:
        with np.errstate(all="ignore"):
            part = features(layers[0], x[start : start + step]).swapaxes(1, 2)
            block = blocks.first_block(layers[0], part, part, complete[0])
        return [blocks.variances(b) for b in own_blocks(layers, kernels, block, complete)]

    parts = zip(*run_tasks(work, range(0, len(x), step)), strict=True)
    return [np.concatenate(part, axis=1).swapaxes(1, 2) for part in parts]


def _gram(layers: tuple[Layer, ...], kernels: list[Any], x: Array, x2: Array | None) -> Array:
    size = layers[-1].positions
    if x2 is None:
        places: dict[bytes, int] = {}
        index = np.array([places.setdefault(row.tobytes(), len(places)) for row in x + 0.0])
        if len(places) < len(x):  # copies get equal rows, to the bit
            distinct = _gram(layers, kernels, x[np.unique(index, return_index=True)[1]], None)
            rows = np.add.outer(index * size, np.arange(size)).ravel()
            return np.asarray(distinct[np.ix_(rows, rows)])
    both = x if x2 is None else np.concatenate([x, x2])
    height, left = len(x), 0 if x2 is None else len(x)
    complete = blocks.all_pairs(layers, at_output=True)
    entries = _entries(layers, complete)
    jit = height * (len(both) - left) * sum(entries) >= JIT_THRESHOLD
    own = _own_variances(layers[:-1], kernels, both) if kernels else []
    hidden = [Products(*entry, jit) for entry in zip(kernels, own, complete, strict=False)]
    out = np.empty((height * size, (len(both) - left) * size))

    def fill(columns: slice, tops: list[slice]) -> None:
        second = features(layers[0], both[columns])
        there = slice((columns.start - left) * size, (columns.stop - left) * size)
        for rows in tops:
            first = features(layers[0], both[rows])
            block = blocks.first_block(layers[0], first, second, complete[0])
            for layer, products, need in zip(layers[1:], hidden, complete[1:], strict=True):
                block = blocks.next_block(layer, products(block, rows, columns), need)
            out[rows.start * size : rows.stop * size, there] = blocks.by_input(block)[0]

    def work(task: tuple[slice, list[slice]]) -> None:
        with np.errstate(all="ignore"):
            fill(*task)

    tile = _tile_shape(max(entries), any(complete), len(both) - left)
    for _ in run_tasks(work, _tasks(height, left, len(both), *tile)):
        pass
    if x2 is None:
        for row in range(len(out)):
            out[row, row + 1 :] = out[row + 1 :, row]
        np.fill_diagonal(out, np.maximum(out.diagonal(), 0))
    return _finite(out, len(layers))


def _entries(layers: tuple[Layer, ...], complete: list[bool]) -> list[int]:
    """In each layer's block, for one pair of inputs."""
    return [n.positions ** (1 + need) for n, need in zip(layers, complete, strict=True)]


def _tile_shape(entries: int, complete: bool, columns: int) -> tuple[int, int]:
    """With all pairs of positions, one row of inputs spares a transposition for each layer."""
    pairs = max(_TILE // entries, 1)
    width = min(pairs if complete else math.isqrt(2 * pairs), 1024, columns)
    return max(pairs // width, 1), width


def _tasks(
    height: int, left: int, right: int, tall: int, wide: int
) -> Iterator[tuple[slice, list[slice]]]:
    """A few tiles of one band of columns. If the columns start at 0, only the lower triangle."""
    for start in range(left, right, wide):
        tops = [slice(t, min(t + tall, height)) for t in range(0 if left else start, height, tall)]
        for first in range(0, len(tops), 8):
            yield slice(start, min(start + wide, right)), tops[first : first + 8]


def _require_room(net: Architecture, pairs: int) -> None:
    entries = _entries(net.layers, blocks.all_pairs(net.layers, at_output=pairs > 0))
    copies = 8 + 3 * max(min(layer.taps, layer.positions) for layer in net.layers)
    require_memory((copies, max(entries)), "The work on one pair of inputs", "Use fewer positions.")
    sampled = pairs * sum(
        count
        for s, count in zip(net.activations, entries, strict=False)
        if isinstance(s, VectorActivation) and not is_tabulated(s)
    )
    if sampled > MAX_SAMPLED_ENTRIES:
        raise InputError(
            f"This Gram matrix needs {sampled:,} integrals of a vector-valued activation, and the "
            f"limit is {MAX_SAMPLED_ENTRIES:,}. Pass fewer inputs."
        )


def _finite(block: Array, number: int) -> Array:
    if not np.isfinite(block).all():
        raise InputError(
            f"The kernel overflows at layer {number}. Lower weight_var or the depth, or rescale "
            "the inputs."
        )
    return block
