"""A user's code at floating-point points, beside the true values and the error that is allowed."""

import math
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sympy

from nngpverify.codegen.accuracy import ULP_STANDARD, condition_number, ulp_errors
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.precision import working_digits
from nngpverify.verification.claims.calls import Code
from nngpverify.verification.claims.question import Question, Sample
from nngpverify.verification.claims.regions import Mask, correlations
from nngpverify.verification.claims.samples import at, generic, grid, in_domain
from nngpverify.verification.claims.values import holds_at, precision

BACKWARD_ULPS = 4  # rounding rho once is as if the inputs had moved this far


class Format(NamedTuple):
    """A dtype's default tolerance, and the variances tried in it as powers of 4."""

    tolerance: float
    exponents: tuple[int, ...]  # up to where a product of four variances stays finite
    beyond: tuple[int, ...]
    gaps: tuple[int, ...]


FORMATS = {
    "float64": Format(
        1e-11, (2, 4, 7, 10, 15, 30, 60, 120), (200, 330, 498), (5, 10, 15, 20, 30, 40, 52)
    ),
    "float32": Format(5e-6, (2, 4, 7, 10, 15), (25, 40, 61), (5, 10, 15, 20, 23)),
}
_REACH_OF_SERIES = 7


def reach(question: Question, dtype: Any) -> int:
    """The default verdict covers variances from 4^-reach to 4^reach, and 0."""
    return FORMATS[dtype.name].exponents[-1] if question.is_elementary else _REACH_OF_SERIES


def float_samples(question: Question, dtype: Any) -> list[Sample]:
    """Points of the checked domain that `dtype` holds exactly, simplest first."""
    layout, rational = FORMATS[dtype.name], sympy.Rational
    exponents = [e for e in layout.exponents if e <= reach(question, dtype)]
    exponents += layout.beyond if question.is_elementary else ()
    points = grid([side * e for e in exponents for side in (1, -1)], layout.gaps, 0)
    # Thirds and tenths fill every bit, so that each operation has something to round.
    edges = [side * (1 - rational(1, 3 * 2**gap)) for gap in layout.gaps for side in (1, -1)]
    points += [at(rational(3, 10), rational(6, 5), rho) for rho in (*edges, 1, -1)]
    points += [
        at(rational(n, 10), rational(n, 10), side) for n in (1, 3, 7, 57) for side in (1, -1)
    ]
    for index, sample in enumerate(islice(generic(), 160 if question.is_elementary else 60)):
        size = rational(4) ** (index // 2 % 9 - 4 if index % 3 == 0 else 0) * rational(31, 30)
        points.append(Sample(*(size * number for number in sample[:3])))
    # No float lies on var1 == 1/10, so after rounding only the other tests can be held to.
    tests = sympy.to_nnf(question.where)
    tests = tests.xreplace(dict.fromkeys(tests.atoms(sympy.Eq), sympy.true))
    rounded = (_rounded(sample, dtype) for sample in in_domain(question, points, settings=3))
    with precision(256):
        kept = [
            sample
            for sample in dict.fromkeys(rounded)
            if sample and question.exists(sample) and holds_at(tests, question.values(sample))
        ]
    if not kept:
        raise InputError(f"No {dtype.name} point was found at which `where` holds. Widen it.")
    return sorted(kept, key=Sample.complexity)


def _rounded(sample: Sample, dtype: Any) -> Sample | None:
    with np.errstate(all="ignore"):
        var1, var2, cov, *rest = floats = np.array([*sample[:3], *sample.parameters], float).astype(
            dtype
        )
    if not np.isfinite(floats).all():
        return None
    while Fraction(float(cov)) ** 2 > Fraction(float(var1)) * Fraction(float(var2)):
        cov = np.nextafter(cov, 0 * cov) if var1 and var2 else 0 * cov
    first, second, third, *others = (sympy.Rational(float(n)) for n in (var1, var2, cov, *rest))
    return Sample(first, second, third, tuple(others))


class Trial:
    """The code's values at samples that share their parameters. NaN in `truth` means unknown."""

    def __init__(self, question: Question, code: Code, samples: list[Sample], rtol: float) -> None:
        self.question, self.dtype, self.samples, self.rtol = question, code.dtype, samples, rtol
        self.parameters = samples[0].parameters
        self.kernel = question.bound(self.parameters) or question.kernel
        self.points = np.array([sample[:3] for sample in samples], dtype=float).T
        self.values, self.raised = code(self.points, tuple(map(float, self.parameters)))
        self.exact: dict[int, Any] = {}
        self.truth = self._floats(self.points)
        for index, value in enumerate(self.truth):
            if math.isnan(value) or (question.is_elementary and (value or self.values[index])):
                self.refine(index)
        self.size = self._size()

    def precise(self, *point: Any, digits: int = 40) -> Any:
        value = self.kernel.evalf(*point, digits=digits)
        with working_digits(digits) as mp:
            return mp.mpf(value) * mp.mpf(self.question.scale.evalf(digits))

    def refine(self, index: int) -> None:
        """Replace one float64 true value by a precise one."""
        if index not in self.exact:
            with suppress(InputError):
                self.exact[index] = self.precise(*self.points[:, index], digits=20)
                self.truth[index] = float(self.exact[index])

    def ulps(self) -> Array:
        """A true value of 0 has no last place, so there only a miss counts."""
        exact = [self.exact.get(i, value) for i, value in enumerate(np.nan_to_num(self.truth))]
        is_noise = (self.truth == 0) & (self.errors() <= self.rtol)
        return np.where(is_noise, 0, ulp_errors(self.values, exact, self.dtype))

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

    def first_miss(self, counted: Mask) -> int | None:
        """The simplest miss that a precise true value bears out."""
        while (missed := self.misses() & counted).any():
            index = int(np.argmax(missed))
            if index in self.exact:
                return index
            self.refine(index)
            if index not in self.exact:
                return index
        return None

    def first_inexact(self) -> tuple[int, float, float] | None:
        """The simplest point that misses the ULP standard, with its ULP and those allowed."""
        for index in np.flatnonzero((self.values != 0) | (self.truth != 0)).tolist():
            self.refine(index)
            if index not in self.exact:
                self.truth[index] = np.nan
                continue
            [error] = ulp_errors(self.values[index], [self.exact[index]], self.dtype)
            flushed = self.values[index] == 0 and abs(self.exact[index]) < self._tiny
            if error > ULP_STANDARD and not flushed:
                condition = condition_number(self.precise, self.points[:, index].tolist())
                if error == math.inf or error > ULP_STANDARD * max(1, condition):
                    return index, error, ULP_STANDARD * max(1, condition)
        return None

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

    def _size(self) -> Array:
        """sqrt(T_11 T_22). A derivative's is its largest value at rho = 0, +-1/2 and the point."""
        var1, var2, _ = self.points
        with np.errstate(all="ignore"):
            if self.kernel.variables:
                edge = np.sqrt(var1) * np.sqrt(var2)
                others = [np.array([var1, var2, rho * edge]) for rho in (0, 0.5, -0.5)]
                sizes = [self._floats(points) for points in others]
            else:
                first, second = (self._floats(np.array([v, v, v])) for v in (var1, var2))
                sizes = [np.sqrt(np.abs(first)) * np.sqrt(np.abs(second))]
        candidates = np.abs([*sizes, self.truth])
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
