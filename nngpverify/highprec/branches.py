"""A proof that an activation's pieces are its formula, where a search found the breaks.

Every abs, sign, max, min and condition is decided again on each piece, from signs that ball
arithmetic shows to hold on the whole of it. A search that missed a root fails here.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import pairwise

import sympy
from flint import arb, ctx

from nngpverify.highprec.asymptotics import HalfLine
from nngpverify.highprec.balls import REAL, SEARCH_DIGITS, ball, exclusive_arb, size
from nngpverify.model.activation import Activation
from nngpverify.model.evaluate import evaluator
from nngpverify.model.roots import roots_between, sign_of
from nngpverify.model.symbols import x

_MAX_SEGMENTS = 20_000
_MAX_MULTIPLICITY = 8


class _UndecidedError(Exception):
    """A sign may change. The arguments are the roots, if any are known."""


@lru_cache(maxsize=256)
def pieces_are_proved(activation: Activation) -> bool:
    with exclusive_arb():
        ctx.prec = 256
        return all(_holds(activation.expr, *span) for span in activation.pieces.spans())


def _holds(expr: sympy.Expr, low: sympy.Expr, high: sympy.Expr, formula: sympy.Expr) -> bool:
    try:
        decided = _decide(expr, lambda g: _sign_between(g, low, high))
    except _UndecidedError as error:
        parts = pairwise((low, *error.args, high))
        return bool(error.args) and all(_holds(expr, a, b, formula) for a, b in parts)
    return bool(decided == formula or sympy.expand(decided - formula) == 0)


def _decide(expr: sympy.Expr, sign: Callable[[sympy.Expr], int]) -> sympy.Expr:
    if expr.is_Atom or not expr.has(x):
        return expr
    if isinstance(expr, sympy.Piecewise):
        for formula, condition in expr.args:
            tests = condition.atoms(sympy.Rel)
            if condition.xreplace(
                {t: t.func(sign(_decide(t.lhs - t.rhs, sign)), 0) for t in tests}
            ):
                return _decide(formula, sign)
        raise _UndecidedError
    args = [_decide(arg, sign) for arg in expr.args]
    if isinstance(expr, sympy.Max | sympy.Min):
        wanted = 1 if isinstance(expr, sympy.Max) else -1
        return reduce(lambda a, b: b if sign(b - a) == wanted else a, args)
    if isinstance(expr, sympy.Abs | sympy.sign):
        return sign(args[0]) * (args[0] if isinstance(expr, sympy.Abs) else sympy.S.One)
    return expr.func(*args)


def _sign_between(g: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> int:
    """The one sign that g has on the open interval."""
    if not g.has(x) or g.is_positive or g.is_negative:
        return sign_of(g)
    ends = [end for end in (low, high) if end.is_finite]
    roots = roots_between(g, low, high)
    if roots := [r for r in roots if not any(ball(r).overlaps(ball(end)) for end in ends)]:
        raise _UndecidedError(*roots)
    function, signs = evaluator(g, [x], REAL), set()
    waiting = [(_clear_from(g, low, high, 1), _clear_from(g, high, low, -1))]
    for _ in range(_MAX_SEGMENTS):
        a, b = waiting.pop()
        if _is_signed(value := function(a.union(b))):
            signs.add(1 if value > 0 else -1)
        else:
            middle = ((a + b) / 2).mid()
            waiting += [(a, middle), (middle, b)]
        if not waiting and len(signs) == 1:
            return signs.pop()
        if len(signs) > 1:
            break
    raise _UndecidedError


def _clear_from(g: sympy.Expr, end: sympy.Expr, other: sympy.Expr, inward: int) -> arb:
    """A point inside, with no root of g between it and `end`."""
    if end.is_infinite:
        start, outward = 2 + (size(ball(other)) if other.is_finite else 0), g.subs(x, -inward * x)
        for _ in range(40):
            if _is_signed(HalfLine(arb(start)).order(outward).factor):
                return -inward * arb(start)
            start *= 2
        raise _UndecidedError
    for _ in range(_MAX_MULTIPLICITY):  # by Rolle, past the derivatives that vanish at the end
        if not _vanishes(g, end):
            break
        g = g.diff(x)
    function, point = evaluator(g, [x], REAL), ball(end)
    step = min(size(ball(other) - point) / 4, arb(1))
    for _ in range(200):
        if _is_signed(function(point.union(inside := point + inward * step))):
            return inside
        step /= 2
    raise _UndecidedError


def _vanishes(g: sympy.Expr, end: sympy.Expr) -> bool:
    """Whether g is 0 at `end`; or, if that came from a search, within its stated accuracy."""
    if not end.has(sympy.Float):
        return bool(sympy.expand(g.subs(x, end)) == 0)
    with ctx.workprec(4 * SEARCH_DIGITS):
        function, point = evaluator(g, [x], REAL), ball(end).mid()
        step = point / arb(10) ** SEARCH_DIGITS
        return bool(function(point - step) * function(point + step) < 0)


def _is_signed(value: arb) -> bool:
    return bool(value > 0 or value < 0)
