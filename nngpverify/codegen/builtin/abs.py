"""Generated from s(x) = abs(x). Do not edit."""

from numpy import sqrt, where


def diagonal(var1, var2, a):
    return var1, 1.0, 0.0, 0.0


def column(var2, a):
    return (var2,)


def entry(side, gap, var1, var2, norms, a, c0, with_slope=True):
    t1 = side < 0.0
    rho = side * (1.0 - gap)
    t2 = where(t1, gap, 1.0 + rho)
    t3 = where(t1, 1.0 - rho, gap)
    t4 = sqrt(gap)
    t5 = gap * gap
    t6 = t5 * t5
    t7 = t6 * (1.2322358685664828e-05 + 1.9965851935030964e-07 * t6)
    t8 = t6 * (9.683915356005615e-05 + t6 * (3.6130974408627075e-06 + t7))
    t9 = t6 * (-4.1858343976454035e-06 - 8.920470639201875e-06 * t6)
    t10 = t6 * (9.10101330731213e-06 + 4.452890789689854e-06 * t6)
    t11 = t6 * (-1.2020246236473797e-05 - 1.3597749916899942e-06 * t6)
    t12 = gap * (0.000310833451459091 + t6 * (3.6707356542191446e-06 + t11))
    t13 = 0.001116463694251965 + t6 * (1.1692586840962122e-05 + t10) + t12
    t14 = 0.004823123122066344 + t6 * (3.2525621294661813e-05 + t9)
    t15 = gap * (0.03001054387190546 + t8 + gap * (t14 + gap * t13))
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.6002108774380707 + t15
    t16 = t4 * gap * fit
    below = where(t1, t2, t3) - t16
    above = where(t1, t3, t2) + t16
    if not with_slope:
        return below, above, 0.0
    t17 = t6 * (-0.00028858066162554594 - 2.3229459880239078e-05 * t6)
    t18 = t6 * (0.0006294200297508331 + t6 * (-6.361742801484299e-06 + t17))
    t19 = t6 * (0.0002673146596467535 + 3.133103626022904e-06 * t6)
    t20 = t6 * (0.00024428870937645043 + t6 * (7.381263412092387e-05 + t19))
    t21 = t6 * (-0.0001394961946874234 - 0.00017838744466467076 * t6)
    t22 = t6 * (0.00023491405654580083 + 8.200339105713812e-05 * t6)
    t23 = gap * (0.001709586224903272 + t6 * (4.6912709631220235e-05 + t22))
    t24 = 0.00502408653676613 + t6 * (9.697668238646718e-05 + t21) + t23
    t25 = gap * (0.016880930928992278 + t20 + gap * t24)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit_2 = 0.9003163161571061 + gap * (0.07502635967974998 + t18 + t25)
    t26 = t4 * fit_2
    slope = where(t1, -1.0, 1.0) + where(t1, t26, -t26)
    return below, above, slope
