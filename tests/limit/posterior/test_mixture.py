import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pytest
from scipy.stats import norm

import nngpverify as nv
from nngpverify.layers import Conv, Dense, Flatten

NET = nv.MLP(depth=2, activation="relu", weight_var=2.0, bias_var=0.1)
X, TEST = np.array([[1.0, 0.5], [-0.4, 1.2]]), np.array([[0.8, -1.0], [1.5, 1.0]])
Y = np.array([[1.2, -0.3], [-0.5, 0.8]])
posterior = partial(nv.posterior, NET, X, x_test=TEST, noise_var=0.5)


@cache
def literal_outputs(width=3, draws=400_000):
    """Networks with weight matrices, by nothing from the package: (draws, inputs, 2)."""
    rng, h = np.random.default_rng(0), np.vstack([X, TEST])
    for size in (width, width, 2):
        weights = rng.normal(0, (2.0 / h.shape[-1]) ** 0.5, (draws, h.shape[-1], size))
        z = h @ weights + rng.normal(0, 0.1**0.5, (draws, 1, size))
        h = np.maximum(z, 0)
    return z


def brute_force(likelihoods):
    """The weighted mean, variance and log evidence, each with its standard error."""
    shares, f = likelihoods / likelihoods.sum(), literal_outputs()[:, 2:]

    def average(values):
        mean = np.tensordot(shares, values, 1)
        return mean, np.sqrt(np.tensordot(shares**2, (values - mean) ** 2, 1))

    evidence = np.log(likelihoods.mean()), np.linalg.norm(shares)
    return average(f), average((f - average(f)[0]) ** 2), evidence


def largest_score(p, expected):
    names = ["mean", "variance", "log_marginal_likelihood"]
    return max(
        np.max(np.abs(getattr(p, name) - value) / np.hypot(getattr(p, f"{name}_error"), error))
        for name, (value, error) in zip(names, expected, strict=True)
    )


def test_it_is_the_brute_force_weighting_of_literal_networks():
    likelihoods = norm.pdf(Y, literal_outputs()[:, :2], 0.5**0.5).prod(axis=(1, 2))
    p, expected = posterior(Y, width=3, draws=40_000), brute_force(likelihoods)
    assert p.verdict == "estimated"
    assert largest_score(p, expected) < 4
    assert largest_score(posterior(Y, width=5), expected) > 6  # it tells widths apart
    cov = np.cov(literal_outputs()[:, 2:].reshape(-1, 4).T, aweights=likelihoods)
    assert np.allclose(p.cov.reshape(4, 4), cov, atol=0.03)
    samples = p.sample(40_000).reshape(-1, 4)
    assert np.allclose(samples.mean(axis=0), p.mean.ravel(), atol=0.025)
    assert np.allclose(np.cov(samples.T), p.cov.reshape(4, 4), atol=0.05)


def test_another_likelihood_against_literal_networks():
    def laplace(f, y):
        return np.exp(-np.abs(f - y).sum(axis=(-2, -1)))

    p = posterior(Y, width=3, noise_var=0, likelihood=laplace, draws=40_000)
    assert largest_score(p, brute_force(laplace(literal_outputs()[:, :2], Y))) < 4
    assert p.cov.shape == (2, 2, 2, 2)
    assert p.sample(3).shape == (3, 2, 2)


def test_a_likelihood_in_the_limit_acts_after_the_noise():
    def gaussian(f, y):
        return np.exp(-np.square(f - y).sum() / 0.4) / (0.4 * np.pi)

    p, exact = posterior(Y[:, 0], noise_var=0.3, likelihood=gaussian), posterior(Y[:, 0])
    expected = [(exact.mean, 0), (exact.variance, 0), (exact.log_marginal_likelihood, 0)]
    assert largest_score(p, expected) < 4


def test_a_wide_convolutional_network_is_near_its_limit():
    net = nv.Sequential([Conv(3, weight_var=2), "relu", Flatten(), Dense()], positions=4)
    x = np.random.default_rng(0).standard_normal((4, 4, 2))
    on_signals = partial(nv.posterior, net, x[:2], Y[:, 0], x[2:], noise_var=0.5)
    p, limit = on_signals(width=256, draws=500), on_signals()
    assert np.allclose(p.mean, limit.mean, atol=0.01)
    assert np.allclose(p.variance, limit.variance, atol=0.02)


def test_a_seed_gives_one_answer_on_any_executor():
    run = partial(posterior, Y, width=[8, 4], draws=1000)
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(run(executor=pool).mean, run().mean)
    assert not np.array_equal(run(seed=1).mean, run().mean)


@pytest.mark.parametrize("options", [{}, {"likelihood": lambda f, y: 0.0}])
def test_collapsed_weights_give_advice_and_no_number(options):
    p = posterior(100 * Y, width=128, **options)
    assert p.verdict == "inconclusive"
    assert p.effective_sample_size < 3
    assert p.draws < 10_000  # it gave up early
    for name in ("mean", "mean_error", "variance", "cov", "log_marginal_likelihood"):
        with pytest.raises(nv.InputError, match=r"inconclusive.*fewer training inputs"):
            getattr(p, name)
    with pytest.raises(nv.InputError, match="inconclusive"):
        p.sample(1)


def test_the_advised_draws_are_enough():
    advised = re.search(r"draws=(\d+)", posterior(2 * Y, width=3, draws=500).summary)[1]
    assert posterior(2 * Y, width=3, draws=int(advised)).verdict == "estimated"


def test_singular_draws_are_refused_with_a_noise_that_cures_them():
    with pytest.raises(nv.InputError, match="ill-conditioned") as refused:
        posterior(Y[:, 0], width=2, noise_var=0)
    cure = float(re.search(r"noise_var=(\S+) cures", str(refused.value))[1])
    assert np.isfinite(posterior(Y[:, 0], width=2, noise_var=cure).mean).all()


def test_other_weight_laws_are_refused_by_name():
    net = nv.MLP(depth=2, activation="relu", weights=["gaussian", "uniform", "gaussian"])
    with pytest.raises(nv.InputError, match="layer 2 has uniform weights"):
        nv.posterior(net, X, Y, TEST, noise_var=0.5, width=8)


@pytest.mark.parametrize("likelihood", [lambda f, y: -1.0, lambda f, y: np.nan, np.add, "laplace"])
def test_bad_likelihoods(likelihood):
    with pytest.raises(nv.InputError, match="likelihood"):
        posterior(Y, likelihood=likelihood)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "width", "draws"), [(1, 32, 1000), (1, 3, 1000), (3, 4, 7000)])
def test_standard_errors_are_calibrated(scale, width, draws):
    truth = posterior(scale * Y, width=width, draws=1_000_000, seed=1000)
    runs = [posterior(scale * Y, width=width, draws=draws, seed=seed) for seed in range(300)]
    runs = [p for p in runs if p.verdict == "estimated"]
    covered = [
        np.mean(
            [abs(getattr(p, q) - getattr(truth, q)) < 1.96 * getattr(p, f"{q}_error") for p in runs]
        )
        for q in ("mean", "variance", "log_marginal_likelihood")
    ]
    print(
        width, len(runs), np.median([p.effective_sample_size for p in runs]), np.round(covered, 3)
    )
    assert 0.9 < min(covered) <= max(covered) < 0.99
