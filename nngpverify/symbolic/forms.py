"""Expressions as sums of (a rational function) x (square roots, an exponential, functions).

Every step is an identity wherever the expression is real and finite, and whatever is not
understood is kept whole. So a form with no terms proves that its expression is zero.
"""

from functools import cache, reduce
from typing import NamedTuple

import sympy

from nngpverify.symbolic.domain import Substitution
from nngpverify.symbolic.rational import Field, OutOfReach, Polynomial, Ratio

_MAX_MONOMIALS = 2_000
_MAX_SWEPT_TERMS = 40


class Monomial(NamedTuple):
    """sqrt(r) for each r in `radicands`, times exp(`exponent`), times `others`."""

    radicands: frozenset[Ratio] = frozenset()
    exponent: frozenset[tuple["Monomial", Ratio]] = frozenset()  # the items of a Form
    others: sympy.Expr = sympy.S.One


Form = dict[Monomial, Ratio]
UNIT = Monomial()


def add(*forms: Form) -> Form:
    total: Form = {}
    for form in forms:
        for monomial, coefficient in form.items():
            total[monomial] = coefficient + total.get(monomial, 0)
    if len(total) > _MAX_MONOMIALS:
        raise OutOfReach("it has too many terms")
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def scale(form: Form, factor: Ratio | int) -> Form:
    return add({monomial: coefficient * factor for monomial, coefficient in form.items()})


def multiply(first: Form, second: Form) -> Form:
    products = []
    for left, a in first.items():
        for right, b in second.items():
            coefficient = reduce(Ratio.__mul__, left.radicands & right.radicands, a * b)
            exponent = frozenset(add(dict(left.exponent), dict(right.exponent)).items())
            radicands = left.radicands ^ right.radicands
            products.append(
                {Monomial(radicands, exponent, left.others * right.others): coefficient}
            )
    return add(*products)


class Collector:
    """Turns expressions into forms and back.

    `domain` is a substitution that sweeps the domain as its positive symbols vary. It is used only
    to find the signs of polynomials.
    """

    def __init__(self, domain: Substitution | None = None) -> None:
        self.field = Field()
        self.domain = domain or {}
        self.one: Form = {UNIT: self.field.one}
        self.form = cache(self._form)
        self.sign = cache(self._sign)
        self.factored = cache(self._factored)

    def _form(self, expr: sympy.Expr) -> Form:
        if expr.is_Rational or expr.is_Symbol or expr is sympy.pi:
            return add({UNIT: self.field.convert(expr)})
        if expr is sympy.I:
            return {Monomial(frozenset([-self.field.one])): self.field.one}
        if expr.is_Add:
            return add(*map(self.form, expr.args))
        if expr.is_Mul:
            return reduce(multiply, map(self.form, expr.args))
        if isinstance(expr, sympy.exp) or expr is sympy.E:
            exponent = self.form(expr.args[0]) if expr.args else self.one
            return {Monomial(exponent=frozenset(exponent.items())): self.field.one}
        if expr.is_Pow and expr.exp.is_Rational and expr.exp.q <= 2:
            base = self.form(expr.base)
            return self.power(self.root(base) if expr.exp.q == 2 else base, expr.exp.p)
        if expr.is_Pow and expr.base.is_positive and not expr.exp.is_number:
            return self.form(sympy.exp(expr.exp * sympy.log(expr.base), evaluate=False))
        if not expr.is_Function or not all(isinstance(part, sympy.Expr) for part in expr.args):
            return self.opaque(expr)
        return self.function(expr)

    def function(self, call: sympy.Expr) -> Form:
        """A function of arguments in standard form."""
        tidy = call.func(*(self.expression(self.form(argument)) for argument in call.args))
        return self.opaque(tidy) if tidy.func == call.func else self.form(tidy)

    def opaque(self, expr: sympy.Expr) -> Form:
        if expr.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
            raise OutOfReach("it is undefined")
        return {Monomial(others=expr): self.field.one}

    def power(self, base: Form, exponent: int) -> Form:
        if exponent < 0:
            return self.power(self.inverse(base), -exponent)
        return reduce(multiply, [base] * exponent, self.one)

    def inverse(self, form: Form) -> Form:
        if len(form) == 1:
            [(monomial, coefficient)] = form.items()
            exponent = frozenset(scale(dict(monomial.exponent), -1).items())
            divisor = reduce(Ratio.__mul__, monomial.radicands, coefficient)
            return {Monomial(monomial.radicands, exponent, 1 / monomial.others): divisor**-1}
        radicands = [radicand for monomial in form for radicand in monomial.radicands]
        if radicands and all(monomial[1:] == UNIT[1:] for monomial in form):
            conjugate = {m: -c if radicands[0] in m.radicands else c for m, c in form.items()}
            if norm := multiply(form, conjugate):
                return multiply(conjugate, self.inverse(norm))
        return self.opaque(1 / self.expression(form))

    def root(self, form: Form) -> Form:
        """The square root, with every factor of known sign taken out or given its own radical."""
        if not form:
            return {}
        if set(form) != {UNIT}:
            return self.opaque(sympy.sqrt(self.expression(form)))
        content, factors = form[UNIT].factors()
        outside, unknown, radicands = self.field.one, self.field.one, set()
        for polynomial, power in factors:
            factor = self.field.ratio(polynomial)
            if sign := self.sign(factor):
                content *= sign ** abs(power)
                outside *= (factor * sign) ** (power // 2)
                radicands |= {factor * sign} if power % 2 else set()
            else:
                unknown *= factor**power
        for prime, power in sympy.factorrat(abs(content), limit=1000).items():
            outside *= self.field.number(prime) ** (power // 2)
            radicands |= {self.field.number(prime)} if power % 2 else set()
        if (unknown := unknown * int(sympy.sign(content))) != self.field.one:
            radicands.add(unknown)
        return {Monomial(frozenset(radicands)): outside}

    def _sign(self, ratio: Ratio) -> int:
        """+1 or -1 if the signs of its coefficients show that sign on the domain; else 0."""
        sign = self._evident_sign(ratio)
        product = ratio.numerator * ratio.denominator
        if sign or not self.domain or len(product) > _MAX_SWEPT_TERMS:
            return sign
        swept = self.field.expression(product).xreplace(self.domain)
        return self._evident_sign(self.field.convert(swept))

    def _evident_sign(self, ratio: Ratio) -> int:
        return self._common_sign(ratio.numerator) * self._common_sign(ratio.denominator)

    def _common_sign(self, polynomial: Polynomial) -> int:
        """A sum of terms of one sign, of which at least one cannot vanish."""
        signs, strict = set(), False
        for coefficient, used in self.field.terms(polynomial):
            if not all(g.is_positive or (g.is_real and n % 2 == 0) for g, n in used.items()):
                return 0
            signs.add(1 if coefficient > 0 else -1)
            strict |= all(generator.is_nonzero for generator in used)
        return signs.pop() if strict and len(signs) == 1 else 0

    def expression(self, form: Form) -> sympy.Expr:
        return sympy.Add(*(self.term(monomial, c) for monomial, c in form.items()))

    def term(self, monomial: Monomial, coefficient: Ratio) -> sympy.Expr:
        roots = [sympy.sqrt(self._radicand(radicand)) for radicand in monomial.radicands]
        exponential = sympy.exp(self.expression(dict(monomial.exponent)))
        return sympy.Mul(*self.factored(coefficient), *roots, exponential, monomial.others)

    def _radicand(self, ratio: Ratio) -> sympy.Expr:
        return self.field.expression(ratio.numerator) / self.field.expression(ratio.denominator)

    def _factored(self, ratio: Ratio) -> list[sympy.Expr]:
        """Factors that are positive where possible, so that they merge with their radicals."""
        content, factors = ratio.factors()
        parts = []
        for polynomial, power in factors:
            part = self.field.expression(polynomial)
            sign = self.sign(self.field.ratio(polynomial)) or (
                -1 if part.as_coeff_Add()[0] < 0 or part.could_extract_minus_sign() else 1
            )
            content *= sign ** abs(power)
            parts.append((sign * part) ** power)
        return [content, *parts]
