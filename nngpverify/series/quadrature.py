"""Composite Gauss quadrature on a mesh, raised in order until two orders agree."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.series import chebyshev
from nngpverify.series.integrand import Integrand
from nngpverify.series.mesh import NEGLIGIBLE, Mesh, length, mesh_for, standard_edges

ORDERS = (13, 16, 24, 40)
ROUNDING = 3e-15


@cache
def legendre(order: int) -> tuple[Array, Array]:
    """Gauss's rule on [0, 1]. NumPy's weights are off by 1e-14, so they are found afresh."""
    t = np.polynomial.legendre.leggauss(order)[0]
    squares = np.polynomial.legendre.legvander(t, order - 1) ** 2
    weights = 1 / (squares @ (2 * np.arange(order) + 1.0))
    return (t + 1) / 2, weights / weights.sum()


def panels(edges: Array, reach: float, width: float) -> Array:
    """Edges that cover |z| <= reach, with no panel wider than `width`."""
    count = math.ceil(reach / width)
    return np.union1d(edges[np.abs(edges) < reach], width * np.arange(-count, count + 1))


def composite_rule(edges: Array, order: int) -> tuple[Array, Array]:
    shares, weights = legendre(order)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * shares).ravel(), (widths * weights).ravel()


def normal_rule(edges: Array, reach: float, order: int, width: float = 2.0) -> tuple[Array, Array]:
    """Nodes z and the square roots of their weights, for the standard normal on |z| <= reach."""
    z, weights = composite_rule(panels(edges, reach, width), order)
    return z, np.sqrt(weights / math.sqrt(2 * math.pi)) * np.exp(-z * z / 4)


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
