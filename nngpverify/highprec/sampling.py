"""A Python function as a curve: interpolated between its kinks, to a measured error."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any

import mpmath
from flint import arb, arb_poly, ctx

from nngpverify.highprec.asymptotics import Order
from nngpverify.highprec.balls import INFINITY, ball, size, spend, within
from nngpverify.highprec.chebyshev import chebyshev_series, monomial_form
from nngpverify.highprec.curve import Curve
from nngpverify.highprec.legendre import Integrand
from nngpverify.model.activation import Activation
from nngpverify.model.errors import AccuracyError, InputError, quoted

FLOAT_DIGITS = 12  # what can be asked of a function that computes in float64
_FLOAT_BITS = 50
_MAX_SPANS = 2000
_MAX_DEVIATIONS = 4096


def is_float_only(activation: Activation) -> bool:
    """Whether this is a Python function that does not follow the precision of mpmath numbers."""
    if activation.function is None:
        return False

    def slope(point: float, step: float) -> Any:
        values = [activation.function(mpmath.mpf(point) / 3 + k * step) for k in (-1, 1)]
        return (mpmath.mpf(values[1]) - values[0]) / (2 * step)

    try:
        with mpmath.workprec(300):  # float64 cannot see a step of 2^-100
            return any(
                abs(slope(point, 2.0**-100) - (coarse := slope(point, 2.0**-30)))
                > 1e-9 * abs(coarse) + 1e-40
                for point in (-19.1, -5.3, -2.2, -0.7, -0.1, 0.1, 0.8, 2.3, 5.2, 19.3)
            )
    except Exception:  # it wants floats or arrays; if it fails on those too, that is reported
        return True


def sampler(activation: Activation) -> Callable[[arb], arb]:
    """The function on the centres of balls."""
    float_only = is_float_only(activation)

    def sample(point: arb) -> arb:
        if float_only:
            value = arb(float(activation(float(point))))
        else:
            spend(10)
            with mpmath.workprec(ctx.prec):  # the function calls mpmath.tanh and its like
                try:
                    mantissa, exponent = point.mid().man_exp()
                    value = arb(
                        mpmath.mpf(activation.function(mpmath.mpf((int(mantissa), int(exponent)))))
                    )
                except Exception as error:
                    raise InputError(
                        f"The activation {activation.name} raised {quoted(error, 120)} at "
                        f"x = {float(point):g}. It must map every real number to a real number."
                    ) from error
        if not value.is_finite():
            raise InputError(
                f"The activation {activation.name} is not finite at x = {float(point):g}."
            )
        return value + within(abs(value) * 2.0**-52) if float_only else value

    return sample


@lru_cache(maxsize=16)
def sampled_curve(activation: Activation, variance: Fraction, bits: int, precision: int) -> Curve:
    """The function wherever it matters at this variance, with its error in the radii."""
    sample, deviation = sampler(activation), size(ball(variance).sqrt())
    float_only = is_float_only(activation)
    degree = 24 if float_only else bits // 2 + 8
    accuracy = arb(2) ** -(_FLOAT_BITS if float_only else bits)

    def weight(y: arb) -> arb:
        return (-((y.abs_lower() / deviation) ** 2) / 4).exp()

    kinks = [arb(kink) for kink in activation.kinks]
    reach, scale = _extent(sample, weight, deviation, accuracy)
    # Cuts at every scale down to 1 keep a narrow feature at the origin from hiding between nodes.
    scales = [arb(16) ** n for n in range(math.ceil(float(reach.log()) / math.log(16)))]
    cuts = {-reach, reach, arb(0), *kinks, *scales, *(-cut for cut in scales)}
    ends = sorted(cut for cut in cuts if abs(cut) <= reach)
    waiting, spans, largest = list(pairwise(ends)), [], arb(0)
    while waiting:
        low, high = waiting.pop()
        centre, half = ((low + high) / 2).mid(), (high - low) / 2
        series = chebyshev_series(sample, centre, half, degree)
        height = sum(map(size, series))
        error = 2 * sum(size(c.mid()) for c in series[-4:])
        error = size(error + _miss_at_ends(sample, series, centre, half, accuracy))
        share = weight(low.union(high)) * (8 * half / deviation).min(1)
        rounding = height + size(series[1] * centre / half)  # of the value, and of the argument
        if error * share <= accuracy * scale or error <= 4 * accuracy * rounding:
            error += series[0].rad()
            spans.append(_span(monomial_form(series), low, high, error, height))
            largest = max(largest, size(height + error))
        elif len(spans) + len(waiting) < _MAX_SPANS and low < centre < high:
            waiting += [(low, centre), (centre, high)]
        else:
            raise AccuracyError(
                f"{activation.name} is too rough or too noisy near x = {float(centre):g} for this "
                "many digits. Declare its kinks with Activation(function, kinks=[...]), or give "
                "it as a formula."
            )
    # What lies beyond is unknown, and may matter if the other factor lives only there.
    spans += [
        _span_of_size(16 * size(sample(end)), *sorted((end, end.sgn() * INFINITY)))
        for end in (-reach, reach)
    ]
    largest *= 16
    return Curve(spans, None, lambda _: [Order(largest)])


def _miss_at_ends(
    sample: Callable[[arb], arb], series: list[arb], centre: arb, half: arb, accuracy: arb
) -> arb:
    """A kink that nobody declared may lie between the last node and the end."""
    misses = []
    for t in (1 - 64 * accuracy, 64 * accuracy - 1):
        fitted = sum(c * t.chebyshev_t(k) for k, c in enumerate(series))
        misses.append((sample(centre + half * t) - fitted).abs_lower())
    return max(misses)


def _extent(
    sample: Callable[[arb], arb], weight: Callable[[arb], arb], deviation: arb, accuracy: arb
) -> tuple[arb, arb]:
    """How far out |f| sqrt(density) matters, and the largest value of |f| density."""
    peak, scale, quiet = arb(0), arb(0), 0
    for step in range(_MAX_DEVIATIONS):
        points = [deviation * (step + share) * side for share in (0.31, 0.83) for side in (-1, 1)]
        height = max(size(sample(y) * weight(y)) for y in points)
        peak, scale = max(peak, height), max(scale, size(height * weight(points[0])))
        quiet = quiet + 1 if height <= peak * accuracy / 256 else 0
        if quiet >= 2 and scale > 0 and weight(points[-1]) < accuracy:
            return size(points[-1]), scale
    raise AccuracyError(
        f"Within {_MAX_DEVIATIONS} standard deviations the activation is either all zero or still "
        "growing so fast that its kernel may diverge. Give it as a formula."
    )


def _span_of_size(height: arb, low: arb, high: arb) -> Integrand:
    return Integrand(low, high, lambda y: within(height), lambda y: height, lambda y: height)


def _span(polynomial: arb_poly, low: arb, high: arb, error: arb, height: arb) -> Integrand:
    centre, half, radius = ((low + high) / 2).mid(), (high - low) / 2, within(error)
    majorant = arb_poly([size(c) for c in polynomial.coeffs()])
    return Integrand(
        low,
        high,
        lambda y: polynomial(((y - centre) / half).mid()) + radius,
        lambda y: height + error,
        lambda y: majorant(size((y - centre) / half)),
    )
