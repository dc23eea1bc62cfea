from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.output import Status, complain, destination, progress_bar
from nngpverify.model.errors import InputError, quoted


def posterior(
    activation: options.Activation,
    train: Annotated[str, Option("--train", metavar="FILE", help="Inputs and their targets.")],
    test: Annotated[str, Option("--test", metavar="FILE", help="The inputs to predict at.")],
    noise_var: Annotated[
        float, Option("--noise-var", metavar="V", help="The variance of the targets' noise.")
    ],
    depth: options.Depth = options.DEFAULT_DEPTH,
    weight_var: options.WeightVar = None,
    bias_var: options.BiasVar = None,
    weights: options.Weights = None,
    seed: options.Seed = 0,
    columns: options.Columns = None,
    target: options.Target = None,
    header: options.Header = None,
    rtol: Annotated[
        float | None,
        Option("--rtol", metavar="R", help="The rounding error to accept; 1e-6 by default."),
    ] = None,
    width: Annotated[
        list[int] | None,
        Option(
            "--width",
            metavar="N",
            help="The finite network's posterior instead. Give it once, or once per hidden layer.",
        ),
    ] = None,
    draws: Annotated[
        int | None, Option("--draws", metavar="N", help="Networks to weigh; 10,000 by default.")
    ] = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="A .csv to write instead.")
    ] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Predict with the Bayesian posterior of a wide or finite network.

    Prints CSV with a header: the mean and variance for each test row, without the noise. With
    --width, or non-Gaussian --weights, their errors follow.
    """
    from nngpverify.cli.tables.reading import read_split

    if Path(output or "").suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(f"-o takes a .csv file; got {quoted(output, 200)}.")
    if not width and (draws is not None or scheduler is not None):
        raise InputError("--draws and --scheduler are for finite networks. Give a --width.")
    net = options.network(activation, depth, weight_var, bias_var, weights)
    widths = width[0] if width and len(width) == 1 else width or None
    settings = {"noise_var": noise_var, "rtol": rtol, "width": widths, "draws": draws, "seed": seed}
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    with destination(output) as write:
        with progress_bar("Computing the posterior"), options.cluster(scheduler) as executor:
            data = read_split(train, test, columns, target, header)
            p = nv.posterior(
                net, data.x_train, data.y_train, data.x_test, executor=executor, **given
            )
        if p.verdict == "inconclusive":
            complain(f"Inconclusive. {p.summary}")
            raise typer.Exit(Status.INCONCLUSIVE)
        errors = ["mean_error", "variance_error"] if p.verdict == "estimated" else []
        write(_table({name: getattr(p, name) for name in ["mean", "variance", *errors]}))


def _table(quantities: dict[str, Any]) -> Iterator[str]:
    """With several targets, a quantity that differs between them is numbered from 1."""
    import numpy as np

    from nngpverify.cli.tables.writing import csv_blocks

    names = []
    for name, values in quantities.items():
        count = values[0].size
        names += [name] if count == 1 else [f"{name}_{i + 1}" for i in range(count)]
    yield ",".join(names) + "\n"
    yield from csv_blocks(np.column_stack(list(quantities.values())))
