"""Each step of `verify` passes a right kernel, and refutes a fault planted where only it looks."""

import json
from dataclasses import replace

import numpy as np
import pytest
import sympy

import nngpverify as nv
from nngpverify.kernel.kernel import Kernel
from nngpverify.symbolic import derivation, edges
from nngpverify.verification import precision
from nngpverify.verification.derivation import derivation_section
from nngpverify.verification.gram import gram_section


def quiet(label, fraction):
    pass


@pytest.mark.parametrize(
    "activation",
    [
        "relu",
        "erf",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("leaky_relu(x, 0.2)", "abs", "step", "sign", "identity", "gelu", "tanh")
        ),
    ],
)
def test_the_main_job(activation):
    report = nv.verify(nv.MLP(depth=2, activation=activation, weight_var=1.5, bias_var=0.1))
    assert report, str(report)
    assert not report.proved
    assert len([s for s in report.sections if s.verdict]) == (3 if activation == "tanh" else 5)
    assert json.loads(report.to_json())["settings"]["weight_var"] == 1.5


@pytest.mark.parametrize(
    "activation",
    [
        np.tanh,
        nv.Activation(lambda x: np.maximum(x, 0), kinks=[0]),
        pytest.param("selu", marks=pytest.mark.slow),
    ],
)
def test_python_functions_and_spikes_pass_the_numerical_steps(activation):
    sections = precision.precision_sections(nv.derive(activation), quiet)
    assert {section.verdict for section in sections} == {"verified"}, sections[-1].summary


def test_a_kernel_that_vanishes_faster_than_float64_can_follow():
    net = nv.MLP(depth=4, activation="relu(x - 1)")
    assert gram_section(net, np.array([[1.0, 1.0], [1.0, 0.5]])).verdict == "verified"


def test_a_wrong_closed_form_fails_its_certificate(monkeypatch):
    expression = derivation.expression
    monkeypatch.setattr(derivation, "expression", lambda e: expression(e) + nv.cov / 10**30)
    assert derivation_section(nv.derive("relu")).verdict == "inconclusive"


def test_a_closed_form_that_is_off_in_the_fortieth_digit_is_refuted(monkeypatch):
    def slightly_off(expectation):
        found = derivation.derive(expectation).expr * (1 + sympy.Rational(1, 10**40))
        return replace(edges.closed_form(expectation), inside=found)

    monkeypatch.setattr(precision, "closed_form", slightly_off)
    closed, floats = precision.precision_sections(nv.derive("erf"), quiet)
    assert (closed.verdict, floats.verdict) == ("refuted", "verified")


@pytest.mark.parametrize(
    ("name", "factor"), [("relu", 1 + 1e-14), ("relu", np.nan), ("sin(x)/2", 1 + 1e-10)]
)
def test_inexact_float_code_is_refuted(monkeypatch, name, factor):
    call = Kernel.__call__
    monkeypatch.setattr(Kernel, "__call__", lambda *point: call(*point) * factor)
    closed, floats = precision.precision_sections(nv.derive(name), quiet)
    assert (closed.verdict, floats.verdict) == ("verified", "refuted")


@pytest.mark.parametrize("factor", [1 + 1e-12, np.nan])
def test_a_wrong_gram_matrix_is_refuted(monkeypatch, factor):
    net, x = nv.MLP(depth=3, activation="relu"), np.array([[1.0, 2.0], [0.5, -1.0]])
    assert gram_section(net, x).verdict == "verified"
    nngp = nv.MLP.nngp
    monkeypatch.setattr(nv.MLP, "nngp", lambda *given: nngp(*given) * factor)
    assert gram_section(net, x).verdict == "refuted"
