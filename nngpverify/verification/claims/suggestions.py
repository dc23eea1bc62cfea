"""A `where` under which a refuted claim is verified. It is checked before it is offered."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.verification.claims.phrases import short
from nngpverify.verification.claims.question import Finding, Question
from nngpverify.verification.claims.reading import Vocabulary
from nngpverify.verification.claims.regions import Mask, correlations

_LEAST_POINTS = 3
_MOST_CHECKS = 3
_POSITIVE = "var1 > 0 and var2 > 0"
_UNIT = "var1 == 1 and var2 == 1"
_CORRELATIONS = [0.5, 0.8, *(float("0." + "9" * nines) for nines in range(1, 13))]
# A bound keeps this factor from the nearest wrong point, and at most this share of its exponent:
# a fault of rounding shows at few points, so the first one seen may be far from the first there is.
_MARGINS = ((4, 0.75), (40, 0.5))


def where_it_holds(
    question: Question, points: Array, wrong: Mask, verdict: Callable[[Question], Finding]
) -> Iterator[str]:
    """The largest simple region with no wrong point in which `verdict` verifies the claim."""
    sizes = dict(_clean_regions(points, wrong))
    for text in sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_CHECKS]:
        narrower = sympy.And(question.where, Vocabulary((), None).condition(text))
        with suppress(InputError):
            if verdict(replace(question, where=narrower)).verdict == "verified":
                joined = "" if question.where is sympy.true else ", joined to your own by 'and'"
                yield f"It does hold with where='{text}'{joined}."
                if text == _UNIT:
                    yield (
                        "So it is a formula for unit variance only, or it has a standard "
                        "deviation where a variance belongs."
                    )
                return


def _clean_regions(points: Array, wrong: Mask) -> Iterator[tuple[str, int]]:
    """Each with its number of points. Zero variance is left out only if it has to be."""
    positive = points[:2].min(axis=0) > 0
    for text, inside in _regions(points, wrong & positive):
        if (inside & wrong).any():
            text, inside = f"{text} and {_POSITIVE}".removeprefix(" and "), inside & positive
        if text and inside.sum() >= _LEAST_POINTS and not (inside & wrong).any():
            yield text, int(inside.sum())


def _regions(points: Array, wrong: Mask) -> Iterator[tuple[str, Mask]]:
    var1, var2, cov = points
    low, high = np.minimum(var1, var2), np.maximum(var1, var2)
    size = np.where(low > 0, np.abs(correlations(points)), np.inf)  # no test of rho holds at 0
    yield from {
        "": np.ones_like(wrong),
        "abs(rho) < 1": size < 1,
        "cov != 0": cov != 0,
        "cov >= 0": cov >= 0,
        "cov <= 0": cov <= 0,
        "cov > 0": cov > 0,
        "cov < 0": cov < 0,
        "var1 == var2": var1 == var2,
        _UNIT: (var1 == 1) & (var2 == 1),
        "var1 == var2 and cov == var1": (var1 == var2) & (cov == var1),
        "cov == 0": cov == 0,
    }.items()
    if not wrong.any():
        return
    large = wrong & (np.sqrt(high) >= 1 / np.sqrt(np.where(low > 0, low, 1)))
    too_small, too_large = low[wrong & ~large].max(initial=0), high[large].min(initial=math.inf)
    for factor, share in _MARGINS:
        if bounds := [r for r in _CORRELATIONS if 1 - r >= factor / 2 * (1 - size[wrong].min())]:
            yield f"abs(rho) <= {bounds[-1]}", size <= bounds[-1]
        least = 1 / _round_below(1 / float(too_small), factor, share) if too_small else 0
        most = _round_below(float(too_large), factor, share)
        tests = [f"min(var1, var2) >= {short(least)}"] if least else []
        tests += [f"max(var1, var2) <= {short(most)}"] if most < math.inf else []
        if tests and least < most:
            yield " and ".join(tests), (low >= least) & (high <= most)


def _round_below(limit: float, factor: float, share: float) -> float:
    """A power of ten with a margin under `limit`."""
    return float(10 ** np.floor(np.log10(min(limit / factor, limit**share))))
