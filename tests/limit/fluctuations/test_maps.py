import numpy as np
import pytest
import sympy
from scipy.linalg import sqrtm

import nngpverify as nv

K = np.array([[1.0, 0.4, -0.2], [0.4, 1.5, 0.3], [-0.2, 0.3, 0.8]])
H = np.array([[0.3, -0.5, 0.1], [-0.5, 0.2, 0.7], [0.1, 0.7, -0.4]])


def test_two_inputs_agree_with_the_formulas():
    found, formulas = nv.delta_method("relu", at=K[:2, :2]), nv.delta_method("relu")
    a, b = [0, 1, 0], [0, 1, 1]
    np.testing.assert_allclose(found.covariance[a, b][:, a, b], formulas.covariance(1, 1.5, 0.4))
    np.testing.assert_allclose(
        found.derivative(H[:2, :2])[a, b], formulas.jacobian(1, 1.5, 0.4) @ H[a, b]
    )
    assert not found.covariance_error.any()


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_the_derivative_is_that_of_the_mean(activation):
    above, below = (nv.delta_method(activation, at=K + step * H).mean for step in (1e-5, -1e-5))
    found = nv.delta_method(activation, at=K)
    np.testing.assert_allclose(found.derivative(H), (above - below) / 2e-5, atol=1e-8)
    np.testing.assert_allclose(np.tensordot(found.jacobian, H), found.derivative(H), atol=1e-14)


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("2*x + 1", lambda z: 2 * z + 1),
        ("sin", np.sin),
        ("1 + cos(2*x)", lambda z: 1 + np.cos(2 * z)),
    ],
)
def test_closed_forms_lie_within_the_errors_of_sampling(formula, function):
    exact = nv.delta_method(formula, at=K)
    sampled = nv.delta_method(function, at=K, vector=True, points=2**16)
    assert not exact.covariance_error.any()
    for name in ("mean", "covariance", "jacobian"):
        gap, error = (
            getattr(sampled, name) - getattr(exact, name),
            getattr(sampled, f"{name}_error"),
        )
        assert (np.abs(gap) < 5 * error).all()
        assert (np.abs(gap + 0.02 * getattr(exact, name)) > 5 * error).any()


def test_the_score_form_differentiates_a_maxout():
    # E max(u, v)^2 = (var1 + var2) / 2, whatever the covariance.
    found = nv.delta_method(lambda z: z.max(axis=1), at=K[:2, :2], vector=True)
    assert found.mean.item() == pytest.approx(1.25, abs=1e-5)
    np.testing.assert_allclose(found.jacobian[0, 0], np.eye(2) / 2, atol=1e-4)


def test_the_root_derivative_is_that_of_the_square_root():
    found = nv.delta_method("relu", at=K).root_derivative(H)
    np.testing.assert_allclose(found, (sqrtm(K + 1e-6 * H) - sqrtm(K - 1e-6 * H)) / 2e-6, atol=1e-8)
    assert not np.allclose(found, np.linalg.solve(2 * sqrtm(K), H), atol=1e-3)


def test_a_singular_root_has_a_derivative_only_within_its_range():
    singular = nv.delta_method("relu", at=np.ones((2, 2)))
    np.testing.assert_allclose(singular.root_derivative(np.ones((2, 2))), 8**-0.5)
    with pytest.raises(nv.InputError, match="leaves its range"):
        singular.root_derivative(np.eye(2))


def test_one_symbolic_step():
    step = nv.delta_method("relu").step(inputs=1)
    gain, n = sympy.symbols("weight_var n", positive=True)
    expected = gain**2 * (5 * nv.var1**2 / n + sympy.Symbol("C_00", real=True)) / 4
    assert sympy.expand(step.cov[0] - expected) == 0
    assert nv.delta_method("erf").step().cov.shape == (3, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nv.delta_method("relu", at=[[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: nv.delta_method("relu", at=[[1, 0], [0.5, 1]]), "symmetric"),
        (lambda: nv.delta_method("relu", at=[1, 2]), "2 x 2"),
        (lambda: nv.delta_method(np.tanh, vector=True), "at=K"),
        (lambda: nv.delta_method("tanh", at=K, vector=True), "Python function"),
        (lambda: nv.delta_method(np.sum, at=K, vector=True).mean, "must map"),
        (lambda: nv.delta_method(np.tanh, at=np.ones((2, 2)), vector=True).jacobian, "invertible"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(nv.InputError, match=message):
        call()
