"""Whether simulated means tend to a claimed limit.

A finite network is biased, so its mean is not compared with the limit. The two largest widths are
extrapolated to infinite width (Richardson), and the same step one width earlier sizes what the
extrapolation leaves over.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.report.data import Curve, Table, Verdict
from nngpverify.verification.hanin.study import Draws
from nngpverify.verification.simulation_plan import round_up

FALSE_ALARM = 0.001  # for all the statistics of one comparison together
TOLERANCE = 0.04  # "verified" places every statistic this close to its limit, noise included
LEAST_DRAWS = 100  # fewer say little about their own standard error
_WIDE_ENOUGH, _WIDE = 0.5, 0.1  # the narrowness up to which a run may verify, and refute


def bar(statistics: int, draws: int) -> float:
    """The standard errors that chance exceeds with probability FALSE_ALARM."""
    return float(-stdtrit(max(draws - 1, 1), FALSE_ALARM / 2 / max(statistics, 1)))


@dataclass(frozen=True)
class Approach:
    """`draws` holds (networks, statistics) at each width, in units that make them of order 1."""

    draws: Draws
    limit: Array
    limit_error: Array | float = 0.0

    @cached_property
    def means(self) -> Array:
        return np.array([values.mean(axis=0) for values in self.draws.values])

    @cached_property
    def errors(self) -> Array:
        return np.array([v.std(axis=0) / max(len(v) - 1, 1) ** 0.5 for v in self.draws.values])

    def extrapolated(self, last: int = -1) -> tuple[Array, Array]:
        """From this width and the one before it, with its standard error."""
        ratio = (self.draws.widths[last] / self.draws.widths[last - 1]) ** self.draws.rate
        value = (ratio * self.means[last] - self.means[last - 1]) / (ratio - 1)
        return value, np.hypot(ratio * self.errors[last], self.errors[last - 1]) / (ratio - 1)

    @cached_property
    def judgement(self) -> tuple[Verdict, str]:
        """The verdict, and a clause that gives its grounds."""
        widths, count, narrowness = (
            self.draws.widths,
            len(self.draws.values[0]),
            self.draws.narrowness,
        )
        value, error = self.extrapolated()
        gap = np.abs(value - self.limit)
        noise = bar(gap.size, count) * error + self.limit_error + 1e-9
        bias = np.abs(value - self.extrapolated(-2)[0]) / ((widths[-1] / widths[-2]) ** 0.5 - 1)
        if not np.isfinite(gap + noise + bias).all():
            return "inconclusive", "some statistics are not finite"
        if count < LEAST_DRAWS:
            return "inconclusive", f"{count} draws cannot tell: use {LEAST_DRAWS} or more"
        if narrowness <= _WIDE and (gap > noise + 2 * bias + narrowness + TOLERANCE / 2).any():
            return "refuted", (
                f"extrapolated to infinite width, the networks miss it by {gap.max():.2g}, which "
                "is more than noise and finite width explain"
            )
        if narrowness <= _WIDE_ENOUGH and (gap <= noise + bias).all():
            if (worst := (gap + noise).max()) <= TOLERANCE:
                return "verified", (
                    f"extrapolated to infinite width, the networks are within {worst:.2g} of it, "
                    "noise included"
                )
            if noise.max() > TOLERANCE / 2:
                more = round_up(count * min(2 * noise.max() / TOLERANCE, 1e3) ** 2)
                return "inconclusive", f"noise of {noise.max():.2g} hides it: try {more:,} draws"
        return "inconclusive", (
            f"the networks miss it by {gap.max():.2g}, but may be too narrow to tell: try widths "
            f"up to {4 * widths[-1]:,}"
        )

    @property
    def worst(self) -> int:
        """The statistic that is farthest from its limit, over all widths."""
        return int(np.abs(self.means - self.limit).sum(axis=0).argmax())

    def curve(self, label: str, index: int, unit: float = 1.0, centre: float = 0.0) -> Curve:
        """One statistic against the width, with 95% intervals."""
        values, errors = centre + unit * self.means[:, index], 1.96 * unit * self.errors[:, index]
        return Curve(label, self.draws.widths, values.tolist(), errors.tolist())

    def table(
        self,
        caption: str,
        names: Sequence[str],
        unit: Array | float = 1.0,
        centre: Array | float = 0.0,
    ) -> Table:
        """The first statistics, one for each name."""
        columns = (self.means[-1], self.errors[-1]), self.extrapolated()
        found = [(centre + unit * value, unit * error) for value, error in columns]
        limit = centre + unit * self.limit
        rows = [
            [name, *(estimate(value[i], error[i]) for value, error in found), float(limit[i])]
            for i, name in enumerate(names)
        ]
        return Table(caption, ["", f"width {self.draws.widths[-1]}", "extrapolated", "limit"], rows)


def together(*approaches: Approach) -> tuple[Verdict, str]:
    """The judgement of the first that fares worst."""
    order = ("refuted", "inconclusive", "verified")
    return min((one.judgement for one in approaches), key=lambda found: order.index(found[0]))


def level(label: str, widths: Sequence[int], value: float) -> Curve:
    return Curve(label, widths, [float(value)] * len(widths), style="dashed")


def estimate(value: float, error: float) -> Estimate:
    return Estimate(float(value), float(error), "standard error")
