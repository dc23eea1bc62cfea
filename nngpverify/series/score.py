"""Derivatives from the activation's own Hermite coefficients, with no differentiation.

Integrating by parts, the n-th derivative of f(sigma z) has the coefficients
c_(k+n) sqrt((k+n)! / k!) / sigma^n. This serves where a derivative is singular, as that of
sqrt|x| is, or cannot be fitted closely enough. It needs |rho| well below 1.
"""

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.series import hermite
from nngpverify.series.integrand import Integrand

_BEYOND = hermite.TERMS  # how far past the last coefficient the tail's largest weight is sought


def score_form(
    f: Integrand, first: Array, g: Integrand, second: Array, rho: Array
) -> tuple[Array, Array, Array]:
    """E[f(u) g(v)] as distributions, its error, and a lower bound on its Cauchy-Schwarz scale."""
    (a, a_weights, a_unit, a_errors, a_rest), (b, b_weights, b_unit, b_errors, b_rest) = (
        _shifted(f, first),
        _shifted(g, second),
    )
    terms = min(a.shape[1], b.shape[1])
    weights = a_weights * b_weights * rho[:, None] ** np.arange(len(a_weights))
    kept, sizes = weights[:, :terms], np.abs(weights)
    values = (kept * a[:, :terms] * b[:, :terms]).sum(axis=1)
    rounding = np.abs(a[:, :terms]) * b_errors[:, None] + np.abs(b[:, :terms]) * a_errors[:, None]
    # By Cauchy-Schwarz on what is left of each series, if the weights have begun to fall.
    rests = [rest + np.square(c[:, terms:]).sum(axis=1) for c, rest in ((a, a_rest), (b, b_rest))]
    tail = sizes[:, terms:].max(axis=1) * np.sqrt(rests[0] * rests[1])
    tail[sizes[:, -1] > sizes[:, -2]] = np.inf
    errors = (np.abs(kept) * rounding).sum(axis=1) + tail
    a_norm, b_norm = (
        np.linalg.norm(c * w[: c.shape[1]], axis=1) for c, w in ((a, a_weights), (b, b_weights))
    )
    unit = a_unit * b_unit
    return unit * values, unit * errors, unit * a_norm * b_norm


def _shifted(f: Integrand, sigmas: Array) -> tuple[Array, Array, Array, Array, Array]:
    """c_(k+n), sqrt((k+n)! / k!), the factor common to all k, c's error and its remainder."""
    base = f.derivative(-f.order)
    (expansion,) = hermite.expansions((base, sigmas))
    k = np.arange(hermite.TERMS + _BEYOND)
    weights = np.sqrt(np.prod(k + np.arange(1.0, f.order + 1)[:, None], axis=0))
    unit = hermite.norms(base, sigmas)[0] / sigmas**f.order
    series = expansion.coefficients[:, f.order :]
    return series, weights, unit, expansion.errors, expansion.remainders
