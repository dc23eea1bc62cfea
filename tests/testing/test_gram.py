import time

import numpy as np
import pytest

import nngpverify as nv
from nngpverify.testing import assert_gram, assert_kernel
from nngpverify.testing.matrices import definiteness

NET = nv.MLP(depth=2, activation="relu", weight_var=1.7, bias_var=0.2)


def gram(x, x2=None, *, depth=2, w=1.7, b=0.2, fan_in=True, clip=1.0):
    x2, first = x if x2 is None else x2, w / x.shape[1] if fan_in else w
    k = b + first * x @ x2.T
    p, q = b + first * np.sum(x * x, 1), b + first * np.sum(x2 * x2, 1)
    for _ in range(depth):
        scale = np.sqrt(np.outer(p, q))
        theta = np.arccos(np.clip(k / scale, -clip, clip))
        k = b + w * scale * (np.sin(theta) + (np.pi - theta) * np.cos(theta)) / (2 * np.pi)
        p, q = b + w * p / 2, b + w * q / 2
    return k


def failure(function, net=NET, **options):
    with pytest.raises(AssertionError) as caught:
        assert_gram(net, function, **options)
    assert str(caught.value) == str(caught.value.report)
    return caught.value.report


def test_assert_kernel_raises_unless_verified():
    assert assert_kernel("identity", lambda var1, var2, cov: cov)
    with pytest.raises(AssertionError, match="REFUTED"):
        assert_kernel("identity", "2*cov")
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        assert_kernel("identity", lambda *point: time.sleep(1), timeout=0.05)


def test_right_code_passes_with_each_option():
    assert_gram(NET, gram, cross=True, diag=lambda x: gram(x).diagonal())
    assert_gram(NET, gram, x=np.random.default_rng(0).normal(size=(40, 7)))
    assert_gram(NET, lambda x: 2 * gram(x), scale=2)
    assert_gram(NET, lambda x: gram(x, fan_in=False), fan_in=False)
    assert_gram(NET, lambda x: gram(x, clip=1 - 1e-7), rtol=1e-6)
    assert assert_gram(NET, lambda x: gram(x.astype(np.float32))).settings["dtype"] == "float32"


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: gram(x, fan_in=False), "without the 1/n_0 factor"),
        (lambda x: gram(x, w=1.7**2, b=0.2**2), "used as a standard deviation"),
        (lambda x: gram(x, w=1.7**0.5, b=0.2**0.5), "standard deviation in place of the variance"),
        (lambda x: gram(x, depth=1), "one layer shallower"),
        (lambda x: gram(x, depth=3), "one layer deeper"),
        (lambda x: gram(x, depth=3, fan_in=False), "hidden layers), and without the 1/n_0"),
        (lambda x: gram(x) - 0.2, "no bias in the output layer"),
        (lambda x: 3 * gram(x), "3 times the kernel"),
        (NET.ntk, "neural tangent kernel"),
        (lambda x: gram(x, clip=1 - 1e-5), "biased by up to"),
        (lambda x: gram(x) + np.triu(np.full((len(x),) * 2, 1e-6)), "not symmetric"),
        (nv.MLP(depth=2, activation="erf", weight_var=1.7, bias_var=0.2).nngp, "activation erf"),
        (lambda x: np.minimum(gram(x), 30), "gram(x)[12, 12]"),
        (lambda x: gram(x)[0], "shape (13,)"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_fault_is_named(function, words):
    report = failure(function)
    assert report.verdict == "refuted"
    assert words in report.summary


def test_no_convention_is_named_that_does_not_fit():
    assert "It matches" not in failure(lambda x: gram(x, w=1.9)).summary


def test_the_default_inputs_shrink_to_where_the_kernel_exists():
    net = nv.MLP(depth=1, activation="exp(x^2)", weight_var=0.1)
    assert_gram(net, net.nngp)


def test_nan_at_a_zero_input():
    net = nv.MLP(depth=2, activation="relu", weight_var=1.7)
    assert "wrong at a zero input" in failure(lambda x: gram(x, b=0.0), net).summary


def test_cross_and_diag_can_fail_alone():
    assert "cross(" in failure(gram, cross=lambda x, x2: gram(x2, x).reshape(len(x), -1)).summary
    assert "diag(x)" in failure(gram, diag=lambda x: np.ones(len(x))).summary


def test_an_indefinite_matrix_is_told_from_rounding():
    net, x = nv.MLP(depth=1, activation="identity"), [[1.0], [1.0]]
    assert "indefinite" in failure(lambda _: [[1, 1.239], [1.239, 1]], net, x=x).summary
    report = assert_gram(net, lambda _: [[1, 1 + 2e-16], [1 + 2e-16, 1]], x=x)
    assert "which is rounding" in report.summary


def test_a_large_row_does_not_hide_a_negative_eigenvalue():
    matrix = np.array([[1e20, 0, 0], [0, 1, 1.001], [0, 1.001, 1]])
    assert definiteness(matrix, 1e-15).verdict == "refuted"


def test_a_non_gaussian_first_layer_changes_the_kernel():
    net = nv.MLP(depth=2, activation="relu", weight_var=1.7, weights="rademacher")
    x = np.random.default_rng(0).normal(size=(5, 2))
    assert_gram(net, net.nngp, x=x)
    assert "with Gaussian weights" in failure(lambda x: gram(x, b=0.0), net, x=x).summary


def test_a_time_out_does_not_pass():
    assert failure(lambda x: time.sleep(1), timeout=0.05).verdict == "inconclusive"


@pytest.mark.parametrize("options", [{"x": [1.0, 2.0]}, {"rtol": 0}, {"scale": -1}, {"cross": 3}])
def test_bad_input_is_refused(options):
    with pytest.raises(nv.InputError):
        assert_gram(NET, gram, **options)
