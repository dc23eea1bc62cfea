"""The rank of a kernel matrix: in float64, in exact arithmetic, or with many digits."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from nngpverify.codegen.evaluators import precise_evaluator
from nngpverify.limit.values import generated
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import Expectation, kernel_of
from nngpverify.model.layers import Dense
from nngpverify.model.points import Point, exact_fraction
from nngpverify.model.precision import working_digits
from nngpverify.symbolic.edges import closed_form

_CLEAR = 1e-11  # times m: an eigenvalue of the correlations that no error in K could have made
_SPARE_DIGITS = 12
# The digits to try in turn, and the most entries to compute with them over all layers.
_CLOSED_FORM, _QUADRATURE = ((60, 240), 20_000), ((50,), 60)
_MOST_PRECISE_ROWS = 100
_MOST_EXACT_WORK = 3e6


@dataclass(frozen=True)
class Rank:
    """If not `decided`, `rank` is a lower bound and `smallest` is only rounding away from 0."""

    rank: int
    smallest: float  # eigenvalue
    rows: tuple[int, ...]  # those that take part in a linear relation
    method: str
    decided: bool = True


def float_rank(kernel: Array) -> Rank:
    """From a pivoted Cholesky factor of the correlations, so that a row's size does not count."""
    from scipy.linalg.lapack import dpstrf

    size, deviations = len(kernel), np.sqrt(kernel.diagonal())
    unit = np.where(deviations > 0, deviations, 1.0)
    correlations = kernel / unit[:, None] / unit
    factor, order, rank, _ = dpstrf(correlations, tol=_CLEAR * size, lower=1)
    factor = np.tril(factor)[:, :rank]
    found = _from_factor(factor, order - 1, deviations, "float64", 1e-7)
    return replace(found, decided=rank == size)


def exact_rank(layer: Dense, x: Array, estimate: Rank) -> Rank:
    """K^1 has the rank of x, with a column of ones if there is a bias."""
    from flint import fmpq, fmpq_mat

    columns = x[:, x.any(axis=0) & bool(layer.weight_var)]
    columns = np.column_stack([columns, np.ones((len(x), int(layer.bias_var > 0)))])
    if estimate.rank == min(columns.shape[1], len(np.unique(x + 0.0, axis=0))):
        return replace(estimate, method="exact arithmetic", decided=True)  # it can be no higher
    if columns.size * min(columns.shape) > _MOST_EXACT_WORK:
        return estimate
    entries = [[fmpq(*value.as_integer_ratio()) for value in row] for row in columns.T.tolist()]
    reduced, rank = fmpq_mat(entries).rref()
    if rank == len(x):  # invertible, but its smallest eigenvalue needs more digits
        return replace(estimate, rank=rank, rows=(), method="exact arithmetic")
    # A row of x is in no relation if it is a pivot, and no other row needs it.
    supports = [np.flatnonzero([bool(v) for v in row]) for row in reduced.tolist()[:rank]]
    free = {int(support[0]) for support in supports if len(support) == 1}
    return Rank(rank, 0.0, tuple(a for a in range(len(x)) if a not in free), "exact arithmetic")


class PreciseKernels:
    """The depth recursion in mpmath, run only as far as a doubtful layer needs it."""

    def __init__(self, layers: tuple[Dense, ...], x: Array) -> None:
        self.layers = layers
        self.x, self.copies = np.unique(x + 0.0, axis=0, return_inverse=True)
        self._kernels: dict[int, list[Any]] = {}

    def rank(self, number: int, estimate: Rank) -> Rank:
        """That of K^number; `estimate`, if more digits are out of reach."""
        if estimate.rank == len(self.x) < len(self.copies):  # copies explain all that is missing
            return replace(estimate, decided=True)
        kernels = [kernel_of(s) for layer in self.layers[:number] if (s := layer.activation)]
        is_closed = all(generated(kernel) is not None for kernel in kernels)
        attempts, most = _CLOSED_FORM if is_closed else _QUADRATURE
        entries = len(kernels) * len(self.x) * (len(self.x) + 1) // 2
        is_gaussian = all(layer.is_gaussian for layer in self.layers[: number - 1])
        known = replace(estimate, decided=estimate.rank == len(self.copies))
        if entries > most or len(self.x) > _MOST_PRECISE_ROWS or not is_gaussian:
            return known
        for digits in attempts:
            try:
                with working_digits(digits) as mp:
                    found = self._precise_rank(self._kernel(number, mp), mp)
            except InputError:  # such as a function that computes in float64
                return known
            if found.rank == len(self.x):
                break
        return found if found.rank >= estimate.rank else known

    def _kernel(self, number: int, mp: Any) -> Any:
        kernels = self._kernels.setdefault(mp.dps, [])
        if not kernels:
            rows, first = self.x.tolist(), self.layers[0]
            products = np.array([[mp.fdot(a, b) for a in rows] for b in rows], dtype=object)
            kernels.append(first.bias_var + first.weight_var * products / len(rows[0]))
        for layer in self.layers[len(kernels) : number]:
            assert layer.activation is not None
            t, k = kernel_of(layer.activation), kernels[-1]
            kernels.append(after := np.empty_like(k))
            for a, b in zip(*np.triu_indices(len(k)), strict=True):
                value = _precise_entry(t, k[a, a], k[b, b], k[a, b], mp)
                after[a, b] = after[b, a] = layer.bias_var + layer.weight_var * value
        return kernels[number - 1]

    def _precise_rank(self, kernel: Any, mp: Any) -> Rank:
        """Pivoted Cholesky, as `float_rank`. Its factor is safe to round to float64."""
        deviations = np.array([mp.sqrt(v) for v in kernel.diagonal()], dtype=object)
        unit = np.array([d or mp.one for d in deviations], dtype=object)
        rest, left = kernel / unit[:, None] / unit, list(range(len(kernel)))
        columns, pivots = [], []
        while left and rest.diagonal().max() > mp.mpf(10) ** (_SPARE_DIGITS - mp.dps):
            best = int(rest.diagonal().argmax())
            column, others = rest[best] / mp.sqrt(rest[best, best]), np.arange(len(left)) != best
            columns.append(np.zeros(len(kernel)))
            columns[-1][left] = column.astype(float)
            pivots.append(left.pop(best))
            rest = rest[others][:, others] - np.outer(column[others], column[others])
        first = [int(np.argmax(self.copies == pivot)) for pivot in pivots]
        order = np.array([*first, *(a for a in range(len(self.copies)) if a not in first)])
        factor = np.reshape(columns, (-1, len(kernel))).T[self.copies[order]]
        sizes = deviations.astype(float)[self.copies]
        return _from_factor(factor, order, sizes, f"{mp.dps} digits", 1e-9)


def _precise_entry(t: Expectation, var1: Any, var2: Any, cov: Any, mp: Any) -> Any:
    point = Point(*(exact_fraction(value, "K") for value in (var1, var2, cov)))
    slack = Fraction(1, 10 ** (mp.dps - 4))
    if point.determinant < slack * point.var1 * point.var2:  # aligned but for rounding
        point = point._replace(cov=point.cov * (1 + slack))
    if generated(t) is not None:
        return mp.mpf(precise_evaluator(closed_form(t))(*point, digits=mp.dps))
    from nngpverify.highprec.quadrature import integrate

    return mp.mpf(integrate(t, point, mp.dps).value)


def _from_factor(factor: Array, order: Any, deviations: Array, method: str, noise: float) -> Rank:
    """`factor` is lower trapezoidal, for the correlations of the rows in `order`."""
    from scipy.linalg import solve_triangular

    size, rank = factor.shape
    if not rank:
        return Rank(0, 0.0, tuple(range(size)), method)
    if rank == size:  # the largest singular value of an inverse keeps its relative accuracy
        inverse = solve_triangular(factor, np.eye(size), lower=True) / deviations[order]
        largest = np.abs(inverse).max()
        inverse /= largest
        return Rank(
            rank, float(largest**-2 / np.linalg.eigvalsh(inverse.T @ inverse)[-1]), (), method
        )
    shares = solve_triangular(factor[:rank], factor[rank:].T, lower=True, trans="T")
    needed = np.abs(shares).max(axis=1) > noise
    return Rank(
        rank, 0.0, tuple(sorted([*order[:rank][needed].tolist(), *order[rank:].tolist()])), method
    )
