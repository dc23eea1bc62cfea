import json
import sys
from pathlib import Path

import pytest

CODE = """
import time
print("loading")
def right(var1, var2, cov):
    print("called")
    return cov
def wrong(var1, var2, cov):
    return 2 * cov
def slow(var1, var2, cov):
    time.sleep(5)
if __name__ == "__main__":
    raise SystemExit("the script's own main")
"""


@pytest.fixture
def check(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("mine.py").write_text(CODE)
    Path("broken.py").write_text("import a_module_that_is_missing")
    return lambda *arguments: cli("check", *arguments)


def test_a_formula_with_every_option(check):
    result = check(
        *("relu", "(pi - acos(c/q))/pi", "--diff", "cov", "--where", "var1 == var2"),
        *("--symbol", "q=var1", "--symbol", "c=cov", "--scale", "2", "--json"),
    )
    assert result.status == 0
    assert json.loads(result.out)["proved"]


def test_a_refuted_formula_has_status_1_and_a_page(check):
    result = check("step", "(pi - theta)/pi", "--report", "report.html")
    assert (result.status, result.out[:7]) == (1, "REFUTED")
    assert "exactly 2 times" in Path("report.html").read_text()


def test_a_formula_may_begin_with_a_minus(check):
    right, wrong = check("step", "-theta/(2*pi) + 1/2"), check("step", "-theta/(2*pi)+1")
    assert (right.status, right.out[:8]) == (0, "VERIFIED")
    assert (wrong.status, wrong.out[:7]) == (1, "REFUTED")


def test_what_code_prints_stays_out_of_the_report(check):
    result = check("identity", "mine.py:right", "--json")
    assert (result.status, json.loads(result.out)["verdict"]) == (0, "verified")
    assert "called" in result.err


def test_the_status_of_wrong_and_of_slow_code(check):
    assert check("identity", "mine.py:wrong").status == 1
    assert check("identity", "mine.py:slow", "--timeout", "0.1").status == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py:f"], "no file"),
        (["mine.py"], "Name the function"),
        (["mine.py:absent"], "no function"),
        (["broken.py:f"], "ModuleNotFoundError"),
        (["q"], "--symbol"),
        (["q", "--symbol", "q"], "NAME=FORMULA"),
        (["cov", "--wher", "cov > 0"], "--help"),
        (["cov", "-h"], "--help"),
        (["--cov"], "No such option"),
    ],
)
def test_bad_input(check, arguments, words):
    result = check("identity", *arguments)
    assert (result.status, result.out) == (2, "")
    assert words in result.err
