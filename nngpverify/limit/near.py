"""The angle between the activations of two nearly parallel inputs, without a subtraction.

A layer finds 1 - r from T, with an error of 1e-16. That is all the NNGP kernel needs. But a kink in
a later layer gives the NTK a term in sqrt(1 - r), which would turn that error into 1e-8.

For u - v of small size d, E (s(u) - s(v))^2 is E[s'^2 (u - v)^2], less a share of order d^3 for
the pairs that straddle a kink. Written symmetrically in the two inputs, its error is of order d^4.
"""

import numpy as np

from nngpverify.codegen.helpers import through_dense
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array

_REACH = 3e-4  # of d, where the two errors meet


class NearParallel:
    """One layer. `rows` is its part of a Stage's, and `slopes` is E s'^2 for each input."""

    def __init__(self, activation: Activation, rows: Array, slopes: Array) -> None:
        self._rows, self._slopes, self._kinks = rows, slopes, slope_jumps(activation)
        # What matters is the shape of s where these inputs can reach.
        probes = np.sqrt(rows[0].max()) * 12 * 0.8 ** np.arange(100)
        right, left = values = activation(np.outer([1, -1], probes))
        self._parity = next((sign for sign in (1, -1) if _same(left, sign * right)), 0)
        self._is_homogeneous = any(
            _same(values, values[:, :1] * (probes / probes[0]) ** degree) for degree in (1, 2, 3)
        )

    def refine(self, before: Array, after: Array, top: int, left: int) -> None:
        """Recompute the signed gaps `after` wherever those `before` the layer were small."""
        i, j = np.nonzero(np.abs(before) < _REACH**2 / 2)
        if not i.size:
            return
        gaps, a, b = before[i, j], top + i, left + j
        sign = np.where(np.signbit(gaps), self._parity, 1)  # of r, if it is near +-1
        with np.errstate(all="ignore"):
            distance = self._distance(np.abs(gaps), a, b)
            ends = np.where(sign > 0, [distance, 2 - distance], [2 - distance, distance])
            exact = through_dense(*ends, *self._rows[2:4, a], *self._rows[2:4, b])
        # An activation that oscillates or grows fast can make d large in its own terms.
        after[i, j] = np.where((sign != 0) & (distance < 4 * _REACH**2), exact, after[i, j])

    def _distance(self, gap: Array, a: np.ndarray, b: np.ndarray) -> Array:
        """1 - r, or NaN where the variances are too far apart."""
        from scipy.special import erf

        (var1, norm1), (var2, norm2) = self._rows[:2, a], self._rows[:2, b]
        stretch, lengths = (var1 - var2) / (var1 + var2), (norm1 - norm2) ** 2 / (norm1 * norm2)
        if self._is_homogeneous:  # then lengths play no part
            stretch = lengths = np.zeros_like(gap)
        scale = np.sqrt(var1) * np.sqrt(var2)
        # E[u^2 s'^2] is var (A + sd dA/dsd), for A = E s'^2.
        squared = (2 * gap + stretch**2) * np.sqrt(self._slopes[a]) * np.sqrt(self._slopes[b])
        squared += stretch * (self._slopes[a] - self._slopes[b])
        for point, jump in self._kinks:
            z = point / np.sqrt(scale)
            mean, sd = np.abs(stretch * z), np.sqrt(2 * gap) + 1e-150
            cubed = (mean**3 + 3 * mean * sd**2) * erf(mean / sd / 2**0.5)
            cubed += 2 * sd * (mean**2 + 2 * sd**2) * _density(mean / sd)
            squared -= jump**2 * _density(z) * cubed / 6
        distance = np.maximum(squared * scale * norm1 * norm2 - lengths, 0.0) / 2
        return np.where((np.abs(stretch) < _REACH) & (norm1 * norm2 > 0), distance, np.nan)


def slope_jumps(activation: Activation) -> tuple[tuple[float, float], ...]:
    """Each kink, and the jump of s' there. Four digits of it are enough."""
    points = np.array(activation.kinks)
    if not points.size:
        return ()
    step = 1e-7 * np.maximum(np.abs(points), 1)
    jumps = (activation(points + step) - 2 * activation(points) + activation(points - step)) / step
    return tuple((p, j) for p, j in zip(points, jumps, strict=True) if abs(j) > 1e-5)


def _same(first: Array, second: Array) -> bool:
    return bool(np.allclose(first, second, rtol=1e-13, atol=0))


def _density(z: Array) -> Array:
    return np.exp(-z * z / 2) / float(np.sqrt(2 * np.pi))
