import json
import math
import time

import pytest
import sympy

import nngpverify as nv
from nngpverify.model.catalogue import CATALOGUE
from nngpverify.symbolic.certificate import Certificate
from nngpverify.verification.claims import formula

RELU = "sqrt(var1*var2)*(sin(theta) + (pi - theta)*cos(theta))/(2*pi)"
UNIT = "(sqrt(1 - cov^2) + (pi - acos(cov))*cov)/(2*pi)"
ROOT = "sqrt(var1*var2 - cov^2)"
DELTA = "sqrt((1 + var1)*(1 + var2) - cov^2)"


@pytest.mark.parametrize(
    ("activation", "claim", "options"),
    [
        ("relu", RELU, {}),
        ("relu", f"({ROOT} + cov*(pi - atan2({ROOT}, cov)))/(2*pi)", {}),
        ("relu", RELU.replace("theta", "acos(clip(rho, -1, 1))"), {}),
        ("relu", f"0 if var1*var2 == 0 else {RELU}", {}),
        ("relu", f"(abs(cov)*(pi/2*sign(cov) + asin(abs(rho))) + {ROOT})/(2*pi)", {}),
        ("relu", f"{RELU}*(var1 > 0)*(var2 > 0)", {}),
        ("relu", f"{RELU} if abs(rho) <= 1 else 0", {}),
        ("sqrt(2)*sin(x + pi/4)", "exp(cov - (var1 + var2)/2)", {}),
        ("step", "(pi - t)/(2*pi)", {"symbols": {"c": "rho", "t": "acos(c)"}}),
        ("step", "pi - theta", {"scale": 2 * math.pi}),
        ("step", "(pi - theta)/(2*pi)", {}),
        ("step", f"1/4 + atan(cov/{ROOT})/(2*pi)", {}),
        ("step", "asin(cos(theta/2))/pi", {}),
        ("step", "(pi - asin(sqrt(1 - rho^2)))/(2*pi)", {"where": "cov > 0"}),
        ("sign", "1 - 2*theta/pi", {}),
        ("abs", "2/pi*sqrt(var1*var2)*(sin(theta) + (pi/2 - theta)*rho)", {}),
        ("erf", "2/pi*asin(2*cov/sqrt((1+2*var1)*(1+2*var2)))", {}),
        ("sin", "exp(-(var1 + var2)/2)*sinh(cov)", {}),
        (
            "gelu",
            f"cov/4 + ((cov^2 + var1*var2*{DELTA}^2)/((1 + var1)*(1 + var2)*{DELTA})"
            f" + cov*atan2(cov, {DELTA}))/(2*pi)",
            {},
        ),
        ("leaky_relu(x, a)", f"a*cov + (1 - a)^2*{RELU}", {}),
        ("exp(x^2)", "1/sqrt((1 - 2*var1)*(1 - 2*var2) - 4*cov^2)", {}),
        ("relu", f"1/(2*pi*{ROOT})", {"diff": ("cov", "cov")}),
        ("relu", UNIT, {"where": "var1 == 1 and var2 == 1"}),
        ("step", "(pi - acos(cov/var1))/(2*pi)", {"where": sympy.Eq(nv.var1, nv.var2)}),
        ("relu", "var1/2", {"where": "var1 == var2 and rho == 1"}),
        ("relu", "0", {"where": "var1 == 0 or theta == pi"}),
        (
            "relu",
            "q*(sin(theta) + (pi - theta)*rho)/pi",
            {"symbols": {"q": "var1"}, "where": "var1 == var2", "scale": 2},
        ),
    ],
)
def test_right_formulas_are_proved(activation, claim, options):
    report = nv.check(activation, claim, **options)
    assert (report.verdict, report.evidence, report.proved) == ("verified", "symbolic", True)
    assert report.counterexample is None


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_derived_expression_is_proved(activation):
    assert nv.check(activation, nv.derive(activation).expr).proved


def test_a_sympy_claim_may_use_its_own_symbols():
    c, a, b = sympy.symbols("c a b")
    claim = sympy.exp(0.5 * (a + b) + c)
    assert nv.check("exp", claim, symbols={a: nv.var1, b: "var2", c: "cov"}).proved


@pytest.mark.parametrize(
    ("error", "is_there"),
    [
        ("1e-30", lambda *point: point == (1, 1, 0)),
        ("1e-900", lambda *point: point == (1, 1, 0)),
        ("(1e-30 if cov < 0 else 0)", lambda a, b, c: c < 0),
        ("1e-40*(var1 - var2)^2", lambda a, b, c: a != b),
        ("max(var1 - 1e200, 0)", lambda a, b, c: a > 1e200),
        ("(1 if 0 < var2 < 1e-150 else 0)", lambda a, b, c: 0 < b < 1e-150),
        ("(1 if abs(theta - 1) < 1e-12 else 0)", lambda a, b, c: abs(c - 0.5403) < 1e-4),
        ("(1 if cov == 1/pi else 0)", lambda a, b, c: c == 1 / sympy.pi),
        ("(1 if rho == -1 else 0)", lambda *point: point == (1, 1, -1)),
        ("(1 if 3 < var1 < 3.001 and 5 < var2 < 5.001 else 0)", lambda a, b, c: a > 3 and b > 5),
    ],
)
def test_a_small_or_hidden_error_is_refuted_by_an_enclosure(error, is_there):
    report = nv.check("relu", f"{RELU} + {error}")
    assert (report.verdict, report.evidence, report.proved) == ("refuted", "enclosure", False)
    assert is_there(*report.counterexample)
    values = report.sections[0].data
    assert values["true"].kind == "bound"
    assert values["true"].interval()[1] < values["claimed"].interval()[0]


def test_a_difference_past_any_precision_is_refuted_by_what_does_not_cancel():
    report = nv.check("relu", f"{RELU} + exp(-1e5*(1 + var1))")
    assert report.verdict == "refuted"
    assert "1.27e-86859" in report.summary


@pytest.mark.parametrize(
    ("activation", "claim", "options", "point"),
    [
        ("relu", "cov*(tan(theta) + pi - theta)/(2*pi)", {}, (1, 1, 0)),
        ("identity", "(cov^2 - 3*cov)/(cov - 3)", {}, None),
        ("relu", f"5 if var1 == 0 else {RELU}", {}, (0, 0, 0)),
        ("relu", f"{RELU} + (1 if var1 == 0 else 0)", {}, (0, 0, 0)),
        ("relu", f"{RELU} if var1 > 0 else 1/var1", {}, (0, 0, 0)),
        ("identity", "cov + (var1 == 0 and 2.1 < var2 < 2.2)", {}, (0, 2.125, 0)),
        ("identity", "cov + asin(sin(var1/1e100)) - var1/1e100", {}, None),
        ("relu", "0", {"where": "var1*(var1 - 3.5) == 0"}, None),
        ("identity", "var1^var2^cov", {}, None),
        ("relu", "0", {"where": "rho >= 1"}, (1, 1, 1)),
        ("relu", "1", {"diff": ("cov", "cov"), "where": "rho == 1"}, (1, 1, 1)),
        ("leaky_relu(x, a)", f"a*cov + (1 - a)*abs(1 - a)*{RELU}", {}, None),
        ("tanh", "1e-50", {"where": "cov == 0"}, (1, 1, 0)),
    ],
)
def test_holes_edges_and_parameters_count(activation, claim, options, point):
    report = nv.check(activation, claim, **options)
    assert report.verdict == "refuted"
    assert point in (None, report.counterexample)
    json.loads(report.to_json())


@pytest.mark.parametrize(
    ("activation", "claim", "options", "words"),
    [
        (
            "erf",
            "2/pi*asin(2*cov/sqrt((1 + 2*sqrt(var1))*(1 + 2*sqrt(var2))))",
            {},
            "standard deviation where a variance belongs",
        ),
        ("relu", f"sqrt(var1*var2)*{RELU}", {}, "standard deviation where a variance belongs"),
        ("step", "2/pi*asin(rho)", {}, "It is the kernel of sign."),
        ("sin", "exp(-(var1 + var2)/2)*cosh(cov)", {}, "It is the kernel of cos."),
        ("relu", f"2*{RELU}", {}, "exactly 2 times the kernel"),
        ("step", "pi - theta", {}, "exactly 2*pi times the kernel"),
        ("relu", f"2*{RELU} + 1e-30", {}, "It is 2 times the kernel"),
        ("erf", "2/pi*asin(cov/sqrt((1+var1)*(1+var2)))", {}, "the kernel of erf(x/sqrt(2))"),
        ("sin", "exp(-9*(var1 + var2)/2)*sinh(9*cov)", {}, "the kernel of sin(3*x)"),
        ("relu", UNIT, {}, "where='var1 == 1 and var2 == 1'"),
        ("step", "(pi - asin(sqrt(1 - rho^2)))/(2*pi)", {}, "where='cov >= 0'"),
        ("step", "(pi - acos(cov/var1))/(2*pi)", {}, "where='var1 == var2'"),
        ("step", "0.1592*(pi - theta)", {}, "matches to 4 digits"),
        ("sign", "0.6366*asin(rho)", {}, "matches to 4 digits"),
        ("relu", "sqrt(var1*var2)*(pi - theta)/(2*pi)", {"diff": "cov"}, "It is dT/drho"),
        ("relu", f"2*{RELU} + 0.1", {}, "2 times the kernel plus 0.1"),
        ("step", "acos(-rho*(1 - 1e-6))/(2*pi)", {}, "rho shrunk by a factor 1 - 1e-6"),
    ],
)
def test_a_mistake_is_named(activation, claim, options, words):
    report = nv.check(activation, claim, **options)
    assert report.verdict == "refuted"
    assert words in report.summary


@pytest.mark.slow
def test_a_claim_with_the_bivariate_normal_cdf_is_refuted_too():
    claim = nv.derive("hardtanh").expr * (1 + sympy.Rational(1, 10**30))
    assert "matches to 30 digits" in nv.check("hardtanh", claim).summary


@pytest.mark.slow
@pytest.mark.parametrize("activation", CATALOGUE)
def test_every_derived_kernel_and_its_slope_are_proved(activation):
    kernel = nv.derive(activation)
    assert nv.check(activation, kernel.expr).proved
    for name in ("cov", "var1"):
        assert nv.check(activation, str(kernel.diff(name).expr), diff=name).proved


@pytest.mark.parametrize("activation", ["elu", "tanh"])
def test_a_printed_kernel_can_be_read_back(activation):
    assert nv.check(activation, str(nv.derive(activation).expr)).proved


def test_only_claims_may_use_the_bivariate_normal_cdf():
    assert nv.check("step", "Phi2(0, 0, rho)").proved
    assert nv.check("step", "Phi2(0, 1, rho)").verdict == "refuted"
    with pytest.raises(nv.InputError, match="Unknown function"):
        nv.derive("Phi2(x, 0, 1/2)")


def test_identical_factors_cancel_on_reading_but_other_holes_count():
    assert nv.check("identity", "cov*(var1 - 7)/(var1 - 7)").proved
    assert nv.check("identity", "cov*(var1^2 - 49)/(var1 - 7)/(var1 + 7)").counterexample[0] == 7


@pytest.mark.parametrize(
    ("stage", "verdict"), [("proves", "inconclusive"), ("what_it_is", "refuted")]
)
def test_a_formula_has_a_time_limit(monkeypatch, stage, verdict):
    def forever(*_):
        while True:
            time.sleep(0.001)

    claim = "cov" if stage == "proves" else "2*cov"
    nv.check("identity", claim)  # fills the caches
    monkeypatch.setattr(formula, stage, forever)
    assert nv.check("identity", claim, timeout=2).verdict == verdict


def test_no_account_is_given_that_does_not_fit():
    assert "It is " not in nv.check("relu", f"{RELU} + cov^3/7").summary


def test_agreement_without_a_proof_is_called_sampled():
    edge = "sqrt((1 + 2*var1)*(1 + 2*var2))"
    for report in (
        nv.check("erf", f"4/pi*atan(sqrt(({edge} + 2*cov)/({edge} - 2*cov))) - 1"),
        nv.check("tanh", "0", where="cov == 0"),
    ):
        assert (report.verdict, report.evidence) == ("verified", "high-precision")
        assert not report.proved
        assert "sampled" in report.summary


@pytest.mark.slow
def test_a_branch_that_no_sample_takes_does_not_pass():
    window = "max(0, 1e-20 - (sin(var1) - 0.3)^2 - (sin(cov*var1) - 0.2)^2)"
    assert nv.check("identity", f"cov + {window}", where="var1 == var2").verdict != "verified"


@pytest.mark.parametrize("claim", ["0", lambda var1, var2, cov: 0 * cov])
def test_a_part_of_where_that_no_sample_reaches_does_not_pass(claim):
    assert nv.check("relu", claim, where="var1 == 0")
    report = nv.check("relu", claim, where="var1 == 0 or var1^3 == 2")
    assert (report.verdict, "var1**3" in report.summary) == ("inconclusive", True)


def test_a_formula_with_no_value_anywhere_in_the_domain_does_not_pass():
    assert nv.check("relu", "theta", where="var1 == 0").verdict == "inconclusive"


def test_there_is_no_proof_without_the_certificate(monkeypatch):
    monkeypatch.setattr(nv.Kernel, "certificate", Certificate((("broken", False),)))
    report = nv.check("step", "(pi - theta)/(2*pi)")
    assert report
    assert not report.proved


def test_the_integral_overrules_a_false_proof(monkeypatch):
    monkeypatch.setattr(formula, "proves", lambda *_: True)
    assert nv.check("step", "theta").verdict == "refuted"


@pytest.mark.parametrize(
    ("claim", "options", "words"),
    [
        ("q/2", {}, "Unknown name 'q'"),
        ("__import__('os').getcwd()", {}, "cannot be a name|Cannot read"),
        ("cov", {"where": "var1 < 0"}, "No point"),
        ("cov", {"where": "cov^2 > var1*var2"}, "No point"),
        ("cov", {"where": nv.var1 > 0}, "no condition"),
        ("cov", {"where": "var1 = var2"}, "Compare with =="),
        ("T = cov", {}, "right-hand side"),
        ("Phi2(0, rho)", {}, "cannot take the arguments"),
        ("cov", {"diff": "x"}, "Cannot differentiate"),
        ("cov", {"diff": "rho"}, "dT/drho is sqrt"),
        ("cov", {"scale": 0}, "scale is 0"),
        ("cov", {"rtol": 0.1}, "rtol is for functions"),
        (nv.derive("tanh").expr, {}, "holds an integral"),
        (None, {}, "not a finite real number|None"),
    ],
)
def test_bad_input_is_refused(claim, options, words):
    with pytest.raises(nv.InputError, match=words):
        nv.check("identity", claim, **options)
