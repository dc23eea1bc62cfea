"""W_1 between the finite network's posterior and the limit's, and Lemma 5.1's bound on it.

On one test output, W_1 is the integral of |F_n - F|, and F_n is a weighted average of Gaussian
CDFs. Its noise, of order 1 / sqrt(n draws), would bury a distance of order 1 / n. Nearly all of it
is linear in S - K, so the prior's control variates remove it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from nngpverify.finite.simulation import empirical_kernels
from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.limit.matrix import layer_kernels
from nngpverify.limit.posterior.components import Components, Draws
from nngpverify.limit.posterior.problem import Problem
from nngpverify.limit.posterior.process import ProcessPosterior
from nngpverify.limit.posterior.weights import Weights
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.runtime.memory import require_memory
from nngpverify.runtime.threads import single_threaded_blas
from nngpverify.verification.convergence.controls import martingale_controls
from nngpverify.verification.convergence.upper import upper_bound
from nngpverify.verification.convergence.weighting import Weighting, weighting

_GRID = 200
_SLIGHT = 1e-9  # an axis of K with a smaller share of the largest variance gives no control


@dataclass(frozen=True)
class Measurement:
    """At one width. If the weights collapsed, there are no estimates."""

    weights: Weights
    distance: Estimate | None = None  # the largest over the test outputs
    bound: Estimate | None = None  # on the joint law of them all
    coupling: str | None = None  # how the priors' W_2 was bounded
    contradicted: bool = False  # whether the draws rejected the control variates


def measure(draws: Draws, limit: ProcessPosterior) -> Measurement:
    problem, layers = draws.problem, draws.problem.net.layers
    limits = layer_kernels(layers, problem.inputs)
    require_memory((draws.count, 4, _GRID + limits.size), "The draws", "Ask for fewer.")
    drawn = np.concatenate([kernels for (kernels,) in draws.chunks(empirical_kernels)])
    last, (size, outputs) = drawn[:, -1], problem.targets.shape
    with single_threaded_blas(), draws.refusing_ill_conditioned():
        parts = Components.conditioned(
            problem.targets, problem.noise_var, last[:, :size], last.diagonal(0, 1, 2)
        )
    if (weights := Weights(parts.log_weights)).collapsed:
        return Measurement(weights)

    with single_threaded_blas():
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(limits[-1]))
        kept = values > _SLIGHT * values[0]
        whitening = vectors[:, kept] / values[kept] ** 0.5
        widths = [draws.width] * problem.net.depth
        # Squares come only with one input, and here there are two or more.
        linear, _ = martingale_controls(layers, limits, widths, drawn, whitening)
        prior = weighting(linear, linear[:, :0])
        distance = _largest_marginal(prior, weights, parts, limit)
        w2, coupling = upper_bound(limits[-1], last, prior, 2, outputs, Sobol(draws.seed))
    traces = np.trace(last, axis1=1, axis2=2)
    bound = _lemma(problem, limit, weights, w2, traces, np.trace(limits[-1]))
    return Measurement(weights, distance, bound, coupling, prior.rejected)


def _largest_marginal(
    prior: Weighting, weights: Weights, parts: Components, limit: ProcessPosterior
) -> Estimate:
    offsets = parts.means - limit.mean.reshape(parts.means.shape[1:])
    deviations, wide = np.sqrt(parts.variances), np.sqrt(limit.variance).tolist()
    likelihoods = weights.shares / (prior.weights @ weights.shares)
    distances = (
        _marginal(prior, likelihoods, offsets[:, a, i], deviations[:, a], wide[a])
        for a, i in np.ndindex(offsets.shape[1:])
    )
    return max(distances, key=float)


def _marginal(
    prior: Weighting, likelihoods: Array, offsets: Array, deviations: Array, deviation: float
) -> Estimate:
    """W_1 between the mixture of N(offsets, deviations^2) and N(0, deviation^2)."""
    reach = max((np.abs(offsets) + 6 * deviations).max(), 6 * deviation)
    if not reach:
        return Estimate(0.0, 0.0, "standard error")
    unit = max(deviation, 1e-6 * reach)
    grid = unit * np.sinh(np.linspace(-1, 1, _GRID) * math.asinh(reach / unit))
    lengths = np.gradient(grid)
    with np.errstate(divide="ignore"):  # with no variance, the CDF is a step
        gaps = ndtr((grid - offsets[:, None]) / deviations[:, None]) - ndtr(grid / deviation)
    gap = (prior.weights * likelihoods) @ gaps
    distance = float(np.abs(gap) @ lengths)
    influence = likelihoods * (gaps @ (np.sign(gap) * lengths) - distance)
    return Estimate(distance, float(prior.error(influence)), "standard error")


def _lemma(
    problem: Problem,
    limit: ProcessPosterior,
    weights: Weights,
    w2: Estimate,
    traces: Array,
    trace: float,
) -> Estimate:
    """[sup g + Lip g (|mu|_2 + sup g |nu|_1 / nu(g))] W_2(mu, nu) / mu(g), for priors mu and nu.

    g = exp(-|y - f|^2 / 2 noise) has sup 1 and Lipschitz constant 1 / sqrt(e noise). |nu|_1 is
    bounded by |nu|_2. Relative errors are added, which overstates their sum.
    """
    if not w2.value:
        return w2
    outputs, noise = problem.targets.shape[1], problem.noise_var
    normaliser = problem.targets.size * math.log(2 * math.pi * noise) / 2
    with np.errstate(over="ignore"):  # past float64's range, the bound is infinite
        finite, wide = np.exp(
            -normaliser - np.array([weights.log_mean, limit.log_marginal_likelihood])
        )
        moments = math.sqrt(outputs * traces.mean()) + math.sqrt(outputs * trace) * wide
        bound = float((1 + moments / math.sqrt(math.e * noise)) * w2.value * finite)
    relative = weights.log_mean_error + w2.error / w2.value
    relative += traces.std() / traces.mean() / math.sqrt(4 * weights.count)
    return Estimate(bound, float(bound * relative) if bound < math.inf else 0.0, "standard error")
