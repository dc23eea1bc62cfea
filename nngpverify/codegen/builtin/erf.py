"""Generated from s(x) = erf(x). Do not edit."""

from numpy import atan2, maximum, minimum, sqrt

from nngpverify.codegen.helpers import distance_to


def diagonal(var1, var2, a):
    sd1 = sqrt(var1)
    low1 = minimum(sd1, 16.0)
    sd2 = sqrt(var2)
    low2 = minimum(sd2, 16.0)
    low1_squared = minimum(var1, 256.0)
    # Dividing through by a large variance keeps products in range.
    high1_squared = 256.0 / maximum(var1, 256.0)
    high2_squared = 256.0 / maximum(var2, 256.0)
    low2_squared = minimum(var2, 256.0)
    t1 = (2.0 * low1_squared + high1_squared) * high2_squared
    t2 = sqrt(t1 + 2.0 * high1_squared * low2_squared)
    angle = atan2(2.0 * (low1 * low2), t2)
    high1 = sqrt(high1_squared)
    high2 = sqrt(high2_squared)
    t3 = 1.2732395447351628 * (high1 * (1.0 / t2) * high2)
    return 0.6366197723675814 * angle, t3, 0.0, 0.0


def column(var2, a):
    sd2 = sqrt(var2)
    low2 = minimum(sd2, 16.0)
    high2_squared = 256.0 / maximum(var2, 256.0)
    low2_squared = minimum(var2, 256.0)
    high2 = sqrt(high2_squared)
    return low2, high2_squared, low2_squared, high2


def entry(side, gap, var1, var2, norms, a, c0, c1, c2, c3, with_slope=True):
    sd1 = sqrt(var1)
    low1 = minimum(sd1, 16.0)
    rho = side * (1.0 - gap)
    low1_squared = minimum(var1, 256.0)
    # Dividing through by a large variance keeps products in range.
    high1_squared = 256.0 / maximum(var1, 256.0)
    sine_squared = gap * (2.0 - gap)
    t1 = (2.0 * low1_squared + high1_squared) * c1 + 2.0 * high1_squared * c2
    t2 = sqrt(t1 + sine_squared * (4.0 * low1_squared * c2))
    angle = atan2(2.0 * (low1 * c0) * rho, t2)
    correlation = 0.6366197723675814 * angle * norms
    below = distance_to(1.0, correlation, side, gap, var1, var2)
    above = distance_to(-1.0, correlation, side, gap, var1, var2)
    if not with_slope:
        return below, above, 0.0
    high1 = sqrt(high1_squared)
    slope = 1.2732395447351628 * (high1 * (1.0 / t2) * c3)
    return below, above, slope
