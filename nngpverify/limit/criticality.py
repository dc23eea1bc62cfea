"""Fixed points of the depth recursion, and the initialisations at which they are critical.

The variance follows K -> Cb + Cw E s(u)^2, with u ~ N(0, K). At a fixed point, a change of the
variance grows by `slope` in each layer, and a change of direction by `correlation_slope`:

    slope = Cw E[s'^2 + s s'']        correlation_slope = Cw E[s'^2]

The edge of chaos is where the second is 1. It is critical where both are, so where E[s s''] = 0
(Roberts, Yaida and Hanin 2022).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import brentq

from nngpverify.limit.values import expectation_values
from nngpverify.model.activation import Activation, as_activation
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.expectation import Expectation
from nngpverify.model.layers import checked_variance
from nngpverify.report.data import Curve, Plot, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ZERO = 1e-30  # stands for the limit K -> 0, which at a kink is not the value at K = 0
_DECADES = range(-8, 6)  # of K that are searched
_FITTED_DECADES = 10  # for a Python function, whose derivatives are fitted
_NOISE = 1e-11  # relative to the terms of a difference
_CRITICAL = 1e-6  # published constants have eight digits


@dataclass(frozen=True)
class Criticality:
    """An initialisation, and the depth recursion at its fixed point.

    `fixed_point` is infinite if the variance grows past the search; the slopes are then those at
    its end. `others` holds the activation's further critical points.
    """

    activation: Activation
    weight_var: float
    bias_var: float
    fixed_point: float
    slope: float
    correlation_slope: float
    others: "tuple[Criticality, ...]" = field(default=(), repr=False)

    @property
    def phase(self) -> str:
        """One of "ordered", "chaotic", "edge of chaos", "critical" and "unbounded"."""
        if self.fixed_point == math.inf:
            return "unbounded"
        if abs(self.correlation_slope - 1) <= _CRITICAL:
            return "critical" if abs(self.slope - 1) <= _CRITICAL else "edge of chaos"
        return "ordered" if self.correlation_slope < 1 else "chaotic"

    def plot(self) -> "Figure":
        """The edge of chaos, with this initialisation marked."""
        from nngpverify.report.figures import figure

        return figure([self._plot()])

    def section(self) -> Section:
        """This as a part of a report."""
        names = "phase", "fixed_point", "slope", "correlation_slope"
        data = {name: getattr(self, name) for name in names}
        return Section("Criticality", str(self), blocks=[self._plot()], data=data)

    def _plot(self) -> Plot:
        moments = _Moments(self.activation)
        with np.errstate(all="ignore"):
            weight_var, bias_var = moments.edge(moments.grid)
        shown = (bias_var >= -_NOISE * moments.grid) & (bias_var <= max(2 * self.bias_var, 1.0))
        bias_var = np.where(bias_var > _NOISE * moments.grid, bias_var, 0.0)
        curves = [
            Curve("edge of chaos", list(bias_var[shown]), list(weight_var[shown]), style="line")
        ]
        curves += [
            Curve(f"{c.phase}, K = {c.fixed_point:.4g}", [c.bias_var], [c.weight_var])
            for c in (self, *self.others)
        ]
        title = f"Initialisations of {self.activation.name}: ordered below the edge, chaotic above"
        return Plot(title, "bias_var", "weight_var", curves)

    def __str__(self) -> str:
        return (
            f"{self.activation.name} at weight_var = {self.weight_var:.9g}, bias_var = "
            f"{self.bias_var:.9g}: {self.phase}. Fixed point K = {self.fixed_point:.9g}, slope "
            f"{self.slope:.6g}, correlation slope {self.correlation_slope:.6g}."
        )


def criticality(
    activation: Any,
    *,
    weight_var: float | None = None,
    bias_var: float | None = None,
    variance: float = 1.0,
) -> Criticality:
    """The critical initialisation; given `bias_var` alone, the edge of chaos at it.

    Given `weight_var`, that initialisation, at the fixed point which it reaches from `variance`.

    >>> found = criticality("relu")
    >>> round(found.weight_var, 12), found.bias_var, found.phase
    (2.0, 0.0, 'critical')
    """
    moments = _Moments(as_activation(activation).require_values())
    name, start = quoted(moments.s.name), max(checked_variance("variance", variance), _ZERO)
    bias = checked_variance("bias_var", 0.0 if bias_var is None else bias_var)
    if weight_var is not None:
        weight = checked_variance("weight_var", weight_var)
        return moments.at(moments.fixed_point(weight, bias, start), weight, bias)
    if moments.s.function is None and moments.s.pieces.derivative().spikes:
        raise InputError(f"{name} jumps, so it is chaotic at every weight_var above 0.")

    def condition(k: Any) -> Any:
        if bias_var is None:
            return _unless_noise(moments(k, 2, 0), moments(k, 1, 1))
        return _unless_noise(k - bias - moments(k, 0, 0) / moments(k, 1, 1), k)

    with np.errstate(all="ignore"):
        found = _roots(condition, moments.grid)[::-1]
        if not condition(moments.grid).any():  # no scale of its own: every variance is fixed
            found = [start]
        elif not bias and moments.is_linear_at_zero:
            found.append(_ZERO)
        points = [moments.at(k, *map(float, moments.edge(k))) for k in found]
    points = [point for point in points if point.bias_var >= 0 and point.weight_var < math.inf]
    if not points:
        missing = "critical point" if bias_var is None else f"edge of chaos at bias_var = {bias:g}"
        raise InputError(
            f"{name} has no {missing} with a variance below {moments.grid[-1]:.3g}. Give "
            "weight_var and bias_var to see the fixed point of one initialisation."
        )
    if bias_var is not None:  # of several, a stable one is the one that a network reaches
        points = sorted(
            (replace(p, bias_var=bias) for p in points), key=lambda p: p.slope > 1 + _CRITICAL
        )
    return replace(points[0], others=tuple(points[1:]))


@dataclass(frozen=True)
class _Moments:
    s: Activation

    def __call__(self, k: Any, left: int, right: int) -> Any:
        """E[s^(left)(u) s^(right)(u)] at variance k."""
        return expectation_values(Expectation(self.s, self.s, left, right), k, k, k)

    @cached_property
    def grid(self) -> Array:
        """Variances, up to where the moments diverge, overflow or cannot be integrated."""
        decades = [10.0 ** (power + np.arange(1, 13) / 12) for power in _DECADES]
        decades = decades[: None if self.s.function is None else _FITTED_DECADES]
        for count, decade in enumerate(decades):
            try:
                with np.errstate(all="ignore"):
                    if not np.isfinite(self(decade, 0, 0)).all():
                        raise InputError(f"The kernel of {quoted(self.s.name)} overflows.")
            except InputError:
                if not count:
                    raise
                return np.concatenate(decades[:count])
        return np.concatenate(decades)

    @property
    def is_linear_at_zero(self) -> bool:
        """Whether K = 0 is a fixed point with a finite, non-zero slope on one side at least."""
        near, nearer = self(np.array([1e-20, _ZERO]), 1, 1)
        return bool(
            self(0.0, 0, 0) == 0 and nearer > 0 and math.isclose(near, nearer, rel_tol=1e-6)
        )

    def edge(self, k: Any) -> tuple[Any, Any]:
        """The (Cw, Cb) that makes k a fixed point with correlation slope 1."""
        weight_var = 1 / self(k, 1, 1)
        return weight_var, _unless_noise(k - weight_var * self(k, 0, 0), k)

    def slope(self, k: Any) -> Any:
        """d E[s^2] / dK. With a jump, E[s'^2] and E[s s''] are infinite; (s^2)'' is not."""
        square = Expectation(self.s.power(2), self.s.power(0), 2, 0)
        return expectation_values(square, k, k, 0.0 * k) / 2

    def fixed_point(self, weight_var: float, bias_var: float, start: float) -> float:
        """The first one in the direction in which the variance moves."""

        def change(k: Any) -> Any:
            return _unless_noise(bias_var + weight_var * self(k, 0, 0) - k, k)

        # Between its turning points, the change has at most one root. At one, it may touch zero.
        turns = _roots(lambda k: _unless_noise(weight_var * self.slope(k) - 1, 1.0), self.grid)
        found = _roots(change, np.union1d(self.grid, [_ZERO, start, *turns]))
        found += [k for k in turns if abs(change(k)) <= _CRITICAL / 100 * k]
        if (direction := change(start)) == 0:
            return start
        if direction > 0:
            return min((k for k in found if k >= start), default=math.inf)
        return max((k for k in found if k <= start), default=_ZERO)

    def at(self, fixed_point: float, weight_var: float, bias_var: float) -> Criticality:
        k = self.grid[-1] if fixed_point == math.inf else fixed_point
        slope, turn = (weight_var and weight_var * float(v) for v in (self.slope(k), self(k, 1, 1)))
        return Criticality(self.s, weight_var, bias_var, fixed_point * (k > _ZERO), slope, turn)


def _unless_noise(difference: Any, size: Any) -> Any:
    return np.where(np.abs(difference) <= _NOISE * size, 0.0, difference)


def _roots(function: Callable[[Any], Any], grid: Array) -> list[float]:
    """Where the function changes sign."""
    values = function(grid)
    kept = np.isfinite(values) & (values != 0)
    grid, signs = grid[kept], np.sign(values[kept])
    return [
        brentq(lambda k: float(function(k)), grid[i], grid[i + 1], xtol=_ZERO, rtol=1e-15)
        for i in np.flatnonzero(signs[1:] != signs[:-1])
    ]
