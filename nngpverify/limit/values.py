"""Float64 values of any expectation: by its closed form where that keeps its digits."""

from functools import lru_cache
from typing import Any

import numpy as np

from nngpverify.codegen.evaluators import FloatEvaluator, float_evaluator, precise_evaluator
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.model.expectation import Expectation
from nngpverify.model.points import float_points
from nngpverify.series import pointwise
from nngpverify.symbolic.edges import closed_form
from nngpverify.symbolic.rational import OutOfReach
from nngpverify.symbolic.special import Phi

# Terms this much larger than their sum leave it a relative error near 1e-13.
MAX_CANCELLATION = 256
_MAX_IN_MPMATH = 10_000


def expectation_values(expectation: Expectation, var1: Any, var2: Any, cov: Any) -> Array:
    """The expectation at each point, broadcasting the three arguments."""
    point = float_points(var1, var2, cov)
    if point[0].size == 0:
        return np.empty(point[0].shape)
    expectation.require_convergence(float(point[0].max()), float(point[1].max()))
    evaluator = generated(expectation)
    if evaluator is None:
        return pointwise.expectation_values(expectation, *point)[0]
    if is_exact(expectation):
        return np.asarray(evaluator.value(*point))
    values, magnitudes = map(np.asarray, evaluator.with_magnitude(*point))
    lost = ~(magnitudes / MAX_CANCELLATION <= np.abs(values))
    if lost.any():
        values[lost] = _without_cancellation(expectation, *(part[lost] for part in point))
    return values


@lru_cache(maxsize=256)
def generated(expectation: Expectation) -> FloatEvaluator | None:
    form = closed_form(expectation)
    try:
        return None if form is None else float_evaluator(form)
    except OutOfReach:
        return None


def is_exact(expectation: Expectation) -> bool:
    """The built-in elementary forms cancel only as much as the problem itself does."""
    form = closed_form(expectation)
    builtin = expectation.left.builtin is not None and expectation.left == expectation.right
    return builtin and form is not None and not form.inside.has(Phi)


def _without_cancellation(expectation: Expectation, *point: Array) -> Any:
    try:
        return pointwise.expectation_values(expectation, *point)[0]
    except AccuracyError:
        if point[0].size > _MAX_IN_MPMATH:
            raise
    precise = precise_evaluator(closed_form(expectation))
    return [float(precise(*map(float, one), digits=17)) for one in zip(*point, strict=True)]
