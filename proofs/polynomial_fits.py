"""Each polynomial fit in the built-ins' code is within 2^-54 of its function, relatively.

A symbolic proof, in exact rational arithmetic. The fit minus the function's Taylor polynomial is
written in Chebyshev polynomials, which lie between -1 and 1 on the range, so the sum of the sizes
of its coefficients bounds it. A geometric series bounds the Taylor tail. The same sum bounds the
function from below, and the series here come from FLINT, not from the code that made the fits.
"""

from fractions import Fraction
from unittest.mock import patch

import flint
from flint import fmpq, fmpq_poly, fmpq_series

from nngpverify.codegen import angles, fits, stable
from nngpverify.codegen.regenerate import builtin_sources
from nngpverify.codegen.stable import stable_forms
from nngpverify.kernel.kernel import derive
from nngpverify.symbolic.edges import closed_form

TERMS = 90


def exact(numbers):
    return [fmpq(Fraction(n).numerator, Fraction(n).denominator) for n in numbers]


def chebyshev_sizes(polynomial, width):
    """The sizes of its coefficients in the Chebyshev basis of [0, width], the constant last."""
    rest, sizes = polynomial(fmpq_poly([1, 1]) * width / 2), []
    for degree in range(rest.degree(), -1, -1):
        basis = fmpq_poly(flint.fmpz_poly.chebyshev_t(degree))
        weight = rest[degree] / basis[degree]
        rest -= weight * basis
        sizes.append(abs(weight))
    return sizes


def is_close(fit, taylor, tail, width, perturbation):
    *wiggles, centre = chebyshev_sizes(taylor, width)
    fit = fmpq_poly(exact(fit)) * exact([1 + Fraction(perturbation)])[0]
    return (
        sum(chebyshev_sizes(fit - taylor, width)) + tail <= (centre - sum(wiggles) - tail) / 2**54
    )


def fits_in_use():
    """The arguments (q, r, width) of every fit of q(w) theta + r(w) sin(theta)."""
    found, real = set(), angles.fitted

    def record(gap, angle, sine, size, width=Fraction(1), **options):
        found.add((tuple(map(Fraction, angle)), tuple(map(Fraction, sine)), width))
        return real(gap, angle, sine, size, width, **options)

    with patch.object(angles, "fitted", record), patch.object(stable, "fitted", record):
        builtin_sources()
        stable_forms([closed_form(derive("gelu").expectation)], {})
    return found


def holds(perturbation: float = 0) -> bool:
    usual, flint.ctx.cap = flint.ctx.cap, 2 * TERMS + 2
    z = fmpq_series([0, 1])
    arcsine, arctangent = (series.coeffs()[1::2][:TERMS] for series in (z.asin(), z.atan()))
    root = (1 - z / 2).sqrt().coeffs()[:TERMS]
    flint.ctx.cap = usual
    # With w = 1 - cos(theta): theta = sqrt(2 w) A(w), and sin(theta) = sqrt(2 w) sqrt(1 - w/2).
    # Coefficient k of either series is at most 2^-k.
    angle, sine = fmpq_poly([c / 2**k for k, c in enumerate(arcsine)]), fmpq_poly(root)
    checks = []
    for q, r, width in fits_in_use():
        order, series = fits.end_series(q, r)
        whole = fmpq_poly(exact(q)) * angle + fmpq_poly(exact(r)) * sine
        tail = sum(map(abs, exact([*q, *r]))) * fmpq(2, 2**TERMS)
        fit, taylor = fits.economised(series, width), whole.right_shift(order)
        checks.append(taylor.left_shift(order) == whole)
        checks.append(is_close(fit, taylor, tail, *exact([width]), perturbation))
    # The series of atan(z)/z alternates, so its first term left out bounds its tail.
    [width] = exact([fits.ARCTANGENT_RANGE])
    taylor = fmpq_poly(arctangent)
    checks.append(is_close(fits.arctangent_fit(), taylor, width**TERMS, width, perturbation))
    return len(checks) > 5 and all(checks)
