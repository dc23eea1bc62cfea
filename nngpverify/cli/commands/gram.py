from pathlib import Path
from typing import Annotated

from typer import Option

from nngpverify.cli import options
from nngpverify.cli.output import destination, progress_bar
from nngpverify.model.errors import InputError, quoted


def gram(
    activation: options.Activation,
    inputs: options.RequiredInputs,
    depth: options.Depth = options.DEFAULT_DEPTH,
    weight_var: options.WeightVar = None,
    bias_var: options.BiasVar = None,
    weights: options.Weights = None,
    seed: options.Seed = 0,
    columns: options.Columns = None,
    header: options.Header = None,
    ntk: Annotated[bool, Option("--ntk", help="The neural tangent kernel instead.")] = False,
    diagonal: Annotated[bool, Option("--diagonal", help="Only the diagonal.")] = False,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="A .csv, or a .npy, which is streamed."),
    ] = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Compute the kernel between every pair of inputs.

    Without -o, the matrix is printed as CSV, with numbers that read back exactly.
    """
    from nngpverify.cli.tables.reading import read_inputs
    from nngpverify.cli.tables.writing import csv_blocks
    from nngpverify.runtime.memory import require_memory

    suffix = Path(output or "").suffix.lower()
    if suffix not in ("", ".csv", ".txt", ".npy"):
        raise InputError(f"-o takes a .csv or a .npy file; got {quoted(output, 200)}.")
    net = options.network(activation, depth, weight_var, bias_var, weights)
    kernel = net.ntk if ntk else net.nngp
    out = output if suffix == ".npy" else None  # the library writes this one, tile by tile
    with destination(None if out else output) as write:
        with progress_bar("Computing the kernel"), options.cluster(scheduler) as executor:
            x = read_inputs(inputs, columns, header)
            if out is None and not diagonal:
                require_memory((len(x), len(x)), "A Gram matrix", "Stream it with -o FILE.npy.")
            matrix = kernel(x, out=out, diagonal=diagonal, executor=executor)
        if out is None:
            write(csv_blocks(matrix))
