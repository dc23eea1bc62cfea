import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import stats

import nngpverify as nv
from nngpverify.finite.factor import covariance_factor
from nngpverify.finite.sampler import Sampler
from nngpverify.model.layers import Network, dense_layers

X = np.array([[1.0, 0.5, -1.0], [0.3, -2.0, 0.1], [1.0, 1.0, 1.0]])


def network(depth=2, activation="relu", weight_var=2.0, bias_var=0.1, **laws):
    return Network(dense_layers(depth, activation, weight_var, bias_var, **laws))


def agreement(first, second):
    """The least p-value over outputs, their products and the entries of the last S."""

    def columns(s):
        z = s.outputs[:, :, 0]
        return np.column_stack([z, z * np.roll(z, 1, axis=1), s.kernels[:, -1, 0]]).round(9)

    return stats.ks_2samp(columns(first), columns(second), method="asymp").pvalue.min()


@pytest.mark.parametrize(
    ("net", "width"),
    [
        (network(), [7, 5]),
        (network(bias_var=0.0), 2),  # more inputs than neurons, and dead layers
        (network(activation="sign", bias_var=0.0), 3),
        (network(activation="tanh", bias_var=2.0, biases="exponential"), 6),
    ],
)
def test_the_two_samplers_agree_in_law(net, width):
    literal, exact = (
        nv.simulate(net, X, width=width, draws=10_000, seed=seed, kernels=True, method=method)
        for seed, method in enumerate(["literal", "exact"])
    )
    assert (set(literal.methods), set(exact.methods)) == ({"literal"}, {"exact"})
    assert agreement(literal, exact) > 1e-4


def test_that_comparison_tells_two_widths_apart():
    pair = [nv.simulate(network(), X, width=n, draws=10_000, kernels=True) for n in (5, 7)]
    assert agreement(*pair) < 1e-4


def test_relu_output_has_the_exact_variance_and_kurtosis():
    net = network(1, bias_var=0.0)
    s = nv.simulate(net, [[1.0]], width=100, draws=200_000, stream=True)
    assert abs(s.outputs.variance - 2) < 4 * s.outputs.variance_error
    assert s.outputs.excess_kurtosis == pytest.approx(0.15, abs=0.05)


def test_a_rademacher_first_layer_is_not_gaussian():
    net = network(1, bias_var=0.0, weights="rademacher")
    s = nv.simulate(net, np.eye(2), width=50, draws=4000, kernels=True)
    assert s.kernels[:, 1, 0, 1].mean() == pytest.approx(0.5, abs=0.01)  # not 1/pi


@pytest.mark.parametrize("method", ["literal", "exact"])
def test_copied_zero_and_dependent_rows_are_exact(method):
    x = np.array([X[0], X[1], X[0], 0 * X[0], -X[1], X[0] + X[1], 1e-30 * X[2]])
    z = nv.simulate(network(4, "identity", 1, 0), x, width=9, draws=200, method=method).outputs
    assert (z[:, 0] == z[:, 2]).all()
    assert not z[:, 3].any()
    np.testing.assert_allclose(z[:, 4], -z[:, 1], atol=1e-10)
    np.testing.assert_allclose(z[:, 5], z[:, 0] + z[:, 1], atol=1e-10)
    assert 0.5e-30 < z[:, 6].std() < 2e-30


def test_factors_reproduce_covariances_of_every_rank():
    for rank in range(7):
        root = np.random.default_rng(rank).normal(size=(50, 6, rank))
        factor = covariance_factor(root @ root.mT)
        np.testing.assert_allclose(factor @ factor.mT, root @ root.mT, atol=1e-11)
        assert (np.linalg.matrix_rank(factor) == rank).all()


def test_auto_picks_the_cheaper_valid_method_for_each_layer():
    net = network(3, weights=["gaussian", "gaussian", "uniform", "gaussian"])
    methods = nv.simulate(net, X, width=200, draws=1).methods
    assert methods == ("literal", "exact", "literal", "exact")


def test_draws_depend_on_the_seed_alone(monkeypatch):
    def draw(draws=1500, seed=3, **options):
        return nv.simulate(network(), X, width=300, draws=draws, seed=seed, **options).outputs

    monkeypatch.setenv("NNGPVERIFY_THREADS", "1")
    expected = draw()
    monkeypatch.setenv("NNGPVERIFY_THREADS", "3")
    assert (draw(kernels=True) == expected).all()
    assert (draw(draws=10) == expected[:10]).all()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert (draw(executor=pool) == expected).all()
    assert len(np.unique([expected, draw(seed=4)])) > 1.99 * expected.size


def test_streamed_moments_are_those_of_the_draws():
    options = {"width": 200, "draws": 2000, "kernels": True, "n_out": 2}
    kept, streamed = (nv.simulate(network(), X, stream=s, **options) for s in (False, True))
    assert (kept.outputs.shape, kept.kernels.shape) == ((2000, 3, 2), (2000, 3, 3, 3))
    np.testing.assert_allclose(streamed.kernels.mean, kept.kernels.mean(axis=0))
    np.testing.assert_allclose(streamed.outputs.mean_error, stats.sem(kept.outputs))
    np.testing.assert_allclose(streamed.outputs.excess_kurtosis, stats.kurtosis(kept.outputs))


def test_a_statistic_sees_the_same_networks_hidden_layers():
    def second_kernel(layers):
        h = np.maximum(next(layers).preactivations, 0)
        return (0.1 + 2 * h @ h.mT / 500,)

    (found,) = Sampler(network(), X, 500).collect(second_kernel, draws=100, seed=1)
    s = nv.simulate(network(), X, width=500, draws=100, seed=1, kernels=True)
    np.testing.assert_allclose(found, s.kernels[:, 1])


def test_wide_weight_matrices_are_never_held_whole():
    net = network(weights="rademacher")
    nv.simulate(net, X, width=2, draws=1)
    tracemalloc.start()
    nv.simulate(net, X, width=4000, draws=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 10


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (network(), {"draws": 10**13}, "GB.*stream=True"),
        (network(), {"width": 10**13}, "GB"),
        (network(), {"width": [4]}, "needs 2"),
        (network(), {"width": 0}, "width"),
        (network(), {"seed": -1}, "seed"),
        (network(), {"method": "quick"}, "quick"),
        (network(weights="uniform"), {"method": "exact"}, "uniform"),
        (network(4, weight_var=1e200), {"method": "exact"}, "overflows"),
        (network(4, weight_var=1e200), {"method": "literal"}, "overflows"),
        ("relu", {}, "network"),
    ],
)
def test_bad_input_is_refused(net, options, message):
    with pytest.raises(nv.InputError, match=message):
        nv.simulate(net, X, **{"width": 8, "draws": 5, **options})
