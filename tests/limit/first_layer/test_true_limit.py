"""The limit for a non-Gaussian first layer, against exact values and independent integration."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, stats

import nngpverify as nv
from nngpverify.limit.first_layer import gram
from nngpverify.limit.matrix import layer_kernels
from nngpverify.model.laws import GAUSSIAN, Law

AXES = [[1.0, 0.0], [0.0, 1.0]]
RELU = {"activation": "relu", "weight_var": 2.0}


class Disguised(Law):
    """Gaussian, but it takes the route of every other law."""

    def quantile(self, p):
        return GAUSSIAN.quantile(p)


def rows(count, features):
    return np.random.default_rng(0).normal(size=(count, features))


def test_rademacher_weights_give_one_half_where_gaussian_ones_give_one_over_pi():
    kernel = nv.MLP(depth=1, weights="rademacher", **RELU).nngp(AXES)
    np.testing.assert_allclose(kernel, [[1, 0.5], [0.5, 1]], rtol=1e-14)
    assert nv.MLP(depth=1, **RELU).nngp(AXES)[0, 1] == pytest.approx(1 / math.pi)


def test_later_layers_follow_the_gaussian_recursion_whatever_their_law():
    net = nv.MLP(depth=2, weights=["rademacher", "uniform", "laplace"], **RELU)
    third = 2 * nv.derive("relu")(1, 1, 0.5)
    assert net.nngp(AXES)[0, 1] == pytest.approx(third, rel=1e-14)
    np.testing.assert_allclose(
        layer_kernels(net.layers, AXES)[:, 0, 1], [0, 0.5, third], atol=1e-14
    )


def test_enumeration_of_a_skewed_law_with_its_ntk():
    x, signs = rows(3, 5), np.array(list(itertools.product([0, 1], repeat=5)))
    chances = np.where(signs, 0.2, 0.8).prod(axis=1)
    s = np.tanh(x @ (signs.T - 0.2) / 0.4 * math.sqrt(1.5 / 5))
    kernel, slopes = (1.5 * (f * chances) @ f.T for f in (s, 1 - s * s))
    net = nv.MLP(depth=1, activation="tanh", weight_var=1.5, weights=stats.bernoulli(0.2))
    np.testing.assert_allclose(net.nngp(x), kernel, rtol=1e-12)
    np.testing.assert_allclose(net.ntk(x), kernel + slopes * (1.5 / 5 * x @ x.T), rtol=1e-12)


def test_ties_count_as_the_activation_says():
    net = nv.MLP(depth=1, activation="step", weights="rademacher")
    assert net.nngp([[0.3, 0.3]])[0, 0] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("law", "mean"), [("uniform", 3**0.5 / 4), ("laplace", 8**-0.5), ("exponential", 1 / math.e)]
)
def test_two_features_with_a_kink(law, mean):
    found = nv.MLP(depth=1, weights=law, **RELU).nngp_estimate(AXES)
    assert abs(found.value[0, 1] - 2 * mean**2) <= found.error[0, 1] < 2e-6


def test_a_smooth_activation_gets_many_digits():
    edge = math.sqrt(3)
    exact, _ = integrate.dblquad(
        lambda v, w: math.tanh(v + 2 * w) * math.tanh(w - 0.5 * v) / 12,
        *(-edge, edge) * 2,
        epsabs=1e-13,
    )
    net = nv.MLP(depth=1, activation="tanh", weight_var=[2, 1], weights="uniform")
    assert net.nngp([[1, 2], [-0.5, 1]])[0, 1] == pytest.approx(exact, abs=1e-10)


def test_non_gaussian_biases_in_the_first_layer():
    """E cos(u + b) cos(v + b) for b = +-1 and independent standard u and v."""
    net = nv.MLP(depth=1, activation="cos", weight_var=[2, 1], bias_var=[1, 0], biases="rademacher")
    assert net.nngp(AXES)[0, 1] == pytest.approx(math.cos(1) ** 2 / math.e, abs=1e-9)


@pytest.mark.parametrize("law", ["uniform", "rademacher", "laplace", "exponential"])
@pytest.mark.parametrize("features", [3, 12, 100, 784])
def test_the_reported_error_covers_the_truth(law, features):
    """The kernel of cos is a product of characteristic functions, in any dimension."""
    x = rows(5, features)
    x[1] = x[0] + 0.1 * x[1]
    net = nv.MLP(depth=1, activation="cos", bias_var=[0.2, 0], weights=law)
    phi, a = net.layers[0].weights.characteristic, x / math.sqrt(features)
    plus, minus = (phi(a[:, None] + sign * a).prod(axis=-1).real for sign in (1, -1))
    exact = (math.exp(-0.4) * plus + minus) / 2
    found = net.nngp_estimate(x)
    assert (np.abs(found.value - exact) <= found.error).all()
    assert found.error.max() < 0.01
    np.testing.assert_allclose(net.nngp(x), found.value, rtol=1e-13)
    gaussian = nv.MLP(depth=1, activation="cos", bias_var=[0.2, 0]).nngp(x)
    assert np.abs(found.value - exact).max() < np.abs(gaussian - exact).max() / 5


def test_the_series_with_a_kink_and_a_jump_in_the_slope():
    """Sums of exponential weights are Gamma variables; here they share half of their terms."""
    n = 200
    x = np.array([[1.0] * 2 * n + [0.0] * n, [0.0] * n + [1.0] * 2 * n])
    shared = stats.gamma(n).ppf((np.arange(100_000) + 0.5) / 100_000)
    tail, biased = stats.gamma(n).sf(2 * n - shared), stats.gamma(n + 1).sf(2 * n - shared)
    kernel = np.mean((n * biased - (2 * n - shared) * tail) ** 2) / (3 * n)
    net = nv.MLP(depth=1, activation="relu", weights="exponential")
    assert net.nngp(x)[0, 1] == pytest.approx(kernel, abs=5e-5)
    assert net.ntk(x)[0, 1] == pytest.approx(kernel + np.mean(tail**2) / 3, abs=5e-5)
    assert nv.MLP(depth=1, activation="relu").nngp(x)[0, 1] != pytest.approx(kernel, abs=2e-3)


@pytest.mark.parametrize("kind", ["nngp", "ntk"])
def test_deep_kernels_agree_with_the_gaussian_route(kind):
    settings = {"depth": 3, "activation": ["tanh", "relu", "erf"], "weight_var": 2, "bias_var": 0.1}
    nets = nv.MLP(**settings), nv.MLP(weights=Disguised("disguised"), **settings)
    exact, found = (getattr(net, kind) for net in nets)
    x = rows(4, 2)
    np.testing.assert_allclose(found(x), exact(x), atol=1e-7)
    np.testing.assert_allclose(found(x, diagonal=True), exact(x, diagonal=True), atol=1e-7)


@pytest.mark.parametrize("features", [2, 8, 200])
@pytest.mark.parametrize("kind", ["nngp", "ntk"])
def test_every_call_gives_the_same_positive_matrix(features, kind):
    x = rows(9, features)
    x[1], x[2], x[3], x[7] = x[0], 0, np.eye(features)[0], 2 * x[6]  # a copy, a zero, a sparse row
    kernel = getattr(nv.MLP(depth=3, weights="uniform", bias_var=0.1, **RELU), kind)
    square = kernel(x)
    assert (square == square.T).all()
    assert square[0, 1] == pytest.approx(square[0, 0], rel=1e-14)
    np.testing.assert_allclose(kernel(x[:4], x), square[:4], rtol=1e-9)
    np.testing.assert_allclose(kernel(x[5:], x[:5]), square[5:, :5], rtol=1e-9)
    np.testing.assert_allclose(kernel(x, diagonal=True), square.diagonal(), rtol=1e-9)
    assert np.linalg.eigvalsh(square).min() > -1e-12


def test_blocks_files_and_executors(tmp_path, monkeypatch):
    net, x = nv.MLP(depth=2, weights="rademacher", **RELU), rows(7, 4)
    whole = net.nngp(x)
    monkeypatch.setattr(gram, "_BLOCK", 3)
    with ThreadPoolExecutor(2) as executor:
        np.testing.assert_allclose(net.nngp(x, out=tmp_path / "k.npy", executor=executor), whole)
    np.testing.assert_allclose(net.nngp(x[:4], x), whole[:4])
    np.testing.assert_allclose(net.nngp(x, diagonal=True), whole.diagonal())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"biases": "uniform", "bias_var": 1}, "uniform biases, hidden layer 2"),
        ({"weights": ["gaussian", stats.cauchy(), "gaussian"]}, r"cauchy\(\) in layer 2"),
        ({"weights": "laplace", "activation": ["exp", "relu"]}, "nngp_estimate"),
    ],
)
def test_what_has_no_known_limit_is_refused_by_name(settings, message):
    with pytest.raises(nv.InputError, match=message):
        nv.MLP(depth=2, **RELU | settings).nngp(AXES)


def test_the_series_knows_its_error_for_a_fast_growing_activation():
    x = rows(2, 300) * [[1], [0]]
    net = nv.MLP(depth=1, activation="exp", weight_var=[3, 1], weights="uniform")
    edges = np.sqrt(3 * 3 / 300) * x[0]
    exact = [np.prod(np.sinh(k * edges) / (k * edges)) for k in (2, 1)]
    found = net.nngp_estimate(x)
    assert (np.abs(found.value[0] - exact) <= found.error[0]).all()
    assert found.error[0, 0] < 0.02 * exact[0]
    assert found.value[1, 1] == pytest.approx(1)
