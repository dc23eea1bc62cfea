"""The checks of a generalised network: its Gram matrix, and then its finite networks."""

from typing import Any

import numpy as np

from nngpverify.limit.generalised.products import ALIGNED
from nngpverify.limit.moments import entry_values
from nngpverify.model.architecture import Architecture
from nngpverify.model.arrays import Array
from nngpverify.model.expectation import kernel_of
from nngpverify.report.data import Section, Verdict
from nngpverify.verification.architecture_simulation import simulation_section
from nngpverify.verification.simulation_expansion import entry_scale
from nngpverify.verification.simulation_plan import telling_rows

_TITLE = "Gram matrix"
_MOST_INPUTS = 32
_MOST_POINTS = 2048
_TOLERANCE = 1e-11


def default_inputs(net: Architecture) -> Array:
    """Two channels. Unequal sizes, a close pair, and one input that is half blank."""
    x = np.random.default_rng(0).standard_normal((4, int(np.prod(net.positions)), 2))
    x[1] = 0.8 * x[0] + 0.3 * x[1]
    x[2, : x.shape[1] // 2] = 0.0
    return x.reshape(len(x), -1)


def architecture_sections(net: Architecture, x: Any, **options: Any) -> list[Section]:
    """The Gram matrix, then the simulation, which takes the options."""
    x = net.inputs(x)
    positions = max(x.shape[1], *(layer.positions for layer in net.layers))
    x = x.reshape(len(x), -1)
    rows = telling_rows(x)
    rows = rows if positions <= 16 else _apart(x, rows)
    if len(rows) * positions > _MOST_POINTS:
        summary = (
            f"{len(rows)} inputs of {positions:,} positions pass the limit of {_MOST_POINTS:,} "
            "points. Verify the same layers on fewer positions."
        )
        return [Section("Gram matrix and finite networks", summary, "inconclusive", "statistical")]
    return [gram_section(net, x, rows), simulation_section(net, x[rows], rows, **options)]


def gram_section(net: Any, x: Array, rows: list[int]) -> Section:
    """The tiled matrix against the formula as it reads: dense P_b, and all pairs of positions."""
    if net.is_sampled:
        estimate = net.nngp_estimate(x[rows])
        relative = float(_relative(estimate.error, estimate.value).max())
        summary = (
            "A vector-valued activation has no formula to recompute, so only the simulation tests "
            f"its kernel. Its largest relative standard error is {relative:.1g}."
        )
        return Section(_TITLE, summary, data={"standard_error": relative})
    kept, size = np.union1d(np.arange(min(len(x), _MOST_INPUTS)), rows), net.layers[-1].positions
    points = np.add.outer(np.searchsorted(kept, rows) * size, np.arange(size)).ravel()
    found = net.nngp(x[kept])[np.ix_(points, points)]
    truth = literal_gram(net, x[rows])
    worst, tolerance = float(_relative(found - truth, truth).max()), _TOLERANCE
    if not worst <= tolerance:  # a chaotic network amplifies rounding
        tolerance += float(_relative(literal_gram(net, x[rows], 1e-13) - truth, truth).max())
    verdict: Verdict = "verified" if worst <= tolerance else "refuted"
    summary = (
        f"For inputs {', '.join(map(str, rows))}, recomputed with dense maps on all pairs of "
        f"positions, the worst error is {worst:.2g}; the tolerance is {tolerance:.2g}."
    )
    if verdict == "verified" and tolerance > 1e-3:
        verdict, summary = "inconclusive", f"{summary} The network is too chaotic for float64."
    data = {"worst_error": worst, "tolerance": tolerance}
    return Section(_TITLE, summary, verdict, "high-precision", data=data)


def literal_gram(net: Architecture, x: Array, nudge: float = 0.0) -> Array:
    """K' = Cb o o^T + (Cw / B) sum_b P_b T(K) P_b^T, with correlations shrunk by `nudge`."""
    points = net.inputs(x).reshape(-1, net.inputs(x).shape[2])
    kernel = points @ points.T / points.shape[1]
    for layer in net.layers:
        if layer.activation is not None:
            np.fill_diagonal(kernel, kernel.diagonal().clip(min=0))
            edge = entry_scale(kernel)
            aligned = np.abs(kernel) >= (1 - ALIGNED) * edge
            kernel = np.where(aligned, np.sign(kernel) * edge, (1 - nudge) * kernel)
            kernel = entry_values(kernel_of(layer.activation), kernel)
        size = len(kernel) // len(x)
        maps = layer.mapped(np.eye(size)[None]).reshape(layer.positions, layer.taps, size)
        pairs = kernel.reshape(len(x), size, len(x), size).swapaxes(1, 2)
        total = sum(p @ pairs @ p.T for p in maps.swapaxes(0, 1))
        after = layer.weight_var / layer.taps * total
        after += layer.bias_var * np.outer(layer.offset, layer.offset)
        kernel = after.swapaxes(1, 2).reshape(len(x) * layer.positions, -1)
    return np.asarray(kernel)


def _apart(x: Array, rows: list[int]) -> list[int]:
    """The longest of these rows, and the one farthest from it."""
    chosen = x[rows] / (np.abs(x).max() or 1.0)
    first = np.linalg.norm(chosen, axis=1).argmax()
    return sorted({rows[first], rows[np.linalg.norm(chosen - chosen[first], axis=1).argmax()]})


def _relative(values: Array, kernel: Array) -> Array:
    """Signed maps may cancel a variance to rounding, which then has no digits of its own."""
    scale = np.maximum(entry_scale(np.abs(kernel)), 1e-4 * np.abs(kernel).max())
    return np.asarray(np.abs(values) / np.where(scale > 0, scale, 1.0))
