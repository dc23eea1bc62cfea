"""Any scipy.stats distribution as a standardised law."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.laws import GAUSSIAN, Law, named_law

_MOST_ATOMS = 4096


def as_law(value: Any, role: str = "weights") -> Law:
    """Whatever a user gave for a law: a name, a Law or a scipy.stats distribution."""
    if isinstance(value, Law):
        return value
    if isinstance(value, str):
        return named_law(value, role)
    try:
        return _standardised(value() if callable(value) and hasattr(value, "freeze") else value)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{role} must be a name such as 'uniform', or a scipy.stats distribution of one "
            f"variable with its parameters, such as stats.t(5); got {quoted(value)} "
            f"({quoted(str(error), 100)})."
        ) from None


@dataclass(frozen=True, kw_only=True)
class _Distribution(Law):
    """(X - centre) / scale, for X from either of SciPy's two kinds of distribution object."""

    source: Any = field(compare=False, repr=False)
    centre: float
    scale: float
    percentiles: tuple[float, ...] = field(repr=False)  # SciPy's objects have no equality

    @property
    def atoms(self) -> tuple[Array, Array] | None:
        if not _is_discrete(self.source):
            return None
        low, high = self.source.support()
        if listed := hasattr(getattr(self.source, "dist", None), "xk"):
            values = self.source.dist.xk + (low - self.source.dist.xk[0])
        elif high - low < _MOST_ATOMS:
            values = np.arange(low, high + 1)
        else:
            return None
        probabilities = self.source.dist.pk if listed else self.source.pmf(values)
        return (values - self.centre) / self.scale, probabilities

    def quantile(self, p: Array) -> Any:
        return (_quantile(self.source, p) - self.centre) / self.scale

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        if hasattr(self.source, "rvs"):
            values = self.source.rvs(size=shape, random_state=rng)
        else:
            values = self.source.sample(shape, rng=rng)
        return (np.asarray(values, dtype=np.float64) - self.centre) / self.scale


def _standardised(source: Any) -> Law:
    if hasattr(source, "rvs"):
        settings = [*map(str, source.args), *(f"{k}={v}" for k, v in source.kwds.items())]
        name = f"{source.dist.name}({', '.join(settings)})"
        moments = source.stats("mvsk")
    else:
        name = str(source)
        moments = source.mean(), source.variance(), source.skewness(), source.kurtosis() - 3
    if np.ndim(moments[0]):
        raise ValueError("its parameters are arrays")
    mean, variance, k3, k4 = map(float, moments)
    percentiles = _quantile(source, np.arange(1, 20) / 20)
    if variance == 0 or not np.isfinite(percentiles).all():
        raise ValueError("its parameters are invalid, or it is a constant")
    if name.startswith(("norm(", "Normal(", "StandardNormal(")):
        return GAUSSIAN
    has_variance = 0 < variance < math.inf
    median = float(source.median())
    return _Distribution(
        name,
        k3,
        k4,
        has_all_moments=math.isfinite(k4) and not _has_power_tail(source, median, variance**0.5),
        has_variance=has_variance,
        source=source,
        centre=mean if has_variance else median,
        scale=math.sqrt(variance) if has_variance else 1.0,
        percentiles=tuple(percentiles.tolist()),
    )


def _has_power_tail(source: Any, median: float, scale: float) -> bool:
    """Whether log density against log distance settles to a straight line, on either side."""
    distances = scale * 2.0 ** np.arange(2, 50)
    for side in (-1, 1):
        with warnings.catch_warnings(action="ignore"):  # densities overflow this far out
            if _is_discrete(source):
                logs = source.logpmf(median + side * np.ceil(distances))
            else:
                logs = source.logpdf(median + side * distances)
        lost = ~np.isfinite(logs) | ((logs > -746) & (logs < -700))  # subnormal before the log
        slopes = np.diff(np.where(lost, np.nan, logs))
        last = slopes[np.isfinite(slopes)][-2:]
        if last.size == 2 and math.isclose(last[0], last[1], rel_tol=1e-3):
            return True
    return False


def _quantile(source: Any, p: Array) -> Any:
    return source.ppf(p) if hasattr(source, "ppf") else source.icdf(p)


def _is_discrete(source: Any) -> bool:
    if hasattr(source, "dist"):
        return hasattr(source.dist, "pmf")
    return bool(source.pmf(source.median()) > 0)
