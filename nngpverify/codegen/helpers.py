"""Functions that generated code calls, written once in the subset that every target prints.

They run here as they stand, on NumPy arrays. A target copies the text of those that it needs.
"""

from functools import cache
from typing import Any

from numpy import atan2, copysign, exp, frexp, inf, ldexp, maximum, minimum, pi, rint, sqrt, where


@cache
def quadrature_rule() -> Any:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    from mpmath import MPContext

    context = MPContext()
    context.dps = 25
    nodes, weights = context.gauss_quadrature(28, "legendre01")
    return tuple(zip(map(float, nodes), map(float, weights), strict=True))


def cutoff() -> Any:
    """An integrand below exp(-cutoff()) of its peak is lost in rounding."""
    return 38.0


def half_precision(value: Any) -> Any:
    """2 to the power of half the bits in the type of value."""
    return 67108864.0


def times(first: Any, second: Any) -> Any:
    """A product in which 0 * inf is 0, as it is in the limits that it stands for."""
    return where((first == 0.0) | (second == 0.0), 0.0, first * second)


def resized(value: Any, size: Any) -> Any:
    """value * size, where an infinite value stays so even if size has underflowed."""
    infinite = where(size < 0.0, -value, value)
    return where(abs(value) == inf, infinite, times(value, size))


def within(cov: Any, scale: Any) -> Any:
    """cov, held to [-scale, scale] but for the rounding in scale itself."""
    bound = scale * 1.0000000000000004
    return maximum(minimum(cov, bound), -bound)


def product_remainder(first: Any, second: Any, rounded: Any) -> Any:
    """first * second - rounded, exactly, for factors of size 1/2 to 1 (Dekker)."""
    grid = half_precision(first)
    first_high = rint(first * grid) / grid
    second_high = rint(second * grid) / grid
    first_low = first - first_high
    second_low = second - second_high
    remainder = first_high * second_high - rounded + first_high * second_low
    return remainder + first_low * second_high + first_low * second_low


def correlation_gap(var1: Any, var2: Any, cov: Any) -> Any:
    """1 - |rho| to full relative accuracy, at any scale. It is 1 at zero variance."""
    first, first_exponent = frexp(var1)
    second, second_exponent = frexp(var2)
    cross, cross_exponent = frexp(cov)
    shift = minimum(2 * cross_exponent - first_exponent - second_exponent, 4)
    # var1*var2 - cov^2 cancels near |rho| = 1, so each product is split exactly in
    # two. rint keeps a compiler from fusing a product into the sums below.
    grid = 4.0 * half_precision(first) * half_precision(first)
    variances = rint(first * second * grid) / grid
    square = rint(cross * cross * grid) / grid
    leading = variances - ldexp(square, shift)
    remainder = product_remainder(first, second, variances)
    partial = leading + remainder
    determinant = partial - ldexp(product_remainder(cross, cross, square), shift)
    determinant = determinant + (leading - partial + remainder)
    whole = first * second
    divisor = whole + sqrt(whole * ldexp(cross * cross, shift))
    gap = maximum(determinant, 0.0) / where(whole == 0.0, 1.0, divisor)
    return where(whole == 0.0, 1.0, gap)


def decay_length(slope: Any) -> Any:
    """Where y (slope + y/2) reaches the cutoff."""
    return 2.0 * cutoff() / (sqrt(slope * slope + 2.0 * cutoff()) + slope)


def scaled_tail(z: Any) -> Any:
    """exp(z^2/2) Phi(-z) for z >= 0."""
    slope = where(z == inf, 0.0, z)
    length = decay_length(slope)
    area = 0.0
    for node, weight in quadrature_rule():
        y = node * length
        area = area + weight * exp(-y * (slope + 0.5 * y))
    return where(z == inf, 0.0, area * length / sqrt(2.0 * pi))


def scaled_cdf(z: Any, exponent: Any, edge: Any) -> Any:
    """exp(exponent) Phi(z), given edge = exponent - z^2/2, so neither can overflow."""
    tail = times(exp(edge), scaled_tail(abs(z)))
    return where(z < 0.0, tail, exp(where(z < 0.0, 0.0, exponent)) - tail)


def scaled_owen(h: Any, q: Any, edge: Any, corner: Any) -> Any:
    """exp(E) (Phi(-|h|)/2 + T(|h|, q/|h|)), with T Owen's function.

    edge is E - h^2/2 and corner is edge - q^2/2. Far from the origin the integral
    runs outward from the corner, so the result keeps its digits in the tails.
    """
    height = abs(h)
    near = height * height + q * q < 4.0
    reach = where(abs(q) == inf, 0.0, abs(q))
    slope = where(near, 0.0, reach)
    length = where(near, reach, decay_length(reach))
    offset = where(near, 0.5 * height * height, 0.0)
    pole = where(near, 1.0, 0.0)
    floor = where(height * height == 0.0, 1.0, height * height)
    area = 0.0
    for node, weight in quadrature_rule():
        y = node * length
        decay = exp(-offset - y * (slope + 0.5 * y))
        area = area + weight * (decay - pole) / (floor + (slope + y) * (slope + y))
    area = area * length * height + pole * atan2(reach, height)
    area = area * exp(where(near, edge + offset, corner)) / (2.0 * pi)
    strip = exp(where(near | (q > 0.0), edge, 0.0)) * scaled_tail(height)
    wedge = where(near, 0.5 * strip - area, area)
    return where(q > 0.0, strip - wedge, wedge)


def complement(value: Any) -> Any:
    """side * gap from rho, and rho from side * gap."""
    return copysign(1.0 - abs(value), value)


def distance_to(end: Any, correlation: Any, side: Any, gap: Any, var1: Any, var2: Any) -> Any:
    """|correlation - end|, for end = +-1. Equal and opposite inputs stay exactly so."""
    distance = maximum(1.0 - end * correlation, 0.0)
    aligned = (gap == 0.0) & (var1 == var2)
    equal = (side > 0.0) & (end > 0.0)
    return where(aligned & (equal | (distance < 1e-13)), 0.0, distance)


def through_dense(
    below: Any, above: Any, signal1: Any, bias1: Any, signal2: Any, bias2: Any
) -> Any:
    """side * gap after a dense layer, from 1 - rho and 1 + rho before it.

    signal^2 and bias^2 are the shares of a row's variance that come from weights and biases.
    Every term is positive, so the angle between nearly equal inputs keeps its digits.
    """
    spread = (signal1 - signal2) * (signal1 - signal2) + (bias1 - bias2) * (bias1 - bias2)
    below = 0.5 * spread + signal1 * signal2 * below
    above = 0.5 * spread + 2.0 * bias1 * bias2 + signal1 * signal2 * above
    return where(below <= above, abs(below), -abs(above))
