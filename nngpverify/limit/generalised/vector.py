"""The kernel of a vector-valued activation h, by randomised quasi-Monte Carlo.

T = E[h(u) . h(v)] / outputs, where the pieces (u_k, v_k) are independent pairs with one
covariance. It is estimated as sqrt(T_11 T_22) times the sample's own correlation, which keeps
|T| <= sqrt(T_11 T_22) and has no noise between equal points.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.vector import VectorActivation

REPLICATES = 16
_POINTS, _POINTS_IN_A_TABLE = 2**12, 2**15  # in a replicate
_FEW_PIECES = 8  # with more, a table's points would fill the cache of kernels
_DEGREE = 24  # of the table in the angle
_NUMBERS = 2**17


class VectorKernel:
    """One replicate: the spread between replicates gives the standard error."""

    def __init__(self, h: VectorActivation, seed: int, replicate: int) -> None:
        from scipy.special import ndtri
        from scipy.stats import qmc

        self._h, self._degree = h, _homogeneity(h)
        count = _POINTS if self._degree is None or h.pieces > _FEW_PIECES else _POINTS_IN_A_TABLE
        rng = np.random.default_rng((seed, replicate))
        cube = qmc.Sobol(2 * h.pieces, bits=30, seed=rng).random(count) + 2.0**-31
        # With a variance above 1, the points' weights vanish at the faces of the cube.
        wider = 1 + 0.5 / max(h.pieces, 2)
        normal = ndtri(cube)
        weights = np.exp(-(wider - 1) / 2 * np.square(normal).sum(axis=1))
        self._weights = weights / weights.sum()
        self._common, self._apart = np.split(math.sqrt(wider) * normal, 2, axis=1)

    def second_moment(self, variances: Array) -> Array:
        """T between a point and itself."""
        if self._degree is not None:
            unit = self._squares(np.ones(1))[0]
            return np.asarray(unit * variances**self._degree)
        distinct, places = np.unique(variances, return_inverse=True)
        return self._in_batches(self._squares, distinct)[places]

    def correlation(self, side: Array, gap: Array, var1: Array, var2: Array) -> Array:
        """T / sqrt(T_11 T_22) at rho = side (1 - gap)."""
        half = np.arcsin(np.sqrt(gap / 2))
        half = np.where(side > 0, half, math.pi / 2 - half)  # half the angle between u and v
        if self._degree is not None:
            return np.asarray(np.clip(1 - half * self._table(half), -1, 1))
        # The larger variance goes first, so that T(a, b) = T(b, a) to the bit.
        point = np.broadcast_arrays(half, np.maximum(var1, var2), np.minimum(var1, var2))
        found = self._in_batches(self._correlations, *(part.ravel() for part in point))
        return found.reshape(point[0].shape)

    @cached_property
    def _table(self) -> np.polynomial.Chebyshev:
        """(1 - correlation) / half the angle. For a homogeneous h, nothing else enters."""

        def slope(half: Array) -> Array:
            ones = np.ones_like(half)
            return (1 - self._in_batches(self._correlations, half, ones, ones)) / half

        return np.polynomial.Chebyshev.interpolate(slope, _DEGREE, domain=(0, math.pi / 2))

    def _squares(self, variances: Array) -> Array:
        values = self._values(np.sqrt(variances)[:, None, None] * self._common)
        return self._mean(values, values)

    def _correlations(self, half: Array, var1: Array, var2: Array) -> Array:
        common = np.cos(half)[:, None, None] * self._common
        apart = np.sin(half)[:, None, None] * self._apart
        u = self._values(np.sqrt(var1)[:, None, None] * (common + apart))
        v = self._values(np.sqrt(var2)[:, None, None] * (common - apart))
        scale = np.sqrt(self._mean(u, u)) * np.sqrt(self._mean(v, v))
        return self._mean(u, v) / np.where(scale > 0, scale, 1.0)

    def _values(self, points: Array) -> Array:
        values = self._h(points)
        if not np.isfinite(values).all():
            raise InputError(
                f"The activation {self._h.name} is not finite on pre-activations of size up to "
                f"{np.abs(points).max():.3g}. Mend it, or lower weight_var."
            )
        return values

    def _mean(self, u: Array, v: Array) -> Array:
        return np.asarray(np.einsum("eso,eso,s->e", u, v, self._weights) / u.shape[-1])

    def _in_batches(self, work: Callable[..., Array], *columns: Array) -> Array:
        step = max(_NUMBERS // self._common.size, 1)
        starts = range(0, len(columns[0]), step)
        return np.concatenate([work(*(c[i : i + step] for c in columns)) for i in starts])


@lru_cache(maxsize=4 * REPLICATES)
def vector_kernel(h: VectorActivation, seed: int, replicate: int) -> VectorKernel:
    return VectorKernel(h, seed, replicate)


def is_tabulated(h: VectorActivation) -> bool:
    return _homogeneity(h) is not None


@lru_cache(maxsize=64)
def _homogeneity(h: VectorActivation) -> int | None:
    """n, if h(t z) = t^n h(z) on probes over 60 orders of magnitude and at 0, as for maxout."""
    z = np.random.default_rng(0).standard_normal((1024, h.pieces))
    scales = np.append(np.geomspace(1e-30, 1e30, len(z) - 1), 0.0)[:, None]
    unit, scaled = h(z), h(scales * z)
    for degree in (1, 2, 3):
        if (np.abs(scaled - scales**degree * unit) <= 1e-13 * scales**degree).all():
            return degree
    return None
