import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import nngpverify as nv
from nngpverify.layers import Aggregate, AvgPool, Conv, Dense, Flatten, GlobalAvgPool
from nngpverify.limit.generalised import gram

PEER = {
    name: np.array(value)
    for name, value in json.loads(
        (Path(__file__).parent / "fixtures" / "neural_tangents.json").read_text()
    ).items()
}
IMAGES = PEER["images"]


def conv(size, stride=1, padding="same", b=0.1):
    return Conv(size, stride=stride, padding=padding, weight_var=2, bias_var=b)


dense, flatten, pool = Dense(1.5, 0.1), Flatten(), GlobalAvgPool()
aggregate = Aggregate(PEER["adjacency"])
NETWORKS = {
    "flatten": ("images", [conv(3), "relu", conv(3), "relu", flatten, dense]),
    "no bias": ("images", [conv(3, b=0), "relu", conv(2, b=0), "relu", pool, Dense(1.5)]),
    "global pool": ("images", [conv(3), "erf", conv((3, 2)), "relu", pool, dense, "erf", dense]),
    "strides": (
        "images",
        [conv((2, 3), (2, 1)), "relu", conv(2, (1, 2), "valid"), "gelu", flatten, dense],
    ),
    "circular": ("images", [conv((3, 2), (1, 2), "circular"), "abs", pool, dense]),
    "windows": (
        "images",
        [
            *(conv(3), "relu", AvgPool(2), conv(2)),
            *(AvgPool(2, stride=1, padding="same"), "relu", flatten, dense),
        ],
    ),
    "sequence": ("sequences", [conv(3, 2), "erf", conv(2, 1, "valid"), "relu", flatten, dense]),
    "positions": ("sequences", [conv(4, 3), "relu", conv(2)]),
    "nodes": ("graphs", [aggregate, dense, "relu", dense, aggregate]),
    "graph": ("graphs", [dense, aggregate, "relu", aggregate, dense, "erf", pool, dense]),
}


def case(name):
    inputs, layers = NETWORKS[name]
    x, expected = PEER[inputs], PEER[name]
    if expected.ndim == 4:
        expected = expected.transpose(0, 2, 1, 3).reshape(len(x) * expected.shape[2], -1)
    return nv.Sequential(layers, positions=x.shape[1:-1]), x, expected


def on_images(*layers):
    return nv.Sequential(layers, positions=(5, 4))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("tile", [1, 100, 2**16])
def test_agrees_with_neural_tangents(name, tile, monkeypatch):
    monkeypatch.setattr(gram, "_TILE", tile)
    net, x, expected = case(name)
    rows = 2 * len(expected) // len(x)
    kernel = net.nngp(x)
    assert (kernel == kernel.T).all()
    np.testing.assert_allclose(kernel, expected, rtol=1e-12)
    np.testing.assert_allclose(net.nngp(x[:2], x), expected[:rows], rtol=1e-12)
    np.testing.assert_allclose(net.nngp(x, diagonal=True), expected.diagonal(), rtol=1e-12)


@pytest.mark.parametrize("name", ["flatten", "no bias", "global pool", "windows", "nodes"])
def test_compiled_loop_agrees_too(name, monkeypatch):
    monkeypatch.setattr(gram, "JIT_THRESHOLD", 0)
    net, x, expected = case(name)
    np.testing.assert_allclose(net.nngp(x), expected, rtol=1e-12)


def test_the_fixtures_can_tell_a_wrong_padding():
    net = on_images(conv(3), "relu", conv(3, padding="circular"), "relu", flatten, dense)
    assert np.abs(net.nngp(IMAGES) / PEER["flatten"] - 1).min() > 1e-3


@pytest.mark.parametrize("top", [[flatten], [pool], [AvgPool(2), conv(2), "erf", flatten]])
@pytest.mark.parametrize("size", [1, 3])
def test_series_agree_with_closed_forms(top, size):
    from scipy.special import erf

    closed, series = (
        on_images(conv(size, b=0), s, conv(2), s, *top, dense) for s in ("erf", lambda z: erf(z))
    )
    x = np.concatenate([IMAGES, -IMAGES, 2 * IMAGES, IMAGES + 1][: 1 + 3 * (top == [flatten])])
    np.testing.assert_allclose(series.nngp(x), closed.nngp(x), atol=1e-11)
    np.testing.assert_allclose(series.nngp(x[:2], x), closed.nngp(x)[:2], atol=1e-11)


@pytest.mark.parametrize("s", ["relu", "step", "cos", "tanh", "sigmoid"])
@pytest.mark.parametrize("bias_var", [0.0, 0.3])
def test_a_window_over_everything_is_a_dense_layer(s, bias_var):
    """With a blank image, a copy and a negation, which an activation that jumps would magnify."""
    x = np.concatenate([IMAGES, 0 * IMAGES[:1], IMAGES[2:3], -IMAGES[2:3]])
    rest = [s, Dense(2, bias_var)] * 3
    net = on_images(conv((5, 4), padding="valid", b=bias_var), *rest)
    mlp = nv.MLP(depth=3, activation=s, weight_var=2, bias_var=bias_var)
    expected = mlp.nngp(x.reshape(len(x), -1))
    np.testing.assert_allclose(net.nngp(x), expected, atol=1e-11)
    np.testing.assert_allclose(net.nngp(x, x.copy()), expected, atol=1e-11)


@pytest.mark.parametrize("threshold", [0, 10**9])
def test_equal_patches_stay_equal_through_jumps(threshold, monkeypatch):
    """Constant images on a torus: all patches are equal, so each acts as one pixel."""
    monkeypatch.setattr(gram, "JIT_THRESHOLD", threshold)
    levels = np.array([[0.0], [0.3], [0.3], [-1.7]])
    layers = [conv(3, padding="circular"), "step"] * 4
    kernel = on_images(*layers, pool, Dense(2, 0.1)).nngp(levels * np.ones(20))
    mlp = nv.MLP(depth=4, activation="step", weight_var=2, bias_var=0.1)
    np.testing.assert_allclose(kernel, mlp.nngp(levels), rtol=1e-12)
    assert (kernel[1] == kernel[2]).all()


def test_without_positions_it_is_an_mlp_to_the_bit():
    x = IMAGES.reshape(5, -1)
    net = nv.Sequential([dense, "relu", dense, "tanh", flatten, dense])
    mlp = nv.MLP(depth=2, activation=["relu", "tanh"], weight_var=1.5, bias_var=0.1)
    assert (net.nngp(x) == mlp.nngp(x)).all()
    drawn = [nv.simulate(n, x, width=8, draws=5, kernels=True) for n in (net, mlp)]
    assert (drawn[0].kernels == drawn[1].kernels).all()


def test_inputs_may_be_rows_or_lack_the_channel_axis():
    net = case("flatten")[0]
    assert (net.nngp(IMAGES.reshape(5, -1)) == net.nngp(IMAGES)).all()
    assert (net.nngp(IMAGES[..., 0]) == net.nngp(IMAGES[..., :1])).all()


def test_padding_by_a_number_and_sparse_graphs():
    same, counted = (on_images(conv(3, padding=p), "relu", flatten, dense) for p in ("same", 1))
    assert (same.nngp(IMAGES) == counted.nngp(IMAGES)).all()
    ring = sparse.eye_array(40, k=1) + sparse.eye_array(40)
    x = np.random.default_rng(0).standard_normal((1, 40, 3))
    found = nv.Sequential([dense, "relu", Aggregate(ring), Dense()], positions=40).nngp(x)
    nodes = nv.MLP(depth=1, activation="relu", weight_var=[1.5, 1], bias_var=[0.1, 0]).nngp(x[0])
    np.testing.assert_allclose(found, ring @ nodes @ ring.T, rtol=1e-12)


def test_memory_does_not_grow_with_pairs_of_positions(monkeypatch):
    monkeypatch.setenv("NNGPVERIFY_THREADS", "2")
    net = nv.Sequential([conv(3), "relu", conv(3), "relu", pool, dense], positions=(8, 8))
    x = np.random.default_rng(0).random((60, 64))
    net.nngp(x[:8])
    tracemalloc.start()
    net.nngp(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * x.size**2 / 20


def test_it_describes_itself_and_pickles():
    net, x, _ = case("windows")
    assert repr(eval(repr(net), {**vars(nv.layers), "Sequential": nv.Sequential})) == repr(net)
    assert json.loads(json.dumps(net.settings()))["positions"] == [5, 4]
    assert (pickle.loads(pickle.dumps(net)).nngp(x) == net.nngp(x)).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: on_images(), "End the list"),
        (lambda: on_images(conv(3), "relu"), "End the list"),
        (lambda: on_images(conv(3), flatten), "End the list"),
        (lambda: on_images("relu", dense), r"layers\[0\].*before it"),
        (lambda: on_images(dense, "relu", "erf", dense), "two in a row"),
        (lambda: on_images(dense, "rleu", dense), "Did you mean"),
        (lambda: on_images(Dense), "Call it"),
        (lambda: on_images(conv(6, padding="valid")), "does not fit"),
        (lambda: on_images(conv((3, 3, 3))), "each axis"),
        (lambda: on_images(conv(0)), "size must be at least 1"),
        (lambda: on_images(conv(3, padding="full")), "'full'"),
        (lambda: on_images(conv(10**6)), "smaller"),
        (lambda: on_images(dense, flatten, conv(3)), "no positions"),
        (lambda: on_images(dense, flatten, pool, dense), "no positions"),
        (lambda: on_images(aggregate, dense), "5 columns"),
        (lambda: nv.Sequential([conv(3)]), "positions="),
        (lambda: nv.Sequential("relu"), "list"),
        (lambda: Conv(3, weight_var=-1), "weight_var"),
        (lambda: Aggregate([[np.nan]]), "finite"),
        (lambda: Aggregate([1, 2]), "matrix"),
        (lambda: on_images(dense).nngp(IMAGES.transpose(0, 3, 1, 2)), "inputs, 5, 4, channels"),
        (lambda: on_images(dense).nngp(np.ones((2, 21))), "flattened"),
        (lambda: on_images(dense).nngp(IMAGES, IMAGES[..., 0]), "2 channels"),
        (lambda: on_images(dense).nngp(IMAGES, IMAGES + 1, diagonal=True), "no x2"),
        (lambda: on_images(dense, "exp", dense).nngp(IMAGES * 100), "overflows at layer 2"),
        (lambda: on_images(dense, "relu", dense).nngp(IMAGES * 1e200), "overflows at layer 1"),
        (lambda: on_images(dense).ntk(IMAGES), "ntk .*Sequential"),
        (lambda: on_images(dense).source(), "source .*Sequential"),
        (
            lambda: nv.Sequential([dense, "relu", pool, dense], positions=10**6).nngp(
                np.ones((1, 10**6))
            ),
            "GB",
        ),
    ],
)
def test_refusals(build, message):
    with pytest.raises(nv.InputError, match=message):
        build()
