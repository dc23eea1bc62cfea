import numpy as np
import pytest

import nngpverify as nv
from nngpverify.layers import Aggregate, AvgPool, Conv, Dense, Flatten, GlobalAvgPool, Maxout

X = np.random.default_rng(0).standard_normal((3, 6))
conv, dense = Conv(3, weight_var=2, bias_var=0.1), Dense(2, 0.1)
RING = np.eye(6) - 0.5 * np.roll(np.eye(6), 1, axis=0)


def as_convolution(s):
    """A window over the whole input: an MLP, computed as a generalised network."""
    first = Conv(6, padding="valid", weight_var=2, bias_var=0.1)
    mlp = nv.MLP(depth=3, activation=s, weight_var=2, bias_var=0.1)
    return nv.Sequential([first, *[s, dense] * 3], positions=6), mlp


def within(found, error, expected, count=5):
    return (np.abs(found - expected) <= count * error + 1e-6 * np.abs(expected).max()).all()


@pytest.mark.parametrize("s", ["relu", "step", "erf"])
def test_agrees_with_the_delta_method_of_an_mlp(s):
    x, widths = np.concatenate([X[:2], X[:1]]), [100, 300, 200]
    net, mlp = as_convolution(s)
    f = nv.fluctuations(net, x, width=widths, points=2**14)
    exact = nv.fluctuations(mlp, x, width=widths)
    assert within(f.variance, f.variance_error, exact.variance)
    assert within(f.mean_shift, f.mean_shift_error, exact.mean_shift)
    assert within(f.cov, f.cov_error + exact.cov_error, exact.cov)
    assert abs(f.w2 - exact.w2) < 5 * f.w2_error < 0.1 * exact.w2
    assert not within(f.variance, f.variance_error, 1.15 * exact.variance)
    assert not within(f.mean_shift, f.mean_shift_error, 1.3 * exact.mean_shift)


@pytest.mark.parametrize(
    "layers",
    [
        [conv, "relu", conv, "relu", Flatten(), dense],
        [conv, "erf", AvgPool(2), conv, Maxout(2), GlobalAvgPool(), dense],
        [dense, Aggregate(RING), "erf", dense, "erf", dense, Aggregate(RING[:2])],
    ],
)
def test_agrees_with_finite_networks(layers):
    net, x = nv.Sequential(layers, positions=6), X[:2]
    f = nv.fluctuations(net, x, width=64, points=4096)
    s = nv.simulate(net, x, width=64, draws=4000, kernels=True, stream=True).kernels
    assert within(s.mean[-1], s.mean_error[-1], f.kernel + f.mean_shift)
    error = np.hypot(s.variance_error[-1], f.variance_error)
    assert within(s.variance[-1], error, f.variance)
    assert not within(s.variance[-1], error, 1.5 * f.variance)


def test_a_variance_that_cancels_may_round_below_zero():
    difference = Aggregate([[0.3, -0.1, -0.2], [1, 0, 0]])
    net = nv.Sequential([dense, "erf", dense, difference, "erf", dense], positions=3)
    x = np.arange(1, 7)[:, None] * np.ones(3)
    variance = nv.fluctuations(net, x, width=10, points=256).variance.diagonal()
    assert variance[::2].max() < 1e-12 < variance[1::2].min()


def test_a_large_tensor_comes_from_the_same_draws():
    net = nv.Sequential([conv, "relu", conv], positions=6)
    f = nv.fluctuations(net, X, width=10, points=256)
    np.testing.assert_allclose(np.einsum("abab->ab", f.cov), f.variance, rtol=1e-9)


def test_without_positions_it_is_exact():
    net, mlp = nv.Sequential([dense, *["relu", dense] * 3]), as_convolution("relu")[1]
    found, exact = (nv.fluctuations(n, X, width=10) for n in (net, mlp))
    assert (found.variance == exact.variance).all()


def test_refusals():
    net = nv.Sequential([conv, "relu", Flatten(), dense], positions=6)
    with pytest.raises(nv.InputError, match="2,048 points"):
        nv.fluctuations(net, np.ones((400, 6)), width=10)
    with pytest.raises(nv.InputError, match=r"expressions .*Sequential"):
        nv.fluctuations(net, X, width=10, points=256).expressions()
