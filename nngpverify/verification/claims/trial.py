"""A user's code at exact samples, with true values precise enough to count its ULP."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import sympy

from nngpverify.codegen.accuracy import ULP_STANDARD, condition_number, ulp_errors
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.precision import working_digits
from nngpverify.verification.claims.calls import Code
from nngpverify.verification.claims.measurement import Measurement
from nngpverify.verification.claims.question import Question, Sample
from nngpverify.verification.claims.regions import Mask
from nngpverify.verification.claims.sweep import sweep, telling_misses


class Trial(Measurement):
    """The samples, which share their parameters, and what a sweep between them turns up."""

    def __init__(self, question: Question, code: Code, samples: list[Sample], rtol: float) -> None:
        super().__init__(question, samples[0].parameters, code, rtol)
        self.samples, self.swept = list(samples), 0
        self.exact: dict[int, Any] = {}
        points = np.array([sample[:3] for sample in samples], dtype=float).T
        self.add(points, *self.call(points))
        if not (self.misses() & self.regions()["interior"]).any():
            self._sweep()
        for index, value in enumerate(self.truth):
            if math.isnan(value) or (question.is_elementary and (value or self.values[index])):
                self.refine(index)
        self.size = np.fmax(self.size, np.where(np.isfinite(self.truth), np.abs(self.truth), 0))

    def _sweep(self) -> None:
        dense = sweep(self)
        self.swept = int(np.sum(~np.isnan(dense.truth)))
        if kept := telling_misses(dense):
            points = dense.points[:, kept]
            self.add(points, dense.values[kept], [dense.raised[index] for index in kept])
            for var1, var2, cov in (map(sympy.Rational, point) for point in points.T):
                self.samples.append(Sample(var1, var2, cov, self.parameters))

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
