"""An Expectation at arrays of points, with a measured error."""

import math

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import Expectation
from nngpverify.runtime.threads import single_threaded_blas
from nngpverify.series import boundary, hermite, quadrature, spikes
from nngpverify.series.boundary import Side
from nngpverify.series.integrand import Integrand, integrand
from nngpverify.series.score import score_form

TOLERANCE = 1e-12
_FEW = 4  # points that are quicker to integrate than to expand
_BATCH = 4096


@single_threaded_blas()  # the products here are small: threads would only wait for each other
def expectation_values(
    e: Expectation, var1: Array, var2: Array, cov: Array, *, tolerance: float = TOLERANCE
) -> tuple[Array, Array]:
    """The values and their absolute errors, at points that `float_points` has checked.

    An AccuracyError if an error would exceed `tolerance` times sqrt(E f(u)^2 E g(v)^2).
    """
    shape = np.shape(cov)
    var1, var2, cov = np.ravel(var1), np.ravel(var2), np.ravel(cov)
    e.require_convergence(var1.max(initial=0), var2.max(initial=0))
    f, g = integrand(e.left, e.left_order), integrand(e.right, e.right_order)
    values, errors = np.empty((2, len(cov)))
    flat = (var1 == 0) | (var2 == 0)
    if flat.any():
        values[flat], errors[flat] = _product_of_means(f, var1[flat], g, var2[flat], tolerance)
    if not flat.all():
        var1, var2, cov = var1[~flat], var2[~flat], cov[~flat]
        rho, gap = correlation(var1, var2, cov)
        values[~flat], errors[~flat] = _general(f, var1, g, var2, rho, gap, tolerance)
    scale = float(e.scale)
    return (scale * values).reshape(shape), (abs(scale) * errors).reshape(shape)


def correlation(var1: Array, var2: Array, cov: Array) -> tuple[Array, Array]:
    """rho, and 1 - |rho| to full relative accuracy, for positive variances."""
    rho = np.clip(cov / np.sqrt(var1) / np.sqrt(var2), -1, 1)
    gap = 1 - np.abs(rho)
    near = gap < 0.1
    half1, half2 = np.frexp(var1[near])[1] // 2, np.frexp(var2[near])[1] // 2
    product, product_rest = _exact_product(
        np.ldexp(var1[near], -2 * half1), np.ldexp(var2[near], -2 * half2)
    )
    square, square_rest = _exact_product(*[np.ldexp(cov[near], -half1 - half2)] * 2)
    determinant = np.maximum((product - square) + (product_rest - square_rest), 0)
    gap[near] = determinant / product / (2 - gap[near])
    return np.copysign(np.where(near, 1 - gap, rho), rho), gap


def require_tolerance(f: Integrand, errors: Array, tolerance: float = TOLERANCE) -> None:
    if not np.all(errors <= tolerance):
        raise _shortfall(f, errors, tolerance)


def _shortfall(f: Integrand, errors: Array, tolerance: float) -> InputError:
    return f.refusal(f"its error is {errors.max(initial=0):.1e} of its scale, above {tolerance:g}")


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's a b = product + rest."""
    a_high, b_high = (134217729.0 * x - (134217729.0 * x - x) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _general(
    f: Integrand, var1: Array, g: Integrand, var2: Array, rho: Array, gap: Array, tolerance: float
) -> tuple[Array, Array]:
    first, second = np.sqrt(var1), np.sqrt(var2)
    try:
        values, errors, scale = _regular(f, first, g, second, rho, gap)
        poor = errors > tolerance * scale
        failure: InputError = _shortfall(
            max(f, g, key=lambda h: h.order), errors[poor] / scale[poor], tolerance
        )
        if f.spikes or g.spikes:
            more, more_errors = spikes.spike_terms(f, var1, g, var2, rho, gap)
            values, errors = values + more, errors + more_errors
    except InputError as error:
        (values, errors), poor, failure = np.empty((2, len(gap))), np.full(len(gap), True), error
    if poor.any() and not f.order + g.order:
        raise failure
    for batch in _batches(np.flatnonzero(poor)):
        with np.errstate(all="ignore"):
            found = score_form(f, first[batch], g, second[batch], rho[batch])
        values[batch], errors[batch], scale = found
        if not np.all((errors[batch] <= tolerance * scale) & np.isfinite(scale)):
            raise failure
    return values, errors


def _batches(index: hermite.Index) -> list[hermite.Index]:
    return [index[start : start + _BATCH] for start in range(0, len(index), _BATCH)]


def _regular(
    f: Integrand, first: Array, g: Integrand, second: Array, rho: Array, gap: Array
) -> tuple[Array, Array, Array]:
    """The regular parts' term at these standard deviations, its error and its scale."""
    left, right = Side(f, *_distinct(first)), Side(g, *_distinct(second))
    if len(gap) <= _FEW:
        points = zip(first, second, np.copysign(1, rho), gap, strict=True)
        values, errors = np.array([boundary.entry(f, a, g, b, *rest) for a, b, *rest in points]).T
    else:
        values, errors = _mehler(left, right, rho, gap)
        if (slow := np.flatnonzero(np.isnan(values))).size:
            sides = left.select(slow), right.select(slow)
            values[slow], errors[slow] = boundary.near_boundary(*sides, rho[slow], gap[slow])
    with np.errstate(over="ignore"):
        scale = _norms(left) * _norms(right)
    if not np.isfinite(scale).all():
        raise f.refusal("the result overflows")
    return values * scale, errors * scale, scale


def _distinct(sigmas: Array) -> tuple[Array, hermite.Index]:
    distinct = np.unique(sigmas)
    return distinct, np.searchsorted(distinct, sigmas)


def _norms(side: Side) -> Array:
    if len(side.sigmas) > _FEW:
        return hermite.norms(side.f, side.sigmas)[0][side.which]
    return np.concatenate([quadrature.norms(side.f, s)[0] for s in side.sigmas[:, None]])[
        side.which
    ]


def _mehler(left: Side, right: Side, rho: Array, gap: Array) -> tuple[Array, Array]:
    """sum_k c_k c'_k rho^k and its error; NaN where the tail bound is not met."""
    values, errors = np.full((2, len(gap)), np.nan)
    shared = None
    if len(left.sigmas) + len(right.sigmas) <= 4 * _BATCH:
        shared = hermite.expansions(left[:2], right[:2], gap=gap.min())
    ranks = np.argsort((255 * np.sqrt(gap)).astype(np.uint8), kind="stable")  # like with like
    for batch in _batches(ranks):
        i, j = left.which[batch], right.which[batch]
        if shared:
            a, b = shared
        else:
            sides = (left.f, left.sigmas[i]), (right.f, right.sigmas[j])
            a, b = hermite.expansions(*sides, gap=gap[batch].min())
            i = j = np.arange(len(batch))
        decay = (a.decay.take(i, axis=1) + b.decay.take(j, axis=1)) / 2
        enough = decay <= -np.log1p(-np.minimum(gap[batch], 0.999))
        fast = enough.any(axis=0)
        terms = hermite.STRIDE * (1 + enough.argmax(axis=0).max())
        i, j, batch = i[fast], j[fast], batch[fast]
        products = a.coefficients[i, :terms] * b.coefficients[j, :terms]
        values[batch] = np.polynomial.polynomial.polyval(rho[batch], products.T, tensor=False)
        errors[batch] = a.errors[i] + b.errors[j] + hermite.TAIL
    return values, errors


def _product_of_means(
    f: Integrand, var1: Array, g: Integrand, var2: Array, tolerance: float
) -> tuple[Array, Array]:
    (a, a_error), (b, b_error) = means(f, var1, tolerance), means(g, var2, tolerance)
    with np.errstate(invalid="ignore", over="ignore"):
        # Beside an infinite mean, one that is zero within its error is zero: it is so by symmetry.
        zero = (np.isinf(a) & (np.abs(b) <= b_error)) | (np.isinf(b) & (np.abs(a) <= a_error))
        values = np.where(zero, 0.0, a * b)
        errors = np.abs(a) * b_error + np.abs(b) * a_error
    return values, np.where(np.isfinite(errors), errors, 0.0)


def means(f: Integrand, variances: Array, tolerance: float = TOLERANCE) -> tuple[Array, Array]:
    """E f(u) and its error."""
    sigmas, index = _distinct(np.sqrt(variances))
    values, errors = np.zeros((2, len(sigmas)))
    positive = sigmas > 0
    if positive.any():
        (expansion,) = hermite.expansions((f, sigmas[positive]), gap=1.0)
        require_tolerance(f, expansion.errors, tolerance)
        norms = hermite.norms(f, sigmas[positive])[0]
        extra = spikes.spike_means(f, sigmas[positive])
        values[positive] = norms * expansion.coefficients[:, 0] + extra
        errors[positive] = norms * expansion.errors + 1e-13 * np.abs(extra)
    if not positive.all():
        values[0] = spikes.mean_at_zero(f)
        errors[0] = 2 * f.uncertainty(np.zeros(1))[0]
        errors[0] += quadrature.ROUNDING * abs(values[0]) if math.isfinite(values[0]) else 0
    return values[index], errors[index]
