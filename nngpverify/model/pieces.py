"""An activation as analytic pieces between breaks, and its derivatives as distributions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import sympy

from nngpverify.model.errors import InputError, quoted
from nngpverify.model.limits import MAX_BREAKS
from nngpverify.model.roots import ordered, roots_between, sign_of
from nngpverify.model.symbols import x

_SWITCHES = (sympy.Abs, sympy.sign, sympy.Max, sympy.Min, sympy.Piecewise)

Span = tuple[sympy.Expr, sympy.Expr, sympy.Expr]  # low, high, formula


class Spike(NamedTuple):
    """weight * (the `order`-th derivative of Dirac's delta at `location`)."""

    location: sympy.Expr
    order: int
    weight: sympy.Expr


@dataclass(frozen=True)
class Pieces:
    """`formulas[i]` is analytic between `breaks[i - 1]` and `breaks[i]`; `spikes` are added."""

    breaks: tuple[sympy.Expr, ...]
    formulas: tuple[sympy.Expr, ...]
    spikes: tuple[Spike, ...] = ()

    @property
    def exact(self) -> bool:
        """False if a break was located by numerical search rather than solved for."""
        return not any(point.has(sympy.Float) for point in self.breaks)

    def spans(self) -> Iterator[Span]:
        ends = (-sympy.oo, *self.breaks, sympy.oo)
        return zip(ends, ends[1:], self.formulas, strict=False)

    def sides(self, index: int) -> tuple[sympy.Expr, sympy.Expr]:
        """The limits from the left and from the right at a break."""
        point = self.breaks[index]
        left, right = self.formulas[index : index + 2]
        return one_sided(left, point, "-"), one_sided(right, point, "+")

    def derivative(self, order: int = 1) -> "Pieces":
        """The derivative in the sense of distributions: each jump leaves a spike."""
        if order == 0:
            return self
        spikes = [spike._replace(order=spike.order + 1) for spike in self.spikes]
        for index, point in enumerate(self.breaks):
            left, right = self.sides(index)
            jump = sympy.expand(right - left)
            if not jump.is_finite and not (jump.free_symbols and not jump.has(sympy.oo, -sympy.oo)):
                raise InputError(
                    f"A derivative of the activation is unbounded at x = {point}, so this "
                    "derivative of the kernel is not available. Ask for a lower one."
                )
            if jump.has(sympy.Float) and abs(jump) < 1e-30:
                continue
            if jump != 0:
                spikes.append(Spike(point, 0, jump))
        slopes = tuple(formula.diff(x) for formula in self.formulas)
        return Pieces(self.breaks, slopes, tuple(spikes)).derivative(order - 1)

    def regular(self) -> sympy.Expr:
        """The pieces as one expression, without the spikes."""
        branches = [(f, x <= point) for f, point in zip(self.formulas, self.breaks, strict=False)]
        return sympy.Piecewise(*branches, (self.formulas[-1], True), evaluate=not self.breaks)


def one_sided(formula: sympy.Expr, point: sympy.Expr, side: str) -> sympy.Expr:
    """The limit of a piece at one of its ends."""
    value = formula.subs(x, point)
    if not value.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.AccumBounds):
        return value
    try:
        return sympy.limit(formula, x, point, side)
    except (NotImplementedError, ValueError, sympy.PoleError):
        return sympy.nan


def split(expr: sympy.Expr) -> Pieces:
    """Find the kinks, jumps and singular points of an expression in x."""
    spans: list[Span] = []
    for low, high, formula in _smooth_spans(expr, -sympy.oo, sympy.oo):
        if spans and spans[-1][2] == formula:
            low = spans.pop()[0]
        spans.append((low, high, formula))
    breaks, formulas = [], []
    for low, high, formula in spans:
        singular = [p for g in _singular_when_zero(formula) for p in roots_between(g, low, high)]
        for end in (*ordered(singular), high):
            breaks.append(end)
            formulas.append(formula)
    _limit_breaks(len(breaks) - 1)
    return Pieces(tuple(breaks[:-1]), tuple(formulas))


def inner_point(low: sympy.Expr, high: sympy.Expr, share: sympy.Expr = sympy.S.Half) -> sympy.Expr:
    """A point strictly between two ends, either of which may be infinite."""
    if low.is_infinite:
        return share if high.is_infinite else high - share
    return low + share if high.is_infinite else low + share * (high - low)


def _limit_breaks(count: int) -> None:
    if count > MAX_BREAKS:
        raise InputError(f"The activation has more than {MAX_BREAKS} kinks, which is the limit.")


def _smooth_spans(expr: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> list[Span]:
    switch = _innermost_switch(expr)
    if switch is None:
        return [(low, high, expr)]
    cuts = ordered(p for g in _switching(switch) for p in roots_between(g, low, high))
    ends = (low, *cuts, high)
    spans: list[Span] = []
    for left, right in pairwise(ends):
        chosen = expr.xreplace({switch: _branch(switch, left, right)})
        spans += _smooth_spans(chosen, left, right)
        _limit_breaks(len(spans) // 4)
    return spans


def _innermost_switch(expr: sympy.Basic) -> sympy.Expr | None:
    """A switch whose deciding arguments are smooth. Branches wait until they are chosen."""
    if not expr.has(x):
        return None
    deciding = [pair.cond for pair in expr.args] if isinstance(expr, sympy.Piecewise) else expr.args
    for part in deciding:
        if (found := _innermost_switch(part)) is not None:
            return found
    return expr if isinstance(expr, _SWITCHES) else None


def _switching(switch: sympy.Expr) -> list[sympy.Expr]:
    """Functions whose zeros are the only places where `switch` changes branch."""
    if isinstance(switch, sympy.Piecewise):
        tests = set().union(*(pair.cond.atoms(sympy.Rel) for pair in switch.args))
        differences = [test.lhs - test.rhs for test in tests]
    elif isinstance(switch, sympy.Max | sympy.Min):
        differences = [a - b for i, a in enumerate(switch.args) for b in switch.args[:i]]
    else:
        differences = [switch.args[0]]
    return [*differences, *(g for f in differences for g in _singular_when_zero(f))]


def _branch(switch: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr:
    def side(function: sympy.Expr) -> int:
        shares = (sympy.Rational(1, 2), sympy.Rational(3, 7))  # the first may be a touching zero
        signs = (sign_of(function.subs(x, inner_point(low, high, share))) for share in shares)
        return next(filter(None, signs), 0)

    if isinstance(switch, sympy.Piecewise):
        for formula, condition in switch.args:
            truths = {t: t.func(side(t.lhs - t.rhs), 0) for t in condition.atoms(sympy.Rel)}
            if condition.xreplace(truths):
                return formula
        raise InputError(f"{quoted(switch)} has no value for x between {low} and {high}.")
    if isinstance(switch, sympy.Max | sympy.Min):
        wanted = 1 if isinstance(switch, sympy.Max) else -1
        best = switch.args[0]
        for other in switch.args[1:]:
            best = other if side(other - best) == wanted else best
        return best
    direction = sympy.Integer(side(switch.args[0]))
    return direction * switch.args[0] if isinstance(switch, sympy.Abs) else direction


def _singular_when_zero(formula: sympy.Expr) -> Iterator[sympy.Expr]:
    """Denominators, and the arguments of roots and logarithms."""
    for node in sympy.preorder_traversal(formula):
        if node.is_Pow and not (node.exp.is_Integer and node.exp > 0):
            yield node.base
        elif isinstance(node, sympy.log):
            yield node.args[0]
        elif isinstance(node, sympy.tan):
            yield sympy.cos(node.args[0])
        elif isinstance(node, sympy.asin | sympy.acos | sympy.atanh | sympy.acosh):
            yield from (node.args[0] - 1, node.args[0] + 1)
        elif isinstance(node, sympy.atan2):
            yield node.args[0]
