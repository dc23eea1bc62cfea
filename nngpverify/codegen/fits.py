"""Polynomial fits for the inverse trigonometric parts of kernels, in exact arithmetic.

A fit is a Taylor polynomial with its small Chebyshev components dropped. Its error is at most the
sum of what was dropped plus the Taylor tail; `proofs/` checks that bound.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import comb

Series = Sequence[Fraction]

TOLERANCE = Fraction(1, 2**55)  # relative to the smaller of the values at the two ends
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
    """A short polynomial within TOLERANCE of `series` on [0, width]."""
    scaled = [coefficient * width**k for k, coefficient in enumerate(series)]
    allowance = TOLERANCE * min(abs(scaled[0]), abs(sum(scaled, Fraction(0))))
    while (degree := len(scaled) - 1) > 0:
        chebyshev = shifted_chebyshev(degree)
        weight = scaled[-1] / chebyshev[-1]
        if abs(weight) > allowance:
            break
        allowance -= abs(weight)
        scaled = [
            mine - weight * theirs for mine, theirs in zip(scaled[:-1], chebyshev, strict=False)
        ]
    return [coefficient / width**k for k, coefficient in enumerate(scaled)]


def shifted_chebyshev(degree: int) -> list[int]:
    """The coefficients of T_degree(2 w - 1), which stays within [-1, 1] on [0, 1]."""
    return [
        (-1) ** (degree - k) * 4**k * degree * comb(degree + k, 2 * k) // (degree + k)
        for k in range(degree + 1)
    ]
