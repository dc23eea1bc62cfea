"""Panels on which an integrand is a polynomial, as far as a Gaussian of some width can tell."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.series import chebyshev
from nngpverify.series.integrand import Integrand

NEGLIGIBLE = 1e-200  # a norm below this counts as this much, and its square as 0
_REACH, _MAX_REACH = 11.5, 50.0  # in standard deviations
_DEGREE = 22
_SAMPLES = 129  # far more than the degree needs, to notice narrow features
_MAX_PANELS = 4096
_MAX_SPLITS = 400


class Mesh(NamedTuple):
    edges: Array  # in x
    reach: float  # past this many standard deviations, nothing of E[f^2] is left
    noise: float  # the error of f itself, as a share of its norm


def octave(sigma: float) -> float:
    """The power of two p with p <= sigma < 2 p."""
    return math.ldexp(0.5, math.frexp(sigma)[1])


def mesh_for(f: Integrand, sigmas: Array, reach: float = _REACH) -> Mesh:
    """A mesh for standard deviations within one octave: the whole octave's, if that will do."""
    low, high = float(sigmas.min()), float(sigmas.max())
    mesh = _attempt(f, octave(low), 2 * octave(low), reach)
    if isinstance(mesh, str) or mesh.noise > chebyshev.NOISE:
        mesh = _attempt(f, low, high, reach)
    if isinstance(mesh, str):
        raise AccuracyError(mesh)
    return mesh


def interior(edges: Array) -> tuple[Array, Array]:
    """Each panel's ends, moved inward so that they see the panel's own side of a jump."""
    steps, least = 2 * np.spacing(np.abs(edges)), 1e-17 * np.diff(edges)
    return edges[:-1] + np.maximum(steps[:-1], least), edges[1:] - np.maximum(steps[1:], least)


def standard_edges(f: Integrand, mesh: Mesh, scales: Array, blur: float) -> Array:
    """Edges in z that resolve f(scale z) for every scale, once blurred by that width in z.

    Edges are rounded to a grid as fine as their panels, so that nearby scales share most of them.
    """
    scales = scales[:, None]
    widths = np.diff(mesh.edges)
    local = np.minimum(np.append(widths, np.inf), np.append(np.inf, widths))
    grid = 2.0 ** np.floor(np.log2(np.maximum(local / np.abs(scales) / 1.5, 2 * blur)))
    kinks = (f.kinks / scales).ravel()
    far = kinks[np.abs(kinks) > _REACH, None]
    tails = (far + np.array([4.0, 12.0, 24.0]) / far).ravel()  # the density falls within 1 / z
    if blur:
        step = octave(3 * blur)
        count = math.ceil(8 * blur / step)
        kinks = (np.round(kinks / step)[:, None] + np.arange(-count, count + 1)).ravel() * step
    return np.append(np.round(mesh.edges / scales / grid) * grid, [*kinks, *tails])


@lru_cache(maxsize=1024)
def _attempt(f: Integrand, low: float, high: float, reach: float) -> Mesh | str:
    """A mesh, or why there is none: failures are worth caching too."""
    # A steep step, which sampling finds, is a narrow peak of the derivative, which it may not.
    base = _attempt(f.derivative(-f.order), low, high, reach) if f.order else None
    if isinstance(base, str):
        return base
    try:
        with np.errstate(all="ignore"):
            sigmas = np.unique([low, (low + high) / 2, high])
            reach = max(reach, *(_reach(f, sigma) for sigma in sigmas))
            return _resolve(f, sigmas, reach, base.edges if base else np.empty(0))
    except AccuracyError as error:
        return str(error)


def _reach(f: Integrand, sigma: float) -> float:
    z = np.append(np.arange(0.123, _MAX_REACH, 0.25), 2.0 ** -np.arange(3, 40, 2))
    kinks = f.kinks / sigma
    kinks = kinks[np.abs(kinks) < _MAX_REACH - 1]
    z = np.concatenate([z, -z, kinks * (1 - 1e-3), kinks * (1 + 1e-3)])
    density = np.abs(f(sigma * z)) * np.exp(-z * z / 4)
    density[~np.isfinite(density)] = 0  # if such a point matters, the mesh will meet it
    matters = density > 1e-14 * max(density.max(), NEGLIGIBLE)
    reach = float(np.abs(z[matters]).max(initial=0)) + 0.3
    if reach > _MAX_REACH:
        raise f.refusal(f"at variance {sigma**2:.3g} it grows too fast, and may diverge")
    return math.ceil(2 * reach) / 2


def _resolve(f: Integrand, sigmas: Array, reach: float, steps: Array) -> Mesh:
    extent = reach * sigmas[-1]
    powers = 2.0 ** np.arange(math.ceil(math.log2(extent)))
    known = [-extent, 0.0, extent, *powers, *-powers, *f.kinks, *steps, *f.landmarks(extent)]
    edges: Array = np.unique(known)
    edges = edges[np.abs(edges) <= extent]
    pending = np.ones(len(edges) - 1, dtype=bool)
    shares = np.zeros((2, len(sigmas), len(pending)))  # of the norms of f and of its uncertainty
    for _ in range(_MAX_SPLITS):
        low, high = (ends[pending, None] for ends in interior(edges))
        points = chebyshev.nodes(low, high, _SAMPLES)
        values = f(points)
        doubts = f.uncertainty(points)
        if (lost := ~np.isfinite(values + doubts)).any():
            trouble = "could not be differentiated" if f.is_fitted else "is not finite"
            raise f.refusal(f"it {trouble} near x = {_nearest(points[lost]):.4g}")
        z = points / sigmas[:, None, None]
        roots = np.sqrt(np.abs(np.gradient(z, axis=2)) / 2.5) * np.exp(-z * z / 4)
        shares[0][:, pending] = length(roots * values)
        shares[1][:, pending] = length(roots * doubts)
        norms, errors = length(shares)
        norms = np.maximum(norms, NEGLIGIBLE)
        noise = 4 * float((errors / norms).max())
        # An error matters beside the values around it, and by the probability of its panel.
        scale = np.maximum(np.abs(values).max(axis=1), (norms[:, None] / length(roots)).min(axis=0))
        sizes = np.abs(chebyshev.coefficients(values / scale[:, None], axis=1))
        tail = sizes[:, _DEGREE:].max(axis=1)
        # Rounding a point moves the value by its slope, which no finer panel would mend.
        jitter = 2e-16 * np.abs(points).max(axis=1) / (high - low)[:, 0] * sizes[:, 1:].max(axis=1)
        noisy = chebyshev.settled(tail, 2 * tail * tail / sizes[:, 3 * _DEGREE :].max(axis=1))
        split = np.flatnonzero(pending)[~(noisy | (tail <= np.abs(jitter) + noise))]
        if not split.size:
            # Far out in the tail, the density magnifies the rounding of z.
            return Mesh(edges, reach, noise + 1e-16 * (reach**2 - _REACH**2) / 2)
        middles = (edges[split] + edges[split + 1]) / 2
        if len(edges) > _MAX_PANELS:
            raise f.refusal(f"at variance {sigmas[0] ** 2:.3g} it oscillates too fast or is noisy")
        pending = np.zeros_like(pending)
        pending[split] = True
        pending = np.insert(pending, split, True)
        edges, shares = np.insert(edges, split + 1, middles), np.insert(shares, split, 0, axis=2)
    raise f.refusal(f"it is singular near x = {_nearest(middles):.4g}")


def length(vectors: Array) -> Array:
    """Euclidean length along the last axis, safe from overflow and underflow."""
    peak = np.maximum(np.abs(vectors).max(axis=-1), 1e-300)
    return np.asarray(peak * np.sqrt(np.square(vectors / peak[..., None]).sum(axis=-1)))


def _nearest(points: Array) -> float:
    return round(float(points[np.abs(points).argmin()]), 12) + 0.0
