import math
import re
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest

import nngpverify as nv

POSITIVE = "var1 > 0 and var2 > 0"


def relu(var1, var2, cov, *, xp=np, clip=1.0, eps=0.0, guard=True):
    scale = xp.sqrt(var1 * var2)
    rho = cov / (xp.where(scale > 0, scale, 1) if guard and not eps else scale + eps)
    theta = xp.arccos(xp.clip(rho, -clip, clip) if clip else rho)
    return scale * (xp.sin(theta) + (math.pi - theta) * xp.cos(theta)) / (2 * math.pi)


def test_right_code_is_verified_as_sampled_with_its_accuracy():
    report = nv.check("relu", relu)
    assert (report.verdict, report.evidence, report.proved) == ("verified", "high-precision", False)
    ulps = report.sections[0].data["worst_ulp"]
    assert list(ulps) == [
        *("interior", "near rho = 1", "near rho = -1", "zero variance", "extreme scale")
    ]
    assert ulps["near rho = 1"] < 8 < 1e6 < ulps["near rho = -1"]
    assert "returns inf" in report.sections[0].summary  # var1*var2 overflows, beyond the range
    assert "returns" not in report.summary
    assert report.plot().axes[0].get_xlabel().startswith("rho")


def test_the_plain_acos_form():
    report = nv.check("relu", lambda *point: relu(*point, clip=None, guard=False))
    assert report.verdict == "refuted"
    assert 0 in report.counterexample[:2]
    for words in ("NaN", "at zero variance, and is right elsewhere", "lost near rho = -1"):
        assert words in report.summary
    assert nv.check("relu", lambda *point: relu(*point, guard=False), where=POSITIVE)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (
            lambda *point: relu(*point, clip=1 - 1e-5),
            ["right inside", "biased by 1e-5 on the diagonal", "clipped at 1 - 1e-5"],
        ),
        (lambda *point: relu(*point, eps=3e-12), ["epsilon of 3e-12 added to sqrt(var1*var2)"]),
        (lambda cov, var1, var2: relu(var1, var2, cov), ["in the order (cov, var1, var2)"]),
        (lambda a, b, c: relu(a**2, b**2, c), ["standard deviation"]),
        (lambda a, b, rho: relu(a, b, rho * np.sqrt(a * b)), ["takes cov for rho"]),
        (lambda *point: 2 * relu(*point), ["It is 2 times the kernel"]),
        (lambda *point: relu(*point) * (1 + 1e-9), ["matches to 9 digits"]),
        (lambda a, b, c: relu(a, b, c) * np.where(a > 1e12, 1.001, 1), ["max(var1, var2) <="]),
        (lambda a, b, c: 0.0, ["returns 0.0"]),
        (lambda *point: 0.1 * point[2] + 0.81 * relu(*point), ["of leaky_relu(x, 0.1)"]),
        (lambda a, b, c: None, ["returned None"]),
        (lambda a, b, c: sys.exit(0), ["SystemExit"]),
    ],
)
def test_a_fault_is_named(function, words):
    report = nv.check("relu", function)
    assert report.verdict == "refuted"
    assert [phrase for phrase in words if phrase not in report.summary] == []


@pytest.mark.parametrize(
    "is_faulty",
    [
        lambda a, b, c: abs(c / np.sqrt(a * b) - 0.305) < 0.001,
        lambda a, b, c: (a > 1500) & (a < 1600),
        lambda a, b, c: (a == 0) & (b > 100),
    ],
)
def test_a_narrow_fault_is_found_between_the_samples(is_faulty):
    report = nv.check("relu", lambda *point: relu(*point) + 1e-6 * is_faulty(*point))
    with np.errstate(all="ignore"):
        assert is_faulty(*np.array(report.counterexample))


def erf(var1, var2, cov):
    return 2 / np.pi * np.arcsin(2 * cov / (np.sqrt(1 + 2 * var1) * np.sqrt(1 + 2 * var2)))


@pytest.mark.parametrize(
    ("activation", "function", "pattern"),
    [
        ("erf", erf, r"max\(var1, var2\) <= 1e1[0-4]"),  # NaN starts near 2^52
        ("relu", lambda *point: relu(*point, eps=1e-12), r"min\(var1, var2\) >= 1"),
    ],
)
def test_a_suggested_where_is_round_and_holds(activation, function, pattern):
    [where] = re.findall("where='(.*?)'", nv.check(activation, function).summary)
    assert re.fullmatch(pattern, where)
    assert nv.check(activation, function, where=where)


def test_a_where_that_fails_its_own_check_is_not_suggested():
    def faulty(var1, var2, cov):  # the grid shows the first fault, and only a sweep the second
        return np.where((cov < 0) | ((var1 > 1500) & (var1 < 1600)), np.nan, cov)

    assert "cov >= 0" not in nv.check("identity", faulty).summary


def test_rounding_on_the_diagonal_is_found_at_any_scale():
    assert nv.check("erf", erf, where="max(var1, var2) <= 1e19").verdict == "refuted"


def test_the_sweep_keeps_to_where():
    def inside_only(var1, var2, cov):
        return np.where((var1 == var2) & (abs(cov) < var1), cov, np.nan)

    report = nv.check("identity", inside_only, where="var1 == var2 and abs(rho) < 1")
    assert report
    assert report.settings["points"] > 10_000


@pytest.mark.slow
def test_parameters_go_by_name_where_the_function_has_their_names():
    assert nv.check("a*x + b", lambda var1, var2, cov, *, b, a: a * a * cov + b * b)


def test_scalar_code_and_its_exceptions():
    def step(var1, var2, cov):
        return 0.5 - math.acos(max(-1, min(1, cov / math.sqrt(var1 * var2)))) / (2 * math.pi)

    assert "raises ZeroDivisionError" in nv.check("step", step).summary
    assert nv.check("step", step, where=POSITIVE).settings["called with"] == "one point at a time"
    assert nv.check("step", step, where=POSITIVE)


def test_rounding_that_the_problem_itself_amplifies_is_allowed():
    assert nv.check(
        "erf", lambda a, b, c: np.arcsin(c / np.sqrt((0.5 + a) * (0.5 + b))) * 2 / np.pi
    )


def test_code_may_mutate_print_and_warn():
    def untidy(var1, var2, cov):
        print("called")
        warnings.warn("careful", RuntimeWarning, stacklevel=1)
        value = relu(var1, var2, cov)
        var1[:] = cov[:] = np.nan
        return value

    assert nv.check("relu", untidy)


def test_the_tolerance_follows_the_dtype_that_comes_back():
    def single(*point, clip=1.0):
        return relu(*(part.astype(np.float32) for part in point), clip=clip)

    report = nv.check("relu", single)
    assert (report.verdict, report.settings["dtype"]) == ("verified", "float32")
    assert not nv.check("relu", lambda *point: single(*point, clip=1 - 1e-5))
    assert not nv.check("relu", lambda *point: single(*point).astype(float))
    assert nv.check("relu", relu, dtype="float32").settings["dtype"] == "float32"


def test_strict_holds_code_to_the_ulp_standard():
    kernel = nv.derive("relu")
    assert nv.check("relu", kernel, strict=True)
    assert not nv.check("relu", relu, strict=True)
    report = nv.check("relu", lambda *point: kernel(*point) * (1 + 1e-14), strict=True)
    assert "strict standard allows" in report.summary


def test_an_infinite_derivative_must_be_infinite():
    exact = nv.derive("relu").diff("cov", "cov")
    assert nv.check("relu", exact, diff=("cov", "cov"))
    report = nv.check("relu", lambda *p: np.nan_to_num(exact(*p), posinf=1e3), diff=("cov", "cov"))
    assert report.counterexample == (1, 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["tanh", "exp(x^2)", "leaky_relu(x, a)"])
def test_other_kinds_of_activation(activation):
    kernel = nv.derive(activation)
    assert nv.check(activation, kernel)
    assert nv.check(activation, lambda *p: kernel(*p) * (1 + 1e-8)).verdict == "refuted"


def test_a_loop_is_stopped_at_the_time_limit():
    def forever(var1, var2, cov):
        while True:
            time.sleep(0.001)

    before = set(threading.enumerate())
    report = nv.check("identity", forever, timeout=0.2)
    assert report.verdict == "inconclusive"
    assert "0.2 s" in report.summary
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


@pytest.mark.slow
def test_a_blocked_function_does_not_block_exit():
    script = (
        "import time, nngpverify as nv\n"
        "print(nv.check('identity', lambda *p: time.sleep(1e4), timeout=0.1).verdict)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=90)
    assert (run.returncode, run.stdout) == (0, "inconclusive\n")


@pytest.mark.parametrize(
    ("function", "options"),
    [(lambda rho: rho, {}), (relu, {"timeout": 0}), (relu, {"rtol": -1}), (relu, {"dtype": "int"})],
)
def test_bad_input_is_refused(function, options):
    with pytest.raises(nv.InputError):
        nv.check("relu", function, **options)


@pytest.mark.slow
def test_pytorch_code():
    torch = pytest.importorskip("torch")
    report = nv.check("relu", lambda *point: relu(*point, xp=torch))
    assert (report.verdict, report.settings["called with"]) == ("verified", "PyTorch tensors")
    assert not nv.check("relu", lambda *point: relu(*point, xp=torch, clip=1 - 1e-7))


@pytest.mark.slow
def test_code_that_imports_its_framework_when_called(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.delitem(sys.modules, "torch")

    def late(var1, var2, cov):
        sys.modules["torch"] = torch
        return torch.clone(cov)

    assert nv.check("identity", late).settings["called with"] == "PyTorch tensors"


@pytest.mark.slow
@pytest.mark.parametrize(("x64", "dtype"), [(False, "float32"), (True, "float64")])
def test_jax_code_is_held_to_the_dtype_it_computes_in(x64, dtype):
    jax = pytest.importorskip("jax")
    with jax.enable_x64(x64):
        report = nv.check("relu", jax.jit(lambda *point: relu(*point, xp=jax.numpy)))
    assert (report.verdict, report.settings["dtype"]) == ("verified", dtype)
