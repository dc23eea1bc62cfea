"""Sample moments that merge, so that long simulations need not keep their draws."""

from dataclasses import dataclass

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError


@dataclass(frozen=True)
class Moments:
    """Entry by entry: the mean, and the mean 2nd, 3rd and 4th powers of deviations from it."""

    count: int
    mean: Array
    second: Array
    third: Array
    fourth: Array

    @classmethod
    def of(cls, draws: Array) -> "Moments":
        """The moments along axis 0."""
        with np.errstate(over="ignore", invalid="ignore"):
            mean = draws.mean(axis=0)
            deviation = draws - mean
            square = deviation * deviation
            powers = square, square * deviation, square * square
            return cls(len(draws), mean, *(power.mean(axis=0) for power in powers))

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both samples together: each is moved to the common mean, then weighed."""
        count = self.count + other.count
        share = other.count / count
        with np.errstate(over="ignore", invalid="ignore"):
            gap = other.mean - self.mean
            pairs = zip(self._about(-share * gap), other._about((1 - share) * gap), strict=True)
            merged = [(1 - share) * mine + share * theirs for mine, theirs in pairs]
            return Moments(count, self.mean + share * gap, *merged)

    def _about(self, d: Array) -> tuple[Array, Array, Array]:
        """E (deviation + d)^k for k = 2, 3, 4."""
        return (
            self.second + d * d,
            self.third + d * (3 * self.second + d * d),
            self.fourth + d * (4 * self.third + d * (6 * self.second + d * d)),
        )

    def __post_init__(self) -> None:
        if not np.isfinite(self.fourth).all():
            raise InputError(
                "The moments of the simulated networks overflow float64. Scale the inputs down, "
                "or lower weight_var or the depth."
            )

    @property
    def variance(self) -> Array:
        """The unbiased sample variance; NaN from a single draw."""
        return self.second * (self.count / (self.count - 1) if self.count > 1 else np.nan)

    @property
    def mean_error(self) -> Array:
        """The standard error of `mean`."""
        return np.sqrt(self.variance / self.count)

    @property
    def variance_error(self) -> Array:
        """The standard error of `variance`."""
        spread = self.fourth - self.second**2 + 2 * self.variance**2 / self.count
        return np.sqrt(np.maximum(spread, 0) / self.count)

    @property
    def excess_kurtosis(self) -> Array:
        """0 for a Gaussian; NaN for a constant."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.fourth / self.second**2 - 3
