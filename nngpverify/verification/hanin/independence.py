"""Output coordinates are uncorrelated at every width, and independent only in the limit.

At finite width they share the last hidden layer: Cov(z_1^2, z_2^2) = Var S, of order 1/n.
"""

from functools import partial

import numpy as np

from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.arrays import Array
from nngpverify.report.data import Curve, Plot, Section
from nngpverify.verification.hanin.extrapolation import Approach
from nngpverify.verification.hanin.study import Study


def independence_section(study: Study) -> Section:
    rows, widths = study.rows, study.widths
    sd = np.sqrt(gram_matrix(study.net.layers, study.x[rows], only_diagonal=True))
    draws = study.outputs(study.simulated).map(partial(_dependence, np.where(sd > 0, sd, 1.0)))
    found = Approach(draws, np.zeros(2 * len(rows)))
    verdict, grounds = found.judgement
    shown = int(found.means[:, : len(rows)].sum(axis=0).argmax())
    squares = found.curve("squares, with 95% intervals", shown)
    summary = (
        f"The correlation between the squares of two outputs is {squares.y[0]:.2g} at width "
        f"{widths[0]} and {squares.y[-1]:.2g} at width {widths[-1]}. "
        f"It should tend to 0; {grounds}."
    )
    names = [f"{kind}, row {row}" for kind in ("squares", "outputs") for row in rows]
    slope = Curve("1/n", widths, [squares.y[-1] * widths[-1] / n for n in widths], style="dashed")
    blocks = (
        found.table("Cov(z_1^2, z_2^2) / 2 K^2 for squares, and Cov(z_1, z_2) / K.", names),
        Plot(
            f"Dependence between two outputs at row {rows[shown]}",
            "width n",
            "Cov(z_1^2, z_2^2) / 2 K^2",
            [squares, slope],
            log_x=True,
            log_y=True,
        ),
    )
    data = {"correlation_of_squares": squares.y, "row": rows[shown]}
    return Section("Independent outputs", summary, verdict, "statistical", blocks, data)


def _dependence(sd: Array, outputs: Array) -> Array:
    z = outputs / sd[:, None]
    return np.hstack([_shared(z * z) / 2, _shared(z)])


def _shared(values: Array) -> Array:
    """Each network's mean product of deviations, over all pairs of different outputs."""
    deviations, count = values - values.mean(axis=(0, 2), keepdims=True), values.shape[-1]
    pairs = deviations.sum(axis=-1) ** 2 - np.vecdot(deviations, deviations)
    return np.asarray(pairs / (count * (count - 1)))
