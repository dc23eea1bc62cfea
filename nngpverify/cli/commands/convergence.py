from typing import Annotated

import typer

import nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.output import Progress, deliver

Order = Annotated[float, typer.Option("--p", metavar="P", help="The order of the distance W_p.")]
Outputs = Annotated[int, typer.Option("--n-out", metavar="N", help="The number of outputs.")]
Accuracy = Annotated[
    float, typer.Option("--w2", metavar="D", help="Report the width that brings W_2 down to this.")
]
Observable = Annotated[
    str | None,
    typer.Option(
        "--of",
        metavar="FUNCTION",
        help="Test this function's empirical kernel for Gaussian fluctuations instead.",
    ),
]


def convergence(
    context: typer.Context,
    activation: options.Activation,
    depth: options.Depth = options.DEFAULT_DEPTH,
    weight_var: options.WeightVar = None,
    bias_var: options.BiasVar = None,
    weights: options.Weights = None,
    seed: options.Seed = 0,
    inputs: options.Inputs = None,
    columns: options.Columns = None,
    header: options.Header = None,
    widths: options.Widths = None,
    draws: options.Draws = None,
    p: Order = 2.0,
    n_out: Outputs = 1,
    w2: Accuracy = 0.01,
    of: Observable = None,
    as_json: options.Json = False,
    report: options.ReportFile = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Measure how fast a network's output approaches its limit.

    Without --inputs, the one input is x = 1.
    """

    def job(progress: Progress) -> "nv.Report":
        net = options.network(activation, depth, weight_var, bias_var, weights)
        x = options.optional_inputs(inputs, columns, header)
        with options.cluster(scheduler) as executor:
            return nv.convergence(
                net,
                [[1.0]] if x is None else x,
                widths or None,
                p=p,
                seed=seed,
                draws=draws,
                n_out=n_out,
                w2=w2,
                of=of,
                executor=executor,
                progress=progress,
            )

    deliver(context, job, as_json, report)
