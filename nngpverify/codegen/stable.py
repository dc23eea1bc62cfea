"""A derived expression as floating-point statements that keep their digits on the whole domain.

The rewrites go by the shape of a term, never by the activation that it came from.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import sympy

from nngpverify.codegen.angles import Fits, fitted, group_terms, split_groups
from nngpverify.codegen.coordinates import Coordinates, from_covariance, is_zero
from nngpverify.codegen.graph import (
    Node,
    as_array,
    call,
    lift,
    product,
    times,
    total,
    variable,
    where,
)
from nngpverify.codegen.polynomials import RHO, SD
from nngpverify.codegen.products import Products
from nngpverify.model.symbols import cov, var1, var2
from nngpverify.symbolic.edges import INFINITE, ClosedForm
from nngpverify.symbolic.forms import Form, Monomial, add
from nngpverify.symbolic.rational import OutOfReach
from nngpverify.symbolic.special import Phi, Phi2

_TO_COORDINATES = {var1: SD[0] ** 2, var2: SD[1] ** 2, cov: SD[0] * SD[1] * RHO}


def parameter_nodes(symbols: Sequence[sympy.Symbol]) -> dict[sympy.Symbol, Node]:
    """Parameters are numbered in generated code, until a target gives them safe names."""
    return {symbol: variable(f"_p{index}") for index, symbol in enumerate(symbols)}


def stable_forms(
    forms: Sequence[ClosedForm],
    parameters: Mapping[sympy.Symbol, Node],
    fits: Fits = "where they help",
    coordinates: Callable[[bool], Coordinates] = from_covariance,
) -> list[Node]:
    """Several closed forms, sharing their common parts."""
    if all(form.is_continuous for form in forms):
        builder = StableBuilder(coordinates(False), parameters, fits)
        found = [builder.stable(form.inside) for form in forms]
        if not builder.singular_at_zero:
            return found
    builder = StableBuilder(coordinates(True), parameters, fits)
    return [builder.with_edges(form) for form in forms]


class StableBuilder(Products):
    def __init__(
        self, at: Coordinates, parameters: Mapping[sympy.Symbol, Node], fits: Fits
    ) -> None:
        super().__init__(at, parameters)
        self.fits = fits
        self.shares_reciprocals = fits != "where they help"

    def stable(self, expr: sympy.Expr) -> Node:
        expr = expr.xreplace(_TO_COORDINATES)
        # pi - acos(r) cancels near r = -1.
        expr = expr.xreplace({sympy.pi - a: sympy.acos(-a.args[0]) for a in expr.atoms(sympy.acos)})
        groups, rest = split_groups(self, self.collector.form(expr))
        terms = [term for group in groups for term in group_terms(self, group, self.fits)]
        return total([*terms, *self._other_terms(rest)])

    def with_edges(self, form: ClosedForm) -> Node:
        inside = self.stable(form.inside)
        first, second, both = map(self._edge, form.edges)
        if first is second is both:
            return where(call("|", is_zero(1), is_zero(2)), both, inside)
        return where(is_zero(1), where(is_zero(2), both, first), where(is_zero(2), second, inside))

    def _edge(self, expr: sympy.Expr) -> Node:
        """The highest power of INFINITE decides, unless its weight is zero."""
        finite, *weights = map(self.stable, sympy.Poly(expr, INFINITE).all_coeffs()[::-1])
        return finite + times(weights[-1], lift(sympy.oo)) if weights else finite

    def _other_terms(self, form: Form) -> list[Node]:
        form, terms = dict(form), []
        if self.fits == "where they help":
            for monomial in [m for m in form if isinstance(m.others, sympy.acos)]:
                terms += self._small_angle(form, monomial)
        while form:
            monomial = next(iter(form))
            coefficient = form.pop(monomial)
            exponent = self._exponent(monomial)
            constant, function = monomial.others.as_independent(*SD, RHO, as_Add=False)
            factors = self.factors(Monomial(monomial.radicands, others=constant), coefficient)
            if isinstance(function, Phi | Phi2):
                terms.append(times(self.product(factors), self._probability(function, exponent)))
                continue
            algebraic = self.product(factors, shape=self._function(function))
            twins = (m for m, c in form.items() if c == -coefficient and m[::2] == monomial[::2])
            if (twin := next(twins, None)) is not None:
                del form[twin]
                terms.append(times(algebraic, self._difference(exponent, self._exponent(twin))))
            else:
                terms.append(times(algebraic, self._exp(exponent)))
        return terms

    def _small_angle(self, form: Form, monomial: Monomial) -> list[Node]:
        """q t + r tan(t) cancels at small t, as in GELU near rho = -1. Takes both out of `form`.

        There it is (q + r) tan(t) - q (sin(t) - t cos(t)) / cos(t), with q + r added exactly.
        """
        cosine, collector = monomial.others.args[0], self.collector
        weight = collector.term(monomial._replace(others=sympy.S.One), form[monomial])
        tangent = collector.form(weight * sympy.sqrt(1 - cosine**2) / cosine)
        if monomial.exponent or len(tangent) != 1 or not tangent.keys() <= form.keys():
            return []
        del form[monomial]
        sibling = {key: form.pop(key) for key in tangent}
        usual = self.scaled(weight, self._angle(cosine, False))
        usual += self.algebraic(collector.expression(sibling))
        near = self.algebraic(cosine).named("cosine")
        gap = (self.algebraic(1 - cosine**2) / (lift(1) + call("abs", near))).named("versine")
        sign, excess = fitted(gap, [-1, 1], [1], sympy.S.One, Fraction(1, 2))
        small = self.algebraic(collector.expression(add(sibling, tangent)))
        small -= self.scaled(sign * weight / cosine, excess)
        return [where(call(">", near, sympy.S.Half), small, usual)]

    def _exponent(self, monomial: Monomial) -> sympy.Expr:
        return self.collector.expression(dict(monomial.exponent))

    def _exp(self, exponent: sympy.Expr) -> Node:
        return call("exp", self.algebraic(exponent, to_ends=True))

    def _difference(self, first: sympy.Expr, second: sympy.Expr) -> Node:
        """exp(a) - exp(b) cancels when a is near b, as in the kernel of sin at small cov."""
        step = self.algebraic(first - second)
        falls = call("<", step, 0)
        larger = where(falls, *(self.algebraic(e, to_ends=True) for e in (second, first)))
        size = call("exp", larger) * call("expm1", -call("abs", step))
        return where(falls, size, -size)

    def _function(self, function: sympy.Expr) -> Node:
        match function:
            case sympy.Number():
                return lift(function)
            case sympy.sin() | sympy.cos():
                return call(type(function).__name__, self.algebraic(function.args[0], to_ends=True))
            case sympy.asin() | sympy.acos():
                return self._angle(function.args[0], isinstance(function, sympy.asin))
            case sympy.Mul():
                return product(map(self._function, function.args))
            case sympy.Pow() if function.exp.is_Integer and function.exp > 0:
                return self._function(function.base) ** int(function.exp)
        raise OutOfReach(f"no code can be generated for {function}")

    def _angle(self, ratio: sympy.Expr, from_middle: bool) -> Node:
        """asin and acos lose half their digits near +-1; atan2 of an exact cosine does not."""
        legs = self.single(ratio), self.single(sympy.sqrt(1 - ratio**2))
        for base in list(legs[0].powers):
            if base != RHO and (shared := min(leg.powers[base] for leg in legs)) < 0:
                for leg in legs:
                    leg.powers[base] -= shared
        nodes = [self.product(leg) for leg in legs]
        return call("atan2", *(nodes if from_middle else nodes[::-1])).named("angle")

    def _probability(self, function: sympy.Expr, exponent: sympy.Expr) -> Node:
        """exp(E) times a probability, where one overflows as the other underflows, as in ELU."""

        def node(expr: sympy.Expr) -> Node:
            return as_array(self.algebraic(expr, to_ends=True))

        if isinstance(function, Phi):
            z = function.args[0]
            return call("scaled_cdf", node(z), node(exponent), node(exponent - z**2 / 2))
        h, k, r = function.args
        sine = self.collector.expression(self.collector.form(sympy.sqrt(1 - r**2)))
        corner = node(exponent - (h**2 - 2 * r * h * k + k**2) / (2 * sine**2))
        halves = []
        for mine, other in ((h, k), (k, h)):
            slant, edge = node((other - r * mine) / sine), node(exponent - mine**2 / 2)
            half = call("scaled_owen", node(mine), slant, edge, corner)
            halves.append(where(call(">", node(mine), 0), -half, half))
        holds_origin = call(">", call("minimum", node(h), node(k)), 0)
        whole = call("exp", where(holds_origin, node(exponent), -sympy.oo))
        at_origin = call("==", call("abs", node(h)) + call("abs", node(k)), 0)
        sheppard = call("exp", corner) * self._angle(-r, False) * (1 / (2 * sympy.pi))
        return where(at_origin, sheppard, total([*halves, whole]))
