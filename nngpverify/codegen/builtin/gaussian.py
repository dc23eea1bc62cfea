"""Generated from s(x) = exp(-x^2). Do not edit."""

from numpy import maximum, minimum, sqrt

from nngpverify.codegen.helpers import distance_to


def diagonal(var1, var2, a):
    # Dividing through by a large variance keeps products in range.
    high1_squared = 256.0 / maximum(var1, 256.0)
    high1 = sqrt(high1_squared)
    low1_squared = minimum(var1, 256.0)
    high2_squared = 256.0 / maximum(var2, 256.0)
    low2_squared = minimum(var2, 256.0)
    t1 = (2.0 * low1_squared + high1_squared) * high2_squared
    t2 = 1.0 / sqrt(t1 + 2.0 * high1_squared * low2_squared)
    t3 = high1 * t2
    high2 = sqrt(high2_squared)
    sd1 = sqrt(var1)
    low1 = minimum(sd1, 16.0)
    sd2 = sqrt(var2)
    low2 = minimum(sd2, 16.0)
    t4 = 4.0 * (t3 * (high2 * t2) * t3 * high2 * low1 * low2)
    return t3 * high2, t4, 0.0, 0.0


def column(var2, a):
    high2_squared = 256.0 / maximum(var2, 256.0)
    low2_squared = minimum(var2, 256.0)
    high2 = sqrt(high2_squared)
    sd2 = sqrt(var2)
    low2 = minimum(sd2, 16.0)
    return high2_squared, low2_squared, high2, low2


def entry(side, gap, var1, var2, norms, a, c0, c1, c2, c3, with_slope=True):
    # Dividing through by a large variance keeps products in range.
    high1_squared = 256.0 / maximum(var1, 256.0)
    high1 = sqrt(high1_squared)
    low1_squared = minimum(var1, 256.0)
    sine_squared = gap * (2.0 - gap)
    t1 = (2.0 * low1_squared + high1_squared) * c0 + 2.0 * high1_squared * c1
    t2 = 1.0 / sqrt(t1 + sine_squared * (4.0 * low1_squared * c1))
    t3 = high1 * t2
    correlation = t3 * c2 * norms
    below = distance_to(1.0, correlation, side, gap, var1, var2)
    above = distance_to(-1.0, correlation, side, gap, var1, var2)
    if not with_slope:
        return below, above, 0.0
    sd1 = sqrt(var1)
    low1 = minimum(sd1, 16.0)
    rho = side * (1.0 - gap)
    slope = 4.0 * (t3 * (c2 * t2) * t3 * c2 * low1 * c3) * rho
    return below, above, slope
