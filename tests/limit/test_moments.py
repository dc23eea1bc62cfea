import numpy as np
import pytest

import nngpverify as nv
from nngpverify.limit.moments import layer_moments
from nngpverify.model.layers import Network, dense_layers

X = np.array([[1.0, 0.5], [0.3, -1.5], [1.2, 0.9]])


def last(activation, x, width, depth=3, weight_var=2.0, bias_var=0.0):
    net = Network(dense_layers(depth, activation, weight_var, bias_var))
    return list(layer_moments(net, x, width))[-1]


def test_critical_relu_gains_five_over_the_width_at_each_layer():
    found = last("relu", [[1.0]], [10, 20, 50])
    assert found.variance / found.kernel**2 == pytest.approx(5 / 10 + 5 / 20 + 5 / 50, rel=1e-11)
    assert found.mean_shift == pytest.approx(0, abs=1e-9)


def test_a_linear_network_has_the_wishart_covariances():
    found = last("identity", X, 30, weight_var=1.0)
    k, d = found.kernel, found.kernel.diagonal()
    np.testing.assert_allclose(found.variance, (np.outer(d, d) + k**2) / 10)
    np.testing.assert_allclose(found.with_diagonal, 2 * d[:, None] * k / 10)
    np.testing.assert_allclose(found.between_diagonals, 2 * k**2 / 10)


@pytest.mark.parametrize("activation", ["relu", "step", "erf"])
def test_copied_and_zero_rows(activation):
    found = last(activation, [X[0], X[0], 0 * X[0], -X[0], 3 * X[0]], 100)
    for matrix in (found.kernel, found.variance, found.mean_shift):
        np.testing.assert_allclose(matrix[0, 1], matrix[0, 0], atol=1e-10)
        np.testing.assert_allclose(matrix[2], 0, atol=1e-10)


def test_the_boundary_is_the_limit_from_inside():
    on, near = (last("relu", [[1.0, 0.0], [2.0, gap]], 1) for gap in (0.0, 1e-4))
    np.testing.assert_allclose(near.variance, on.variance, rtol=1e-6)
    np.testing.assert_allclose(near.mean_shift, on.mean_shift, atol=1e-4)


@pytest.mark.parametrize("activation", ["relu", "softplus"])
def test_skewed_weights_on_multiples_of_one_input_are_the_limit_from_inside(activation):
    net = nv.MLP(
        depth=2, activation=["relu", activation], weights=["gaussian", "exponential", "gaussian"]
    )
    on, near = (
        nv.fluctuations(net, [[1, 0], [2, gap], [-1, gap]], width=64).mean_shift
        for gap in (0, 1e-4)
    )
    np.testing.assert_allclose(on, near, atol=1e-5)
    assert abs(on[0, 1]) > 1e-3


def test_a_python_function_has_the_moments_of_its_formula():
    x = [X[0], X[0], 0 * X[0], -X[0], X[1]]
    function, formula = (
        last(s, x, 100, 2, 1.0) for s in (lambda z: np.logaddexp(z, 0), "softplus")
    )
    np.testing.assert_allclose(function.mean_shift, formula.mean_shift, rtol=1e-6)
    np.testing.assert_allclose(function.variance, formula.variance, rtol=1e-9)


def test_other_hidden_biases_are_refused_by_name():
    with pytest.raises(nv.InputError, match="Layer 2 has uniform biases"):
        layer_moments(Network(dense_layers(2, "relu", 2, 1, biases="uniform")), X, 10)


def test_overflow_is_refused():
    with pytest.raises(nv.InputError, match="overflow"):
        last("relu", X, 10, weight_var=1e60)
