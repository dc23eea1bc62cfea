"""The error of a float64 kernel entry, relative to sqrt(K_aa K_bb).

It is a few ulps a layer, but a chaotic network magnifies the rounding between close inputs as it
does their distance. So that part is measured, by moving inputs in their last bits.
"""

import numpy as np

from nngpverify.limit.posterior.problem import Problem
from nngpverify.model.arrays import Array

_IN_A_LAYER = 1.5e-15
_NUDGE = 1 + 2.0**-51
_MARGIN = 4
_CALM = 2e-13  # up to here, assume that some inputs are close, rather than look
_PROBED_ROWS = 8
_BLOCK = 2**22


def kernel_rounding(problem: Problem) -> float:
    x = problem.x_train[:: len(problem.x_train) // _PROBED_ROWS + 1]
    variance = problem.prior_variance(x)
    worst = _relative(problem.net.nngp(x, x * _NUDGE).diagonal() - variance, variance)
    if worst > _CALM:
        worst = _between_inputs(problem)
    return float(_IN_A_LAYER * (problem.net.depth + 2) + _MARGIN * worst)


def _between_inputs(problem: Problem) -> float:
    """Over every pair in use. A copy of an input is not close to it: its entry is the variance."""
    net, x, train = problem.net, problem.inputs, problem.x_train
    labels = np.unique(x, axis=0, return_inverse=True)[1].ravel()
    variance = problem.prior_variance(x)[:, None]
    worst, step = 0.0, max(_BLOCK // len(train), 1)
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        is_copy = labels[rows, None] == labels[: len(train)]
        other = np.where(is_copy, variance[rows], net.nngp(x[rows], train * _NUDGE))
        scale = np.sqrt(variance[rows]) * np.sqrt(variance[: len(train)].T)
        worst = max(worst, _relative(other - net.nngp(x[rows], train), scale))
    return worst


def _relative(change: Array, scale: Array) -> float:
    return float(np.max(np.abs(change) / np.where(scale > 0, scale, 1.0)))
