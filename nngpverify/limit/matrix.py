"""A network's Gram matrix from what a user passes: in memory, into an array, or into a file."""

import os
import shutil
from concurrent.futures import Executor
from typing import Any

import numpy as np

from nngpverify.limit.angles import Inputs, measured
from nngpverify.limit.gram import diagonal, fill_gram
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import Dense
from nngpverify.runtime.memory import require_memory


def gram_matrix(
    layers: tuple[Dense, ...],
    x: Any,
    x2: Any = None,
    *,
    ntk: bool = False,
    only_diagonal: bool = False,
    out: Any = None,
    executor: Executor | None = None,
) -> Array:
    _require_limit(layers)
    first, second = _inputs(x, x2)
    if only_diagonal and second is not None:
        raise InputError("diagonal=True gives K(x_a, x_a) for each row of x, so it takes no x2.")
    shape = (len(first.rows),) if only_diagonal else (len(first.rows), len((second or first).rows))

    def fill(opened: Any, in_blocks: bool = False) -> None:
        if not is_universal(layers):
            _fill_from_first_layer(layers, first, second, ntk, only_diagonal, opened, executor)
        elif only_diagonal:
            opened()[...] = diagonal(layers, first, ntk)
        else:
            fill_gram(layers, first, second, ntk, opened, executor, in_blocks)

    if isinstance(out, str | os.PathLike):
        return _streamed(out, shape, fill)
    if out is None:
        require_memory(shape, "A Gram matrix", "Stream it into a file with out='FILE.npy'.")
        out = np.empty(shape)
    else:
        _require_room(out, shape, [first.rows, (second or first).rows])
    fill(lambda: out)
    matrix: Array = out
    return matrix


def gram_estimate(layers: tuple[Dense, ...], x: Any, x2: Any = None) -> Estimate:
    """The NNGP kernel with the error of each entry."""
    _require_limit(layers)
    first, second = _inputs(x, x2)
    rows, columns = first.rows, (second or first).rows
    require_memory((48, len(rows), len(columns)), "A Gram matrix's error", "Use fewer inputs.")
    if is_universal(layers):
        roots = (np.sqrt(diagonal(layers, side, False)) for side in (first, second or first))
        return Estimate(gram_matrix(layers, x, x2), 1e-12 * np.outer(*roots), "estimate")
    from nngpverify.limit.first_layer.gram import estimate

    return estimate(layers, rows, columns)


def layer_kernels(layers: tuple[Dense, ...], x: Any) -> Array:
    """The limits K^1 .. K^(depth+1) as (depth + 1, m, m), whatever the laws."""
    from nngpverify.limit.first_layer.gram import next_kernel

    _require_limit(layers)
    kernels = [gram_matrix(layers[:count], x) for count in (1, 2)[: len(layers)]]
    for layer in layers[2:]:
        kernels.append(next_kernel(layer, kernels[-1]))
    return np.stack(kernels)


def is_universal(layers: tuple[Dense, ...]) -> bool:
    """Whether the limit is that of Gaussian weights: only the first layer's law can change it."""
    return len(layers) == 1 or layers[0].is_gaussian


def _inputs(x: Any, x2: Any) -> tuple[Inputs, Inputs | None]:
    first = measured(input_rows(x, "x", finite=False), "x")
    second = None if x2 is None or x2 is x else measured(input_rows(x2, "x2", finite=False), "x2")
    if second is not None and second.rows.shape[1] != first.rows.shape[1]:
        raise InputError(
            f"x has {first.rows.shape[1]} columns and x2 has {second.rows.shape[1]}. "
            "Both need one column for each feature."
        )
    return first, second


def _fill_from_first_layer(
    layers: tuple[Dense, ...],
    first: Inputs,
    second: Inputs | None,
    ntk: bool,
    only_diagonal: bool,
    opened: Any,
    executor: Executor | None,
) -> None:
    from nngpverify.limit.first_layer import gram

    if only_diagonal:
        opened()[...] = gram.diagonal(layers, first.rows, ntk)
    else:
        gram.fill_gram(layers, first.rows, second.rows if second else None, ntk, opened, executor)


def _streamed(path: Any, shape: tuple[int, ...], fill: Any) -> Array:
    """The file is mapped anew for each block, so that finished pages leave the process."""
    from nngpverify.runtime.files import whole_file

    if not os.fspath(path).lower().endswith(".npy"):
        raise InputError(f"out must be an array or a path that ends in .npy; got {quoted(path)}.")
    with whole_file(path) as draft:
        needed, free = 8 * np.prod(shape, dtype=float), shutil.disk_usage(draft).free
        if needed > free:
            raise InputError(
                f"The Gram matrix needs {needed / 1e9:,.1f} GB, and the disk of {quoted(path)} "
                f"has {free / 1e9:,.1f} GB free."
            )
        np.lib.format.open_memmap(draft, "w+", np.float64, shape)
        fill(lambda: np.load(draft, mmap_mode="r+"), True)
    matrix: Array = np.load(os.path.expanduser(path), mmap_mode="r")
    return matrix


def _require_room(out: Any, shape: tuple[int, ...], inputs: list[Array]) -> None:
    fits = isinstance(out, np.ndarray) and out.shape == shape and out.dtype == np.float64
    if not fits or not out.flags.writeable:
        got = f"{out.dtype} of shape {out.shape}" if isinstance(out, np.ndarray) else quoted(out)
        raise InputError(f"out must be a writable float64 array of shape {shape}; got {got}.")
    if any(np.may_share_memory(out, rows) for rows in inputs):
        raise InputError("out shares memory with the inputs, which it would overwrite.")


def _require_limit(layers: tuple[Dense, ...]) -> None:
    for number, layer in enumerate(layers, start=1):
        for law, variance in (layer.weights, layer.weight_var), (layer.biases, layer.bias_var):
            if variance and not law.has_variance:
                raise InputError(
                    f"{law} in layer {number} has no variance, so the network has no NNGP kernel. "
                    "Use a law with lighter tails, or simulate the finite network."
                )
        if 1 < number < len(layers) and layer.bias_var and not layer.biases.is_gaussian:
            raise InputError(
                f"With {layer.biases} biases, hidden layer {number} stays non-Gaussian at any "
                "width, and that limit is not available. Make its biases Gaussian, or simulate."
            )
