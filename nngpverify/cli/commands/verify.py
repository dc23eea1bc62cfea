import typer

import nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.output import Progress, deliver


def verify(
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
    as_json: options.Json = False,
    report: options.ReportFile = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Derive a kernel, check it, and simulate its network.

    Without --inputs, a few built-in inputs are used.
    """

    def job(progress: Progress) -> "nv.Report":
        net = options.network(activation, depth, weight_var, bias_var, weights)
        x = options.optional_inputs(inputs, columns, header)
        with options.cluster(scheduler) as executor:
            return nv.verify(
                net, x, seed=seed, widths=widths, draws=draws, executor=executor, progress=progress
            )

    deliver(context, job, as_json, report)
