"""Results go to stdout or a file; progress and errors go to stderr."""

import dataclasses
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum
from typing import TYPE_CHECKING, NoReturn

import typer

from nngpverify.model.errors import InputError
from nngpverify.runtime.files import whole_file

if TYPE_CHECKING:
    from nngpverify.report.report import Report

# Told the name of the step under way, and the fraction of the work that is done.
Progress = Callable[[str, float], None]


class Status(IntEnum):
    DONE = 0
    REFUTED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    INTERNAL_ERROR = 4
    INTERRUPTED = 130


_STATUSES = {
    "verified": Status.DONE,
    "refuted": Status.REFUTED,
    "inconclusive": Status.INCONCLUSIVE,
}


def emit(text: str | Iterable[str]) -> None:
    """Write to stdout. A reader that has seen enough, such as `head`, changes no exit status."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        for part in [text] if isinstance(text, str) else text:
            sys.stdout.write(part.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        # Otherwise Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


def complain(message: str) -> None:
    from nngpverify.report.wording import printable

    with suppress(OSError):
        print(printable(message), file=sys.stderr)


@contextmanager
def destination(path: str | None) -> Iterator[Callable[[Iterable[str]], None]]:
    """Writes to stdout, or to a file that is checked now and appears only when whole."""
    if path is None or path == "-":
        yield emit
        return
    with whole_file(path) as draft, draft.open("w", encoding="utf-8") as file:
        yield file.writelines


@contextmanager
def progress_bar(step: str) -> Iterator[Progress]:
    """Shown on a terminal only, and erased at the end."""
    if not sys.stderr.isatty():
        yield lambda step, fraction: None
        return
    from rich import progress
    from rich.console import Console

    from nngpverify.report.wording import printable

    with progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(20),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(step, total=None)
        yield lambda step, fraction: bar.update(
            task, description=printable(step), completed=fraction, total=1
        )


def deliver(
    context: typer.Context, job: Callable[[Progress], "Report"], as_json: bool, path: str | None
) -> NoReturn:
    """Run `job`, print and save its report, and exit with the status of its verdict."""
    from nngpverify.report.report import renderer
    from nngpverify.report.text import as_text

    with ExitStack() as stack:
        if path is not None:
            render, draft = renderer(path), stack.enter_context(whole_file(path))
        with progress_bar("Starting") as progress:
            report = job(progress)
        report = dataclasses.replace(report, command=shlex.join(["nngpverify", *context.obj]))
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        emit((report.to_json() if as_json else as_text(report, colour=colour)) + "\n")
        if path is not None:
            draft.write_text(render(report), encoding="utf-8")
    raise typer.Exit(_STATUSES[report.verdict])
