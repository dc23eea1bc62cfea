"""Composite Gauss quadrature on a mesh, raised in order until two orders agree.

With z, w and w' independent and r = |rho|, u = sigma1 (sqrt(r) z + sqrt(1 - r) w), and v likewise
with w'. So E[f(u) g(v)] = E[F(z) G(+-z)], where F and G are f and g blurred by a Gaussian. That
is as accurate at rho = +-1 as anywhere, and one blur of each side serves a whole block.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nngpverify.model.arrays import Array
from nngpverify.series import chebyshev
from nngpverify.series.integrand import Integrand
from nngpverify.series.mesh import NEGLIGIBLE, Mesh, interior, length, mesh_for, standard_edges

ORDERS = (13, 16, 24, 40)
ROUNDING = 3e-15
_WIDTH = 3.0  # the widest panel, in standard deviations
_BATCH = 2048  # panels at a time, to stay in cache
_MAX_PANELS = 10**7


@cache
def _legendre(order: int) -> tuple[Array, Array]:
    """Gauss's rule on [0, 1]. NumPy's weights are off by 1e-14, so they are found afresh."""
    t = np.polynomial.legendre.leggauss(order)[0]
    squares = np.polynomial.legendre.legvander(t, order - 1) ** 2
    weights = 1 / (squares @ (2 * np.arange(order) + 1.0))
    return (t + 1) / 2, weights / weights.sum()


@cache
def _hermite(order: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.hermite_e.hermegauss(order)
    return points, weights / weights.sum()


def normal_rule(edges: Array, reach: float, order: int, width: float = 2.0) -> tuple[Array, Array]:
    """Nodes z and the square roots of their weights, for the standard normal on |z| <= reach."""
    count = math.ceil(reach / width)
    edges = np.union1d(edges[np.abs(edges) < reach], width * np.arange(-count, count + 1))
    shares, weights = _legendre(order)
    widths = np.diff(edges)[:, None]
    z = (edges[:-1, None] + widths * shares).ravel()
    return z, np.sqrt(widths * weights / math.sqrt(2 * math.pi)).ravel() * np.exp(-z * z / 4)


def refined(f: Integrand, rule: Callable[[int], Array], noise: float) -> tuple[Array, float]:
    """The result of `rule`, which is relative to its own scale, and the error of that."""
    with np.errstate(all="ignore"):
        previous = rule(ORDERS[0])
        for order in ORDERS[1:]:
            result = rule(order)
            error = float(np.abs(result - previous).max())
            if error <= (5 * chebyshev.GOAL if order < ORDERS[2] else 3 * chebyshev.NOISE) + noise:
                return result, error + noise + ROUNDING
            previous = result
    raise f.refusal(f"two quadrature rules still differ by {error:.1e} of its scale")


def sampled(f: Integrand, mesh: Mesh, points: Array) -> Array:
    """f, continued as a constant beyond the mesh, where it may overflow but does not count."""
    return f(np.clip(points, mesh.edges[0], mesh.edges[-1]))


def norms(f: Integrand, sigmas: Array) -> tuple[Array, float]:
    """sqrt(E f(sigma z)^2) for standard deviations within one octave, and its relative error."""
    mesh = mesh_for(f, sigmas)
    edges = standard_edges(f, mesh, sigmas, 0.0)

    @cache
    def norm(order: int) -> Array:
        z, roots = normal_rule(edges, mesh.reach, order)
        return np.maximum(length(sampled(f, mesh, np.outer(sigmas, z)) * roots), NEGLIGIBLE)

    ratios, error = refined(f, lambda order: norm(order) / norm(ORDERS[1]), mesh.noise)
    return ratios * norm(ORDERS[1]), error


def block(f: Integrand, first: Array, g: Integrand, second: Array, gap: float, order: int) -> Array:
    """E[f(u) g(v)] at |rho| = 1 - gap, for each sigma1 in `first` and sigma2 in `second`.

    `second` carries the sign of rho. Each array lies within one octave.
    """
    shared, own = math.sqrt(1 - gap), math.sqrt(gap)
    sides = [(h, mesh_for(h, np.abs(sigmas)), sigmas) for h, sigmas in ((f, first), (g, second))]
    edges = np.zeros(1)
    if shared:
        edges = np.concatenate(
            [standard_edges(h, mesh, shared * sigmas, own / shared) for h, mesh, sigmas in sides]
        )
    z, roots = normal_rule(edges, max(mesh.reach for _, mesh, _ in sides), order, _WIDTH)

    def side(h: Integrand, mesh: Mesh, sigmas: Array) -> Array:
        centres = np.outer(shared * sigmas, z)
        if not gap:
            return sampled(h, mesh, centres) * roots
        widths = np.repeat(own * np.abs(sigmas), len(z))
        return blurred(h, mesh, centres.ravel(), widths, order).reshape(centres.shape) * roots

    left = side(*sides[0])
    right = left if f == g and np.array_equal(first, second) else side(*sides[1])
    return left @ right.T


def blurred(
    f: Integrand, mesh: Mesh, centres: Array, widths: Array, order: int, shifts: Array | None = None
) -> Array:
    """E f(centre + shift + width w). A shift keeps digits that the sum with its centre loses."""
    shifts = np.zeros_like(centres) if shifts is None else shifts
    edges, kinks, reach = mesh.edges, f.kinks, mesh.reach - 2.5
    means = centres + shifts
    margin = reach * widths + 1e-15 * np.abs(means)
    first, last = (
        np.searchsorted(edges[1:-1], means + sign * margin, side)  # type: ignore[call-overload]
        for sign, side in ((-1, "left"), (1, "right"))
    )
    # Where the Gaussian is narrow beside the panels and meets no kink, a few nodes are exact.
    sizes = np.diff(edges)
    plain = (last - first <= 2) & (np.abs(means) + margin < edges[-1])
    plain &= 6 * widths < np.minimum(
        np.minimum(sizes[first], sizes[last]), sizes[(first + last) // 2]
    )
    plain &= np.searchsorted(kinks, means - margin) == np.searchsorted(
        kinks, means + margin, "right"
    )
    result = np.zeros_like(centres)
    points, weights = _hermite(order)
    result[plain] = f(means[plain, None] + widths[plain, None] * points) @ weights

    rest = np.flatnonzero(~plain)
    counts = (last - first + 1)[rest]
    if counts.sum() > _MAX_PANELS:
        raise f.refusal("it oscillates too fast")
    shares, weights = _legendre(order)
    floors, ceilings = interior(edges)
    for batch in np.split(rest, np.flatnonzero(np.diff(np.cumsum(counts + 4) // _BATCH)) + 1):
        owner, rank = _ragged(last[batch] - first[batch] + 1)
        at = batch[owner]
        panel = first[at] + rank
        low, high = (
            np.clip((edges[end] - centres[at] - shifts[at]) / widths[at], -reach, reach)
            for end in (panel, panel + 1)
        )
        parts = np.ceil((high - low) / _WIDTH).astype(np.intp)
        whole, rank = _ragged(parts)
        step, at, panel = (high - low)[whole] / parts[whole], at[whole], panel[whole]
        w = low[whole] + step * rank + shares[:, None] * step
        x = means[at] + widths[at] * w
        values = f(np.clip(x, floors[panel], ceilings[panel], out=x) if kinks.size else x)
        sums = weights @ (values * np.exp(-0.5 * w * w)) * step / math.sqrt(2 * math.pi)
        result[batch] = np.bincount(owner[whole], sums, len(batch))
    return result


def _ragged(counts: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For groups of these sizes laid end to end: each item's group, and its place within it."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
