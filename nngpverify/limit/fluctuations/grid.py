"""Discrete weights on discrete features put the output on a grid, which no cumulant sees.

With Rademacher weights throughout, one ReLU layer on x = 1 gives multiples of 2 / sqrt(n). That
output is 1/sqrt(n) from any Gaussian, though its cumulants are of order 1/n.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.layers import Dense

_NEURONS = 2048
_MOST_STEPS, _ROUNDING = 10_000, 1e-12  # up to the largest value, and relative to it


def output_spacing(layers: tuple[Dense, ...], x: Array, widths: Sequence[int]) -> Array:
    """For each input, about how far apart the values of its output are; 0 if they fill a line."""
    rng, first, output = np.random.default_rng(0), layers[0], layers[-1]
    if not widths or not (span := _weight_step(output, rng, differences=True)):
        return np.zeros(len(x))
    z = _scale(first, x.shape[1]) * x @ first.weights.sample(rng, (x.shape[1], _NEURONS))
    z += math.sqrt(first.bias_var) * first.biases.sample(rng, (_NEURONS,))
    for layer, width in zip(layers[1:], widths, strict=True):
        assert layer.activation is not None
        features = layer.activation(z)
        unit = np.array([common_step(row) for row in features]) * _scale(layer, width)
        sd = np.sqrt(layer.bias_var + layer.weight_var * np.mean(features**2, axis=1))
        z = sd[:, None] * rng.standard_normal(features.shape)
        steps = (unit * _weight_step(layer, rng))[:, None]
        z = np.where(steps > 0, steps * np.round(z / np.where(steps > 0, steps, 1.0)), z)
    if len(widths) == 1:  # d kinds of neuron make n^(d/2) likely sums, which share r dimensions
        kinds, rank = _kinds(features), max(np.linalg.matrix_rank(features), 1)
        return np.asarray(np.maximum(span * unit, sd * float(widths[0]) ** (-kinds / 2 / rank)))
    return np.asarray(span * unit)


def common_step(values: Array) -> float:
    """The largest number of which all are whole multiples; 0 if it is tiny, or there is none.

    >>> common_step(np.array([0.5, -1.25, 0.0])), common_step(np.sqrt([1.0, 2.0]))
    (0.25, 0.0)
    """
    top, steps = float(np.abs(values).max()), 1
    shares = values / (top or 1.0)
    while (off := shares[np.abs(shares - np.round(shares * steps) / steps) > _ROUNDING]).size:
        nearest = Fraction(off[0]).limit_denominator(_MOST_STEPS)
        steps = math.lcm(steps, nearest.denominator)
        if steps > _MOST_STEPS or abs(nearest - off[0]) > _ROUNDING / 2:
            return 0.0
    return top / steps


def _weight_step(layer: Dense, rng: np.random.Generator, differences: bool = False) -> float:
    """0 if the weights are continuous, or if a bias blurs their grid."""
    if layer.is_gaussian or layer.bias_var:
        return 0.0
    values = layer.weights.sample(rng, (_NEURONS,))
    return common_step(values - differences * values[0])


def _kinds(features: Array) -> int:
    """How many different non-zero columns there are, up to their signs."""
    columns = np.round(features / (np.abs(features).max() or 1.0), 9).T
    columns = columns[columns.any(axis=1)]
    leading = columns[np.arange(len(columns)), (columns != 0).argmax(axis=1)]
    return len(np.unique(columns * np.sign(leading)[:, None] + 0.0, axis=0))


def _scale(layer: Dense, fan_in: int) -> float:
    return math.sqrt(layer.weight_var / fan_in)
