import json
from functools import cache, partial

import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.stats import chi2, norm

import nngpverify as nv
from nngpverify.verification.convergence import controls

NET = nv.MLP(depth=2, activation="relu", weight_var=2.0, bias_var=0.1)
X, Y, TEST = [[1.0, 0.5, -0.5], [-0.3, 1.0, 0.8]], [1.0, -0.5], [[0.6, -1.0, 1.0]]
study = partial(nv.posterior_convergence, noise_var=0.5, widths=[64, 256], draws=2000)


@cache
def usual():
    return study(NET, X, Y, TEST, widths=[64, 256, 1024])


def test_the_posteriors_meet_at_the_rate_one_over_n():
    report = usual()
    assert report
    assert not report.degenerate
    assert abs(report.rate.value + 1) + 3 * report.rate.error < 0.15
    assert json.loads(report.to_json())["rate"]["value"] == report.rate.value


def test_lemma_5_1_bounds_the_distance_at_the_same_rate():
    report = usual()
    assert all(d.value < b.value for d, b in zip(report.distance, report.bound, strict=True))
    assert report.bound[0].value / report.bound[2].value == pytest.approx(16, rel=0.3)


def one_point(width, noise=0.5, y=1.5):
    """A linear layer on one input, trained and tested there: S is chi-squared over the width."""
    s, f = np.linspace(1e-3, 5, 2000)[:, None], np.linspace(-5, 6, 1500)
    weights = chi2.pdf(s * width, width) * norm.pdf(y, 0, np.sqrt(s + noise))

    def cdf(s):
        return norm.cdf(f, y * s / (s + noise), np.sqrt(s * noise / (s + noise)))

    return trapezoid(np.abs((weights * cdf(s)).sum(axis=0) / weights.sum() - cdf(1.0)), f)


def linear(**options):
    return study(nv.MLP(depth=1, activation="identity"), [[1.0]], [1.5], [[1.0]], **options)


def test_the_distance_and_the_bound_against_quadrature():
    report = linear(widths=[16, 256])
    for width, distance in zip(report.widths, report.distance, strict=True):
        assert abs(distance.value - one_point(width)) < 4 * distance.error < 0.2 * distance.value
    # Both priors lie on the diagonal of the plane, where W_2 is sqrt(2) times that on a line.
    w2, evidence = 2**0.5 * 6**0.5 / 4 / 256, np.exp(-(1.5**2) / 3) / 3**0.5
    lemma = (1 + 2**0.5 * (1 + 1 / evidence) / (np.e / 2) ** 0.5) * w2 / evidence
    assert lemma < report.bound[1].value < 2.5 * lemma


def test_degeneracy_is_judged_on_training_and_test_inputs_together():
    report = study(NET, X, Y, X[:1])
    assert report.degenerate
    assert "c/sqrt(n)" in report.summary
    assert "rows 0 and 2" in str(report.sections[0].summary)


def test_several_test_outputs_are_measured_one_at_a_time():
    assert (
        "bound on all together falls as n^(-0." in study(NET, X[:1], [1.0], [X[1], *TEST]).summary
    )
    assert "all together" not in usual().summary


def test_a_wrong_limit_is_not_verified():
    class Wrong(nv.MLP):
        def nngp(self, *arguments, **options):
            return 1.1 * super().nngp(*arguments, **options)

    report = study(Wrong(**NET.settings()), X, Y, TEST)
    assert report.verdict == "inconclusive"
    assert report.rate.value > -0.6


def test_the_controls_do_not_hide_a_wrong_kernel(monkeypatch):
    right = controls.entry_values
    monkeypatch.setattr(controls, "entry_values", lambda *arguments: 1.05 * right(*arguments))
    assert "contradict" in study(NET, X, Y, TEST).summary


@pytest.mark.parametrize(
    ("net", "y", "reason"),
    [
        (NET, [300.0, -300.0], "weights collapsed"),
        (nv.MLP(depth=1, activation="step"), Y, "outside Corollary 5.3"),
        (nv.MLP(depth=1, activation="relu", weight_var=[1, 0], bias_var=1), Y, "equal to rounding"),
    ],
)
def test_inconclusive_with_a_reason(net, y, reason):
    report = study(net, X, y, TEST)
    assert report.verdict == "inconclusive"
    assert reason in report.summary
    assert "<html" in report.to_html()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"widths": [64]}, "two widths"),
        ({"noise_var": 0}, "bounded likelihood"),
        ({"x_test": TEST * 40}, "limited to 32"),
        ({"net": nv.MLP(depth=1, activation="relu", weights="uniform")}, "uniform weights"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(nv.InputError, match=message):
        study(**{"net": NET, "x_train": X, "y_train": Y, "x_test": TEST} | change)


@pytest.mark.slow
def test_the_distances_errors_are_calibrated():
    exact, reports = (
        [one_point(16), one_point(64)],
        [linear(widths=[16, 64], seed=s) for s in range(100)],
    )
    scores = [
        (d.value - w) / d.error for r in reports for d, w in zip(r.distance, exact, strict=True)
    ]
    print(f"mean score {np.mean(scores):.2f}, covered {np.mean(np.abs(scores) < 1.96):.3f}")
    assert np.mean(np.abs(scores) < 1.96) > 0.9
