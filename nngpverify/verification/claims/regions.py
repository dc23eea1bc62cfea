"""Whether a clip or an epsilon accounts for the points at which a claim is wrong."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.verification.claims.explanations import Suspect
from nngpverify.verification.claims.phrases import short

Mask = NDArray[np.bool_]
Guard = Callable[[float, Array, Array, Array], tuple[Array, Array, Array]]

# How each guard changes (var1, var2, rho), by the words for it.
_GUARDS: dict[str, Guard] = {
    "rho clipped at 1 - {}": lambda e, a, b, r: (a, b, np.clip(r, e - 1, 1 - e)),
    "rho clipped from above at 1 - {}": lambda e, a, b, r: (a, b, np.minimum(r, 1 - e)),
    "rho shrunk by a factor 1 - {}": lambda e, a, b, r: (a, b, r * (1 - e)),
    "an epsilon of {} added to each variance": lambda e, a, b, r: (
        (a + e, b + e, r * np.sqrt(a / (a + e) * b / (b + e)))
    ),
    "each variance raised to an epsilon of {}": lambda e, a, b, r: (
        (u := np.maximum(a, e), v := np.maximum(b, e), r * np.sqrt(a / u * b / v))
    ),
    "an epsilon of {} added to sqrt(var1*var2) in rho": lambda e, a, b, r: (
        (a, b, r / (1 + e / np.sqrt(a * b)))
    ),
    "an epsilon of {} added to var1*var2 in rho": lambda e, a, b, r: (
        (a, b, r / np.sqrt(1 + e / (a * b)))
    ),
    "an epsilon of {} added to var1*var2": lambda e, a, b, r: (
        (a * (g := np.sqrt(1 + e / (a * b))), b * g, r / g)
    ),
}


def correlations(points: Array) -> Array:
    """0 at zero variance."""
    var1, var2, cov = points
    with np.errstate(all="ignore"):
        rho = cov / np.where(var1 == var2, var1, np.sqrt(var1) * np.sqrt(var2))
    clipped: Array = np.clip(np.nan_to_num(rho), -1, 1)
    return clipped


def guard(suspect: Suspect, points: Array, claimed: Array, truth: Array, size: Array) -> list[str]:
    """The clip or epsilon with which the true formula gives the claim's values, if there is one."""
    from scipy.optimize import brentq

    with np.errstate(all="ignore"):
        usable = (points[:2].min(axis=0) > 1e-40) & (points[:2].max(axis=0) < 100) & (size > 0)
        usable &= np.isfinite(claimed) & np.isfinite(truth)
        errors = np.where(usable, np.abs(claimed - truth) / size, 0)
        if errors.max() <= suspect.tolerance:
            return []
        # An error that is neither noise nor saturated tells the size of its cause best.
        best = np.argmin(np.abs(np.log(errors / math.sqrt(suspect.tolerance) / 100)))
    moved = np.array([*points[:2], correlations(points)])

    def misfit(
        change: Guard, log_size: float, chosen: Mask | slice = slice(best, best + 1)
    ) -> Array:
        var1, var2, rho = change(math.exp(log_size), *moved[:, chosen])
        return suspect.truth(var1, var2, rho * np.sqrt(var1 * var2)) - claimed[chosen]

    for words, change in _GUARDS.items():
        with suppress(InputError, ValueError), np.errstate(all="ignore"):  # no root: not this one
            root = brentq(partial(lambda c, z: misfit(c, z)[0], change), -100, -2, xtol=1e-9)
            allowed = (suspect.tolerance * size + 0.05 * np.abs(claimed - truth))[usable]
            if np.all(np.abs(misfit(change, root, usable)) <= allowed):
                return [f"Its errors are those of {words.format(short(math.exp(root), 2))}."]
    return []
