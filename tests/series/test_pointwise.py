"""The float64 route against closed forms and mpmath, at every scale and correlation."""

import math

import mpmath
import numpy as np
import pytest
from scipy.special import erf, expit

import nngpverify as nv
from nngpverify.model.activation import Activation, as_activation
from nngpverify.model.errors import AccuracyError, InputError
from nngpverify.model.expectation import Expectation, kernel_of
from nngpverify.model.points import float_points
from nngpverify.series.pointwise import correlation, expectation_values

mp = mpmath.MPContext()
mp.dps = 60

RELU = Activation(lambda x: np.maximum(x, 0), kinks=[0])
STEP = Activation(lambda x: 1.0 * (x > 0), kinks=[0])
HARDTANH = Activation(lambda x: np.clip(x, -1, 1), kinks=[-1, 1])


def gelu(x):
    return x * (1 + erf(x / math.sqrt(2))) / 2


def root(a, b, c):
    return mp.sqrt(max(a * b - c * c, 0))


def step_kernel(a, b, c):
    return mp.atan2(root(a, b, c), -c) / (2 * mp.pi)


def relu_kernel(a, b, c):
    return root(a, b, c) / (2 * mp.pi) + c * step_kernel(a, b, c)


def erf_kernel(a, b, c):
    return 2 / mp.pi * mp.asin(2 * c / mp.sqrt((1 + 2 * a) * (1 + 2 * b)))


def erf_slope(a, b, c):
    return 4 / mp.pi / mp.sqrt((1 + 2 * a) * (1 + 2 * b) - 4 * c * c)


def gelu_kernel(a, b, c):
    p, d = (1 + a) * (1 + b), root(1 + a, 1 + b, c)
    return c * step_kernel(1 + a, 1 + b, c) + (c * c + a * b * d * d) / (2 * mp.pi * p * d)


def sin_kernel(a, b, c):
    return mp.exp(-(a + b) / 2) * mp.sinh(c)


def expm1_kernel(a, b, c):
    return mp.exp((a + b) / 2) * mp.expm1(c) + mp.expm1(a / 2) * mp.expm1(b / 2)


def evaluate(activation, var1, var2, cov, *names, **options):
    expectation = kernel_of(as_activation(activation)).diff(*names)
    return expectation_values(expectation, *float_points(var1, var2, cov), **options)


def exact(kernel, *point):
    return np.vectorize(lambda *p: float(kernel(*map(mp.mpf, p))))(*point)


def misses(kernel, values, var1, var2, cov):
    """Absolute errors, and the Cauchy-Schwarz scale."""
    scale = np.sqrt(exact(kernel, var1, var1, var1)) * np.sqrt(exact(kernel, var2, var2, var2))
    return np.abs(values - exact(kernel, var1, var2, cov)), scale


def hard_points():
    variances = [(1e-8, 1e-8), (1e-8, 1e4), (0.3, 1.7), (2.0, 2.0), (25.0, 100.0), (1e4, 1e4)]
    rhos = [-1, -1 + 2**-40, -0.97, -0.3, 0, 0.9, 1 - 1e-4, 1 - 1e-9, 1 - 2**-53, 1]
    return np.array([(a, b, rho * math.sqrt(a * b)) for a, b in variances for rho in rhos]).T


@pytest.mark.parametrize(
    ("activation", "names", "kernel"),
    [
        *((f, (), erf_kernel) for f in ("erf(x)", erf)),
        *((f, ("cov",), erf_slope) for f in ("erf(x)", math.erf)),
        *((f, (), relu_kernel) for f in ("max(x, 0)", RELU)),
        *((f, ("cov",), step_kernel) for f in ("max(x, 0)", RELU)),
        *((f, (), step_kernel) for f in ("step", STEP)),
        *((f, (), gelu_kernel) for f in ("gelu", gelu)),
        *((f, (), sin_kernel) for f in ("sin(x)", np.sin)),
    ],
)
def test_closed_forms_at_every_scale_and_correlation(activation, names, kernel):
    points = hard_points()
    values, errors = evaluate(activation, *points, *names)
    miss, scale = misses(kernel, values, *points)
    assert np.all(miss <= errors)
    assert np.all(errors <= 1e-12 * scale)


def test_the_comparison_can_fail():
    points = hard_points()
    values, errors = evaluate("erf(1.000000000002*x)", *points)
    assert np.any(misses(erf_kernel, values, *points)[0] > errors)


@pytest.mark.parametrize("variance", [1e-150, 1e-60, 1e8, 1e20])
@pytest.mark.parametrize(("name", "kernel"), [("erf", erf_kernel), ("gelu", gelu_kernel)])
def test_variances_beyond_the_stated_range(name, kernel, variance):
    point = (variance, 4 * variance, 2 * variance * np.array([-1, -0.99, 0, 0.5, 1 - 1e-9, 1]))
    miss, scale = misses(kernel, evaluate(name, *point)[0], *point)
    assert np.all(miss <= 1e-13 * scale)


@pytest.mark.parametrize("variance", [1e-60, 1e-8, 1.0, 100.0])
def test_an_activation_that_cancels_at_zero_and_grows_fast(variance):
    point = (variance, variance, variance * np.array([-1, 0.5, 0.99, 1]))
    miss, scale = misses(expm1_kernel, evaluate("exp(x) - 1", *point)[0], *point)
    assert np.all(miss <= 1e-13 * scale)


def test_formulas_that_cancel_keep_their_digits_at_tiny_variance():
    v = 1e-40  # x - tanh(x) is x^3 / 3 here, and the sigmoid's second derivative is -x / 8
    assert evaluate("x - tanh(x)", v, v, v)[0] == pytest.approx(15 * v**3 / 9, rel=1e-13, abs=0)
    assert evaluate("sigmoid", v, v, v, "cov", "cov")[0] == pytest.approx(v / 64, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("tanh", 0.186324413203), ("softplus", 0.780078165207), ("silu", 0.183169663088)],
)
def test_values_from_the_field(name, expected):
    assert evaluate(name, 1, 1, 0.5)[0] == pytest.approx(expected, abs=6e-13)


def test_cases_that_fixed_rules_get_wrong():
    assert evaluate("tanh", [25, 100], [25, 100], [25, 100])[0] == pytest.approx(
        [0.8430, 0.9205], abs=5e-5
    )
    assert evaluate("relu", 100, 100, 100)[0] == pytest.approx(50, rel=1e-14)
    assert evaluate("max(x - 1, 0)", 1, 1, 0)[0] == pytest.approx(0.0833154705877**2, rel=1e-11)


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("mish", lambda x: x * mp.tanh(mp.log1p(mp.exp(x)))),
        ("x/(1 + abs(x))", lambda x: x / (1 + abs(x))),
        ("sqrt(abs(x))", lambda x: mp.sqrt(abs(x))),
        ("max(tanh(x), 0)", lambda x: max(mp.tanh(x), 0)),
        ("hardtanh", lambda x: max(-1, min(x, 1))),
    ],
)
@pytest.mark.parametrize("rho", [0.5, -0.999, 1])
def test_against_mpmath_beside_a_relu(formula, function, rho):
    """E[relu(v) | u] is known, which leaves mpmath one integral."""
    with mp.workdps(20):
        own = mp.sqrt(1 - mp.mpf(rho) ** 2)

        def integrand(z):
            mean = rho * z
            given = mean * mp.ncdf(mean / own) + own * mp.npdf(mean / own) if own else max(mean, 0)
            return function(2 * z) * given * mp.npdf(z)

        expected = float(mp.quad(integrand, [-12, -3, -0.5, 0, 0.5, 3, 12]))
    e = Expectation(as_activation(formula), as_activation("relu"))
    for copies in (1, 5):  # quadrature, then the series where it converges
        values, _ = expectation_values(e, *float_points([4] * copies, 1, 2 * rho))
        assert values == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize(
    "names", [("var1",), ("var2",), ("cov", "cov"), ("var1", "cov"), ("var2", "var2"), ("cov",) * 3]
)
@pytest.mark.parametrize(
    ("activation", "kernel"),
    [
        ("relu", relu_kernel),
        (RELU, relu_kernel),
        (STEP, step_kernel),
        ("gelu", gelu_kernel),
        ("erf", erf_kernel),
    ],
)
def test_derivatives_as_distributions(activation, kernel, names):
    orders = [names.count(name) for name in ("var1", "var2", "cov")]
    for point in [(1.0, 2.0, 0.5), (0.25, 9.0, -1.4999)]:
        expected = float(mp.diff(kernel, point, orders))
        value, error = evaluate(activation, *point, *names)
        assert abs(value - expected) <= error <= 1e-11 * max(1, abs(expected))


@pytest.mark.parametrize("names", [("var1",), ("cov", "cov"), ("var1", "cov"), ("var1", "var1")])
def test_high_derivatives_of_a_callable(names):
    point = (1.0, 2.0, np.array([-0.7, 0.1, 0.5]))
    for name, function in (("tanh", np.tanh), ("sigmoid", expit), ("hardtanh", HARDTANH)):
        expected = evaluate(name, *point, *names)[0]
        assert evaluate(function, *point, *names)[0] == pytest.approx(expected, abs=1e-13)


def test_a_fitted_derivative_is_refused_unless_the_tolerance_allows_it():
    with pytest.raises(AccuracyError, match="above 1e-12"):
        evaluate(expit, 1e-4, 1e-4, 1e-4, "var1", "var1")
    value, error = evaluate(expit, 1e-4, 1e-4, 1e-4, "var1", "var1", tolerance=1e-8)
    assert abs(value - evaluate("sigmoid", 1e-4, 1e-4, 1e-4, "var1", "var1")[0]) <= error


def test_spikes_away_from_zero():
    def curvature(a, b, c):
        def density(u, v):
            exponent = (b * u * u - 2 * c * u * v + a * v * v) / (2 * (a * b - c * c))
            return mp.exp(-exponent) / (2 * mp.pi * root(a, b, c))

        return 2 * density(1, 1) - 2 * density(1, -1)

    points = np.array([(1, 2, 0.5), (0.01, 0.01, 0.009), (3, 3 + 3e-8, 3 + 1e-8)]).T
    values, _ = evaluate("hardtanh", *points, "cov", "cov")
    assert values == pytest.approx(exact(curvature, *points), rel=1e-12, abs=0)


def test_a_singular_derivative():
    def kernel(c):
        return mp.sqrt(2) * mp.gamma(0.75) ** 2 / mp.pi * mp.hyp2f1(-0.25, -0.25, 0.5, c * c)

    for cov in (0.5, 0.999999, 1.0):
        value, error = evaluate("sqrt(abs(x))", 1, 1, cov)
        assert abs(value - float(kernel(mp.mpf(cov)))) <= error
    value, error = evaluate("sqrt(abs(x))", 1, 1, 0.5, "cov")
    assert abs(value - float(mp.diff(kernel, 0.5))) <= error < 1e-13
    with pytest.raises(AccuracyError, match="singular"):
        evaluate("sqrt(abs(x))", 1, 1, 1, "cov")


def test_an_unbounded_slope_that_is_square_integrable():
    expected = 0.75**2 * 2**-0.25 * math.gamma(0.25) / math.sqrt(math.pi)
    value, error = evaluate("abs(x)^(3/4)", 1, 1, 1, "cov")
    assert abs(value - expected) <= error < 1e-12


@pytest.mark.parametrize("relu", ["relu", RELU])
def test_limits_on_the_boundary(relu):
    assert evaluate(relu, 1, 1, [1, -1], "cov")[0] == pytest.approx([0.5, 0], abs=1e-15)
    assert evaluate(relu, 1, 1, [1, -1], "var1")[0].tolist() == [0, 0]
    assert evaluate(relu, 1, 2, math.sqrt(2), "cov", "cov")[0] == math.inf
    assert evaluate(relu, 1, 1, [1, -1], "var1", "cov")[0].tolist() == [-math.inf, math.inf]


def test_kinks_that_miss_each_other_on_the_boundary():
    values, _ = evaluate("hardtanh", 1, [1, 1, 4], [1, -1, 2], "cov", "cov")
    assert values.tolist() == [math.inf, -math.inf, 0]


def test_zero_variance():
    assert evaluate("sigmoid", 0, [0, 3], 0)[0] == pytest.approx(0.25, abs=1e-15)
    assert evaluate("step", 0, 1, 0)[0] == 0
    assert evaluate("relu", 0, [0, 1], 0, "cov")[0] == pytest.approx(0.25, abs=1e-15)
    assert evaluate("relu", 0, [0, 1], 0, "var1")[0].tolist() == [0, math.inf]


@pytest.mark.parametrize(("name", "kernel"), [("relu", relu_kernel), ("erf", erf_kernel)])
def test_many_distinct_points_near_the_boundary(name, kernel):
    rng = np.random.default_rng(0)
    var1, var2 = rng.uniform(16, 60, (2, 10_000))
    cov = np.sqrt(var1 * var2) * rng.choice([-1, 1], 10_000) * (1 - rng.random(10_000) ** 12)
    values, errors = evaluate(name, var1, var2, cov)
    miss, scale = misses(kernel, values[::25], var1[::25], var2[::25], cov[::25])
    assert np.all(miss <= np.minimum(errors[::25], 1e-13 * scale))


def test_shapes_are_kept():
    variances = np.array([0, 0.5, 2])
    assert evaluate("tanh", variances[:, None], variances, 0)[0].shape == (3, 3)
    assert evaluate("tanh", 1, 1, np.empty((0, 2)))[1].shape == (0, 2)


def test_the_gap_has_full_relative_accuracy():
    point = np.array([[3e200], [7e200], [math.sqrt(21) * 1e200 * (1 - 1e-15)]])
    expected = exact(lambda a, b, c: 1 - c / mp.sqrt(a * b), *point)
    assert correlation(*point)[1] == pytest.approx(expected, rel=1e-14, abs=0)


def test_narrow_features_are_found():
    bump = math.sqrt(math.pi / 2e8) * float(mp.npdf(3.3))
    assert evaluate("exp(-1e8*(x - 3.3)^2)", 1, 1, 1)[0] == pytest.approx(bump, rel=1e-7, abs=0)
    slope = evaluate("erf(1e4*(x^3 - 0.027))", 1, 1, 0, "cov")[0]
    assert slope == pytest.approx(float(2 * mp.npdf(0.3)) ** 2, rel=1e-5)


def test_the_slope_of_tanh_far_from_its_centre():
    expected = 16 * math.exp(-120 + 8 * 0.1)  # sech(x - 30)^2 is 4 exp(2 x - 60) here
    assert evaluate("tanh(x - 30)", 0.1, 0.1, 0.1, "cov")[0] == pytest.approx(
        expected, rel=1e-12, abs=0
    )


def test_a_callable_whose_state_changes_is_not_served_from_a_cache():
    gain = [1.0]
    activation = Activation(lambda x: gain[0] * np.tanh(x))
    before = evaluate(activation, 1, 1, 0.5)[0]
    gain[0] = 2.0
    assert evaluate(activation, 1, 1, 0.5)[0] == pytest.approx(4 * before, rel=1e-14)


def test_an_undeclared_kink_is_found_for_the_value():
    found = evaluate(lambda x: np.abs(x - 0.3), 1, 2, [0.5, 1.41])[0]
    assert found == pytest.approx(evaluate("abs(x - 0.3)", 1, 2, [0.5, 1.41])[0], abs=1e-13)


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda x: np.abs(x - 0.3), ("cov",)),
        (lambda x: 1.0 * (x > 0.3), ("cov",)),
        (lambda x: np.exp(x * x), ()),
        (lambda x: 1 / x, ()),
        (np.log, ("cov",)),
        (np.tan, ()),
        (lambda x: np.sin(1e6 * x), ()),
        (lambda x: np.tanh(x.astype(np.float32)), ()),
    ],
)
def test_what_cannot_be_reached_is_refused(function, names):
    with pytest.raises(AccuracyError, match="full accuracy"):
        evaluate(function, 1, 1, 1.0, *names)


def test_divergence_is_an_error():
    assert evaluate("exp(x^2)", 0.2, 0.2, 0.2)[0] == pytest.approx(math.sqrt(5), rel=1e-13)
    with pytest.raises(InputError, match="diverges"):
        evaluate("exp(x^2)", 0.1, [0.1, 0.25], 0)


@pytest.mark.parametrize("sigma", [0.1, 0.03, 0.02663099, 0.02615637])
def test_a_kink_far_in_the_tail(sigma):
    found = nv.derive(nv.Activation(lambda x: np.maximum(x - 1, 0), kinks=[1]))(*[sigma**2] * 3)
    with mpmath.workdps(40):
        z = 1 / mpmath.sqrt(sigma**2)
        exact = ((1 + z * z) * mpmath.ncdf(-z) - z * mpmath.npdf(z)) / (z * z)
    assert found == pytest.approx(float(exact), rel=1e-11, abs=1e-320)
