"""The terms of an expectation that come from Dirac spikes, and means at zero variance.

E[delta^(j)(u - a) g(v)] = (-d/da)^j [p(a) E(g(v) | u = a)], where p is the density of u. Each
derivative of the conditional mean falls on g, so nothing is divided by sqrt(1 - rho^2) but the
density with which two spikes meet.
"""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermeval

from nngpverify.model.arrays import Array
from nngpverify.series import quadrature
from nngpverify.series.blur import blurred
from nngpverify.series.integrand import Integrand, Spike
from nngpverify.series.mesh import mesh_for

_INSIDE = 1e-60  # the gap that stands for the limit rho -> +-1
_FARTHEST = 39.0  # standard deviations; the density underflows here


def mean_at_zero(f: Integrand) -> float:
    """The mean of f at variance 0: f(0), or for a derivative its limit as the variance falls."""
    if f.order == 0:
        value = float(f.activation(np.zeros(1))[0])
    elif even := [s for s in f.spikes if s.location == 0 and s.order % 2 == 0]:
        top = max(even, key=lambda spike: spike.order)
        return math.copysign(math.inf, top.weight * (-1) ** (top.order // 2))
    else:
        sides = np.array([-1e-300, 1e-300]) if 0 in f.kinks else np.zeros(1)
        value = float(f(sides).mean())
        if abs(value) > 1e30 and 0 in f.kinks:
            raise f.refusal("it is singular at x = 0")
    if not math.isfinite(value):
        raise f.refusal("it is not finite at x = 0")
    return value


def spike_means(f: Integrand, sigmas: Array) -> Array:
    """The spikes' part of E f(sigma z)."""
    means = np.zeros_like(sigmas)
    for spike in f.spikes:
        means += spike.weight * _density(spike.location, sigmas, spike.order)
    return means


def spike_terms(
    f: Integrand, var1: Array, g: Integrand, var2: Array, rho: Array, gap: Array
) -> tuple[Array, Array]:
    """All of E[f(u) g(v)] but the product of the regular parts, and its error."""
    total = np.zeros((4, len(gap)))
    with np.errstate(all="ignore"):
        for spike in f.spikes:
            total += _terms(spike, var1, g, var2, rho, gap, whole=True)
        for spike in g.spikes:
            total += _terms(spike, var2, f, var1, rho, gap, whole=False)
        values, errors, meetings, sizes = total
        # On the boundary two spikes either miss each other or give a power of 1 / sqrt(gap).
        diverges = (gap == 0) & (sizes > 0)
        if np.any(diverges & (np.abs(meetings) < 1e-9 * sizes)):
            raise f.refusal("at rho = +-1 its infinite terms cancel")
        values[(gap == 0) & (np.abs(values) < 0.01 * errors)] = 0  # only what _INSIDE left behind
        values = np.where(diverges, np.copysign(np.inf, meetings), values + meetings)
    return values, np.where(diverges, 0.0, errors + quadrature.ROUNDING * sizes)


def _density(point: Array | float, sigmas: Array, order: int) -> Array:
    """(-d/dx)^order of the density of N(0, sigma^2)."""
    with np.errstate(all="ignore"):
        z = np.clip(point / sigmas, -_FARTHEST, _FARTHEST)
        value = hermeval(z, [0] * order + [1]) * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        return np.where(value == 0, 0.0, value / sigmas ** (order + 1))


def _terms(
    spike: Spike, var1: Array, g: Integrand, var2: Array, rho: Array, gap: Array, whole: bool
) -> Array:
    """One spike against g, or against its regular part alone.

    The rows are: finite terms, their error, terms in which two spikes meet, and the size of those.
    """
    sigma1, sigma2, gap = np.sqrt(var1), np.sqrt(var2), np.maximum(gap, _INSIDE)
    slope, widths = rho * sigma2 / sigma1, sigma2 * np.sqrt(gap * (2 - gap))
    # Given u = a, v is centred on slope * a. Its distance from a kink at +-a must not cancel.
    close = np.abs(np.abs(slope) - 1) < 0.5
    excess = (var2 - var1) / (sigma1 * (sigma1 + sigma2)) - gap * sigma2 / sigma1
    centres = np.where(close, np.sign(rho), slope) * spike.location
    shifts = np.where(close, excess * centres, 0.0)
    depth = np.minimum(np.abs(spike.location / sigma1), _FARTHEST)
    doubt = spike.error / abs(spike.weight)
    total = np.zeros((4, len(gap)))
    for order in range(spike.order + 1):
        factor = _density(spike.location, sigma1, spike.order - order) * (-slope) ** order
        factor *= spike.weight * math.comb(spike.order, order)
        h, live = g.derivative(order), factor != 0
        means, errors = _conditional_means(
            h, *(a[live] for a in (sigma2, centres, shifts, widths, depth))
        )
        total[0, live] += factor[live] * means
        total[1, live] += np.abs(factor[live]) * (errors + doubt * np.abs(means))
        for other in h.spikes:
            if whole or other.order < order:
                distance = other.location - centres - shifts
                term = factor * other.weight * _density(distance, widths, other.order)
                term[~live] = 0
                total[1] += np.abs(term) * (doubt + other.error / abs(other.weight))
                total[2] += term
                # An exponential magnifies the rounding of its argument.
                total[3] += np.abs(term) * (
                    1 + depth**2 + np.minimum((distance / widths) ** 2, 2e3)
                )
    return total


def _conditional_means(
    h: Integrand, sigmas: Array, centres: Array, shifts: Array, widths: Array, depth: Array
) -> tuple[Array, Array]:
    """The mean of h's regular part around each centre, and its error."""
    means, errors = np.zeros((2, len(sigmas)))
    exponents = np.frexp(sigmas)[1]
    for exponent in np.unique(exponents):
        at = np.flatnonzero(exponents == exponent)
        mesh = mesh_for(h, sigmas[at], 12.0 + 4 * math.ceil(depth[at].max() / 4))
        given = (h, mesh._replace(reach=mesh_for(h, sigmas[at]).reach), centres[at], widths[at])
        rough, means[at] = (blurred(*given, n, shifts[at]) for n in quadrature.ORDERS[1:3])
        size = np.abs(means[at]) + quadrature.norms(h, sigmas[at].max(keepdims=True))[0]
        errors[at] = np.abs(means[at] - rough)
        if not np.all(errors[at] <= (1e-12 + mesh.noise) * size):
            raise h.refusal("two quadrature rules differ next to a kink")
        errors[at] += (quadrature.ROUNDING * (1 + depth[at] ** 2) + mesh.noise) * size
    return means, errors
