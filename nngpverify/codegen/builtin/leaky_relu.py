"""Generated from s(x) = x if x > 0 else a*x. Do not edit."""

from numpy import sqrt, where


def diagonal(var1, var2, a):
    t1 = 0.5 * (a * a) + 0.5
    return t1 * var1, t1, 0.0, 0.0


def column(var2, a):
    return (var2,)


def entry(side, gap, var1, var2, norms, a, c0):
    t1 = side < 0.0
    t2 = a * a
    t3 = t2 + 1.0
    t4 = 1.0 / t3
    rho = side * (1.0 - gap)
    t5 = rho * (2.0 * a)
    t6 = 1.0 - a
    t7 = t6 * t6
    t8 = sqrt(gap)
    t9 = gap * (-6.798874958449971e-07 + 9.982925967515482e-08 * gap)
    t10 = gap * (-4.460235319600938e-06 + gap * (2.226445394844927e-06 + t9))
    t11 = gap * (-6.010123118236899e-06 + gap * (6.161179342832414e-06 + t10))
    t12 = -2.0929171988227017e-06 + gap * (4.550506653656065e-06 + t11)
    t13 = 1.8353678271095723e-06 + gap * (1.8065487204313538e-06 + gap * t12)
    t14 = 1.6262810647330907e-05 + gap * (5.846293420481061e-06 + gap * t13)
    t15 = 0.0001554167257295455 + gap * (4.8419576780028075e-05 + gap * t14)
    t16 = 0.002411561561033172 + gap * (0.0005582318471259825 + gap * t15)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit = 0.30010543871903533 + gap * (0.01500527193595273 + gap * t16)
    t17 = t4 * t7 * (t8 * gap * fit)
    below = where(t1, t4 * (t3 - t5), where(t1, 1.0 - rho, gap)) - t17
    above = where(t1, t4 * (t3 + t5), where(t1, gap, 1.0 + rho)) + t17
    t18 = gap * (-5.8073649700597695e-06 + 7.83275906505726e-07 * gap)
    t19 = gap * (-4.459686116616769e-05 + gap * (2.050084776428453e-05 + t18))
    t20 = gap * (-7.214516540638649e-05 + gap * (6.682866491168838e-05 + t19))
    t21 = gap * (-3.487404867185585e-05 + gap * (5.872851413645021e-05 + t20))
    t22 = -1.5904357003710747e-06 + gap * (1.8453158530230966e-05 + t21)
    t23 = 2.4244170596616796e-05 + gap * (1.1728177407805059e-05 + gap * t22)
    t24 = 0.00015735500743770827 + gap * (6.107217734411261e-05 + gap * t23)
    t25 = 0.0012560216341915326 + gap * (0.000427396556225818 + gap * t24)
    t26 = 0.018756589919937495 + gap * (0.0042202327322480694 + gap * t25)
    # Angle and sine terms that cancel, as a series in 1 - cos(angle).
    fit_2 = 0.22507907903927651 + gap * t26
    t27 = t8 * fit_2
    slope = where(t1, a, 0.5 * t2 + 0.5) + t7 * where(t1, t27, -t27)
    return below, above, slope
