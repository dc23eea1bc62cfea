"""Generated from s(x) = abs(x). Do not edit."""

from numpy import sqrt, where


def diagonal(var1, var2, a):
    return var1, 1.0, 0.0, 0.0


def column(var2, a):
    return (var2,)


def entry(side, gap, var1, var2, norms, a, c0):
    t1 = side < 0.0
    rho = side * (1.0 - gap)
    t2 = where(t1, gap, 1.0 + rho)
    t3 = where(t1, 1.0 - rho, gap)
    t4 = sqrt(gap)
    t5 = gap * (-1.3597749916899942e-06 + 1.9965851935030964e-07 * gap)
    t6 = gap * (-8.920470639201875e-06 + gap * (4.452890789689854e-06 + t5))
    t7 = -1.2020246236473797e-05 + gap * (1.2322358685664828e-05 + t6)
    t8 = -4.1858343976454035e-06 + gap * (9.10101330731213e-06 + gap * t7)
    t9 = 3.6707356542191446e-06 + gap * (3.6130974408627075e-06 + gap * t8)
    t10 = 3.2525621294661813e-05 + gap * (1.1692586840962122e-05 + gap * t9)
    t11 = 0.000310833451459091 + gap * (9.683915356005615e-05 + gap * t10)
    t12 = 0.004823123122066344 + gap * (0.001116463694251965 + gap * t11)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.6002108774380707 + gap * (0.03001054387190546 + gap * t12)
    t13 = t4 * gap * fit
    below = where(t1, t2, t3) - t13
    above = where(t1, t3, t2) + t13
    t14 = gap * (-2.3229459880239078e-05 + 3.133103626022904e-06 * gap)
    t15 = -0.00017838744466467076 + gap * (8.200339105713812e-05 + t14)
    t16 = -0.00028858066162554594 + gap * (0.0002673146596467535 + gap * t15)
    t17 = -0.0001394961946874234 + gap * (0.00023491405654580083 + gap * t16)
    t18 = -6.361742801484299e-06 + gap * (7.381263412092387e-05 + gap * t17)
    t19 = 9.697668238646718e-05 + gap * (4.6912709631220235e-05 + gap * t18)
    t20 = 0.0006294200297508331 + gap * (0.00024428870937645043 + gap * t19)
    t21 = 0.00502408653676613 + gap * (0.001709586224903272 + gap * t20)
    t22 = 0.07502635967974998 + gap * (0.016880930928992278 + gap * t21)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit_2 = 0.9003163161571061 + gap * t22
    t23 = t4 * fit_2
    slope = where(t1, -1.0, 1.0) + where(t1, t23, -t23)
    return below, above, slope
