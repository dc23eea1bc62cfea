"""The delta method through a generalised network, with its sums over positions sampled.

Var S_ab adds up four-point expectations over all pairs of pairs of positions, which are too many
to integrate. Instead each layer's noise is drawn, as D = S' - K' for a few neurons from N(0, K),
and the limit's recursion is differentiated along it. With F(e) the output's kernel once e D is
added at every layer, C is E[F' F'] and B is E[F''] / 2, each times the ratio of the widths.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from nngpverify.codegen.loop import layer_code
from nngpverify.finite.factor import covariance_factor
from nngpverify.limit.fluctuations.maps import require_tensor
from nngpverify.limit.fluctuations.pairs import pack, unpack
from nngpverify.limit.fluctuations.roots import root_covariance
from nngpverify.limit.fluctuations.sobol import Sobol, mean_and_error
from nngpverify.limit.fluctuations.transport import (
    Distance,
    Expansion,
    PredictsDistance,
    predicted_distance,
)
from nngpverify.limit.generalised import blocks
from nngpverify.limit.generalised.gram import features, gram_estimate, kernels_of, own_blocks
from nngpverify.limit.generalised.vector import REPLICATES, is_tabulated
from nngpverify.model.architecture import Architecture, only_for_mlp
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.vector import VectorActivation
from nngpverify.runtime.memory import require_memory
from nngpverify.runtime.threads import run_tasks, single_threaded_blas

MAX_POINTS = 2048  # inputs times positions: each layer's K is factored
_NEURONS = 32  # in one draw of D: enough to make it nearly Gaussian
# e is then the noise of a width of 2^21. A sampled kernel is too rough for so short a step.
_STEP, _SAMPLED_STEP = 2.0**-8, 2.0**-4
_SMALL_TENSOR = 12  # outputs; with more, the full tensor is drawn only on request
_LEAST_DRAWS, _MOST_DRAWS = 256, 2**16
_USUAL_SECONDS, _MOST_SECONDS = 3, 1000  # of one core, by the estimate in `_seconds`


class _Replicates(NamedTuple):
    shift: Array
    variance: Array
    covariance: Array  # packed; empty unless it was asked for


@dataclass(frozen=True, eq=False, repr=False)
class SampledFluctuations(PredictsDistance):
    """As `Fluctuations`, over the output's points. Each `*_error` is a standard error."""

    kernel: Array
    widths: tuple[int, ...]
    n_out: int
    _tangents: "_Tangents"
    _replicates: _Replicates

    rate = -1.0
    layer, of, expressions = map(only_for_mlp, ("layer", "of", "expressions"))

    @property
    def mean_shift(self) -> Array:
        """E S - K."""
        return mean_and_error(self._replicates.shift)[0]

    @property
    def mean_shift_error(self) -> Array:
        return mean_and_error(self._replicates.shift)[1]

    @property
    def variance(self) -> Array:
        """Var S, entry by entry."""
        return mean_and_error(self._replicates.variance)[0]

    @property
    def variance_error(self) -> Array:
        return mean_and_error(self._replicates.variance)[1]

    @property
    def excess_kurtosis(self) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(3 * self.variance.diagonal() / self.kernel.diagonal() ** 2)

    @cached_property
    def cov(self) -> Array:
        """Cov(S_ab, S_cd)."""
        return unpack(mean_and_error(self._covariances)[0], 0, 1)

    @cached_property
    def cov_error(self) -> Array:
        return unpack(mean_and_error(self._covariances)[1], 0, 1)

    @cached_property
    def root_cov(self) -> Array:
        """The covariance of the entries of sqrt(S)."""
        return root_covariance(self.kernel, self.cov)

    @cached_property
    def distance(self) -> Distance:
        """The predicted W_2. Leaving out one replicate at a time removes the bias of its noise."""
        shifts, covariances, count = self._replicates.shift, self._covariances, REPLICATES

        def coefficients(kept: Any) -> Array:
            terms = shifts[kept].mean(axis=0), covariances[kept].mean(axis=0, keepdims=True)
            return predicted_distance(Expansion(self.kernel, *terms), self.n_out).coefficients

        with single_threaded_blas():
            others = np.concatenate([coefficients(np.arange(count) != r) for r in range(count)])
            return Distance(count * coefficients(slice(None)) - (count - 1) * others)

    @cached_property
    def _covariances(self) -> Array:
        if require_tensor(len(self.kernel)) <= _SMALL_TENSOR:
            return self._replicates.covariance
        return self._tangents.replicates(tensor=True).covariance

    def __repr__(self) -> str:
        return f"Fluctuations(points={len(self.kernel)}, widths={self.widths}, n_out={self.n_out})"


def sampled_fluctuations(
    net: Architecture, x: Array, widths: tuple[int, ...], n_out: int, sobol: Sobol
) -> SampledFluctuations:
    """`sobol.points` is the number of draws; without it, what a few seconds allow."""
    points = len(x) * max(layer.positions for layer in net.layers)
    if points > MAX_POINTS or (each := _seconds(net, len(x))) * _LEAST_DRAWS > _MOST_SECONDS:
        raise InputError(
            f"The delta method on {len(x):,} inputs, which make {points:,} points, is out of "
            f"reach: the limit is {MAX_POINTS:,} points, and fewer in a deep network or with a "
            "vector-valued activation. Use fewer inputs, or simulate."
        )
    require_memory((4 * REPLICATES + net.depth, points, points), "The delta method", "Use less.")
    draws = sobol.points or int(np.clip(_USUAL_SECONDS / each, _LEAST_DRAWS, _MOST_DRAWS))
    kernel = gram_estimate(net, x, None, False, sobol.seed[0])[0]
    tangents = _Tangents(net, x, widths, -(-draws // REPLICATES), sobol.seed)
    replicates = tangents.replicates(tensor=len(kernel) <= _SMALL_TENSOR)
    return SampledFluctuations(kernel, widths, n_out, tangents, replicates)


class _Tangents:
    """Differences of the recursion along random directions, `draws` of them in a replicate."""

    def __init__(
        self,
        net: Architecture,
        x: Array,
        widths: tuple[int, ...],
        draws: int,
        seed: tuple[int, ...],
    ) -> None:
        self.net, self.inputs, self.draws, self.seed = net, len(x), draws, seed
        self.complete = blocks.all_pairs(net.layers, at_output=True)
        step, least = _SAMPLED_STEP if net.is_sampled else _STEP, min(widths, default=1)
        self.steps = [step * math.sqrt(least / width) for width in widths]
        self.stretch = _NEURONS / (step**2 * least)

        whole, seen = [layer.positions > 1 for layer in net.layers], features(net.layers[0], x)
        first = blocks.first_block(net.layers[0], seen, seen, whole[0])
        self.limits, self.factors = [], []
        layers = own_blocks(net.layers, kernels_of(net, seed[0], 0), first, whole)
        for block, complete in zip(layers, self.complete, strict=True):
            self.limits.append((block if complete else blocks.position_diagonal(block)).copy())
            self.factors.append(covariance_factor(blocks.by_input(block))[0])

    def replicates(self, tensor: bool) -> _Replicates:
        parts = run_tasks(partial(self._replicate, tensor), range(REPLICATES))
        found = _Replicates(*map(np.stack, zip(*parts, strict=True)))
        if not found.variance.max() < 1e150:  # its error needs its square
            raise InputError("The moments of S overflow float64. Scale the inputs down.")
        return found

    def _replicate(self, tensor: bool, number: int) -> tuple[Array, Array, Array]:
        rng = np.random.Generator(np.random.SFC64((*self.seed, number)))
        kernels = kernels_of(self.net, self.seed[0], number)
        centre = self._output(kernels, [np.zeros_like(limit) for limit in self.limits[1:]], 1)[0]
        size = len(centre)
        entries = size * (size + 1) // 2 if tensor else 0
        shift, variance = np.zeros((2, size, size))
        covariance = np.zeros((entries, entries))
        largest = max(_NEURONS * max(map(len, self.factors)), *(k.size for k in self.limits))
        batch = max(2**17 // largest, 1)
        for start in range(0, self.draws, batch):
            count = min(batch, self.draws - start)
            noise = [self._noise(rng, index, count) for index in range(self.net.depth)]
            above = self._output(kernels, noise, count) - centre
            below = self._output(kernels, [-d for d in noise], count) - centre
            with np.errstate(over="ignore", invalid="ignore"):
                slopes = (above - below) / 2
                shift += (above + below).sum(axis=0) / 2
                variance += np.square(slopes).sum(axis=0)
                if entries:
                    covariance += pack(slopes).T @ pack(slopes)
        scale = self.stretch / self.draws
        return (
            scale * (shift + shift.T) / 2,
            scale * (variance + variance.T) / 2,
            scale * covariance,
        )

    def _noise(self, rng: np.random.Generator, index: int, count: int) -> Array:
        """e D for the layer after hidden layer `index`, in `count` problems."""
        layer, factor = self.net.layers[index + 1], self.factors[index]
        s = layer.activation
        columns = _NEURONS * (s.pieces if isinstance(s, VectorActivation) else 1)
        z = factor @ rng.standard_normal((len(factor), count * columns))
        h = s(z).reshape(self.inputs, len(factor) // self.inputs, count, -1).transpose(1, 2, 0, 3)
        products = blocks.mean_products(h, h, self.complete[index])
        drawn = blocks.next_block(layer, products, self.complete[index + 1])
        return np.asarray(self.steps[index] * (drawn - self.limits[index + 1]))

    def _output(self, kernels: list[Any], noise: list[Array], count: int) -> Array:
        first = self.limits[0].repeat(count, axis=2)
        *_, last = own_blocks(self.net.layers, kernels, first, self.complete, noise)
        return blocks.by_input(last)


def _seconds(net: Architecture, inputs: int) -> float:
    """A rough cost of one draw. It sets the default draws, so it must not depend on the machine."""
    nanoseconds = 1.0
    complete = blocks.all_pairs(net.layers, at_output=True)
    for layer, s, need in zip(net.layers, net.activations, complete, strict=False):
        points = inputs * layer.positions
        entries = points * (points if need else inputs)
        if isinstance(s, VectorActivation):
            values = entries * (200 if is_tabulated(s) else 100_000 * s.pieces)
        else:
            values = entries * 20 if layer_code(s) else entries * 200 + points * 20_000
        nanoseconds += values + _NEURONS * points * (10 + points / 20)
    return nanoseconds / 1e9
