"""The branches of a formula: which of them no point takes, and which it keeps for an edge."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import sympy
from sympy.logic.boolalg import Boolean

from nngpverify.model.symbols import cov, var1, var2
from nngpverify.symbolic.identity import Interior
from nngpverify.verification.claims.question import Question, Sample
from nngpverify.verification.claims.reading import POSITIVE, VAR1, VAR2
from nngpverify.verification.claims.values import (
    UndecidedError,
    UndefinedError,
    Values,
    holds_at,
    precision,
    substituted,
)

_ZERO = sympy.S.Zero
_BITS = 400
ZERO_VARIANCE = (
    {VAR1: _ZERO, VAR2: var2, cov: _ZERO},
    {VAR1: var1, VAR2: _ZERO, cov: _ZERO},
    {VAR1: _ZERO, VAR2: _ZERO, cov: _ZERO},
)
_EDGES = (*({**POSITIVE, cov: rho * sympy.sqrt(var1 * var2)} for rho in (0, 1, -1)), *ZERO_VARIANCE)


def on_own_branch(claim: sympy.Expr, edge: Values) -> sympy.Expr:
    """`claim` with each switch thrown that is one way all over the inside, and another on `edge`.

    Only a formula that this leaves alone can be said to reach the edge from inside.
    """
    thrown = {}
    for switch, inside in _steady(claim).items():
        with suppress(UndefinedError, UndecidedError):
            if (outcome := substituted(switch, edge)) != inside:
                thrown[switch] = outcome
    return substituted(claim, thrown) if thrown else claim


def unreached(question: Question, tests: list[Boolean], samples: list[Sample]) -> Boolean | None:
    """One of `tests` that no sample passes, and that is not shown to fail on the whole domain."""
    with precision(_BITS):
        for test in dict.fromkeys(tests):
            is_reached = any(holds_at(test, question.values(sample)) for sample in samples)
            if not (is_reached or _is_impossible(test)):
                return test
    return None


def branches(claim: sympy.Expr) -> Iterator[Boolean]:
    """The condition under which each is taken."""
    for node in sympy.preorder_traversal(claim):
        if isinstance(node, sympy.Piecewise):
            tests = [test for _, test in node.args]
            yield from (sympy.And(t, *map(sympy.Not, tests[:i])) for i, t in enumerate(tests))
        elif isinstance(node, sympy.Max | sympy.Min):
            beats = sympy.Gt if isinstance(node, sympy.Max) else sympy.Lt
            yield from (sympy.And(*(beats(a, b) for b in node.args if b != a)) for a in node.args)
        elif isinstance(node, sympy.Abs | sympy.sign):
            yield from (sympy.Gt(node.args[0], 0), sympy.Lt(node.args[0], 0))


@lru_cache(maxsize=16)
def _steady(claim: sympy.Expr) -> dict[sympy.Basic, sympy.Basic]:
    """The tests and signs that have one outcome all over the inside."""
    options = [
        *((t, o, ~t if o else t) for t in claim.atoms(sympy.Rel) for o in (True, False)),
        *((s, o, s.args[0] * o <= 0) for s in claim.atoms(sympy.sign) for o in (1, -1)),
    ]
    return {
        switch: sympy.S(outcome)
        for switch, outcome, otherwise in options
        if Interior().excludes(otherwise.xreplace(POSITIVE))
    }


def _is_impossible(test: Boolean) -> bool:
    def fails(cell: Values, side: int = 0) -> bool:
        try:
            return Interior(correlation_sign=side).excludes(substituted(test, cell))
        except UndefinedError:  # as a test of rho is at zero variance
            return not test.has(sympy.Or)
        except UndecidedError:
            return False

    return fails(POSITIVE, 1) and fails(POSITIVE, -1) and all(map(fails, _EDGES))
