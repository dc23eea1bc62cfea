"""The error of a float64 kernel entry, relative to sqrt(K_aa K_bb).

It is a few ulps a layer, but a chaotic network magnifies the rounding between close inputs as it
does their distance. So that part is measured, by moving inputs in their last bits. A kernel that is
integrated by sampling brings an error of its own, which is far larger.
"""

from typing import Any

import numpy as np

from nngpverify.codegen.loop import layer_code
from nngpverify.limit.matrix import is_universal
from nngpverify.limit.posterior.problem import Problem
from nngpverify.model.arrays import Array
from nngpverify.model.layers import is_generalised

_IN_A_LAYER, _IN_A_SERIES = 1.5e-15, 4e-15
_NUDGE = 1 + 2.0**-51
_MARGIN = 4
_CALM = 2e-13  # up to here, assume that some inputs are close, rather than look
_UNRESOLVED = 2e-7  # between positions, a smaller angle is taken as 0
_SMOOTH = 1e-10  # the most that this angle moves a kernel with no jump and no chaos
_PROBED_ROWS, _SAMPLED_ROWS = 8, 32
_BLOCK = 2**22


def is_integrated(net: Any) -> bool:
    """Whether its kernel comes from sampling or cubature, and so has few digits."""
    return bool(is_generalised(net) and net.is_sampled) or not is_universal(net.layers)


def kernel_error(problem: Problem) -> tuple[float, str]:
    """The error, and what to blame if it is large."""
    net, usual = problem.net, _IN_A_LAYER * (problem.net.depth + 2)
    if is_integrated(net):
        found = net.nngp_estimate(_spread(problem.inputs, _SAMPLED_ROWS))
        error = _of_matrix(found.error, found.value)
        if is_generalised(net) and net.is_sampled:
            return usual + _MARGIN * error, "a vector-valued activation is integrated by sampling"
        return usual + error, "a non-Gaussian first layer is integrated numerically"
    usual += sum(_IN_A_SERIES - _IN_A_LAYER for s in net.activations if not layer_code(s))
    x = _spread(problem.x_train, _PROBED_ROWS)
    variance = problem.prior_variance(x)
    worst = _relative(net.nngp(x, x * _NUDGE).diagonal() - variance, variance)
    blur = 0.0
    if is_generalised(net) and not net.fully_connected:
        moved = x + _UNRESOLVED * np.abs(x).max() * np.random.default_rng(0).normal(size=x.shape)
        middle = (variance + problem.prior_variance(moved)) / 2
        blur = _relative(middle - net.nngp(x, moved).diagonal(), middle * (variance > 0))
    if worst > _CALM or blur > _SMOOTH:
        worst = _between_inputs(problem, blur)
    cause = "the network is chaotic or its activation jumps, and some inputs are close"
    return usual + _MARGIN * worst, cause


def _between_inputs(problem: Problem, blur: float) -> float:
    """Over every pair in use. A copy of an input is not close to it: its entry is the variance.

    Other inputs whose outputs are correlated to within `blur` of 1 may be wrong by that much.
    """
    net, x, train = problem.net, problem.inputs, problem.x_train
    labels = np.unique(x, axis=0, return_inverse=True)[1].ravel()
    variance = problem.prior_variance(x)[:, None]
    worst, step = 0.0, max(_BLOCK // len(train), 1)
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        is_copy = labels[rows, None] == labels[: len(train)]
        other = np.where(is_copy, variance[rows], net.nngp(x[rows], train * _NUDGE))
        scale = np.sqrt(variance[rows]) * np.sqrt(variance[: len(train)].T)
        kernel = net.nngp(x[rows], train)
        is_blurred = blur and ((np.abs(kernel) > (1 - blur) * scale) & ~is_copy).any()
        worst = max(worst, _relative(other - kernel, scale), blur * is_blurred)
    return worst


def _spread(x: Array, most: int) -> Array:
    return x[:: (len(x) - 1) // most + 1]


def _of_matrix(errors: Array, kernel: Array) -> float:
    deviation = np.sqrt(kernel.diagonal())
    return _relative(errors, np.outer(deviation, deviation))


def _relative(change: Array, scale: Array) -> float:
    return float(np.max(np.abs(change) / np.where(scale > 0, scale, 1.0)))
