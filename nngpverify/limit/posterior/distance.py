"""W_1 between the finite network's posterior and the limit's, and Lemma 5.1's bound on it.

On one test output, W_1 is the integral of |F_n - F|, and F_n is a weighted average of Gaussian
CDFs. Its noise, of order 1 / sqrt(n draws), would bury a distance of order 1 / n. Nearly all of it
is linear in each layer's S' - E[S' | S], whose mean is exactly 0, and regression removes that part.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from nngpverify.finite.factor import covariance_factor
from nngpverify.limit.moments import entry_values
from nngpverify.limit.posterior.components import Draws
from nngpverify.limit.posterior.problem import Problem
from nngpverify.limit.posterior.process import ProcessPosterior
from nngpverify.limit.posterior.weights import Weights
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.model.expectation import kernel_of
from nngpverify.runtime.memory import require_memory

_GRID = 200
_DRAWS_FOR_A_CONTROL = 20
_CONSTANT = 1e-7  # a residual this small, relative to S, is rounding


@dataclass(frozen=True)
class Measurement:
    """At one width. If the weights collapsed, there are no estimates."""

    weights: Weights
    distance: Estimate | None = None  # the largest over the test outputs
    bound: Estimate | None = None  # on the joint law of them all
    drift: float = 0.0  # the largest z-score of a control's mean, which should be 0


def measure(draws: Draws, limit: ProcessPosterior) -> Measurement:
    problem = draws.problem
    kernel = problem.net.nngp(problem.inputs)
    controls = problem.net.depth * len(kernel) * (len(kernel) + 1) // 2
    controlled = 0 < controls * _DRAWS_FOR_A_CONTROL <= draws.count
    columns = 4 * (_GRID + limit.mean.size + controls * controlled)
    require_memory((draws.count, columns), "The draws", "Ask for fewer.")
    rounds, sizes = [], None
    for simulation in draws.simulations():
        s = np.asarray(simulation.kernels)
        part = draws.conditioned(s)
        if sizes is None:  # one scale for all draws, or the controls would lose their mean of 0
            sizes = s[:, 1:].diagonal(0, 2, 3).mean(axis=0)
        residuals = _residuals(problem, s, sizes) if controlled else np.empty((len(s), 0))
        priors = _bures(s[:, -1], kernel), np.trace(s[:, -1], axis1=1, axis2=2)
        rounds.append((part.log_weights, part.means, part.variances(), residuals, *priors))
    log_weights, means, variances, residuals, bures, traces = map(
        np.concatenate, zip(*rounds, strict=True)
    )
    if (weights := Weights(log_weights)).collapsed:
        return Measurement(weights)

    regression = _Regression(residuals)
    centres = limit.mean.reshape(means.shape[1:])
    distances = [
        _marginal(weights, regression, means[:, a, i] - centre, variances[:, a], limit.variance[a])
        for (a, i), centre in np.ndenumerate(centres)
    ]
    bound = _lemma(problem, limit, weights, bures, traces, np.trace(kernel))
    return Measurement(weights, max(distances, key=float), bound, regression.drift)


class _Regression:
    """Least squares on controls of mean 0. `shares @ values` is the fit's value at 0."""

    def __init__(self, controls: Array) -> None:
        count = len(controls)
        controls = controls[:, controls.std(axis=0) > _CONSTANT]
        mean, deviation = controls.mean(axis=0), controls.std(axis=0)
        standard = (controls - mean) / (deviation * math.sqrt(count))
        values, vectors = np.linalg.eigh(standard.T @ standard)
        whitening = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
        scores = mean / deviation * math.sqrt(count)
        self._basis = standard @ whitening
        self.shares = 1 / count - self._basis @ (scores @ whitening) / count
        self.drift = float(np.abs(scores).max(initial=0.0))

    def standard_error(self, values: Array) -> float:
        left = values - values.mean() - self._basis @ (values @ self._basis)
        leverage = np.vecdot(self._basis, self._basis)
        return float(np.linalg.norm(self.shares * left / (1 - leverage)))


def _marginal(
    weights: Weights, regression: _Regression, offsets: Array, variances: Array, variance: float
) -> Estimate:
    """W_1 between the mixture of N(offsets, variances) and N(0, variance)."""
    deviations = np.sqrt(variances)
    reach = max((np.abs(offsets) + 6 * deviations).max(), 6 * math.sqrt(variance))
    if not reach:
        return Estimate(0.0, 0.0, "standard error")
    unit = max(math.sqrt(variance), 1e-6 * reach)
    grid = unit * np.sinh(np.linspace(-1, 1, _GRID) * math.asinh(reach / unit))
    lengths = np.gradient(grid)
    with np.errstate(divide="ignore"):  # with no variance, the CDF is a step
        gaps = ndtr((grid - offsets[:, None]) / deviations[:, None])
        gaps -= ndtr(grid / np.sqrt(variance))
    shares = regression.shares * weights.shares
    total = shares.sum()
    gap = shares @ gaps / total
    distance = float(np.abs(gap) @ lengths)
    influence = weights.shares / total * (gaps @ (np.sign(gap) * lengths) - distance)
    return Estimate(distance, regression.standard_error(influence), "standard error")


def _residuals(problem: Problem, s: Array, variances: Array) -> Array:
    """Each layer's S' - Cb - Cw T(S), on a triangle and in units of that layer's `variances`."""
    a, b = np.triu_indices(s.shape[-1])
    size = np.where(variances > 0, np.sqrt(variances), 1.0)
    parts = []
    for number, layer in enumerate(problem.net.layers[1:]):
        before = s[:, number] if number else s[:1, 0]  # S^1 is not random
        mean = layer.bias_var + layer.weight_var * entry_values(kernel_of(layer.activation), before)
        parts.append((s[:, number + 1] - mean)[:, a, b] / (size[number, a] * size[number, b]))
    return np.hstack(parts)


def _bures(s: Array, kernel: Array) -> Array:
    """W_2^2 between N(0, S) and N(0, K): tr S + tr K - 2 tr sqrt(F^T S F), where K = F F^T."""
    factor = covariance_factor(kernel)
    roots = np.sqrt(np.maximum(np.linalg.eigvalsh(factor.T @ s @ factor), 0.0))
    return np.asarray(np.maximum(np.trace(s + kernel, axis1=1, axis2=2) - 2 * roots.sum(axis=1), 0))


def _lemma(
    problem: Problem,
    limit: ProcessPosterior,
    weights: Weights,
    bures: Array,
    traces: Array,
    trace: float,
) -> Estimate:
    """[sup g + Lip g (|mu|_2 + sup g |nu|_1 / nu(g))] W_2(mu, nu) / mu(g), for priors mu and nu.

    g = exp(-|y - f|^2 / 2 noise) has sup 1 and Lipschitz constant 1 / sqrt(e noise). W_2 is bounded
    by coupling each N(0, S) with N(0, K), and |nu|_1 by |nu|_2.
    """
    outputs = problem.targets.shape[1]
    normaliser = problem.targets.size * math.log(2 * math.pi * problem.noise_var) / 2
    with np.errstate(all="ignore"):  # past float64's range, the bound is infinite
        moments = math.sqrt(outputs * traces.mean()) + math.sqrt(outputs * trace) * np.exp(
            -limit.log_marginal_likelihood - normaliser
        )
        factor = 1 + moments / math.sqrt(math.e * problem.noise_var)
        bound = factor * np.sqrt(outputs * bures.mean()) * np.exp(-weights.log_mean - normaliser)
    if not 0 < bound < math.inf:
        return Estimate(math.inf if bures.any() else 0.0, 0.0, "standard error")
    spread = sum(part.std() / part.mean() for part in (bures, traces)) / 2
    relative = weights.log_mean_error + spread / math.sqrt(weights.count)
    return Estimate(float(bound), float(bound * relative), "standard error")
