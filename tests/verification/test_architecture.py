import numpy as np
import pytest

import nngpverify as nv
from nngpverify.layers import Aggregate, AvgPool, Conv, Dense, Flatten, GlobalAvgPool, Maxout
from nngpverify.verification.architecture import gram_section
from nngpverify.verification.architecture_simulation import simulation_section

X = np.array([[0.0, 0.0, 1.0, -2.0], [0.5, 1.0, -1.0, 0.3]])
QUICK = {"widths": [256], "draws": 200}


@pytest.fixture(autouse=True)
def _short_delta_method(monkeypatch):
    monkeypatch.setattr("nngpverify.limit.generalised.fluctuations._MOST_DRAWS", 1024)


def network(s="erf", first=2.0, second=2.0, padding="same", top=GlobalAvgPool):
    hidden = [Conv(3, weight_var=v, bias_var=0.1, padding=padding) for v in (first, second)]
    return nv.Sequential([hidden[0], s, hidden[1], s, top(), Dense(2, 0.1)], positions=4)


def simulated(net, drawn=None, **options):
    return simulation_section(net, X, [0, 1], simulated=drawn, **options)


def test_verify():
    report = nv.verify(network(), X[..., None])
    assert report.verdict == "verified"
    assert [s.verdict for s in report.sections[-2:]] == ["verified"] * 2
    assert report.to_dict()["settings"]["positions"] == [4]


def test_verify_with_a_vector_activation_and_default_inputs():
    ring = Aggregate(np.eye(3) - np.roll(np.eye(3), 1, axis=0))  # it cancels the bias
    assert nv.verify(nv.Sequential([Dense(1, 0.1), Maxout(2), Dense(1, 0.1), ring], positions=3))


@pytest.mark.parametrize(
    ("wrong", "blamed"),
    [
        (network(first=2.001), "S^1"),
        (network(second=2.2), "S^2"),
        (network(padding="circular"), "S^1"),
        (network("tanh"), "mean of S^"),
    ],
)
def test_a_wrong_network_is_refuted(wrong, blamed):
    section = simulated(network(), wrong, **QUICK)
    assert section.verdict == "refuted"
    assert blamed in section.summary


def test_one_percent_does_not_pass():
    assert simulated(network(), network(second=2.02), widths=[512]).verdict != "verified"


def test_too_few_draws_are_inconclusive():
    section = simulated(network("relu"), **QUICK)
    assert section.verdict == "inconclusive"
    assert "would do" in section.summary


@pytest.mark.parametrize("s", ["erf", Maxout(2)])
@pytest.mark.parametrize("bias_var", [0.0, 1e4])
def test_an_input_without_variance_is_not_refuted(s, bias_var):
    net = nv.Sequential([Conv(3), s, Flatten(), Dense(1, bias_var)], positions=4)
    assert simulation_section(net, X * [[0], [1]], [0, 1], **QUICK).data["largest_score"] < 3


def test_a_large_bias_hides_no_error_in_a_sampled_kernel():
    right, wrong = (nv.Sequential([Dense(), Maxout(2), Dense(v, 1000)]) for v in (1, 1.1))
    assert simulated(right, wrong, **QUICK).verdict == "refuted"


def test_blank_inputs_verify_nothing():
    net = nv.Sequential([Conv(3), "erf", Flatten(), Dense()], positions=4)
    section = simulation_section(net, 0 * X, [0, 1], **QUICK)
    assert section.verdict == "inconclusive"
    assert "not random" in section.summary


def test_a_wrong_gram_matrix_is_refuted(monkeypatch):
    net = network("step", top=Flatten)
    assert gram_section(net, X, [0, 1]).verdict == "verified"
    wrong = network("step", second=2 + 1e-8, top=Flatten).nngp(X)
    monkeypatch.setattr(nv.Sequential, "nngp", lambda *_: wrong)
    assert gram_section(net, X, [0, 1]).verdict == "refuted"


@pytest.mark.parametrize(
    "call",
    [
        lambda net: nv.convergence(net, X, widths=[8, 16, 32]),
        lambda net: nv.degeneracy(net, X),
        lambda net: nv.universality(net, X),
    ],
)
def test_tools_for_an_mlp_refuse(call):
    with pytest.raises(nv.InputError, match="Sequential"):
        call(network())


@pytest.mark.slow
@pytest.mark.parametrize(("s", "width"), [("relu", 4), ("step", 16), ("x^3", 8), (Maxout(2), 16)])
def test_right_networks_are_never_refuted(s, width):
    net = nv.Sequential([Conv(3), s, AvgPool(2), Conv(2), s, Flatten(), Dense()], positions=4)
    sections = [simulated(net, widths=[width], draws=300, seed=seed) for seed in range(20)]
    print(s, "largest score", max(section.data["largest_score"] for section in sections))
    assert all(section.verdict != "refuted" for section in sections)
