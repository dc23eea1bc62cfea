"""Generated from s(x) = x*(1 + erf(x/sqrt(2)))/2. Do not edit."""

from numpy import atan2, maximum, minimum, sqrt

from nngpverify.codegen.helpers import distance_to


def diagonal(var1, var2, a):
    low1_squared = minimum(var1, 256.0)
    # Dividing through by a large variance keeps products in range.
    high1_squared = 256.0 / maximum(var1, 256.0)
    t1 = low1_squared + high1_squared
    low2_squared = minimum(var2, 256.0)
    high2_squared = 256.0 / maximum(var2, 256.0)
    t2 = 1.0 / (low2_squared + high2_squared)
    t3 = 0.15915494309189535 * (1.0 / t1) * t2
    sd1 = sqrt(var1)
    low1 = minimum(sd1, 16.0)
    t4 = high1_squared * low2_squared
    t5 = sqrt(t1 * high2_squared + t4)
    t6 = 1.0 / t5
    t7 = low1 * t6
    sd2 = sqrt(var2)
    low2 = minimum(sd2, 16.0)
    t8 = (low1_squared + 2.0 * high1_squared) * high2_squared + t4
    angle = atan2(t5, -low1 * low2)
    t9 = 0.15915494309189535 * angle
    t10 = low1_squared * high1_squared
    t11 = high1_squared * high1_squared
    t12 = low1_squared * low1_squared + 4.0 * t10 + 3.0 * t11
    t13 = (3.0 * t10 + 4.0 * t11) * (low2_squared * high2_squared)
    t14 = t12 * (high2_squared * high2_squared) + t13
    t15 = (t14 + t11 * (low2_squared * low2_squared)) * t6
    t16 = t3 * (t7 * low2 * t8) * var1 + t9 * var1
    return t16, t9 + t3 * (t7 * (low2 * t6) * t15), 0.0, 0.0


def column(var2, a):
    low2_squared = minimum(var2, 256.0)
    high2_squared = 256.0 / maximum(var2, 256.0)
    t1 = low2_squared + high2_squared
    sd2 = sqrt(var2)
    low2 = minimum(sd2, 16.0)
    t2 = high2_squared * high2_squared
    t3 = low2_squared * high2_squared
    t4 = low2_squared * low2_squared
    return 1.0 / t1, high2_squared, low2_squared, low2, t1, sd2, t2, t3, t4


def entry(side, gap, var1, var2, norms, a, c0, c1, c2, c3, c4, c5, c6, c7, c8, with_slope=True):
    low1_squared = minimum(var1, 256.0)
    # Dividing through by a large variance keeps products in range.
    high1_squared = 256.0 / maximum(var1, 256.0)
    t1 = low1_squared + high1_squared
    t2 = 0.15915494309189535 * (1.0 / t1) * c0
    sd1 = sqrt(var1)
    low1 = minimum(sd1, 16.0)
    t3 = high1_squared * c2
    sine_squared = gap * (2.0 - gap)
    t4 = low1_squared * c2
    t5 = sqrt(t1 * c1 + t3 + sine_squared * t4)
    t6 = 1.0 / t5
    t7 = low1 * t6
    t8 = (low1_squared + 2.0 * high1_squared) * c1 + t3
    rho = side * (1.0 - gap)
    scale = sd1 * c5
    angle = atan2(t5, -low1 * c3 * rho)
    t9 = 0.15915494309189535 * angle
    t10 = t2 * (t7 * c3 * (t8 * (rho * rho) + c4 * t1 * sine_squared)) * scale
    correlation = (t10 + t9 * (rho * scale)) * norms
    below = distance_to(1.0, correlation, side, gap, var1, var2)
    above = distance_to(-1.0, correlation, side, gap, var1, var2)
    if not with_slope:
        return below, above, 0.0
    t11 = low1_squared * high1_squared
    t12 = high1_squared * high1_squared
    t13 = (low1_squared * low1_squared + 4.0 * t11 + 3.0 * t12) * c6
    t14 = t13 + (3.0 * t11 + 4.0 * t12) * c7 + t12 * c8
    t15 = t2 * (t7 * (c3 * t6) * ((t14 + sine_squared * (t4 * t8)) * t6))
    slope = t9 + t15 * rho
    return below, above, slope
