"""The predicted W_2 at each choice of widths, or the reason why there is none."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from nngpverify.limit.fluctuations.network import Fluctuations, fluctuations
from nngpverify.limit.fluctuations.width import least_stretch
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import Network


@dataclass(frozen=True)
class Prediction:
    distances: tuple[Estimate, ...]
    rate: float
    required_width: int | None
    summary: str


def prediction(
    net: Network, x: Array, plans: Sequence[tuple[int, ...]], n_out: int, seed: int, target: float
) -> Prediction:
    @cache
    def of_shape(shape: tuple[int, ...]) -> Fluctuations:
        return fluctuations(net, x, width=shape, n_out=n_out, seed=seed)

    def at(widths: tuple[int, ...]) -> Estimate:
        common = math.gcd(*widths)
        return of_shape(tuple(n // common for n in widths)).distance.at(common)

    try:
        unit, distances = of_shape((1,) * net.depth), tuple(map(at, plans))
    except InputError as refusal:
        unknown = Estimate(math.nan, math.inf, "estimate")
        return Prediction((unknown,) * len(plans), -0.5, None, f"No prediction. {refusal}")
    stretch = 1e24  # where only the leading order is left
    constant = unit.distance.at(stretch).value * stretch**-unit.rate
    summary = (
        f"With every hidden layer of width n, the expansion predicts W_2 = {constant:.4g}/"
        f"{'n' if unit.rate == -1 else 'sqrt(n)'} to leading order."
    )
    width = None
    with suppress(InputError):  # no width that fits in an integer
        width = least_stretch(unit.distance, target)
        summary += f" W_2 <= {target:g} needs n >= {width:,}."
    return Prediction(distances, unit.rate, width, summary)
