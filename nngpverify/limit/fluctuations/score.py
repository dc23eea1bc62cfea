"""The delta method for a vector function, by the score form of Trevisan's Lemma 3.2."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from nngpverify.limit.fluctuations.maps import MomentMap, outer, require_tensor, rotated
from nngpverify.limit.fluctuations.pairs import pack, pairs
from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.model.arrays import Array, real_array
from nngpverify.model.errors import InputError, quoted

_INVERTIBLE = 1e-12


class VectorMap(MomentMap):
    """Any h from R^m to R^k, on arrays with one point in each row. h is never differentiated:

    DM_h[H] = E[h h^T (Z^T K^-1 H K^-1 Z - tr(K^-1 H))] / 2
    """

    def __init__(self, h: Any, kernel: Array, sobol: Sobol) -> None:
        super().__init__(kernel, sobol)
        if not callable(h):
            raise InputError(f"With vector=True, h must be a Python function; got {quoted(h)}.")
        self.h = h
        require_tensor(len(kernel))

    @cached_property
    def means(self) -> Array:
        return self._sampled_means()

    @cached_property
    def jacobians(self) -> Array:
        whitening, (a, b) = self._whitening(), pairs(len(self.kernel))
        inverse = pack(whitening @ whitening.T)
        share = np.where(a == b, 0.5, 1.0)
        return self._scored(lambda y: share * (outer(y @ whitening.T) - inverse))

    def second_orders(self, covariance: Array) -> Array:
        """E[h h^T C : He_4(y)] / 8, with C and y in standard coordinates."""
        size = len(self.kernel)
        c = rotated(covariance, self._whitening())
        traced = np.einsum("abad->bd", c).ravel()

        def score(y: Array) -> Array:
            u = (y[:, :, None] * y[:, None, :] - np.eye(size)).reshape(len(y), -1)
            hermite = ((u @ c.reshape(size**2, -1)) * u).sum(axis=1) - 4 * u @ traced
            return np.asarray((hermite - 2 * np.einsum("abab", c))[:, None] / 8)

        return self._scored(score)[..., 0]

    def samples(self, replicate: int) -> Iterable[tuple[Array, Array]]:
        return ((self._values(z), weights) for _, z, weights in self._normals(replicate))

    def _scored(self, score: Callable[[Array], Array]) -> Array:
        """E[h h^T score(y)]. A score has mean 0, so h h^T may be centred."""
        centre = self._centre()

        def moment(y: Array, z: Array, weights: Array) -> Any:
            return (outer(self._values(z)) - centre).T @ (score(y) * weights[:, None])

        return self._integrated(moment, self._normals)

    def _whitening(self) -> Array:
        values, vectors = self._axes
        if not values[-1] > _INVERTIBLE * values[0]:
            raise InputError(
                f"The score form of DM_h needs an invertible K, and its eigenvalues run from "
                f"{values[-1]:.3g} to {values[0]:.3g}. Drop the rows that `degeneracy` names."
            )
        return vectors / np.sqrt(values)

    def _values(self, z: Array) -> Array:
        values = real_array(self.h(z), "h(z)")
        if values.ndim not in (1, 2) or len(values) != len(z) or not values.size:
            raise InputError(
                f"h must map an array of shape (points, {z.shape[1]}) to one of shape "
                f"(points, k); for {z.shape} it gave {values.shape}."
            )
        return values.reshape(len(z), -1)
