"""Users' numbers as float64 arrays, or an error that names the bad entry."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nngpverify.model.errors import InputError, quoted

Array: TypeAlias = NDArray[np.float64]


def real_array(values: Any, name: str, *, finite: bool = True) -> Array:
    """Lists, arrays of any real type, data frames and CPU tensors."""
    if hasattr(values, "detach"):
        values = values.detach().double()
    if np.ma.is_masked(values) if hasattr(values, "mask") else False:
        raise InputError(f"{name} has masked entries. Fill them or drop their rows.")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its entries are of type {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} must be a rectangular array of real numbers: {quoted(str(error), 120)}."
        ) from None
    if finite:
        require_finite(array, name)
    return array


def require_finite(array: Array, name: str) -> None:
    if not np.isfinite(array).all():
        index = first_index(~np.isfinite(array))
        raise InputError(
            f"{entry_name(name, index)} is {array[index]}. Every value must be finite: "
            "fill it in or remove it."
        )


def first_index(mask: Any) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask)))


def entry_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def input_rows(values: Any, name: str = "x", *, finite: bool = True) -> Array:
    """A network's inputs: a C-ordered 2-D array with one input in each row."""
    array = real_array(values, name, finite=finite)
    if array.ndim != 2:
        advice = f" Use {name}[None, :] for one input, or {name}[:, None] for one feature."
        raise InputError(
            f"{name} must be 2-D, with one input in each row; its shape is {array.shape}."
            + (advice if array.ndim == 1 else "")
        )
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}.")
    return np.ascontiguousarray(array)
