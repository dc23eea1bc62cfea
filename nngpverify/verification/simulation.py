"""Hold simulated finite networks against the depth recursion and the delta method.

A refutation rests on what is exact at every width. Expansions in 1/n are compared too, with room
for their remainder, and a miss there is inconclusive: the widths may be too small for them.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from nngpverify.finite.moments import Moments
from nngpverify.finite.sampler import Sampler
from nngpverify.finite.simulation import empirical_kernels
from nngpverify.limit.moments import first_kernel
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError
from nngpverify.model.layers import Network, require_network
from nngpverify.model.limits import whole_number
from nngpverify.report.data import Section, Table
from nngpverify.verification import simulation_plan as plan
from nngpverify.verification.simulation_expansion import (
    against_delta_method,
    against_limit,
    entry_scale,
)
from nngpverify.verification.simulation_identities import (
    FALSE_ALARM,
    LARGEST,
    SMALLEST,
    residuals,
    scores,
    threshold,
)
from nngpverify.verification.simulation_report import TITLE, combined, out_of_reach

_ROUND = 2000  # draws held at a time


def simulation_section(
    net: Network,
    x: Any,
    *,
    widths: Sequence[int] | None = None,
    draws: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Callable[[str, float], None] | None = None,
    simulated: Network | None = None,
) -> Section:
    """Draw `simulated` (by default `net`, an MLP) and compare it with the theory of `net`."""
    x = input_rows(x)
    rows = plan.telling_rows(x)
    gaussian = all(layer.is_gaussian for layer in require_network(net).layers[:-1])
    if widths is None:
        widths = plan.WIDTHS if gaussian else plan.LITERAL_WIDTHS
    widths = plan.checked_widths(widths, plan.WIDTHS)
    draws = None if draws is None else whole_number("draws", draws)
    seed = whole_number("seed", seed, least=0)
    laws = [law for layer in net.layers for law in (layer.weights, layer.biases)]
    if heavy := [law for law in laws if not law.has_all_moments]:
        summary = f"Not simulated: {heavy[0]} lacks some moments, so neither theorem covers it."
        return Section(TITLE, summary, "inconclusive", "statistical")

    limit = net.nngp(x[rows])  # type: ignore[attr-defined]
    samplers = {n: Sampler(simulated or net, x[rows], n) for n in widths}
    run = _Run(net, x[rows], rows, samplers, seed, executor, progress or (lambda *_: None))
    try:
        checks, draws = run.checks(limit, draws, gaussian)
    except InputError as error:
        return out_of_reach(error)

    chosen = f"all {len(x)} inputs" if len(x) > 1 else "the one input"
    if len(rows) < len(x):
        chosen = (
            f"rows {', '.join(map(str, rows))} of {len(x):,} (the longest, the shortest, and those "
            "most and least aligned with the longest)"
        )
    return combined(checks, chosen, widths=widths, draws=draws, rows=rows, seed=seed)


@dataclass(frozen=True)
class _Run:
    net: Network
    x: Array
    rows: list[int]
    samplers: dict[int, Sampler]
    seed: int
    executor: Executor | None
    progress: Callable[[str, float], None]

    def checks(self, limit: Array, draws: int | None, gaussian: bool) -> tuple[list[Section], int]:
        kernels = plan.recursion(self.net, self.x)
        diagonal = kernels.diagonal(0, 1, 2)
        positive = diagonal != 0
        for number in plan.exact_layers(self.net):  # a 0 that follows has underflowed
            positive[number] |= positive[number - 1]
        if (positive & ((diagonal < SMALLEST**0.5) | (diagonal > LARGEST**0.5))).any():
            raise InputError("A variance lies outside 1e-70 to 1e70: rescale x or weight_var.")
        entries = len(self.x) * (len(self.x) + 1) // 2
        bar = threshold(2 * entries * self.net.depth * (len(self.samplers) + 1))
        needed = plan.round_up(plan.neurons_needed(self.net, kernels, bar) / sum(self.samplers))
        needed = max(needed, plan.LEAST_DRAWS)  # fewer say little about a variance
        if draws is None:  # a long run is worth its time only if it can verify
            draws = max(needed if needed <= plan.MOST_DRAWS else 0, plan.USUAL_DRAWS)

        moments, score = self._draw(draws, bar)
        checks = [self._fixed_layers(moments), self._identities(score, bar, draws, needed)]
        if gaussian:
            checks.append(self._same_recursion(limit, kernels))
            checks.append(against_delta_method(self.net, self.x, self.rows, limit, moments, bar))
        else:
            checks.append(against_limit(self.net, self.rows, limit, moments, bar))
        return checks, draws

    def _draw(self, draws: int, bar: float) -> tuple[dict[int, Moments], Array]:
        """Moments of S at each width; scores as (width or pooled, layer, identity, m, m)."""
        layers, size, neurons = plan.exact_layers(self.net), len(self.x), sum(self.samplers)
        sides = np.zeros((2, len(self.samplers) + 1, len(layers), 2, size, size))
        moments: dict[int, Moments] = {}
        done = 0
        for place, (width, sampler) in enumerate(self.samplers.items()):
            for start in range(0, draws, _ROUND):
                self.progress(f"Simulating width {width}", done / (neurons * draws))
                count, stream = min(_ROUND, draws - start), (self.seed, width, start)
                (s,) = sampler.collect(empirical_kernels, count, stream, self.executor)
                moments[width] = moments[width] + Moments.of(s) if start else Moments.of(s)
                for i, number in enumerate(layers):
                    with np.errstate(over="ignore"):
                        r = residuals(
                            self.net.layers[number], width, s[:, number - 1], s[:, number]
                        )
                    sides[:, place, i] += scores(r, 1, draws, bar)
                    sides[:, -1, i] += scores(r, width**0.5, neurons * draws, bar)
                done += width * count
        self.progress("Simulated", 1.0)
        return moments, np.where(sides[0] >= sides[1], sides[0], -sides[1])

    def _fixed_layers(self, moments: dict[int, Moments]) -> Section:
        """S^1 is not random, nor is S after a layer with no weights."""
        fixed = {0: first_kernel(self.net.layers[0], self.x)}
        for index, layer in enumerate(self.net.layers):
            if not layer.weight_var:
                fixed[index] = np.full_like(fixed[0], layer.bias_var)
        for index, kernel in fixed.items():
            drawn = moments[min(moments)].mean[index]
            if not (np.abs(drawn - kernel) <= 1e-10 * entry_scale(kernel)).all():
                summary = f"S^{index + 1} is not random, and differs from K^{index + 1}."
                return Section("", summary, "refuted")
        return Section("", "", "verified")

    def _same_recursion(self, limit: Array, kernels: Array) -> Section:
        """The simulation tests T. This ties T to the matrix that users get."""
        chaos = np.abs(plan.recursion(self.net, self.x, nudge=1e-13)[-1] - kernels[-1])
        gap = np.abs(limit - kernels[-1])
        if (gap <= 1e-8 * entry_scale(kernels[-1]) + 4 * chaos).all():
            return Section("", "", "verified")
        summary = f"nngp(x) is off by {gap.max():.3g} from the recursion that the simulation tests."
        return Section("", summary, "refuted")

    def _identities(self, score: Array, bar: float, draws: int, needed: int) -> Section:
        layers, size = plan.exact_layers(self.net), np.abs(score)
        data = {
            "threshold": bar,
            "draws_needed": needed,
            "largest_score": float(size.max(initial=0.0)),
        }
        names = [*self.samplers, "pooled"]
        table = Table(
            f"Identities that are exact at every width: the largest score over all layers and "
            f"entries. Chance passes {bar:.1f} in at most {FALSE_ALARM:.1%} of runs.",
            ["width", "mean of S given the layer before", "its variance"],
            [
                [name, *np.round(part.max(axis=(0, 2, 3), initial=0.0), 1).tolist()]
                for name, part in zip(names, size, strict=True)
            ],
        )
        blocks = [table] if layers else []
        if not np.isfinite(score).all():
            return Section("", "Some scores are not finite.", "inconclusive", None, blocks, data)
        if (size > bar).any():
            # A wrong mean inflates the variance too, so name the mean first.
            kind = int(not (size[:, :, 0] > bar).any())
            found = score[:, :, kind]
            at = np.unravel_index(np.abs(found).argmax(), found.shape)
            summary = (
                f"Given the layer before, the {('mean', 'variance')[kind]} of "
                f"S^{layers[at[1]] + 1}[{self.rows[at[2]]}, {self.rows[at[3]]}] is "
                f"{'above' if found[at] > 0 else 'below'} its exact value: the score is "
                f"{abs(found[at]):.1f}, where chance stays under {bar:.1f}."
            )
            return Section("", summary, "refuted", None, blocks, data)
        if draws < needed:
            summary = (
                f"{draws:,} draws are too few to tell a weight variance that is off by "
                f"{plan.RESOLUTION:.0%}. At these widths, {needed:,} draws would do."
            )
            return Section("", summary, "inconclusive", None, blocks, data)
        summary = (
            f"The exact identities hold at {len(layers)} of {self.net.depth} hidden layers, where "
            f"a weight variance off by {plan.RESOLUTION:.0%} would be refuted."
        )
        return Section("", summary if layers else "", "verified", None, blocks, data)
