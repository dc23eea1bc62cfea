"""The posterior of the Gaussian process limit, right to a stated accuracy or refused."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from nngpverify.limit.posterior.problem import Problem
from nngpverify.limit.posterior.refusal import LOOSEST, refusal
from nngpverify.limit.posterior.rounding import is_integrated, kernel_error
from nngpverify.limit.posterior.system import System
from nngpverify.model.arrays import Array
from nngpverify.model.limits import whole_number
from nngpverify.runtime.memory import require_memory

TOLERANCE = 1e-6
_LOSS = 1e3  # by default, a posterior may have three digits fewer than an integrated kernel
_BLOCK = 2**24  # entries of K(train, test) held at a time


class Prediction(NamedTuple):
    mean: Array
    mean_error: Array
    variance_error: Array
    error: float  # the largest of those, relative to the targets or to the prior variance


class ProcessPosterior:
    """With A = K(train, train) + noise I and k = K(train, test),

        mean = k^T A^-1 y        cov = K(test, test) - k^T A^-1 k

    The outputs are independent and share `variance` and `cov`, which leave out the noise and are
    computed on first use. Each `_error` is an estimate of the numerical error. `verdict` is
    "estimated" where an integrated kernel may leave fewer than six digits, and else "computed".
    """

    def __init__(self, problem: Problem, rtol: float | None = None) -> None:
        size = len(problem.x_train)
        require_memory((size, size), "The training kernel", "Use fewer training inputs.")
        self._problem = problem
        self._prior = problem.prior_variance(problem.x_test)
        self._step = max(_BLOCK // size, 1)
        self._first = self._cross(0)
        rounding, blame = kernel_error(problem)
        default = TOLERANCE
        if is_integrated(problem.net):
            default = min(max(10.0 ** math.ceil(math.log10(_LOSS * rounding)), TOLERANCE), LOOSEST)
        rtol = rtol or default
        self.verdict = "estimated" if default > TOLERANCE else "computed"
        with np.errstate(all="ignore"):  # overflow shows as an infinite error
            self._system = System(problem, problem.noise_var, rounding)
            prediction = self._predict(self._system) if self._system.is_regular else None
            if prediction is None or prediction.error > rtol:
                raise refusal(problem, self._system, self._error, rtol, blame)
            self.log_marginal_likelihood, self.log_marginal_likelihood_error = (
                self._system.log_marginal_likelihood()
            )
        self.mean = prediction.mean.reshape(problem.shape)
        self.mean_error = prediction.mean_error.reshape(problem.shape)
        self.variance_error = prediction.variance_error
        self.summary = f"{size:,} training and {len(self._prior):,} test inputs, to rtol={rtol:g}."
        if self.verdict == "estimated":
            self.summary += f" The relative error is {prediction.error:.0e}, because {blame}."

    @cached_property
    def variance(self) -> Array:
        """One for each test input. A zero that rounding has made negative is 0."""
        return self._unexplained(self._system.whiten(cross) for _, cross in self._crosses())

    @cached_property
    def cov(self) -> Array:
        """(test, test), with `variance` on its diagonal."""
        size = len(self._prior)
        require_memory(
            (size, 2 * size + 2 * len(self._problem.x_train)),
            "The workspace for the posterior covariance",
            "Use `variance`, or fewer test inputs.",
        )
        prior = self._problem.net.nngp(self._problem.x_test)
        whitened = self._system.whiten(np.hstack([cross for _, cross in self._crosses()]))
        upper = blas.dsyrk(-1.0, whitened, 1.0, prior.T, trans=1, overwrite_c=1)
        cov = np.where(np.tri(size, dtype=bool), upper.T, upper)
        np.fill_diagonal(cov, self._unexplained([whitened]))
        return cov

    def sample(self, count: int, seed: int = 0) -> Array:
        """Functions drawn from the posterior, as (count, *mean.shape)."""
        count, size = whole_number("count", count), len(self._prior)
        rng = np.random.default_rng(whole_number("seed", seed, least=0))
        require_memory((3, count, self.mean.size), "The samples", "Ask for fewer.")
        root = posterior_root(self.cov, self._prior)
        noise = root @ rng.standard_normal((size, count * self.mean.size // size))
        return self.mean + noise.reshape(size, count, *self.mean.shape[1:]).swapaxes(0, 1)

    def __repr__(self) -> str:
        return f"<ProcessPosterior {self.verdict}: {self.summary}>"

    def _unexplained(self, whitened: Iterable[Array]) -> Array:
        explained = np.concatenate([np.einsum("at,at->t", block, block) for block in whitened])
        return np.asarray(np.maximum(self._prior - explained, 0.0))

    def _crosses(self) -> Iterator[tuple[slice, Array]]:
        """K(train, test) in blocks of test inputs. Only the first is kept."""
        for start in range(0, len(self._prior), self._step):
            yield slice(start, start + self._step), self._cross(start) if start else self._first

    def _cross(self, start: int) -> Array:
        problem = self._problem
        return np.transpose(
            problem.net.nngp(problem.x_test[start : start + self._step], problem.x_train)
        )

    def _predict(self, system: System) -> Prediction:
        parts = [system.predict(cross, self._prior[rows]) for rows, cross in self._crosses()]
        mean, mean_error, variance_error = map(np.concatenate, zip(*parts, strict=True))
        size = np.maximum(np.abs(self._problem.targets).max(axis=0), np.abs(mean))
        worst = np.maximum(_largest(mean_error, size), _largest(variance_error, self._prior))
        is_finite = np.isfinite(worst) and np.isfinite(mean).all()
        return Prediction(mean, mean_error, variance_error, worst if is_finite else math.inf)

    def _error(self, system: System) -> float:
        return self._predict(system).error if system.is_regular else math.inf


def posterior_root(cov: Array, prior_variance: Array) -> Array:
    """F with F F^T = cov, for a stack too. Rounding in `cov` is relative to the prior variance."""
    deviation = np.sqrt(prior_variance)[..., None]
    unit = np.where(deviation > 0, deviation, 1.0)
    values, vectors = np.linalg.eigh(cov / unit / unit.mT)
    return np.asarray(deviation * vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :])


def _largest(errors: Array, scales: Array) -> float:
    return float(np.max(np.where(errors == 0, 0.0, errors / scales)))
