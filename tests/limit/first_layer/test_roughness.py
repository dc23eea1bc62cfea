"""Where the series misses a grid or a single term, the reported error still covers the truth."""

import numpy as np
import pytest
from scipy import stats

import nngpverify as nv


@pytest.mark.parametrize(
    ("activation", "features", "lit", "value"),
    [
        ("tanh", 200, 150, 255),
        ("erf", 64, 64, 16),
        ("gaussian", 100, 100, 255),
        ("sin", 100, 100, 15),
        ("sign", 200, 150, 1),
        ("relu", 784, 150, 1),
    ],
)
def test_rademacher_weights_on_a_flat_row(activation, features, lit, value):
    net = nv.MLP(depth=1, activation=activation, weights="rademacher")
    heads = np.arange(lit + 1)
    values = net.activations[0]((2 * heads - lit) * value / features**0.5)
    exact = stats.binom.pmf(heads, lit, 0.5) @ values**2
    found = net.nngp_estimate([value * (np.arange(features) < lit)])
    assert abs(found.value[0, 0] - exact) <= found.error[0, 0] < 0.01


def test_an_unbounded_discrete_law_has_a_grid_too():
    counts = np.arange(400)
    exact = stats.poisson.pmf(counts, 100) @ np.tanh(10 * (counts - 100)) ** 2
    net = nv.MLP(depth=1, activation="tanh", weights=stats.poisson(1))
    found = net.nngp_estimate(np.full((1, 100), 100.0))
    assert abs(found.value[0, 0] - exact) <= found.error[0, 0] < 0.01


def test_large_rows_that_differ_in_one_feature_see_the_law_of_its_weight():
    x = np.full((2, 100), 20.0)
    x[1, 0] = 0
    found = nv.MLP(depth=1, activation="sin", weights="uniform").nngp_estimate(x)
    exact = np.sin(2 * 3**0.5) / (2 * 3**0.5) / 2
    assert abs(found.value[0, 1] - exact) <= found.error[0, 1] < 0.01


def test_a_smooth_activation_at_unit_scale_keeps_the_series():
    net = nv.MLP(depth=1, activation="erf", weights="rademacher")
    assert net.nngp_estimate([1.0 * (np.arange(784) < 150)]).error[0, 0] < 1e-4
