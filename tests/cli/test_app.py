"""How a run ends. A `probe` command stands for any job that gives a report."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.app import app

PROBE = """
import signal, time, typer, nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.app import app, main
from nngpverify.cli.output import deliver

def probe(
    context: typer.Context, end: str, as_json: options.Json = False, path: options.ReportFile = None
):
    def job(progress):
        progress("Step [one]", 0.5)
        if end == "wait":
            signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
            print("started", flush=True)
            time.sleep(60)
        if end == "crash":
            raise EOFError("a bug")
        return nv.Report(title="Probe", verdict=end, evidence="symbolic", summary="")

    deliver(context, job, as_json, path)

app.command()(probe)
"""


@pytest.fixture
def probe(cli, monkeypatch):
    monkeypatch.setattr(app, "registered_commands", [*app.registered_commands])
    exec(PROBE, {})
    return lambda *arguments: cli("probe", *arguments)


def start(*arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen(
        [sys.executable, "-c", PROBE + "main()", "probe", *arguments], **streams
    )


@pytest.mark.parametrize(("end", "status"), [("verified", 0), ("refuted", 1), ("inconclusive", 3)])
def test_the_verdict_is_the_exit_status(probe, end, status):
    result = probe(end, "--json", "--report", "my report.html")
    assert (result.status, result.err) == (status, "")
    record = json.loads(result.out)
    assert record["verdict"] == end
    assert record["command"] == f"nngpverify probe {end} --json --report 'my report.html'"
    assert f"nngpverify probe {end}" in Path("my report.html").read_text("utf-8")


def test_a_crash_does_not_read_as_refuted(probe):
    result = probe("crash", "--report", "r.html")
    assert (result.status, result.out, os.listdir()) == (4, "", [])
    assert "EOFError: a bug" in result.err


@pytest.mark.parametrize("path", ["missing/r.html", "r.pdf"])
def test_a_bad_report_path_is_refused_before_the_work(probe, path):
    result = probe("crash", "--report", path)
    assert result.status == 2
    assert path in result.err


@pytest.mark.parametrize(
    "arguments",
    [[], ["bogus"], ["verify"], ["verify", "relu", "--depth", "x"], ["derive", "x", "\x1b[31m"]],
)
def test_usage_errors(cli, arguments):
    result = cli(*arguments)
    assert (result.status, result.out) == (2, "")
    assert "--help" in result.err
    assert "\x1b" not in result.err


def test_no_formula_is_taken_for_an_option(cli):
    for name in typer.main.get_command(app).commands:
        for formula in ("-tanh(x)", "-h"):
            result = cli(name, formula)
            assert (result.status, result.out) == (2, "")
    assert cli("--version", "check", "relu", "0").status == 2


def test_version(cli):
    assert vars(cli("--version")) == {
        "status": 0,
        "out": f"nngpverify {nv.__version__}\n",
        "err": "",
    }


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "nngpverify", "gram", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "sympy", "numba", "mpmath"}


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interruption_leaves_no_file(tmp_path, number, status):
    with start("wait", "--report", tmp_path / "r.html") as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert (process.returncode, os.listdir(tmp_path)) == (status, [])


def test_a_closed_pipe_is_quiet_and_keeps_the_verdict():
    reader, writer = os.pipe()
    os.close(reader)
    with start("inconclusive", stdout=writer) as process:
        os.close(writer)
        assert process.communicate(timeout=30)[1] == b""
    assert process.returncode == 3


def test_progress_is_shown_on_a_terminal():
    screen, terminal = pty.openpty()
    with start("verified", stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        assert process.communicate(timeout=30)[0].startswith(b"VERIFIED")
    os.set_blocking(screen, False)
    assert b"Step [one]" in os.read(screen, 100_000)
    os.close(screen)
    os.close(terminal)


def test_a_scheduler_that_does_not_answer_is_bad_input(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(options, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(nv.InputError, match="Cannot reach"), options.cluster(address):
            pass
