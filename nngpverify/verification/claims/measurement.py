"""A user's values at float points, beside the true ones and the error that is allowed."""

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.verification.claims.calls import Code
from nngpverify.verification.claims.floats import reach
from nngpverify.verification.claims.question import Parameters, Question
from nngpverify.verification.claims.regions import Mask, correlations

BACKWARD_ULPS = 4  # rounding rho once is as if the inputs had moved this far


class Measurement:
    """At one setting of the parameters. `points` has rows var1, var2 and cov.

    NaN in `truth` means unknown, and `raised` describes each exception.
    """

    def __init__(self, question: Question, parameters: Parameters, code: Code, rtol: float) -> None:
        self.question, self.parameters, self.code = question, parameters, code
        self.dtype, self.rtol = code.dtype, rtol
        self.kernel = question.bound(parameters) or question.kernel
        self.points, self.raised = np.empty((3, 0)), list[str]()
        self.values = self.truth = self.size = np.empty(0)

    def call(self, points: Array) -> tuple[Array, list[str]]:
        return self.code(points, tuple(map(float, self.parameters)))

    def add(self, points: Array, values: Array, raised: list[str]) -> None:
        truth = self._floats(points)
        self.points, self.raised = np.hstack([self.points, points]), self.raised + raised
        self.values, self.truth = np.append(self.values, values), np.append(self.truth, truth)
        self.size = np.append(self.size, self._size(points, truth))

    def errors(self) -> Array:
        """Relative to `size`. NaN is an infinite error."""
        with np.errstate(all="ignore"):
            gaps = np.abs(self.values - self.truth)
            same = (self.values == self.truth.astype(self.dtype)) | (gaps <= self._tiny)
            return np.where(same, 0, np.nan_to_num(gaps / self.size, nan=np.inf, posinf=np.inf))

    def misses(self) -> Mask:
        """Where the value is not, within the tolerance, that of a point a few ULP away."""
        missed: Mask = (self.errors() > self.rtol) & ~np.isnan(self.truth)
        if not (doubtful := missed & ~np.isnan(self.values)).any():
            return missed
        var1, var2, cov = points = self.points[:, doubtful]
        step, edge = BACKWARD_ULPS * float(np.finfo(self.dtype).eps), np.sqrt(var1) * np.sqrt(var2)
        nearby = [points * (1 + step), points * (1 - step), [var1 * (1 + step), var2, cov]]
        nearby += [[var1, var2, np.clip(cov * (1 + s), -edge, edge)] for s in (step, -step)]
        with np.errstate(all="ignore"):
            around = [self.truth[doubtful], *(self._floats(np.array(p)) for p in nearby)]
            slack, values = self.rtol * self.size[doubtful], self.values[doubtful]
            # Rounding can also carry rho past +-1, where the change goes on the other way.
            around += [np.where(np.isfinite(v - around[0]), 2 * around[0] - v, v) for v in around]
            low, high = np.fmin.reduce(around) - slack, np.fmax.reduce(around) + slack
        missed[doubtful] = ~((low <= values) & (values <= high))
        return missed

    def regions(self) -> dict[str, Mask]:
        low, high = self.points[:2].min(axis=0), self.points[:2].max(axis=0)
        rho, zero = correlations(self.points), low == 0
        extreme = ~zero & ((low < 1e-4) | (high > 1e4))
        ordinary = ~zero & ~extreme
        return {
            "interior": ordinary & (np.abs(rho) < 0.95),
            "near rho = 1": ordinary & (rho >= 0.95),
            "near rho = -1": ordinary & (rho <= -0.95),
            "zero variance": zero,
            "extreme scale": extreme,
        }

    def in_reach(self) -> Mask:
        variances, largest = self.points[:2], 4.0 ** reach(self.question, self.dtype)
        inside = (variances == 0) | ((variances >= 1 / largest) & (variances <= largest))
        reached: Mask = inside.all(axis=0)
        # A `where` that lies wholly outside asks for those variances.
        return reached if (reached & (variances.min(axis=0) > 0)).any() else np.ones_like(reached)

    @property
    def _tiny(self) -> float:
        return float(np.finfo(self.dtype).tiny)

    def _size(self, points: Array, truth: Array) -> Array:
        """sqrt(T_11 T_22). A derivative's is its largest value at rho = 0, +-1/2 and the point."""
        var1, var2, _ = points
        with np.errstate(all="ignore"):
            if self.kernel.variables:
                edge = np.sqrt(var1) * np.sqrt(var2)
                others = [np.array([var1, var2, rho * edge]) for rho in (0, 0.5, -0.5)]
                sizes = [self._floats(other) for other in others]
            else:
                first, second = (self._floats(np.array([v, v, v])) for v in (var1, var2))
                sizes = [np.sqrt(np.abs(first)) * np.sqrt(np.abs(second))]
        candidates = np.abs([*sizes, truth])
        size: Array = np.where(np.isfinite(candidates), candidates, 0).max(axis=0)
        return size

    def _floats(self, points: Array) -> Array:
        try:
            with np.errstate(over="ignore"):
                values: Array = float(self.question.scale) * self.kernel(*points)
        except InputError:
            if points.shape[1] == 1:
                return np.array([np.nan])
            halves = np.array_split(points, 2, axis=1)
            return np.concatenate([self._floats(half) for half in halves])
        return values
