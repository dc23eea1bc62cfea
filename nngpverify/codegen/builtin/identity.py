"""Generated from s(x) = x. Do not edit."""

from numpy import where


def diagonal(var1, var2, a):
    return var1, 1.0, 0.0, 0.0


def column(var2, a):
    return (var2,)


def entry(side, gap, var1, var2, norms, a, c0, with_slope=True):
    t1 = side < 0.0
    rho = side * (1.0 - gap)
    below = where(t1, 1.0 - rho, gap)
    above = where(t1, gap, 1.0 + rho)
    if not with_slope:
        return below, above, 0.0
    return below, above, 1.0
