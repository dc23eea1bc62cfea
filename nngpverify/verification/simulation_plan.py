"""What to simulate: a few inputs, the widths, and enough draws. All is fixed before any draw."""

import math
from typing import Any

import numpy as np

from nngpverify.limit.moments import entry_values, first_kernel
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import kernel_of
from nngpverify.model.layers import Network
from nngpverify.model.limits import whole_number
from nngpverify.verification.simulation_identities import Conditional

MOST_ROWS = 4
WIDTHS = (64, 512, 4096)
LITERAL_WIDTHS = (16, 64, 256)  # a weight matrix costs n^2
_WIDEST = 1_000_000  # worth advising: a run then takes minutes
RESOLUTION = 0.01  # "verified" needs the power to refute this error in any layer's weight variance
_POWER = 3.0  # standard errors by which that error must clear the threshold
LEAST_DRAWS, USUAL_DRAWS, MOST_DRAWS = 500, 1000, 20_000


def checked_widths(given: Any, example: tuple[int, ...]) -> list[int]:
    widths = sorted({whole_number("width", n) for n in np.array(given, dtype=object).ravel()})
    if not widths:
        raise InputError(f"widths is empty. Give at least one, such as {list(example)}.")
    return widths


def telling_rows(x: Array) -> list[int]:
    """The longest and shortest rows, and those most and least aligned with the longest."""
    if len(x) <= MOST_ROWS:
        return list(range(len(x)))
    x = x / (np.abs(x).max() or 1.0)
    norms = np.linalg.norm(x, axis=1)
    rows = [int(norms.argmax())]
    cosines = x @ x[rows[0]] / np.where(norms > 0, norms, 1.0)
    for key in (norms, cosines, -cosines):
        taken = np.any([(x == x[row]).all(axis=1) for row in rows], axis=0)
        if not taken.all():
            rows.append(int(np.where(taken, np.inf, key).argmin()))
    return sorted(rows)


def exact_layers(net: Network) -> list[int]:
    """The l for which S^(l+1) given S^l is random, and obeys the Gaussian identities."""
    pairs = enumerate(zip(net.layers, net.layers[1:], strict=False), start=1)
    return [number for number, (layer, after) in pairs if layer.is_gaussian and after.weight_var]


def recursion(net: Network, x: Array, nudge: float = 0.0) -> Array:
    """K^1 .. K^(depth+1) by the Gaussian formula, with every correlation shrunk by `nudge`."""
    kernels = [first_kernel(net.layers[0], x)]
    shrink = 1 - nudge * (1 - np.eye(len(x)))
    for layer, s in zip(net.layers[1:], net.activations, strict=True):
        mean = entry_values(kernel_of(s), kernels[-1] * shrink)
        kernels.append(layer.bias_var + layer.weight_var * mean)
    return np.stack(kernels)


def neurons_needed(net: Network, kernels: Array, limit: float) -> float:
    """Neurons a layer, over all draws and widths, for RESOLUTION at the noisiest layer."""
    noise = 0.0
    for number in exact_layers(net):
        law = Conditional.given(net.activations[number - 1], kernels[number - 1])
        if law.usable.any():
            noise = max(noise, float(law.deviation.diagonal()[law.usable.diagonal()].min()))
    return neurons_to_resolve(noise, limit)


def neurons_to_resolve(noise: float, limit: float) -> float:
    """For RESOLUTION to clear the threshold `limit`, given one neuron's relative deviation."""
    return float(np.square((limit + _POWER) * noise / RESOLUTION))


def width_advice(needed: float) -> str:
    """What to do when the expansion in 1/n holds only from the width `needed`."""
    if needed <= _WIDEST:
        return f"try width {round_up(needed)}."
    return (
        "S fluctuates too much for it at any width that can be simulated. Try a smaller "
        "weight_var, smaller inputs or fewer layers."
    )


def round_up(count: float) -> int:
    """To two digits."""
    step = 10 ** max(len(str(int(count))) - 2, 0)
    return int(math.ceil(count / step) * step)
