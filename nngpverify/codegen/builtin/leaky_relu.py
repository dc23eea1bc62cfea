"""Generated from s(x) = x if x > 0 else a*x. Do not edit."""

from numpy import sqrt, where


def diagonal(var1, var2, a):
    t1 = 0.5 * (a * a) + 0.5
    return t1 * var1, t1, 0.0, 0.0


def column(var2, a):
    return (var2,)


def entry(side, gap, var1, var2, norms, a, c0, with_slope=True):
    t1 = side < 0.0
    t2 = a * a
    t3 = t2 + 1.0
    t4 = 1.0 / t3
    rho = side * (1.0 - gap)
    t5 = rho * (2.0 * a)
    t6 = 1.0 - a
    t7 = t6 * t6
    t8 = sqrt(gap)
    t9 = gap * gap
    t10 = t9 * t9
    t11 = t10 * (6.161179342832414e-06 + 9.982925967515482e-08 * t10)
    t12 = 4.8419576780028075e-05 + t10 * (1.8065487204313538e-06 + t11)
    t13 = t10 * (-2.0929171988227017e-06 - 4.460235319600938e-06 * t10)
    t14 = t10 * (4.550506653656065e-06 + 2.226445394844927e-06 * t10)
    t15 = t10 * (-6.010123118236899e-06 - 6.798874958449971e-07 * t10)
    t16 = gap * (0.0001554167257295455 + t10 * (1.8353678271095723e-06 + t15))
    t17 = 0.0005582318471259825 + t10 * (5.846293420481061e-06 + t14) + t16
    t18 = 0.002411561561033172 + t10 * (1.6262810647330907e-05 + t13)
    t19 = gap * (0.01500527193595273 + t10 * t12 + gap * (t18 + gap * t17))
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.30010543871903533 + t19
    t20 = t4 * t7 * (t8 * gap * fit)
    below = where(t1, t4 * (t3 - t5), where(t1, 1.0 - rho, gap)) - t20
    above = where(t1, t4 * (t3 + t5), where(t1, gap, 1.0 + rho)) + t20
    if not with_slope:
        return below, above, 0.0
    t21 = t10 * (-7.214516540638649e-05 - 5.8073649700597695e-06 * t10)
    t22 = 0.00015735500743770827 + t10 * (-1.5904357003710747e-06 + t21)
    t23 = t10 * (6.682866491168838e-05 + 7.83275906505726e-07 * t10)
    t24 = t10 * (6.107217734411261e-05 + t10 * (1.8453158530230966e-05 + t23))
    t25 = t10 * (-3.487404867185585e-05 - 4.459686116616769e-05 * t10)
    t26 = t10 * (5.872851413645021e-05 + 2.050084776428453e-05 * t10)
    t27 = gap * (0.000427396556225818 + t10 * (1.1728177407805059e-05 + t26))
    t28 = 0.0012560216341915326 + t10 * (2.4244170596616796e-05 + t25) + t27
    t29 = gap * (0.0042202327322480694 + t24 + gap * t28)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit_2 = 0.22507907903927651 + gap * (0.018756589919937495 + t10 * t22 + t29)
    t30 = t8 * fit_2
    slope = where(t1, a, 0.5 * t2 + 0.5) + t7 * where(t1, t30, -t30)
    return below, above, slope
