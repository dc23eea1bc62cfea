"""Mass on a jump or a kink: the limit, the simulation and exact enumeration agree."""

import itertools

import numpy as np
import pytest

import nngpverify as nv


@pytest.mark.parametrize(
    ("activation", "law", "row", "exact"),
    [
        ("sign", "rademacher", [1, 1], 0.5),
        ("sign", "rademacher", [1] * 6, 0.6875),
        ("sign", "rademacher", [6**-0.5] * 6, 0.6875),
        ("sign", "rademacher", [0.1, 0.2, 0.3], 0.75),
        (np.sign, "rademacher", [0.1, 0.2, 0.3], 0.75),
        ("x >= 0", "rademacher", [1, 1], 0.75),
        ("x > 0.3", "rademacher", [0.2, 0.4, 0, 0], 0),
        ("x >= 0.1", "rademacher", [0.3, 0.1, 0, 0], 0.5),
        ("sign", "uniform", [0, 0], 0),
        ("x + sign(x)", "laplace", [0, 0], 0),
        ("x + sign(x)", "laplace", [0] * 100, 0),
        ("x >= 0", "uniform", [0] * 100, 1),
    ],
)
def test_the_activation_has_its_own_value_at_a_jump(activation, law, row, exact):
    net = nv.MLP(depth=1, activation=activation, weights=[law, "gaussian"])
    assert net.nngp([row])[0, 0] == pytest.approx(exact, abs=1e-12)
    drawn = nv.simulate(net, [row], width=1000, draws=40, kernels=True).kernels[:, -1].mean()
    assert drawn == pytest.approx(exact, abs=0.01)


def test_fluctuations_count_ties_that_rounding_hides():
    net = nv.MLP(depth=1, activation="sign", weights=["rademacher", "gaussian"])
    found = nv.fluctuations(net, [[0.1, 0.2, 0.3], [0.1, 0.3, 0.4]], width=10)
    signs = np.sign(np.array(list(itertools.product([-1, 1], repeat=3))) @ [[1, 1], [2, 3], [3, 4]])
    products = np.einsum("pa,pb->pab", signs, signs).reshape(8, 4)
    exact = np.cov(products.T, bias=True) / 10
    np.testing.assert_allclose(found.cov.reshape(4, 4), exact, atol=1e-12)
    np.testing.assert_allclose(found.variance.ravel(), exact.diagonal(), atol=1e-12)


@pytest.mark.parametrize(
    ("activation", "slopes"),
    [
        ("relu", 3 / 8),
        ("max(-x, 0)", 3 / 8),
        ("abs", 6 / 8),
        ("leaky_relu(x, 0.5)", 3 / 8 + 5 / 32),
        (nv.Activation(np.abs, kinks=[0]), 6 / 8),
    ],
)
def test_the_slope_at_a_kink_is_the_smallest_between_its_sides(activation, slopes):
    net, x = nv.MLP(depth=1, activation=activation, weights="rademacher"), [[0.1, 0.2, 0.3]]
    assert (net.ntk(x) - net.nngp(x))[0, 0] == pytest.approx(slopes * 0.14 / 3)


@pytest.mark.parametrize(("row", "ruled_out"), [([1, 1], True), ([1, 2], False)])
def test_gaussian_weights_are_ruled_out_only_where_they_differ(row, ruled_out):
    net = nv.MLP(depth=1, activation="sign", weights="rademacher")
    report = nv.universality(net, [row], claims="first_layer", draws=200)
    (section,) = (s for s in report.sections if s.title == "The first layer")
    assert (section.verdict, section.data["gaussian_ruled_out"]) == ("verified", ruled_out)
    assert ("the same kernel" in section.summary) != ruled_out
