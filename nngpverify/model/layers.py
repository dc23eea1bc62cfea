"""A network as a frozen tuple of layers: one description for the limit and the finite network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nngpverify.model.activation import Activation, as_activation
from nngpverify.model.distributions import as_law
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.laws import GAUSSIAN, Law
from nngpverify.model.limits import MAX_DEPTH, whole_number


@dataclass(frozen=True)
class Dense:
    """z -> W s(z) + b, with Var W = weight_var / fan-in. The first layer has no activation."""

    activation: Activation | None
    weight_var: float
    bias_var: float
    weights: Law = GAUSSIAN
    biases: Law = GAUSSIAN

    @property
    def positions(self) -> int:
        """The values that a neuron carries for each input. `architecture.Layer` may have more."""
        return 1

    @property
    def is_gaussian(self) -> bool:
        """Whether z is Gaussian, given the layer before."""
        return (self.weights.is_gaussian or not self.weight_var) and (
            self.biases.is_gaussian or not self.bias_var
        )

    def spread(self, features: Any) -> Any:
        """What the weights multiply, from s(z) or x as (networks, points, channels)."""
        return features

    def products(self, features: Any) -> Any:
        """The Gram matrices of `spread`, over the fan-in, times weight_var."""
        products = features @ features.mT
        products *= self.weight_var / features.shape[-1]
        return products

    def fan_in(self, neurons: int) -> int:
        return neurons

    def offsets(self, points: int) -> Any:
        """The share of a neuron's bias that each point gets, as a column."""
        return np.ones((1, 1))


@dataclass(frozen=True)
class Network:
    """`layers[l]` makes the pre-activations z^(l+1), so there are depth + 1 of them."""

    layers: tuple[Dense, ...]

    @property
    def depth(self) -> int:
        return len(self.layers) - 1

    @property
    def activations(self) -> tuple[Activation, ...]:
        return tuple(layer.activation for layer in self.layers if layer.activation is not None)


def dense_layers(
    depth: Any,
    activation: Any,
    weight_var: Any,
    bias_var: Any,
    weights: Any = "gaussian",
    biases: Any = "gaussian",
) -> tuple[Dense, ...]:
    """The layers of a fully connected network, from one value or one per layer of each setting."""
    depth = whole_number("depth", depth, least=0, most=MAX_DEPTH)
    activations = [
        as_activation(value).require_values()
        for value in per_layer("activation", activation, depth)
    ]
    return tuple(
        map(
            Dense,
            [None, *activations],
            [
                checked_variance("weight_var", v)
                for v in per_layer("weight_var", weight_var, depth + 1)
            ],
            [checked_variance("bias_var", v) for v in per_layer("bias_var", bias_var, depth + 1)],
            _laws("weights", weights, depth + 1),
            _laws("biases", biases, depth + 1),
        )
    )


def per_layer(name: str, value: Any, count: int) -> list[Any]:
    """One value for all layers, or a list with one for each."""
    is_list = isinstance(value, Sequence) and not isinstance(value, str)
    if not (is_list or (isinstance(value, np.ndarray) and value.ndim)):
        return [value] * count
    if len(value) != count:
        raise InputError(
            f"{name} has {len(value)} entries, but this network needs {count}, or a single value."
        )
    return list(value)


def is_generalised(net: object) -> bool:
    """Whether it is an `Architecture`, without importing that and SciPy's sparse matrices."""
    return hasattr(net, "fully_connected") and not isinstance(net, type)


def require_network(net: object) -> Network:
    if is_generalised(net):
        raise InputError(
            "This is for an MLP, and does not support a Sequential network. Those work with nngp, "
            "simulate, fluctuations, verify and posterior."
        )
    if not isinstance(net, Network):
        raise InputError(
            f"Expected a network, such as MLP(depth=3, activation='relu'); got {quoted(net)}."
        )
    return net


def checked_variance(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number, 0 or more; got {quoted(value)}.")
    return float(value)


def _laws(name: str, value: Any, count: int) -> list[Law]:
    given = per_layer(name, value, count)
    distinct = {id(entry): entry for entry in given}  # SciPy is slow to give moments
    laws = {key: as_law(entry, name) for key, entry in distinct.items()}
    return [laws[id(entry)] for entry in given]
