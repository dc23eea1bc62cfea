"""Arguments and options that commands share, and the objects that they stand for."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import nngpverify as nv
from nngpverify.model.errors import InputError, quoted

if TYPE_CHECKING:
    from nngpverify.model.arrays import Array

DEFAULT_DEPTH = 3
_PER_LAYER = "Give it once, or depth + 1 times for one per layer."
_CONNECT_SECONDS = 10

Activation = Annotated[
    str,
    Argument(
        metavar="ACTIVATION",
        help="A name such as relu, or a formula in x such as 'max(x, 0)^2'. "
        "Put brackets around one that starts with a minus sign.",
    ),
]
Depth = Annotated[int, Option("--depth", metavar="N", help="The number of hidden layers.")]
WeightVar = Annotated[
    list[float] | None,
    Option(
        "--weight-var",
        metavar="V",
        help=f"The weights' variance times the fan-in; 1.0 by default. {_PER_LAYER}",
    ),
]
BiasVar = Annotated[
    list[float] | None,
    Option("--bias-var", metavar="V", help=f"The biases' variance; 0.0 by default. {_PER_LAYER}"),
]
Weights = Annotated[
    list[str] | None,
    Option("--weights", metavar="LAW", help=f"The weights' law; gaussian by default. {_PER_LAYER}"),
]
Seed = Annotated[int, Option("--seed", metavar="N", help="The seed of any random draws.")]
Widths = Annotated[
    list[int] | None,
    Option("--width", metavar="N", help="A width to simulate. Repeat it for several."),
]
Draws = Annotated[
    int | None, Option("--draws", metavar="N", help="How many networks to draw at each width.")
]

_INPUTS = Option("--inputs", metavar="FILE", help="One input in each row: .npy, .npz or text.")
Inputs = Annotated[str | None, _INPUTS]
RequiredInputs = Annotated[str, _INPUTS]
Columns = Annotated[
    str | None,
    Option(
        "--columns",
        metavar="LIST",
        help="The columns to use, by name or from 1, such as height,3,5-8. By default, all.",
    ),
]
Target = Annotated[
    str | None,
    Option("--target", metavar="LIST", help="The columns to predict. By default, the last."),
]
Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header",
        help="Whether the first line holds names. Needed only if the names are numbers.",
    ),
]

Diff = Annotated[
    list[str] | None,
    Option("--diff", metavar="NAME", help="Differentiate in var1, var2 or cov. May be repeated."),
]
Assume = Annotated[
    list[str] | None,
    Option(
        "--assume",
        metavar="NAME=FACT",
        help="A fact about a parameter, such as a=positive. May be repeated.",
    ),
]

Json = Annotated[bool, Option("--json", help="Print the report as JSON.")]
ReportFile = Annotated[
    str | None,
    Option("--report", metavar="FILE.html", help="Also save the report: .html, .json or .txt."),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
]


def network(
    activation: str,
    depth: int,
    weight_var: list[float] | None,
    bias_var: list[float] | None,
    weights: list[str] | None,
) -> "nv.MLP":
    """Options that were not given keep the library's defaults."""
    given: dict[str, Any] = {"weight_var": weight_var, "bias_var": bias_var, "weights": weights}
    settings = {name: v[0] if len(v) == 1 else v for name, v in given.items() if v}
    return nv.MLP(depth=depth, activation=activation, **settings)


def optional_inputs(path: str | None, columns: str | None, header: bool | None) -> "Array | None":
    from nngpverify.cli.tables.reading import read_inputs

    if path is not None:
        return read_inputs(path, columns, header)
    if columns is not None or header is not None:
        raise InputError("--columns and --header describe a file. Name one with --inputs.")
    return None


def assumptions(facts: list[str] | None) -> dict[str, str] | None:
    result: dict[str, str] = {}
    for fact in facts or ():
        name, _, value = map(str.strip, fact.partition("="))
        if not (name and value) or name in result:
            raise InputError(
                f"--assume takes one NAME=FACT for each name, such as a=positive; "
                f"got {quoted(fact)}."
            )
        result[name] = value
    return result or None


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    """An executor on a running Dask cluster; without an address, None, for local threads."""
    if address is None:
        yield None
        return
    if not address.strip():
        raise InputError("--scheduler is empty. Give an address, such as tcp://HOST:8786.")
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs the `dask` extra: pip install 'dask[distributed]'")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {quoted(address)}: {error}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    with client:
        yield client.get_executor(pure=False)
