import numpy as np
import pytest
import sympy

import nngpverify as nv

POINT = np.array([1.25, 0.75, 0.5])


def moments_by_quadrature(s):
    """M and V on a fine grid: the trapezoid rule converges fast on smooth Gaussian integrands."""
    z = np.arange(-9, 9.01, 0.05)
    weight = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    var1, var2, cov = POINT
    u = var1**0.5 * z[:, None] + 0 * z
    v = cov / var1 * u + (var2 - cov**2 / var1) ** 0.5 * z
    h = np.stack([s(u) ** 2, s(v) ** 2, s(u) * s(v)]).reshape(3, -1)
    weights = np.outer(weight, weight).ravel()
    return h @ weights, np.cov(h, aweights=weights, ddof=0)


@pytest.mark.parametrize("name", ["erf", "sin", "tanh", "x^2 - x"])
def test_mean_and_covariance_against_a_grid(name):
    method = nv.delta_method(name)
    mean, covariance = moments_by_quadrature(nv.Activation(name))
    assert method.mean(*POINT) == pytest.approx(mean, rel=1e-11)
    assert method.covariance(*POINT) == pytest.approx(covariance, rel=1e-10)


@pytest.mark.parametrize("name", ["relu", "gelu", "tanh"])
def test_derivatives_against_differences(name):
    method = nv.delta_method(name)
    for function, slope in (method.mean, method.jacobian), (method.jacobian, method.hessian):
        changes = [function(*(POINT + h)) - function(*(POINT - h)) for h in 1e-5 * np.eye(3)]
        assert slope(*POINT) == pytest.approx(np.stack(changes, axis=-1) / 2e-5, abs=1e-8)


def test_relu_is_closed_and_its_three_forms_agree():
    method = nv.delta_method("relu")
    assert method.covariance.expr[0, 0] == 5 * nv.var1**2 / 4
    at = dict(zip((nv.var1, nv.var2, nv.cov), map(sympy.Rational, POINT), strict=True))
    for array in method.mean, method.jacobian, method.hessian, method.covariance:
        assert array.is_closed_form
        exact = [entry.subs(at).evalf(45) for entry in sympy.flatten(array.expr.tolist())]
        precise = array.evalf(*POINT, digits=40).ravel()
        assert max(abs(a - sympy.Float(b, 45)) for a, b in zip(exact, precise, strict=True)) < 1e-38
        assert array(*POINT).ravel() == pytest.approx(np.array(exact, float), rel=1e-14)


def test_what_has_no_closed_form_stays_an_integral():
    method = nv.delta_method("erf")
    assert method.jacobian.is_closed_form
    assert method.covariance.expr.has(sympy.Integral)
