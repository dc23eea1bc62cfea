"""Activations that read several pre-activations at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.limits import whole_number

MAX_PIECES = 64


@dataclass(frozen=True, repr=False)
class VectorActivation:
    """A neuron with `pieces` pre-activations, each with its own weights and bias.

    `function` maps an array (count, pieces) to (count,) or (count, outputs), row by row.
    """

    function: Callable[[Array], Any]
    pieces: int

    def __post_init__(self) -> None:
        whole_number("pieces", self.pieces, most=MAX_PIECES)
        if not callable(self.function):
            raise InputError(f"VectorActivation needs a function; got {quoted(self.function)}.")
        probe = np.random.default_rng(0).standard_normal((MAX_PIECES + 3, self.pieces))
        whole, part = self(probe), self(probe[1:3])
        if whole.shape[1] != part.shape[1] or not np.allclose(whole[1:3], part, equal_nan=True):
            raise InputError(
                f"The activation {self.name} is random, or mixes the rows of its argument. Each "
                "row is one neuron: reduce along axis=-1."
            )

    @property
    def name(self) -> str:
        return " ".join(getattr(self.function, "__name__", "callable").split())

    @property
    def outputs(self) -> int:
        return self(np.ones((1, self.pieces))).size

    def __call__(self, z: Array) -> Array:
        """From (..., neurons * pieces) to (..., neurons * outputs)."""
        rows = np.array(z, dtype=np.float64).reshape(-1, self.pieces)  # it may work in place
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.function(rows)).astype(np.float64, casting="same_kind")
            if values.ndim not in (1, 2) or len(values) != len(rows) or not values.size:
                raise ValueError(f"it returned shape {values.shape} for {rows.shape}")
        except Exception as error:
            raise InputError(
                f"The activation {self.name} failed with {quoted(error, 120)}. It must map an "
                f"array (count, {self.pieces}) to real numbers (count,) or (count, outputs)."
            ) from error
        return values.reshape(*z.shape[:-1], -1)

    def __repr__(self) -> str:
        return f"VectorActivation({self.name}, pieces={self.pieces})"


class Maxout(VectorActivation):
    """The largest of a neuron's `pieces` pre-activations."""

    def __init__(self, pieces: int = 2) -> None:
        super().__init__(maxout, pieces)

    def __repr__(self) -> str:
        return f"Maxout(pieces={self.pieces})"


def maxout(z: Array) -> Any:
    return reduce(np.maximum, z.T)  # far faster than a reduction along the short axis
