"""The Gaussian fluctuation of an empirical kernel (Trevisan, 4.26), tested in distribution.

The theorem puts (1/n) sum_j h(z_j) h(z_j)^T within c/n of a Gaussian whose spread is 1/sqrt(n).
So any projection, standardised by that Gaussian's mean and variance, is within c/sqrt(n) of
N(0, 1). Nothing is fitted to the draws, and no control variate is used.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.finite.sampler import Sampler
from nngpverify.limit.degeneracy import Degeneracy, degeneracy
from nngpverify.limit.fluctuations.network import fluctuations
from nngpverify.limit.fluctuations.pairs import pack
from nngpverify.model.activation import as_activation
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.layers import Network
from nngpverify.report.data import Block, Curve, Plot, Section, Table, Verdict
from nngpverify.report.report import Report
from nngpverify.verification.convergence.distance import Experiment
from nngpverify.verification.convergence.output import mean_width

_DRAWS = 10_000
_FALSE_ALARM = 1e-3
_ENTRIES, _AXES = 10, 3
_SECOND_ORDER = 10  # a variance's relative error is O(1/n), like the square of the next order
_CLOSE = 0.2  # the W_1 between N(0, 1) and N(0, 1.56)


class _Fit(NamedTuple):
    """In each projection's standard deviations."""

    distance: float  # W_1 from N(0, 1), of the farthest projection
    noise: float  # what sampling alone can add, in any projection
    next_order: float  # what the mean shift and the skewness explain, in any projection
    spread: float  # how far the variance of any projection is from 1, beyond its noise
    sample: Array  # along the main axis


def kernel_convergence(
    experiment: Experiment,
    h: Any,
    vector: bool,
    plans: Sequence[tuple[int, ...]],
    draws: int | None,
    progress: Callable[[str, float], None],
    settings: Mapping[str, Any],
) -> Report:
    h, draws = h if vector else as_activation(h).require_values(), draws or _DRAWS
    ranks = degeneracy(Network(experiment.net.layers[:-1]), experiment.x)
    widths, fits = [mean_width(plan) for plan in plans], []
    for done, plan in enumerate(plans):
        progress(f"Sampling width {widths[done]:g}", done / len(plans))
        fits.append(_fit(experiment, h, vector, plan, draws))
    covered = ranks.rate == -1 and (vector or h.hypotheses.trevisan)
    verdict, summary = _judged(widths, fits, ranks, bool(covered))
    table = Table(
        "W_1 from N(0, 1), for the farthest standardised entry or principal axis. Noise stays "
        f"under its bound in all but {_FALSE_ALARM:.1%} of runs.",
        ["width", "W_1 of the sample", "bound on its noise", "next order"],
        [[n, *np.round(fit[:3], 3).tolist()] for n, fit in zip(widths, fits, strict=True)],
    )
    blocks: list[Block] = [table, _quantile_plot(widths, fits)]
    data = {"widths": widths, "distances": [fit.distance for fit in fits], "noise": fits[-1].noise}
    section = Section("Fluctuation of the kernel", summary, verdict, "statistical", blocks, data)
    return Report(
        title="Gaussian fluctuation of the empirical kernel",
        verdict=verdict,
        evidence="statistical",
        summary=summary,
        sections=[section, ranks.section()],
        settings={**settings, "draws": draws, "of": getattr(h, "name", "a vector function")},
    )


def _fit(run: Experiment, h: Any, vector: bool, widths: tuple[int, ...], draws: int) -> _Fit:
    from scipy.special import ndtri

    theory: Any = fluctuations(run.net, run.x, width=widths, seed=run.seed)
    theory = theory.of(h, vector=vector)
    cov = pack(pack(theory.cov).transpose(2, 0, 1))
    entries = np.eye(len(cov))[:, :: -(-len(cov) // _ENTRIES)]
    principal = np.linalg.eigh(cov)[1][:, -_AXES:]
    axes = np.hstack([entries, principal * np.copysign(1, principal.sum(axis=0))])
    variances = ((cov @ axes) * axes).sum(axis=0)
    random = variances > 1e-10 * max(variances.max(), theory.kernel.max() ** 2 / max(widths))
    if not random.any():
        raise InputError("This empirical kernel is not random, so it has no fluctuation to test.")
    axes = axes[:, random] / np.sqrt(variances[random])

    statistic = partial(_empirical_kernel, h, vector, run.net.depth)
    sampler = Sampler(run.simulated, run.x, widths)
    (drawn,) = sampler.collect(statistic, draws, (run.seed, *widths), run.executor)
    samples = np.sort((drawn - pack(theory.kernel)) @ axes, axis=0)
    distances = np.abs(samples - ndtri((np.arange(draws) + 0.5) / draws)[:, None]).mean(axis=0)
    # Of a normal sample, W_1 has mean 1.29 / sqrt(N), and is 1 / sqrt(N)-Lipschitz in the draws.
    noise = (1.3 + math.sqrt(2 * math.log(len(distances) / _FALSE_ALARM))) / math.sqrt(draws)
    if vector:
        noise += 4 * float((pack(theory.kernel_error) @ np.abs(axes)).max())
    centred = samples - samples.mean(axis=0)
    spread = np.maximum(centred.std(axis=0), 1e-50)
    skewness = np.where(spread > 1e-6, np.abs(np.mean((centred / spread) ** 3, axis=0)), np.inf)
    next_order = np.abs(pack(theory.mean_shift) @ axes) + 0.17 * skewness  # E|z^2 - 1| / 6
    # W_1 is slow to notice a wrong variance, so that is also tested by itself.
    excess = np.abs(spread**2 - 1) - 4 * np.square(centred).std(axis=0) / math.sqrt(draws)
    return _Fit(
        float(distances.max()),
        noise,
        float(next_order.max()),
        float(excess.max()),
        samples[:, -1],
    )


def _empirical_kernel(
    h: Any, vector: bool, depth: int, layers: Iterator[LayerDraw]
) -> tuple[Array]:
    z = next(draw for draw in layers if draw.number == depth).preactivations
    if vector:
        features = np.asarray(h(z.mT.reshape(-1, z.shape[1])), dtype=float)
        features = features.reshape(len(z), z.shape[2], -1).mT
    else:
        features = h(z)
    return (pack(features @ features.mT) / z.shape[2],)


def _judged(
    widths: Sequence[float], fits: Sequence[_Fit], ranks: Degeneracy, covered: bool
) -> tuple[Verdict, str]:
    narrow, wide = fits[0], fits[-1]
    room = wide.noise + 2 * wide.next_order
    found = f"At width {widths[-1]:g}, the standardised kernel is {wide.distance:.2g} from N(0, 1)"
    allowed = 1.5 * (narrow.distance + narrow.noise) * math.sqrt(widths[0] / widths[-1])
    if wide.distance <= room and wide.distance + wide.noise < _CLOSE:
        if wide.spread > _SECOND_ORDER * wide.next_order**2:
            off = f"its variance is off by {wide.spread:.0%} or more"
            return "inconclusive", f"{found} in W_1, but {off}. Wider layers would tell."
        outside = "" if covered else " Theorem 4.2 does not cover this case."
        return "verified", f"{found} in W_1, within noise and the next order ({room:.2g}).{outside}"
    if covered and wide.distance > room + allowed:
        return "refuted", f"{found} in W_1, and does not approach it as 1/sqrt(n)."
    if wide.distance > room and not covered:
        return "inconclusive", f"{found} in W_1, and Theorem 4.2 does not cover this case. {ranks}"
    return "inconclusive", f"{found} in W_1. Wider layers or more draws would tell."


def _quantile_plot(widths: Sequence[float], fits: Sequence[_Fit]) -> Plot:
    from scipy.special import ndtr

    z = np.linspace(-2.5, 2.5, 21)
    curves = [
        Curve(f"width {n:g}", z.tolist(), (np.quantile(fit.sample, ndtr(z)) - z).tolist())
        for n, fit in zip(widths, fits, strict=True)
    ]
    curves.append(Curve("the theorem's Gaussian", z.tolist(), [0.0] * len(z), style="line"))
    title = "The empirical kernel along its main axis, standardised by the theorem"
    return Plot(title, "normal quantile", "simulated less normal quantile", curves)
