"""Generated from s(x) = sin(x). Do not edit."""

from numpy import exp, expm1, sqrt, where

from nngpverify.codegen.helpers import distance_to


def diagonal(var1, var2, a):
    t1 = 2.0 * var1
    t2 = t1 < 0.0
    sd1 = sqrt(var1)
    sd2 = sqrt(var2)
    t3 = sd1 + sd2
    t4 = -0.5 * (t3 * t3)
    t5 = sd1 - sd2
    t6 = -0.5 * (t5 * t5)
    t7 = exp(where(t2, t4, t6)) * expm1(-abs(t1))
    return 0.5 * where(t2, t7, -t7), 0.5 * exp(t6) + 0.5 * exp(t4), 0.0, 0.0


def column(var2, a):
    sd2 = sqrt(var2)
    return (sd2,)


def entry(side, gap, var1, var2, norms, a, c0, with_slope=True):
    rho = side * (1.0 - gap)
    sd1 = sqrt(var1)
    scale = sd1 * c0
    t1 = 2.0 * (rho * scale)
    t2 = t1 < 0.0
    t3 = side < 0.0
    t4 = sd1 - c0
    t5 = t4 * t4
    t6 = sd1 + c0
    t7 = t6 * t6
    t8 = 2.0 * sd1 * c0
    t9 = -t8
    t10 = -0.5 * (where(t3, t5, t7) + gap * where(t3, t8, t9))
    t11 = -0.5 * (where(t3, t7, t5) + gap * where(t3, t9, t8))
    t12 = exp(where(t2, t10, t11)) * expm1(-abs(t1))
    correlation = 0.5 * where(t2, t12, -t12) * norms
    below = distance_to(1.0, correlation, side, gap, var1, var2)
    above = distance_to(-1.0, correlation, side, gap, var1, var2)
    if not with_slope:
        return below, above, 0.0
    slope = 0.5 * exp(t11) + 0.5 * exp(t10)
    return below, above, slope
