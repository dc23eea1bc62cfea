"""Where a smooth function of x vanishes: the candidates for kinks, jumps and poles."""

from functools import cmp_to_key
from typing import Any

import numpy as np
import sympy

from nngpverify.model.errors import InputError, quoted
from nngpverify.model.evaluate import evaluator, mpmath_arithmetic, numpy_arithmetic
from nngpverify.model.limits import MAX_BREAKS, MAX_DIGITS
from nngpverify.model.precision import working_digits
from nngpverify.model.symbols import x

_MAX_EXACT_DEGREE = 12
# Increasing functions, each with its inverse and its open range.
_INVERSES: dict[str, tuple[Any, Any, Any]] = {
    "exp": (sympy.log, 0, sympy.oo),
    "log": (sympy.exp, -sympy.oo, sympy.oo),
    "sinh": (sympy.asinh, -sympy.oo, sympy.oo),
    "asinh": (sympy.sinh, -sympy.oo, sympy.oo),
    "tanh": (sympy.atanh, -1, 1),
    "atan": (sympy.tan, -sympy.pi / 2, sympy.pi / 2),
    "Sigmoid": (lambda y: sympy.log(y / (1 - y)), 0, 1),
    "Softplus": (lambda y: sympy.log(sympy.exp(y) - 1), 0, sympy.oo),
}


def sign_of(value: sympy.Expr) -> int:
    """The sign of an expression without x, or an error if it depends on a parameter."""
    for candidate in (value, sympy.factor_terms(value)):
        if candidate.is_extended_positive:
            return 1
        if candidate.is_extended_negative:
            return -1
        if candidate.is_zero:
            return 0
    if not value.free_symbols:
        approximate = value.evalf(30, chop=True)
        if not approximate.is_extended_real:
            raise InputError(f"The formula takes the value {quoted(value)}, which is not real.")
        return int(sympy.sign(approximate))
    name = min(map(str, value.free_symbols))
    raise InputError(
        f"The shape of the activation depends on the sign of {quoted(value)}. Give {name} a "
        f"value, or state its sign with assume={{{name!r}: 'positive'}}."
    )


def ordered(points: Any) -> list[sympy.Expr]:
    """Distinct points in increasing order."""
    distinct: set[sympy.Expr] = set(points)
    rising = sorted(distinct, key=cmp_to_key(_compare))
    return [p for i, p in enumerate(rising) if i == 0 or sign_of(p - rising[i - 1])]


def _compare(first: sympy.Expr, second: sympy.Expr) -> int:
    return sign_of(first - second)


def roots_between(function: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> list[sympy.Expr]:
    """The zeros of `function` strictly inside (low, high). A Float marks one found by search."""
    inside = [
        root
        for root in _roots(function, low, high)
        if (low.is_infinite or sign_of(root - low) > 0)
        and (high.is_infinite or sign_of(high - root) > 0)
    ]
    return ordered(inside)


def _roots(function: sympy.Expr, low: sympy.Expr, high: sympy.Expr) -> list[sympy.Expr]:
    if not function.has(x) or function.is_positive or function.is_negative:
        return []
    if function.is_Mul:
        return [root for factor in function.args for root in _roots(factor, low, high)]
    if function.is_Pow and not function.exp.has(x):
        return _roots(function.base, low, high)
    constant, rest = function.as_independent(x, as_Add=True)
    factor, core = rest.as_independent(x, as_Add=False)
    level = -constant / factor
    if core == x:
        return [level]
    if type(core).__name__ in _INVERSES:
        inverse, least, most = _INVERSES[type(core).__name__]
        reached = sign_of(level - least) > 0 and sign_of(most - level) > 0
        return _roots(core.args[0] - inverse(level), low, high) if reached else []
    if isinstance(core, sympy.erf) and level == 0:
        return _roots(core.args[0], low, high)
    if (exact := _polynomial_roots(function)) is not None:
        return exact
    if function.free_symbols != {x}:
        raise InputError(
            f"Cannot tell where {quoted(function)} changes sign. Give its parameters values."
        )
    return _searched_roots(function, float(low), float(high))


def _polynomial_roots(function: sympy.Expr) -> list[sympy.Expr] | None:
    if not function.is_polynomial(x) or _degree_bound(function) > _MAX_EXACT_DEGREE:
        return None
    roots = []
    for factor, _ in sympy.Poly(function, x).factor_list()[1]:
        if factor.degree() == 1:
            roots.append(-factor.nth(0) / factor.nth(1))
        elif factor.degree() > 2:
            return None
        elif sign_of(factor.discriminant()) >= 0:
            roots.extend(sympy.roots(factor))
    return roots


def _degree_bound(polynomial: sympy.Expr) -> int:
    if not polynomial.has(x) or polynomial == x:
        return int(polynomial == x)
    if polynomial.is_Pow:
        return int(polynomial.exp) * _degree_bound(polynomial.base)
    degrees = [_degree_bound(part) for part in polynomial.args]
    return max(degrees) if polynomial.is_Add else sum(degrees)


def _searched_roots(function: sympy.Expr, low: float, high: float) -> list[sympy.Expr]:
    """Sign changes, and zeros that only touch, on a grid over |x| < 1e12."""
    half = np.concatenate([np.geomspace(1e-9, 1e12, 4001), np.arange(1, 4096) / 64])
    grid = np.unique(np.concatenate([-half, [0.0], half, np.nextafter([low, high], [high, low])]))
    grid = grid[(grid > low) & (grid < high) & (np.abs(grid) <= 1e12)]
    slope = function.diff(x)
    roots = _crossings(function, grid, MAX_BREAKS)
    if len(roots) > MAX_BREAKS:
        raise InputError(
            f"{quoted(function)} changes sign more than {MAX_BREAKS} times, so the activation has "
            f"too many kinks or poles; the limit is {MAX_BREAKS}."
        )
    with working_digits(60) as context:
        value = evaluator(function, [x], mpmath_arithmetic(context))
        for turn in _crossings(slope, grid, 8):
            if abs(value(context.mpf(turn.evalf(60)))) < 1e-50:
                roots.append(turn)
    return roots


def _crossings(function: sympy.Expr, grid: Any, most: int) -> list[sympy.Expr]:
    """The sign changes nearest 0, refined; one more than `most` if there are that many."""
    with np.errstate(all="ignore"):
        signs = np.sign(evaluator(function, [x], numpy_arithmetic())(grid) + 0 * grid)
    points, signs = grid[np.abs(signs) == 1], signs[np.abs(signs) == 1]
    changes = sorted(np.flatnonzero(signs[1:] != signs[:-1]), key=lambda i: abs(points[i]))
    if len(changes) > MAX_BREAKS and most == MAX_BREAKS:
        return [sympy.Float(points[i]) for i in changes]
    roots = (_refined(function, points[i], points[i + 1]) for i in changes[: most + 1])
    return [root for root in roots if root is not None]


def _refined(function: sympy.Expr, left: float, right: float) -> sympy.Expr | None:
    with working_digits(60) as context:
        value = evaluator(function, [x], mpmath_arithmetic(context))
        low, high = context.mpf(left), context.mpf(right)
        at_low, at_high = value(low), value(high)
        if at_low.imag or at_high.imag or not at_low * at_high < 0:
            return None  # float64 noise, not a crossing
        for _ in range(120):
            middle = (low + high) / 2
            low, high = (middle, high) if value(middle) * at_low > 0 else (low, middle)
        simple = sympy.Rational(float(low)).limit_denominator(1000)
        near = abs(simple - float(low)) < 1e-6 or left < simple < right
        if near and function.subs(x, simple) == 0:
            return simple
    digits = MAX_DIGITS + 100
    with working_digits(digits) as context:
        value = evaluator(function, [x], mpmath_arithmetic(context))
        root = context.findroot(value, (context.mpf(low), context.mpf(high)), verify=False)
        if abs(root - low) > 1e-20 * abs(low):
            root = context.mpf(low)
        return sympy.Float(root._mpf_, digits)
