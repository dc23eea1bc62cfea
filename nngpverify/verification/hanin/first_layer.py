"""The first layer is not universal (1.8). At every width, the mean of S^2 is exactly K^2."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.finite.sampler import Sampler
from nngpverify.limit.matrix import gram_estimate, gram_matrix
from nngpverify.model.arrays import Array
from nngpverify.model.laws import GAUSSIAN
from nngpverify.model.layers import Network
from nngpverify.report.data import Curve, Plot, Section, Table, Verdict
from nngpverify.verification.hanin.extrapolation import LEAST_DRAWS, bar, estimate
from nngpverify.verification.hanin.study import Study

_NEURONS = 1024  # in a draw
_TOLERANCE = 0.03
_RELIABLE = 0.02  # a larger relative standard error means rare events, and may be far too small


def first_layer_section(study: Study) -> Section:
    rows, (first, second) = study.rows, study.net.layers[:2]
    x = study.x[rows]
    limit = gram_estimate((first, second), x)
    gaussian = gram_matrix((replace(first, weights=GAUSSIAN, biases=GAUSSIAN), second), x)
    sampler = Sampler(Network(study.simulated.layers[:2]), x, _NEURONS)
    study.progress("Simulating the first layer", 0.0)
    (kernels,) = sampler.collect(_last_kernel, study.draws, study.seed, study.executor)

    a, b = at = np.triu_indices(len(rows))
    root = np.sqrt(limit.value.diagonal())
    scale = np.where(root[a] * root[b] > 0, root[a] * root[b], 1.0)
    drawn, claimed, universal = (
        kernels[:, a, b] / scale,
        limit.value[at] / scale,
        gaussian[at] / scale,
    )
    mean, error = drawn.mean(axis=0), drawn.std(axis=0) / max(study.draws - 1, 1) ** 0.5
    noise = bar(len(mean), study.draws) * error + limit.error[at] / scale + 1e-9
    gap = np.abs(mean - claimed)
    reliable = (error < _RELIABLE * mean)[a == b]
    telling = reliable[a] & reliable[b]

    verdict: Verdict = "inconclusive"
    summary = f"{study.draws:,} draws are too few to test K^2 to {_TOLERANCE:.0%}: use more."
    if study.draws >= LEAST_DRAWS and (telling & (gap > 1.5 * noise)).any():
        verdict = "refuted"
        summary = f"Simulated neurons miss K^2 by {gap.max():.2%}, which noise does not explain."
    elif study.draws >= LEAST_DRAWS and (gap <= noise).all() and noise.max() <= _TOLERANCE:
        verdict = "verified"
        summary = (
            f"{study.draws * _NEURONS:,} simulated neurons match K^2 within noise, which is at "
            f"most {noise.max():.2%}."
        )
    difference = np.abs(claimed - universal)
    differs = difference > limit.error[at] / scale + 1e-9
    missed = telling & differs & (np.abs(mean - universal) > noise)
    told_apart = study.draws >= LEAST_DRAWS and missed.any()
    if not first.is_gaussian and not differs.any():
        summary += " Gaussian weights give the same kernel here, to within its error."
    elif not first.is_gaussian:
        summary += (
            f" The kernel of Gaussian weights differs by {100 * difference.max():.3g}%, and the "
            f"draws {'rule it out' if told_apart else 'cannot rule it out'}."
        )
    table = Table(
        "K^2 = Cb + Cw E[s(z^1_a) s(z^1_b)], under the first layer's own law.",
        ["rows", "K^2", "its error", "simulated", "with Gaussian weights"],
        [
            [
                f"{rows[i]}, {rows[j]}",
                float(limit.value[i, j]),
                float(f"{limit.error[i, j]:.1g}"),
                estimate(mean[k] * scale[k], error[k] * scale[k]),
                float(gaussian[i, j]),
            ]
            for k, (i, j) in enumerate(zip(a, b, strict=True))
        ],
    )
    plot = _differences(claimed - universal, mean - universal, error)
    data = {"kernel": limit.value.tolist(), "gaussian_ruled_out": bool(told_apart)}
    return Section("The first layer", summary, verdict, "statistical", [table, plot], data)


def _differences(predicted: Array, drawn: Array, error: Array) -> Plot:
    reach = max(np.abs(predicted).max(), 2 * error.max())
    ends = [-reach, reach]
    curves = [
        Curve("entries, with 95% intervals", list(predicted), list(drawn), list(1.96 * error)),
        Curve("the true limit", ends, ends, style="line"),
        Curve("if it were universal", ends, [0.0, 0.0], style="dashed"),
    ]
    return Plot(
        "The second layer's kernel, less that of Gaussian first-layer weights",
        "predicted difference",
        "simulated difference",
        curves,
    )


def _last_kernel(layers: Iterator[LayerDraw]) -> tuple[Array]:
    *_, last = layers
    return (last.kernel,)
