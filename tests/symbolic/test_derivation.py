"""Random members of each family: the derived form against integration, and its certificate."""

import random

import mpmath
import pytest
import sympy

import nngpverify as nv
from nngpverify.model.catalogue import CATALOGUE
from nngpverify.symbolic.certificate import certify

NUMERICAL = {"gelu_tanh", "tanh", "sigmoid", "softplus", "silu", "mish"}
FAMILIES = {
    "rectified": ["{c}*relu(x)^{m}", "{c}*relu(-x)^{m}", "{c}*x^{n}", "{c}*step(x)"],
    "exponential": [
        "{c}*x^{n}*exp(-{a}*x^2)",
        "{c}*x^{n}*exp({b}*x)",
        "{c}*x^{n}*sin({a}*x + {b})",
        "{c}*cos({a}*x)",
        "{c}*exp(-(x - {b})^2)",
    ],
    "erf": ["{c}*x^{n}*erf({a}*x)", "{c}*gelu(x)", "{c}*x^{n}"],
    "shifted": ["{c}*relu(x - {b})", "{c}*clip(x, -{a}, 1)", "{c}*step(x + {a})", "{c}*elu(x)"],
}


def random_formula(family, seed):
    rng = random.Random(seed)

    def term():
        a, b, c = (f"({rng.randint(1, 5)}/{rng.randint(1, 4)})" for _ in range(3))
        sign = rng.choice(["", "-"])
        numbers = {"n": rng.randint(0, 2), "m": rng.randint(1, 4)}
        return rng.choice(FAMILIES[family]).format(a=a, b=f"({sign}{b})", c=c, **numbers)

    return f"x/7 + {term()} - {term()}"


def agree(kernel, point):
    truth = nv.reference(kernel.activation, *point, digits=25, diff=kernel.variables)
    with mpmath.workdps(40):
        return abs(kernel.evalf(*point, digits=30) - truth.value) <= 2 * truth.error + 1e-28 * abs(
            truth.value
        )


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
@pytest.mark.parametrize("family", FAMILIES)
def test_random_formulas_have_closed_forms_that_match_the_integral(family, seed):
    kernel = nv.derive(random_formula(family, seed))
    assert kernel.is_closed_form, kernel.activation.name
    for quantity in kernel, kernel.diff("cov"), kernel.diff("var1"):
        for point in (0.5, 2, -0.75), (3, 0.25, 0.5):
            assert agree(quantity, point), (quantity.activation.name, quantity.name, point)
            precise = float(quantity.evalf(*point, digits=17))
            assert quantity(*point) == pytest.approx(precise, rel=1e-11)


@pytest.mark.parametrize("name", sorted(CATALOGUE.keys() - NUMERICAL))
def test_every_built_in_closed_form_is_certified(name):
    assert nv.derive(name).certificate.proved


@pytest.mark.parametrize("formula", ["leaky_relu(x, a)", "relu(x)^5", "x^2*erf(x)", "x*sin(x)"])
def test_formulas_and_their_derivatives_are_certified(formula):
    kernel = nv.derive(formula)
    assert kernel.certificate.proved
    assert kernel.diff("var1", "cov").certificate.proved


@pytest.mark.parametrize("name", ["relu", "gelu", "sin", "hardtanh"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda t: t * (1 + sympy.Rational(1, 10**40)),
        lambda t: t + nv.cov**3,
        lambda t: t + nv.var1 - nv.var2,
        lambda t: t.xreplace({nv.cov: -nv.cov}),
    ],
)
def test_the_certificate_rejects_a_wrong_form(name, spoil):
    kernel = nv.derive(name)
    assert not certify(kernel.expectation, spoil(kernel.expr)).proved


def test_past_the_budget_the_numerical_kernel_takes_over():
    formula = " + ".join(f"sin({k}*x)/{k * k}" for k in range(1, 25))
    kernel = nv.derive(formula)
    assert not kernel.is_closed_form
    pairs = [(j, k) for j in range(1, 25) for k in range(1, 25)]
    truth = sum(
        mpmath.exp(-(j * j + k * k) / 2) * mpmath.sinh(j * k / 2) / (j * k) ** 2 for j, k in pairs
    )
    assert kernel(1, 1, 0.5) == pytest.approx(float(truth), abs=1e-12)
