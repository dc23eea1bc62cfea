"""Ill-conditioned systems against 50 digits: a right answer, or a cure that works."""

import itertools
import re

import mpmath
import numpy as np
import pytest
from scipy.special import erf

import nngpverify as nv
from nngpverify.layers import Conv, Dense

mp = mpmath.mp.clone()
mp.dps = 50


def relu_kernel(a, b, c):
    root = mp.sqrt(a * b)
    theta = mp.acos(max(min(c / root, 1), -1))
    return root * (mp.sin(theta) + (mp.pi - theta) * mp.cos(theta)) / (2 * mp.pi)


def erf_kernel(a, b, c):
    return 2 / mp.pi * mp.asin(2 * c / mp.sqrt((1 + 2 * a) * (1 + 2 * b)))


KERNELS = {"relu": relu_kernel, "erf": erf_kernel, "erf by series": erf_kernel}


def network(name, depth, weight_var=2.25):
    activation = nv.Activation(lambda z: erf(z)) if name == "erf by series" else name
    return nv.MLP(depth=depth, activation=activation, weight_var=weight_var, bias_var=0.0025)


def exact_gram(name, depth, x, cw=2.25):
    rows = [[mp.mpf(v) for v in row] for row in x.tolist()]
    k = [[0.0025 + cw * mp.fdot(a, b) / len(a) for b in rows[: i + 1]] for i, a in enumerate(rows)]
    for _ in range(depth):
        k = [
            [0.0025 + cw * KERNELS[name](row[-1], k[j][j], c) for j, c in enumerate(row)]
            for row in k
        ]
    return k


def exact_posterior(gram, y, noise):
    """Cholesky's method on the lower triangle, stopped after the training rows."""
    size, factor = len(y), []
    for i, row in enumerate([*gram, [mp.mpf(v) for v in y]]):
        factor.append(new := [])
        for j in range(min(i, size)):
            new.append((row[j] - mp.fdot(new, factor[j][:j])) / factor[j][j])
        if i < size:
            new.append(mp.sqrt(row[i] + noise - mp.fdot(new, new)))
    tests, white = factor[size:-1], factor[-1]
    mean = [mp.fdot(v, white) for v in tests]
    variance = [row[-1] - mp.fdot(v, v) for row, v in zip(gram[size:], tests, strict=True)]
    volume = sum(mp.log(mp.sqrt(2 * mp.pi) * row[-1]) for row in factor[:size])
    evidence = -mp.fdot(white, white) / 2 - volume
    return np.array(mean, float), np.array(variance, float), float(evidence)


def cured(net, x, y, test, noise):
    try:
        return nv.posterior(net, x, y, test, noise_var=noise), noise
    except nv.InputError as error:
        message = str(error)
    assert "ill-conditioned" in message
    cure = float(re.search(r"noise_var=(\S+) cures it", message)[1])
    assert cure > noise
    return nv.posterior(net, x, y, test, noise_var=cure), cure


def errors_over_estimates(name, depth, x, y, test, noises, cw=2.25):
    net, gram = network(name, depth, cw), exact_gram(name, depth, np.vstack([x, test]), cw)
    prior, ratios = net.nngp(test, diagonal=True), []
    for noise in noises:
        p, noise = cured(net, x, y, test, noise)
        mean, variance, evidence = exact_posterior(gram, y, noise)
        assert (np.abs(p.mean - mean) <= 1e-6 * np.maximum(np.abs(y).max(), np.abs(mean))).all()
        assert (np.abs(p.variance - variance) <= 1e-6 * prior).all()
        assert (p.variance >= 0).all()
        assert (p.cov.diagonal() >= 0).all()
        assert np.isfinite(p.sample(2)).all()
        ratios.append(
            [
                np.max(np.abs(p.mean - mean) / p.mean_error),
                np.max(np.abs(p.variance - variance) / p.variance_error),
                abs(p.log_marginal_likelihood - evidence) / p.log_marginal_likelihood_error,
            ]
        )
    return np.max(ratios, axis=0)


def test_a_hundred_even_points_on_a_line_with_no_noise():
    x = np.linspace(-10 * np.pi, 10 * np.pi, 100)[:, None]
    test = np.array([[-40.0], [0.1], [x[70, 0]], [20.0]])
    assert errors_over_estimates("relu", 2, x, np.sin(x[:, 0]), test, [0.0]).max() < 1


@pytest.mark.parametrize("name", ["erf", "erf by series"])
def test_close_inputs_leave_no_negative_variance(name):
    x = np.array([[1.0], [1.0001]])
    test = np.array([[1.0], [1.00005], [1.0001], [2.0]])
    for train in (x[:1], x):
        y = np.sin(train[:, 0])
        assert errors_over_estimates(name, 5, train, y, test, [0.0, 1e-12]).max() < 1


def test_duplicate_rows_are_named_and_cured():
    x, y = np.array([[1.0, 2], [0, 1], [1, 2]]), np.array([1.0, 0, 2])
    with pytest.raises(nv.InputError, match=r"Rows 0 and 2 of x_train .* are equal"):
        nv.posterior(network("relu", 2), x, y, x, noise_var=0)
    assert errors_over_estimates("relu", 2, x, y, x + 0.5, [0.0, 1e-15, 1e-6]).max() < 1


def test_the_refusal_is_needed_and_no_noise_is_added():
    x = np.linspace(0, 1, 15)[:, None]
    y, test, net = np.cos(40 * x[:, 0]), np.array([[1.5]]), network("erf", 1)
    with pytest.raises(nv.InputError, match="ill-conditioned"):
        nv.posterior(net, x, y, test, noise_var=1e-14)
    plain = net.nngp(test, x) @ np.linalg.solve(net.nngp(x) + 1e-14 * np.eye(15), y)
    mean = exact_posterior(exact_gram("erf", 1, np.vstack([x, test])), y, 1e-14)[0]
    assert abs(plain - mean) > 1e-5 * abs(mean)

    p = nv.posterior(net, x[::4], y[::4], x[::4], noise_var=0)
    assert np.allclose(p.mean, y[::4], rtol=0, atol=1e-9)
    assert p.variance.max() < 1e-14


def test_a_chaotic_network_is_charged_for_close_inputs_only():
    far = np.random.default_rng(0).standard_normal((6, 3))
    close, y = np.vstack([far[:3], far[:3] + 1e-6]), np.arange(6.0)
    assert errors_over_estimates("erf", 30, close, y, far + 1e-7, [0.0], cw=6).max() < 1
    assert errors_over_estimates("erf", 30, far, y, far, [0.0], cw=6).max() < 1
    assert nv.posterior(network("erf", 30, 6), far, y, far, noise_var=0).mean_error.max() < 1e-10


@pytest.mark.parametrize("apart", [1.0, 1e-3, 1e-5, 1e-7, 1e-9])
def test_close_signals_through_a_jump_are_right_or_refused(apart):
    """A window over the whole signal is a dense layer, whose kernel resolves any angle."""
    first, dense = Conv(3, padding="valid", bias_var=0.1), Dense(1, 0.1)
    net = nv.Sequential([first, "step", dense, "step", dense], positions=3)
    centres, steps = np.random.default_rng(0).standard_normal((2, 4, 3))
    data = np.vstack([centres, centres + apart * steps]), np.arange(8.0), centres + apart / 3
    exact = nv.posterior(nv.MLP(depth=2, activation="step", bias_var=0.1), *data, noise_var=1e-6)
    if apart < 1e-3:
        with pytest.raises(nv.InputError, match=r"jumps|ill-conditioned"):
            nv.posterior(net, *data, noise_var=1e-6)
    else:
        p = nv.posterior(net, *data, noise_var=1e-6)
        assert (np.abs(p.mean - exact.mean) < p.mean_error + exact.mean_error).all()


@pytest.mark.slow
def test_the_error_estimates_exceed_the_errors():
    rng, worst = np.random.default_rng(0), {}
    line, cloud = np.linspace(-3, 3, 20)[:, None], rng.standard_normal((20, 3))
    pairs = np.vstack([cloud[:10], cloud[:10] + 1e-5 * cloud[10:]])
    uneven = cloud * 10 ** rng.uniform(-2, 1, (20, 1))
    for name, depth, x in itertools.product(KERNELS, [1, 20], [line, cloud, pairs, uneven]):
        test = np.vstack([x[:2], x[2:4] + 1e-3, 2 * rng.standard_normal((4, x.shape[1]))])
        for y, noises in [(np.sin(x[:, 0]), [0.0, 1e-4]), (rng.standard_normal(20), [0.0])]:
            ratios = errors_over_estimates(name, depth, x, y, test, noises)
            worst[name, depth] = np.maximum(worst.get((name, depth), 0), ratios)
    print(*(f"{key}: {ratios.round(2)}" for key, ratios in worst.items()), sep="\n")
    assert np.max(list(worst.values())) < 1
