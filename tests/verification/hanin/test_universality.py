"""Each of Hanin's claims holds for a right network, and fails for a wrong one."""

import json

import numpy as np
import pytest
from scipy import stats

import nngpverify as nv
from nngpverify.model.laws import Law
from nngpverify.verification.hanin.universality import CLAIMS

X = [[1.0, 0.0], [0.0, 1.0]]


def relu(depth=2, **settings):
    return nv.MLP(depth=depth, **{"activation": "relu", "weight_var": 2.0, **settings})


def claim(name, net, x=X, **options):
    report = nv.universality(net, x, claims=name, **{"draws": 500, **options})
    return report.sections[-1]


class SharedScale(Law):
    """Uncorrelated weights of variance 1 that are not independent: a network shares one scale."""

    def sample(self, rng, shape):
        return rng.standard_normal(shape) * rng.choice([0.2, 1.4], (shape[0], 1, 1))


def test_every_claim_holds_and_has_a_plot():
    report = nv.universality(relu(weights=["rademacher", "gaussian", "rademacher"]), X)
    hypotheses, *claims, critical = report.sections
    assert [section.verdict for section in claims] == ["verified"] * len(CLAIMS)
    assert (hypotheses.data["outside"], critical.data["phase"]) == ([], "critical")
    assert report
    assert len(report.plot().axes) == 10
    assert json.loads(report.to_json())["settings"]["seed"] == 0


def test_the_first_layer_is_not_universal():
    true = claim("first_layer", relu(weights="uniform"))
    assert (true.verdict, true.data["gaussian_ruled_out"]) == ("verified", True)
    assert claim("first_layer", relu(), simulated=relu(weights="uniform")).verdict == "refuted"


def test_later_layers_are_universal():
    gaussian = relu(1, weights=["rademacher", "gaussian"])
    skewed = relu(1, weights=["rademacher", "exponential"])
    assert (
        claim("later_layers", gaussian, simulated=skewed, draws=300, widths=[64, 256, 1024]).verdict
        == "verified"
    )
    wrong = relu(1, weights=["rademacher", "gaussian"], weight_var=[2.0, 2.6])
    assert claim("later_layers", gaussian, simulated=wrong).verdict == "refuted"


def test_non_gaussian_output_biases_destroy_the_gaussian_limit():
    net = relu(1, bias_var=[0.0, 3.0], biases=["gaussian", "rademacher"])
    report = nv.universality(net, X, claims=["later_layers", "biases"], draws=400)
    assert [section.verdict for section in report.sections] == [
        "inconclusive",
        "refuted",
        "verified",
    ]
    assert "not Gaussian" in report.sections[0].summary
    assert claim("biases", relu(1), simulated=relu(1, weight_var=3.0)).verdict == "refuted"


def test_a_zero_row_has_its_bias_alone():
    assert claim("biases", relu(1), [[0.0, 0.0]], draws=100).verdict == "verified"


def test_a_collective_observable_of_a_users_function():
    def both_positive(z):
        return (z > 0).all(axis=1)

    section = claim(
        "observables",
        relu(weights=["rademacher", "gaussian", "gaussian"]),
        observable=both_positive,
    )
    assert section.verdict == "verified"
    assert section.data["limit"][0] == pytest.approx(1 / 3, abs=section.data["limit_error"][0])
    first = claim("observables", relu(weights="uniform"), observable="x^4", layer=1)
    assert (first.verdict, first.data["limit"]) == ("verified", pytest.approx([1.8, 1.8]))
    wrong = claim(
        "observables", relu(), observable="x^4", layer=1, simulated=relu(weights="uniform")
    )
    assert wrong.verdict == "refuted"


def test_an_observable_that_keeps_its_variance_fails():
    shared = relu(1, weights=[SharedScale("shared"), "gaussian"])
    section = claim("observables", relu(1), observable="x^2", simulated=shared, draws=2000)
    assert section.verdict == "refuted"


def test_outputs_become_independent_as_the_variance_of_s_predicts():
    section = claim("independence", relu(1), draws=2000, widths=[8, 32, 128])
    assert section.verdict == "verified"
    assert section.data["correlation_of_squares"] == pytest.approx(
        [2.5 / n for n in (8, 32, 128)], rel=0.25
    )
    shared = relu(1, weights=["gaussian", SharedScale("shared")])
    assert (
        claim("independence", relu(1), simulated=shared, widths=[16, 64, 256]).verdict == "refuted"
    )


def test_tightness():
    circle = np.c_[np.cos(np.arange(13) / 12), np.sin(np.arange(13) / 12)]
    assert claim("tightness", relu(1), grid=circle).verdict == "verified"
    assert claim("tightness", relu(1), simulated=relu(1, weight_var=3.0)).verdict == "refuted"
    rough = claim("tightness", relu(1, activation="step"))
    assert rough.verdict == "inconclusive"
    assert "may be unbounded" in rough.summary


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weights": stats.t(5)}, "t(5) lacks some moments"),
        ({"weights": stats.cauchy()}, "cauchy() lacks a variance"),
        ({"biases": "uniform", "bias_var": 1.0}, "hidden layer 2"),
        ({"activation": "step"}, "jumps"),
    ],
)
def test_networks_outside_the_theorem_are_flagged(settings, cause):
    report = nv.universality(relu(**settings), X, claims="first_layer", draws=200)
    assert report.verdict == "inconclusive"
    assert cause in report.summary


@pytest.mark.parametrize(
    ("net", "options"),
    [
        (relu(30), {"widths": [4, 8, 16]}),  # the output dies out
        (relu(1, activation="max(x - 6, 0)"), {}),  # no neuron ever fires
        (relu(1, weights=["gaussian", stats.bernoulli(1e-4)]), {"widths": [4, 8, 16]}),
        (relu(1), {"draws": 5}),
    ],
)
def test_a_true_claim_that_the_draws_cannot_show_is_inconclusive(net, options):
    report = nv.universality(net, X, **{"draws": 100, "widths": [16, 64, 256], **options})
    assert "refuted" not in [section.verdict for section in report.sections]
    assert report.verdict == "inconclusive"


def test_verify_tests_the_first_layer_and_names_a_limit_that_is_not_gaussian():
    report = nv.verify(relu(1, weights="rademacher"), X)
    assert report
    assert "The first layer" in [section.title for section in report.sections]
    biased = nv.verify(relu(1, bias_var=1.0, biases=["gaussian", "rademacher"]), X)
    assert biased.verdict == "inconclusive"
    assert "not Gaussian" in biased.summary


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"claims": "tight"}, "claims must be among"),
        ({"widths": [8, 64]}, "three or more widths"),
        ({"layer": 3}, "layer is limited to 2"),
        ({"grid": [[1.0]]}, "grid has 1 columns"),
        ({"observable": np.sum, "claims": "observables"}, "maps shape"),
        ({"observable": lambda z: z * np.nan, "claims": "observables"}, "gave nan"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(nv.InputError, match=message):
        nv.universality(relu(), X, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "net", [relu(), relu(1, activation="tanh", weights="laplace", bias_var=0.1)]
)
def test_true_claims_are_verified_whatever_the_seed(net):
    verdicts = [nv.universality(net, X, seed=seed).verdict for seed in range(4)]
    assert verdicts == ["verified"] * 4
