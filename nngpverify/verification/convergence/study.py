"""`convergence`: from what a user passes to one of the two reports."""

from collections.abc import Callable
from concurrent.futures import Executor
from numbers import Real
from typing import Any, overload

import numpy as np

from nngpverify.limit.fluctuations.width import positive_distance
from nngpverify.limit.matrix import layer_kernels
from nngpverify.limit.moments import require_expansion
from nngpverify.model.arrays import input_rows
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Network, per_layer, require_network
from nngpverify.model.limits import whole_number
from nngpverify.report.report import Report
from nngpverify.verification.convergence.distance import Experiment
from nngpverify.verification.convergence.kernel import kernel_convergence
from nngpverify.verification.convergence.output import Convergence, mean_width, output_convergence

MAX_INPUTS = 32
_WIDTHS, _LITERAL_WIDTHS = (64, 256, 1024), (64, 128, 256, 512)
_LEAST_DRAWS = 100  # fewer say little about their own error
_HIGHEST_ORDER, _HIGHEST_INVERTED_ORDER = 100, 4
_SMALLEST, _LARGEST = 1e-70, 1e70


@overload
def convergence(
    net: Network, x: Any, widths: Any = None, *, of: None = None, **options: Any
) -> Convergence: ...
@overload
def convergence(net: Network, x: Any, widths: Any = None, *, of: Any, **options: Any) -> Report: ...
def convergence(  # type: ignore[misc]
    net: Network,
    x: Any,
    widths: Any = None,
    *,
    p: float = 2,
    seed: int = 0,
    draws: int | None = None,
    n_out: int = 1,
    w2: float = 0.01,
    of: Any = None,
    vector: bool = False,
    simulated: Network | None = None,
    executor: Executor | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Report:
    """Measure W_p from the output to its limit at each of `widths`, and judge its rate.

    An entry of `widths` is one number, or one for each hidden layer. The report also gives the
    width that reaches `w2`. `of=h` tests the empirical kernel of h for Gaussian fluctuations
    instead. `simulated` draws another network, to hold it against the limit of `net`.
    """
    net, x = require_network(net), input_rows(x)
    simulated = net if simulated is None else require_network(simulated)
    _require_problem(net, simulated, len(x), p)
    plans, target = _plans(simulated, widths), positive_distance(w2)
    seed, n_out = whole_number("seed", seed, least=0), whole_number("n_out", n_out)
    draws = None if draws is None else whole_number("draws", draws, least=_LEAST_DRAWS)
    limits = layer_kernels(net.layers, x)
    if not _SMALLEST < limits[-1].max() <= limits.max() < _LARGEST:
        raise InputError(
            f"The limit's variance is {limits[-1].max():.3g} at the output, and reaches "
            f"{limits.max():.3g}. Rescale x or weight_var to keep it within 1e-70 to 1e70."
        )
    experiment = Experiment(net, simulated, x, limits, float(p), n_out, seed, executor)
    settings = {**_settings(net), "x": x if x.size <= 64 else f"{len(x)} x {x.shape[1]}"}
    settings["widths"] = [plan[0] if len(set(plan)) == 1 else list(plan) for plan in plans]
    settings |= {"seed": seed} if simulated is net else {"seed": seed, "simulated": repr(simulated)}
    progress = progress or (lambda *_: None)
    if of is not None:
        return kernel_convergence(experiment, of, vector, plans, draws, progress, settings)
    settings |= {"p": p, "n_out": n_out}
    return output_convergence(experiment, plans, draws, target, progress, settings)


def _settings(net: Any) -> dict[str, Any]:
    return dict(net.settings()) if hasattr(net, "settings") else {"depth": net.depth}


def _require_problem(net: Network, simulated: Network, inputs: int, p: Any) -> None:
    if not net.depth:
        raise InputError("A network of depth 0 has no width to vary. Give it a hidden layer.")
    if simulated.depth != net.depth:
        raise InputError(f"simulated has depth {simulated.depth}; it needs net's, {net.depth}.")
    if inputs > MAX_INPUTS:
        raise InputError(
            f"convergence is limited to {MAX_INPUTS} inputs; got {inputs:,}. Pick a few rows."
        )
    for network in net, simulated:
        for number, layer in enumerate(network.layers, start=1):
            require_expansion(layer, number, is_first=number == 1)
    output = simulated.layers[-1]
    highest = _HIGHEST_ORDER if output.is_gaussian else _HIGHEST_INVERTED_ORDER
    if isinstance(p, bool) or not isinstance(p, Real) or not 1 <= float(p) <= highest:
        raise InputError(
            f"With {output.weights} output weights, p must be a number from 1 to {highest}; "
            f"got {quoted(p)}."
        )


def _plans(net: Network, widths: Any) -> list[tuple[int, ...]]:
    """The widths of the hidden layers for each measurement, from narrow to wide."""
    if widths is None:  # a non-Gaussian hidden layer needs its whole weight matrix
        widths = (
            _WIDTHS if all(layer.is_gaussian for layer in net.layers[1:-1]) else _LITERAL_WIDTHS
        )
    if isinstance(widths, str) or not np.iterable(widths) or not (entries := list(widths)):
        raise InputError(f"widths must be a list such as [64, 256, 1024]; got {quoted(widths)}.")
    plans = {
        tuple(whole_number("width", n) for n in per_layer("width", entry, net.depth))
        for entry in entries
    }
    if len(set(map(mean_width, plans))) < len(plans):
        raise InputError(f"Two entries of widths have the same sum of 1/n: {quoted(widths)}.")
    return sorted(plans, key=mean_width)
