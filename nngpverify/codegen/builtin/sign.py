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


def entry(side, gap, var1, var2, norms, a, c0, c1):
    t1 = side < 0.0
    t2 = gap * (-2.3229459880239078e-05 + 3.133103626022904e-06 * gap)
    t3 = gap * (-0.00017838744466467076 + gap * (8.200339105713812e-05 + t2))
    t4 = gap * (-0.00028858066162554594 + gap * (0.0002673146596467535 + t3))
    t5 = gap * (-0.0001394961946874234 + gap * (0.00023491405654580083 + t4))
    t6 = gap * (-6.361742801484299e-06 + gap * (7.381263412092387e-05 + t5))
    t7 = gap * (9.697668238646718e-05 + gap * (4.6912709631220235e-05 + t6))
    t8 = gap * (0.0006294200297508331 + gap * (0.00024428870937645043 + t7))
    t9 = gap * (0.00502408653676613 + gap * (0.001709586224903272 + t8))
    t10 = gap * (0.07502635967974998 + gap * (0.016880930928992278 + t9))
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.9003163161571061 + t10
    t11 = sqrt(gap) * fit
    t12 = where(t1, t11, -t11)
    below = where(t1, 2.0, 0.0) - t12
    above = where(t1, 0.0, 2.0) + t12
    t13 = var1 == 0.0
    # Zero variance is filled in at the end.
    safe_var1 = where(t13, 1.0, var1)
    sd1 = sqrt(safe_var1)
    t14 = 1.0 / sd1
    sine_squared = gap * (2.0 - gap)
    sine = sqrt(sine_squared)
    t15 = resized(0.6366197723675814 * (1.0 / sine), t14 * c0)
    t16 = where(var2 == 0.0, times(1.5957691216057308 * t14, inf), t15)
    slope = where(t13, c1, t16)
    return below, above, slope
