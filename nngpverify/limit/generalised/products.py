"""T(K) on blocks: by generated code, by Mehler's series, or by quasi-Monte Carlo."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from nngpverify.codegen.loop import LayerCode, compiled_with
from nngpverify.limit.angles import reciprocal_root
from nngpverify.limit.generalised.blocks import as_matrices, from_matrices, grouped
from nngpverify.limit.generalised.vector import VectorKernel
from nngpverify.limit.stages import activation_code
from nngpverify.model.arrays import Array
from nngpverify.model.layers import Dense

# A smaller 1 - |rho| is rounding: equal patches must stay equal through an activation that jumps.
ALIGNED = 2.0**-46
_KEPT_SERIES = 2**15  # points; beyond, each block builds its own series, at 4 kB a point
_IN_CACHE = 16_384

_SIGNATURE = "void(float64[:, :, ::1], float64[:, :, ::1], float64[:, :, ::1], float64)"
# As in the dense loop, a scratch array of fixed stride lets LLVM vectorise the innermost loop.
_DRIVER = """
def advance(matrices, rows, columns, a):
    scratch = np.empty({fields} * 256)
    for group in range(len(matrices)):
        for start in range(0, matrices.shape[2], 256):
            width = min(256, matrices.shape[2] - start)
            for field in range(4):
                values = columns[field, group, start : start + width]
                for j in range(width):
                    scratch[field * 256 + j] = values[j]
            for j in range(width):
                {hoisted}, = column(scratch[j], a)
            for i in range(matrices.shape[1]):
                var1, scale1 = rows[0, group, i], rows[1, group, i]
                norm1, root1 = rows[2, group, i], rows[3, group, i]
                line = matrices[group, i, start : start + width]
                for j in range(width):
                    gap = 1.0 - abs(line[j] * scale1 * scratch[256 + j])
                    below, _, _ = entry(
                        copysign(1.0, line[j]), where(gap < ALIGNED, 0.0, gap), var1, scratch[j],
                        norm1 * scratch[512 + j], a, {hoisted}
                    )
                    line[j] = (1.0 - below) * root1 * scratch[768 + j]
""".replace("ALIGNED", repr(ALIGNED))


class Products:
    """T between points with the given variances [p, d, a], after the activation s.

    `complete` says whether blocks hold all pairs of positions. `s` may be a VectorKernel.
    """

    def __init__(self, s: Any, variances: Array, complete: bool, jit: bool) -> None:
        self._s, self._complete, self._jit = s, complete, jit
        # Points are numbered so that the rows of each matrix, and its columns, form a range.
        order = (1, 2, 0) if complete else (0, 1, 2)
        flat = variances.transpose(order).ravel()
        numbers = np.arange(flat.size).reshape([variances.shape[axis] for axis in order])
        self._numbers = numbers.transpose(np.argsort(order))
        self._code: Any = s
        with np.errstate(all="ignore"):
            if isinstance(s, VectorKernel):
                moment = s.second_moment(flat)
            else:
                keep = flat.size <= _KEPT_SERIES
                self._code, moment, _ = activation_code(Dense(s, 1, 0), flat, False, jit, keep)
            fields = flat, reciprocal_root(flat), reciprocal_root(moment), np.sqrt(moment)
        self._table = np.stack(fields)
        self.diagonal: Array = moment[self._numbers]

    def __call__(
        self, block: Array, first: slice = slice(None), second: slice = slice(None)
    ) -> Array:
        """T between the inputs `first` and `second`, from K, which it may overwrite."""
        numbers = [grouped(self._numbers[:, :, part], self._complete) for part in (first, second)]
        rows, columns = (self._table.take(part, axis=1) for part in numbers)
        matrices = np.ascontiguousarray(as_matrices(block))
        with np.errstate(all="ignore"):
            if isinstance(self._code, LayerCode) and self._jit:
                _loop(self._code.origin)(matrices, rows, columns, self._code.parameter)
            elif isinstance(self._code, LayerCode | VectorKernel):
                self._by_entries(matrices, rows, columns)
            elif len(matrices) > 1 and matrices[0].size < 256:  # too small for a tile each
                matrices = self._by_points(matrices, rows, columns)
            else:
                self._by_series(matrices, rows, columns, numbers)
        return from_matrices(matrices, len(block), self._complete)

    def _by_entries(self, matrices: Array, rows: Array, columns: Array) -> None:
        count, height, width = matrices.shape
        groups, lines = (max(_IN_CACHE // size, 1) for size in (height * width, width))
        for group in range(0, count, groups):
            right = columns[:, group : group + groups, None]
            for line in range(0, height, lines):
                part = np.s_[group : group + groups, line : line + lines]
                left = rows[:, *part, None]
                point = *_angles(matrices[part], left, right), left[0], right[0]
                if isinstance(self._code, VectorKernel):
                    correlation = self._code.correlation(*point)
                else:
                    functions, a = self._code.functions, self._code.parameter
                    hoisted = functions["column"](right[0], a)
                    correlation = 1 - functions["entry"](*point, left[2] * right[2], a, *hoisted)[0]
                matrices[part] = correlation * left[3] * right[3]

    def _by_points(self, matrices: Array, rows: Array, columns: Array) -> Array:
        from nngpverify.model.expectation import kernel_of
        from nngpverify.series.pointwise import expectation_values

        left, right = rows[..., None], columns[:, :, None]
        side, gap = _angles(matrices, left, right)
        cov = side * np.where(gap, 1 - gap, 1 + ALIGNED) * np.sqrt(left[0]) * np.sqrt(right[0])
        point = np.broadcast_arrays(left[0], right[0], cov)
        return expectation_values(kernel_of(self._s), *point)[0]

    def _by_series(self, matrices: Array, rows: Array, columns: Array, numbers: list[Any]) -> None:
        angles = _angles(matrices, rows[..., None], columns[:, :, None])
        for matrix, side, gap, *points in zip(matrices, *angles, *numbers, strict=True):
            order = np.ix_(*map(np.argsort, points))
            ranges = (slice(part.min(), part.max() + 1) for part in points)
            matrix[order] = self._code.tile(*ranges, (side * (1 - gap))[order], gap[order])[0]


def _angles(covariances: Array, left: Array, right: Array) -> tuple[Array, Array]:
    """The sign of rho, and 1 - |rho|. A point of zero variance has rho = 0."""
    gap = 1 - np.abs(covariances * left[1] * right[1])
    gap[gap < ALIGNED] = 0.0
    return np.copysign(1.0, covariances), gap


@cache
def _loop(origin: str) -> Callable[..., None]:
    return compiled_with(origin, _DRIVER, _SIGNATURE, fields=4)
