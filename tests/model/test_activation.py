import math
import pickle

import numpy as np
import pytest
import sympy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nngpverify as nv
from nngpverify.model.catalogue import CATALOGUE

X = np.array([-7.0, -1.5, -0.25, 0.0, 0.5, 2.0, 9.0])
SIGMOID = 1 / (1 + np.exp(-X))
SOFTPLUS = np.log1p(np.exp(X))
ERF = np.vectorize(math.erf)
VALUES = {
    "identity": X,
    "relu": np.maximum(X, 0),
    "leaky_relu": np.maximum(X, X / 100),
    "abs": np.abs(X),
    "step": X > 0,
    "sign": np.sign(X),
    "erf": ERF(X),
    "gelu": X * np.vectorize(math.erfc)(-X / 2**0.5) / 2,
    "sin": np.sin(X),
    "cos": np.cos(X),
    "exp": np.exp(X),
    "gaussian": np.exp(-X * X),
    "hardtanh": np.clip(X, -1, 1),
    "relu6": np.clip(X, 0, 6),
    "elu": np.where(X > 0, X, np.expm1(X)),
    "selu": 1.0507009873554805 * np.where(X > 0, X, 1.6732632423543772 * np.expm1(X)),
    "gelu_tanh": X / (1 + np.exp(-((8 / np.pi) ** 0.5) * (X + 0.044715 * X**3))),
    "tanh": np.tanh(X),
    "sigmoid": SIGMOID,
    "softplus": SOFTPLUS,
    "silu": X * SIGMOID,
    "mish": X * np.tanh(SOFTPLUS),
}


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_name_is_the_usual_function(name):
    assert nv.Activation(name)(X) == pytest.approx(VALUES[name] * 1.0, rel=1e-13, abs=1e-15)
    assert CATALOGUE[name].is_analytic == (not nv.Activation(name).pieces.breaks)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("ReLU", "max(x, 0)"),
        ("torch.nn.functional.relu(x)^2", "np.maximum(x, 0)**2"),
        ("exp(-0.8*x^2)", "exp(-4/5*x**2)"),
        ("torch.clamp(x, min=-1, max=1)", "hardtanh"),
        ("np.where(x > 0, x, np.expm1(x))", "x if x > 0 else exp(x) - 1"),
        ("F.leaky_relu(x, negative_slope=0.2)", "leaky_relu(x, 1/5)"),
        (" x\N{SUPERSCRIPT TWO} \N{MINUS SIGN} 2\N{MIDDLE DOT}x\n", "x^2 - 2*x"),
        ("-x^2", "-(x^2)"),
        ("np.clip(x, 0, None)", "relu"),
        ("F.hardtanh(x, -2, 3)", "clip(x, -2, 3)"),
        ("np.logaddexp(0, x)", "softplus"),
        ("jax.nn.gelu(x)", "gelu_tanh"),
        ("jax.nn.gelu", "gelu_tanh"),
        ("jax.nn.gelu(x, approximate=False)", "torch.nn.functional.gelu(x)"),
        ("F.gelu(x, approximate='tanh')", "gelu_tanh"),
    ],
)
def test_formulas_as_people_type_them(typed, plain):
    assert nv.Activation(typed).expr == nv.Activation(plain).expr


def test_a_sympy_expression_in_the_users_own_x():
    assert nv.derive(sympy.erf(sympy.Symbol("x"))).expr == nv.derive("erf").expr


@pytest.mark.parametrize(
    ("formula", "kinks"),
    [("tanh", ()), ("relu6", (0, 6)), ("abs(x^2 - 4)", (-2, 2)), ("max(x, 2*x - 1)", (1,))],
)
def test_kinks_come_from_the_formula(formula, kinks):
    assert nv.Activation(formula).kinks == kinks


@pytest.mark.parametrize(
    ("formula", "hanin", "trevisan"),
    [
        ("relu", True, True),
        ("mish", True, True),
        ("relu(x)^2", True, False),
        ("step", False, False),
        ("exp", False, False),
    ],
)
def test_the_papers_hypotheses(formula, hanin, trevisan):
    found = nv.Activation(formula).hypotheses
    assert (found.hanin, found.trevisan) == (hanin, trevisan)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rellu", "Did you mean 'relu'"),
        ("2 + a", "x"),
        ("", "Cannot read"),
        ("2x", "every product"),
        ("1/x", "diverge"),
        ("log(x)", "real"),
        ("x.real", "dot"),
        ("[x]", "List"),
        ("'x'", "not a real number"),
        ("__import__('os')", "name"),
        ("(lambda: x)()", "Lambda"),
        ("x + 9**9**9", "too large"),
        ("x**100000", "too large"),
        ("((x^100)^100)^100", "limit"),
        ("x + 1e99999", "limit"),
        ("(" * 4000 + "x" + ")" * 4000, "nested"),
        ("(" * 10_000 + "x" + ")" * 10_000, "limit"),
        ("mish(" * 40 + "x" + ")" * 40, "parts"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_formulas_are_refused_with_the_cause(text, cause):
    with pytest.raises(nv.InputError, match=cause):
        nv.derive(text)


def test_a_divergent_expectation_is_never_a_number():
    kernel = nv.derive("exp(x^2)")
    assert kernel(0.2, 0.2, 0.2) == pytest.approx(5**0.5)
    net = nv.MLP(depth=1, activation="exp(x^2)")
    for call in (kernel, kernel.evalf, lambda *_: net.nngp([[0.5]])):
        with pytest.raises(nv.InputError, match="diverges"):
            call(0.25, 0.25, 0.25)


def test_a_pytorch_function_or_module():
    torch = pytest.importorskip("torch")
    assert nv.Activation(torch.tanh)(X) == pytest.approx(np.tanh(X), rel=1e-15)
    assert np.array_equal(nv.Activation(torch.nn.ReLU(), kinks=[0])(X), VALUES["relu"])


def test_an_activation_can_be_sent_to_another_process():
    activation = nv.Activation("x*tanh(x)")
    values = activation(X)
    assert np.array_equal(pickle.loads(pickle.dumps(activation))(X), values)


_FORMULAS = st.recursive(
    st.sampled_from(["x", "x", "x", "a", "0", "1", "2", "0.5", "1e300", "pi", "-1"]),
    lambda inner: st.one_of(
        st.builds("({}){}({})".format, inner, st.sampled_from([*"+-*/^<>", "=="]), inner),
        st.builds("{}({})".format, st.sampled_from([*CATALOGUE, "log", "sqrt", "tan"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["max", "min", "elu"]), inner, inner),
        st.builds("(({}) if ({}) > 0 else ({}))".format, inner, inner, inner),
    ),
    max_leaves=5,
)


@settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=[*HealthCheck])
@given(_FORMULAS | st.text(max_size=20) | st.text("x01.e+-*/^(), <>=_", max_size=12))
def test_any_text_gives_an_activation_or_an_input_error(text):
    try:
        activation = nv.Activation(text)
    except nv.InputError:
        return
    assert activation.expr.has(nv.x)
