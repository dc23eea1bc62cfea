"""The exponent of the width in a distance, and what it says of the bound that applies."""

import math
from collections.abc import Sequence

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.report.data import Verdict
from nngpverify.verification.convergence.distance import Measurement
from nngpverify.verification.convergence.upper import SCOPE

NO_RATE = Estimate(math.nan, math.inf, "standard error")
_REFUTE, _VERIFY = 4.0, 3.0  # standard errors
_HALF_GAP = 0.25  # between the exponents -1, -1/2 and 0
_MARGIN, _ROOM = 0.02, 1.05  # on the exponent, and on the prediction


def fitted_rate(widths: Array, distances: Sequence[Estimate], resolved: Sequence[bool]) -> Estimate:
    """The least-squares slope of log distance on log width, over the resolved widths.

    It is unweighted, so that it estimates the same slope as a fit to the exact distances.
    """
    kept = [d for d, clear in zip(distances, resolved, strict=True) if clear]
    if len(kept) < 2 or not all(0 < d.value < math.inf for d in kept):
        return NO_RATE
    shares = _shares(widths[list(resolved)])
    error = np.linalg.norm(shares * [d.error / d.value for d in kept])
    return Estimate(float(shares @ np.log([d.value for d in kept])), float(error), "standard error")


def judged(
    widths: Array,
    found: Sequence[Measurement],
    rates: tuple[Estimate, Estimate],
    expected: float,
    ceiling: float,
) -> tuple[Verdict, str]:
    """`rates` are those of the lower and the upper bound. Only a lower bound can refute.

    `ceiling` is the most that the expansion allows at the widest resolved width; inf where no
    theorem applies. A distance that nears its asymptote from below falls slowly, yet obeys it.
    """
    lower, upper = rates
    if all(m.at_limit for m in found):
        return "verified", "S is not random here, so the output has the limit's law at every width."
    if math.isnan(lower.value):
        if all(m.resolved for m in found):
            return "inconclusive", "One width gives no rate. Give at least two."
        if any(m.on_grid for m in found):
            return "inconclusive", (
                "Discrete output weights put the output on a grid here, which hides the distance. "
                "Give the output a bias, or continuous weights."
            )
        return "inconclusive", "Noise hides the distance, so no rate is fitted. Use more draws."
    kept = [m for m in found if m.resolved]
    next_order = np.log1p([m.remainder / m.lower.value for m in kept])
    allowance = np.abs(_shares(widths[[m.resolved for m in found]])) @ next_order
    exact = found[0].method == "exact"
    subject = "The distance" if exact else "The lower bound"
    falls = f"{subject} goes as n^({lower.value:.3f} +- {lower.error:.2g})"
    law = "c/n" if expected == -1 else "c/sqrt(n)"
    slower = lower.value - _REFUTE * lower.error > expected + allowance + _MARGIN
    last = kept[-1]
    larger = last.lower.value - _REFUTE * last.lower.error > _ROOM * ceiling + last.remainder
    if slower and larger:
        return "refuted", f"{falls}: slower than {law}, by more than the next order can explain."
    if any(m.contradicted for m in found):
        cause = "the kernel is wrong, or the layers are too narrow for so few draws"
        return "inconclusive", f"{falls}, but the draws miss the mean of S: {cause}."
    if larger:
        return "inconclusive", f"{falls}, but exceeds the prediction."
    if slower or not lower.value + _VERIFY * lower.error < expected + _HALF_GAP:
        return (
            "inconclusive",
            f"{falls}, which does not show {law}. Try wider layers or more draws.",
        )
    if not upper.value + _VERIFY * upper.error < expected + _HALF_GAP:
        why = " at these widths." if all(m.method == "Talagrand" for m in kept) else f". {SCOPE}"
        return "inconclusive", f"{falls}, in keeping with {law}, but no upper bound shows that{why}"
    both = "" if exact else f", and the upper as n^({upper.value:.3f} +- {upper.error:.2g})"
    return "verified", f"{falls}{both}, in keeping with W <= {law}."


def _shares(widths: Array) -> Array:
    """The slope is these times the logarithms of the distances."""
    centred = np.log(widths) - np.log(widths).mean()
    return np.asarray(centred / (centred @ centred))
