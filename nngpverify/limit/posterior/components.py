"""Prior draws of a network, each conditioned on the data and weighted by its likelihood.

Given its last hidden layer, a network's output is a Gaussian process with covariance S. So with
Gaussian noise a draw's component is the ordinary posterior for S, and its weight is
N(y; 0, S_train + noise I). With any other likelihood it is the point f_test, of weight g(f_train).
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nngpverify.finite.factor import covariance_factor
from nngpverify.finite.layer import LayerDraw, output_layer
from nngpverify.finite.sampler import Sampler, Statistic
from nngpverify.limit.posterior.problem import Problem
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError, InputError, quoted

Likelihood: TypeAlias = Callable[[Array, Array], float]

_ROUND = 500  # draws of the limit held at a time
_LARGEST_INVERSE = 1e10  # the trace of (correlations)^-1 that leaves a component six digits


class Components(NamedTuple):
    """Some draws, along axis 0."""

    log_weights: Array
    means: Array  # (draws, test, outputs)
    variances: Array  # (draws, test)
    prior_variances: Array  # (draws, test)
    covariances: Array  # (draws, test, test), or (draws, 0, test) if they were not asked for

    @classmethod
    def points(cls, log_weights: Array, values: Array) -> "Components":
        zeros = np.zeros(values.shape[:2])
        return cls(log_weights, values.copy(), zeros, zeros, zeros[:, None][:, :0])

    @classmethod
    def conditioned(cls, y: Array, noise_var: float, rows: Array, diagonal: Array) -> "Components":
        """From the diagonal of each S, and its training rows. All rows give the covariances too."""
        size, outputs = y.shape
        train = rows[:, :size, :size] + noise_var * np.eye(size)
        with np.errstate(all="ignore"):
            factor = np.linalg.cholesky(train)
            inverse = np.linalg.inv(factor)
            traces = np.vecdot(np.square(inverse).sum(axis=1), train.diagonal(0, 1, 2))
            if not traces.max() <= _LARGEST_INVERSE:
                raise np.linalg.LinAlgError
            whitened, explained = inverse @ y, inverse @ rows[:, :size, size:]
            volume = np.log(math.sqrt(2 * math.pi) * factor.diagonal(0, 1, 2)).sum(axis=1)
            return cls(
                -np.square(whitened).sum(axis=(1, 2)) / 2 - outputs * volume,
                explained.mT @ whitened,
                np.maximum(diagonal[:, size:] - np.square(explained).sum(axis=1), 0.0),
                diagonal[:, size:],
                rows[:, size:, size:] - explained.mT[:, : rows.shape[1] - size] @ explained,
            )


@dataclass(frozen=True)
class Draws:
    """A recipe for the components. It gives the same ones each time, so none need be kept."""

    problem: Problem
    width: Any  # None for the limit
    count: int
    seed: tuple[int, ...]
    likelihood: Likelihood | None = None
    executor: Executor | None = None

    def components(self, covariances: bool = False) -> Iterator[Components]:
        if self.likelihood is not None:
            yield from self._points(self.likelihood)
            return
        problem = self.problem
        rows = len(problem.x_train) + covariances * len(problem.x_test)
        with self.refusing_ill_conditioned():
            for parts in self.chunks(partial(_condition, problem.targets, problem.noise_var, rows)):
                yield Components(*parts)

    def chunks(self, statistic: Statistic, n_out: int = 1) -> Iterator[tuple[Array, ...]]:
        """A statistic of the finite networks, on the training and then the test inputs."""
        sampler = Sampler(self.problem.net, self.problem.inputs, self.width, n_out=n_out)
        return sampler.chunks(statistic, self.count, self.seed, self.executor)

    @contextmanager
    def refusing_ill_conditioned(self) -> Iterator[None]:
        """The trace of the inverse is at most train + tr S / noise, so the cure is certain."""
        try:
            yield
        except np.linalg.LinAlgError:
            statistic = partial(_training_traces, len(self.problem.x_train))
            largest = max(traces.max() for (traces,) in self.chunks(statistic))
            power = math.ceil(math.log10(2 * (largest or 1.0) / _LARGEST_INVERSE))
            raise AccuracyError(
                f"At noise_var={self.problem.noise_var:g}, the training covariance of a network of "
                f"width {self.width} is ill-conditioned: training inputs are alike, or outnumber "
                f"its active neurons. noise_var={10.0**power:g} cures that."
            ) from None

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
        n_out = self.problem.targets.shape[1]
        if self.width is not None:
            yield from (outputs for (outputs,) in self.chunks(_preactivations, n_out))
            return
        root = covariance_factor(self.problem.net.nngp(self.problem.inputs))
        for done in range(0, self.count, _ROUND):
            yield root @ rng.standard_normal((min(_ROUND, self.count - done), len(root), n_out))


def _condition(y: Array, noise_var: float, rows: int, layers: Iterator[LayerDraw]) -> Components:
    return Components.conditioned(y, noise_var, *output_layer(layers).kernel_rows(rows))


def _training_traces(size: int, layers: Iterator[LayerDraw]) -> tuple[Array]:
    return (output_layer(layers).kernel_rows(0)[1][:, :size].sum(axis=1),)


def _preactivations(layers: Iterator[LayerDraw]) -> tuple[Array]:
    return (output_layer(layers).preactivations,)


def _weight(value: Any) -> float:
    if not (isinstance(value, Real | np.bool_) and 0 <= float(value) < math.inf):
        raise InputError(
            "likelihood(f, y) must return one finite number, 0 or more: the likelihood of all the "
            f"training data, and not its logarithm. It returned {quoted(value)}."
        )
    return float(value)
