"""The posterior of the Gaussian process limit, right to a stated accuracy or refused."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from nngpverify.limit.posterior.problem import Problem
from nngpverify.limit.posterior.rounding import kernel_rounding
from nngpverify.limit.posterior.system import System
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.model.limits import whole_number
from nngpverify.runtime.memory import require_memory

TOLERANCE = 1e-6
_BLOCK = 2**24  # entries of K(train, test) held at a time


class Prediction(NamedTuple):
    mean: Array
    mean_error: Array
    variance_error: Array
    excess: float  # the largest error, over what is allowed


class ProcessPosterior:
    """With A = K(train, train) + noise I and k = K(train, test),

        mean = k^T A^-1 y        cov = K(test, test) - k^T A^-1 k

    The outputs are independent and share `variance` and `cov`, which leave out the noise and are
    computed on first use. Each `_error` is an estimate of the rounding error.
    """

    verdict = "computed"

    def __init__(self, problem: Problem, rtol: float) -> None:
        size = len(problem.x_train)
        require_memory((size, size), "The training kernel", "Use fewer training inputs.")
        self._problem, self._rtol = problem, rtol
        self._prior = problem.prior_variance(problem.x_test)
        self._step = max(_BLOCK // size, 1)
        self._first = self._cross(0)
        with np.errstate(all="ignore"):  # overflow shows as an infinite excess
            self._system = System(problem, problem.noise_var, kernel_rounding(problem))
            prediction = self._predict(self._system)
            if prediction is None or prediction.excess > 1:
                raise self._refusal(prediction)
            self.log_marginal_likelihood, self.log_marginal_likelihood_error = (
                self._system.log_marginal_likelihood()
            )
        self.mean = prediction.mean.reshape(problem.shape)
        self.mean_error = prediction.mean_error.reshape(problem.shape)
        self.variance_error = prediction.variance_error
        self.summary = f"{size:,} training and {len(self._prior):,} test inputs, to rtol={rtol:g}."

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

    def _predict(self, system: System) -> Prediction | None:
        if not system.is_regular:
            return None
        parts = [system.predict(cross, self._prior[rows]) for rows, cross in self._crosses()]
        mean, mean_error, variance_error = map(np.concatenate, zip(*parts, strict=True))
        size = np.maximum(np.abs(self._problem.targets).max(axis=0), np.abs(mean))
        worst = np.maximum(_largest(mean_error, size), _largest(variance_error, self._prior))
        excess = worst / self._rtol if np.isfinite(worst + mean.sum()) else math.inf
        return Prediction(mean, mean_error, variance_error, excess)

    def _refusal(self, prediction: Prediction | None) -> AccuracyError:
        problem = self._problem
        effect = "it is singular to float64's precision"
        if prediction is not None:
            effect = (
                f"rounding could cause a relative error of {prediction.excess * self._rtol:.0e}, "
                f"where rtol={self._rtol:g} is allowed"
            )
        return AccuracyError(
            f"The training kernel is ill-conditioned at noise_var={problem.noise_var:g}: {effect}. "
            f"{_cause(problem, self._system.weakest_row())} {self._cure()}"
        )

    def _cure(self) -> str:
        """A power of ten with which this very problem has been tried, and has passed."""
        problem, rounding = self._problem, self._system.rounding
        largest = problem.prior_variance(problem.x_train).max() or 1.0
        power = math.floor(math.log10(max(problem.noise_var, 100 * rounding * largest))) + 1
        while power < min(math.log10(largest) + 30, 300):
            prediction = self._predict(System(problem, noise := float(f"1e{power}"), rounding))
            if prediction is not None and prediction.excess <= 1:
                return f"noise_var={noise:g} cures it."
            excess = 1.0 if prediction is None else min(prediction.excess, 1e20)
            power += max(int(math.log10(excess) / 2), 1)  # errors fall no faster than noise^-2
        return "No noise_var cures it: rescale the inputs and targets, or raise rtol."


def posterior_root(cov: Array, prior_variance: Array) -> Array:
    """F with F F^T = cov, for a stack too. Rounding in `cov` is relative to the prior variance."""
    deviation = np.sqrt(prior_variance)[..., None]
    unit = np.where(deviation > 0, deviation, 1.0)
    values, vectors = np.linalg.eigh(cov / unit / unit.mT)
    return np.asarray(deviation * vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :])


def _largest(errors: Array, scales: Array) -> float:
    return float(np.max(np.where(errors == 0, 0.0, errors / scales)))


def _cause(problem: Problem, row: int) -> str:
    x = problem.x_train[: row + 1]
    deviation = np.sqrt(problem.prior_variance(x))
    if not deviation[row]:
        return f"Row {row} of x_train (counting from 0) has no prior variance."
    scale = np.where(deviation > 0, deviation, 1.0) * deviation[row]
    correlations = np.abs(problem.net.nngp(x[row:], x)[0] / scale)[:row]
    if row and correlations.max() > 1 - 1e-10:
        other = int(correlations.argmax())
        relation = "are equal" if np.array_equal(x[other], x[row]) else "look alike to this kernel"
        return f"Rows {other} and {row} of x_train (counting from 0) {relation}."
    return f"The rows before row {row} of x_train (counting from 0) all but determine its output."
