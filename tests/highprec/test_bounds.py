"""The bounds that make an enclosure rigorous."""

from types import SimpleNamespace

import pytest
import sympy
from flint import acb, arb, ctx

import nngpverify as nv
from nngpverify.highprec.balls import ANALYTIC, REAL, exclusive_arb
from nngpverify.highprec.branches import pieces_are_proved
from nngpverify.highprec.curve import formula_curve
from nngpverify.model.catalogue import CATALOGUE
from nngpverify.model.evaluate import evaluator
from nngpverify.model.pieces import Pieces

FORMULAS = [
    *("x/sqrt(1 + x^2)", "log(cosh(x))", "asinh(x)", "atan(x)^2", "2^x", "exp(x^2/80 - 3*x)"),
    *("exp(-abs(x)^3)", "x^9*erfc(x)", "sin(x^2)", "x*log(abs(x))", "x/(1 - exp(-x))"),
    *("exp(abs(x)^1.5)", "log(1 + x^2)", "x*tanh(x + 0.044715*x^3)", "exp(-(x - 30)^2)"),
]


@pytest.mark.parametrize("formula", [*CATALOGUE, *FORMULAS])
def test_the_majorant_bounds_the_function(formula):
    with exclusive_arb():
        ctx.prec = 128
        curve = formula_curve(nv.Activation(formula).pieces, rigorous=True)
        points = [sign * arb(1.3) ** n for n in range(-50, 50) for sign in (-1, 1)]
        for variance in (1e-6, 1, 10):
            constant, rate, linear = curve.majorant(arb(variance))
            assert constant.is_finite()
            assert 4 * rate * variance < 1
            for span in curve.spans:
                for y in (y for y in points if span.low < y < span.high):
                    assert (
                        span.at(y).abs_lower() <= constant * (rate * y * y + linear * abs(y)).exp()
                    )


@pytest.mark.parametrize(
    ("formula", "singular"),
    [
        *(("sqrt(x)", -2), ("log(x)", -2), ("x^(1/3)", -2), ("atan(x)", 2j), ("asinh(x)", -2j)),
        *(("asin(x)", 2), ("acos(x)", -2), ("atanh(x)", 2), ("acosh(x + 2)", -2)),
        *(("tanh(x)", 1.57j), ("sigmoid(x)", 3.14j), ("softplus(x)", 3.14j)),
    ],
)
def test_a_box_on_a_cut_or_pole_has_no_bound(formula, singular):
    expr, box = nv.Activation(formula).expr, acb(arb(0, 0.1), arb(0, 0.1))
    with exclusive_arb():
        analytic = evaluator(expr, [nv.x], ANALYTIC)
        assert not analytic(box + acb(singular)).is_finite()
        assert analytic(box + 0.5).is_finite()
        assert analytic(acb(0.5)).overlaps(acb(evaluator(expr, [nv.x], REAL)(arb(0.5))))


@pytest.mark.parametrize(
    "formula",
    [
        *CATALOGUE,
        "max(tanh(x), x/2)",
        "max(x, tanh(x))",
        "max(abs(x), 1)",
        "max(x^2, 2)",
        "abs(exp(x) - 2)",
    ],
)
def test_pieces_are_proved(formula):
    assert pieces_are_proved(nv.Activation(formula))


def test_wrong_pieces_are_not_proved():
    wrong = SimpleNamespace(expr=sympy.Max(nv.x, 0), pieces=Pieces((sympy.S.One,), (0, nv.x)))
    assert not pieces_are_proved.__wrapped__(wrong)


def test_a_bump_that_the_search_misses_gets_no_wrong_bound():
    bump = "max(exp(-10^12*(x - 0.123)^2) + exp(-x^2)/4 - 1/2, 0)"
    with pytest.raises(nv.InputError, match="could not be proved"):
        nv.enclose(bump, 1, 1, 1)


def test_kinks_found_by_search():
    estimate = nv.enclose("max(tanh(x), x/2) + min(tanh(x), x/2)/2", 1, 1, 0, 20, diff="cov")
    slope = 0.75 * (nv.enclose("tanh", 1, 1, 0, diff="cov").value ** 0.5 + 0.5)
    assert abs(estimate.value - slope**2) < 1e-14
