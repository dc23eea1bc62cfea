"""E[f(u) g(v)] by quadrature, as the product of two Gaussian blurs.

With z, w and w' independent and r = |rho|, u = sigma1 (sqrt(r) z + sqrt(1 - r) w), and v likewise
with w'. So E[f(u) g(v)] = E[F(z) G(+-z)], where F and G are f and g blurred by a Gaussian. That
is as accurate at rho = +-1 as anywhere, and one blur serves every partner.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nngpverify.model.arrays import Array
from nngpverify.series import chebyshev
from nngpverify.series.integrand import Integrand
from nngpverify.series.mesh import Mesh, interior, mesh_for, octave, standard_edges
from nngpverify.series.quadrature import composite_rule, legendre, normal_rule, panels, sampled

_WIDTH = 3.0  # the widest panel, in standard deviations
_WIDE = 1 / 128  # from this width on, a blur is a banded matrix on one grid
_BATCH = 512  # panels at a time, to stay in cache
_MAX_PANELS = 10**7


def factors(
    f: Integrand, first: Array, g: Integrand, second: Array, sign: float, gap: float, order: int
) -> tuple[Array, Array]:
    """A row for each sigma1 in `first`, and for each sigma2 in `second`, at |rho| = 1 - gap.

    Their products are E[f(u) g(v)]. `sign` is that of rho. Each array lies within one octave.
    """
    if not gap:
        meshes = mesh_for(f, first), mesh_for(g, second)
        sides = list(zip((f, g), meshes, (first, sign * second), strict=True))
        edges = np.concatenate([standard_edges(*side, 0.0) for side in sides])
        z, roots = normal_rule(edges, max(mesh.reach for mesh in meshes), order)
        left, right = (sampled(h, mesh, np.outer(sigmas, z)) * roots for h, mesh, sigmas in sides)
    else:
        a, b = _blur(f, tuple(first), gap, order), _blur(g, tuple(second), gap, order)
        reach = max(a.edges[-1], b.edges[-1])
        z, roots = normal_rule(np.append(a.edges, sign * b.edges), reach, order)
        z = z.reshape(-1, order)
        left, right = a.at(z) * roots, b.at(sign * z) * roots
    return left, right


class _Blur(NamedTuple):
    """F(z) for each sigma, as a Chebyshev series on each panel."""

    edges: Array
    series: Array  # by panel, sigma and degree

    def at(self, z: Array) -> Array:
        """Its values, with one row for each sigma. Each row of z lies within one panel."""
        panel = np.clip(np.searchsorted(self.edges, z.mean(axis=1)) - 1, 0, len(self.series) - 1)
        t = (z - self.edges[panel, None]) / np.diff(self.edges)[panel, None]
        basis = chebyshev.basis(np.clip(t, 0, 1), 0, 1, self.series.shape[2])
        values = self.series[panel] @ basis.transpose(0, 2, 1)
        return np.asarray(values.transpose(1, 0, 2).reshape(-1, z.size))


@lru_cache(maxsize=1024)
def _blur(f: Integrand, given: tuple[float, ...], gap: float, order: int) -> _Blur:
    sigmas, shared, own = np.array(given), math.sqrt(1 - gap), math.sqrt(gap)
    mesh = mesh_for(f, sigmas)
    edges = standard_edges(f, mesh, shared * sigmas, own / shared) if shared else np.zeros(1)
    edges = panels(edges, mesh.reach, 2.0)
    z = chebyshev.nodes(edges[:-1, None], edges[1:, None], order + 11)
    if own >= _WIDE:
        values = _wide_blur(f, mesh, sigmas, shared * z, own, order)
    else:
        centres = shared * sigmas[:, None] * z[:, None]
        widths = np.broadcast_to(own * sigmas[:, None], centres.shape)
        values = blurred(f, mesh, centres.ravel(), widths.ravel(), order).reshape(centres.shape)
    return _Blur(edges, chebyshev.coefficients(values, axis=2))


def _wide_blur(
    f: Integrand, mesh: Mesh, sigmas: Array, centres: Array, width: float, order: int
) -> Array:
    """E f(sigma (centre + width w)), by row of centres, sigma and column of centres."""
    edges = panels(standard_edges(f, mesh, sigmas, 0.0), mesh.reach, octave(3.5 * width))
    y, weights = composite_rule(edges, order)
    values = sampled(f, mesh, np.outer(sigmas, y)) * (weights / width / math.sqrt(2 * math.pi))
    margin = (mesh.reach - 2.5) * width
    result = np.empty((len(centres), len(sigmas), centres.shape[1]))
    for row, out in zip(centres, result, strict=True):
        window = slice(*np.searchsorted(y, [row[0] - margin, row[-1] + margin]))
        squares = np.square(y[window, None] - row) / (2 * width**2)
        out[:] = values[:, window] @ np.exp(-np.minimum(squares, 600))  # underflow is slow
    return result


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
    shares, weights = legendre(order)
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


@cache
def _hermite(order: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.hermite_e.hermegauss(order)
    return points, weights / weights.sum()
