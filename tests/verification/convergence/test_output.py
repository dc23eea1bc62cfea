import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import nngpverify as nv

UNIT = [[0.5**0.5]]
FOUR = np.random.default_rng(0).standard_normal((4, 6))


def relu(depth, **settings):
    return nv.MLP(**{"depth": depth, "activation": "relu", "weight_var": 2.0, **settings})


def values(estimates):
    return np.array([estimate.value for estimate in estimates])


@pytest.mark.parametrize(
    ("net", "tolerance"),
    [
        (relu(1), 0.03),
        (relu(3), 0.03),
        (nv.MLP(depth=1, activation="tanh", weight_var=2.0, bias_var=0.1), 0.05),
        (nv.MLP(depth=3, activation="tanh", weight_var=2.0, bias_var=0.1), 0.05),
    ],
)
def test_one_input_converges_as_one_over_n_with_the_predicted_constant(net, tolerance):
    c = nv.convergence(net, UNIT, [64, 256, 1024, 4096], draws=1000)
    assert c.verdict == "verified"
    assert not c.degenerate
    assert c.lower == c.upper
    assert c.rate.value == pytest.approx(-1, abs=0.05)
    assert c.lower[-1].value == pytest.approx(c.predicted[-1], rel=tolerance)
    assert c.required_width == nv.required_width(net, UNIT)


@pytest.mark.parametrize("p", [1, 1.5, 2, 4])
def test_the_distance_is_the_exact_one(exact, p):
    (found,) = nv.convergence(relu(2), UNIT, [64], p=p).lower
    assert abs(found.value - exact(2, 64, p)) < 4 * found.error < 0.1 * found.value


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "p"), [(1, 2), (3, 2), (3, 1)])
def test_intervals_cover_the_exact_distances_and_their_slope(exact, depth, p):
    widths = [64, 256, 1024]
    truth = [exact(depth, n, p) for n in widths]
    truth.append(np.polyfit(np.log(widths), np.log(truth), 1)[0])
    covered = np.zeros(4)
    for seed in range(200):
        c = nv.convergence(relu(depth), UNIT, widths, p=p, seed=seed, draws=1000)
        low, high = np.transpose([estimate.interval() for estimate in (*c.lower, c.rate)])
        covered += (low <= truth) & (truth <= high)
    print(f"depth {depth}, p = {p}: coverage {covered / 200}")
    assert ((covered >= 180) & (covered <= 198)).all()


@pytest.mark.parametrize(("x", "n_out"), [(FOUR, 1), (FOUR[:2], 3)])
def test_the_prediction_lies_between_bounds_that_both_fall_as_one_over_n(x, n_out):
    c = nv.convergence(relu(2, bias_var=0.1), x, n_out=n_out, draws=2000)
    assert c.verdict == "verified"
    assert (values(c.lower) < c.predicted).all()
    assert (c.predicted < values(c.upper)).all()
    assert (c.rate.value, c.upper_rate.value) == pytest.approx((-1, -1), abs=0.1)
    assert all(word in str(c) for word in ("lower bound", "upper bound", "prediction"))


def test_the_bounds_enclose_a_known_distance(exact):
    # A copied input lengthens the one axis by sqrt(2). Talagrand loses sqrt(4) on a quartic term.
    c = nv.convergence(relu(1), UNIT * 2, [256, 1024])
    truth = 2**0.5 * np.array([exact(1, 256), exact(1, 1024)])
    np.testing.assert_allclose(values(c.lower), truth, rtol=0.1)
    np.testing.assert_allclose(values(c.upper), 2 * truth, rtol=0.1)
    assert c.degenerate
    assert "rows 0 and 1" in str(c)
    assert "c/sqrt(n)" in c.summary


def test_a_lower_bound_alone_verifies_nothing():
    c = nv.convergence(relu(1), FOUR[:2], [64, 256], p=3, draws=1000)
    assert c.verdict == "inconclusive"
    assert c.upper_rate.value == pytest.approx(-0.5, abs=0.1)
    assert np.isnan(c.predicted).all()
    assert "p <= 2" in c.summary


@pytest.mark.parametrize(
    "other",
    [relu(2, weight_var=2.1), relu(2, weights=["gaussian", "gaussian", "exponential"])],
)
def test_a_network_that_converges_too_slowly_is_refuted(other):
    assert nv.convergence(relu(2), UNIT, simulated=other, draws=400).verdict == "refuted"


def test_control_variates_do_not_confirm_a_wrong_kernel(monkeypatch):
    from nngpverify.verification.convergence import controls, study

    kernels, entries = study.layer_kernels, controls.entry_values
    monkeypatch.setattr(study, "layer_kernels", lambda *a: kernels(*a) * [[[1]], [[1.03]]])
    monkeypatch.setattr(controls, "entry_values", lambda *a: 1.03 * entries(*a))
    assert nv.convergence(relu(1), UNIT).verdict == "refuted"


def test_narrow_layers_are_no_refutation():
    c = nv.convergence(relu(12), UNIT, [8, 16, 32], draws=2000)
    assert c.rate.value > -0.75 or math.isnan(c.rate.value)
    assert c.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("net", "p"),
    [(relu(1, activation="max(x - 5, 0)", bias_var=0.01), 2), (relu(2), 100)],
    ids=["a rare event", "a far tail"],
)
def test_a_distance_hidden_by_noise_is_said_and_not_fitted(net, p):
    c = nv.convergence(net, UNIT, [64, 256], p=p, draws=500)
    assert c.verdict == "inconclusive"
    assert not any(c.resolved)
    assert math.isnan(c.rate.value)
    assert "Noise hides" in c.summary
    assert json.loads(c.to_json())["rate"]["value"] == "nan"


def test_an_output_that_is_gaussian_at_every_width():
    c = nv.convergence(relu(2, activation="sign"), UNIT, [8, 32], draws=100)
    assert c.verdict == "verified"
    assert values(c.lower).max() < 1e-9


@pytest.mark.parametrize(
    "weights", [["gaussian", "exponential"], ["gaussian", "exponential", "exponential"]]
)
def test_skewed_weights_converge_as_one_over_root_n(weights):
    c = nv.convergence(relu(len(weights) - 1, weights=weights), UNIT, [64, 128, 256], draws=400)
    assert c.rate.value == pytest.approx(-0.5, abs=0.1)
    assert c.rate.value - 10 * c.rate.error > -1
    assert c.lower[-1].value == pytest.approx(c.predicted[-1], rel=0.15)
    assert "exponential weights" in c.summary


@pytest.mark.parametrize("law", ["uniform", "rademacher", stats.triang(0.5)])
def test_symmetric_output_weights_change_the_constant(law):
    c = nv.convergence(relu(1, weights=["gaussian", law]), UNIT, [256], draws=400)
    assert c.lower[0].value == pytest.approx(c.predicted[0], rel=0.06)
    assert 256 * c.lower[0].value < 1.25  # Gaussian weights give 1.50


@pytest.mark.parametrize(
    ("net", "x", "step"),
    [
        (relu(1, activation="step", weights=["gaussian", "rademacher"]), UNIT, 1),
        (relu(1, weights="rademacher"), [[1.0, 0.5]], 0.5),
    ],
)
def test_an_output_on_a_grid_is_not_taken_for_a_smooth_one(net, x, step):
    c = nv.convergence(net, x, [64, 256], draws=100)
    assert c.verdict == "inconclusive"
    assert "on a grid" in c.summary
    assert c.lower[0].error > step * (2 / 64 / 12) ** 0.5  # the distance that the grid alone makes
    assert np.isnan(c.predicted).all()


def test_unequal_widths_and_any_executor_give_the_same_report():
    widths = [[128, 256], [32, 64]]
    c = nv.convergence(relu(2), UNIT, widths, draws=200)
    assert c.widths == pytest.approx((128 / 3, 512 / 3))
    assert c.predicted[0] == pytest.approx(nv.fluctuations(relu(2), UNIT, width=[32, 64]).w2)
    with ThreadPoolExecutor(3) as pool:
        assert nv.convergence(relu(2), UNIT, widths, draws=200, executor=pool).lower == c.lower


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (relu(1), {"p": 0.5}, "from 1 to 100"),
        (relu(1), {"widths": []}, "list such as"),
        (relu(1), {"widths": 64}, "list such as"),
        (relu(1), {"widths": [64, 0]}, "at least 1"),
        (relu(1), {"draws": 5}, "at least 100"),
        (relu(1), {"x": np.ones((33, 2))}, "32 inputs"),
        (relu(1), {"x": [[0.0]]}, "variance is 0"),
        (relu(0), {}, "depth 0"),
        (relu(1, weights=["gaussian", stats.t(5)]), {}, r"t\(5\)"),
        (relu(1, bias_var=1, biases=["gaussian", "uniform"]), {}, "uniform biases"),
        (relu(1, weights=["gaussian", stats.poisson(2)]), {}, r"poisson\(2\)"),
    ],
)
def test_bad_input(net, options, message):
    with pytest.raises(nv.InputError, match=message):
        nv.convergence(net, **{"x": UNIT, **options})
