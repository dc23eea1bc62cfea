"""Exact rational functions of several variables, on FLINT's polynomials.

SymPy's own `cancel` would take minutes on the coefficients of a rectified power of degree ten.
"""

from collections.abc import Iterator
from typing import Any

import flint
import sympy

_GENERATORS = 24
# The budget counts operations, so that a formula has the same fate on every machine.
MAX_TERMS = 20_000
MAX_WORK = 400_000_000
_IN_PYTHON, _IN_SYMPY = 1000, 6000  # the cost of an operation, and of a term written out

Polynomial = Any  # flint.fmpq_mpoly


class OutOfReach(Exception):
    """The rules do not apply to this formula, or its budget is spent."""


class Field:
    """Rational functions over Q of generators that are added as they are met."""

    def __init__(self) -> None:
        self.context = flint.fmpq_mpoly_ctx.get(("g", _GENERATORS), "lex")
        self.generators: list[sympy.Expr] = []
        self.work = 0
        self.zero, self.one = self.number(0), self.number(1)

    def number(self, value: Any) -> "Ratio":
        constant = self.context.constant(flint.fmpq(value.numerator, value.denominator))
        return Ratio(self, constant, self.context.constant(1))

    def ratio(self, polynomial: Polynomial) -> "Ratio":
        return Ratio(self, polynomial, self.one.denominator)

    def index(self, generator: sympy.Expr) -> int:
        if generator not in self.generators:
            if len(self.generators) == _GENERATORS:
                raise OutOfReach(f"it has more than {_GENERATORS} symbols and constants")
            self.generators.append(generator)
        return self.generators.index(generator)

    def convert(self, expr: sympy.Expr) -> "Ratio":
        """Anything that is not arithmetic, such as `pi` or `log(2)`, becomes a generator."""
        if expr.is_Rational:
            return self.number(expr)
        if expr.is_Add or expr.is_Mul:
            result, *others = map(self.convert, expr.args)
            for other in others:
                result = result + other if expr.is_Add else result * other
            return result
        if expr.is_Pow and expr.exp.is_Integer:
            return self.convert(expr.base) ** int(expr.exp)
        return self.ratio(self.context.gen(self.index(expr)))

    def terms(self, polynomial: Polynomial) -> Iterator[tuple[sympy.Rational, dict[Any, int]]]:
        """Each term as its coefficient and the power of each generator in it."""
        self.charge(_IN_SYMPY * len(polynomial))
        for powers, coefficient in polynomial.terms():
            used = {g: int(n) for g, n in zip(self.generators, powers, strict=False) if n}
            yield sympy.Rational(int(coefficient.p), int(coefficient.q)), used

    def expression(self, polynomial: Polynomial) -> sympy.Expr:
        terms = self.terms(polynomial)
        return sympy.Add(*(sympy.Mul(c, *(g**n for g, n in used.items())) for c, used in terms))

    def spend(self, first: Polynomial, second: Polynomial) -> None:
        too_long = max(len(first), len(second)) > MAX_TERMS
        self.charge(MAX_WORK if too_long else 4 * len(first) * len(second) + _IN_PYTHON)

    def charge(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise OutOfReach("the algebra passed its budget")


class Ratio:
    """numerator / denominator in lowest terms, with a monic denominator."""

    __slots__ = ("denominator", "field", "numerator")

    def __init__(self, field: Field, numerator: Polynomial, denominator: Polynomial) -> None:
        if not denominator.is_one():
            if denominator.is_zero():
                raise OutOfReach("it divides by zero")
            common = numerator.gcd(denominator)
            common *= denominator.leading_coefficient()
            numerator, denominator = numerator / common, denominator / common
        self.field, self.numerator, self.denominator = field, numerator, denominator

    def _operand(self, other: "Ratio | int") -> "Ratio":
        other = other if isinstance(other, Ratio) else self.field.number(other)
        self.field.spend(self.numerator, other.denominator)
        self.field.spend(self.denominator, other.numerator)
        return other

    def __add__(self, other: "Ratio | int") -> "Ratio":
        if not other:
            return self
        other = self._operand(other)
        shared = self.denominator.gcd(other.denominator)
        mine, theirs = self.denominator / shared, other.denominator / shared
        numerator = self.numerator * theirs + other.numerator * mine
        return Ratio(self.field, numerator, self.denominator * theirs)

    def __mul__(self, other: "Ratio | int") -> "Ratio":
        if not (self and other):
            return self.field.zero
        other = self._operand(other)
        self.field.spend(self.numerator, other.numerator)
        numerator = self.numerator * other.numerator
        return Ratio(self.field, numerator, self.denominator * other.denominator)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Ratio":
        return self * -1

    def __sub__(self, other: "Ratio | int") -> "Ratio":
        return self + other * -1

    def __truediv__(self, other: "Ratio | int") -> "Ratio":
        return self * self._operand(other) ** -1

    def __pow__(self, exponent: int) -> "Ratio":
        base = self if exponent >= 0 else Ratio(self.field, self.denominator, self.numerator)
        result = self.field.one
        for _ in range(abs(exponent)):
            result *= base
        return result

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ratio) and (self.numerator, self.denominator) == (
            other.numerator,
            other.denominator,
        )

    def __hash__(self) -> int:
        return hash(
            (tuple(self.numerator.monoms()[:3]), len(self.numerator), len(self.denominator))
        )

    def derivative(self, symbol: sympy.Symbol) -> "Ratio":
        index, top, bottom = self.field.index(symbol), self.numerator, self.denominator
        self.field.spend(top, bottom)
        numerator = top.derivative(index) * bottom - top * bottom.derivative(index)
        return Ratio(self.field, numerator, bottom**2)

    def factors(self) -> tuple[sympy.Rational, list[tuple[Polynomial, int]]]:
        """A rational number, and irreducible integer polynomials with their signed powers."""
        (top, above), (bottom, below) = self.numerator.factor(), self.denominator.factor()
        content = top / bottom
        powers = [(f, int(n)) for f, n in above] + [(f, -int(n)) for f, n in below]
        return sympy.Rational(int(content.p), int(content.q)), powers
