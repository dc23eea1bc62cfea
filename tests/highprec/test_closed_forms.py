"""Both witnesses against closed forms typed here, for the centre of a ball and for its width."""

from fractions import Fraction as F

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nngpverify as nv
from nngpverify.highprec.quadrature import integrate
from nngpverify.model.activation import as_activation
from nngpverify.model.expectation import Expectation
from nngpverify.model.points import exact_point

mp = mpmath.MPContext()
mp.dps = 700


def step(a, b, c):
    return mp.acos(-c / mp.sqrt(a * b)) / (2 * mp.pi)


def relu(a, b, c):
    return mp.sqrt(a * b - c * c) / (2 * mp.pi) + c * step(a, b, c)


def erf(a, b, c):
    return 2 / mp.pi * mp.asin(2 * c / mp.sqrt((1 + 2 * a) * (1 + 2 * b)))


def sin(a, b, c):
    return mp.exp(-(a + b) / 2) * mp.sinh(c)


def gelu(a, b, c):
    root = mp.sqrt((1 + a) * (1 + b) - c * c)
    algebraic = (c * c + a * b * root**2) / ((1 + a) * (1 + b) * root)
    return c / 4 + (algebraic + c * mp.atan(c / root)) / (2 * mp.pi)


def exp(a, b, c):
    return mp.exp((a + b) / 2 + c)


FORMS = {form.__name__: form for form in (relu, step, erf, sin, gelu, exp)}
NAMES = ("var1", "var2", "cov")
PARTIALS = [(n,) for n in NAMES] + [(m, n) for i, m in enumerate(NAMES) for n in NAMES[i:]]
INSIDE = [
    (1, 2, F(1, 2)),
    (F(1, 10**6), 10**6, F(-3, 10)),
    (10**6, 4 * 10**6, 2 * 10**6 - F(1, 1000)),
    (F(1, 10**6), F(4, 10**6), F(-19, 10**7)),
    (3, 5, 0),
]
BOUNDARY = [(1, 4, 2), (9, 2**20, -3 * 2**10)]


def numbers(point):
    return [mp.mpf(F(value).numerator) / F(value).denominator for value in point]


def partial(form, point, names):
    return mp.diff(form, numbers(point), tuple(names.count(name) for name in NAMES))


def holds(estimate, truth, digits):
    covered = abs(mp.mpf(estimate.value) - truth) <= estimate.error + abs(truth) * mp.eps**0.5
    return covered and estimate.error <= (abs(truth) or 1) * mp.mpf(10) ** -digits


@pytest.mark.parametrize("digits", [15, 30, 100])
@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(("witness", "kind"), [(nv.reference, "estimate"), (nv.enclose, "bound")])
def test_values(witness, kind, name, digits):
    for point in INSIDE + BOUNDARY:
        estimate = witness(name, *point, digits=digits)
        assert estimate.kind == kind
        assert isinstance(estimate.value, mpmath.mpf)
        assert holds(estimate, FORMS[name](*numbers(point)), digits), point


def test_a_claim_that_is_off_by_1e_30_is_excluded():
    estimate, truth = nv.enclose("gelu", *INSIDE[0], digits=40), gelu(*numbers(INSIDE[0]))
    assert holds(estimate, truth, 40)
    assert not holds(estimate, truth + mp.mpf(10) ** -30, 40)


@pytest.mark.parametrize("name", ["relu", "step", "erf", "gelu"])
def test_partials(name):
    for point in INSIDE[:4]:
        for names in PARTIALS:
            truth = partial(FORMS[name], point, names)
            assert holds(nv.enclose(name, *point, 50, diff=names), truth, 50), (point, names)


def test_partials_of_the_highest_order():
    for names in (("var1",) * 4, ("var1", "var2", "cov", "cov")):
        estimate = nv.enclose("step", *INSIDE[0], diff=names)
        assert holds(estimate, partial(step, INSIDE[0], names), 30)


@pytest.mark.parametrize("digits", [15, 30, 100])
@pytest.mark.parametrize(
    ("disguise", "form"),
    [("erf(x)*(tanh(x)^2 + 1/cosh(x)^2)", erf), ("max(x, 0)*(sigmoid(x) + sigmoid(-x))", relu)],
)
def test_the_general_route_on_a_closed_form_in_disguise(disguise, form, digits):
    for point in INSIDE[:2] if digits < 100 else INSIDE[:1]:
        assert holds(nv.enclose(disguise, *point, digits), form(*numbers(point)), digits)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.integers(-10, 10),
    st.integers(-10, 10),
    st.integers(1, 40),
    st.sampled_from([-1, 1]),
    st.sampled_from([(), ("cov",), ("var1",)]),
)
def test_the_general_route_at_any_scale(first, second, closeness, sign, names):
    cov = sign * F(2) ** (first + second) * (1 - F(2, 3) ** closeness)
    point = (F(4) ** first, F(4) ** second, cov)
    estimate = nv.enclose("erf(x)*(sigmoid(x) + sigmoid(-x))", *point, 15, diff=names)
    assert holds(estimate, partial(erf, point, names), 15)


@pytest.mark.parametrize("variance", [F(10) ** 300, F(10) ** -300])
@pytest.mark.parametrize("name", ["relu", "erf", "gelu"])
def test_extreme_variances(name, variance):
    point = (variance, 4 * variance, variance)
    assert holds(nv.enclose(name, *point, 15), FORMS[name](*numbers(point)), 15)


def test_mass_far_from_the_origin():
    determinant = (1 - mp.mpf(1.99) / 4) ** 2 - mp.mpf(1.9) ** 2 / 16
    assert holds(nv.enclose("exp(x^2/8)", 1.99, 1.99, 1.9), 1 / mp.sqrt(determinant), 30)
    disguised = nv.enclose("exp(x)*(sigmoid(x) + sigmoid(-x))", 100, 100, 50, 15)
    assert holds(disguised, mp.exp(150), 15)


def test_a_value_deep_in_the_tails():
    mean = mp.npdf(1000) - 1000 * mp.ncdf(-1000)
    assert holds(nv.enclose("max(x - 1000, 0)", 1, 1, 0), mean**2, 30)


def test_a_tiny_correlation():
    slope = nv.enclose("tanh", 1, 1, 0, 20, diff="cov").value
    assert abs(nv.enclose("tanh", 1, 1, F(1, 10**200), 15).value * 10**200 / slope - 1) < 1e-14


@pytest.mark.parametrize("names", [(), ("cov",)])
def test_an_endpoint_singularity(names):
    def root(a, b, c):
        scale = mp.sqrt(2) * mp.gamma(0.75) ** 2 / mp.pi
        return scale * (a * b) ** 0.25 * mp.hyp2f1(-0.25, -0.25, 0.5, c * c / (a * b))

    with mp.workdps(60):
        estimate = nv.enclose("sqrt(abs(x))", *INSIDE[0], 15, diff=names)
        assert holds(estimate, partial(root, INSIDE[0], names), 15)


def test_two_different_activations():
    expectation = Expectation(as_activation("x^3"), as_activation("sin(x)"))
    a, b, c = numbers(INSIDE[0])
    truth = (3 * a * c - c**3) * mp.exp(-b / 2)
    assert holds(integrate(expectation, exact_point(*INSIDE[0]), 30), truth, 30)


@pytest.mark.parametrize(
    ("name", "point", "names", "printed"),
    [
        ("tanh", (1, 1, "1/2"), (), "0.186324413203"),
        ("softplus", (1, 1, "1/2"), (), "0.780078165207"),
        ("silu", (1, 1, "1/2"), (), "0.183169663088"),
        ("erf", (1, 1, "1/2"), (), "0.216346895939"),
        ("sin", (1, 1, "1/2"), (), "0.191700249782"),
        ("erf", (4, 4, 1), "cov", "0.145099112489"),
        ("tanh", (25, 25, 25), (), "0.843"),
        ("tanh", (100, 100, 100), (), "0.9205"),
        ("relu", (100, 100, 100), (), "50.0"),
        ("relu", (1, 1, -1 + 2**-40), (), "1.3015e-19"),
    ],
)
def test_known_values(name, point, names, printed):
    value = nv.reference(name, *point, digits=15, diff=names).value
    assert mpmath.nstr(value, 12 if len(printed) > 10 else 4 + ("e" in printed)) == printed


@pytest.mark.parametrize(
    ("formula", "limit"),
    [("elu", relu), ("log(cosh(x))/2 + x/2", relu), ("exp(x)/(1 + exp(x))", step)],
)
def test_a_huge_variance_sees_only_the_asymptotes(formula, limit):
    point = (10**24, 10**24, 10**23)
    assert abs(nv.enclose(formula, *point, 15).value / limit(*numbers(point)) - 1) < 1e-10


def test_a_node_exactly_on_a_zero_of_the_activation():
    point, names = INSIDE[2], ("var2", "var2")
    mirrored = nv.enclose("tanh", point[1], point[0], point[2], 50, diff=("var1", "var1"))
    estimate = nv.enclose("tanh", *point, 50, diff=names)
    assert abs(estimate.value - mirrored.value) <= estimate.error + mirrored.error < 1e-50
