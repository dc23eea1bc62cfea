"""Inputs and targets from .npy, .npz or delimited text."""

import os
import zipfile
import zlib
from dataclasses import dataclass

import numpy as np

from nngpverify.cli.tables.columns import features, named, selected
from nngpverify.cli.tables.delimited import NOT_UTF8, Choice, read_delimited
from nngpverify.model.arrays import Array, first_index, real_array
from nngpverify.model.errors import InputError, quoted


@dataclass(frozen=True)
class Split:
    """Targets have one column for each output."""

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array | None


def read_inputs(path: str, columns: str | None = None, header: bool | None = None) -> Array:
    """One input in each row."""
    return _read(path, lambda names: features(columns, names, []), header, targets=False)


def read_split(
    train: str,
    test: str,
    columns: str | None = None,
    target: str | None = None,
    header: bool | None = None,
) -> Split:
    """The target is the last column, or an archive's y, unless named. `test` need not hold it."""
    known: list[str] = []
    inputs: list[int] = []
    outputs: list[int] = []

    def from_train(names: list[str]) -> list[int]:
        stacked = [column for column, name in enumerate(names) if name.startswith("y[:, ")]
        known.extend(names)
        outputs.extend(selected(target, names) if target else stacked or [len(names) - 1])
        inputs.extend(features(columns, names, outputs))
        return inputs + outputs

    def from_test(names: list[str]) -> list[int]:
        wanted = [known[column] for column in inputs + outputs]
        if names != known and any(names) and all(wanted):
            found = [named(name, names) for name in wanted]
            if None in found[: len(inputs)]:
                name = wanted[found.index(None)]
                raise InputError(
                    f"it has no column {quoted(name)}, which the training file has. If that is "
                    "the one to predict, name it with --target; to leave it out, use --columns."
                )
            kept = found[: len(inputs)] if None in found else found
            return [column for column in kept if column is not None]
        if len(names) == len(known):
            return inputs + outputs
        if len(names) == len(known) - len(outputs):
            return [column - sum(output < column for output in outputs) for column in inputs]
        raise InputError(
            f"it has {len(names)} columns. Give it the training file's {len(known)}, "
            f"or {len(known) - len(outputs)} without the target."
        )

    x_train, y_train = np.hsplit(_read(train, from_train, header, targets=True), [len(inputs)])
    x_test, y_test = np.hsplit(_read(test, from_test, header, targets=True), [len(inputs)])
    return Split(x_train, y_train, x_test, y_test if y_test.size else None)


def _read(path: str, choose: Choice, header: bool | None, *, targets: bool) -> Array:
    file, _, key = path.rpartition(":")
    if not file.lower().endswith(".npz"):
        file, key = path, ""
    file = os.path.expanduser(file)
    try:
        if file.lower().endswith((".npy", ".npz")):
            return _chosen(*_load(file, key, targets), choose)
        with open(file, encoding="utf-8-sig") as lines:
            return read_delimited(lines, choose, header)
    except UnicodeDecodeError:
        cause = NOT_UTF8
    except OSError as error:
        cause = f"{error.strerror or error}. Check the path."
    except InputError as error:
        cause = str(error)
    raise InputError(f"Cannot read {quoted(path, 200)}: {cause}")


def _load(file: str, key: str, targets: bool) -> tuple[Array, list[str]]:
    """An archive's y, if wanted, is stacked to the right of its x."""
    try:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = [loaded]
        else:
            with loaded:
                arrays = [loaded[name] for name in _members(loaded.files, key, targets)]
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            "it is damaged, or holds pickled objects, which are never loaded. "
            "Save an array of numbers with numpy.save."
        ) from None
    x, *others = (real_array(array, "its array", finite=False) for array in arrays)
    if x.ndim != 2 or x.size == 0:
        raise InputError(
            f"its array has shape {x.shape}. Save a 2-D array with one input in each row."
        )
    if not others:
        return x, [""] * x.shape[1]
    if others[0].shape[:1] != x.shape[:1] or others[0].ndim > 2:
        raise InputError(f"x has shape {x.shape}, but y has {others[0].shape}. Give a y per row.")
    table = np.column_stack([x, *others])
    return table, [""] * x.shape[1] + [f"y[:, {i}]" for i in range(table.shape[1] - x.shape[1])]


def _members(names: list[str], key: str, targets: bool) -> list[str]:
    if key in names or (not key and len(names) == 1):
        return [key or names[0]]
    x, y = named("x", names), named("y", names)
    if key or x is None:
        raise InputError(f"it holds the arrays {quoted(names, 200)}. Choose one as FILE.npz:NAME.")
    return [names[x], names[y]] if targets and y is not None else [names[x]]


def _chosen(table: Array, names: list[str], choose: Choice) -> Array:
    columns = choose(names)
    if columns != list(range(len(names))):
        table = table.take(columns, axis=1)
    if not np.isfinite(table).all():
        row, column = first_index(~np.isfinite(table))
        raise InputError(
            f"row {row + 1}, column {columns[column] + 1} (counting from 1) is "
            f"{table[row, column]}, not a finite number. Fill it in, or remove the row."
        )
    return table
