"""Networks built from a list of layers: convolutional, graph and others."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from nngpverify.limit.generalised.gram import gram_estimate
from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.architecture import Architecture, assemble
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.limits import whole_number

_OF_MLP = ("ntk", "nngp_expr", "ntk_expr", "source")


class Sequential(Architecture):
    """The parts of `nngpverify.layers` and activations, in order, with Gaussian parameters.

    `positions` is the shape of an input without its channels: (8, 8) for an image, a length for a
    sequence, or the nodes of a graph.

    >>> from nngpverify.layers import Conv, Dense, Flatten
    >>> net = Sequential([Conv(1, weight_var=2), "relu", Flatten(), Dense()], positions=2)
    >>> net.nngp([[0, 0], [1, 1]]).round(12).tolist()
    [[0.0, 0.0], [0.0, 1.0]]
    """

    def __init__(self, layers: Sequence[Any], *, positions: Any = ()) -> None:
        built = assemble(layers, positions)
        super().__init__(built.layers, built.positions)
        self._parts = tuple(layers)

    @overload
    def nngp(
        self, x: Any, x2: Any = None, *, return_error: Literal[False] = False, **options: Any
    ) -> Array: ...
    @overload
    def nngp(
        self, x: Any, x2: Any = None, *, return_error: Literal[True], **options: Any
    ) -> tuple[Array, Array]: ...
    def nngp(  # type: ignore[misc]
        self,
        x: Any,
        x2: Any = None,
        *,
        diagonal: bool = False,
        return_error: bool = False,
        seed: int = 0,
    ) -> Array | tuple[Array, Array]:
        """The covariance of the output at infinite width, between the inputs `x` and `x2`.

        If the output has P positions, row a P + p is position p of input a. `diagonal=True` gives
        only the variances. A vector-valued activation is integrated on points chosen by `seed`;
        `return_error=True` adds the standard error of each entry, which is 0 without one.
        """
        first, second = self.inputs(x), None if x2 is None or x2 is x else self.inputs(x2, "x2")
        seed = whole_number("seed", seed, least=0)
        if dense := self.fully_connected:
            rows = None if second is None else second[:, 0]
            kernel = gram_matrix(dense.layers, first[:, 0], rows, only_diagonal=diagonal)
            error = np.broadcast_to(0.0, kernel.shape)
        else:
            kernel, error = gram_estimate(self, first, second, diagonal, seed)
        return (kernel, error) if return_error else kernel

    def settings(self) -> dict[str, Any]:
        """The layers as text, and the positions."""
        return {"layers": list(map(repr, self._parts)), "positions": list(self.positions)}

    def __repr__(self) -> str:
        return f"Sequential({list(self._parts)}, positions={self.positions})"


def _refusal(name: str) -> Any:
    def refuse(self: Sequential, *_: Any, **__: Any) -> Any:
        raise InputError(f"{name} is for an MLP, and does not support a Sequential network.")

    return refuse


for _name in _OF_MLP:
    setattr(Sequential, _name, _refusal(_name))
