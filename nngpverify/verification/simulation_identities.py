"""Tests of the identities that hold at every width, given the layer before:

    E[S' | S] = Cb + Cw T(S)        Var[S'_ab | S] = Cw^2 V(S) / n

The sample's own standard error is not used: heavy tails make it too small. For residuals X with
mean 0 and variance at most 1, each factor 1 + y + y^2/2, with y = k X, has mean at most
1 + k^2/2 (Catoni's device). So Markov's inequality gives P(score > t) <= exp(-t^2/2) for any
tails and any number of draws. With light tails the score is the usual z-score.
"""

import math
from dataclasses import dataclass

import numpy as np

from nngpverify.limit.moments import entry_values
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.expectation import kernel_of
from nngpverify.model.layers import Dense

FALSE_ALARM = 0.002  # for all of a run's scores together
_FLOOR = 1e-8  # added to V / (T_aa T_bb), so that rounding is never mistaken for a discrepancy
SMALLEST, LARGEST = 1e-140, 1e140  # values of T whose squares float64 holds with room to spare


def threshold(tests: int) -> float:
    """The score that any of so many two-sided tests passes with probability FALSE_ALARM."""
    return math.sqrt(2 * math.log(2 * max(tests, 1) / FALSE_ALARM))


@dataclass(frozen=True)
class Conditional:
    """The law of s(u_a) s(u_b) for u ~ N(0, S), in units of sqrt(T_aa T_bb)."""

    unit: Array
    mean: Array
    variance: Array
    usable: np.ndarray

    @classmethod
    def given(cls, s: Activation, kernel: Array) -> "Conditional":
        mean = entry_values(kernel_of(s), kernel)
        root = np.sqrt(np.maximum(mean.diagonal(0, -2, -1), 0.0))
        root = np.where((root**2 > SMALLEST) & (root**2 < LARGEST), root, 0.0)
        unit = root[..., :, None] * root[..., None, :]
        usable = unit > 0
        unit = np.where(usable, unit, 1.0)
        mean = np.where(usable, mean / unit, 0.0)
        squares = np.where(usable, entry_values(kernel_of(s.power(2)), kernel) / unit**2, 0.0)
        return cls(unit, mean, np.maximum(squares - mean**2, 0.0), usable)

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.variance + _FLOOR)


def residuals(layer: Dense, width: int, before: Array, after: Array) -> Array:
    """(draws, 2, m, m): how far each S' is from the mean's identity, and from the variance's.

    Given S, both have mean 0 and variance at most 1.
    """
    assert layer.activation is not None
    law = Conditional.given(layer.activation, before)
    unit = layer.weight_var * law.unit
    gap = np.where(law.usable, (after - layer.bias_var) / unit - law.mean, 0.0)
    # Adding Cb rounds S'. The same rounding in every draw would pass for a bias.
    deviation = law.deviation + 1e-8 * layer.bias_var / unit
    standard = gap * math.sqrt(width) / deviation
    # Var X^2 <= 2 + (fourth central moment) / (n variance^2); Hoelder bounds that moment.
    norm = _eighth_norm(layer.activation, before.diagonal(0, -2, -1))
    fourth = ((norm[..., :, None] * norm[..., None, :] + np.abs(law.mean)) / deviation) ** 4
    excess = (standard**2 - law.variance / deviation**2) / np.sqrt(2 + fourth / width)
    return np.stack([standard, excess], axis=1)


def scores(residual: Array, weight: float, total: float, limit: float) -> Array:
    """These draws' part of the score above and the score below, stacked on axis 0.

    `total` is the sum of weight^2 over all the draws that will be added together.
    """
    y = np.clip(residual * (limit * weight / math.sqrt(total)), -1e150, 1e150)
    with np.errstate(under="ignore"):
        return np.stack([np.log1p(y * (y / 2 + side)).sum(axis=0) / limit for side in (1, -1)])


def _eighth_norm(s: Activation, variances: Array) -> Array:
    """A generous value of (E s^8)^(1/8) / (E s^2)^(1/2), from the definition."""
    logs = np.log(np.maximum(variances, SMALLEST))
    grid = np.linspace(logs.min(), logs.max(), 24)
    u = np.linspace(-36, 36, 2880)
    density = np.exp(-(u**2) / 2) * (u[1] - u[0]) / math.sqrt(2 * math.pi)
    with np.errstate(all="ignore"):
        squares = s(np.exp(grid / 2)[:, None] * u) ** 2
        squares /= (squares @ density)[:, None]
        norms = np.nan_to_num((squares**4 @ density) ** (1 / 8), nan=1e30, posinf=1e30)
    result: Array = 1.02 * np.interp(logs, grid, np.minimum(norms, 1e30))
    return result
