from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import nngpverify as nv
from nngpverify.finite.layer import output_layer
from nngpverify.finite.sampler import Sampler
from nngpverify.layers import (
    Aggregate,
    AvgPool,
    Conv,
    Dense,
    Flatten,
    GlobalAvgPool,
    VectorActivation,
)

X = np.random.default_rng(0).standard_normal((2, 3, 2, 2))
conv, dense = Conv(2, weight_var=2, bias_var=0.3), Dense(2, 0.3)
GRAPH = Aggregate(np.random.default_rng(1).standard_normal((3, 6)))
SHALLOW = {
    "flatten": [conv, "relu", Flatten(), dense],
    "pooled bias": [conv, AvgPool(2, padding="same"), "erf", conv, GlobalAvgPool()],
    "positions": [conv, "abs", Conv(2, stride=2, bias_var=0.3)],
    "graph": [dense, "relu", dense, GRAPH],
    "sorted": [conv, VectorActivation(np.sort, 3), GlobalAvgPool(), dense],
}


@pytest.mark.parametrize("name", SHALLOW)
@pytest.mark.parametrize(("method", "width"), [("literal", 3), ("exact", 3), ("exact", 32)])
def test_one_hidden_layer_has_the_limit_covariance_at_any_width(name, method, width):
    net = nv.Sequential(SHALLOW[name], positions=(3, 2))
    s = nv.simulate(net, X, width=width, draws=4000, method=method, n_out=4, kernels=True)
    kernel = net.nngp(X)
    for drawn in (s.outputs @ s.outputs.mT / 4, s.kernels[:, -1]):
        error = drawn.std(axis=0) / np.sqrt(len(drawn))
        assert (np.abs(drawn.mean(axis=0) - kernel) < 5 * error).all()
        assert (np.abs(drawn.mean(axis=0) - 1.2 * kernel) > 5 * error).any()


def test_the_maps_are_the_convolution_of_pytorch():
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).standard_normal((2, 6, 5, 3))
    net = nv.Sequential([Conv((3, 2), stride=(2, 1), padding=1)], positions=(6, 5))
    weights = np.random.default_rng(1).standard_normal((3, 2, 3))
    found = net.layers[0].mapped(net.inputs(x)) @ weights.ravel()
    images, filters = (torch.tensor(a).permute(0, 3, 1, 2) for a in (x, weights[None]))
    expected = torch.nn.functional.conv2d(images, filters, stride=(2, 1), padding=1)
    np.testing.assert_allclose(found, expected.reshape(2, -1), atol=1e-13)


def test_copies_agree_and_blank_images_stay_blank():
    x = np.stack([X[0], 0 * X[0], X[0]])
    net = nv.Sequential([Conv(2), "relu", Conv(2), "relu", Conv(2, stride=2)], positions=(3, 2))
    s = nv.simulate(net, x, width=64, draws=5, kernels=True)
    assert s.kernels.shape == (5, 1, 6, 6)
    assert (s.outputs[:, :2] == s.outputs[:, 4:]).all()
    assert s.outputs[:, :2].all()
    assert not s.outputs[:, 2:4].any()


@pytest.mark.parametrize("name", SHALLOW)
def test_some_rows_of_a_kernel_are_those_of_the_whole(name):
    def both(layers):
        last = output_layer(layers)
        return last.kernel, *last.kernel_rows(2)

    sampler = Sampler(nv.Sequential(SHALLOW[name], positions=(3, 2)), X[[0, 1, 0]], 5)
    whole, rows, diagonal = sampler.collect(both, 3)
    np.testing.assert_allclose(rows, whole[:, :2], atol=1e-12)
    np.testing.assert_allclose(diagonal, whole.diagonal(0, 1, 2))


def test_posteriors():
    net, y = nv.Sequential(SHALLOW["flatten"], positions=(3, 2)), [1.0, -1.0]
    kernel = net.nngp(X)
    expected = net.nngp(-X, X) @ np.linalg.solve(kernel + 0.5 * np.eye(2), y)
    np.testing.assert_allclose(nv.posterior(net, X, y, -X, noise_var=0.5).mean, expected)
    finite = nv.posterior(net, X, y, -X, noise_var=0.5, width=256, draws=500)
    np.testing.assert_allclose(finite.mean, expected, atol=0.01)


@pytest.mark.slow
def test_processes_draw_the_same_networks():
    net = nv.Sequential(SHALLOW["sorted"], positions=(3, 2))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        remote = nv.simulate(net, X, width=8, draws=10, executor=pool)
    assert (remote.outputs == nv.simulate(net, X, width=8, draws=10).outputs).all()
