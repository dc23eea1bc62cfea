"""A generalised network's output S: its mean against K + B, and its variance against C."""

import math
from typing import Any

import numpy as np

from nngpverify.finite.moments import Moments
from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.limit.generalised.fluctuations import sampled_fluctuations
from nngpverify.model.architecture import Architecture
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.report.data import Section, Table
from nngpverify.verification import simulation_plan as plan
from nngpverify.verification.simulation_expansion import entry_scale
from nngpverify.verification.simulation_identities import threshold


def expansion_section(
    net: Architecture, x: Array, drawn: Moments, width: int, seed: int, slack: float
) -> Section:
    """`drawn` are the moments of the output's S, and `slack` is the theory's relative error."""
    widths = (width,) * net.depth
    f = sampled_fluctuations(net, x, widths, 1, Sobol((seed,)))
    scale, bar = entry_scale(f.kernel) + 1e-6 * f.kernel.max(), threshold(f.kernel.size)
    # The expansion's small parameter is the relative variance of S; remainders are its square.
    small = min(float((f.variance / (scale**2 + 1e-300)).max()), 1e6)
    small += 5 * net.depth / width
    mean_error = np.hypot(np.sqrt(f.variance / drawn.count), f.mean_shift_error)
    variance_error = np.fmax(drawn.variance_error, f.variance * math.sqrt(2 / drawn.count))
    variance_error = np.hypot(variance_error, f.variance_error)
    mean_room = bar * mean_error + (small**2 + slack) * scale
    variance_room = bar * variance_error + 4 * small * f.variance + (small * scale) ** 2 / 25
    agrees = (np.abs(drawn.mean - f.kernel - f.mean_shift) <= mean_room).all() and (
        np.abs(drawn.variance - f.variance) <= variance_room
    ).all()
    size = net.layers[-1].positions
    columns = [
        (f.kernel + f.mean_shift, np.hypot(f.mean_shift_error, slack / 6 * scale)),
        (drawn.mean, drawn.mean_error),
        (f.variance, f.variance_error),
        (drawn.variance, drawn.variance_error),
    ]
    table = Table(
        f"The output's S at width {width}, against the limit K = nngp(x), its bias B and the "
        "delta method's variance" + (", at the first position." if size > 1 else "."),
        ["entry", "K + B", "mean of S", "delta method", "variance of S"],
        [
            [f"{a}, {b}", *(_estimate(c, (a * size, b * size)) for c in columns)]
            for a, b in zip(*np.triu_indices(len(x)), strict=True)
        ],
    )
    if agrees and small <= 0.25:
        summary = (
            f"At width {width}, the mean of S agrees with nngp(x) and its variance with the "
            "delta method, within noise and the terms of order 1/n^2."
        )
        return Section("", summary, "verified", None, [table])
    summary = (
        f"At width {width}, S is not yet as the expansion in 1/n says. That refutes nothing: "
        + plan.width_advice(max(8, 20 * small) * width)
    )
    return Section("", summary, "inconclusive", None, [table])


def _estimate(column: tuple[Array, Array], at: Any) -> Estimate:
    return Estimate(float(column[0][at]), float(column[1][at]), "standard error")
