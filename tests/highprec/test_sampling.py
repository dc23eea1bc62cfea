"""Python functions as activations."""

import math

import mpmath
import numpy as np
import pytest

import nngpverify as nv

RELU = nv.Activation(lambda x: max(x, 0), kinks=[0])


@pytest.mark.parametrize(
    ("function", "formula", "digits"),
    [
        (mpmath.tanh, "tanh", 40),
        (RELU, "relu", 40),
        (mpmath.exp, "exp", 20),
        (lambda x: abs(x - 0.25), "abs(x - 1/4)", 15),
        (nv.Activation(lambda x: 1 if x > 0.5 else 0, kinks=[0.5]), "x > 1/2", 30),
        (np.tanh, "tanh", 10),
        (math.erf, "erf", 10),
    ],
)
@pytest.mark.parametrize(
    ("point", "names"), [((1, 2, 0.5), ()), ((4, 9, 6), ()), ((1, 2, -0.5), "cov")]
)
def test_the_error_holds(function, formula, digits, point, names):
    estimate = nv.reference(function, *point, digits, diff=names)
    truth = nv.enclose(formula, *point, digits + 15, diff=names)
    assert abs(estimate.value - truth.value) <= estimate.error <= abs(truth.value) / 10**digits


@pytest.mark.parametrize("point", [(1e-6, 1e6, 0.5), (1e4, 1e4, 9999), (3, 5, 0), (0, 1, 0)])
def test_float64_gives_what_it_can_by_default(point):
    estimate = nv.reference(lambda x: np.logaddexp(x, 0.0), *point)
    truth = nv.enclose("softplus", *point, 20).value
    assert abs(estimate.value - truth) <= estimate.error
    assert 1e-17 < estimate.error / truth < 1e-12


@pytest.mark.parametrize("function", [np.tanh, lambda x: x * math.tanh(x)])
def test_float64_refuses_more_digits(function):
    with pytest.raises(nv.InputError, match="float64"):
        nv.reference(function, 1, 1, 0.5, digits=30)


def test_a_function_that_is_not_finite_is_refused():
    with pytest.raises(nv.InputError, match="not finite"):
        nv.reference(np.log, 1, 1, 0.5)


def test_a_noisy_function_is_refused():
    with pytest.raises(nv.InputError, match="too rough or too noisy"):
        nv.reference(lambda x: np.tanh(np.float32(x)), 1, 1, 0.5)


def test_enclose_refuses_a_function_by_name():
    with pytest.raises(nv.InputError, match="tanh is a Python function"):
        nv.enclose(np.tanh, 1, 1, 0.5)


def test_mass_beyond_the_samples_is_not_dropped_quietly():
    shifted = nv.Activation(lambda x: max(x - 30, 0), kinks=[30])
    estimate = nv.reference(shifted, 1, 100, 9.9, digits=10)
    truth = nv.enclose("max(x - 30, 0)", 1, 100, 9.9).value
    assert abs(estimate.value - truth) <= estimate.error < 1e-190
