"""Derivatives on the boundary of the domain, where they are limits."""

from fractions import Fraction as F

import mpmath
import pytest

import nngpverify as nv

NAMES = ("var1", "var2", "cov")
PARTIALS = [(n,) for n in NAMES] + [(m, n) for i, m in enumerate(NAMES) for n in NAMES[i:]]
INF = mpmath.inf


@pytest.mark.parametrize(
    ("activation", "point", "names", "value"),
    [
        ("relu", (1, 1, 1), "cov", 0.5),
        ("relu", (1, 1, 1), "var1", 0),
        ("relu", (1, 1, -1), (), 0),
        ("relu", (1, 1, 1), ("cov", "cov"), INF),
        ("relu", (1, 1, 1), ("cov", "var1"), -INF),
        ("relu", (1, 2, "-sqrt(2)"), ("cov", "var1"), INF),
        ("step", (1, 1, 1), "var2", -INF),
        ("relu", (0, 1, 0), (), 0),
        ("relu", (0, 1, 0), "cov", 0.25),
        ("relu", (0, 1, 0), "var1", INF),
        ("relu", (0, 1, 0), ("var1", "var1"), -INF),
        ("relu", (0, 0, 0), "var1", 0),
        ("step", (0, 1, 0), (), 0),
        ("abs(x) - sqrt(2/pi)", (0, 1, 0), "var1", 0),
        ("sin(x)/x", (0, 0, 0), (), 1),
    ],
)
def test_known_limits(activation, point, names, value):
    estimate = nv.enclose(activation, *point, diff=names)
    assert estimate.error < 1e-30
    assert estimate.value == value or abs(estimate.value - value) <= estimate.error


@pytest.mark.parametrize("activation", ["relu", "sign", "hardtanh", "elu", "x if x > 1 else 0"])
@pytest.mark.parametrize("point", [(2, 2, 2), (2, 2, -2), (1, 4, 2)])
def test_the_boundary_is_the_limit_from_inside(activation, point):
    for names in PARTIALS:
        limit = nv.reference(activation, *point, 15, diff=names).value
        near = nv.reference(activation, *point[:2], point[2] * (1 - F(1, 10**24)), 15, diff=names)
        if mpmath.isinf(limit):
            assert near.value * mpmath.sign(limit) > 1e9, names
        else:
            assert abs(near.value - limit) < 1e-10, names


def test_an_exact_zero_has_a_tiny_error():
    estimate = nv.reference("hardtanh", 1, 4, 2, diff=("var1", "var1"))  # He_2(1) = 0
    assert abs(estimate.value) <= estimate.error < 1e-60


def test_an_unbounded_derivative_is_refused_on_the_boundary():
    with pytest.raises(nv.InputError, match="rho = "):
        nv.reference("sqrt(abs(x))", 1, 1, 1, diff="cov")
