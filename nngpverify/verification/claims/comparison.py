"""A formula against the true value at one exact point, in ball arithmetic."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import sympy
from flint import arb

from nngpverify.highprec.enclosure import enclose_expectation
from nngpverify.highprec.quadrature import integrate
from nngpverify.model.errors import AccuracyError, InputError
from nngpverify.model.limits import MAX_DIGITS
from nngpverify.model.points import exact_point
from nngpverify.symbolic.edges import INFINITE, closed_form
from nngpverify.symbolic.identity import Interior
from nngpverify.symbolic.special import Phi2
from nngpverify.verification.claims.branches import on_own_branch
from nngpverify.verification.claims.question import Question, Sample
from nngpverify.verification.claims.reading import NONNEGATIVE, POSITIVE
from nngpverify.verification.claims.values import (
    UndecidedError,
    UndefinedError,
    Walk,
    ball_at,
    precision,
)

QUADRATURE_DIGITS = 45
_ROUGH_DIGITS = 8
_SHOWN_DIGITS = 20
_NUDGE = sympy.Rational(1, 2**400)


@dataclass(frozen=True)
class Comparison:
    """A "limit" is a point on an edge of the domain at which the formula has no value."""

    sample: Sample
    outcome: Literal["agrees", "limit", "differs", "undefined", "undecided"]
    claimed: arb | None = None
    truth: arb | None = None
    gap: arb | None = None
    source: Literal["closed form", "enclosure", "estimate"] = "closed form"

    @property
    def is_wrong(self) -> bool:
        return self.outcome in ("differs", "undefined")

    @property
    def log10_error(self) -> float:
        """Of the gap, relative to the true value unless that is 0."""
        if self.gap is None or self.truth is None or self.gap.contains(0):
            return -math.inf
        if not self.gap.is_finite():
            return math.inf
        relative = self.gap if self.truth.contains(0) else self.gap / self.truth
        return float(abs(relative.mid()).log()) / math.log(10)


@dataclass(frozen=True)
class Judge:
    question: Question
    claim: sympy.Expr

    @cached_property
    def is_cheap(self) -> bool:
        return self.question.is_elementary and not self.claim.has(Phi2)

    @property
    def digits(self) -> int:
        """Past any constant that a formula can hold, if that is cheap."""
        return MAX_DIGITS + 100 if self.is_cheap else QUADRATURE_DIGITS

    def compare(self, sample: Sample) -> Comparison:
        """With the closed form where it has a value, and otherwise with the definition."""
        if not self.question.kernel.expr.has(Phi2, sympy.Integral):  # those are slower
            with precision(_bits(self.digits, sample)), suppress(UndefinedError, UndecidedError):
                return self._by_closed_form(sample)
        rough = self.by_definition(sample, _ROUGH_DIGITS)
        if rough.is_wrong or rough.outcome == "limit":
            return rough
        return self.by_definition(sample, QUADRATURE_DIGITS)

    def by_definition(self, sample: Sample, digits: int) -> Comparison:
        """With the integral, which owes nothing to the derivation."""
        with precision(_bits(digits, sample)):
            try:
                truth, is_rigorous = self._integral(sample, digits)
                claimed = self._claimed(sample)
            except (AccuracyError, UndecidedError):
                return Comparison(sample, "undecided")
            except UndefinedError:
                found = Comparison(sample, self._without_value(sample), truth=truth)
            else:
                found = self._settled(sample, claimed, truth, digits)
        return replace(found, source="enclosure" if is_rigorous else "estimate")

    def confirmed(self, wrong: Comparison) -> Comparison | None:
        """The same finding from the definition, with as many digits as it takes."""
        hidden = max(-wrong.log10_error, 0) if wrong.outcome == "differs" else 0
        digits = math.ceil(min(hidden, 2 * MAX_DIGITS)) + _SHOWN_DIGITS
        if digits > MAX_DIGITS + _SHOWN_DIGITS // 2:
            return None
        found = self.by_definition(wrong.sample, min(digits, MAX_DIGITS))
        return found if found.is_wrong else None

    def _claimed(self, sample: Sample) -> arb:
        return ball_at(self._branch(sample), self.question.values(sample))

    def _branch(self, sample: Sample) -> sympy.Expr:
        values = self.question.values(sample)
        return self.claim if sample.determinant else on_own_branch(self.claim, values)

    def _by_closed_form(self, sample: Sample) -> Comparison:
        try:
            claimed = self._claimed(sample)
        except UndefinedError:
            return Comparison(sample, self._without_value(sample))
        found = self._settled(sample, claimed, self._closed_form(sample), self.digits)
        return found if found.is_wrong else self._by_remainder(found)

    def _by_remainder(self, close: Comparison) -> Comparison:
        """A difference too small for any precision shows once the rest has cancelled exactly."""
        if close.sample.determinant:
            with suppress(UndefinedError, UndecidedError):
                gap = arb(Walk(self.question.values(close.sample))(self._remainder))
                return close if gap.contains(0) else replace(close, outcome="differs", gap=gap)
        return close

    @cached_property
    def _remainder(self) -> sympy.Expr:
        truth = self.question.scale * self.question.kernel.expr
        return Interior().remainder(self.claim.xreplace(POSITIVE) - truth).xreplace(NONNEGATIVE)

    def _settled(self, sample: Sample, claimed: arb, truth: arb, digits: int) -> Comparison:
        gap = claimed - truth
        if not gap.contains(0):
            return Comparison(sample, "differs", claimed, truth, gap)
        is_narrow = gap.rad() < (abs(truth) + 1) * arb(10) ** -min(digits - 5, QUADRATURE_DIGITS)
        return Comparison(sample, "agrees" if is_narrow else "undecided", claimed, truth, gap)

    def _without_value(self, sample: Sample) -> Literal["limit", "undefined", "undecided"]:
        """A formula may read 0/0 on an edge, if its branch there is right beside the edge."""
        var1, var2, cov, parameters = sample
        try:
            branch = self._branch(sample)
        except (UndefinedError, UndecidedError):
            return "undefined"
        if sample.determinant:
            return "undefined"
        if var1 * var2:
            beside = [(var1, var2, cov * (1 - _NUDGE))]
        else:
            first, second = var1 or _NUDGE, var2 or _NUDGE
            edge = sympy.sqrt(first * second)
            beside = [(first, second, edge * side) for side in (0, 1, -1, _NUDGE, -_NUDGE)]
        if not (near := self.question.within(Sample(*p, parameters) for p in beside)):
            return "undecided"
        is_reached = (
            branch == self.claim or not Judge(self.question, branch).compare(near[0]).is_wrong
        )
        return "limit" if is_reached else "undefined"

    def _closed_form(self, sample: Sample) -> arb:
        form = closed_form(self.question.kernel.expectation)
        if form is None:
            raise UndecidedError
        zeros = (sample.var1 == 0) + 2 * (sample.var2 == 0)
        expr = form.edges[zeros - 1] if zeros else form.inside
        if expr.has(INFINITE):
            raise UndecidedError
        values = dict(self.question.values(sample))
        values |= {positive: values[symbol] for symbol, positive in POSITIVE.items()}
        return ball_at(self.question.scale, {}) * ball_at(expr, values)

    def _integral(self, sample: Sample, digits: int) -> tuple[arb, bool]:
        kernel = self.question.bound(sample.parameters)
        assert kernel is not None
        point = exact_point(*sample[:3])
        try:
            estimate = enclose_expectation(kernel.expectation, point, digits)
        except InputError:  # no bound can be had: a Python function, or kinks that are not proved
            estimate = integrate(kernel.expectation, point, digits)
        is_rigorous = estimate.kind == "bound"
        if abs(estimate.value) == math.inf:
            ball = arb(float(estimate))
        else:
            ball = arb(estimate.value) + arb(0, arb(estimate.error) * (1 if is_rigorous else 100))
        return ball_at(self.question.scale, {}) * ball, is_rigorous


def _bits(digits: int, sample: Sample) -> int:
    """A product of a few numbers as long as the point's may cancel."""
    return math.ceil(digits * math.log2(10)) + 64 + 3 * sample.complexity()[0]
