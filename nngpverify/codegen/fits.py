"""Polynomial fits for the inverse trigonometric parts of kernels, in exact arithmetic.

A fit is a Taylor polynomial with its small Chebyshev components dropped. Its error is at most the
sum of what was dropped plus the Taylor tail; `proofs/` checks that bound.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import comb

from flint import fmpq, fmpq_poly, fmpz_poly

Series = Sequence[Fraction]

_INVERSE_TOLERANCE = 2**55
TAYLOR_TERMS = 72
ARCTANGENT_RANGE = Fraction(11, 64)  # just above tan(pi/8)^2


def end_series(angle_factor: Series, sine_factor: Series) -> tuple[int, list[Fraction]]:
    """(m, P) with q(w) theta + r(w) sin(theta) = sqrt(2 w) w^m P(w), for w = 1 - cos(theta).

    q is `angle_factor` and r is `sine_factor`. The terms that cancel do so here, exactly.
    """
    length = TAYLOR_TERMS + 2 * len(angle_factor)
    angle = [Fraction(comb(2 * k, k), 8**k * (2 * k + 1)) for k in range(length)]
    sine = [Fraction(comb(2 * k, k), 8**k * (1 - 2 * k)) for k in range(length)]
    series = [
        sum(c * angle[k - j] for j, c in enumerate(angle_factor[: k + 1]))
        + sum(c * sine[k - j] for j, c in enumerate(sine_factor[: k + 1]))
        + Fraction(0)
        for k in range(length)
    ]
    order = next(k for k, coefficient in enumerate(series) if coefficient)
    return order, series[order:]


@cache
def arctangent_fit() -> list[Fraction]:
    """P with atan(z) = z P(z^2), for |z| <= tan(pi/8)."""
    return economised([Fraction((-1) ** k, 2 * k + 1) for k in range(26)], ARCTANGENT_RANGE)


def economised(series: Series, width: Fraction = Fraction(1)) -> list[Fraction]:
    """A short polynomial within 2^-55 of `series` on [0, width], relative to its ends."""
    span = fmpq(width.numerator, width.denominator)
    scaled = fmpq_poly([fmpq(c.numerator, c.denominator) * span**k for k, c in enumerate(series)])
    allowance = min(abs(scaled(0)), abs(scaled(1))) / _INVERSE_TOLERANCE
    while (degree := scaled.degree()) > 0:
        chebyshev = fmpz_poly.chebyshev_t(degree)(fmpz_poly([-1, 2]))  # within +-1 on [0, 1]
        weight = scaled[degree] / chebyshev[degree]
        if abs(weight) > allowance:
            break
        allowance -= abs(weight)
        scaled -= weight * fmpq_poly(chebyshev)
    return [Fraction(int(c.p), int(c.q)) / width**k for k, c in enumerate(scaled.coeffs())]
