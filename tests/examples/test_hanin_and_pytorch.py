import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_hanins_claims_hold_and_are_drawn(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(sys, "argv", ["hanin.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "hanin.py"), run_name="__main__")
    assert capsys.readouterr().out.count("VERIFIED") == 6
    assert len(list(tmp_path.glob("hanin-*.png"))) == 7


@pytest.mark.slow
def test_only_the_better_initialisation_is_near_its_limit(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(EXAMPLES / "pytorch_model.py"), run_name="__main__")
    default, better = capsys.readouterr().out.split("do not fit")
    assert "beyond the tolerance" in default
    assert "within the tolerance" in better
