import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from nngpverify import InputError
from nngpverify.model.distributions import as_law
from nngpverify.model.laws import GAUSSIAN, LAWS
from nngpverify.model.layers import dense_layers

TWINS = {
    "gaussian": stats.truncnorm(-40, 40),
    "uniform": stats.uniform(3, 7),
    "rademacher": stats.bernoulli(0.5),
    "laplace": stats.laplace,
    "truncated_normal": stats.truncnorm(-2, 2),
    "exponential": stats.expon(scale=3),
}
OTHERS = [stats.gamma(2), stats.binom(3, 0.2), stats.Uniform(a=1, b=4)]


@pytest.mark.parametrize("name", LAWS)
def test_named_laws_match_their_scipy_twins(name):
    law, twin = as_law(name), as_law(TWINS[name])
    p = np.linspace(0.001, 0.999, 50)
    np.testing.assert_allclose(law.quantile(p), twin.quantile(p), atol=1e-12)
    np.testing.assert_allclose([law.k3, law.k4], [twin.k3, twin.k4], atol=1e-12)


@pytest.mark.parametrize("given", [*LAWS, *OTHERS])
def test_samples_have_the_stated_moments_and_characteristic_function(given):
    law = as_law(given)
    w = law.sample(np.random.default_rng(0), (400, 501)).ravel()
    for power, moment in enumerate([0, 1, law.k3, law.k4 + 3], start=1):
        assert abs(np.mean(w**power) - moment) <= 4.5 * stats.sem(w**power) + 1e-12
    t = np.array([-1.3, 0.0, 0.4, 2.5, 90.0])
    if (stated := law.characteristic(t)) is not None:
        np.testing.assert_allclose(np.exp(1j * np.outer(t, w)).mean(axis=1), stated, atol=0.01)


def test_atoms_are_standardised():
    listed = stats.rv_discrete(values=([-1.5, 0, 4], [0.3, 0.6, 0.1]))
    for given in ("rademacher", stats.binom(3, 0.2), listed, listed(loc=2)):
        values, probabilities = as_law(given).atoms
        moments = [probabilities @ values**power for power in range(3)]
        np.testing.assert_allclose(moments, [1, 0, 1], atol=1e-14)
    assert as_law("uniform").atoms is as_law(stats.poisson(2)).atoms is None


def test_laws_without_all_moments_are_flagged():
    heavy = [stats.t(3), stats.t(5), stats.t(300), stats.cauchy, stats.pareto(30), stats.zipf(9)]
    light = [*TWINS.values(), *OTHERS, stats.lognorm(1), stats.weibull_min(0.5), stats.poisson(2)]
    assert not any(as_law(given).has_all_moments for given in heavy)
    assert all(as_law(given).has_all_moments for given in light)
    assert as_law(stats.t(3)).has_variance
    assert not as_law(stats.cauchy).has_variance


def test_laws_hash_and_pickle_by_value():
    laws = [as_law(given) for given in (*LAWS, stats.t(3), stats.t(4), stats.cauchy, *OTHERS)]
    assert len(set(laws)) == len(laws)
    assert set(pickle.loads(pickle.dumps(laws))) == set(laws)
    assert as_law(stats.norm(1, 2)) == as_law(stats.Normal()) == as_law("Normal") == GAUSSIAN


@pytest.mark.parametrize(
    "bad", ["gausian", None, 3, stats.t, stats.t(-1), stats.norm([0, 1]), stats.bernoulli(1)]
)
def test_bad_laws_are_refused(bad):
    with pytest.raises(InputError, match="biases"):
        dense_layers(1, "relu", 1, 1, "gaussian", bad)


def test_each_layer_has_its_own_laws():
    layers = dense_layers(2, "relu", 1, [1, 1, 0], ["laplace", "gaussian", "gaussian"], "uniform")
    assert [layer.is_gaussian for layer in layers] == [False, False, True]


def test_named_laws_do_not_import_scipy():
    script = (
        "import sys; from nngpverify.model.layers import dense_layers;"
        "dense_layers(1, 'relu', 1, 0, 'truncated_normal'); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
