"""Prove that a formula is the kernel on the whole checked domain, edges included.

The domain is cut into cells: the inside, rho = +-1, and each way for a variance to be zero. Inside,
the formula must be real and continuous, and identical to the certified closed form. On an edge it
must have the right value, or else read 0/0 on the branch that it takes inside.
"""

import math
from collections.abc import Iterator

import sympy
from sympy.logic.boolalg import Boolean

from nngpverify.model.symbols import cov, var1, var2
from nngpverify.symbolic.domain import covariance_domain
from nngpverify.symbolic.edges import closed_form
from nngpverify.symbolic.identity import Interior
from nngpverify.verification.claims.branches import ZERO_VARIANCE, on_own_branch
from nngpverify.verification.claims.question import Question, solved
from nngpverify.verification.claims.reading import POSITIVE, VAR1, VAR2
from nngpverify.verification.claims.values import (
    UndecidedError,
    UndefinedError,
    Values,
    substituted,
)

_ZERO = sympy.S.Zero


def proves(question: Question, claim: sympy.Expr) -> bool:
    """False means only that no proof was found."""
    form = closed_form(question.kernel.expectation)
    if form is None:
        return False
    try:
        return question.kernel.certificate.proved and all(
            _Case(question, case, claim).holds(form.inside, form.edges) for case in question.cases
        )
    except (UndefinedError, UndecidedError):
        return False


class _Case:
    """One conjunction of `where`. A test that cannot be used is dropped, which proves more."""

    def __init__(self, question: Question, case: Boolean, claim: sympy.Expr) -> None:
        self.question, self.case, self.claim = question, case, claim
        self.unknowns = [cov, var2, var1, *question.symbols[3:]]
        activation = question.kernel.activation
        limit = math.inf if activation.parameters else activation.variance_limit
        self.sweep = covariance_domain(limit) if limit < math.inf else {}

    def holds(self, inside: sympy.Expr, edges: tuple[sympy.Expr, ...]) -> bool:
        truth = self.question.scale * inside
        reached = False  # an edge is a limit only if the proof has covered a way to approach it
        for cell in self._restricted(POSITIVE):
            if cov in cell:
                if not self._equal(cell, truth):
                    return False
                reached = True
                continue
            if (sides := self._proved_sides(cell, truth)) is None:
                return False
            reached = bool(sides)
            for side in (1, -1):
                if side in sides and not _may_jump(substituted(self.claim, cell)):
                    continue
                edge = {**cell, cov: side * sympy.sqrt(cell[VAR1] * cell[VAR2])}
                if not self._on_edge(edge, truth, may_be_limit=side in sides):
                    return False
        return all(
            self._on_edge(cell, self.question.scale * edge, may_be_limit=reached)
            for zeros, edge in zip(ZERO_VARIANCE, edges, strict=True)
            for cell in self._restricted(zeros)
        )

    def _restricted(self, cell: Values) -> Iterator[Values]:
        """The cell with what the case's equations force in it; nothing if the two do not meet."""
        if (case := self._case_in(cell)) is not sympy.false:
            forced = solved(case, self.unknowns)
            if any(value.has(cov) for value in forced.values()):
                forced = {}
            yield {symbol: value.xreplace(forced) for symbol, value in cell.items()} | forced

    def _case_in(self, cell: Values) -> Boolean:
        try:
            return substituted(self.case, cell)
        except UndefinedError:
            return sympy.true if self.case.has(sympy.Or) else sympy.false

    def _proved_sides(self, cell: Values, truth: sympy.Expr) -> set[int] | None:
        """The signs of rho for which the claim is proved, if the case needs no others."""
        if self._equal(cell, truth):
            return {1, -1}
        sides = {side for side in (1, -1) if not self._excludes(cell, side)}
        proved = all(self._equal(cell, truth, side) for side in sides)
        uncorrelated = {**cell, cov: _ZERO}
        return sides if proved and self._on_edge(uncorrelated, truth, may_be_limit=False) else None

    def _on_edge(self, cell: Values, truth: sympy.Expr, may_be_limit: bool) -> bool:
        if self._excludes(cell):
            return True
        branch = on_own_branch(self.claim, cell)
        if _has_no_value(branch, cell):
            return may_be_limit and branch == self.claim
        return self._equal(cell, truth, claim=branch)

    def _excludes(self, cell: Values, side: int = 0) -> bool:
        return self._interior(cell, side).excludes(self._case_in(cell))

    def _equal(
        self, cell: Values, truth: sympy.Expr, side: int = 0, claim: sympy.Expr = None
    ) -> bool:
        truth = substituted(truth, {var1: cell[VAR1], var2: cell[VAR2], **cell})
        claim = substituted(self.claim if claim is None else claim, cell)
        interior = self._interior(cell, side)
        return interior.is_continuous(claim) and interior.is_zero(claim - truth)

    def _interior(self, cell: Values, side: int) -> Interior:
        """A variance that the cell fixes is gone from the formulas, but still bounds cov."""
        variances = {var1: cell[VAR1], var2: cell[VAR2]}
        return Interior({v: value.xreplace(self.sweep) for v, value in variances.items()}, side)


def _has_no_value(expr: sympy.Basic, cell: Values) -> bool:
    try:
        substituted(expr, cell)
    except UndefinedError:
        return True
    except UndecidedError:  # a branch has none: so has the whole, if no test can choose another
        if not all(_has_no_value(test.lhs - test.rhs, cell) for test in expr.atoms(sympy.Rel)):
            raise
        return True
    return False


def _may_jump(expr: sympy.Expr) -> bool:
    """If not, its value on an edge, where it has one, is its limit from inside."""
    return bool(
        expr.has(sympy.Piecewise, sympy.sign, sympy.atan2)
        or any(p.exp.free_symbols and not p.base.is_positive for p in expr.atoms(sympy.Pow))
    )
