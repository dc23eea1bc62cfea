"""Trevisan's generalised architecture (2023, section 2.4.2). Each neuron carries positions, and

    z'_i = sqrt(Cw / (n B)) sum_j sum_b W_ijb P_b s(z_j) + sqrt(Cb) b_i o

for B linear maps P_b on them. o is 1 at every position, unless pooling follows the weights.
A fully connected layer is the case of one position and no maps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nngpverify.model import parts
from nngpverify.model.activation import as_activation
from nngpverify.model.arrays import Array, input_rows, real_array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Dense, Network
from nngpverify.model.limits import MAX_DEPTH
from nngpverify.model.maps import Maps, flattening
from nngpverify.model.vector import VectorActivation

MAX_POSITIONS = 2**20
_FIXED = parts.AvgPool | parts.GlobalAvgPool | parts.Aggregate


@dataclass(frozen=True)
class Layer(Dense):
    """The P_b are the products of one map from each of `steps`, applied in order."""

    activation: Any  # an Activation, a VectorActivation, or None in the first layer
    steps: tuple[Maps, ...] = ()
    offset: tuple[float, ...] = (1.0,)  # o

    @property
    def positions(self) -> int:
        return len(self.offset)

    @property
    def taps(self) -> int:
        """B."""
        return math.prod(step.count for step in self.steps)

    def mapped(self, values: Array) -> Array:
        """Every P_b side by side: (inputs, positions, B channels), from the positions before."""
        for step in self.steps:
            values = step(values)
        return values

    def spread(self, features: Array) -> Array:
        if not self.steps:
            return features
        before = self.steps[0].stack.shape[1]
        mapped = self.mapped(features.reshape(-1, before, features.shape[-1]))
        return mapped.reshape(len(features), -1, mapped.shape[-1])

    def products(self, features: Array) -> Any:
        _, points, channels = features.shape
        # With many channels, mapping their Gram matrix is cheaper. Signed maps could round its
        # diagonal below zero.
        if self.taps == 1 or channels < 2 * points or any(s.is_signed for s in self.steps):
            return super().products(self.spread(features))
        total = self.spread(super().products(features)) @ self.spread(np.eye(points)[None]).mT
        return (total + total.mT) / (2 * self.taps)

    def fan_in(self, neurons: int) -> int:
        return neurons * self.taps * getattr(self.activation, "outputs", 1)

    def offsets(self, points: int) -> Array:
        return np.tile(self.offset, points // self.positions)[:, None]


@dataclass(frozen=True)
class Architecture:
    """`layers[l]` makes z^(l+1), from inputs that have channels at each of `positions`."""

    layers: tuple[Layer, ...]
    positions: tuple[int, ...]

    @property
    def depth(self) -> int:
        return len(self.layers) - 1

    @property
    def activations(self) -> tuple[Any, ...]:
        return tuple(layer.activation for layer in self.layers[1:])

    @property
    def is_sampled(self) -> bool:
        """Whether its kernel needs quasi-Monte Carlo."""
        return any(isinstance(s, VectorActivation) for s in self.activations)

    @property
    def fully_connected(self) -> Network | None:
        """The same network without positions, if it has no use for them."""
        if self.is_sampled or any(layer.steps or layer.positions > 1 for layer in self.layers):
            return None
        return Network(tuple(Dense(n.activation, n.weight_var, n.bias_var) for n in self.layers))

    def inputs(self, x: Any, name: str = "x") -> Array:
        """A user's inputs as (inputs, positions, channels)."""
        array, count = real_array(x, name), math.prod(self.positions)
        if array.ndim <= 2:
            fits = input_rows(array, name).shape[1] % count == 0
        else:
            fits = bool(self.positions) and self.positions in (array.shape[1:], array.shape[1:-1])
        if not (fits and array.size):
            axes = ", ".join(["inputs", *map(str, self.positions), "channels"])
            raise InputError(
                f"{name} has shape {array.shape}, and a network with positions={self.positions} "
                f"needs ({axes}), or each input flattened into a row in that order."
            )
        return np.ascontiguousarray(array).reshape(len(array), count, -1)


def only_for_mlp(name: str) -> Any:
    """A method that refuses."""

    def refuse(*_: Any, **__: Any) -> None:
        raise InputError(f"{name} is for an MLP, and does not support a Sequential network.")

    return refuse


def assemble(listed: Any, positions: Any) -> Architecture:
    """Group a user's parts into layers: an activation, then all that is linear until the next."""
    if not isinstance(listed, Sequence) or isinstance(listed, str) or len(listed) > MAX_DEPTH:
        raise InputError(
            f"Sequential needs a list of up to {MAX_DEPTH:,} layers, such as "
            f"[Dense(), 'relu', Dense()]; got {quoted(listed)}."
        )
    shape = parts.sides("positions", positions)
    if math.prod(shape) > MAX_POSITIONS:
        raise InputError(f"An input is limited to {MAX_POSITIONS:,} positions; got {shape}.")
    assembly = _Assembly(shape)
    for index, part in enumerate(listed):
        try:
            assembly.add(part)
        except InputError as error:
            raise InputError(f"In layers[{index}], {quoted(part)}: {error}") from None
    if not assembly.layers or assembly.activation is not None or assembly.flattened:
        raise InputError(
            "The output is Gaussian only after weights. End the list with Dense or Conv, which "
            "pooling or Aggregate may follow."
        )
    return Architecture(tuple(assembly.layers), shape)


class _Assembly:
    """The finished layers, and the parts that wait for the next weights."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.layers: list[Layer] = []
        self.activation: Any = None
        self.steps: list[Maps] = []
        self.flattened = False

    def add(self, part: Any) -> None:
        if isinstance(part, parts.Dense | parts.Conv):
            self._add_weights(part)
        elif isinstance(part, parts.Flatten):
            self._add_step(flattening(math.prod(self.shape)), ())
            self.flattened = True
        elif isinstance(part, _FIXED):
            self._add_fixed(*part.on(self.shape))
        elif isinstance(part, type):
            raise InputError(f"That is a class. Call it: {part.__name__}(...).")
        elif not self.layers or self.activation is not None:
            raise InputError(
                "An activation needs Dense or Conv before it. Apply a first one to the inputs "
                "yourself, and write two in a row as one formula."
            )
        elif isinstance(part, VectorActivation):
            self.activation = part
        else:
            self.activation = as_activation(part).require_values()

    def _add_step(self, maps: Maps, shape: tuple[int, ...]) -> None:
        if math.prod(self.shape) > 1 or not (maps.stack.shape == (1, 1) and maps.stack.sum() == 1):
            self.steps.append(maps)
        self.shape = shape

    def _add_fixed(self, maps: Maps, shape: tuple[int, ...]) -> None:
        if self.flattened:
            raise InputError("Flatten has left no positions. Put this before it.")
        self._add_step(maps, shape)
        if self.layers and self.activation is None and self.steps:  # it acts on the bias too
            last = self.layers.pop()
            offset = tuple((maps.stack @ np.array(last.offset)).tolist())
            self.layers.append(replace(last, steps=(*last.steps, self.steps.pop()), offset=offset))

    def _add_weights(self, part: parts.Dense | parts.Conv) -> None:
        if isinstance(part, parts.Conv):
            self._add_step(*part.on(self.shape))
        if self.layers and self.activation is None:
            self.activation = as_activation("identity")
        variances = float(part.weight_var), float(part.bias_var)
        offset = (1.0,) * math.prod(self.shape)
        self.layers.append(
            Layer(self.activation, *variances, steps=tuple(self.steps), offset=offset)
        )
        self.activation, self.steps, self.flattened = None, [], False
