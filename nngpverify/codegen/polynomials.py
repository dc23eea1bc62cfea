"""Polynomials in sd1, sd2 and rho, arranged so that their terms do not cancel or overflow."""

from collections import defaultdict
from collections.abc import Mapping

import sympy

from nngpverify.codegen.coordinates import Coordinates, Ordinary
from nngpverify.codegen.graph import Node, call, horner, lift, product, total
from nngpverify.symbolic.domain import unit_interval
from nngpverify.symbolic.forms import Collector
from nngpverify.symbolic.rational import OutOfReach

SD = (sympy.Dummy("sd1", positive=True), sympy.Dummy("sd2", positive=True))
RHO = sympy.Dummy("rho", real=True)
_GAP = sympy.Dummy("gap", positive=True)

# To multiply a polynomial by high1^m high2^n (see Row), or None to leave it as it is.
Degrees = tuple[int, int] | None


class Polynomials:
    def __init__(self, at: Coordinates, parameters: Mapping[sympy.Symbol, Node]) -> None:
        self.at, self.parameters = at, parameters
        self.collector = Collector({RHO: 2 * unit_interval() - 1})

    def degrees_of(self, polynomial: sympy.Expr) -> tuple[int, int]:
        field = self.collector.field
        degrees = field.convert(polynomial).numerator.degrees()
        return int(degrees[field.index(SD[0])]), int(degrees[field.index(SD[1])])

    def coefficients(self, polynomial: sympy.Expr, symbol: sympy.Symbol) -> list[sympy.Expr]:
        """Of each power of `symbol`, lowest first. SymPy's own expansion is far slower."""
        field = self.collector.field
        ratio, groups = field.convert(polynomial), defaultdict(list)
        for number, powers in field.terms(ratio.numerator):
            groups[powers.pop(symbol, 0)].append(
                sympy.Mul(number, *map(pow, powers, powers.values()))
            )
        divisor = field.expression(ratio.denominator)
        return [sympy.Add(*groups[k]) / divisor for k in range(max(groups, default=0) + 1)]

    def constant(self, expr: sympy.Expr) -> Node:
        """An expression in the activation's parameters alone."""
        if not expr.free_symbols:
            return lift(expr)
        if expr.is_Symbol:
            return self.parameters[expr]
        if expr.is_Add:
            return total(map(self.constant, expr.as_ordered_terms()))
        if expr.is_Mul:
            return product(map(self.constant, expr.args))
        if expr.is_Pow and expr.exp.is_Rational and expr.exp.q <= 2:
            return raised(self.constant(expr.base), expr.exp)
        if isinstance(expr, sympy.exp | sympy.log | sympy.sin | sympy.cos | sympy.Abs):
            return call(type(expr).__name__.lower(), self.constant(expr.args[0]))
        raise OutOfReach(f"no code can be generated for {expr}")

    def in_rows(self, polynomial: sympy.Expr, degrees: Degrees) -> Node:
        """A polynomial without rho. It is factored, so that (sd1 - sd2)^2 is exact at sd1 = sd2."""
        if polynomial == 0:
            return lift(0)
        constant, factors = sympy.S.One, []
        low, high = [0, 0], list(degrees or (0, 0))
        for part in self.collector.factored(self.collector.field.convert(polynomial)):
            base, power = part.as_base_exp()
            if not base.has(*SD):
                constant *= part
                continue
            own = self.degrees_of(base)
            high = [high[i] - own[i] * power for i in (0, 1)]
            if base in SD:
                low[SD.index(base)] += int(power)
            else:
                factors.append(self._irreducible(base, own if degrees else None) ** int(power))
        first, second = (
            self._monomial(i, low[i], int(high[i]) if degrees else None) for i in (0, 1)
        )
        return self.constant(constant) * first * second * product(factors)

    def _irreducible(self, polynomial: sympy.Expr, degrees: Degrees) -> Node:
        """Grouped by powers of sd2, so that a Gram matrix computes each group once for a row."""

        def monomial(i: int, power: int) -> Node:
            return self._monomial(i, power, degrees[i] - power if degrees else None)

        groups: dict[int, list[Node]] = defaultdict(list)
        for (first, second), coefficient in sympy.Poly(polynomial, *SD).terms():
            groups[second].append(self.constant(coefficient) * monomial(0, first))
        return total(total(terms) * monomial(1, power) for power, terms in groups.items())

    def _monomial(self, i: int, power: int, high_power: int | None) -> Node:
        row = self.at.rows[i]
        if high_power is None:
            return row.power("sd", power)
        return row.power("low", power) * row.power("high", high_power)

    def anywhere(self, polynomial: sympy.Expr, degrees: Degrees, to_ends: bool) -> Node:
        """With `to_ends`, a polynomial that is odd in rho keeps its digits as |rho| nears 1."""
        coefficients = self.coefficients(polynomial, RHO)
        if len(coefficients) > 1 and polynomial.has(*SD):
            if not any(coefficients[1::2]):
                return self._even(coefficients[::2], degrees)
            if to_ends:
                return horner(self.about_nearest_end(polynomial, degrees), self.at.gap)
        return horner([self.in_rows(c, degrees) for c in coefficients], self.at.rho)

    def about_nearest_end(self, polynomial: sympy.Expr, degrees: Degrees) -> list[Node]:
        """The coefficients of powers of the gap 1 - |rho|."""
        left, right = (
            self.coefficients(polynomial.xreplace({RHO: side * (1 - _GAP)}), _GAP)
            for side in (-1, 1)
        )
        pairs = zip(left, right, strict=True)
        return [self.at.by_side(*(self.in_rows(c, degrees) for c in pair)) for pair in pairs]

    def _even(self, coefficients: list[sympy.Expr], degrees: Degrees) -> Node:
        """(1 + var1)(1 + var2) - cov^2 cancels; in terms of 1 - rho^2 it is a positive sum."""
        order = len(coefficients) - 1

        def rewritten(basis: list[sympy.Expr]) -> list[sympy.Expr]:
            whole = sum(c * element for c, element in zip(coefficients, basis, strict=True))
            return self.coefficients(whole, _GAP)

        by_sine = rewritten([(1 - _GAP) ** k for k in range(order + 1)])
        signs = {self.collector.sign(self.collector.field.convert(c)) for c in by_sine if c != 0}
        if signs in ({1}, {-1}):
            if isinstance(self.at, Ordinary):
                lower = [
                    sympy.cancel(c / (SD[0] * SD[1]) ** (2 * k)) for k, c in enumerate(by_sine)
                ]
                if all(c.is_polynomial(*SD) for c in lower):
                    return horner([self.in_rows(c, None) for c in lower], self.at.determinant)
            return horner([self.in_rows(c, degrees) for c in by_sine], self.at.sine_squared)
        # Otherwise Bernstein's basis, which is exact at rho = 0 and at |rho| = 1 alike.
        mixed = rewritten([(1 + _GAP) ** (order - k) for k in range(order + 1)])
        square, sine = self.at.rho_squared, self.at.sine_squared
        return total(
            self.in_rows(c, degrees) * square ** (order - k) * sine**k for k, c in enumerate(mixed)
        )


def raised(base: Node, exponent: sympy.Rational) -> Node:
    """A whole or half power."""
    if exponent < 0:
        return lift(1) / raised(base, -exponent)
    root = call("sqrt", base) if exponent.q == 2 else lift(1)
    return base ** int(exponent.p // exponent.q) * root
