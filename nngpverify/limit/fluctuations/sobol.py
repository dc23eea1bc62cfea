"""Randomised quasi-Monte Carlo. Independent replicates of a result give its standard error."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.limits import whole_number

REPLICATES = 16
_BLOCK = 2048
_BITS = 30
_MOST_POINTS = 2**30


@dataclass(frozen=True)
class Sobol:
    """`points` is the total over all replicates; None leaves it to the size of the problem."""

    seed: tuple[int, ...] = (0,)
    points: int | None = None

    @classmethod
    def checked(cls, seed: Any, points: Any) -> "Sobol":
        if points is not None:
            points = whole_number("points", points, least=256, most=_MOST_POINTS)
        return cls((whole_number("seed", seed, least=0),), points)

    def stream(self, number: int) -> "Sobol":
        """Points that are independent of these."""
        return Sobol((*self.seed, number), self.points)

    def each(self, inputs: int) -> int:
        """The points in a replicate, a power of two. The work for a point grows as inputs^4."""
        total = self.points or 2 ** (19 if inputs <= 6 else 17 if inputs <= 16 else 16)
        return 1 << (-(-total // REPLICATES) - 1).bit_length()

    def uniform(self, dimension: int, count: int, replicate: int) -> Iterator[Array]:
        """Blocks of points strictly inside the unit cube."""
        from scipy.stats import qmc

        rng = np.random.default_rng((*self.seed, replicate))
        sequence = qmc.Sobol(dimension, bits=_BITS, seed=rng)
        for _ in range(0, count, _BLOCK):
            yield sequence.random(min(count, _BLOCK)) + 2.0 ** -(_BITS + 1)

    def normal(self, variances: Array, count: int, replicate: int) -> Iterator[tuple[Array, Array]]:
        """Blocks of points and weights for the standard normal, drawn with these variances.

        Variances above 1 make the weighted integrand vanish at the faces of the cube, where a
        growing one would be singular and spoil the rate.
        """
        from scipy.special import ndtri

        for block in self.uniform(len(variances), count, replicate):
            g = ndtri(block)
            logs = (np.log(variances).sum() - np.square(g) @ (variances - 1)) / 2
            yield g * np.sqrt(variances), np.exp(logs) / count


def mean_and_error(replicates: Array) -> tuple[Array, Array]:
    """Along axis 0. A single replicate is a value that was not sampled, and has no error."""
    if len(replicates) == 1:
        return replicates[0], np.zeros_like(replicates[0])
    return replicates.mean(axis=0), replicates.std(axis=0, ddof=1) / np.sqrt(len(replicates))
