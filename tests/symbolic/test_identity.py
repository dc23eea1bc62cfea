import pytest
import sympy
from sympy import Abs, Max, Piecewise, acos, asin, atan, atan2, cos, log, sign, sin, sqrt, tan

from nngpverify import cov, var1, var2
from nngpverify.symbolic.identity import Interior, proves_zero

rho = cov / sqrt(var1 * var2)
theta = acos(rho)


@pytest.mark.parametrize(
    "zero",
    [
        sin(theta / 2) ** 2 - (1 - rho) / 2,
        2 * atan(tan(theta / 2)) - theta,
        2 * asin(sqrt((1 - rho) / 2)) - theta,
        atan2(sqrt(var1 * var2 - cov**2), cov) - theta,
        Max(rho, -1) - rho,
        2 * sin(cov + sympy.pi / 6) - sqrt(3) * sin(cov) - cos(cov),
        Piecewise((1, rho > 1), (0, cov**2 < var1 * var2), (2, True)),
    ],
)
def test_identities(zero):
    assert proves_zero(zero)
    assert not proves_zero(zero + sympy.Rational(1, 10**40))


@pytest.mark.parametrize(
    ("expr", "side"),
    [
        (asin(sqrt(1 - rho**2)) - theta, 1),
        (atan(tan(theta)) - theta, 1),
        (Abs(cov) + cov, -1),
        (Piecewise((1, cov > 0), (0, True)), -1),
    ],
)
def test_an_identity_on_one_side_is_proved_there_alone(expr, side):
    assert proves_zero(expr, correlation_sign=side)
    assert not proves_zero(expr)
    assert not proves_zero(expr, correlation_sign=-side)


@pytest.mark.parametrize("expr", [theta, 1 / sin(theta), log(1 + rho), Abs(cov), tan(theta / 2)])
def test_continuous(expr):
    assert Interior().is_continuous(expr)


@pytest.mark.parametrize(
    "expr",
    [
        *(1 / cov, sqrt(cov), acos(cov), log(var1 - 1), sign(cov), 1 / cos(theta), tan(var1)),
        *(atan2(cov, -1), atan(1 / cov), Piecewise((1, cov > 0), (0, True))),
    ],
)
def test_a_pole_a_jump_or_a_complex_value_is_not_continuous(expr):
    assert not Interior().is_continuous(expr)
