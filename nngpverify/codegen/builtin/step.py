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


def entry(side, gap, var1, var2, norms, a, c0, c1):
    t1 = side < 0.0
    t2 = gap * (-1.1614729940119539e-05 + 1.566551813011452e-06 * gap)
    t3 = gap * (-8.919372233233538e-05 + gap * (4.100169552856906e-05 + t2))
    t4 = -0.00014429033081277297 + gap * (0.00013365732982337675 + t3)
    t5 = -6.97480973437117e-05 + gap * (0.00011745702827290042 + gap * t4)
    t6 = -3.1808714007421494e-06 + gap * (3.690631706046193e-05 + gap * t5)
    t7 = 4.848834119323359e-05 + gap * (2.3456354815610118e-05 + gap * t6)
    t8 = 0.00031471001487541655 + gap * (0.00012214435468822522 + gap * t7)
    t9 = 0.002512043268383065 + gap * (0.000854793112451636 + gap * t8)
    t10 = 0.03751317983987499 + gap * (0.008440465464496139 + gap * t9)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.45015815807855303 + gap * t10
    t11 = sqrt(gap) * fit
    t12 = where(t1, t11, -t11)
    below = where(t1, 1.0, 0.0) - t12
    above = where(t1, 1.0, 2.0) + t12
    t13 = var1 == 0.0
    # Zero variance is filled in at the end.
    safe_var1 = where(t13, 1.0, var1)
    sd1 = sqrt(safe_var1)
    t14 = 1.0 / sd1
    sine_squared = gap * (2.0 - gap)
    sine = sqrt(sine_squared)
    t15 = resized(0.15915494309189535 * (1.0 / sine), t14 * c0)
    t16 = where(var2 == 0.0, times(0.3989422804014327 * t14, inf), t15)
    slope = where(t13, c1, t16)
    return below, above, slope
