"""A closed form together with its values at zero variance, where the formula may read 0/0."""

from dataclasses import dataclass
from functools import lru_cache

import sympy

from nngpverify.model.activation import Activation
from nngpverify.model.definition import value_at
from nngpverify.model.expectation import Expectation
from nngpverify.model.symbols import cov, var1, var2, x
from nngpverify.symbolic.derivation import derive

INFINITE = sympy.Dummy("infinite", positive=True)  # unlike oo, it gives 0 when multiplied by 0


@dataclass(frozen=True)
class ClosedForm:
    inside: sympy.Expr
    edges: tuple[sympy.Expr, ...]  # at var1 = 0, at var2 = 0, and at both
    is_continuous: bool = True  # the edges are the limits of `inside`

    def diff(self, parameter: sympy.Symbol) -> "ClosedForm":
        edges = tuple(edge.diff(parameter) for edge in self.edges)
        return ClosedForm(self.inside.diff(parameter), edges, self.is_continuous)

    def finite_part(self) -> "ClosedForm":
        """Without the terms that blow up at |rho| = 1, and 0 at zero variance.

        Those terms come from odd powers of sqrt(var1 var2 - cov^2) in the kernel. Along any path
        that keeps the determinant at 0, or that the kernel is smooth along, they cancel.
        """

        def kept(expr: sympy.Expr) -> sympy.Expr:
            if expr.is_Add or expr.is_Mul:
                return expr.func(*map(kept, expr.args))
            blows_up = expr.is_Pow and expr.exp.is_negative and expr.base == var1 * var2 - cov**2
            return sympy.S.Zero if blows_up else expr

        return ClosedForm(kept(self.inside), (sympy.S.Zero,) * 3, False)


@lru_cache(maxsize=1024)
def closed_form(expectation: Expectation) -> ClosedForm | None:
    inside = derive(expectation).expr
    if inside is None:
        return None
    sides = (expectation.left, expectation.left_order), (expectation.right, expectation.right_order)
    left, right = (derive(Expectation(f, f.power(0), order)).expr for f, order in sides)
    if left is None or right is None:
        return None
    limits = [_limit_at_zero(f, order) for f, order in sides]
    values = [
        limit if order else value_at(f.expr, f.pieces, sympy.S.Zero)
        for (f, order), limit in zip(sides, limits, strict=True)
    ]
    edges = (values[0] * right.xreplace({var1: var2}), left * values[1], values[0] * values[1])
    scale = sympy.Rational(expectation.scale)
    return ClosedForm(inside, tuple(scale * edge for edge in edges), values == limits)


def _limit_at_zero(activation: Activation, order: int) -> sympy.Expr:
    """The limit of E[f^(order)(u)] as the variance falls."""
    pieces = activation.pieces.derivative(order)
    zero = sympy.S.Zero
    if zero not in pieces.breaks:
        return pieces.formulas[sum(bool(p.is_negative) for p in pieces.breaks)].subs(x, 0)
    # Spikes of odd order have mean 0; of the others, the highest outgrows the rest.
    spikes = (s for s in pieces.spikes if s.location == 0 and s.order % 2 == 0)
    growth = sum(s.weight * (-INFINITE) ** (s.order // 2) * INFINITE for s in spikes)
    return growth + sum(pieces.sides(pieces.breaks.index(zero))) / 2
