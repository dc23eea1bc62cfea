"""Importance weights, and whether they can be trusted."""

import math

import numpy as np

from nngpverify.model.arrays import Array

LEAST_EFFECTIVE = 200
_PILOT = 500  # if so many draws count as fewer than 3, no affordable number will do


class Weights:
    """`shares` sum to 1, and count as 1 / sum(shares^2) independent draws (Kish)."""

    def __init__(self, log_weights: Array) -> None:
        self.count = len(log_weights)
        self.shares, self.effective, self.log_mean = np.zeros(self.count), 0.0, -math.inf
        if (top := log_weights.max()) > -math.inf:
            relative = np.exp(log_weights - top)
            self.shares = relative / relative.sum()
            self.effective = float(1 / np.square(self.shares).sum())
            self.log_mean = float(top + np.log(relative.mean()))

    @property
    def collapsed(self) -> bool:
        return self.effective < LEAST_EFFECTIVE

    def is_hopeless(self, planned: int) -> bool:
        """Whether the draws so far show that `planned` of them will collapse too."""
        return self.count >= _PILOT and self.effective < 3 and planned <= 50 * self.count

    @property
    def log_mean_error(self) -> float:
        return math.sqrt(max(1 / self.effective - 1 / self.count, 0.0))

    def average(self, values: Array) -> tuple[Array, Array]:
        """The weighted mean along axis 0, and its standard error by the delta method."""
        mean = np.tensordot(self.shares, values, 1)
        return mean, np.sqrt(np.tensordot(self.shares**2, np.square(values - mean), 1))

    def advice(self) -> str:
        draws = "far more draws"
        if self.effective >= min(10, self.count / 2):  # else it says little about larger runs
            enough = 3 * self.count * LEAST_EFFECTIVE / self.effective
            draws = f"draws={float(f'{enough:.1g}'):.0f}"
        return (
            f"The weights collapsed: {self.count:,} draws count as {self.effective:.3g}, and "
            f"{LEAST_EFFECTIVE} are needed. Try {draws}, fewer training inputs or outputs, more "
            "noise, wider layers, or targets on the prior's scale."
        )
