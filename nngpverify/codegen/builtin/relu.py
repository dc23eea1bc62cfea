"""Generated from s(x) = max(x, 0). Do not edit."""

from numpy import sqrt, where


def diagonal(var1, var2, a):
    return 0.5 * var1, 0.5, 0.0, 0.0


def column(var2, a):
    return (var2,)


def entry(side, gap, var1, var2, norms, a, c0, with_slope=True):
    t1 = side < 0.0
    rho = side * (1.0 - gap)
    t2 = sqrt(gap)
    t3 = gap * gap
    t4 = t3 * t3
    t5 = t4 * (6.161179342832414e-06 + 9.982925967515482e-08 * t4)
    t6 = t4 * (4.8419576780028075e-05 + t4 * (1.8065487204313538e-06 + t5))
    t7 = t4 * (-2.0929171988227017e-06 - 4.460235319600938e-06 * t4)
    t8 = t4 * (4.550506653656065e-06 + 2.226445394844927e-06 * t4)
    t9 = t4 * (-6.010123118236899e-06 - 6.798874958449971e-07 * t4)
    t10 = gap * (0.0001554167257295455 + t4 * (1.8353678271095723e-06 + t9))
    t11 = 0.0005582318471259825 + t4 * (5.846293420481061e-06 + t8) + t10
    t12 = 0.002411561561033172 + t4 * (1.6262810647330907e-05 + t7)
    t13 = gap * (0.01500527193595273 + t6 + gap * (t12 + gap * t11))
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.30010543871903533 + t13
    t14 = t2 * gap * fit
    below = where(t1, 1.0, where(t1, 1.0 - rho, gap)) - t14
    above = where(t1, 1.0, where(t1, gap, 1.0 + rho)) + t14
    if not with_slope:
        return below, above, 0.0
    t15 = t4 * (-7.214516540638649e-05 - 5.8073649700597695e-06 * t4)
    t16 = t4 * (0.00015735500743770827 + t4 * (-1.5904357003710747e-06 + t15))
    t17 = t4 * (6.682866491168838e-05 + 7.83275906505726e-07 * t4)
    t18 = t4 * (6.107217734411261e-05 + t4 * (1.8453158530230966e-05 + t17))
    t19 = t4 * (-3.487404867185585e-05 - 4.459686116616769e-05 * t4)
    t20 = t4 * (5.872851413645021e-05 + 2.050084776428453e-05 * t4)
    t21 = gap * (0.000427396556225818 + t4 * (1.1728177407805059e-05 + t20))
    t22 = 0.0012560216341915326 + t4 * (2.4244170596616796e-05 + t19) + t21
    t23 = gap * (0.0042202327322480694 + t18 + gap * t22)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit_2 = 0.22507907903927651 + gap * (0.018756589919937495 + t16 + t23)
    t24 = t2 * fit_2
    slope = where(t1, 0.0, 0.5) + where(t1, t24, -t24)
    return below, above, slope
