import json
from pathlib import Path

import pytest

QUICK = "convergence", "relu", "--depth", "1", "--weight-var", "2", "--draws", "500"


def test_json_holds_the_rate_and_the_required_width(cli):
    result = cli(*QUICK, "--w2", "0.1", "--json")
    report = json.loads(result.out)
    assert (result.status, report["verdict"], report["required_width"]) == (0, "verified", 22)
    assert report["rate"]["value"] == pytest.approx(-1, abs=0.05)


def test_inputs_from_a_file_and_a_page(cli):
    Path("x.csv").write_text("1,2\n1,2\n0,1\n")
    result = cli(
        *QUICK, "--inputs", "x.csv", "--width", "32", "--width", "128", "--report", "r.html"
    )
    assert result.status == 0
    assert "rows 0 and 1" in " ".join(result.out.split())
    assert "upper bound" in Path("r.html").read_text()


def test_one_width_is_inconclusive_and_a_bad_order_is_bad_input(cli):
    assert cli(*QUICK, "--width", "64").status == 3
    assert cli(*QUICK, "--p", "0").status == 2
