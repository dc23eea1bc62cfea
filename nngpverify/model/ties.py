"""Discrete weights put z exactly on a kink or a jump, which a rounded sum then misses."""

import math

import numpy as np

from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.layers import Dense

_ROUNDING = 2.0**-46  # relative to the sum of the terms' sizes


def tie_points(s: object) -> tuple[float, ...]:
    """0 is always one: a Python function may jump there without saying so."""
    return tuple(sorted({0.0, *(s.kinks if isinstance(s, Activation) else ())}))


def restore_ties(z: Array, layer: Dense, features: Array, s: object) -> None:
    """In place, move onto a kink of s whatever is within rounding of it, as 0.1 + 0.2 - 0.3 is."""
    scale = _ROUNDING * math.sqrt(layer.weight_var / features.shape[-1])
    reach = np.abs(scale * features).sum(axis=-1, keepdims=True)
    reach += _ROUNDING * math.sqrt(layer.bias_var)
    for point in tie_points(s):
        z[(z >= point - reach) & (z <= point + reach)] = point
