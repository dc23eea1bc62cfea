import numpy as np
import pytest

import nngpverify as nv

X = np.array([[1.0, 0.5], [0.3, -1.5]])
NET = nv.MLP(depth=2, activation="erf", weight_var=2.0, bias_var=0.1)
OPTIONS = {"widths": [32, 512], "draws": 4000}


@pytest.mark.parametrize(
    "h", [{"of": "relu"}, {"of": lambda z: np.tanh(z.max(axis=1)), "vector": True}]
)
def test_the_empirical_kernel_is_gaussian_with_the_predicted_covariance(h):
    report = nv.convergence(NET, X, **h, **OPTIONS)
    assert report.verdict == "verified"


def test_a_wrong_mean_is_refuted():
    other = nv.MLP(depth=2, activation="erf", weight_var=2.1, bias_var=0.1)
    assert nv.convergence(NET, X, of="relu", simulated=other, **OPTIONS).verdict == "refuted"


def test_a_covariance_without_the_earlier_layers_is_refuted(monkeypatch):
    from nngpverify.limit.fluctuations import network

    monkeypatch.setattr(
        network.Fluctuations, "cov", property(lambda f: f.variance[..., None, None] / 4)
    )
    net = nv.MLP(depth=4, activation="identity")  # each of four layers adds a quarter
    assert nv.convergence(net, [[1.0]], of="identity", **OPTIONS).verdict == "refuted"


def test_a_variance_that_is_a_fifth_off_is_not_verified(monkeypatch):
    from nngpverify.limit.fluctuations import network

    assert nv.convergence(NET, X[:1], [512], of="erf", draws=4000)
    monkeypatch.setattr(
        network.Fluctuations, "cov", property(lambda f: f.variance[..., None, None] / 1.2)
    )
    report = nv.convergence(NET, X[:1], [512], of="erf", draws=4000)
    assert report.verdict == "inconclusive"
    assert "variance is off" in report.summary


def test_few_draws_and_narrow_layers_are_inconclusive():
    assert nv.convergence(NET, X, [32, 512], of="relu", draws=100).verdict == "inconclusive"
    assert nv.convergence(NET, X, [2, 4], of="relu", draws=4000).verdict == "inconclusive"


def test_a_kernel_that_is_not_random_is_refused():
    with pytest.raises(nv.InputError, match="not random"):
        nv.convergence(NET, X[:1], of="sign")
