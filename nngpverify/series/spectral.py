"""Derivatives of a Python function, from Chebyshev fits between its kinks.

Each panel is fitted on a wider interval, since derivatives are worst at a fit's ends, and on many
more points than it has terms, to average rounding away. A second fit measures the error.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebval

from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array

_TERMS = 48
_DESIGNS = ((0.5, 2048), (0.35, 1536))  # of the two fits: margin in panel widths, and points
_MAX_FITS = 600  # for each octave of x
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
        self._state = (0.5, self._panels(-0.5, 0.5))

    def derivative(self, points: Array, order: int, design: int = 0) -> Array:
        flat = points.ravel()
        panels = self._covering(float(np.abs(flat).max(initial=0)))
        index = np.searchsorted([panel.low for panel in panels], flat, "right") - 1
        ranks = np.argsort(
            index.astype(np.int32 if len(panels) > 2**15 else np.int16), kind="stable"
        )
        values = np.empty_like(flat)
        groups = np.split(ranks, np.flatnonzero(np.diff(index[ranks])) + 1) if flat.size else []
        for group in groups:
            values[group] = _evaluate(panels[index[group[0]]], flat[group], order, design)
        return values.reshape(points.shape)

    def uncertainty(self, points: Array, order: int) -> Array:
        return np.abs(self.derivative(points, order) - self.derivative(points, order, 1))

    def jump(self, kink: float, order: int) -> float:
        """How far this derivative jumps at a kink: 0 if by no more than the fits' own error."""
        panels = self._covering(2 * abs(kink))
        index = [panel.low for panel in panels].index(kink)
        sides = panels[index - 1 : index + 1]
        (left, left_again), (right, right_again) = (
            [float(_evaluate(panel, np.array(kink), order, design)) for design in (0, 1)]
            for panel in sides
        )
        rounding = sum(
            np.abs(panel.series[0]).sum() * (len(panel.series[0]) ** 2 / panel.radii[0]) ** order
            for panel in sides
        )
        doubt = 4 * (abs(left - left_again) + abs(right - right_again)) + 1e-15 * rounding
        return 0.0 if abs(right - left) <= doubt else right - left

    def _covering(self, distance: float) -> list[_Panel]:
        extent, panels = self._state
        while extent < distance:
            panels = self._panels(-2 * extent, -extent) + panels + self._panels(extent, 2 * extent)
            extent *= 2
            self._state = extent, panels  # one assignment, so that threads may race
        return panels

    def _panels(self, low: float, high: float) -> list[_Panel]:
        ends = [low, *self._kinks[(low < self._kinks) & (self._kinks < high)].tolist(), high]
        pending = [(a, b, 0) for a, b in zip(ends, ends[1:], strict=False)]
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
                pending += [(a, b, splits + 1) for a, b in zip(cuts, cuts[1:], strict=False)]
            else:
                panels.append(panel)
        return sorted(panels, key=lambda panel: panel.low)

    def _panel(self, low: float, high: float) -> _Panel:
        after = np.searchsorted(self._kinks, low, "right")
        fits = []
        for margin, count in _DESIGNS:
            start = max(low - margin * (high - low), self._kinks[after - 1])
            stop = min(high + margin * (high - low), self._kinks[after])
            centre, radius = (start + stop) / 2, (stop - start) / 2
            points = centre + radius * np.sin(np.pi / count * (count / 2 - 0.5 - np.arange(count)))
            fits.append((centre, radius, _series(self._activation(points))))
        return _Panel(low, *zip(*fits, strict=True))


def _series(values: Array) -> Array:
    """Chebyshev coefficients, up to where they sink into the noise."""
    from scipy.fft import dct

    size = np.abs(values).max()
    if not size < 1e300:
        return np.array([np.nan])
    series: Array = dct(values) / len(values)
    series[0] /= 2
    # The transform's own rounding would hide that a function is exactly odd or even.
    series[0::2] *= not np.array_equal(values, -values[::-1])
    series[1::2] *= not np.array_equal(values, values[::-1])
    noise = np.abs(series[2 * _TERMS :]).max()
    above = np.abs(series[: 2 * _TERMS]) > max(2 * noise, 2e-17 * size)
    if noise > 1e-14 * size + 1e-300 or above[_TERMS:].any():
        return np.array([np.nan])
    return np.trim_zeros(series[:_TERMS] * above[:_TERMS], "b") if above.any() else np.zeros(1)


def _evaluate(panel: _Panel, points: Array, order: int, design: int) -> Array:
    radius = panel.radii[design]
    series = chebder(panel.series[design], order, 1 / radius)
    return np.asarray(chebval((points - panel.centres[design]) / radius, series))
