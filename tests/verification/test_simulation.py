from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import nngpverify as nv
from nngpverify.report.data import Plot
from nngpverify.verification import simulation, simulation_expansion
from nngpverify.verification.simulation import simulation_section
from nngpverify.verification.simulation_plan import width_advice

X = np.array([[1.0, 0.5, -1.0], [0.3, -2.0, 0.1]])
AWKWARD = np.array([X[0], X[0], -X[0], 0 * X[0]])
QUICK = {"widths": [16, 128], "draws": 300}


def mlp(activation="relu", depth=2, weight_var=2.0, **options):
    return nv.MLP(depth=depth, activation=activation, weight_var=weight_var, **options)


def test_the_defaults_verify_relu():
    steps = []
    section = simulation_section(mlp(), X, progress=lambda _, done: steps.append(done))
    assert (section.verdict, section.evidence) == ("verified", "statistical")
    assert sum(isinstance(block, Plot) for block in section.blocks) == 2
    assert steps == sorted(steps)
    assert steps[-1] == 1


@pytest.mark.parametrize(
    ("weight_var", "named"),
    [([2.02, 2, 2], "S^1 is"), ([2, 1.98, 2], "mean of S^2"), ([2, 2, 2.02], "mean of S^3")],
)
def test_one_weight_variance_off_by_a_percent_is_refuted(weight_var, named):
    section = simulation_section(mlp(), X[:1], simulated=mlp(weight_var=weight_var))
    assert section.verdict == "refuted"
    assert named in section.summary


def test_a_gross_error_is_refuted():
    assert simulation_section(mlp(), X, simulated=mlp("exp(x/9)"), **QUICK).verdict == "refuted"


def test_a_wrong_variance_with_the_right_mean_is_refuted(monkeypatch):
    sampler = simulation.Sampler
    monkeypatch.setattr(simulation, "Sampler", lambda net, x, n: sampler(net, x, 2 * n))
    section = simulation_section(mlp(), X, widths=[256], draws=1000)
    assert section.verdict == "refuted"
    assert "the variance of" in section.summary


def test_a_wrong_nngp_is_refuted(monkeypatch):
    right = nv.MLP.nngp
    monkeypatch.setattr(nv.MLP, "nngp", lambda net, x: 1.0001 * right(net, x))
    assert simulation_section(mlp(), X, **QUICK).verdict == "refuted"


def test_a_wrong_delta_method_is_not_verified(monkeypatch):
    right = simulation_expansion.layer_moments
    monkeypatch.setattr(
        simulation_expansion,
        "layer_moments",
        lambda *given: [replace(m, variance=1.5 * m.variance) for m in right(*given)],
    )
    assert simulation_section(mlp(), X[:1]).verdict == "inconclusive"


def test_too_few_draws_are_inconclusive_and_the_advice_works():
    section = simulation_section(mlp(), X[:1], widths=[512], draws=1)
    needed = section.data["draws_needed"]
    assert section.verdict == "inconclusive"
    assert f"{needed:,} draws would do" in section.summary
    assert simulation_section(mlp(), X[:1], widths=[512], draws=needed).verdict == "verified"


@pytest.mark.parametrize("activation", ["relu", "step", "sign", "erf"])
@pytest.mark.parametrize("x", [AWKWARD, np.array([[1.0], [3.0], [-0.7]])])
def test_degenerate_inputs_are_not_refuted(activation, x):
    section = simulation_section(mlp(activation, depth=3), x, **QUICK)
    assert section.verdict != "refuted"
    assert "not yet" not in section.summary
    assert section.data["largest_score"] < section.data["threshold"]


def test_many_rows_are_cut_to_a_stated_few():
    x = np.random.default_rng(0).normal(size=(500, 3))
    x[7], x[9] = 10, 0
    section = simulation_section(mlp(), x, **QUICK)
    assert {7, 9} < set(section.data["rows"])
    assert "of 500" in section.blocks[0]


def test_other_laws_say_what_is_not_tested():
    net = mlp(weights=["gaussian", "uniform", "uniform"])
    section = simulation_section(net, X)
    assert section.verdict == "verified"
    assert "Not tested, as they do not hold for uniform" in section.summary
    wrong = mlp(weight_var=[2, 2, 3], weights=["gaussian", "uniform", "uniform"])
    assert simulation_section(net, X, simulated=wrong).verdict == "refuted"
    heavy = simulation_section(mlp(weights=stats.t(5)), X)
    assert (heavy.verdict, "t(5)" in heavy.summary) == ("inconclusive", True)


@pytest.mark.parametrize("options", [{"widths": []}, {"widths": [0]}, {"draws": 0}, {"seed": 0.5}])
def test_bad_options_are_refused(options):
    with pytest.raises(nv.InputError, match=next(iter(options)).rstrip("s")):
        simulation_section(mlp(), X, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("net", "widths", "draws"),
    [
        (mlp(depth=3), [16, 128], 200),
        (mlp(depth=3), [4], 5000),  # the bias is many standard errors
        (mlp("step", depth=3), [16, 128], 200),
        (mlp("x^3", weight_var=0.5), [8, 64], 200),  # heavy tails
        (mlp(weights=["gaussian", "exponential", "gaussian"]), [4, 16], 2000),
    ],
)
def test_false_refutations_over_200_seeds(net, widths, draws):
    runs = [simulation_section(net, X, widths=widths, draws=draws, seed=s) for s in range(200)]
    refuted = sum(run.verdict == "refuted" for run in runs)
    print(f"{refuted} refuted; largest score {max(run.data['largest_score'] for run in runs):.1f}")
    assert refuted <= 2


@pytest.mark.slow
@pytest.mark.parametrize(("activation", "depth"), [("relu", 3), ("erf", 5)])
def test_the_defaults_refute_a_percent_in_any_one_layer(activation, depth):
    net = mlp(activation, depth, bias_var=0.1)
    for layer in range(depth + 1):
        variances = [2 + 0.02 * (-1) ** layer * (layer == other) for other in range(depth + 1)]
        wrong = mlp(activation, depth, variances, bias_var=0.1)
        assert simulation_section(net, X, seed=layer, simulated=wrong).verdict == "refuted"


def test_no_width_is_advised_that_cannot_be_simulated():
    assert width_advice(32_768) == "try width 33000."
    for needed in (1.2e11, float("inf"), float("nan")):
        assert "smaller weight_var" in width_advice(needed)


def test_a_variance_that_underflows_is_not_simulated():
    section = simulation_section(nv.MLP(depth=3, activation="relu(x - 3)"), [[1.0, 0.5]])
    assert section.verdict == "inconclusive"
    assert "outside 1e-70" in section.summary
