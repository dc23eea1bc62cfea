"""A network, its training data and its test inputs, checked once."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array, input_rows, real_array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import is_generalised, require_network


@dataclass(frozen=True, eq=False)
class Problem:
    """The arrays are copies, since parts of a posterior are computed after the call returns."""

    net: Any
    x_train: Array
    y_train: Array  # as given: a vector, or one column for each output
    x_test: Array
    noise_var: float

    @classmethod
    def of(cls, net: Any, x_train: Any, y_train: Any, x_test: Any, noise_var: Any) -> "Problem":
        if not is_generalised(net):
            require_network(net)
        if (positions := net.layers[-1].positions) > 1:
            raise InputError(
                f"A posterior needs one output for each input, and this network has {positions} "
                "positions. End it with Flatten or GlobalAvgPool, and Dense."
            )
        is_number = isinstance(noise_var, Real) and not isinstance(noise_var, bool)
        if not (is_number and 0 <= noise_var < math.inf):
            raise InputError(
                f"noise_var must be one finite number, 0 or more; got {quoted(noise_var)}."
            )
        train, test = _inputs(x_train, "x_train"), _inputs(x_test, "x_test")
        if train.shape[1:] != test.shape[1:]:
            raise InputError(
                f"x_train has shape {train.shape} and x_test has {test.shape}. Their inputs need "
                "the same features."
            )
        y = real_array(y_train, "y_train").copy()
        if y.ndim not in (1, 2) or len(y) != len(train) or not y.size:
            raise InputError(
                f"y_train has shape {y.shape}. For {len(train)} training inputs it must be "
                f"({len(train)},), or ({len(train)}, outputs)."
            )
        return cls(net, train, y, test, float(noise_var))

    @property
    def targets(self) -> Array:
        """One column for each output."""
        return self.y_train.reshape(len(self.y_train), -1)

    @property
    def inputs(self) -> Array:
        """The training inputs, then the test inputs."""
        return np.concatenate([self.x_train, self.x_test])

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one prediction on the test set."""
        return (len(self.x_test), *self.y_train.shape[1:])

    def prior_variance(self, x: Array) -> Array:
        return np.asarray(self.net.nngp(x, diagonal=True))

    def require_gaussian_limit(self) -> None:
        last = self.net.layers[-1]
        if not last.is_gaussian and (
            self.net.depth == 0 or (last.bias_var and not last.biases.is_gaussian)
        ):
            raise InputError(
                f"The output layer has {last.weights} weights and {last.biases} biases, so this "
                "network's limit is not a Gaussian process. Make that layer Gaussian."
            )

    def require_gaussian_layers(self) -> None:
        for number, layer in enumerate(self.net.layers, start=1):
            if not layer.is_gaussian:
                raise InputError(
                    f"The finite posterior needs Gaussian weights and biases; layer {number} has "
                    f"{layer.weights} weights and {layer.biases} biases. Make them Gaussian, or "
                    "leave out the width."
                )


def _inputs(values: Any, name: str) -> Array:
    """Images and sequences keep their axes: the network checks those."""
    array = real_array(values, name)
    return (array if array.ndim > 2 and array.size else input_rows(array, name)).copy()
