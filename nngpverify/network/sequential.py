"""Networks built from a list of layers: convolutional, graph and others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nngpverify.limit.generalised.gram import gram_estimate
from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.architecture import Architecture, assemble, only_for_mlp
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.model.limits import whole_number


class Sequential(Architecture):
    """The parts of `nngpverify.layers` and activations, in order, with Gaussian parameters.

    `positions` is the shape of an input without its channels: (8, 8) for an image, a length for a
    sequence, or the nodes of a graph.

    >>> from nngpverify.layers import Conv, Dense, Flatten
    >>> net = Sequential([Conv(1, weight_var=2), "relu", Flatten(), Dense()], positions=2)
    >>> net.nngp([[0, 0], [1, 1]]).round(12).tolist()
    [[0.0, 0.0], [0.0, 1.0]]
    """

    ntk, source = only_for_mlp("ntk"), only_for_mlp("source")
    nngp_expr, ntk_expr = only_for_mlp("nngp_expr"), only_for_mlp("ntk_expr")

    def __init__(self, layers: Sequence[Any], *, positions: Any = ()) -> None:
        built = assemble(layers, positions)
        super().__init__(built.layers, built.positions)
        self._parts = tuple(layers)

    def nngp(self, x: Any, x2: Any = None, *, diagonal: bool = False) -> Array:
        """The covariance of the output at infinite width, between the inputs `x` and `x2`.

        If the output has P positions, row a P + p is position p of input a. `diagonal=True` gives
        only the variances.
        """
        kernel: Array = self.nngp_estimate(x, x2, diagonal=diagonal).value
        return kernel

    def nngp_estimate(
        self, x: Any, x2: Any = None, *, diagonal: bool = False, seed: int = 0
    ) -> Estimate:
        """`nngp` with the standard error of each entry.

        A vector-valued activation is integrated on points chosen by `seed`. Without one, nothing
        is sampled and the error is 0.
        """
        first, second = self.inputs(x), None if x2 is None or x2 is x else self.inputs(x2, "x2")
        seed = whole_number("seed", seed, least=0)
        if dense := self.fully_connected:
            rows = None if second is None else second[:, 0]
            kernel = gram_matrix(dense.layers, first[:, 0], rows, only_diagonal=diagonal)
            return Estimate(kernel, np.broadcast_to(0.0, kernel.shape), "standard error")
        return Estimate(*gram_estimate(self, first, second, diagonal, seed), "standard error")

    def settings(self) -> dict[str, Any]:
        """The layers as text, and the positions."""
        return {"layers": list(map(repr, self._parts)), "positions": list(self.positions)}

    def __repr__(self) -> str:
        return f"Sequential({list(self._parts)}, positions={self.positions})"
