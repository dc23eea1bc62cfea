"""Hold simulated generalised networks against the recursion and the delta method.

A refutation needs a score that is valid for any tails, and so rests on a bound for the variance.
A pass needs the sharper test that the sample's own variance gives. Between them is inconclusive.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.finite.moments import Moments
from nngpverify.finite.sampler import Sampler
from nngpverify.limit.generalised.gram import gram_estimate
from nngpverify.limit.generalised.vector import REPLICATES
from nngpverify.model.architecture import Architecture
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.estimate import Estimate
from nngpverify.report.data import Section, Table, Verdict
from nngpverify.verification import simulation_plan as plan
from nngpverify.verification.architecture_expansion import expansion_section
from nngpverify.verification.architecture_identity import Residuals
from nngpverify.verification.simulation_identities import scores, threshold
from nngpverify.verification.simulation_report import combined, out_of_reach

WIDTHS = (64, 1024)
_PILOT, _LEAST_DRAWS = 400, 200
_ROUNDING = 1e-8
_MOST_WORK = 4e12  # multiply-adds, unless draws are given: about two minutes of one core


def simulation_section(
    net: Architecture,
    x: Array,
    rows: list[int],
    *,
    widths: Sequence[int] | None = None,
    draws: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Callable[[str, float], None] = lambda *_: None,
    simulated: Architecture | None = None,
) -> Section:
    """Draw `simulated` (by default `net`) on `x`, which are the user's `rows`."""
    widths = plan.checked_widths(WIDTHS if widths is None else widths, WIDTHS)
    samplers = {n: Sampler(simulated or net, x, n) for n in widths}
    run = _Run(net, net.inputs(x), samplers, seed, executor, progress)
    try:
        checks, draws = run.checks(draws)
    except InputError as error:
        return out_of_reach(error)
    chosen = f"inputs {', '.join(map(str, rows))}"
    return combined(checks, chosen, widths=widths, draws=draws, rows=rows, seed=seed)


@dataclass(frozen=True)
class _Run:
    net: Architecture
    x: Array
    samplers: dict[int, Sampler]
    seed: int
    executor: Executor | None
    progress: Callable[[str, float], None]

    def checks(self, draws: int | None) -> tuple[list[Section], int]:
        if not self.net.depth:
            return [self._first_layer()], 1
        bar = threshold(self.net.depth * len(self.x) * (len(self.x) + 1))
        neurons, narrowest, widest = sum(self.samplers), min(self.samplers), max(self.samplers)
        if draws is None:
            most = min(int(_MOST_WORK / (neurons * self._work())), plan.MOST_DRAWS)
            if most < _LEAST_DRAWS:
                raise InputError("The network is large: pass draws, or use fewer positions.")
            pilot = self._draw(narrowest, _PILOT, stream=1)[0] * math.sqrt(narrowest)
            needed = 1.4 * _neurons_needed(pilot, bar) / neurons  # the pilot has its own noise
            draws = min(max(plan.round_up(needed), _LEAST_DRAWS), most)
        drawn = {width: self._draw(width, draws, stream=0) for width in self.samplers}
        self.progress("Applying the delta method", 0.0)
        moments = Moments.of(drawn[widest][-1])
        output = expansion_section(self.net, self.x, moments, widest, self.seed, self._slack)
        return [self._first_layer(), self._identity(drawn, draws, bar), output], draws

    def _work(self) -> float:
        """For one neuron in each layer."""
        sizes = [(len(self.x) * n.positions, n.fan_in(1)) for n in self.net.layers]
        return sum(
            points * (400 + 20 * taps + points * (3 + points / 100)) for points, taps in sizes
        )

    def _draw(self, width: int, draws: int, stream: int) -> list[Array]:
        """In rounds, each with its own estimate of any sampled kernel."""
        rounds = []
        for number, part in enumerate(np.array_split(range(draws), min(REPLICATES, draws))):
            self.progress(f"Simulating width {width}", part[0] / draws)
            statistic, seed = (
                Residuals(self.net, self.seed, number),
                (self.seed, stream, width, number),
            )
            rounds.append(self.samplers[width].collect(statistic, len(part), seed, self.executor))
        return [np.concatenate(parts) for parts in zip(*rounds, strict=True)]

    def _first_layer(self) -> Section:
        first = Architecture(self.net.layers[:1], self.net.positions)
        kernel = gram_estimate(first, self.x, None, False, 0)[0]
        ((drawn,),) = self.samplers[min(self.samplers)].collect(_first_kernel, 1)
        if np.abs(drawn - kernel).max() <= 1e-10 * kernel.max():
            return Section("", "S^1 equals K^1.", "verified")
        return Section("", "S^1 is not random, and differs from K^1.", "refuted")

    def _identity(self, drawn: dict[int, list[Array]], draws: int, bar: float) -> Section:
        """All widths are pooled, each weighted by its neurons."""
        gap, bound, scale = (np.concatenate([d[k] for d in drawn.values()]) for k in range(3))
        roots: Any = np.sqrt(np.repeat(list(drawn), draws))[:, None, None, None, None]
        neurons = draws * sum(drawn)
        slack = self._slack * bound + _ROUNDING * scale + 1e-300
        with np.errstate(all="ignore"):
            # The score needs a mean square of at most 1, and the slack is part of that.
            unit = bound / roots + 2 * slack
            sides = [
                scores((side * gap - slack) / unit, roots, neurons, bar)[0] for side in (1, -1)
            ]
            mean, room = ((roots**2 * part).sum(axis=0) / neurons for part in (gap, slack))
            error = np.sqrt(np.square(roots**2 * (gap - mean)).sum(axis=0)) / neurons
            z = np.maximum(np.abs(mean) - room, 0) / (error + 1e-300)
            enough = _neurons_needed(roots * (gap - mean), bar) / sum(drawn)
        score = np.maximum(*sides)
        if not (np.isfinite(score).all() and math.isfinite(enough)):
            return Section("", "Some scores are not finite.", "inconclusive")
        needed = max(plan.round_up(enough), _LEAST_DRAWS)
        worst = [np.unravel_index(layer.argmax(), layer.shape) for layer in z]
        table = Table(
            "Given the layer before, the mean of S against its exact value, averaged over "
            f"positions: the entry of the largest z-score. Chance keeps both under {bar:.1f}.",
            ["layer", "relative difference", "z-score", "score for any tails"],
            [
                [
                    f"S^{index + 2}",
                    Estimate(float(mean[index][at]), float(error[index][at]), "standard error"),
                    round(float(z[index][at]), 1),
                    round(max(float(score[index].max()), 0.0), 1),
                ]
                for index, at in enumerate(worst)
            ],
        )
        verdict: Verdict = "inconclusive"
        if score.max() > bar:
            number = np.unravel_index(score.argmax(), score.shape)[0] + 2
            verdict = "refuted"
            summary = (
                f"Given the layer before, the mean of S^{number} is not its exact value: the score "
                f"is {score.max():.1f}, where chance stays under {bar:.1f}."
            )
        elif draws < max(enough, _LEAST_DRAWS):
            summary = (
                f"{draws:,} draws are too few to tell a weight variance that is off by "
                f"{plan.RESOLUTION:.0%}. At these widths, {plan.round_up(1.2 * needed):,} would do."
            )
        elif z.max() > bar:
            summary = (
                f"The mean of S is {z.max():.1f} standard errors from its exact value. Heavy tails "
                f"can do that: try {plan.round_up(8 * draws):,} draws."
            )
        elif self._slack > plan.RESOLUTION / 3:
            summary = f"The sampled kernel is too rough to show an error of {plan.RESOLUTION:.0%}."
        elif not enough:
            summary = "S is not random on these inputs, so they test no layer. Use others."
        else:
            verdict = "verified"
            summary = (
                "Given the layer before, S has its exact mean at every layer, where a weight "
                f"variance off by {plan.RESOLUTION:.0%} would not pass."
            )
        data = {"threshold": bar, "draws_needed": needed, "largest_score": float(score.max())}
        return Section("", summary, verdict, None, [table], data)

    @cached_property
    def _slack(self) -> float:
        """The relative error of the theory itself: rounding, or quasi-Monte Carlo."""
        if not self.net.is_sampled:
            return _ROUNDING
        kernel, error = gram_estimate(self.net, self.x, None, False, self.seed)
        return float(3e-4 + 6 * error.max() / (kernel.max() or 1.0))


def _neurons_needed(residuals: Array, bar: float) -> float:
    """For RESOLUTION at the noisiest layer, on its quietest input that has any variance."""
    deviations = np.sqrt(np.square(residuals[:, :, 0]).mean(axis=0)).diagonal(0, 1, 2)
    quietest = np.where(deviations > 1e-6, deviations, deviations.max(axis=1, keepdims=True))
    return plan.neurons_to_resolve(float(quietest.min(axis=1).max()), bar)


def _first_kernel(draws: Iterator[LayerDraw]) -> tuple[Array]:
    return (next(draws).kernel,)
