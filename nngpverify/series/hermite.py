"""Norms and Hermite coefficients of f(sigma z), for many standard deviations at once.

Both are analytic in sigma, so they are interpolated on bands: octaves, halved until the
interpolant converges. A band depends on no data, so it serves every later layer and call.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.runtime.threads import single_threaded_blas
from nngpverify.series import chebyshev, quadrature
from nngpverify.series.integrand import Integrand
from nngpverify.series.mesh import NEGLIGIBLE, length, mesh_for, standard_edges

TERMS = 512
STRIDE = 16  # series are cut at multiples of this
TAIL = 1e-14  # the bound on what is cut off
_CUTS = np.arange(STRIDE, TERMS + 1, STRIDE)
_NODES = 21
_FEW = 4  # this many variances are cheaper to integrate than to split a band for

Index = NDArray[np.intp]


class Sample(NamedTuple):
    values: Array  # one row for each sigma, or for each Chebyshev polynomial in sigma
    error: float  # relative
    tails: Array = np.zeros(0)  # the largest share of E[f^2] that lies beyond each of _CUTS


Sampler = Callable[[Integrand, Array], Sample]


def norms(f: Integrand, sigmas: Array) -> tuple[Array, Array]:
    """sqrt(E f(sigma z)^2) and its relative error; 0 where sigma is 0."""
    values, errors = np.zeros((2, len(sigmas)))
    for index, weights, sample in _interpolated(_norms, f, sigmas):
        values[index], errors[index] = weights @ sample.values[:, 0], sample.error
    return values, errors


class Expansion:
    """f(sigma z) = norm * sum_k c_k He_k(z) / sqrt(k!), for each sigma.

    By Cauchy-Schwarz, Mehler's series past M terms is at most |rho|^M sqrt(r_M r'_M) of the two
    norms, where r_M = sum_{k >= M} c_k^2. `decay[m]` holds log(r_M / TAIL) / M for
    M = (m + 1) STRIDE, so M terms are enough where -log|rho| is at least the mean of two decays.
    """

    def __init__(self, samples: list[tuple[Index, Array, Sample]], rows: int, last: int) -> None:
        terms = _CUTS[last]
        self.coefficients = np.zeros((rows, terms))
        self.errors, self.remainders = np.zeros((2, rows))
        for index, weights, sample in samples:
            self.coefficients[index] = weights @ sample.values[:, :terms]
            self.errors[index], self.remainders[index] = sample.error, sample.tails[last]
        blocks = self.coefficients.reshape(rows, -1, STRIDE)
        tails = np.einsum("imk,imk->mi", blocks, blocks, order="C")
        tails[0] = self.remainders + 1e-300
        tails = np.cumsum(np.roll(tails, -1, axis=0)[::-1], axis=0)[::-1]
        self.decay = np.log(tails / TAIL) / _CUTS[: last + 1, None]


@single_threaded_blas()
def expansions(*sides: tuple[Integrand, Array], gap: float = 0.0) -> list[Expansion]:
    """One for each integrand and its sigmas, as long as any pair needs if 1 - |rho| >= `gap`."""
    groups = [list(_interpolated(_coefficients, f, sigmas)) for f, sigmas in sides]
    tails = [sample.tails for samples in groups for *_, sample in samples]
    worst = np.max([np.zeros(len(_CUTS)), *tails], axis=0) * (1 - gap) ** _CUTS
    last = int((worst[:-1] > TAIL / 4).sum())
    return [Expansion(g, len(sigmas), last) for g, (_, sigmas) in zip(groups, sides, strict=True)]


def _hermite_functions(z: Array, roots: Array, terms: int) -> Array:
    """He_k(z) / sqrt(k!) times `roots`, with one row for each k."""
    rows = np.empty((terms, len(z)))
    rows[0], rows[1] = roots, z * roots
    for k in range(2, terms):
        rows[k] = (z * rows[k - 1] - math.sqrt(k - 1) * rows[k - 2]) / math.sqrt(k)
    return rows


def _norms(f: Integrand, sigmas: Array) -> Sample:
    values, error = quadrature.norms(f, sigmas)
    return Sample(values[:, None], error)


def _coefficients(f: Integrand, sigmas: Array) -> Sample:
    mesh = mesh_for(f, sigmas)
    edges = standard_edges(f, mesh, sigmas, 0.0)

    def rule(order: int) -> Array:
        z, roots = quadrature.normal_rule(edges, mesh.reach, order, width=0.375)
        values = quadrature.sampled(f, mesh, np.outer(sigmas, z)) * roots
        values /= np.maximum(length(values), NEGLIGIBLE)[:, None]
        parts = [slice(start, start + 8192) for start in range(0, len(z), 8192)]
        series = sum(values[:, p] @ _hermite_functions(z[p], roots[p], TERMS).T for p in parts)
        return np.column_stack([series, np.square(values).sum(axis=1)])

    result, error = quadrature.refined(f, rule, mesh.noise)
    series, squares = result[:, :-1], np.square(result[:, :-1])
    kept = np.cumsum(squares.astype(np.longdouble), axis=1)[:, _CUTS - 1]
    tails = np.maximum(result[:, -1:] - kept, 0).max(axis=0) + 1e-15  # Parseval, and its rounding
    return Sample(series, error, tails.astype(np.float64))


def _interpolated(
    sampler: Sampler, f: Integrand, sigmas: Array
) -> Iterator[tuple[Index, Array, Sample]]:
    """Groups of the positive sigmas, whose values are `weights @ sample.values`."""
    exponents = np.frexp(sigmas)[1]
    pending = [
        (np.flatnonzero((exponents == e) & (sigmas > 0)), math.ldexp(0.5, e), math.ldexp(1, e))
        for e in np.unique(exponents[sigmas > 0]).tolist()
    ]
    while pending:  # depth first, so that a hopeless integrand is refused early
        index, low, high = pending.pop()
        if band := _band(sampler, f, low, high):
            yield index, chebyshev.basis(sigmas[index], low, high, _NODES), band
            continue
        distinct, inverse = np.unique(sigmas[index], return_inverse=True)
        if len(distinct) <= _FEW or high - low < high / 1024:
            for start in range(0, len(distinct), _NODES):
                sample = sampler(f, distinct[start : start + _NODES])
                chosen = (start <= inverse) & (inverse < start + _NODES)
                yield index[chosen], np.eye(len(sample.values))[inverse[chosen] - start], sample
            continue
        middle = (low + high) / 2
        below = sigmas[index] < middle
        halves = ((index[below], low, middle), (index[~below], middle, high))
        pending += [half for half in halves if half[0].size]


@lru_cache(maxsize=1024)
@single_threaded_blas()
def _band(sampler: Sampler, f: Integrand, low: float, high: float) -> Sample | None:
    try:
        sample = sampler(f, chebyshev.nodes(low, high, _NODES))
    except AccuracyError:  # the variances that were asked for may still be within reach
        return None
    series = chebyshev.coefficients(sample.values)
    sizes = length(sample.values) if sampler is _norms else np.ones(1)
    error, good = chebyshev.verdict(length(series) / sizes.min())
    if (not good and error > sample.error) or sizes.max() > 20 * sizes.min():
        return None
    return sample._replace(values=series, error=sample.error + error)
