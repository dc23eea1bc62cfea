"""Generated from s(x) = exp(x). Do not edit."""

from numpy import exp, sqrt, where

from nngpverify.codegen.helpers import distance_to


def diagonal(var1, var2, a):
    sd1 = sqrt(var1)
    sd2 = sqrt(var2)
    t1 = sd1 + sd2
    t2 = exp(0.5 * (t1 * t1))
    return t2, t2, 0.0, 0.0


def column(var2, a):
    sd2 = sqrt(var2)
    return (sd2,)


def entry(side, gap, var1, var2, norms, a, c0, with_slope=True):
    t1 = side < 0.0
    sd1 = sqrt(var1)
    t2 = sd1 - c0
    t3 = sd1 + c0
    t4 = 2.0 * sd1 * c0
    t5 = exp(0.5 * (where(t1, t2 * t2, t3 * t3) + gap * where(t1, t4, -t4)))
    correlation = t5 * norms
    below = distance_to(1.0, correlation, side, gap, var1, var2)
    above = distance_to(-1.0, correlation, side, gap, var1, var2)
    if not with_slope:
        return below, above, 0.0
    slope = t5
    return below, above, slope
