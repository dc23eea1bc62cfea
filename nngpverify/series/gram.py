"""One hidden layer of a Gram matrix, tile by tile."""

import math

import numpy as np
from numpy.typing import NDArray

from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.series import hermite, spikes
from nngpverify.series.boundary import Side, near_boundary
from nngpverify.series.horner import series_adder
from nngpverify.series.integrand import Integrand, integrand
from nngpverify.series.pointwise import means, require_tolerance

_MAX_REUSE = 32
_THIN = 16  # the long side of a thinner tile meets no other rows, so its series are not kept
_FAR = 0.2  # tiles with no smaller gap need only a short series


class SeriesLayer:
    """T = E[s(u) s(v)] between rows with these variances and, if `slope`, dT/dcov.

    `second_moment` and `slope_moment` are the diagonals, and cost O(rows). The series are built
    by the first call of `tile`. Without `jit`, Numba is never imported. Without `keep`, each tile
    builds its own series: that is slower, but saves up to 4 kB a row.
    """

    def __init__(
        self,
        activation: Activation,
        variances: Array,
        slope: bool,
        *,
        jit: bool = False,
        keep: bool = True,
    ) -> None:
        activation.require_convergence(float(variances.max()))
        self._value = _Products(integrand(activation), variances, jit, keep)
        self._slope = _Products(integrand(activation, 1), variances, jit, keep) if slope else None
        self.second_moment = self._value.diagonal
        self.slope_moment = self._slope.diagonal if self._slope else None

    def tile(
        self, rows: slice, columns: slice, rho: Array, gap: Array
    ) -> tuple[Array, Array | None]:
        """T and dT/dcov on a block, given its correlations and gap = 1 - |rho|."""
        slopes = self._slope.tile(rows, columns, rho, gap) if self._slope else None
        return self._value.tile(rows, columns, rho, gap), slopes


class _Products:
    """E[f(u) f(v)] between rows."""

    def __init__(self, f: Integrand, variances: Array, jit: bool, keep: bool) -> None:
        self._f, self._variances, self._jit, self._keep = f, variances, jit, keep
        self._sigmas = np.sqrt(variances)
        self._kept: dict[float, tuple[list[Array], Array]] = {}
        self._norms, errors = hermite.norms(f, self._sigmas)
        require_tolerance(f, 2 * errors)
        self._flat = variances == 0
        self._at_zero = spikes.mean_at_zero(f) if self._flat.any() else 0.0
        if self._norms.max() > 1e154:
            raise f.refusal(f"the result overflows at variance {variances.max():.3g}")
        self.diagonal = np.full(len(variances), math.inf) if f.spikes else self._norms**2
        self.diagonal[self._flat] = self._at_zero**2

    def _expanded(self, sigmas: Array, norms: Array, gap: float) -> tuple[list[Array], Array]:
        """The even and the odd coefficients with one column for each row, and their decay."""
        (expansion,) = hermite.expansions((self._f, sigmas), gap=gap)
        require_tolerance(self._f, 2 * expansion.errors)
        tables = []
        for parity in (0, 1):
            series = expansion.coefficients[:, parity::2]
            # Terms whose squares add up to less than rounding, over all rows, are left out.
            tails = np.cumsum(np.einsum("ik,ik->k", series, series)[::-1])
            terms = 4 * math.ceil((tails > 1e-17).sum() / 4)
            tables.append(np.multiply(series[:, :terms].T, norms, order="C"))
        return tables, expansion.decay

    def tile(self, rows: slice, columns: slice, rho: Array, gap: Array) -> Array:
        least, same = gap.min(), None
        if least == 0:  # a row and its copy
            same = (gap == 0) & (rho > 0) & (self._sigmas[rows, None] == self._sigmas[columns])
            gap = np.where(same, 1.0, gap)
            least = gap.min()
        out, slow = self._mehler(rows, columns, rho, gap, least)
        if slow is not None:
            out[slow] = self._near_boundary(rows, columns, slow, rho[slow], gap[slow])
        if self._f.spikes or self._at_zero:
            self._add_singular_terms(rows, columns, rho, gap, out)
        if same is not None:
            np.copyto(out, self.diagonal[rows, None], where=same)
        return out

    def _mehler(
        self, rows: slice, columns: slice, rho: Array, gap: Array, least: float
    ) -> tuple[Array, NDArray[np.bool_] | None]:
        """The series, and which entries it has not converged at, if any."""
        height, width = rho.shape
        if self._keep and min(height, width) >= _THIN:
            level = _FAR if least >= _FAR else 0.0
            if level not in self._kept:  # threads may race here, to the same result
                self._kept[level] = self._expanded(self._sigmas, self._norms, level)
            tables, decay = self._kept[level]
            top, left = (part.indices(len(self._sigmas))[0] for part in (rows, columns))
        else:
            sigmas, norms = (np.append(a[rows], a[columns]) for a in (self._sigmas, self._norms))
            (tables, decay), top, left = self._expanded(sigmas, norms, least), 0, height
        above, beside = decay[:, top : top + height], decay[:, left : left + width]
        needed = (above.max(axis=1) + beside.max(axis=1)) / 2
        out, slow = np.zeros(rho.shape), None
        if least < -math.expm1(-needed[-1]):
            slow = gap < -np.expm1(-(above[-1, :, None] + beside[-1]) / 2)
            if slow.all():
                return out, slow
            least, slow = np.where(slow, 1.0, gap).min(), slow if slow.any() else None
        terms = hermite.STRIDE // 2 * (1 + int((least < -np.expm1(-needed[:-1])).sum()))
        for parity, table in enumerate(tables):
            if len(table):
                series_adder(self._jit)(table, min(terms, len(table)), parity, top, left, rho, out)
        return out, slow

    def _near_boundary(
        self, rows: slice, columns: slice, slow: NDArray[np.bool_], rho: Array, gap: Array
    ) -> Array:
        i, j = np.divmod(np.flatnonzero(slow), slow.shape[1])
        left, right = Side(self._f, self._sigmas[rows], i), Side(self._f, self._sigmas[columns], j)
        reuse = min(max(len(self._sigmas) ** 2 / 2 / slow.size, 1), _MAX_REUSE)
        values, errors = near_boundary(left, right, rho, gap, reuse)
        require_tolerance(self._f, errors)
        return values * self._norms[rows][i] * self._norms[columns][j]

    def _add_singular_terms(
        self, rows: slice, columns: slice, rho: Array, gap: Array, out: Array
    ) -> None:
        """What the series leaves out: Dirac spikes, and rows of zero variance."""
        f = self._f
        var1, var2 = np.broadcast_arrays(self._variances[rows, None], self._variances[columns])
        flat = (var1 == 0) | (var2 == 0)
        if f.spikes:
            live = ~flat
            out[live] += spikes.spike_terms(f, var1[live], f, var2[live], rho[live], gap[live])[0]
        if flat.any():
            other = means(f, np.maximum(var1[flat], var2[flat]))[0]
            with np.errstate(invalid="ignore"):
                out[flat] = np.where((other == 0) | (self._at_zero == 0), 0, other * self._at_zero)
