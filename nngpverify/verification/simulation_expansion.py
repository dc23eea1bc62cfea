"""The simulated output kernel against what holds only as the width grows."""

import math

import numpy as np

from nngpverify.finite.moments import Moments
from nngpverify.limit.moments import layer_moments
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import Network
from nngpverify.report.data import Block, Curve, Plot, Section, Table, Verdict
from nngpverify.verification.simulation_plan import round_up, width_advice

_COARSEST = 0.05  # without exact identities, the largest relative room that counts as a test


def entry_scale(kernel: Array) -> Array:
    """sqrt(K_aa K_bb)."""
    root = np.sqrt(kernel.diagonal())
    return np.outer(root, root)


def against_delta_method(
    net: Network, x: Array, rows: list[int], limit: Array, moments: dict[int, Moments], bar: float
) -> Section:
    """The mean of S against K + B, and its variance against C, judged at the largest width."""
    layers = list(layer_moments(net, x, 1))  # B and C are exactly proportional to 1/n
    shift, variance, scale = layers[-1].mean_shift, layers[-1].variance, entry_scale(limit)
    widest = max(moments)
    last = moments[widest]
    # The expansion's small parameter is the relative variance of S; remainders are its square.
    spread = max(_relative(np.sqrt(m.variance), entry_scale(m.kernel)).max() ** 2 for m in layers)
    small = (spread + net.depth) / widest
    predicted = variance / widest
    mean_error = np.fmax(last.mean_error[-1], np.sqrt(predicted / last.count))
    variance_error = np.fmax(last.variance_error[-1], predicted * math.sqrt(2 / last.count))
    mean_room = bar * mean_error + np.abs(shift) / widest + (small**2 + 1e-8) * scale
    variance_room = bar * variance_error + 4 * small * predicted + ((small + 1e-8) * scale) ** 2
    agrees = (np.abs(last.mean[-1] - limit - shift / widest) <= mean_room).all() and (
        np.abs(last.variance[-1] - predicted) <= variance_room
    ).all()

    a, b = at = _shown_entry(limit)
    entry, widths = f"S[{rows[a]}, {rows[b]}]", list(moments)
    drawn = [
        _estimate(n * m.variance[-1][at], n * m.variance_error[-1][at]) for n, m in moments.items()
    ]
    blocks: list[Block] = [
        Table(
            f"The output's S at width {widest}, against the limit K = nngp(x), its bias B of order "
            "1/n, and the delta method's variance.",
            ["entry", "K + B", "mean of S", "delta method", "variance of S"],
            [
                [
                    f"{rows[i]}, {rows[j]}",
                    float(limit[i, j] + shift[i, j] / widest),
                    _estimate(last.mean[-1][i, j], last.mean_error[-1][i, j]),
                    float(predicted[i, j]),
                    _estimate(last.variance[-1][i, j], last.variance_error[-1][i, j]),
                ]
                for i, j in zip(*np.triu_indices(len(rows)), strict=True)
            ],
        ),
        _mean_plot(
            entry,
            at,
            limit,
            moments,
            Curve(
                "K + B", widths, [float(limit[at] + shift[at] / n) for n in widths], style="line"
            ),
        ),
        Plot(
            f"Variance of the output's {entry}",
            "width n",
            "n Var S",
            [
                _points(widths, drawn),
                Curve("delta method", widths, [float(variance[at])] * len(widths), style="line"),
            ],
            log_x=True,
        ),
    ]
    if agrees and small <= 1:
        summary = (
            f"At width {widest}, the mean of S agrees with nngp(x) and its variance with the delta "
            "method, within noise and the terms of order 1/n^2."
        )
        return Section("", summary, "verified", None, blocks)
    summary = (
        f"At width {widest}, S is not yet as the expansion in 1/n says. That refutes nothing: "
        + width_advice(max(8, 20 * small) * widest)
    )
    return Section("", summary, "inconclusive", None, blocks)


def against_limit(
    net: Network, rows: list[int], limit: Array, moments: dict[int, Moments], bar: float
) -> Section:
    """For any weights, E S tends to K like 1/sqrt(n) or faster: its drift sizes the bias."""
    (narrowest, first), (widest, last) = min(moments.items()), max(moments.items())
    scale, room = entry_scale(limit), bar * last.mean_error[-1]
    if widest >= 4 * narrowest:
        drift = np.abs(first.mean[-1] - last.mean[-1]) + first.mean_error[-1]
        room = room + drift / (math.sqrt(widest / narrowest) - 1)
    room = room + 1e-8 * scale
    gap = np.abs(last.mean[-1] - limit)
    coarse, missed = _relative(room, scale).max(), _relative(gap, scale).max()

    verdict: Verdict = "inconclusive"
    summary = (
        f"At width {widest}, the mean of S is within {missed:.1%} of nngp(x), where noise and the "
        f"bias allow up to {coarse:.1%}."
    )
    if not coarse <= _COARSEST:
        more = round_up(2 * last.count * min(np.nan_to_num(coarse, nan=1) / _COARSEST, 1e6) ** 2)
        summary += f" That is too coarse: try {more:,} draws, and larger widths."
    elif (gap <= room).all():
        verdict = "verified"
    else:
        summary = (
            f"At width {widest}, the mean of S misses nngp(x) by {missed:.1%}, more than noise and "
            "the measured bias."
        )
        if widest >= 4 * narrowest and (gap > 3 * room + _COARSEST * scale).any():
            verdict = "refuted"
        else:
            summary += " Larger widths would tell whether that is a finite-width effect."
    others = [(n, layer) for n, layer in enumerate(net.layers[:-1], 1) if not layer.is_gaussian]
    laws = {law.name for _, layer in others for law in (layer.weights, layer.biases)} - {"gaussian"}
    summary += (
        f" Not tested, as they do not hold for {' or '.join(sorted(laws))} parameters: the delta "
        f"method's variance, and the exact identities after layers {[n for n, _ in others]}."
    )
    a, b = at = _shown_entry(limit)
    table = Table(
        f"The output's S at width {widest}, against the limit K = nngp(x).",
        ["entry", "K", "mean of S", "room for noise and bias"],
        [
            [
                f"{rows[i]}, {rows[j]}",
                float(limit[i, j]),
                _estimate(last.mean[-1][i, j], last.mean_error[-1][i, j]),
                float(room[i, j]),
            ]
            for i, j in zip(*np.triu_indices(len(rows)), strict=True)
        ],
    )
    plot = _mean_plot(f"S[{rows[a]}, {rows[b]}]", at, limit, moments)
    return Section("", summary, verdict, None, [table, plot])


def _shown_entry(limit: Array) -> tuple[int, int]:
    """The entry of the two largest variances: a zero row has nothing to show."""
    order = np.argsort(limit.diagonal())[-2:]
    order = order if limit[order[0], order[0]] else order[-1:]
    return int(order.min()), int(order.max())


def _mean_plot(
    entry: str, at: tuple[int, int], limit: Array, moments: dict[int, Moments], *more: Curve
) -> Plot:
    widths = list(moments)
    drawn = [_estimate(m.mean[-1][at], m.mean_error[-1][at]) for m in moments.values()]
    theory = Curve("limit K", widths, [float(limit[at])] * len(widths), style="dashed")
    curves = [_points(widths, drawn), theory, *more]
    return Plot(f"Mean of the output's {entry}", "width n", "E S", curves, log_x=True)


def _points(widths: list[int], drawn: list[Estimate]) -> Curve:
    values, errors = [e.value for e in drawn], [1.96 * e.error for e in drawn]
    return Curve("simulated, with 95% intervals", widths, values, errors)


def _estimate(value: float, error: float) -> Estimate:
    return Estimate(float(value), float(error), "standard error")


def _relative(values: Array, scale: Array) -> Array:
    return values / np.where(scale > 0, scale, np.inf)
