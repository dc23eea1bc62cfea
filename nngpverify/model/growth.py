"""How an activation grows: whether its kernel exists, and which theorems cover it.

Growth is read from the formula's values at enormous arguments and next to its breaks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sympy

from nngpverify.model.errors import InputError
from nngpverify.model.evaluate import evaluator, mpmath_arithmetic
from nngpverify.model.pieces import Pieces, inner_point
from nngpverify.model.precision import working_digits
from nngpverify.model.symbols import x

_DIGITS = 200
_FAR, _FARTHER = 2**100, 2**200


@dataclass(frozen=True)
class Hypotheses:
    """Which paper's conditions on the activation hold; None where that cannot be read off."""

    hanin: bool | None  # absolutely continuous, with a polynomially bounded derivative
    trevisan: bool | None  # Lipschitz
    reason: str

    def __str__(self) -> str:
        words = {True: "met", False: "not met", None: "unknown"}
        return (
            f"Hanin 2021: {words[self.hanin]}; Trevisan 2023: {words[self.trevisan]} "
            f"({self.reason})"
        )


def variance_limit(pieces: Pieces, label: str) -> float:
    """The variance from which E[s(u)^2] diverges. An error if it does so at every variance."""
    for low, high, formula in pieces.spans():
        point = inner_point(low, high)
        if not _magnitudes(formula, [point])[0] < math.inf:
            raise InputError(
                f"{label} has no real value at x = {float(point):g}. An activation must be "
                "real on the whole line."
            )
    for point, exponent in _local_exponents(pieces):
        if exponent < -1e-3:
            cause = "so its kernel diverges" if exponent < -0.499 else "which is not supported"
            raise InputError(
                f"{label} is unbounded near x = {float(point):g}, {cause}. "
                "Use an activation that is bounded on bounded intervals."
            )
    far, farther = (_tail(pieces, distance) / distance**2 for distance in (_FAR, _FARTHER))
    if farther == math.inf or (farther > 1e-50 and farther > 1.01 * far):
        raise InputError(
            f"{label} grows faster than any exp(c*x^2), so its kernel diverges at every variance."
        )
    return 1 / (4 * farther) if farther > 1e-50 and farther > 0.99 * far else math.inf


def hypotheses(pieces: Pieces) -> Hypotheses:
    """Compare the activation with Hanin's (1.2) and Trevisan's Lipschitz condition."""
    slope = pieces.derivative()
    if slope.spikes:
        return Hypotheses(False, False, f"it jumps at x = {float(slope.spikes[0].location):g}")
    for point, exponent in _local_exponents(slope):
        if exponent < -1e-3:
            return Hypotheses(False, False, f"its slope is unbounded at x = {float(point):g}")
    far, farther = _tail(slope, _FAR), _tail(slope, _FARTHER)
    if farther > 1e6:
        return Hypotheses(False, False, "its slope grows faster than any polynomial")
    if farther > max(far, -100) + 0.5:
        return Hypotheses(True, False, "its slope is unbounded, but polynomially bounded")
    return Hypotheses(True, True, "it is Lipschitz")


def _magnitudes(formula: sympy.Expr, points: list[Any]) -> list[float]:
    """log |formula| at each point: inf where it overflows all bounds or is not real."""
    with working_digits(_DIGITS) as context:
        arithmetic = mpmath_arithmetic(context)
        function = evaluator(formula, [x], arithmetic)
        values = [function(evaluator(point, [], arithmetic)()) for point in points]
        return [
            math.inf if v.imag or context.isnan(v) else float(context.log(abs(v))) for v in values
        ]


def _tail(pieces: Pieces, distance: int) -> float:
    """The largest log |s| around +-distance, from enough points to meet an oscillation's peak."""
    points = [sympy.Integer(distance) + sympy.Rational(5 * k, 13) for k in range(24)]
    left = _magnitudes(pieces.formulas[0], [-point for point in points])
    return max(*left, *_magnitudes(pieces.formulas[-1], points))


def _local_exponents(pieces: Pieces) -> Iterator[tuple[sympy.Expr, float]]:
    """For each side of each break, the p in |s(x)| ~ |x - break|^p."""
    for index, point in enumerate(pieces.breaks):
        for formula, side in zip(pieces.formulas[index : index + 2], (-1, 1), strict=True):
            near, nearer = (
                max(_magnitudes(formula, [point + sympy.Rational(side, gap + k) for k in range(8)]))
                for gap in (2**50, 2**100)
            )
            if nearer == math.inf:
                yield point, -math.inf
            elif nearer > -math.inf:
                yield point, (near - nearer) / (50 * math.log(2))
