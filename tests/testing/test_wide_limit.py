import os
from functools import partial

import numpy as np
import pytest
from scipy import stats

import nngpverify as nv
from nngpverify.testing import assert_wide_limit, wide_limit

X = np.array([[1.0, -0.5, 0.3], [0.2, 0.9, -1.1], [-0.4, 0.1, 0.2]])
NET = nv.MLP(depth=1, activation="relu", weight_var=2.0, bias_var=0.1)


def draw(x, width, seed, *, w=2.0, b=0.1, n_out=16):
    rng = np.random.default_rng(seed)
    for size in (width, n_out):
        weights = rng.normal(size=(x.shape[1], size)) * np.sqrt(w / x.shape[1])
        z = x @ weights + np.sqrt(b) * rng.normal(size=size)
        x = np.maximum(z, 0)
    return z


def outcome(net, x, function, **options):
    try:
        return assert_wide_limit(net, x, function, **options)
    except AssertionError as error:
        return error.report


def test_a_right_network_passes_the_same_way_each_time():
    report = assert_wide_limit(NET, X, draw)
    assert report.evidence == "statistical"
    assert report.to_dict() == assert_wide_limit(NET, X, draw).to_dict()


def test_duplicate_and_zero_inputs_pass():
    net = nv.MLP(depth=1, activation="relu", weight_var=2.0)
    assert_wide_limit(net, [X[0], X[0], 0 * X[0], 2 * X[0]], partial(draw, b=0.0))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (partial(draw, w=4.0, b=0.01), "used as a standard deviation"),
        (partial(draw, b=0.0), "with no biases"),
        (partial(draw, w=2.3), "The variance"),
        (lambda x, width, seed: draw(x, width, seed) + 0.1, "The mean"),
        (lambda x, width, seed: draw(x, 8, seed), "wrong tails"),
        (lambda x, width, seed: draw(x, width, 0), "same outputs"),
        (lambda x, width, seed: draw(x, width, seed) * np.nan, "NaN"),
        (lambda x, width, seed: draw(x, width, seed).T, "shape (16, 3)"),
        (lambda x, width, seed: [][seed], "IndexError"),
    ],
)
def test_a_bug_is_caught(function, words):
    report = outcome(NET, X, function)
    assert report.verdict == "refuted"
    assert words in report.summary


def test_right_variances_are_not_enough():
    sd = np.sqrt(NET.nngp(X).diagonal())[:, None]

    def independent(x, width, seed):
        return sd * np.random.default_rng(seed).normal(size=(3, 16))

    def two_valued(x, width, seed):
        return sd[:1] * np.sign(draw(x, width, seed))

    def copies(x, width, seed):
        return draw(x, width, seed, n_out=8).repeat(2, axis=1)

    assert "Different outputs" in outcome(NET, X, copies).summary
    assert "principal axis" in outcome(NET, X, independent).summary
    assert "wrong shape" in outcome(NET, X[:1], two_valued).summary


@pytest.mark.parametrize("draws", [2, 40])
def test_too_few_draws_do_not_pass(draws):
    assert outcome(NET, X, partial(draw, n_out=1), draws=draws).verdict == "inconclusive"


def simulated(net, n_out, seed):
    """The simulator's own networks, served one at a time: the same law, and far quicker."""
    count = max(wide_limit.OUTPUTS // n_out, 600)
    pool = iter(nv.simulate(net, X, width=128, draws=count, n_out=n_out, seed=10**6 + seed).outputs)
    return lambda x, width, seed: next(pool)


RIGHT = [
    (nv.MLP(depth=3, activation="relu", weight_var=2.0, bias_var=0.1), 1),
    (nv.MLP(depth=6, activation="relu", weight_var=2.0), 16),
    (nv.MLP(depth=2, activation="erf", weight_var=2.25, bias_var=0.01), 4),
    (nv.MLP(depth=2, activation="step", weight_var=1.0), 10),
    (NET, 64),
]


@pytest.mark.slow
def test_the_false_alarm_rate(monkeypatch):
    """At a lax level, a few runs show whether the tests are calibrated."""
    level, runs = float(os.environ.get("ALARM_LEVEL", 0.2)), int(os.environ.get("ALARM_RUNS", 15))
    monkeypatch.setattr(wide_limit, "FALSE_ALARM", level)
    monkeypatch.setattr(wide_limit, "_conventions", lambda *_: ())
    verdicts = [
        outcome(net, X, simulated(net, n_out, seed), seed=seed).verdict
        for net, n_out in RIGHT
        for seed in range(runs)
    ]
    alarms = len(verdicts) - verdicts.count("verified")
    print(f"{alarms} false alarms in {len(verdicts)} runs at a nominal rate of {level}")
    assert stats.binomtest(alarms, len(verdicts), level, "greater").pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    "bug", [{"weight_var": 4.0}, {"bias_var": 0.01}, {"bias_var": 0.0}, {"weight_var": 2.2}]
)
def test_the_power(bug, monkeypatch):
    monkeypatch.setattr(wide_limit, "_conventions", lambda *_: ())
    net, n_out = RIGHT[0]
    wrong = nv.MLP(**{**net.settings(), **bug})
    reports = [outcome(net, X, simulated(wrong, n_out, seed), seed=seed) for seed in range(5)]
    assert [report.verdict for report in reports] == ["refuted"] * 5
