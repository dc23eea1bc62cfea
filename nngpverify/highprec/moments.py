"""Gaussian integrals that are elementary: of polynomial * exp(quadratic), with at most one erf."""

from functools import reduce
from typing import Any, NamedTuple

import sympy
from flint import acb, acb_poly, arb, ctx

from nngpverify.highprec.balls import INFINITY, ball, density, exp, size, square, within
from nngpverify.model.symbols import x

_MAX_TERMS = 64
_X = acb_poly([0, 1])
# The polynomial that goes with each (exponent, argument of erf or None).
_Sum = dict[tuple[sympy.Expr, sympy.Expr | None], acb_poly]


class _NotElementaryError(Exception):
    pass


class Term(NamedTuple):
    """polynomial(y) exp(a y^2 + b y), times erf(p y + q) if `erf` is (p, q)."""

    polynomial: acb_poly
    a: arb
    b: acb
    erf: tuple[arb, arb] | None = None

    def mean(self, mean: Any, variance: arb, low: arb = -INFINITY, high: arb = INFINITY) -> acb:
        """E[term(y); low < y < high] for Gaussian y. With an erf, the range is the whole line."""
        coefficients = self.polynomial.coeffs()
        amplitude, moments = self._moments(len(coefficients), mean, variance, low, high)
        return amplitude * sum(c * m for c, m in zip(coefficients, moments, strict=False))

    def smoothed(self, slope: arb, variance: arb) -> "Term":
        """u -> E[term(y)], y ~ N(slope u, variance): a term again, if this one has no erf."""
        shrink = 1 / (1 - 2 * self.a * variance)
        centre = acb_poly([self.b * variance * shrink, slope * shrink])
        coefficients = self.polynomial.coeffs()
        moments = _recur(acb_poly([1]), centre, variance * shrink, [0] * len(coefficients))
        amplitude = shrink.sqrt() * (self.b * self.b * variance * shrink / 2).exp()
        parts = (m * (amplitude * c) for c, m in zip(coefficients, moments, strict=False))
        return Term(
            sum(parts, acb_poly()), self.a * shrink * slope * slope, self.b * shrink * slope
        )

    def times(self, other: "Term") -> "Term":
        product = self.polynomial * other.polynomial
        return Term(product, self.a + other.a, self.b + other.b, self.erf or other.erf)

    def _moments(
        self, count: int, mean: Any, variance: arb, low: arb, high: arb
    ) -> tuple[Any, list[Any]]:
        """Complete the square, then integrate y^n by parts."""
        amplitude = 1
        if not (self.a.is_zero() and self.b.is_zero()):
            shrink = 1 / (1 - 2 * self.a * variance)
            exponent = self.a * square(mean) + self.b * (mean + self.b * variance / 2)
            amplitude = shrink.sqrt() * exp(exponent * shrink)
            mean, variance = (mean + self.b * variance) * shrink, variance * shrink
        sources: list[Any] = [0] * (count - 1)
        if self.erf:
            p, q = self.erf
            spread = 1 + 2 * p * p * variance
            argument = (p * mean + q) * spread.rsqrt()
            if sources:  # the moments of erf' times the density, which is a Gaussian again
                weight = 2 * p * (-square(argument)).exp() * (arb.pi() * spread).rsqrt()
                centre = (mean - 2 * p * q * variance) / spread
                sources = _recur(weight, centre, variance / spread, sources[1:])
            return amplitude, _recur(argument.erf(), mean, variance, sources)
        for end, sign in ((low, 1), (high, -1)):
            if sources and end.is_finite():
                flux = sign * density(end - mean, variance)
                sources = [source + flux * end**n for n, source in enumerate(sources)]
        return amplitude, _recur(_mass(low, high, mean, variance), mean, variance, sources)


def _recur(first: Any, mean: Any, variance: arb, sources: list[Any]) -> list[Any]:
    """M[n+1] = mean M[n] + variance (n M[n-1] + sources[n])."""
    moments = [first]
    for n, source in enumerate(sources):
        moments.append(mean * moments[n] + (moments[n - 1] * n + source) * variance)
    return moments


def _mass(low: arb, high: arb, mean: Any, variance: arb) -> Any:
    """P(low < y < high), from the side on which it does not cancel."""
    if mean.real.mid() > high.mid():
        low, high, mean = -high, -low, -mean
    scale = (2 * variance).rsqrt()
    above_low = _erfc((low - mean) * scale) if low.is_finite() else arb(2)
    return (above_low - (_erfc((high - mean) * scale) if high.is_finite() else 0)) / 2


def _erfc(z: Any) -> Any:
    """Far out, Arb's own erfc has no correct digits."""
    if not z.real > 1000:
        return z.erfc()
    if z.rel_accuracy_bits() > ctx.prec // 2:
        return (-z * z).exp() * (z * z).hypgeom_u(0.5, 0.5) * arb.pi().rsqrt()
    bound = within(size(exp(-square(z))))
    return acb(bound, bound) if isinstance(z, acb) else bound


def elementary_terms(formula: sympy.Expr) -> list[Term] | None:
    """`formula` as a sum of terms, or None if it is not one."""
    try:
        parts = _expand(formula)
    except _NotElementaryError:
        return None
    terms = []
    for (exponent, argument), polynomial in parts.items():
        real, imaginary = exponent.coeff(x, 1).as_independent(sympy.I, as_Add=True)
        linear = acb(ball(real), ball(sympy.expand(imaginary / sympy.I)))
        erf = None if argument is None else (ball(argument.coeff(x)), ball(argument.subs(x, 0)))
        terms.append(Term(polynomial, ball(exponent.coeff(x, 2)), linear, erf))
    return terms


def _expand(expr: sympy.Expr) -> _Sum:
    plain = (sympy.S.Zero, None)
    if not expr.has(x) or expr == x:
        return {plain: _X if expr == x else acb_poly([ball(expr)])}
    if expr.is_Add:
        return _collect([item for term in expr.args for item in _expand(term).items()])
    if expr.is_Mul:
        return reduce(_multiply, map(_expand, expr.args))
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return reduce(_multiply, [_expand(expr.base)] * int(expr.exp))
    name, half = type(expr).__name__, acb(0.5)
    if name in ("erf", "erfc"):
        argument = _polynomial(expr.args[0], 1)
        erf = {(sympy.S.Zero, argument): acb_poly([1 if name == "erf" else -1])}
        return erf if name == "erf" else {plain: acb_poly([1]), **erf}
    exponentials = {  # (weight, rate) in a sum of weight * exp(rate z)
        "exp": [(acb(1), 1)],
        "cosh": [(half, 1), (half, -1)],
        "sinh": [(half, 1), (-half, -1)],
        "cos": [(half, sympy.I), (half, -sympy.I)],
        "sin": [(acb(0, -0.5), sympy.I), (acb(0, 0.5), -sympy.I)],
    }
    if name not in exponentials:
        raise _NotElementaryError
    waves = name in ("sin", "cos")
    constant, rest = _polynomial(expr.args[0], 1 if waves else 2).as_independent(x, as_Add=True)
    shift = ball(constant) * (acb(0, 1) if waves else acb(1))
    return {
        (sympy.expand(rate * rest), None): acb_poly([weight * (sign * shift).exp()])
        for sign, (weight, rate) in zip((1, -1), exponentials[name], strict=False)
    }


def _polynomial(expr: sympy.Expr, most: int) -> sympy.Expr:
    if not expr.is_polynomial(x) or any(p.exp > most for p in expr.atoms(sympy.Pow) if p.has(x)):
        raise _NotElementaryError
    if sympy.degree(expanded := sympy.expand(expr), x) > most:
        raise _NotElementaryError
    return expanded


def _multiply(first: _Sum, second: _Sum) -> _Sum:
    if all(any(erf is not None for _, erf in factor) for factor in (first, second)):
        raise _NotElementaryError
    return _collect(
        [
            ((e1 + e2, erf2 if erf1 is None else erf1), p1 * p2)
            for (e1, erf1), p1 in first.items()
            for (e2, erf2), p2 in second.items()
        ]
    )


def _collect(items: list[tuple[Any, acb_poly]]) -> _Sum:
    total: _Sum = {}
    for key, polynomial in items:
        total[key] = total.get(key, acb_poly()) + polynomial
    if len(total) > _MAX_TERMS:
        raise _NotElementaryError
    return total
