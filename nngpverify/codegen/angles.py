"""Terms that depend on the variances only through a power of each: the arc-cosine family.

Such a term is p(rho) + q(rho) asin(rho) + r(rho) sin(theta). Near rho = -1 its parts cancel to
nothing, as in ReLU's sin(t) - t cos(t). About the nearest end they cancel exactly, in a series.
"""

from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import sympy

from nngpverify.codegen.coordinates import Ordinary
from nngpverify.codegen.fits import economised, end_series
from nngpverify.codegen.graph import Node, call, horner, interleaved
from nngpverify.codegen.polynomials import RHO, SD
from nngpverify.codegen.products import Products
from nngpverify.symbolic.forms import Form

# "always" is for Gram matrices, where absolute error counts. A fit has float64's digits only.
Fits = Literal["always", "where they help", "never"]

_SINE = sympy.sqrt(1 - RHO) * sympy.sqrt(1 + RHO)
_ANGLE, _SINE_SYMBOL = sympy.Dummy("angle"), sympy.Dummy("sine")


class Group(NamedTuple):
    """size * (plain + angle * asin(rho) + sine * sin(theta))."""

    size: sympy.Expr
    plain: sympy.Expr
    angle: sympy.Expr
    sine: sympy.Expr


def split_groups(builder: Products, form: Form) -> tuple[list[Group], Form]:
    """The groups in `form`, and the rest of it."""
    parts: dict[sympy.Expr, sympy.Expr] = defaultdict(lambda: sympy.S.Zero)
    rest: Form = {}
    collector = builder.collector
    for monomial, coefficient in form.items():
        basis = collector.term(monomial, collector.field.one).xreplace(
            {
                sympy.asin(RHO): _ANGLE,
                sympy.acos(RHO): sympy.pi / 2 - _ANGLE,
                sympy.acos(-RHO): sympy.pi / 2 + _ANGLE,
                sympy.sqrt(1 - RHO): _SINE_SYMBOL / sympy.sqrt(1 + RHO),
            }
        )
        denominator = sympy.factor_terms(collector.field.expression(coefficient.denominator))
        divisor = denominator.as_independent(*SD, as_Add=False)[1]
        if basis.has(*SD, RHO) or not all(
            f.as_base_exp()[0] in (*SD, 1) for f in sympy.Mul.make_args(divisor)
        ):
            rest[monomial] = coefficient
            continue
        numerator = sympy.Poly(collector.field.expression(coefficient.numerator), *SD)
        for (first, second), value in numerator.terms():
            parts[SD[0] ** first * SD[1] ** second / divisor] += (
                value * basis * divisor / denominator
            )
    groups = [
        Group(
            size,
            whole.xreplace({_ANGLE: 0, _SINE_SYMBOL: 0}),
            whole.diff(_ANGLE),
            whole.diff(_SINE_SYMBOL),
        )
        for size, whole in parts.items()
    ]
    return groups, rest


def group_terms(builder: Products, group: Group, fits: Fits) -> list[Node]:
    size, plain, angle, sine = group
    opposite, adjacent = builder.at.legs
    left, right = (sympy.expand(plain + side * angle * sympy.pi / 2) for side in (-1, 1))
    is_odd = sympy.expand(plain) == 0 and sine.subs(RHO, 0) == 0  # then asin(rho) is best
    is_direct = isinstance(builder.at, Ordinary) and sine == 0  # one atan2 of exact legs
    wants_fit = fits == "always" or (fits == "where they help" and not (is_odd or is_direct))
    if wants_fit and (series := _end_series(builder, group, fits)) is not None:
        ends = builder.algebraic(size * left), builder.algebraic(size * right)
        return [builder.at.by_side(*ends), series]
    if sympy.expand(angle) == 0:
        return [builder.algebraic(size * part) for part in (plain, sine * _SINE)]
    # Where the plain part is a quarter turn, measuring from that end makes the zero there exact.
    if left == 0:
        plain, turn = left, call("atan2", opposite, -adjacent)
    elif right == 0:
        plain, turn = right, -call("atan2", opposite, adjacent)
    else:
        turn = call("atan2", adjacent, opposite)
    turned = builder.scaled(size * angle, turn.named("angle"))
    return [builder.algebraic(size * plain), turned, builder.algebraic(size * sine * _SINE)]


def _end_series(builder: Products, group: Group, fits: Fits) -> Node | None:
    """What is left of the group, at either end, once its polynomial part there is taken away."""
    if sympy.expand(group.angle) == 0 or not sympy.cancel(group.sine).is_polynomial(RHO):
        return None
    unit = sympy.factor(sympy.Poly(sympy.cancel(group.angle), RHO).LC())
    angle, sine = (sympy.expand(sympy.cancel(part / unit)) for part in group[2:])
    parity = (-1) ** (sympy.degree(angle, RHO) + 1)
    mirrored = [(part.xreplace({RHO: -RHO}), part) for part in (-angle, sine)]
    if mirrored[0][0] != parity * angle or mirrored[1][0] != parity * sine:
        return None
    series = [
        sympy.Poly(part.xreplace({RHO: RHO - 1}), RHO).all_coeffs()[::-1] for part in (angle, sine)
    ]
    if not all(c.is_Rational for coefficients in series for c in coefficients):
        return None
    number, symbolic = unit.as_independent(*unit.free_symbols, as_Add=False)
    scheme = interleaved if fits == "always" else horner
    sign, shape = fitted(builder.at.gap, series[0], series[1], abs(number), scheme=scheme)
    if parity < 0:
        shape = builder.at.by_side(shape, -shape)
    return builder.scaled(group.size * symbolic * sign * sympy.sign(number), shape)


def fitted(
    gap: Node,
    angle: list[Any],
    sine: list[Any],
    size: sympy.Expr,
    width: Fraction = Fraction(1),
    scheme: Callable[[list[Any], Node], Node] = horner,
) -> tuple[int, Node]:
    """size (q(w) t + r(w) sin(t)) for w = 1 - cos(t) up to `width`, as a sign and a fit.

    The fit carries `size`, which saves a rounding.
    """
    order, taylor = end_series(*([Fraction(c) for c in part] for part in (angle, sine)))
    sign = 1 if taylor[0] > 0 else -1
    factor = sign * size * sympy.sqrt(2)
    fit = scheme([factor * sympy.Rational(c) for c in economised(taylor, width)], gap)
    fit = fit.named("fit", "Angle and sine terms that cancel, as a series in 1 - cos(angle).")
    return sign, call("sqrt", gap) * gap**order * fit
