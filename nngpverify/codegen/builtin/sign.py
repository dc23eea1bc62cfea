"""Generated from s(x) = sign(x). Do not edit."""

from numpy import inf, sqrt, where

from nngpverify.codegen.helpers import resized, times


def diagonal(var1, var2, a):
    t1 = var1 == 0.0
    t2 = var2 == 0.0
    safe_var2 = where(t2, 1.0, var2)
    sd2 = sqrt(safe_var2)
    t3 = 1.0 / sd2
    # Zero variance is filled in at the end.
    safe_var1 = where(t1, 1.0, var1)
    sd1 = sqrt(safe_var1)
    t4 = 1.0 / sd1
    t5 = times(1.5957691216057308 * t4, inf)
    t6 = where(t2, inf, times(1.5957691216057308 * t3, inf))
    t7 = where(t1, t6, where(t2, t5, resized(inf, t4 * t3)))
    return where(t1 | t2, 0.0, 1.0), t7, 0.0, 0.0


def column(var2, a):
    t1 = var2 == 0.0
    safe_var2 = where(t1, 1.0, var2)
    sd2 = sqrt(safe_var2)
    t2 = 1.0 / sd2
    return t2, where(t1, inf, times(1.5957691216057308 * t2, inf))


def entry(side, gap, var1, var2, norms, a, c0, c1, with_slope=True):
    t1 = side < 0.0
    t2 = gap * gap
    t3 = t2 * t2
    t4 = t3 * (-0.00028858066162554594 - 2.3229459880239078e-05 * t3)
    t5 = t3 * (0.0006294200297508331 + t3 * (-6.361742801484299e-06 + t4))
    t6 = t3 * (0.0002673146596467535 + 3.133103626022904e-06 * t3)
    t7 = t3 * (0.00024428870937645043 + t3 * (7.381263412092387e-05 + t6))
    t8 = t3 * (-0.0001394961946874234 - 0.00017838744466467076 * t3)
    t9 = t3 * (0.00023491405654580083 + 8.200339105713812e-05 * t3)
    t10 = gap * (0.001709586224903272 + t3 * (4.6912709631220235e-05 + t9))
    t11 = 0.00502408653676613 + t3 * (9.697668238646718e-05 + t8) + t10
    t12 = gap * (0.016880930928992278 + t7 + gap * t11)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.9003163161571061 + gap * (0.07502635967974998 + t5 + t12)
    t13 = sqrt(gap) * fit
    t14 = where(t1, t13, -t13)
    below = where(t1, 2.0, 0.0) - t14
    above = where(t1, 0.0, 2.0) + t14
    if not with_slope:
        return below, above, 0.0
    t15 = var1 == 0.0
    # Zero variance is filled in at the end.
    safe_var1 = where(t15, 1.0, var1)
    sd1 = sqrt(safe_var1)
    t16 = 1.0 / sd1
    sine_squared = gap * (2.0 - gap)
    sine = sqrt(sine_squared)
    t17 = resized(0.6366197723675814 * (1.0 / sine), t16 * c0)
    t18 = where(var2 == 0.0, times(1.5957691216057308 * t16, inf), t17)
    slope = where(t15, c1, t18)
    return below, above, slope
