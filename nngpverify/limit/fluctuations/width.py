"""The width that a given accuracy needs."""

import math
from bisect import bisect_left
from numbers import Real
from typing import Any

from nngpverify.limit.fluctuations.network import MAX_WIDTH, fluctuations
from nngpverify.limit.fluctuations.transport import Distance
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Network


def required_width(net: Network, x: Any, w2: float = 0.01, *, n_out: int = 1, seed: int = 0) -> int:
    """The least common width at which the predicted W_2 to the limit is at most `w2`.

    >>> from nngpverify import MLP
    >>> required_width(MLP(depth=1, activation="relu", weight_var=2.0), [[0.5**0.5]], w2=0.01)
    154
    """
    target = positive_distance(w2)
    return least_stretch(fluctuations(net, x, width=1, n_out=n_out, seed=seed).distance, target)


def least_stretch(distance: Distance, target: float) -> int:
    least = max(math.ceil(distance.onset.stretch), 1)
    stretch = least + bisect_left(
        range(least, MAX_WIDTH), True, key=lambda n: distance.at(n).value <= target
    )
    if stretch == MAX_WIDTH:
        raise InputError(
            f"w2={target:g} needs a width above {MAX_WIDTH:.1e}. Ask for a larger one."
        )
    return stretch


def positive_distance(w2: Any) -> float:
    if isinstance(w2, bool) or not isinstance(w2, Real) or not 0 < float(w2) < math.inf:
        raise InputError(f"w2 must be a positive number, such as 0.01; got {quoted(w2)}.")
    return float(w2)
