"""The law of one projection of the output given the last hidden layer, which is known exactly.

With Gaussian output weights it is N(0, v^T S v). With others it is a sum of independent terms,
and follows from its characteristic function. Lengths are in the limit's standard deviations.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.limit.first_layer.cubature import periodised
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.laws import Law

_NODES = 200
_REACH, _PERIOD = 8.0, 24.0
FREQUENCIES = (np.arange(48) + 0.5) * (2 * np.pi / _PERIOD)
_TABLE_END = 16.0


class Tails(NamedTuple):
    """P(output < -t) and P(output > t) for each draw, at increasing t > 0."""

    t: Array
    below: Array
    above: Array
    least: float  # a probability under this is lost to the method
    error: float = 0.0  # of a distance, from the method


def mixture_tails(variances: Array, reach: float) -> Tails:
    """The grid is even on the scale of the narrowest component, and geometric beyond it."""
    from scipy.special import ndtr

    deviations = np.sqrt(np.maximum(variances, 1e-100))
    unit = np.clip(np.quantile(deviations, 0.01), 1e-4, 1) / 2
    end = reach * max(deviations.max(), 1)
    t = unit * np.sinh(np.linspace(1e-6, np.arcsinh(end / unit), _NODES))
    tail = ndtr(-t / deviations[:, None])
    return Tails(t, tail, tail, 1e-300)


def characteristic_values(draw: LayerDraw, directions: Array) -> Array:
    """(networks, directions, 2 x frequencies): the real parts, then the imaginary parts."""
    layer, phi = draw.layer, characteristic(draw.layer.weights)
    scale = (layer.weight_var / draw.features.shape[-1]) ** 0.5
    terms = scale * directions.T @ draw.features[:, draw.rows]
    bias = layer.bias_var * directions.sum(axis=0) ** 2
    values = np.stack(
        [phi(w * terms).prod(axis=-1) * np.exp(-w * w * bias / 2) for w in FREQUENCIES], -1
    )
    return np.concatenate([values.real, values.imag], axis=-1)


def inverted_tails(values: Array, p: float) -> Tails:
    """Gil-Pelaez: P(X > t) = 1/2 + (1/pi) int Im(exp(-i w t) phi(w)) / w dw, by midpoints."""
    real, imaginary = np.split(values, 2, axis=1)
    t = (np.arange(_NODES) + 0.5) * (_REACH / _NODES)
    angles, shares = np.outer(FREQUENCIES, t), 2 / _PERIOD / FREQUENCIES[:, None]
    even, odd = 0.5 - real @ (shares * np.sin(angles)), imaginary @ (shares * np.cos(angles))
    cut_off = float(np.hypot(real[:, -1], imaginary[:, -1]).mean())
    beyond = max(float(even[:, -1].mean()), 0.0)
    error = cut_off + 2 * beyond ** (1 / p) * min(1, 1e3 * beyond**0.5)
    return Tails(t, even - odd, even + odd, 1e-11 + cut_off / 10, error)


@lru_cache(maxsize=16)
def characteristic(law: Law) -> Callable[[Array], Any]:
    """E exp(i t w): the law's formula, or else a spline through quadrature over its quantiles."""
    if law.characteristic(np.zeros(1)) is not None:
        return law.characteristic
    from scipy.interpolate import CubicSpline

    values, weights = periodised(law, (np.arange(2048) + 0.5) / 2048)
    moments = [weights @ values**order / weights.sum() for order in (1, 2, 3, 4)]
    if not np.allclose(moments, [0, 1, law.k3, law.k4 + 3], rtol=1e-4, atol=1e-6):
        raise InputError(
            f"The characteristic function of {law} output weights is out of reach, and the "
            "distance needs it. Use a continuous law, or one with few values."
        )
    values = (values - moments[0]) / (moments[1] - moments[0] ** 2) ** 0.5
    t = _TABLE_END * np.linspace(-1, 1, 1025) ** 3
    spline = CubicSpline(t, np.exp(1j * np.outer(t, values)) @ weights / weights.sum())
    return lambda points: spline(np.clip(points, -_TABLE_END, _TABLE_END))
