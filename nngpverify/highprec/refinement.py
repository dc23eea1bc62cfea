"""An expectation as a ball, refined until it has the digits that were asked for."""

import math
from collections import defaultdict
from fractions import Fraction

import mpmath
import sympy
from flint import arb, ctx

from nngpverify.highprec import distributions
from nngpverify.highprec.balls import INFINITY, ball, exclusive_arb
from nngpverify.highprec.curve import Curve, formula_curve
from nngpverify.highprec.iterated import curve_mean, mass, product_mean
from nngpverify.highprec.sampling import FLOAT_DIGITS, is_float_only, sampled_curve, sampler
from nngpverify.model.activation import Activation
from nngpverify.model.definition import value_at
from nngpverify.model.errors import AccuracyError
from nngpverify.model.estimate import Estimate
from nngpverify.model.expectation import Expectation
from nngpverify.model.limits import MAX_DIGITS, whole_number
from nngpverify.model.points import Point

_GUARD_BITS = 20
_FLOAT_BITS = 64
_ATTEMPTS = 6


def refined(expectation: Expectation, point: Point, digits: int, rigorous: bool) -> Estimate:
    """The value to `digits` significant digits, or a ball about 0 if it cannot be told from 0."""
    goal = math.ceil(whole_number("digits", digits, most=MAX_DIGITS) * math.log2(10)) + 1
    activations = expectation.left.require_values(), expectation.right.require_values()
    expectation.require_convergence(*(float(min(var, Fraction(10**308))) for var in point[:2]))
    spread = _spread(point)
    # Past this many bits, a ball that still holds 0 is taken for an exact zero.
    bits, enough = goal + _GUARD_BITS + min(spread, _GUARD_BITS), 2 * goal + 64 + 2 * spread
    with exclusive_arb():
        float_only = any(map(is_float_only, activations))
        if float_only and digits > FLOAT_DIGITS:
            raise _float_limit(f"at most {FLOAT_DIGITS} digits")
        if float_only:
            bits = enough = _FLOAT_BITS
        for _ in range(_ATTEMPTS):
            ctx.prec = 64 * math.ceil((bits + 32 + min(spread, 4096)) / 64)
            value = ball(expectation.scale) * _value(expectation, point, bits, rigorous)
            missing = goal - value.rel_accuracy_bits()
            if abs(value) == INFINITY or missing <= 0:
                return _estimate(value, rigorous)
            holds_zero = value.is_finite() and value.contains(0)
            if holds_zero and bits >= enough and _negligible(value, expectation, point, goal):
                return _estimate(value, rigorous)
            if float_only:
                raise _float_limit(f"only {max(goal - missing - 1, 0) * 3 // 10} digits here")
            if value.is_finite() and not holds_zero:
                bits += missing + _GUARD_BITS
            else:
                bits = min(2 * bits + 64, enough) if bits < enough else 2 * bits
    raise AccuracyError(
        f"The integral did not reach {digits} digits at this point. Ask for fewer, or try a less "
        "extreme point."
    )


def _negligible(value: arb, expectation: Expectation, point: Point, bits: int) -> bool:
    """Whether a ball is tiny beside the activations, with x in units of standard deviations."""
    scale = arb(2) ** -bits
    for activation, order, variance in (
        (expectation.left, expectation.left_order, point.var1 or Fraction(1)),
        (expectation.right, expectation.right_order, point.var2 or Fraction(1)),
    ):
        curve = _curve(activation, variance, 32, rigorous=False)
        scale *= mass(curve, ball(variance)) * ball(variance).rsqrt() ** order
    return bool(value.rad() <= scale)


def _value(expectation: Expectation, point: Point, bits: int, rigorous: bool) -> arb:
    left, right = expectation.left, expectation.right
    i, j = expectation.left_order, expectation.right_order
    if not (point.cov and point.var1 and point.var2):
        means = (
            _mean(left, i, point.var1, bits, rigorous),
            _mean(right, j, point.var2, bits, rigorous),
        )
        if any(abs(mean) == INFINITY for mean in means):  # 0 * inf = 0
            return next((mean for mean in means if mean.contains(0)), means[0] * means[1])
        return means[0] * means[1]
    if _has_derivative(left, i, rigorous) and _has_derivative(right, j, rigorous):
        f, g = distributions.derivative(left.pieces, i), distributions.derivative(right.pieces, j)
        f_more, g_more = (max((s.order for s in p.spikes), default=0) for p in (g, f))
        if _has_derivative(left, i + f_more, rigorous) and _has_derivative(
            right, j + g_more, rigorous
        ):
            return distributions.pair_mean(f, g, point, bits, rigorous)
    if i + j and not point.determinant:
        raise _no_derivative("at rho = +-1")
    first, second = (
        _curve(activation, variance, bits, rigorous)
        for activation, variance in ((left, point.var1), (right, point.var2))
    )
    return sum(
        ball(weight) * product_mean(first.times_power(a), second.times_power(b), point, bits)
        for (a, b), weight in _score(i, j, point).items()
    )


def _mean(activation: Activation, order: int, variance: Fraction, bits: int, rigorous: bool) -> arb:
    """The mean of a derivative under one centred Gaussian."""
    if not (variance or order):
        if activation.function is not None:
            return sampler(activation)(arb(0))
        return ball(value_at(activation.expr, activation.pieces, sympy.S.Zero))
    if _has_derivative(activation, order, rigorous):
        f = distributions.derivative(activation.pieces, order)
        if not variance:
            return distributions.mean_at_zero_variance(f)
        if distributions.has_parity(activation.pieces, 1 if order % 2 else -1):
            return arb(0)
        return distributions.mean(f, arb(0), ball(variance), bits, rigorous)
    if not variance:
        raise _no_derivative("at zero variance")
    curve = _curve(activation, variance, bits, rigorous)
    return sum(
        ball(weight) * curve_mean(curve.times_power(power), arb(0), ball(variance), bits)
        for (power, _), weight in _score(order, 0, Point(variance, variance, Fraction(0))).items()
    )


def _has_derivative(activation: Activation, order: int, rigorous: bool) -> bool:
    """Whether this derivative can be integrated as it stands; if not, the score form is used."""
    if activation.function is not None or not distributions.is_bounded(activation.pieces, order):
        return False
    try:
        if order and rigorous:
            formula_curve(distributions.derivative(activation.pieces, order), rigorous).orders(2)
    except AccuracyError:  # no bound is known where it reads 0/0
        return False
    return True


def _curve(activation: Activation, variance: Fraction, bits: int, rigorous: bool) -> Curve:
    if activation.function is None:
        return formula_curve(activation.pieces, rigorous)
    return sampled_curve(activation, variance, bits, ctx.prec)


def _score(i: int, j: int, point: Point) -> dict[tuple[int, int], Fraction]:
    """The coefficients of u^a v^b in (-d/du)^i (-d/dv)^j p / p, for the density p.

    Integration by parts moves the derivatives there, from activations that have none to use.
    """
    polynomial = {(0, 0): Fraction(1)}
    for in_u in [True] * i + [False] * j:
        of_u, of_v = (point.var2, -point.cov) if in_u else (-point.cov, point.var1)
        following: dict[tuple[int, int], Fraction] = defaultdict(Fraction)
        for (a, b), weight in polynomial.items():
            following[a + 1, b] += weight * of_u / point.determinant
            following[a, b + 1] += weight * of_v / point.determinant
            following[(a - 1, b) if in_u else (a, b - 1)] -= weight * (a if in_u else b)
        polynomial = {powers: weight for powers, weight in following.items() if weight}
    return polynomial


def _spread(point: Point) -> int:
    """Bits by which the variances, rho^2 and 1 - rho^2 differ from 1; so much may cancel."""
    product = point.var1 * point.var2
    ratios = [point.cov**2 / product, point.determinant / product] if product else []
    sizes = [
        abs(number.numerator.bit_length() - number.denominator.bit_length()) if number else 0
        for number in (point.var1, point.var2, *ratios)
    ]
    return max(sizes[:2]) + sum(sizes[2:])


def _estimate(value: arb, rigorous: bool) -> Estimate:
    def exactly(number: arb) -> mpmath.mpf:
        return mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(*map(int, number.man_exp())))

    centre = exactly(value.mid()) if value.is_finite() else mpmath.inf * (1 if value > 0 else -1)
    return Estimate(centre, exactly(value.rad()), "bound" if rigorous else "estimate")


def _no_derivative(where: str) -> AccuracyError:
    return AccuracyError(
        f"This derivative {where} needs a formula whose own derivatives are bounded at its kinks. "
        "Give such a formula, or take a point just inside the domain."
    )


def _float_limit(what: str) -> AccuracyError:
    return AccuracyError(
        f"The activation computes in float64, which gives {what}. Ask for fewer, or give a "
        "formula, or a function that computes with mpmath numbers."
    )
