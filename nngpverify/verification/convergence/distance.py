"""The distance from the output to its limit at one choice of widths."""

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.finite.sampler import Sampler
from nngpverify.limit.fluctuations.grid import output_spacing
from nngpverify.limit.fluctuations.network import fluctuations
from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import Network
from nngpverify.runtime.threads import single_threaded_blas
from nngpverify.verification.convergence import tails
from nngpverify.verification.convergence.controls import martingale_controls, moment_controls
from nngpverify.verification.convergence.lower import lower_bound, projected_distance, reach
from nngpverify.verification.convergence.upper import MOST_AXES, upper_bound
from nngpverify.verification.convergence.weighting import weighting

_SLIGHT = 1e-6  # an axis with a smaller share of the largest variance is not projected on
_INVERTED_AXES = 3
_WORK, _FEWEST_DRAWS, _MOST_DRAWS = 1.5e8, 400, 4000


@dataclass(frozen=True)
class Measurement:
    lower: Estimate
    upper: Estimate
    method: str  # of the upper bound
    resolved: bool  # whether `lower` stands clear of the noise
    remainder: float  # the size of the next order in 1/n
    draws: int
    contradicted: bool  # whether the draws rejected the control variates
    at_limit: bool  # whether every draw had the limit's law, to rounding
    on_grid: bool  # whether the output's grid, and not noise, is what hides the distance


@dataclass(frozen=True, eq=False)
class Experiment:
    """Draws of `simulated`, held against the limit of `net`, whose kernels are `limits`."""

    net: Network
    simulated: Network
    x: Array
    limits: Array
    p: float
    n_out: int
    seed: int
    executor: Executor | None

    def measure(self, widths: tuple[int, ...], draws: int | None) -> Measurement:
        kernel, is_mixture = self.limits[-1], self.simulated.layers[-1].is_gaussian
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(kernel))
        axes = int(np.clip((values > _SLIGHT * values[0]).sum(), 1, MOST_AXES))
        deviations = np.sqrt(values[:axes])
        whitening = vectors[:, :axes] / deviations
        inverted = whitening[:, : 0 if is_mixture else _INVERTED_AXES]

        sampler = Sampler(self.simulated, self.x, widths)
        draws = draws or _affordable_draws(sampler, self.x.shape[1], inverted.shape[1])
        statistic = partial(_statistic, self.limits, inverted)
        drawn, moments, *rest = sampler.collect(
            statistic, draws, (self.seed, *widths), self.executor
        )
        with single_threaded_blas():
            linear, squares = martingale_controls(
                self.net.layers, self.limits, widths, drawn, whitening
            )
            weights, last = weighting(linear, np.hstack([*squares, moments])), drawn[:, -1]
            variances = ((last @ whitening) * whitening).sum(axis=1)
            if is_mixture:
                laws = (tails.mixture_tails(column, reach(self.p)) for column in variances.T)
            else:
                laws = (tails.inverted_tails(part, self.p) for part in rest[0].swapaxes(0, 1))
            projections = [projected_distance(law, weights, self.p) for law in laws]
            lengths = deviations[: len(projections)]
            grid = self._grid(widths)
            unseen = grid + self._unseen(widths, last, weights.weights)
            lower, resolved = lower_bound(projections, lengths, weights, self.p, self.n_out, unseen)
            if len(kernel) == self.n_out == 1:
                upper, method = lower, "exact"
            elif is_mixture:
                sobol = Sobol((self.seed, *widths))
                upper, method = upper_bound(kernel, last, weights, self.p, self.n_out, sobol)
            else:
                upper, method = Estimate(math.inf, 0.0, "bound"), "none"

        centred = variances - variances.mean(axis=0)
        next_order = np.mean(centred**2, axis=0) ** 2 + np.abs(np.mean(centred**3, axis=0))
        remainder = self.n_out**0.5 * float(np.linalg.norm(deviations * next_order))
        at_limit = is_mixture and bool(np.abs(last - kernel).max() <= 1e-12 * values[0])
        on_grid = not resolved and 2 * grid > lower.error
        return Measurement(
            lower, upper, method, resolved, remainder, draws, weights.rejected, at_limit, on_grid
        )

    def _grid(self, widths: tuple[int, ...]) -> float:
        """The W_p of rounding to the output's grid, which `tails` smooths over."""
        spacing = output_spacing(self.simulated.layers, self.x, widths)
        return float(self.n_out**0.5 * np.linalg.norm(spacing) / 2 / (self.p + 1) ** (1 / self.p))

    def _unseen(self, widths: tuple[int, ...], drawn: Array, weights: Array) -> float:
        """The distance that rare events may hide, if the draws lack most of the variance of S."""
        try:
            theory = fluctuations(self.net, self.x, width=widths)
        except InputError:
            return 0.0
        diagonal, limit = drawn.diagonal(0, 1, 2), theory.kernel.diagonal()
        seen = weights @ np.square(diagonal - weights @ diagonal)
        lacking = (
            np.maximum(theory.variance.diagonal() - 2 * seen, 0) / np.maximum(limit, 1e-100) ** 2
        )
        missed = np.sqrt(lacking / len(drawn)) + lacking / 3  # in the mean of S, and in its spread
        return float(np.sqrt(self.n_out * limit @ missed**2))


def _statistic(limits: Array, inverted: Array, layers: Iterator[LayerDraw]) -> tuple[Array, ...]:
    """Every S, the controls of non-Gaussian hidden layers, and the characteristic functions."""
    kernels, controls = [], []
    for draw, limit in zip(layers, limits, strict=True):
        kernels.append(draw.kernel)
        if 1 < draw.number < len(limits) and not draw.layer.is_gaussian:
            controls.append(moment_controls(draw, limit))
    found = np.stack(kernels, axis=1), np.hstack([np.empty((len(draw.z), 0)), *controls[::-1]])
    return (*found, tails.characteristic_values(draw, inverted)) if inverted.size else found


def _affordable_draws(sampler: Sampler, features: int, inverted: int) -> int:
    """As many as take a second or so. Work is counted in random numbers."""
    size, hidden = sampler.size, sampler.widths[:-1]
    plan = zip(hidden, (features, *hidden), sampler.exact, strict=False)
    work = sum(n * (size if exact else fan_in) + 50 * size**2 for n, fan_in, exact in plan)
    work += 3 * inverted * len(tails.FREQUENCIES) * hidden[-1]
    return int(np.clip(_WORK // work, _FEWEST_DRAWS, _MOST_DRAWS))
