"""Generated from s(x) = cos(x). Do not edit."""

from numpy import exp, expm1, sqrt, where

from nngpverify.codegen.helpers import distance_to


def diagonal(var1, var2, a):
    sd1 = sqrt(var1)
    sd2 = sqrt(var2)
    t1 = sd1 - sd2
    t2 = -0.5 * (t1 * t1)
    t3 = sd1 + sd2
    t4 = -0.5 * (t3 * t3)
    t5 = 2.0 * var1
    t6 = t5 < 0.0
    t7 = exp(where(t6, t4, t2)) * expm1(-abs(t5))
    return 0.5 * exp(t2) + 0.5 * exp(t4), 0.5 * where(t6, t7, -t7), 0.0, 0.0


def column(var2, a):
    sd2 = sqrt(var2)
    return (sd2,)


def entry(side, gap, var1, var2, norms, a, c0, with_slope=True):
    t1 = side < 0.0
    sd1 = sqrt(var1)
    t2 = sd1 + c0
    t3 = t2 * t2
    t4 = sd1 - c0
    t5 = t4 * t4
    t6 = 2.0 * sd1 * c0
    t7 = -t6
    t8 = -0.5 * (where(t1, t3, t5) + gap * where(t1, t7, t6))
    t9 = -0.5 * (where(t1, t5, t3) + gap * where(t1, t6, t7))
    correlation = (0.5 * exp(t8) + 0.5 * exp(t9)) * norms
    below = distance_to(1.0, correlation, side, gap, var1, var2)
    above = distance_to(-1.0, correlation, side, gap, var1, var2)
    if not with_slope:
        return below, above, 0.0
    rho = side * (1.0 - gap)
    scale = sd1 * c0
    t10 = 2.0 * (rho * scale)
    t11 = t10 < 0.0
    t12 = exp(where(t11, t9, t8)) * expm1(-abs(t10))
    slope = 0.5 * where(t11, t12, -t12)
    return below, above, slope
