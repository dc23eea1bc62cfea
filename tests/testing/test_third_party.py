"""The findings that docs/testing.md reports, from the examples that make them."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
FINDINGS = [
    ("botorch", "botorch", ["biased by up to 1e-7", "With acos_eps=0: gram(x) is within"]),
    ("GPy", "gpy", ["applied to x/sqrt(2)", "1/n_0", "erf(x/sqrt(2)), fan_in=False: verified"]),
    (
        "torch",
        "torch",
        ["PyTorch's default Linear", "As it is: The covariance of the outputs fits"],
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("package", "name", "findings"), FINDINGS)
def test_findings(package, name, findings, capsys):
    pytest.importorskip(package)
    runpy.run_path(str(EXAMPLES / f"third_party_{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert [words for words in findings if words not in printed] == []
