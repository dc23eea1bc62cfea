"""Prior draws of a network, each conditioned on the data and weighted by its likelihood.

Given its last hidden layer, a network's output is a Gaussian process with covariance S. So with
Gaussian noise a draw's component is the ordinary posterior for S, and its weight is
N(y; 0, S_train + noise I). With any other likelihood it is the point f_test, of weight g(f_train).
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from nngpverify.finite.factor import covariance_factor
from nngpverify.finite.simulation import Simulation, simulate
from nngpverify.limit.posterior.problem import Problem
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError, InputError, quoted
from nngpverify.runtime.threads import single_threaded_blas

Likelihood: TypeAlias = Callable[[Array, Array], float]

_ROUND, _ROUND_NUMBERS = 4000, 2**22  # the most draws, and numbers, held at a time
_LARGEST_INVERSE = 1e10  # the trace of (correlations)^-1 that leaves a component six digits


@dataclass(frozen=True)
class Components:
    """One round of draws. Each has the covariance `prior - explained^T explained`."""

    log_weights: Array  # (draws,)
    means: Array  # (draws, test, outputs)
    prior: Array  # (draws, test, test)
    explained: Array  # (draws, train, test)

    @classmethod
    def points(cls, log_weights: Array, values: Array) -> "Components":
        count, size, _ = values.shape
        nothing = np.broadcast_to(0.0, (count, size, size))
        return cls(log_weights, values, nothing, nothing[:, :0])

    def variances(self) -> Array:
        left = self.prior.diagonal(0, 1, 2) - np.square(self.explained).sum(axis=1)
        return np.asarray(np.maximum(left, 0.0))

    def covariances(self, which: Any = slice(None)) -> Array:
        explained = self.explained[which]
        return np.asarray(self.prior[which] - explained.mT @ explained)


@dataclass(frozen=True)
class Draws:
    """A recipe for the components. It gives the same ones each time, so none need be kept."""

    problem: Problem
    width: Any  # None for the limit
    count: int
    seed: tuple[int, ...]
    likelihood: Likelihood | None = None
    executor: Executor | None = None

    def __iter__(self) -> Iterator[Components]:
        if self.likelihood is None:
            return (self.conditioned(s.kernels) for s in self.simulations())
        return self._points(self.likelihood)

    def simulations(self) -> Iterator[Simulation[Any]]:
        problem, x = self.problem, self.problem.inputs
        for seed, count in self._rounds():
            yield simulate(
                problem.net,
                x,
                width=self.width,
                draws=count,
                seed=seed,
                n_out=1 if self.likelihood is None else problem.targets.shape[1],
                kernels=self.likelihood is None,
                executor=self.executor,
            )

    def conditioned(self, kernels: Any) -> Components:
        """`kernels` holds each draw's S at every layer."""
        s, y = kernels[:, -1], self.problem.targets
        size, outputs = y.shape
        train = s[:, :size, :size] + self.problem.noise_var * np.eye(size)
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"), single_threaded_blas():
            factor = np.linalg.cholesky(train)
            inverse = np.linalg.inv(factor)
            traces = np.vecdot(np.square(inverse).sum(axis=1), train.diagonal(0, 1, 2))
            if traces.max() <= _LARGEST_INVERSE:
                whitened, explained = inverse @ y, inverse @ s[:, :size, size:]
                volume = np.log(math.sqrt(2 * math.pi) * factor.diagonal(0, 1, 2)).sum(axis=1)
                log_weights = -np.square(whitened).sum(axis=(1, 2)) / 2 - outputs * volume
                means = explained.mT @ whitened
                return Components(log_weights, means, s[:, size:, size:], explained)
        raise self._refusal()

    def _refusal(self) -> AccuracyError:
        """The trace of the inverse is at most train + tr S / noise, so the cure is certain."""
        size = len(self.problem.x_train)
        largest = max(
            np.trace(s.kernels[:, -1, :size, :size], axis1=1, axis2=2).max()  # type: ignore[index]
            for s in self.simulations()
        )
        power = math.ceil(math.log10(2 * (largest or 1.0) / _LARGEST_INVERSE))
        return AccuracyError(
            f"At noise_var={self.problem.noise_var:g}, the training covariance of a network of "
            f"width {self.width} is ill-conditioned: training inputs are alike, or outnumber its "
            f"active neurons. noise_var={10.0**power:g} cures that."
        )

    def _rounds(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """The first is short, so that a hopeless problem shows early."""
        size = len(self.problem.x_train) + len(self.problem.x_test)
        each = self.problem.targets.shape[1] if self.likelihood else size
        each *= size if self.likelihood else size * (self.problem.net.depth + 1)
        step = max(min(_ROUND, _ROUND_NUMBERS // each), 2)
        done = 0
        while done < self.count:
            count = min(step, self.count - done, _ROUND if done else _ROUND // 8)
            yield (*self.seed, done), count
            done += count

    def _points(self, likelihood: Likelihood) -> Iterator[Components]:
        y, rng = self.problem.y_train, np.random.default_rng(self.seed)
        for outputs in self._outputs(rng):
            train = outputs[:, : len(y)].reshape(-1, *y.shape)
            train = train + math.sqrt(self.problem.noise_var) * rng.standard_normal(train.shape)
            weights = [_weight(likelihood(f, y)) for f in train]
            with np.errstate(divide="ignore"):
                log_weights = np.log(weights)
            yield Components.points(log_weights, outputs[:, len(y) :])

    def _outputs(self, rng: np.random.Generator) -> Iterator[Array]:
        if self.width is not None:
            yield from (s.outputs for s in self.simulations())
            return
        root = covariance_factor(self.problem.net.nngp(self.problem.inputs))
        for _, count in self._rounds():
            yield root @ rng.standard_normal((count, len(root), self.problem.targets.shape[1]))


def _weight(value: Any) -> float:
    if not (isinstance(value, Real | np.bool_) and 0 <= float(value) < math.inf):
        raise InputError(
            "likelihood(f, y) must return one finite number, 0 or more: the likelihood of all the "
            f"training data, and not its logarithm. It returned {quoted(value)}."
        )
    return float(value)
