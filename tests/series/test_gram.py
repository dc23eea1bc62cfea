"""Tiles of one layer, against closed forms and against quadrature of single entries."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nngpverify.model.activation import Activation, as_activation
from nngpverify.model.errors import AccuracyError, InputError
from nngpverify.model.expectation import kernel_of
from nngpverify.model.points import float_points
from nngpverify.series.gram import SeriesLayer
from nngpverify.series.pointwise import expectation_values

ALL = slice(None)


def geometry(variances, spread):
    """rho and 1 - |rho| for rows in a plane, at angles within `spread` of a line."""
    rng = np.random.default_rng(0)
    angles, signs = spread * rng.random(len(variances)), rng.choice([-1, 1], len(variances))
    gap = 2 * np.sin((angles[:, None] - angles) / 2) ** 2
    return np.outer(signs, signs) * (1 - gap), gap


def relu_layer(variances, rho, gap):
    sine = np.sqrt(gap * (2 - gap))
    slope = np.arctan2(sine, -rho) / (2 * np.pi)
    return np.sqrt(np.outer(variances, variances)) * (sine / (2 * np.pi) + rho * slope), slope


def erf_layer(variances, rho, gap):
    product = np.outer(variances, variances)
    root = np.sqrt(1 + 2 * (variances[:, None] + variances) + 4 * product * gap * (2 - gap))
    return 2 / np.pi * np.arctan2(2 * rho * np.sqrt(product), root), 4 / np.pi / root


def worst(found, expected):
    scale = np.sqrt(expected.diagonal())
    return (np.abs(found - expected) / np.outer(scale, scale)).max()


@pytest.mark.parametrize(("jit", "keep"), [(False, True), (True, True), (True, False)])
@pytest.mark.parametrize("spread", [1.5, 1e-2, 1e-7, 0])
@pytest.mark.parametrize(
    ("activation", "closed_form", "low", "high"),
    [
        ("erf", erf_layer, 1e-8, 3),
        ("erf", erf_layer, 70, 250),
        (Activation(lambda x: np.maximum(x, 0), kinks=[0]), relu_layer, 1.1, 3.9),
    ],
)
def test_tiles_match_closed_forms(activation, closed_form, low, high, spread, jit, keep):
    variances = np.geomspace(low, high, 61)
    rho, gap = geometry(variances, spread)
    layer = SeriesLayer(as_activation(activation), variances, True, jit=jit, keep=keep)
    cuts = (slice(0, 24), slice(24, 61))
    tiles = [[layer.tile(r, c, rho[r, c].copy(), gap[r, c].copy()) for c in cuts] for r in cuts]
    moments = (layer.second_moment, layer.slope_moment)
    for k, expected in enumerate(closed_form(variances, rho, gap)):
        found = np.block([[tile[k] for tile in row] for row in tiles])
        assert worst(found, expected) < 1e-13
        assert np.array_equal(found.diagonal(), moments[k])


def test_the_comparison_can_fail():
    variances = np.linspace(1, 2, 9)
    rho, gap = geometry(variances, 1.5)
    layer = SeriesLayer(as_activation("erf(1.000000000002*x)"), variances, False)
    assert worst(layer.tile(ALL, ALL, rho, gap)[0], erf_layer(variances, rho, gap)[0]) > 1e-13


@pytest.mark.parametrize("name", ["softplus", "hardtanh", "step", "x/(1 + abs(x))"])
def test_tiles_match_single_entries(name):
    """Variances as in a deep ordered network, and one row of zeros."""
    activation = as_activation(name)
    variances = np.append(0, 1.3 + 1e-3 * np.arange(30))
    rho = geometry(variances, 0.1)[0]
    tiles = SeriesLayer(activation, variances, True).tile(ALL, ALL, rho, 1 - np.abs(rho))
    for i, j in [(0, 0), (0, 3), (7, 0), (1, 30), (12, 5), (20, 21)]:
        a, b = variances[[i, j]]
        point = float_points(a, b, rho[i, j] * np.sqrt(a * b))
        for tile, names in zip(tiles, [(), ("cov",)], strict=True):
            expected = expectation_values(kernel_of(activation).diff(*names), *point)[0]
            assert tile[i, j] == pytest.approx(expected, rel=1e-11 if names else 0, abs=1e-13)


def test_moments_of_a_jump_and_of_zero_variance():
    layer = SeriesLayer(as_activation("step"), np.array([0.0, 2.0]), True)
    assert layer.second_moment == pytest.approx([0, 0.5], abs=1e-15)
    assert layer.slope_moment.tolist() == [np.inf, np.inf]
    assert SeriesLayer(as_activation("sigmoid"), np.zeros(1), False).second_moment == 0.25


def test_threads_and_copies_give_the_same_bits():
    variances = np.linspace(0.5, 3, 40)
    rho, gap = geometry(variances, 0.5)
    layer = SeriesLayer(as_activation("max(tanh(x), 0)"), variances, False, jit=True)
    with ThreadPoolExecutor(3) as pool:
        tiles = list(pool.map(lambda _: layer.tile(ALL, ALL, rho, gap)[0], range(3)))
    expected = pickle.loads(pickle.dumps(layer)).tile(ALL, ALL, rho, gap)[0]
    assert all(np.array_equal(tile, expected) for tile in tiles)


def test_refusals():
    with pytest.raises(InputError, match="diverges"):
        SeriesLayer(as_activation("exp(x^2)"), np.array([0.1, 0.3]), False)
    with pytest.raises(AccuracyError, match="kink"):
        SeriesLayer(as_activation(lambda x: np.abs(x - 0.3)), np.linspace(1, 2, 500), True)


def test_small_layers_do_not_import_numba():
    script = """
import sys
import numpy as np
from nngpverify.model.activation import Activation
from nngpverify.series.gram import SeriesLayer
layer = SeriesLayer(Activation(np.tanh), np.ones(2), False, jit=False)
layer.tile(slice(0, 2), slice(0, 2), np.eye(2), 1 - np.eye(2))
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
