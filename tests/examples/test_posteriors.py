import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_mnist_is_near_the_published_accuracy(monkeypatch, capsys):
    pytest.importorskip("mlxtend")
    run(monkeypatch, "mnist.py")
    rows = re.findall(r"(\w+): accuracy (\S+) .* (\S+)\)", capsys.readouterr().out)
    assert [name for name, *_ in rows] == ["relu", "tanh"]
    assert all(0 < float(ours) - float(published) < 0.015 for _, ours, published in rows)


@pytest.mark.slow
def test_the_plot_in_one_dimension(monkeypatch, tmp_path):
    found = run(monkeypatch, "posterior_1d.py", str(tmp_path))
    assert (tmp_path / "posterior_1d.png").read_bytes().startswith(b"\x89PNG")
    assert abs(found["p"].mean - found["limit"].mean).max() < 0.03
