"""The delta method through a whole network."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np

from nngpverify.limit.first_layer.cubature import COPIES
from nngpverify.limit.fluctuations.expressions import Recursion, symbolic_recursion
from nngpverify.limit.fluctuations.maps import ElementwiseMap, require_tensor
from nngpverify.limit.fluctuations.observable import VectorFluctuations, vector_fluctuations
from nngpverify.limit.fluctuations.pairs import unpack
from nngpverify.limit.fluctuations.roots import root_covariance
from nngpverify.limit.fluctuations.score import VectorMap
from nngpverify.limit.fluctuations.sobol import Sobol, mean_and_error
from nngpverify.limit.fluctuations.tensor import exact_entries, layer_maps, next_covariances
from nngpverify.limit.fluctuations.transport import (
    Distance,
    Expansion,
    PredictsDistance,
    predicted_distance,
)
from nngpverify.limit.fluctuations.validity import (
    onset,
    require_gaussian_limit,
    require_mean_shift,
    require_no_output_grid,
    require_no_underflow,
)
from nngpverify.limit.moments import LayerMoments, layer_moments
from nngpverify.model.activation import as_activation
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError
from nngpverify.model.layers import Dense, Network, is_generalised, per_layer, require_network
from nngpverify.model.limits import whole_number
from nngpverify.runtime.threads import single_threaded_blas

MAX_WIDTH = 2**62


@dataclass(frozen=True, eq=False, repr=False)
class Fluctuations(PredictsDistance):
    """S is the covariance of the output given the last hidden layer, and K is its limit.

    Everything holds to leading order in 1/n. Each `*_error` is the standard error of randomised
    QMC, and 0 where nothing is sampled: it leaves out the next order.
    """

    net: Network
    x: Array
    widths: tuple[int, ...]
    n_out: int
    sobol: Sobol
    moments: LayerMoments

    @property
    def kernel(self) -> Array:
        return self.moments.kernel

    @property
    def variance(self) -> Array:
        """Var S, entry by entry."""
        return self.moments.variance

    @property
    def mean_shift(self) -> Array:
        """E S - K."""
        require_mean_shift(self.net.layers, self.x, self.moments)
        onset(self.net.layers[:-1], self.x, self.widths).require()  # the last step is exact
        return self.moments.mean_shift

    @property
    def variance_error(self) -> Array:
        return self._entry_errors[0]

    @property
    def mean_shift_error(self) -> Array:
        return self._entry_errors[1]

    @cached_property
    def cov(self) -> Array:
        """Cov(S_ab, S_cd), as (m, m, m, m)."""
        m, tensor = self.moments, unpack(self._tensors[0].mean(axis=0), 0, 1)
        return exact_entries(tensor, m.variance, m.with_diagonal, m.between_diagonals)

    @cached_property
    def cov_error(self) -> Array:
        errors = unpack(mean_and_error(self._tensors[0])[1], 0, 1)
        if not self.net.layers[0].is_gaussian:
            return errors
        return exact_entries(errors, *np.zeros((3, *self.kernel.shape)))

    @cached_property
    def root_cov(self) -> Array:
        """The covariance of the entries of sqrt(S) (Proposition 3.1)."""
        return root_covariance(self.kernel, unpack(self._tensors[0].mean(axis=0), 0, 1))

    @property
    def excess_kurtosis(self) -> Array:
        """Of the output at each input; NaN where that is constant."""
        require_gaussian_limit(self.net.layers)
        added = 0 if self.moments.fourth_aabb is None else self.moments.fourth_aabb.diagonal()
        with np.errstate(invalid="ignore"):
            return np.asarray((3 * self.variance.diagonal() + added) / self.kernel.diagonal() ** 2)

    @property
    def rate(self) -> float:
        """The exponent of the width in `w2`: -1, or -1/2 where the skew of the weights shows."""
        self._require_distance()
        return -1.0 if self.moments.third_aab is None and self.moments.skew_shift is None else -0.5

    @cached_property
    def distance(self) -> Distance:
        """The prediction as a function of a common factor on the widths."""
        output, skew = self.net.layers[-1], self.moments.skew_shift
        self._require_distance()
        shift, (covariances, last) = self.moments.mean_shift, self._tensors
        terms = Expansion(self.kernel, shift if skew is None else shift - skew, covariances)
        if self.moments.fourth_aabb is not None and last is not None:
            gain, n, centre = output.weight_var, self.widths[-1], last.means.mean(axis=0)
            raw = last.covariances + np.outer(centre, centre)
            terms = terms._replace(fourth=output.weights.k4 * gain**2 / n * raw)
            if self.moments.third_aab is not None:
                third = output.weights.k3 * gain**1.5 / n**0.5 * last.third_moments
                terms = terms._replace(third=third)
        with single_threaded_blas():
            found = predicted_distance(terms._replace(skew_shift=skew), self.n_out)
        return replace(found, onset=onset(self.net.layers, self.x, self.widths))

    def layer(self, number: int) -> "Fluctuations":
        """The same for S^number, from 1 to depth + 1."""
        number = whole_number("layer", number, most=len(self.net.layers))
        return self._through(self.net.layers[:number])

    @overload
    def of(self, h: Any, *, vector: Literal[False] = False) -> "Fluctuations": ...
    @overload
    def of(self, h: Any, *, vector: Literal[True]) -> VectorFluctuations: ...
    def of(self, h: Any, *, vector: bool = False) -> "Fluctuations | VectorFluctuations":
        """The same for (1/n) sum_j h(z_j) h(z_j)^T over the last hidden layer.

        h is an activation, or with `vector=True` a function from (points, m) to (points, k).
        """
        hidden = self.net.layers[:-1]
        if not hidden:
            raise InputError("A network of depth 0 has no hidden layer to average over.")
        if not vector:
            return self._through((*hidden, Dense(as_activation(h).require_values(), 1.0, 0.0)))
        if other := [layer for layer in hidden if not layer.is_gaussian]:
            raise InputError(
                f"vector=True needs Gaussian hidden layers, not {other[0].weights} weights with "
                f"{other[0].biases} biases."
            )
        before = self._through(hidden)
        step = VectorMap(h, before.kernel, self.sobol.stream(len(hidden)))
        return vector_fluctuations(step, before.mean_shift, before._tensors[0], self.widths[-1])

    def expressions(self) -> Recursion:
        """K, B and C in SymPy, from the first layer's var1, var2 and cov and n_1 .. n_L."""
        return symbolic_recursion(self.net.layers, len(self.x))

    def __repr__(self) -> str:
        return f"Fluctuations(inputs={len(self.x)}, widths={self.widths}, n_out={self.n_out})"

    def _through(self, layers: tuple[Dense, ...]) -> "Fluctuations":
        net, widths = Network(layers), self.widths[: len(layers) - 1]
        return replace(self, net=net, widths=widths, moments=_last(net, self.x, widths))

    def _require_distance(self) -> None:
        require_gaussian_limit(self.net.layers)
        require_mean_shift(self.net.layers, self.x, self.moments)
        require_no_output_grid(self.net.layers, self.x)

    @cached_property
    def _tensors(self) -> tuple[Array, ElementwiseMap | None]:
        """The replicates of C, packed, and the last hidden layer's map."""
        entries = math.comb(require_tensor(len(self.x)) + 1, 2)
        covariances, step = np.zeros((1, entries, entries)), None
        kernels = (moments.kernel for moments in layer_moments(self.net, self.x, self.widths))
        maps = layer_maps(self.net.layers, self.x, kernels, self.sobol)
        with single_threaded_blas():
            for step, layer, width in zip(maps, self.net.layers[1:], self.widths, strict=True):
                covariances = layer.weight_var**2 * next_covariances(covariances, step, width)
        return covariances, step

    @cached_property
    def _entry_errors(self) -> tuple[Array, Array]:
        if self.net.layers[0].is_gaussian:
            return np.zeros_like(self.kernel), np.zeros_like(self.kernel)
        copies = (_last(self.net, self.x, self.widths, [copy]) for copy in range(COPIES))
        errors = mean_and_error(np.array([(m.variance, m.mean_shift) for m in copies]))[1]
        return errors[0], errors[1]


def fluctuations(
    net: Any, x: Any, *, width: Any, n_out: int = 1, seed: int = 0, points: int | None = None
) -> Fluctuations:
    """How S and the output stray from the limit, at one width or one for each hidden layer.

    `seed` and `points` steer the randomised QMC of `cov` and `w2` on three or more inputs.

    >>> from nngpverify import MLP
    >>> f = fluctuations(MLP(depth=1, activation="relu", weight_var=2.0), [[1.0]], width=100)
    >>> round(f.excess_kurtosis.item(), 12)
    0.15
    """
    if is_generalised(net):
        return _generalised(net, x, width, n_out, seed, points)  # type: ignore[no-any-return]
    depth, x = require_network(net).depth, input_rows(x).copy()  # later results still read it
    widths = tuple(
        whole_number("width", n, most=MAX_WIDTH) for n in per_layer("width", width, depth)
    )
    sobol = Sobol.checked(seed, points)
    return Fluctuations(net, x, widths, whole_number("n_out", n_out), sobol, _last(net, x, widths))


def _generalised(net: Any, x: Any, width: Any, n_out: int, seed: int, points: int | None) -> Any:
    from nngpverify.limit.generalised.fluctuations import sampled_fluctuations

    x = net.inputs(x)
    if dense := net.fully_connected:
        return fluctuations(dense, x[:, 0], width=width, n_out=n_out, seed=seed, points=points)
    given = per_layer("width", width, net.depth)
    widths = tuple(whole_number("width", n, most=MAX_WIDTH) for n in given)
    n_out = whole_number("n_out", n_out)
    return sampled_fluctuations(net, x, widths, n_out, Sobol.checked(seed, points))


def _last(net: Network, x: Array, widths: tuple[int, ...], *copies: Any) -> LayerMoments:
    for number, moments in enumerate(layer_moments(net, x, widths, *copies), start=1):
        require_no_underflow(moments.kernel, number)
    return moments
