import re
import runpy
import sys
from contextlib import redirect_stdout
from functools import partial, reduce
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.output import Progress, deliver
from nngpverify.model.errors import InputError, quoted

_IN_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<name>[\w.]*))?")
_OPTION = re.compile(r"--[A-Za-z]")
_LEAST_SECONDS_TO_LOAD = 60  # importing a framework is slow


def check(
    context: typer.Context,
    activation: options.Activation,
    claim: Annotated[
        str,
        Argument(
            metavar="CLAIM",
            help="A formula in var1, var2, cov, rho and theta, or file.py:function.",
        ),
    ],
    diff: options.Diff = None,
    where: Annotated[
        str | None,
        Option("--where", metavar="CONDITION", help="Check only here, such as 'var1 == var2'."),
    ] = None,
    scale: Annotated[
        str, Option("--scale", metavar="FACTOR", help="The claim is this many times the kernel.")
    ] = "1",
    symbol: Annotated[
        list[str] | None,
        Option(
            "--symbol", metavar="NAME=FORMULA", help="Your own name, such as q=var1. Repeatable."
        ),
    ] = None,
    assume: options.Assume = None,
    strict: Annotated[
        bool, Option("--strict", help="Hold code to 8 ULP times the condition number.")
    ] = False,
    rtol: Annotated[
        float | None,
        Option("--rtol", metavar="R", help="The tolerance for code. By default, its dtype's."),
    ] = None,
    dtype: Annotated[
        str, Option("--dtype", metavar="TYPE", help="Call code with float64 or float32.")
    ] = "float64",
    timeout: Annotated[
        float,
        Option("--timeout", metavar="SECONDS", help="The time allowed to a formula or to code."),
    ] = 20.0,
    as_json: options.Json = False,
    report: options.ReportFile = None,
) -> None:
    """Check a formula or a function against an activation's kernel.

    A function takes (var1, var2, cov). Its file is run as Python; a formula never is.
    """
    for argument in filter(_OPTION.match, (activation, claim)):  # the parser lets any through
        context.fail(f"No such option: {quoted(argument)}.")

    def job(progress: Progress) -> "nv.Report":
        with redirect_stdout(sys.stderr):  # what the user's code prints is not the report
            in_file = _IN_FILE.fullmatch(claim)
            return nv.check(
                activation,
                _function(in_file["path"], in_file["name"], timeout) if in_file else claim,
                diff=diff,
                symbols=_symbols(symbol or []),
                where=where,
                scale=scale,
                assume=options.assumptions(assume),
                strict=strict,
                rtol=rtol,
                dtype=dtype,
                timeout=timeout,
            )

    deliver(context, job, as_json, report)


def _symbols(definitions: list[str]) -> dict[str, str]:
    result: dict[str, str] = {}
    for definition in definitions:
        name, _, meaning = map(str.strip, definition.partition("="))
        if not (name and meaning) or name in result:
            raise InputError(
                "--symbol takes one NAME=FORMULA for each name, such as q=var1; "
                f"got {quoted(definition)}."
            )
        result[name] = meaning
    return result


def _function(path: str, name: str | None, timeout: float) -> Any:
    from nngpverify.verification.claims.calls import Clock, described

    if not Path(path).is_file():
        raise InputError(f"There is no file {quoted(path, 200)}.")
    if not name:
        raise InputError(f"Name the function as well, as in {quoted(f'{path}:kernel', 200)}.")
    sys.path.insert(0, str(Path(path).resolve().parent))  # as `python file.py` would
    clock = Clock(max(timeout, _LEAST_SECONDS_TO_LOAD))
    try:
        names = clock.run(partial(runpy.run_path, path, run_name="nngpverify_claim"))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {quoted(path, 200)}. {described(error)}") from None
    first, *attributes = name.split(".")
    function = reduce(lambda owner, part: getattr(owner, part, None), attributes, names.get(first))
    if not callable(function):
        raise InputError(f"{quoted(path, 200)} defines no function {quoted(name)}.")
    return function
