import json
from pathlib import Path


def test_the_main_job_from_a_file(cli):
    Path("x.csv").write_text("a;b\n1;0\n0,6;0,8\n")
    command = "verify relu --depth 1 --weight-var 2 --inputs x.csv --seed 7 --json --report r.html"
    result = cli(*command.split())
    record = json.loads(result.out)
    assert (result.status, record["verdict"]) == (0, "verified")
    assert record["command"] == f"nngpverify {command}"
    assert record["settings"]["seed"] == 7
    assert "<math" in Path("r.html").read_text("utf-8")


def test_too_few_draws_are_inconclusive(cli):
    result = cli("verify", "relu", "--depth", "1", "--width", "8", "--draws", "20")
    assert result.status == 3
    assert result.out.startswith("INCONCLUSIVE")
    assert max(map(len, result.out.splitlines())) <= 80


def test_columns_need_a_file(cli):
    result = cli("verify", "relu", "--columns", "a")
    assert result.status == 2
    assert "--inputs" in result.err
