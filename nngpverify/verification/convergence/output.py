"""The report on how fast the output approaches its Gaussian limit (Trevisan, 4.3 and 4.25)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nngpverify.limit.degeneracy import degeneracy
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.report.data import Block, Curve, Plot, Section, Table
from nngpverify.report.report import Report
from nngpverify.verification.convergence.distance import Experiment, Measurement
from nngpverify.verification.convergence.prediction import prediction
from nngpverify.verification.convergence.rate import fitted_rate, judged

_CONTROLS = (
    "The control variates use the derived kernel. So this measures a distance, and is no check of "
    "the kernel itself: `verify` does that."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Convergence(Report):
    """One entry for each width, from narrow to wide. A rate that noise hides is NaN."""

    widths: tuple[float, ...]  # for unequal layers, their harmonic mean
    lower: tuple[Estimate, ...]
    upper: tuple[Estimate, ...]
    resolved: tuple[bool, ...]  # whether `lower` stands clear of the noise
    predicted: Array  # NaN unless p = 2
    rate: Estimate
    upper_rate: Estimate
    degenerate: bool
    required_width: int | None


def mean_width(widths: Sequence[int]) -> float:
    """The common width with the same sum of 1 / n_l."""
    return widths[0] if len(set(widths)) == 1 else len(widths) / math.fsum(1 / n for n in widths)


def output_convergence(
    experiment: Experiment,
    plans: Sequence[tuple[int, ...]],
    draws: int | None,
    target: float,
    progress: Callable[[str, float], None],
    settings: Mapping[str, Any],
) -> Convergence:
    net, x, p = experiment.net, experiment.x, experiment.p
    ranks = degeneracy(net, x)
    predicted = prediction(net, x, plans, experiment.n_out, experiment.seed, target)
    labels, found = tuple(map(mean_width, plans)), []
    for done, plan in enumerate(plans):
        progress(f"Measuring width {labels[done]:g}", done / len(plans))
        found.append(experiment.measure(plan, draws))

    widths, resolved = np.array(labels, dtype=float), tuple(m.resolved for m in found)
    lower, upper = tuple(m.lower for m in found), tuple(m.upper for m in found)
    rates = fitted_rate(widths, lower, resolved), fitted_rate(widths, upper, resolved)
    w2 = np.array([estimate.value for estimate in predicted.distances])
    ceiling = math.inf
    if ranks.rate is not None and any(resolved):
        # The transport is a cubic polynomial, whose L^p norm hypercontractivity bounds.
        ceiling = w2[list(resolved)][-1] * max(p - 1, 1) ** 1.5
    expected = ranks.rate or (-0.5 if ranks.degenerate else predicted.rate)
    verdict, summary = judged(widths, found, rates, expected, ceiling)
    if any(len(set(plan)) > 1 for plan in plans):
        summary += " Here n is the harmonic mean of the layers' widths."
    if ranks.outside:
        summary += f" Trevisan's bounds do not apply: {ranks.outside}."
    hidden = [
        f"{n:g}" for n, m in zip(labels, found, strict=True) if not (m.resolved or m.at_limit)
    ]
    if hidden and not math.isnan(rates[0].value):
        summary += (
            f" Noise hides the distance at width {', '.join(hidden)}, which the fit leaves out."
        )

    shown = predicted.distances if p == 2 and np.isfinite(w2).all() else None
    blocks: list[Block] = [
        _table(labels, found, shown, p),
        *_plots(widths, found, shown, p),
        _CONTROLS,
    ]
    sections = [
        Section("Distance to the limit", summary, verdict, "statistical", blocks),
        Section("The constant", predicted.summary),
        ranks.section(),
    ]
    return Convergence(
        title="Convergence to the Gaussian process",
        verdict=verdict,
        evidence="statistical",
        summary=summary,
        sections=sections,
        settings={**settings, "draws": [m.draws for m in found]},
        widths=labels,
        lower=lower,
        upper=upper,
        resolved=resolved,
        predicted=w2 if p == 2 else np.full_like(w2, np.nan),
        rate=rates[0],
        upper_rate=rates[1],
        degenerate=ranks.degenerate,
        required_width=predicted.required_width,
    )


def _table(
    widths: Sequence[float], found: Sequence[Measurement], w2: Sequence[Estimate] | None, p: float
) -> Table:
    exact = found[0].method == "exact"
    columns: dict[str, Sequence[Any]] = {"width": widths}
    columns["distance" if exact else "lower bound"] = [m.lower for m in found]
    if w2:
        columns["prediction"] = [float(f"{estimate.value:.4g}") for estimate in w2]
    caption = f"W_{p:g} from the output to its limit."
    if found[0].method == "none":
        caption += (
            " With non-Gaussian output weights, there is no upper bound in several dimensions."
        )
    elif not exact:
        columns["upper bound"] = [m.upper for m in found]
        columns["from"] = [m.method for m in found]
    if not all(m.resolved for m in found):
        columns["above the noise"] = [m.resolved for m in found]
    return Table(caption, list(columns), list(zip(*columns.values(), strict=True)))


def _plots(
    widths: Array, found: Sequence[Measurement], w2: Sequence[Estimate] | None, p: float
) -> list[Plot]:
    def curve(label: str, estimates: Sequence[Estimate], kept: Sequence[bool]) -> Curve:
        points = np.array([(e.value, 1.96 * e.error) for e in estimates])[list(kept)]
        return Curve(label, widths[list(kept)].tolist(), *points.T.tolist())

    if not any(resolved := [m.resolved for m in found]):
        return []
    method, last = found[0].method, np.flatnonzero(resolved)[-1]
    name = "distance" if method == "exact" else "lower bound"
    curves = [curve(name, [m.lower for m in found], resolved)]
    if method not in ("exact", "none"):
        curves.append(curve("upper bound", [m.upper for m in found], [True] * len(found)))
    if w2:
        curves.append(
            Curve(
                "prediction, to leading order", widths.tolist(), [e.value for e in w2], style="line"
            )
        )
    for label, rate in ("slope -1/2", -0.5), ("slope -1", -1.0):
        guide = found[last].lower.value * (widths / widths[last]) ** rate
        curves.append(Curve(label, widths.tolist(), guide.tolist(), style="dashed"))
    title = "Distance from the output to its Gaussian limit, with 95% intervals"
    return [Plot(title, "width n", f"W_{p:g}", curves, log_x=True, log_y=True)]
