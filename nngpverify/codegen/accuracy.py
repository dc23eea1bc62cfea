"""The error of floating-point code in units in the last place (ULP), set against conditioning."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nngpverify.codegen.evaluators import Symbols, float_evaluator, precise_evaluator
from nngpverify.model.arrays import Array
from nngpverify.model.precision import working_digits
from nngpverify.symbolic.edges import ClosedForm
from nngpverify.symbolic.special import Phi

ULP_STANDARD = 8  # times max(1, condition number)

_NUDGE = Fraction(1, 2**70)
_CORRELATIONS = (-1, -1 + 2**-40, -0.999, -0.6, 1e-9, 0.3, 0.9, 1 - 2**-30, 1)
_VARIANCES = {
    2: ((1, 1), (0.3, 7), (0.01, 0.02), (100, 60)),
    8: ((1e-8, 3e-8), (1e8, 1e8), (1e-8, 1e8)),
    300: ((1e-300, 3e-300), (1e300, 1e300), (1e-300, 1e300), (0, 2)),
}


def ulp_errors(values: Any, exact: Sequence[Any], dtype: Any = np.float64) -> Array:
    """|value - exact| over the spacing of `dtype` at the exact value, which is an mpmath number.

    NaN has an infinite error. A result that overflows must be the infinity of the right sign.
    """
    limits = np.finfo(dtype)
    errors = []
    with working_digits(40) as mp:
        for value, truth in zip(map(float, np.ravel(values)), map(mp.mpf, exact), strict=True):
            if abs(truth) > float(limits.max) or not math.isfinite(value):
                right = abs(truth) > float(limits.max) and value == math.copysign(math.inf, truth)
                errors.append(0.0 if right else math.inf)
                continue
            exponent = max(mp.mag(truth) - 1, limits.minexp) if truth else limits.minexp
            errors.append(float(mp.ldexp(abs(value - truth), int(limits.nmant - exponent))))
    return np.array(errors)


def condition_number(function: Callable[..., Any], point: Sequence[Any]) -> float:
    """sum |x_i dT/dx_i| / |T|, by differences that stay inside the domain.

    `function` takes exact Fractions (var1, var2, cov) and gives 30 digits or more.
    """
    exact = [Fraction(float(coordinate)) for coordinate in point]
    exact[2] = _inside(*exact)
    with working_digits(40) as mp:
        value, change = mp.mpf(function(*exact)), mp.zero
        for index, step in enumerate((_NUDGE, _NUDGE, -_NUDGE)):
            moved = [c * (1 + step) if i == index else c for i, c in enumerate(exact)]
            change += abs(mp.mpf(function(*moved)) - value)
        if not change or mp.isnan(change):
            return 0.0
        return float(change / abs(value) / float(_NUDGE)) if value else math.inf


def _inside(var1: Fraction, var2: Fraction, cov: Fraction) -> Fraction:
    """A cov past the boundary by rounding, moved to within a negligible distance of it."""
    if cov**2 <= var1 * var2:
        return cov
    product, unit = var1 * var2, 2**200
    root = math.isqrt(product.numerator * product.denominator * unit**2) + 1
    return Fraction(root if cov > 0 else -root, product.denominator * unit)


class Measured(NamedTuple):
    """The worst errors at points with variances from 10^-reach to 10^reach."""

    reach: int
    points: int
    ulps: float
    conditioned: float  # over max(1, condition number)
    scaled: float  # not in ULP, but as a share of the largest value at the same variances


@lru_cache(maxsize=64)
def measure(
    form: ClosedForm, symbols: Symbols, values: tuple[float, ...], variance_limit: float
) -> list[Measured]:
    """The generated float64 statements against the same closed form in mpmath."""
    quick, precise = float_evaluator(form, symbols), precise_evaluator(form, symbols)
    is_slow = form.inside.has(Phi)  # then only the absolute error is small, and only so far
    correlations = _CORRELATIONS[:: 2 if is_slow else 1]
    results, worst = [], Measured(0, 0, 0.0, 0.0, 0.0)

    def exact(*point: Any) -> Any:
        return precise(*point, *values, digits=30)

    for reach, pairs in list(_VARIANCES.items())[: 2 if is_slow else None]:
        for var1, var2 in pairs:
            if variance_limit < math.inf:
                var1, var2 = (variance_limit * v / (1 + v) * 0.99 for v in (var1, var2))
            scale = var1 if var1 == var2 else math.sqrt(var1) * math.sqrt(var2)
            points = [(var1, var2, rho * scale) for rho in correlations]
            truths, conditioned = [exact(*p) for p in points], worst.conditioned
            # Alone, a point takes the short form if it can; the general form is measured too.
            alone = [quick.value(*p, *values) for p in points]
            general = quick.with_magnitude(*np.array(points).T, *values)[0]
            errors = np.maximum(ulp_errors(alone, truths), ulp_errors(general, truths))
            for error, point in zip(errors, points, strict=True):
                if error > conditioned and not is_slow:
                    condition = max(1, condition_number(exact, point)) if error < math.inf else 1
                    conditioned = max(conditioned, error / condition)
            sizes = np.abs(np.array(truths, dtype=float))
            finite = np.isfinite(sizes) & (sizes > 0)
            shares = errors[finite] * np.spacing(sizes[finite]) / sizes[finite].max(initial=1e-300)
            ulps, scaled = max(worst.ulps, *errors), shares.max(initial=worst.scaled)
            worst = Measured(reach, worst.points + len(points), ulps, conditioned, scaled)
        results.append(worst)
    return results
