"""Arb's ball arithmetic: its precision, its limit on work, and formulas evaluated in it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import sympy
from flint import acb, arb, ctx, fmpq

from nngpverify.model.errors import AccuracyError
from nngpverify.model.evaluate import OPERATORS, Arithmetic, evaluator
from nngpverify.model.functions import Sigmoid, Softplus
from nngpverify.model.limits import MAX_DIGITS

INFINITY = arb.pos_inf()
SEARCH_DIGITS = MAX_DIGITS + 50  # the accuracy of a break that is a Float, found by search
MAX_WORK = 4_000_000  # evaluations of a formula, or their equivalent, for one expectation
_SERIES_LENGTH = 32  # well above the order of any derivative

_lock = threading.RLock()
_work_left = 0


@contextmanager
def exclusive_arb() -> Iterator[None]:
    """Arb's precision is global: hold it for one expectation, then put it back."""
    global _work_left
    with _lock:
        saved = ctx.prec, ctx.cap
        _work_left, ctx.cap = MAX_WORK, _SERIES_LENGTH
        try:
            yield
        finally:
            ctx.prec, ctx.cap = saved


def spend(evaluations: int) -> None:
    """Count work, so that a hopeless integral ends in an error and not in a hang."""
    global _work_left
    _work_left -= evaluations * (1 + ctx.prec // 320)
    if _work_left < 0:
        raise AccuracyError(
            "The integral did not converge within the limit on work: the activation varies too "
            "fast at this variance, or too many digits cancel. Ask for fewer digits, or try a "
            "less extreme point."
        )


def ball(value: Fraction | sympy.Expr) -> arb:
    """An exact real number at the current precision."""
    if isinstance(value, Fraction):
        return arb(fmpq(value.numerator, value.denominator))
    if value.is_infinite:
        return INFINITY if value > 0 else -INFINITY
    number = evaluator(value, [], REAL)()
    return (
        number + within(size(number) / arb(10) ** SEARCH_DIGITS)
        if value.has(sympy.Float)
        else number
    )


def size(value: arb | acb) -> arb:
    """An exact upper bound of |value|."""
    return value.abs_upper() if value.is_finite() else INFINITY


def within(radius: arb) -> arb:
    """The ball about 0."""
    return arb(0, radius) if radius.is_finite() else arb.nan()


def square(z: Any) -> Any:
    """z^2. On a wide ball, z*z would reach far below the true range."""
    if isinstance(z, acb):
        return acb(square(z.real) - square(z.imag), 2 * z.real * z.imag)
    return (z.abs_lower() ** 2).union(z.abs_upper() ** 2)


def exp(z: Any) -> Any:
    """exp(z). On a wide ball, Arb rounds a huge exponent to 30 bits."""
    if not 16 < z.real.rad() < INFINITY:
        return z.exp()
    bound = within(size(z.real.upper().exp()))
    return acb(bound, bound) if isinstance(z, acb) else bound


def density(offset: Any, variance: arb) -> Any:
    """The centred Gaussian density."""
    return exp(square(offset) / (-2 * variance)) * (2 * arb.pi() * variance).rsqrt()


def for_wide_balls(formula: sympy.Expr) -> sympy.Expr:
    """`formula` without quotients of large factors, which a wide ball does not cancel."""
    for sigmoid in formula.atoms(Sigmoid):
        z = -sigmoid.args[0]
        formula = formula.subs(sympy.exp(z) * sigmoid, Sigmoid(z))
    for cosh in formula.atoms(sympy.cosh):
        z = cosh.args[0]
        logarithm = z + Softplus(-2 * z) - sympy.log(2)
        formula = formula.xreplace(
            {sympy.log(cosh): logarithm, sympy.sinh(z): sympy.tanh(z) * cosh}
        )
    return formula.replace(
        lambda p: p.is_Pow and isinstance(p.base, sympy.cosh) and p.exp.is_negative,
        lambda p: sympy.sech(p.base.args[0]) ** -p.exp,
    )


def _real_power(base: arb, exponent: Any) -> arb:
    if isinstance(exponent, int):
        return integer_power(base, exponent)
    if base > 0 or not exponent > 0:
        return base**exponent
    return within(size(base) ** exponent)  # an activation is real, so its base is not negative


def _complex_power(base: acb, exponent: Any) -> acb:
    if isinstance(exponent, int):
        return integer_power(base, exponent)
    return base.pow(exponent, analytic=True)


def integer_power(base: Any, exponent: int) -> Any:
    if exponent < 0:
        return integer_power(1 / base, -exponent)
    if exponent == 2:
        return square(base)
    if exponent and isinstance(base, arb) and base.mid().is_zero():  # Arb would give NaN
        return within(size(base) ** exponent)
    return base**exponent


def _sigmoid(z: Any) -> Any:
    if z.real.mid() > 0:
        return 1 / (1 + (-z).exp())
    power = z.exp()
    return power / (1 + power)


def _softplus(z: Any) -> Any:
    if z.real.mid() > 0:
        return z + _softplus(-z)
    power = z.exp()
    return power.log1p() if isinstance(z, arb) or (1 + power).real > 0 else acb(arb.nan())


def _tanh(z: Any) -> Any:
    """Far from 0, Arb's own tanh of a wide ball is infinite."""
    if z.real.abs_lower() < 0.25:
        return z.tanh()
    sign = 1 if z.real > 0 else -1
    return sign * (1 - 2 * _sigmoid(-2 * sign * z))


def _sech(z: Any) -> Any:
    power = (-z if z.real.mid() > 0 else z).exp()
    return 2 * power / (1 + power * power)


def _analytic(name: str, on_cut: Callable[[acb], bool] = lambda z: False) -> Callable[[acb], acb]:
    function = getattr(acb, name)
    return lambda z: function(z) if z.is_finite() and not on_cut(z) else acb(arb.nan())


def _imaginary_cut(z: acb) -> bool:
    return bool(z.real.contains(0) and not z.imag.abs_upper() < 1)


def _real_cut(z: acb) -> bool:
    return bool(z.imag.contains(0) and not z.real.abs_upper() < 1)


def _complex_asinh(z: acb) -> acb:
    if not z.is_finite() or _imaginary_cut(z):
        return acb(arb.nan())
    if z.real.abs_lower() < 1:
        return z.asinh()
    sign = 1 if z.real > 0 else -1  # on a wide ball, Arb's own formula meets a cut
    correction = 1 + (1 + square(1 / z)).sqrt(analytic=True)
    return sign * ((sign * z).log(analytic=True) + correction.log(analytic=True))


def _complex_atan2(y: acb, x: acb) -> acb:
    if x.real > 0:
        return ANALYTIC["atan"](y / x)
    if y.real.contains(0):
        return acb(arb.nan())
    return arb.pi() / (2 if y.real > 0 else -2) - ANALYTIC["atan"](x / y)


_MEROMORPHIC = ("exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "erf", "erfc")
_BRANCHED = ("log", "atan", "asinh", "asin", "acos", "atanh", "acosh", "atan2")
_SHARED: Arithmetic = {
    **OPERATORS,
    "Sigmoid": _sigmoid,
    "Softplus": _softplus,
    "tanh": _tanh,
    "sech": _sech,
}

REAL: Arithmetic = {
    **_SHARED,
    **{name: getattr(arb, name) for name in (*_MEROMORPHIC, *_BRANCHED)},
    "number": lambda p, q: arb(fmpq(p, q)),
    "Pi": arb.pi,
    "Exp1": arb.const_e,
    "Pow": _real_power,
    "sqrt": lambda z: z.nonnegative_part().sqrt(),
    "Max": lambda *values: (
        arb.max(values[0], REAL["Max"](*values[1:])) if values[1:] else values[0]
    ),
    "Min": lambda *values: -REAL["Max"](*(-value for value in values)),
}

# The result is finite only if the formula is analytic on the whole ball.
ANALYTIC: Arithmetic = {
    **_SHARED,
    **{name: _analytic(name) for name in _MEROMORPHIC},
    "atan": _analytic("atan", _imaginary_cut),
    **{name: _analytic(name, _real_cut) for name in ("asin", "acos", "atanh")},
    "asinh": _complex_asinh,
    "acosh": _analytic("acosh", lambda z: z.imag.contains(0) and not z.real > 1),
    "atan2": _complex_atan2,
    "log": lambda z: z.log(analytic=True),
    "sqrt": lambda z: z.sqrt(analytic=True),
    "Abs": lambda z: acb(z).real_abs(analytic=True),
    "number": lambda p, q: acb(arb(fmpq(p, q))),
    "Pi": acb.pi,
    "Exp1": lambda: acb(arb.const_e()),
    "Pow": _complex_power,
}
