"""Rigorous bounds on a formula over a whole half-line, for the tails of an integral."""

from functools import reduce
from typing import NamedTuple

import sympy
from flint import arb

from nngpverify.highprec.balls import REAL, ball, size, within
from nngpverify.model.symbols import x

_ZERO = sympy.S.Zero
_LIMITS = {"tanh": (-1, 1), "erf": (-1, 1), "erfc": (2, 0), "Sigmoid": (0, 1)}
_THROUGH_ZERO = ("sin", "tanh", "erf", "atan", "asinh")  # |f(z)| <= 2 |z|


class Order(NamedTuple):
    """Values in factor * exp(quadratic x^2 + linear x) * x^power. A NaN factor says nothing."""

    factor: arb
    quadratic: sympy.Expr = _ZERO
    linear: sympy.Expr = _ZERO
    power: sympy.Expr = _ZERO

    @property
    def rates(self) -> tuple[sympy.Expr, ...]:
        return self.quadratic, self.linear, self.power

    @property
    def grows(self) -> bool:
        return self.rates > (0, 0, 0)


class HalfLine:
    """Arithmetic of orders for x >= start, where start >= 1."""

    def __init__(self, start: arb) -> None:
        self.start = start

    def order(self, expr: sympy.Expr) -> Order:
        if not expr.has(x):
            return Order(ball(expr))
        if expr == x:
            return Order(arb(1), power=sympy.S.One)
        if expr.is_Add:
            constant, rest = expr.as_independent(x, as_Add=True)
            if constant and isinstance(power := rest / -constant, sympy.exp):
                z = self.order(power.args[0])
                if z.rates < (0, 0, 0):  # 1 - exp(z) cancels; use the mean value theorem
                    return _product(z, Order(-ball(constant) * self._range(z).exp()))
            return self._sum(*map(self.order, expr.args))
        if expr.is_Mul:
            return reduce(_product, map(self.order, expr.args))
        if expr.is_Pow and expr.exp.has(x):
            return self._exp(expr.exp * sympy.log(expr.base))
        if expr.is_Pow:
            base = self.order(expr.base)
            exponent = int(expr.exp) if expr.exp.is_Integer else ball(expr.exp)
            return Order(REAL["Pow"](base.factor, exponent), *(r * expr.exp for r in base.rates))
        if isinstance(expr, sympy.exp):
            return self._exp(expr.args[0])
        if isinstance(expr, sympy.sinh | sympy.cosh):
            return self.order(expr.rewrite(sympy.exp, deep=False))
        if isinstance(expr, sympy.atan2):
            return Order(within(arb(4)))
        name, inner = type(expr).__name__, self.order(expr.args[0])
        if name == "Sigmoid" and inner.grows and inner.factor < 0:
            return self.order(sympy.exp(expr.args[0]) * expr.func(-expr.args[0]))
        return self._function(name, inner)

    def _shape(self, order: Order) -> arb:
        quadratic, linear, power = map(ball, order.rates)
        return ((quadratic * self.start + linear) * self.start + power * self.start.log()).exp()

    def _monotonic(self, order: Order, direction: int) -> bool:
        """Whether the shape moves in `direction` all the way from the start."""
        quadratic, linear, power = (direction * ball(rate) for rate in order.rates)
        slope = 2 * quadratic * self.start + linear + power.min(0) / self.start
        return bool(quadratic >= 0 and slope >= 0)

    def _range(self, order: Order) -> arb:
        """All the values, if they are bounded."""
        if not any(order.rates):
            return order.factor
        if not self._monotonic(order, -1):
            return arb.nan()
        return (order.factor * self._shape(order)).union(0)

    def _sum(self, *terms: Order) -> Order:
        leading = max(term.rates for term in terms)
        inverse = Order(arb(1), *(-rate for rate in leading))
        return Order(sum(self._range(_product(term, inverse)) for term in terms), *leading)

    def _exp(self, exponent: sympy.Expr) -> Order:
        terms = sympy.Add.make_args(sympy.expand_mul(sympy.expand_multinomial(exponent)))
        split = [term.as_independent(x, as_Add=False) for term in terms]
        quadratic, linear = (sympy.Add(*(c for c, f in split if f == x**n)) for n in (2, 1))
        rest = self.order(sympy.Add(*(c * f for c, f in split if f not in (x, x**2))))
        if not rest.grows:
            return Order(self._range(rest).exp(), quadratic, linear)
        if rest.factor < 0:
            return Order(within(arb(1)), quadratic, linear)
        degree = 1 if rest.rates <= (0, 0, 1) else 2
        slope = self._range(_product(rest, Order(arb(1), power=sympy.Integer(-degree))))
        if not slope.is_finite():
            return Order(arb.nan())
        mantissa, shift = slope.upper().man_exp()
        rate = int(mantissa) * sympy.Integer(2) ** int(shift)
        return Order(within(arb(1)), quadratic + rate * (degree - 1), linear + rate * (2 - degree))

    def _function(self, name: str, inner: Order) -> Order:
        if name == "log" and any(inner.rates):
            return self._log(inner)
        if name in _THROUGH_ZERO and inner.rates < (0, 0, 0):
            return Order(within(2 * size(inner.factor)), *inner.rates)
        if not inner.grows:
            return Order(REAL[name](self._range(inner)))
        if name in ("sin", "cos"):
            return Order(within(arb(1)))
        escapes = not inner.factor.contains(0) and self._monotonic(inner, 1)
        if name in _LIMITS or name == "atan":
            low, high = map(arb, _LIMITS.get(name, (-2, 2)))
            if not escapes:
                return Order(low.union(high))
            first = REAL[name](inner.factor * self._shape(inner))
            return Order(first.union(high if inner.factor > 0 else low))
        if name == "Softplus" and inner.factor > 0:  # z < softplus(z) < z + 1
            return self._sum(inner, Order(arb(0).union(1)))
        if name in ("Softplus", "asinh", "acosh"):  # |f(z)| <= |z| + 1
            return self._sum(Order(within(size(inner.factor)), *inner.rates), Order(within(arb(1))))
        return Order(arb.nan())

    def _log(self, inner: Order) -> Order:
        quadratic, linear, power = map(ball, inner.rates)
        parts = [
            Order(quadratic, power=sympy.Integer(2)),
            Order(linear, power=sympy.S.One),
            Order(power * within(arb(3)), power=sympy.Rational(1, 8)),  # log x <= 3 x^(1/8)
        ]
        return self._sum(Order(inner.factor.log()), *(p for p in parts if not p.factor.is_zero()))


def _product(first: Order, second: Order) -> Order:
    rates = (a + b for a, b in zip(first.rates, second.rates, strict=True))
    return Order(first.factor * second.factor, *rates)
