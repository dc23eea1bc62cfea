import math
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import sympy

import nngpverify as nv


@pytest.mark.parametrize(
    ("activation", "point", "expected", "digits"),
    [
        ("relu", (1, 1, 1), 0.5, 15),
        ("relu", (1, 1, -1), 0, 15),
        ("relu", (0, 1, 0), 0, 15),
        ("relu", (1, 1, -1 + 2**-40), 1.30150e-19, 5),
        ("relu", (1e200, 1e200, 0), 1e200 / (2 * math.pi), 15),
        ("relu", (100, 100, 100), 50, 15),
        ("step", (0, 1, 0), 0, 15),
        ("tanh", (1, 1, 0.5), 0.186324413203, 11),
        ("softplus", (1, 1, 0.5), 0.780078165207, 11),
        ("silu", (1, 1, 0.5), 0.183169663088, 11),
        ("erf", (1, 1, 0.5), 0.216346895939, 11),
        ("sin", (1, 1, 0.5), 0.191700249782, 11),
        ("tanh", (25, 25, 25), 0.8430, 4),
        ("tanh", (100, 100, 100), 0.9205, 4),
        ("max(x - 1, 0)", (1, 1, 0), 0.0833154705877**2, 11),
    ],
)
def test_known_values(activation, point, expected, digits):
    kernel = nv.derive(activation)
    for value in kernel(*point), float(kernel.evalf(*point, digits=16)):
        assert value == pytest.approx(expected, rel=10**-digits, abs=0)


def test_derivatives_on_the_diagonal_are_limits():
    relu = nv.derive("relu")
    assert [relu.diff(name)(1, 1, 1) for name in ("var1", "var2", "cov")] == [0, 0, 0.5]
    assert relu.diff("cov", "cov")(1, 1, 1) == math.inf
    assert relu.diff("var1", "cov").evalf(1, 1, 1) == -mpmath.inf
    assert nv.derive("erf").diff("cov")(4, 4, 1) == pytest.approx(0.145099112489, rel=1e-11)


@pytest.mark.parametrize("name", ["relu", "elu", "sign"])
def test_derivatives_at_zero_variance_are_limits(name):
    for point in (0, 2, 0), (2, 0, 0), (0, 0, 0):
        for variable in "var1", "cov":
            truth = float(nv.reference(name, *point, digits=16, diff=variable).value)
            assert nv.derive(name).diff(variable)(*point) == pytest.approx(truth, abs=1e-14)


@pytest.mark.parametrize("digits", [15, 30, 100])
def test_evalf_gives_the_digits_asked_for(digits):
    value = nv.derive("erf").evalf(1, 2, "1/3", digits=digits)
    with mpmath.workdps(digits + 20):
        assert abs(value / (2 / mpmath.pi * mpmath.asin(2 / mpmath.sqrt(135))) - 1) < 10**-digits


def test_parameters_stay_symbolic():
    kernel = nv.derive("x + sin(a*x)^2 / a", assume={"a": "positive"})
    assert kernel.parameters == ("a",)
    assert kernel.is_closed_form
    truth = float(nv.reference("x + sin(2*x)^2 / 2", 1, 2, 0.5, digits=16).value)
    for value in kernel.subs(a=2)(1, 2, 0.5), kernel(1, 2, 0.5, 2), kernel(1, 2, 0.5, a=2):
        assert value == pytest.approx(truth, rel=1e-13)
    with pytest.raises(nv.InputError, match="parameter a"):
        kernel(1, 2, 0.5)


def test_without_a_closed_form_the_expression_is_the_integral():
    kernel = nv.derive("tanh")
    assert not kernel.is_closed_form
    assert isinstance(kernel.expr, sympy.Integral)
    assert not kernel.certificate.proved


def test_steps_and_display():
    kernel = nv.derive("gelu")
    assert kernel.steps[-1].text.endswith(str(kernel.expr))
    assert all(step.caption and step.latex for step in kernel.steps)
    assert kernel.latex() in kernel._repr_latex_()


def test_arguments_broadcast():
    values = nv.derive("abs")(np.array([[1], [4]]), [1, 4, 9], 0)
    assert values == pytest.approx(2 / math.pi * np.outer([1, 2], [1, 2, 3]))


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ((-1, 1, 0), "var1"),
        ((1, math.nan, 0), "var2"),
        ((1, 1, math.inf), "cov"),
        ((1, 1, 1 + 1e-9), "cov"),
        (([1, 2], [1, 2, 3], 0), "shape"),
    ],
)
def test_a_bad_point_is_named(point, cause):
    with pytest.raises(nv.InputError, match=cause):
        nv.derive("relu")(*point)


def test_rounding_past_the_boundary_counts_as_the_boundary():
    assert nv.derive("step")(1, 1, 1 + 2**-52) == 0.5


def test_threads_agree_and_leave_global_state_alone():
    def job(number):
        name = ("relu(x)^3 + x", "x*erf(2*x)", "tanh(x/3)")[number % 3]
        net = nv.MLP(depth=2, activation=name)
        x = np.arange(12.0).reshape(4, 3) / 9
        draws = nv.simulate(net, x, width=8, draws=50, seed=1).outputs
        value = nv.derive(name).evalf(1, 2, "1/2", digits=20 + 10 * (number % 3))
        return value, net.ntk(x).tolist(), draws.tolist()

    before = mpmath.mp.prec, np.random.get_state()[1].tolist()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(job, range(6)))
    assert results == [job(number) for number in range(6)]
    assert (mpmath.mp.prec, np.random.get_state()[1].tolist()) == before
