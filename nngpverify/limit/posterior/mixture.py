"""A posterior as a weighted mixture over prior draws."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from nngpverify.limit.posterior.components import Components, Draws
from nngpverify.limit.posterior.process import posterior_root
from nngpverify.limit.posterior.weights import Weights
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.model.limits import whole_number
from nngpverify.runtime.memory import require_memory


class MixturePosterior:
    """Each `_error` is a standard error. `variance` has the shape of `mean`, `cov` has it twice.

    If the weights collapse, `verdict` is "inconclusive", `summary` says what to do, and asking
    for any number but `effective_sample_size` raises an AccuracyError that says the same.
    """

    def __init__(self, draws: Draws) -> None:
        self._draws, self._shape = draws, draws.problem.shape
        require_memory((5, draws.count, *self._shape), "The mixture", "Ask for fewer draws.")
        logs, means, variances = [], [], []
        for part in draws.components():
            logs.append(part.log_weights)
            means.append(part.means)
            variances.append(part.variances)
            if len(logs).bit_count() == 1 and _joined(logs).is_hopeless(draws.count):
                break
        self._all_weights = weights = _joined(logs)
        self._means, self._variances = np.concatenate(means), np.concatenate(variances)
        self.draws, self.effective_sample_size = weights.count, weights.effective
        self.verdict = "inconclusive" if weights.collapsed else "estimated"
        self.summary = (
            weights.advice()
            if weights.collapsed
            else f"{weights.count:,} draws count as {weights.effective:,.0f}."
        )

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def mean_error(self) -> Array:
        return self._moments[1]

    @property
    def variance(self) -> Array:
        return self._moments[2]

    @property
    def variance_error(self) -> Array:
        return self._moments[3]

    @property
    def log_marginal_likelihood(self) -> float:
        return self._weights.log_mean

    @property
    def log_marginal_likelihood_error(self) -> float:
        return self._weights.log_mean_error

    @cached_property
    def cov(self) -> Array:
        """Within the components, which are drawn again for it, plus between them."""
        shares, (count, size, outputs) = self._weights.shares, self._means.shape
        require_memory((3, *self._shape * 2), "The posterior covariance", "Use `variance`.")
        spread = np.sqrt(shares)[:, None] * (self._means.reshape(count, -1) - self.mean.ravel())
        within, done = np.zeros((size, size)), 0
        for part in self._gaussians():
            within += np.tensordot(shares[done : done + len(part.means)], part.covariances, 1)
            done += len(part.means)
        cov = spread.T @ spread + np.kron((within + within.T) / 2, np.eye(outputs))
        np.fill_diagonal(cov, self.variance.ravel())
        return np.asarray(cov.reshape(self._shape * 2))

    def sample(self, count: int, seed: int = 0) -> Array:
        """Functions drawn from the mixture, as (count, *mean.shape)."""
        count, shares = whole_number("count", count), self._weights.shares
        rng = np.random.default_rng(whole_number("seed", seed, least=0))
        require_memory((3, count, *self._shape), "The samples", "Ask for fewer.")
        chosen = rng.choice(len(shares), count, p=shares)
        samples, done = self._means[chosen], 0
        for part in self._gaussians():
            (places,) = np.nonzero((done <= chosen) & (chosen < done + len(part.means)))
            for batch in np.array_split(places, len(places) // len(part.means) + 1):
                which = chosen[batch] - done
                root = posterior_root(part.covariances[which], part.prior_variances[which])
                samples[batch] += root @ rng.standard_normal(samples[batch].shape)
            done += len(part.means)
        return samples.reshape(count, *self._shape)

    def __repr__(self) -> str:
        return f"<MixturePosterior {self.verdict}: {self.summary}>"

    def _gaussians(self) -> Iterable[Components]:
        """The components again, with their covariances. Those of a likelihood are points."""
        return () if self._draws.likelihood else self._draws.components(covariances=True)

    @property
    def _weights(self) -> Weights:
        if self._all_weights.collapsed:
            raise AccuracyError(f"The posterior is inconclusive. {self.summary}")
        return self._all_weights

    @cached_property
    def _moments(self) -> list[Array]:
        mean, mean_error = self._weights.average(self._means)
        spread = self._variances[..., None] + np.square(self._means - mean)
        return [m.reshape(self._shape) for m in (mean, mean_error, *self._weights.average(spread))]


def _joined(log_weights: list[Array]) -> Weights:
    return Weights(np.concatenate(log_weights))
