"""The inputs on which a Gram function is tried by default."""

from contextlib import suppress

import numpy as np

from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.testing.conventions import Layers, without_fan_in

# Every number is a float32.
_ORDINARY = [
    [5, -3, 9],
    [-7, 2, 4],
    [1, 11, -6],
    [-13, -10, 3],
    [2, 1, -1],
    [19, 14, 23],
    [-3, 8, 0],
]
_COPY_OPPOSITE_MULTIPLE_ZERO = [[5, -3, 9], [-5, 3, -9], [10, -6, 18], [0, 0, 0]]
_SMALL_AND_LARGE = [[3 / 64, -1 / 64, -2 / 64], [40, -72, -56]]
_ROWS: Array = np.array([*_ORDINARY, *_COPY_OPPOSITE_MULTIPLE_ZERO, *_SMALL_AND_LARGE]) / 8
_LARGEST_ENTRY = 1e15  # a product of two is still a float32


def default_inputs(layers: Layers, fan_in: bool) -> Array:
    """They shrink where the kernel would diverge or overflow, as those of exp(x^2) and exp do."""
    layers = layers if fan_in else without_fan_in(layers, _ROWS.shape[1])
    for halvings in range(0, 12, 2):
        with suppress(InputError):
            if gram_matrix(layers, x := np.ldexp(_ROWS, -halvings)).max() < _LARGEST_ENTRY:
                return x
    return _ROWS
