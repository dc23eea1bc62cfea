"""The predicted W_2 between a network's output and its limit: the constant in Trevisan's bound.

The output's density is (1 + B:d^2 / 2 + k3:d^3 / 6 + C:d^4 / 8 + k4:d^4 / 24) applied to that
of N(0, K), with k3 and k4 the cumulants that non-Gaussian output weights add. Each term is a sum
of Hermite polynomials e_alpha He_alpha along K's eigenvectors, and linearised transport gives

    W_2^2 = sum_alpha e_alpha^2 alpha! / sum_i (alpha_i / lambda_i)
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from nngpverify.limit.fluctuations.maps import rotated
from nngpverify.limit.fluctuations.pairs import unpack
from nngpverify.limit.fluctuations.validity import Onset
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate

# A direction adds in proportion to its eigenvalue, while its rounding grows as the inverse cube.
_SLIGHT = 1e-6


class Expansion(NamedTuple):
    """The terms of the density. Tensors are packed, with their replicates along axis 0."""

    kernel: Array
    shift: Array  # B, of order 1/n
    covariances: Array  # C, of order 1/n
    fourth: Array | None = None  # k4, of order 1/n
    skew_shift: Array | None = None  # B, of order 1/sqrt(n)
    third: Array | None = None  # k3, of order 1/sqrt(n)


@dataclass(frozen=True)
class Distance:
    """W_2^2 = a / t + b / t^1.5 + c / t^2, once every width is multiplied by t."""

    coefficients: Array  # (a, b, c) for each replicate
    onset: Onset = Onset()  # noqa: RUF009 - immutable

    def at(self, stretch: float = 1.0) -> Estimate:
        self.onset.require(stretch)
        squares = self.coefficients @ stretch ** -np.array([1, 1.5, 2])
        value = math.sqrt(max(squares.mean(), 0))
        if len(squares) == 1 or not value:
            return Estimate(value, _SLIGHT * value, "estimate")
        return Estimate(
            value, squares.std(ddof=1) / len(squares) ** 0.5 / 2 / value, "standard error"
        )


class PredictsDistance(ABC):
    @property
    @abstractmethod
    def distance(self) -> Distance: ...

    @property
    def w2(self) -> float:
        """The predicted W_2 between the `n_out` outputs on all inputs and their limit."""
        return float(self.distance.at().value)

    @property
    def w2_error(self) -> float:
        return float(self.distance.at().error)


def predicted_distance(terms: Expansion, n_out: int) -> Distance:
    values, vectors = np.linalg.eigh(terms.kernel)
    kept = values > _SLIGHT * values[-1]
    if not kept.any():
        return Distance(np.zeros((1, 3)))
    whitening, inverses = vectors[:, kept] / np.sqrt(values[kept]), 1 / values[kept]
    # Over all index tuples of a symmetric tensor, k! stands for alpha! and the multiplicities.
    costs = {k: math.factorial(k) / reduce(np.add.outer, [inverses] * k) for k in (2, 3, 4)}
    shift = rotated(terms.shift, whitening) / 2
    skew = 0 * shift if terms.skew_shift is None else rotated(terms.skew_shift, whitening) / 2
    fixed = [np.sum(costs[2] * p) for p in (skew * skew, 2 * skew * shift, shift * shift)]

    def coefficients(parts: Sequence[Array | None]) -> Array:
        covariance, fourth, third = parts
        assert covariance is not None
        c = rotated(unpack(covariance, 0, 1), whitening)
        own = (c + c.transpose(0, 2, 1, 3) + c.transpose(0, 3, 2, 1)) / 24
        if fourth is not None:
            own += rotated(unpack(fourth, 0, 1), whitening) / 24
        # Two outputs share S, which gives the terms C_abcd He_ab(y) He_cd(y') / 4.
        quartic = np.sum(costs[4] * (own * own + (n_out - 1) / 192 * c * c))
        cubic = 0 if third is None else np.sum(costs[3] * rotated(unpack(third, 0), whitening) ** 2)
        return np.asarray(n_out * (np.array(fixed) + np.array([cubic / 36, 0, quartic])))

    tensors = terms.covariances, terms.fourth, terms.third
    count = max(len(t) for t in tensors if t is not None)
    of_mean = coefficients([None if t is None else t.mean(axis=0) for t in tensors])
    if count == 1:
        return Distance(of_mean[None])
    each = np.array(
        [
            coefficients([None if t is None else t[r % len(t)] for t in tensors])
            for r in range(count)
        ]
    )
    # Noise inflates a sum of squares, and that of one replicate `count` times as much.
    unbiased = of_mean - (each.mean(axis=0) - of_mean) / (count - 1)
    return Distance(each - each.mean(axis=0) + unbiased)
