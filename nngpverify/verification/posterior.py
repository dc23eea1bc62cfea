"""Trevisan's Corollary 5.3: how fast the finite network's posterior approaches the limit's.

The corollary is an upper bound with an unstated constant, so no finite widths can refute it. A
distance that falls too slowly is inconclusive.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nngpverify.limit.degeneracy import degeneracy
from nngpverify.limit.posterior.components import Draws
from nngpverify.limit.posterior.problem import Problem
from nngpverify.limit.posterior.process import ProcessPosterior
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import require_network
from nngpverify.model.limits import whole_number
from nngpverify.report.data import Block, Curve, Plot, Section, Table, Verdict
from nngpverify.report.report import Report
from nngpverify.verification.convergence.rate import fitted_rate
from nngpverify.verification.convergence.study import MAX_INPUTS
from nngpverify.verification.posterior_distance import Measurement, measure

SLACK = 0.15  # in the exponent: room for terms of higher order, and far less than 1 - 1/2
_RESOLVED = 5  # standard errors; below this, noise inflates the integral of |F_n - F|
_ROUNDING = 1e-9  # of the outputs' size


@dataclass(frozen=True, kw_only=True, repr=False)
class PosteriorConvergence(Report):
    """One entry for each width, which is None if its weights collapsed."""

    widths: tuple[int, ...]
    distance: tuple[Estimate | None, ...]  # W_1 on one test output: the largest
    bound: tuple[Estimate | None, ...]  # Lemma 5.1's, on all test outputs together
    effective_sample_size: tuple[float, ...]
    rate: Estimate | None  # the fitted exponent of `distance`: -1 for 1/n
    degenerate: bool  # on the training and test inputs together


def posterior_convergence(
    net: Any,
    x_train: Any,
    y_train: Any,
    x_test: Any,
    *,
    noise_var: float,
    widths: Sequence[int] = (64, 256, 1024),
    draws: int = 10_000,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> PosteriorConvergence:
    """Measure W_1 between the two posteriors at each width, and fit its exponent."""
    problem = Problem.of(require_network(net), x_train, y_train, x_test, noise_var)
    problem.require_gaussian_layers()
    train, test = len(problem.x_train), len(problem.x_test)
    if train + test > MAX_INPUTS:
        raise InputError(
            f"posterior_convergence is limited to {MAX_INPUTS} inputs in all; got {train:,} for "
            f"training and {test:,} for testing. Pick a few rows."
        )
    if not problem.noise_var:
        raise InputError("Corollary 5.3 needs a bounded likelihood, so noise_var must be above 0.")
    sizes = sorted({whole_number("width", n) for n in np.array(widths, dtype=object).ravel()})
    if len(sizes) < 2:
        raise InputError(
            f"A rate needs two widths or more, such as [64, 256]; got {quoted(widths)}."
        )
    draws, seed = whole_number("draws", draws), whole_number("seed", seed, least=0)

    limit, ranks = ProcessPosterior(problem), degeneracy(net, problem.inputs)
    found: dict[int, Measurement] = {}
    for width in sizes:
        if progress is not None:
            progress(f"Simulating width {width}", sum(found) / sum(sizes))
        found[width] = measure(Draws(problem, width, draws, (seed, width), None, executor), limit)

    scale = float(np.max(np.abs(limit.mean)) + np.sqrt(limit.variance.max()))
    doubt = _doubt(found, scale)
    distances = [m.distance for m in found.values() if m.distance is not None]
    rate = None if doubt else fitted_rate(np.array(sizes), distances, [True] * len(sizes))
    verdict, summary = _judge(rate, ranks.rate, doubt)
    if rate is not None and limit.mean.size > 1:
        summary += _jointly(found)
    options = {"noise_var": problem.noise_var, "widths": sizes, "draws": draws, "seed": seed}
    written = ", ".join(f"{name}={value}" for name, value in options.items())
    hypotheses = ranks.section()
    note = f"Rows are counted from 0: first the {train} training inputs, then the test inputs."
    return PosteriorConvergence(
        title=f"The posteriors of {net!r}",
        verdict=verdict,
        evidence="statistical",
        summary=summary,
        sections=[
            replace(hypotheses, blocks=[note, *hypotheses.blocks]),
            Section(
                "Distance between the posteriors", summary, verdict, "statistical", _shown(found)
            ),
        ],
        settings={**net.settings(), "training inputs": train, "test inputs": test, **options},
        command=f"nv.posterior_convergence(nv.{net!r}, x_train, y_train, x_test, {written})",
        widths=tuple(sizes),
        distance=tuple(m.distance for m in found.values()),
        bound=tuple(m.bound for m in found.values()),
        effective_sample_size=tuple(m.weights.effective for m in found.values()),
        rate=rate,
        degenerate=ranks.degenerate,
    )


def _doubt(found: dict[int, Measurement], scale: float) -> str:
    """Why no rate can be fitted, if none can."""
    for width, m in found.items():
        if m.distance is None or m.bound is None:
            cause = m.weights.advice()
        elif m.contradicted:
            cause = "The draws contradict the mean of S. Check the kernel with verify."
        elif m.distance.value <= _ROUNDING * scale:
            cause = "The two posteriors are equal to rounding, so there is no rate to measure."
        elif m.distance.value < _RESOLVED * m.distance.error:
            cause = "The distance is lost in its noise. Use more draws, or fewer inputs."
        elif m.distance.interval(0.999)[0] > m.bound.interval(0.999)[1]:
            cause = "The distance exceeds Lemma 5.1's bound. Check the network with verify."
        else:
            continue
        return f"No rate is fitted, because of width {width}. {cause}"
    return ""


def _judge(rate: Estimate | None, claimed: float | None, doubt: str) -> tuple[Verdict, str]:
    if rate is None:
        return "inconclusive", doubt
    fit = f"W_1 falls as n^({rate.value:.3f} +- {rate.error:.3f})"
    if claimed is None:
        return "inconclusive", f"{fit}, but this network is outside Corollary 5.3."
    bound = "c/n" if claimed == -1 else "c/sqrt(n), which is all it claims for degenerate inputs"
    if rate.interval()[1] <= claimed + SLACK:
        return "verified", f"{fit}, in line with Corollary 5.3's bound of {bound}."
    remedy = "more draws" if rate.value <= claimed + SLACK else "larger widths"
    return "inconclusive", f"{fit}, which does not show the bound of {bound}. Try {remedy}."


def _jointly(found: dict[int, Measurement]) -> str:
    bounds = [m.bound for m in found.values() if m.bound is not None]
    slope = fitted_rate(np.array(list(found)), bounds, [True] * len(bounds)).value
    trend = "is infinite in float64" if np.isnan(slope) else f"falls as n^({slope:.2f})"
    return f" That is on one test output at a time; Lemma 5.1's bound on all together {trend}."


def _shown(found: dict[int, Measurement]) -> list[Block]:
    table = Table(
        "W_1 is the largest on any one test output. The joint W_1 lies between it and Lemma "
        "5.1's bound, which rests on a bound for the priors' W_2: Talagrand's falls as 1/n, "
        "and the coupling's as 1/sqrt(n).",
        ["width", "W_1", "Lemma 5.1's bound", "by", "effective draws"],
        [
            [n, m.distance, m.bound, m.coupling, round(m.weights.effective)]
            for n, m in found.items()
        ],
    )
    points = {n: m.distance for n, m in found.items() if m.distance is not None}
    if not points:
        return [table]
    widths = list(points)
    values, errors = [d.value for d in points.values()], [d.error for d in points.values()]
    guides = [
        Curve(label, widths, [values[0] * (widths[0] / n) ** power for n in widths], None, "dashed")
        for label, power in [("1/n", 1.0), ("1/sqrt(n)", 0.5)]
    ]
    curves = [Curve("measured", widths, values, errors), *guides]
    return [table, Plot("Distance between the posteriors", "width n", "W_1", curves, True, True)]
