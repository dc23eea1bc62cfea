from typing import Annotated, Literal

from typer import Option

import nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.output import destination, progress_bar
from nngpverify.model.errors import InputError


def codegen(
    activation: options.Activation,
    target: Annotated[
        Literal["numpy", "jax", "torch", "c", "mpmath"],
        Option("--target", help="The library or language to write for."),
    ],
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Write to this file.")
    ] = None,
    diff: options.Diff = None,
    assume: options.Assume = None,
    depth: Annotated[
        int | None,
        Option("--depth", metavar="N", help="Write a whole network with N hidden layers."),
    ] = None,
    weight_var: options.WeightVar = None,
    bias_var: options.BiasVar = None,
    weights: options.Weights = None,
) -> None:
    """Write standalone code for a kernel."""
    if depth is None and (weight_var or bias_var or weights):
        raise InputError("--weight-var, --bias-var and --weights describe a network. Add --depth.")
    if depth is not None and (diff or assume):
        raise InputError("--diff and --assume apply to one layer's kernel. Leave out --depth.")
    with destination(output) as write:
        with progress_bar("Deriving the kernel"):
            if depth is None:
                kernel = nv.derive(activation, assume=options.assumptions(assume))
                source = (kernel.diff(*diff) if diff else kernel).source(target)
            else:
                net = options.network(activation, depth, weight_var, bias_var, weights)
                source = net.source(target)
        write([source])
