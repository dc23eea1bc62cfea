import pytest

import nngpverify as nv


def test_only_the_formula_is_printed(cli):
    kernel = nv.derive("erf")
    assert cli("derive", "erf").out == f"{kernel.expr}\n"
    assert cli("derive", "erf", "--latex").out == f"{kernel.latex()}\n"
    assert cli("derive", "x^2", "--diff", "cov", "--diff", "cov").out == "4\n"


def test_steps_end_with_the_formula(cli):
    kernel = nv.derive("relu")
    out = cli("derive", "relu", "--steps").out
    assert all(step.text in out for step in kernel.steps)
    assert "# Certificate" in out
    assert out.splitlines()[-1] == str(kernel.expr)


def test_an_integral_is_said_to_be_one(cli):
    assert "# No closed form" in cli("derive", "tanh").out


def test_the_delta_method_entry_by_entry(cli):
    lines = cli("derive", "identity", "--delta").out.splitlines()
    assert {
        "mean[2] = cov",
        "jacobian[1][1] = 1",
        "hessian[2][2][2] = 0",
        "covariance[0][0] = 2*var1**2",
    } <= set(lines)


def test_an_assumption_reaches_the_derivation(cli):
    expected = nv.derive("max(a*x, 0)", assume={"a": "positive"}).expr
    assert cli("derive", "max(a*x, 0)", "--assume", "a=positive").out == f"{expected}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rellu"], "rellu"),
        (["relu", "--diff", "x"], "var1"),
        (["relu", "--assume", "a"], "a=positive"),
        (["relu", "--delta", "--diff", "cov"], "--delta"),
    ],
)
def test_bad_input(cli, arguments, message):
    result = cli("derive", *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
