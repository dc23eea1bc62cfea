"""The commands, and the exit status for each way in which they can end."""

import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from nngpverify.cli.commands.check import check
from nngpverify.cli.commands.codegen import codegen
from nngpverify.cli.commands.convergence import convergence
from nngpverify.cli.commands.derive import derive
from nngpverify.cli.commands.gram import gram
from nngpverify.cli.commands.posterior import posterior
from nngpverify.cli.commands.verify import verify
from nngpverify.cli.output import Status, complain, emit
from nngpverify.model.errors import InputError
from nngpverify.model.version import __version__

# No option may have a short form: -h would be found in the formula -theta, and exit with status 0.
app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command()(verify)
app.command()(derive)
app.command(context_settings={"ignore_unknown_options": True})(check)  # a formula may begin with -
app.command()(codegen)
app.command()(gram)
app.command()(convergence)
app.command()(posterior)


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Derive, check and simulate the neural network Gaussian process limit of wide networks.

    To start: nngpverify verify relu

    Exit status: 0 verified or done, 1 refuted, 2 bad input, 3 inconclusive, 4 internal error,
    130 interrupted.
    """
    if version:
        if context.invoked_subcommand:
            raise InputError("--version stands alone. Leave it out to run a command.")
        emit(f"nngpverify {__version__}\n")
        raise typer.Exit
    if context.invoked_subcommand is None:
        complain(context.get_help())
        raise typer.Exit(Status.BAD_INPUT)


def run(arguments: Sequence[str]) -> int:
    """Typer's own loop ends some failures with status 1, which here means "refuted"."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("nngpverify", list(arguments), obj=tuple(arguments)) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return int(stop.exit_code)
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "nngpverify")
        complain(f"Error: {error.format_message()}\nTry '{path} --help'.")
        return Status.BAD_INPUT
    except InputError as error:
        complain(f"Error: {error}")
        return Status.BAD_INPUT
    except MemoryError as error:
        complain(f"Error: out of memory. Try a smaller job. {error}")
        return Status.BAD_INPUT
    except KeyboardInterrupt:
        complain("Interrupted.")
        return Status.INTERRUPTED
    except Exception:
        complain(f"{traceback.format_exc()}\nInternal error: this is a bug, and not a verdict.")
        return Status.INTERNAL_ERROR
    return Status.DONE


def main() -> None:
    # A batch system's SIGTERM unwinds like Ctrl-C, so that it too leaves no partial file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))
