"""Generated from s(x) = 1 if x > 0 else 0. Do not edit."""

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
    t5 = times(0.3989422804014327 * t4, inf)
    t6 = where(t2, inf, times(0.3989422804014327 * t3, inf))
    t7 = where(t1, t6, where(t2, t5, resized(inf, t4 * t3)))
    return where(t1 | t2, 0.0, 0.5), t7, 0.0, 0.0


def column(var2, a):
    t1 = var2 == 0.0
    safe_var2 = where(t1, 1.0, var2)
    sd2 = sqrt(safe_var2)
    t2 = 1.0 / sd2
    return t2, where(t1, inf, times(0.3989422804014327 * t2, inf))


def entry(side, gap, var1, var2, norms, a, c0, c1, with_slope=True):
    t1 = side < 0.0
    t2 = gap * gap
    t3 = t2 * t2
    t4 = t3 * (-0.00014429033081277297 - 1.1614729940119539e-05 * t3)
    t5 = t3 * (0.00031471001487541655 + t3 * (-3.1808714007421494e-06 + t4))
    t6 = t3 * (0.00013365732982337675 + 1.566551813011452e-06 * t3)
    t7 = t3 * (0.00012214435468822522 + t3 * (3.690631706046193e-05 + t6))
    t8 = t3 * (-6.97480973437117e-05 - 8.919372233233538e-05 * t3)
    t9 = t3 * (0.00011745702827290042 + 4.100169552856906e-05 * t3)
    t10 = gap * (0.000854793112451636 + t3 * (2.3456354815610118e-05 + t9))
    t11 = 0.002512043268383065 + t3 * (4.848834119323359e-05 + t8) + t10
    t12 = gap * (0.008440465464496139 + t7 + gap * t11)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.45015815807855303 + gap * (0.03751317983987499 + t5 + t12)
    t13 = sqrt(gap) * fit
    t14 = where(t1, t13, -t13)
    below = where(t1, 1.0, 0.0) - t14
    above = where(t1, 1.0, 2.0) + t14
    if not with_slope:
        return below, above, 0.0
    t15 = var1 == 0.0
    # Zero variance is filled in at the end.
    safe_var1 = where(t15, 1.0, var1)
    sd1 = sqrt(safe_var1)
    t16 = 1.0 / sd1
    sine_squared = gap * (2.0 - gap)
    sine = sqrt(sine_squared)
    t17 = resized(0.15915494309189535 * (1.0 / sine), t16 * c0)
    t18 = where(var2 == 0.0, times(0.3989422804014327 * t16, inf), t17)
    slope = where(t15, c1, t18)
    return below, above, slope
