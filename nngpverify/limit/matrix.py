"""A network's Gram matrix from what a user passes: in memory, into an array, or into a file."""

import os
import shutil
from concurrent.futures import Executor
from typing import Any

import numpy as np

from nngpverify.limit.angles import measured
from nngpverify.limit.gram import diagonal, fill_gram
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError, quoted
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
    _require_gaussian_limit(layers)
    first = measured(input_rows(x, "x", finite=False), "x")
    second = None if x2 is None or x2 is x else measured(input_rows(x2, "x2", finite=False), "x2")
    if second is not None and second.rows.shape[1] != first.rows.shape[1]:
        raise InputError(
            f"x has {first.rows.shape[1]} columns and x2 has {second.rows.shape[1]}. "
            "Both need one column for each feature."
        )
    if only_diagonal and second is not None:
        raise InputError("diagonal=True gives K(x_a, x_a) for each row of x, so it takes no x2.")
    shape = (len(first.rows),) if only_diagonal else (len(first.rows), len((second or first).rows))

    def fill(opened: Any, in_blocks: bool = False) -> None:
        if only_diagonal:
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


def _require_gaussian_limit(layers: tuple[Dense, ...]) -> None:
    if len(layers) > 1 and not layers[0].is_gaussian:
        raise InputError("The limit for a non-Gaussian first layer is not available.")
    if any(layer.bias_var and not layer.biases.is_gaussian for layer in layers[:-1]):
        raise InputError("The limit for non-Gaussian biases in hidden layers is not available.")
