"""Derivatives of a Python function, from Chebyshev fits between its kinks.

Each panel is fitted on a wider interval, since derivatives are worst at a fit's ends, and on many
more points than it has terms, to average rounding away. A second fit, on other points and with
more terms, measures the error.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebval

from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array

_TERMS = 48
_DESIGNS = ((0.5, 8192, 0), (0.45, 6144, 4))  # margin in panel widths, points, and extra terms
_MAX_FITS = 300  # for each octave of x
_MAX_SPLITS = 14


class _Panel(NamedTuple):
    low: float
    centres: tuple[float, ...]
    radii: tuple[float, ...]
    series: tuple[Array, ...]  # NaN where the function could not be fitted


class Fit:
    """Panels on |x| <= 1/2, and on as many octaves beyond as have been asked for."""

    def __init__(self, activation: Activation) -> None:
        self._activation = activation
        self._kinks = np.array([-np.inf, *activation.kinks, np.inf])
        typical = np.abs(activation(np.linspace(-2, 2, 9)))
        self._typical = float(typical[np.isfinite(typical)].max(initial=0))
        self._state = (0.5, self._panels(-0.5, 0.5))

    def derivative(self, points: Array, order: int, design: int = 0) -> Array:
        flat = points.ravel()
        panels = self._covering(float(np.abs(flat).max(initial=0)))
        index = np.searchsorted([panel.low for panel in panels], flat, "right") - 1
        ranks = np.argsort(index.astype(np.min_scalar_type(len(panels))), kind="stable")
        values = np.empty_like(flat)
        groups = np.split(ranks, np.flatnonzero(np.diff(index[ranks])) + 1) if flat.size else []
        for group in groups:
            values[group] = _evaluate(panels[index[group[0]]], flat[group], order, design)
        return values.reshape(points.shape)

    def edges(self, distance: float) -> list[float]:
        return [panel.low for panel in self._covering(distance)]

    def uncertainty(self, points: Array, order: int) -> Array:
        return np.abs(self.derivative(points, order) - self.derivative(points, order, 1))

    def jump(self, kink: float, order: int) -> tuple[float, float]:
        """How far this derivative jumps at a kink, and the error; 0 if the two are alike."""
        sides = next(p for p in pairwise(self._covering(2 * abs(kink))) if p[1].low == kink)
        (left, left_again), (right, right_again) = (
            [float(_evaluate(panel, np.array(kink), order, design)) for design in (0, 1)]
            for panel in sides
        )
        rounding = sum(
            np.abs(panel.series[0]).sum() * (len(panel.series[0]) ** 2 / panel.radii[0]) ** order
            for panel in sides
        )
        error = 4 * (abs(left - left_again) + abs(right - right_again))
        return (
            (0.0, 0.0) if abs(right - left) <= error + 1e-15 * rounding else (right - left, error)
        )

    def _covering(self, distance: float) -> list[_Panel]:
        extent, panels = self._state
        while extent < distance:
            panels = self._panels(-2 * extent, -extent) + panels + self._panels(extent, 2 * extent)
            extent *= 2
            self._state = extent, panels  # one assignment, so that threads may race
        return panels

    def _panels(self, low: float, high: float) -> list[_Panel]:
        ends = [low, *self._kinks[(low < self._kinks) & (self._kinks < high)].tolist(), high]
        pending = [(a, b, 0) for a, b in pairwise(ends)]
        panels = []
        for low, high, splits in pending:
            panel = self._panel(low, high)
            failed = any(np.isnan(series[0]) for series in panel.series)
            if failed and splits < _MAX_SPLITS and len(pending) < _MAX_FITS:
                # A panel around 0 stays centred, where symmetry gives relative accuracy.
                cuts = (
                    [low, low / 2, high / 2, high]
                    if low == -high
                    else [low, (low + high) / 2, high]
                )
                pending += [(a, b, splits + 1) for a, b in pairwise(cuts)]
            else:
                panels.append(panel)
        return sorted(panels, key=lambda panel: panel.low)

    def _panel(self, low: float, high: float) -> _Panel:
        after = np.searchsorted(self._kinks, low, "right")
        fits = []
        for margin, count, extra in _DESIGNS:
            start = max(low - margin * (high - low), self._kinks[after - 1])
            stop = min(high + margin * (high - low), self._kinks[after])
            centre, radius = (start + stop) / 2, (stop - start) / 2
            points = centre + radius * _nodes(count)
            fits.append((centre, radius, _series(self._activation(points), self._typical, extra)))
            if np.isnan(fits[-1][2][0]):
                fits = fits[-1:] * len(_DESIGNS)
                break
        return _Panel(low, *zip(*fits, strict=True))


@cache
def _nodes(count: int) -> Array:
    """Chebyshev's points, in extra precision: a rounded pi would stretch them all alike."""
    steps = np.arange(count - 1, -count, -2, dtype=np.longdouble)
    return np.asarray(np.sin(np.arccos(np.longdouble(0)) * steps / count), dtype=np.float64)


def _series(values: Array, typical: float, extra: int) -> Array:
    """Chebyshev coefficients, up to `extra` past where they sink into the noise.

    A tail such as that of 1 + erf(x) is noisy beside itself, but not beside a `typical` value.
    """
    from scipy.fft import dct

    size = np.abs(values).max()
    if not size < 1e300:
        return np.array([np.nan])
    series = (dct(values.astype(np.longdouble)) / len(values)).astype(np.float64)
    series[0] /= 2
    noise = max(
        1.5 * np.abs(series[2 * _TERMS :]).max(), float(np.finfo(np.longdouble).eps) * size / 8
    )
    scale = max(size, typical)
    if noise > 1e-13 * scale or np.abs(series[_TERMS:]).max() > max(noise, 2e-17 * scale):
        return np.array([np.nan])
    for parity in (0, 1):  # symmetry is taken as exact: small variances depend on it
        if np.abs(series[2 + parity :: 2]).max() <= noise:
            series[2 + parity :: 2] = 0
            series[parity] *= abs(series[parity]) > noise
    degree = np.flatnonzero(np.abs(series) > 4e-16 * size).max(initial=0)
    if degree < 8 and abs(series[degree]) >= 1e-6 * size:  # so is a polynomial
        return series[: degree + 1]
    return series[: np.flatnonzero(np.abs(series[:_TERMS]) > noise).max(initial=0) + 1 + extra]


def _evaluate(panel: _Panel, points: Array, order: int, design: int) -> Array:
    radius = panel.radii[design]
    series = chebder(panel.series[design], order, 1 / radius)
    return np.asarray(chebval((points - panel.centres[design]) / radius, series))
