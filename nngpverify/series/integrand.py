"""A derivative of an activation in float64: a regular part, plus Dirac spikes at its kinks."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError, quoted
from nngpverify.series import spectral

_PROBE = np.sinh(np.linspace(-6.1, 6.3, 32))


class Spike(NamedTuple):
    """weight * (the `order`-th derivative of Dirac's delta at `location`)."""

    location: float
    order: int
    weight: float
    error: float = 0.0  # of a fitted weight


@dataclass(frozen=True)
class Integrand:
    """The derivative of the given order. Integrands are the keys of this package's caches."""

    activation: Activation = field(compare=False)
    key: Hashable
    order: int

    def __call__(self, points: Array) -> Array:
        """The regular part."""
        return _regular(self)(points)

    def uncertainty(self, points: Array) -> Array:
        """How far the regular part may be off, beyond rounding: only a fitted one can be."""
        if self.is_fitted:
            return _fit(self.derivative(-self.order)).uncertainty(points, self.order)
        return np.zeros_like(points)

    def landmarks(self, distance: float) -> list[float]:
        """Points, out to this distance, where something may be too sudden for sampling to see."""
        if self.is_fitted:
            return _fit(self.derivative(-self.order)).edges(distance)
        return [] if self.activation.function is not None else _centres(self.activation)

    def derivative(self, order: int) -> "Integrand":
        return replace(self, order=self.order + order)

    @property
    def is_fitted(self) -> bool:
        return self.order > 0 and self.activation.function is not None

    @property
    def kinks(self) -> Array:
        return np.array(self.activation.kinks, dtype=np.float64)

    @property
    def spikes(self) -> tuple[Spike, ...]:
        return _spikes(self) if self.order else ()

    def refusal(self, cause: str) -> AccuracyError:
        name = quoted(self.activation.name)
        subject = f"derivative {self.order} of {name}" if self.order else name
        advice = ""
        if self.activation.function is not None:
            advice = " Declare every kink with Activation(f, kinks=[...]), or give a formula in x."
        return AccuracyError(f"Cannot integrate {subject} to full accuracy: {cause}.{advice}")


def integrand(activation: Activation, order: int = 0) -> Integrand:
    if activation.function is None:
        return Integrand(activation.require_values(), activation, order)
    # A function may have state, such as a trained slope: its values tell when that has changed.
    key = (id(activation.function), activation.kinks, activation(_PROBE).tobytes())
    return Integrand(activation, key, order)


@lru_cache(maxsize=64)
def _fit(f: Integrand) -> spectral.Fit:
    return spectral.Fit(f.activation)


@lru_cache(maxsize=256)
def _regular(f: Integrand) -> Callable[[Array], Array]:
    if f.is_fitted:
        fit = _fit(f.derivative(-f.order))
        return lambda points: fit.derivative(points, f.order)
    if f.activation.function is not None:
        return f.activation
    from nngpverify.series.taylor import stable_function

    return stable_function(f.activation.pieces.derivative(f.order))


@lru_cache(maxsize=256)
def _centres(activation: Activation) -> list[float]:
    """The zeros of a formula's linear parts: 3, for the narrow bump exp(-1e12 (x - 3)^2)."""
    from sympy import Add

    from nngpverify.model.symbols import x

    parts = [node.as_independent(x, as_Add=True) for node in activation.expr.atoms(Add)]
    ratios = [-constant * x / rest for constant, rest in parts if rest != 0]
    return [float(ratio) for ratio in ratios if ratio.is_number and ratio.is_real]


@lru_cache(maxsize=256)
def _spikes(f: Integrand) -> tuple[Spike, ...]:
    if f.activation.function is None:
        exact = f.activation.pieces.derivative(f.order).spikes
        found = [Spike(float(s.location), s.order, float(s.weight)) for s in exact]
    else:
        fit = _fit(f.derivative(-f.order))
        found = [
            Spike(kink, f.order - 1 - order, *fit.jump(kink, order))
            for kink in f.activation.kinks
            for order in range(f.order)
        ]
    if not np.isfinite([spike.weight for spike in found]).all():
        raise f.refusal("it has no finite limit on one side of a kink")
    return tuple(spike for spike in found if spike.weight)
