"""A formula's value at an exact point, as a rational number or a rigorous ball.

Nothing is clipped: a root of a negative number has no value, and a comparison that the precision
cannot decide is reported as such.
"""

import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any

import mpmath
import sympy
from flint import acb, arb, ctx, fmpq

from nngpverify.highprec.balls import REAL, exclusive_arb
from nngpverify.model.estimate import Estimate

Values = Mapping[sympy.Symbol, sympy.Expr]

_LARGEST_EXACT_EXPONENT = 10_000
_LARGEST_IN_A_TOWER = 4
# The ends of a function's real domain, and whether they belong to it.
RANGES = {
    "sqrt": (0, None, True),
    "log": (0, None, False),
    "acosh": (1, None, True),
    "asin": (-1, 1, True),
    "acos": (-1, 1, True),
    "atanh": (-1, 1, False),
}


class UndefinedError(Exception):
    """The formula has no real value at the point."""


class UndecidedError(Exception):
    """The precision cannot tell whether it has one, or which branch applies."""


@contextmanager
def precision(bits: int) -> Iterator[None]:
    with exclusive_arb():
        ctx.prec = bits
        yield


def ball_at(expr: sympy.Expr, values: Values) -> arb:
    return arb(_decided(expr, values))


def holds_at(condition: sympy.Basic, values: Values) -> bool:
    """False also where the condition has no value, as one on rho has none at zero variance."""
    try:
        return bool(_decided(condition, values))
    except (UndefinedError, UndecidedError):
        return False


def as_estimate(ball: arb) -> Estimate:
    centre, radius = (
        mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(*map(int, part.man_exp())))
        for part in (ball.mid(), ball.rad())
    )
    return Estimate(centre, radius, "bound")


def substituted(expr: sympy.Basic, values: Values) -> sympy.Basic:
    """SymPy's exact substitution, or UndefinedError."""
    try:
        result = sympy.S(expr.xreplace(values))
    except (TypeError, ValueError):  # its refusals to compare NaN and complex numbers
        raise (UndecidedError if expr.has(sympy.Piecewise) else UndefinedError) from None
    except AttributeError:  # how its cache passes on a comparison that it cannot decide
        raise UndecidedError from None
    if result.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.I, sympy.AccumBounds):
        raise UndecidedError if result.has(sympy.Piecewise) else UndefinedError
    return result


def _decided(expr: sympy.Basic, values: Values) -> Any:
    """Balls cannot see that sqrt(2) sqrt(2) is 2, so exact arithmetic has the second try."""
    try:
        return Walk(values)(expr)
    except UndecidedError:
        exponents = (p.as_base_exp()[1] for p in expr.atoms(sympy.Pow, sympy.exp))
        may_be_huge = any(e.free_symbols for e in exponents) and (
            expr.has(sympy.log) or any(p.exp.free_symbols for p in expr.atoms(sympy.Pow))
        )
        is_tower = any(p.exp.has(sympy.Pow) for p in expr.atoms(sympy.Pow) if p.exp.free_symbols)
        largest = _LARGEST_IN_A_TOWER if is_tower else _LARGEST_EXACT_EXPONENT
        if may_be_huge and any(abs(v) > largest for v in values.values()):
            raise
    return Walk({})(substituted(expr, values))


class Walk:
    """Evaluates each part once, and only the branches that apply."""

    def __init__(self, values: Mapping[sympy.Symbol, Any]) -> None:
        self.values, self.known = values, dict[sympy.Basic, Any]()

    def __call__(self, node: sympy.Basic) -> Any:
        if node not in self.known:
            value = self.known[node] = self._value(node)
            if isinstance(value, arb) and not value.is_finite():
                raise UndecidedError
        return self.known[node]

    def _value(self, node: sympy.Basic) -> Any:
        if node.is_Rational:
            return fmpq(node.p, node.q)
        if node.is_Symbol:
            given = self.values[node]
            return self(given) if isinstance(given, sympy.Basic) else given
        match name := type(node).__name__:
            case "Piecewise":
                for formula, condition in node.args:
                    if self(condition):
                        return self(formula)
                raise UndefinedError
            case "And" | "Or":
                return self._junction(node.args, decisive=name == "Or")
            case "ITE":
                return self(node.args[1] if self(node.args[0]) else node.args[2])
        arguments = [self(argument) for argument in node.args]
        if node.is_Relational:
            return REAL[name](_sign(arguments[0] - arguments[1]), 0)
        if name in _EXACT:
            return _EXACT[name](*arguments)
        if name in RANGES:
            _require_within(arguments[0], *RANGES[name])
        if name not in REAL:
            raise UndecidedError
        return REAL[name](*(a if isinstance(a, bool) else arb(a) for a in arguments))

    def _junction(self, tests: tuple[sympy.Basic, ...], decisive: bool) -> bool:
        """SymPy reorders tests, so one that decides the outcome covers for one with no value."""
        failures: list[Exception] = []
        for test in tests:
            try:
                if self(test) == decisive:
                    return decisive
            except (UndefinedError, UndecidedError) as failure:
                failures.append(failure)
        if failures:
            raise max(failures, key=lambda failure: isinstance(failure, UndecidedError))
        return not decisive


def _sign(value: Any) -> int:
    if not (value > 0 or value < 0 or value == 0):
        raise UndecidedError
    return int(value > 0) - int(value < 0)


def _require_within(value: Any, low: int, high: int | None, closed: bool) -> None:
    margins = [value - low] if high is None else [value - low, high - value]
    if any(_sign(margin) < (not closed) for margin in margins):
        raise UndefinedError


def _power(base: Any, exponent: Any) -> Any:
    whole = isinstance(exponent, fmpq) and exponent.q == 1 and abs(exponent) <= 1000
    if whole and exponent >= 0:
        return reduce(operator.mul, [base] * int(exponent.p), fmpq(1))
    if (side := _sign(base)) == 0:
        if _sign(exponent) < 0:
            raise UndefinedError
        return fmpq(int(exponent == 0))
    if whole:
        return 1 / _power(base, -exponent)
    if side < 0:
        raise UndefinedError
    if isinstance(exponent, fmpq) and exponent.q == 2:
        square = isinstance(base, fmpq) and base.p.is_square() and base.q.is_square()
        root = fmpq(base.p.isqrt(), base.q.isqrt()) if square else arb(base).sqrt()
        return _power(root, 2 * exponent)
    return arb(base) ** arb(exponent)


def _atan2(y: Any, x: Any) -> arb:
    if not x > 0 and _sign(y) == 0 and _sign(x) == 0:
        raise UndefinedError
    return arb.atan2(arb(y), arb(x))


def _extreme(side: int, *values: Any) -> Any:
    def better(a: Any, b: Any) -> Any:
        return a if side * (a - b) >= 0 else b if side * (b - a) >= 0 else arb(a).union(arb(b))

    return reduce(better, values)


def _normal_cdf(z: Any) -> arb:
    return (-arb(z) / arb(2).sqrt()).erfc() / 2


def _bivariate_cdf(h: Any, k: Any, r: Any) -> arb:
    """Plackett's integral over the correlation, from 0."""
    _require_within(r, -1, 1, closed=True)
    first, second, h, k = _normal_cdf(h), _normal_cdf(k), arb(h), arb(k)
    if abs(r) == 1:
        return first.min(second) if r == 1 else (first + second - 1).max(arb(0))

    plus, minus = (h + k) * (h + k) / 8, (h - k) * (h - k) / 8

    def slope(z: acb, _: bool) -> acb:  # r = tanh(z) moves the singular ends to infinity
        growth = (2 * z).exp()
        return (-plus * (1 + 1 / growth) - minus * (1 + growth)).exp() * z.sech()

    return first * second + acb.integral(slope, 0, arb(r).atanh()).real / (2 * arb.pi())


_EXACT: dict[str, Any] = {
    **{name: REAL[name] for name in ("Add", "Mul", "Abs")},
    "Pow": _power,
    "sign": lambda z: fmpq(_sign(z)),
    "atan2": _atan2,
    "Max": lambda *values: _extreme(1, *values),
    "Min": lambda *values: _extreme(-1, *values),
    "Phi": _normal_cdf,
    "Phi2": _bivariate_cdf,
}
