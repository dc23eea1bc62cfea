import numpy as np
import pytest

import nngpverify as nv
from nngpverify.layers import Conv, Dense, GlobalAvgPool, Maxout, VectorActivation

X = np.random.default_rng(0).standard_normal((4, 6)) * [[1], [2], [0.5], [1]]
FIRST = nv.MLP(depth=0, activation=[], bias_var=0.1).nngp(X)


def shallow(h):
    return nv.Sequential([Dense(1, 0.1), h, Dense()])


def kernel_of(s):
    return nv.MLP(depth=1, activation=s, bias_var=[0.1, 0]).nngp(X)


def gated(z):
    return np.tanh(z[:, 0]) * z[:, 1]


def two_sided(z):
    return np.maximum(np.concatenate([z, -z], axis=-1), 0)


KNOWN = {
    # max(a, b) = (a + b) / 2 + |a - b| / 2, and the two terms are independent.
    "maxout": (Maxout(2), lambda: (FIRST + kernel_of("abs")) / 2),
    "gated": (VectorActivation(gated, 2), lambda: kernel_of("tanh") * FIRST),
    "two outputs": (VectorActivation(two_sided, 1), lambda: kernel_of("relu")),
    "degree 2": (VectorActivation(lambda z: z.prod(axis=-1), 2), lambda: FIRST**2),
}


@pytest.mark.parametrize("name", KNOWN)
def test_kernels_are_right_within_their_errors(name):
    h, truth = KNOWN[name]
    found, scale = shallow(h).nngp_estimate(X), truth().max()
    assert (np.abs(found.value - truth()) <= 5 * found.error + 1e-7 * scale).all()
    assert 0 < found.error.max() < 2e-4 * scale
    assert (np.abs(found.value - 1.01 * truth()) > 5 * found.error).any()


@pytest.mark.parametrize("name", ["maxout", "gated"])
def test_entries_do_not_depend_on_the_call(name):
    net = shallow(KNOWN[name][0])
    kernel = net.nngp(X)
    np.testing.assert_allclose(net.nngp(X[:2], X), kernel[:2], atol=1e-12)
    np.testing.assert_allclose(net.nngp(X, diagonal=True), kernel.diagonal(), rtol=1e-12)
    assert (net.nngp_estimate(X, seed=1).value != kernel).all()


def test_maxout_of_one_piece_in_a_convolution_is_linear():
    x = X * [1, 1, 0, 0, 0, 1]  # with a blank patch
    nets = (
        nv.Sequential([Conv(3), s, Conv(2), s, GlobalAvgPool(), Dense()], positions=6)
        for s in (Maxout(1), "identity")
    )
    found, exact = (net.nngp_estimate(x) for net in nets)
    assert (np.abs(found.value - exact.value) <= 5 * found.error).all()
    assert not exact.error.any()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Maxout(0), "pieces"),
        (lambda: VectorActivation("max", 2), "needs a function"),
        (lambda: VectorActivation(np.max, 2), r"returned shape \(\)"),
        (lambda: VectorActivation(lambda z: z - z.mean(axis=0), 2), "mixes the rows"),
        (lambda: VectorActivation(lambda z: z[:, 2], 2), "IndexError"),
        (lambda: VectorActivation(lambda z: z * 1j, 2), "real numbers"),
        (lambda: shallow(VectorActivation(np.log, 2)).nngp(X), "not finite"),
        (lambda: shallow(KNOWN["gated"][0]).nngp(np.ones((2000, 1))), "limit is"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(nv.InputError, match=message):
        build()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maxout", "gated"])
def test_standard_errors_are_calibrated(name):
    h, truth = KNOWN[name]
    found = [shallow(h).nngp_estimate(X, seed=seed) for seed in range(30)]
    z = np.array([(e.value - truth()) / e.error for e in found])
    print(
        name, "rms z", np.sqrt(np.mean(z**2)), "largest error", found[0].error.max() / truth().max()
    )
    assert 0.8 < np.sqrt(np.mean(z**2)) < 1.3
