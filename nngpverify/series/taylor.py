"""A formula in float64, with its Taylor series in its place where it cancels near 0.

As typed, x - tanh(x) and the second derivative of the sigmoid have no correct digit at 1e-16, and
small variances look nowhere else.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import sympy

from nngpverify.model.arrays import Array
from nngpverify.model.evaluate import evaluator, float_function, mpmath_arithmetic
from nngpverify.model.pieces import Pieces
from nngpverify.model.precision import working_digits
from nngpverify.model.symbols import x

_DEGREE = 20
_PROBES = 0.7 * 2.0 ** -np.array([4, 7, 12, 30, 60])
_DIGITS = 150


def stable_function(pieces: Pieces) -> Callable[[Array], Array]:
    """The regular part of `pieces`. Its value exactly at a break is of no account."""
    function = float_function(pieces.regular().replace(lambda node: node.is_Add, _secant), x)
    breaks = [float(point) for point in pieces.breaks]
    room = min([1.0, *(abs(point) for point in breaks if point)])
    patches = [
        (side, *patch)
        for side, index in ((-1, bisect_left(breaks, 0)), (1, bisect_right(breaks, 0)))
        if (patch := _patch(pieces.formulas[index], function, side * room))
    ]

    def patched(points: Array) -> Array:
        values: Array = function(points)
        for side, radius, series in patches:
            near = (side * points >= 0) & (side * points < radius)
            values[near] = np.polynomial.polynomial.polyval(points[near] / (side * room), series)
        return values

    return patched


def _secant(node: sympy.Expr) -> sympy.Expr:
    """c - c tanh(z)^2, from a derivative of tanh, cancels at large z; c / cosh(z)^2 does not."""
    constant, rest = node.as_coeff_Add()
    base, exponent = (rest / -constant).as_base_exp() if constant else (node, 1)
    is_slope = isinstance(base, sympy.tanh) and exponent == 2
    return constant / sympy.cosh(base.args[0]) ** 2 if is_slope else node


def _patch(
    formula: sympy.Expr, function: Callable[[Array], Array], end: float
) -> tuple[float, Array] | None:
    """A radius and a series in x / end, if the formula loses digits between 0 and `end`."""

    def agrees(shares: Array, values: Array, tolerance: float) -> bool:
        with working_digits(_DIGITS) as context:
            exact = evaluator(formula, [x], mpmath_arithmetic(context))
            truth = np.array([complex(exact(context.mpf(end * share))) for share in shares])
        return bool(np.all(np.abs(values - truth) <= tolerance * np.abs(truth)))

    if agrees(_PROBES, function(end * _PROBES), 4e-15):
        return None
    # Newton's interpolation at points 2^-100 apart gives the Taylor coefficients to 30 digits.
    with working_digits(35 * _DEGREE + _DIGITS) as context:
        exact = evaluator(formula, [x], mpmath_arithmetic(context))
        points = [context.ldexp(k + 1, -100) for k in range(_DEGREE + 1)]
        table = [exact(end * point).real for point in points]
        for order in range(1, _DEGREE + 1):
            for k in range(_DEGREE, order - 1, -1):
                table[k] = (table[k] - table[k - 1]) / (points[k] - points[k - order])
        # What is left of a coefficient that is really zero is tiny beside the next one.
        kept = [c if abs(c) > 1e-22 * abs(after) else 0 for c, after in pairwise(table)]
        series = np.array(kept, dtype=np.float64)
    for share in 2.0 ** -np.arange(1, 24):
        shares = share * np.append(1.0, _PROBES)
        with np.errstate(all="ignore"):
            if agrees(shares, np.polynomial.polynomial.polyval(shares, series), 1e-15):
                return abs(end) * share, series
    return None
