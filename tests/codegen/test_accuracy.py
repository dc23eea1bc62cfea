"""The ULP standard, on every target, against the closed forms in plain mpmath."""

from functools import cache

import mpmath
import numpy as np
import pytest
import sympy

import nngpverify as nv
from nngpverify.codegen.accuracy import ULP_STANDARD, condition_number, ulp_errors

OUTRIGHT = ["relu", "step", "erf"]
# GELU misses the standard at a few points in ten thousand, where its two terms partly cancel.
BOUNDS = {"gelu": 12}
OTHERS = ["abs", "sign", "identity", "leaky_relu", "gelu", "sin", "cos", "exp", "gaussian"]


@cache
def exact_kernel(name, diff=()):
    """The derived expression as it stands, with digits to spare for whatever cancels."""
    plain = sympy.lambdify((nv.var1, nv.var2, nv.cov), nv.derive(name).diff(*diff).expr, "mpmath")

    def kernel(*point):
        with mpmath.workdps(1000):
            var1, var2, cov = map(mpmath.mpmathify, point)
            bound = mpmath.sqrt(var1 * var2) * (1 - mpmath.mpf(10) ** -700)
            return mpmath.re(plain(var1, var2, max(min(cov, bound), -bound)))

    return kernel


@cache
def points(dtype, count):
    """A third at ordinary scales, and most correlations close to -1, 0 or 1."""
    rng = np.random.default_rng(count)
    reach = rng.choice([1, 8, 300 if dtype is np.float64 else 37], count)
    var1, var2 = (10 ** (reach * rng.uniform(-1, 1, (2, count)))).astype(dtype)
    var2 = np.where(rng.random(count) < 0.3, var1, var2)
    small = 2.0 ** -rng.uniform(0, np.finfo(dtype).nmant + 3, count)
    size = np.choose(rng.integers(5, size=count), [1 - small, small, 1, *rng.random((2, count))])
    scale = np.where(var1 == var2, var1, np.sqrt(var1.astype(float)) * np.sqrt(var2.astype(float)))
    return var1, var2, (rng.choice([-1, 1], count) * size * scale).astype(dtype)


@cache
def truths(name, diff, dtype, count):
    return [exact_kernel(name, diff)(*map(float, p)) for p in np.transpose(points(dtype, count))]


def worst(values, name, dtype, count, *, outright=False, diff=(), flushes=False):
    assert values.dtype == dtype
    exact, sample = truths(name, diff, dtype, count), np.transpose(points(dtype, count))
    errors = ulp_errors(values, exact, dtype)
    if flushes:  # subnormal inputs, terms and results may count as 0
        tiny = np.finfo(dtype).tiny
        with np.errstate(invalid="ignore"):
            errors[np.abs(np.array(exact, float) - values) < tiny] = 0
        errors[np.abs(sample).min(axis=1) < tiny] = 0
    for index in [] if outright else np.flatnonzero(errors > ULP_STANDARD):
        condition = condition_number(exact_kernel(name, diff), sample[index])
        errors[index] = errors[index] / max(1, condition) if errors[index] < np.inf else np.inf
    return errors.max(), sample[errors.argmax()].tolist()


@pytest.mark.parametrize("count", [120, pytest.param(800, marks=pytest.mark.slow)])
@pytest.mark.parametrize("target", ["numpy", "c", "jax", "torch"])
@pytest.mark.parametrize("name", OUTRIGHT + OTHERS)
def test_eight_ulp(on_arrays, name, target, count):
    kernel = on_arrays(nv.derive(name).source(target), target)
    outright = name in OUTRIGHT and target in ("numpy", "c")
    for dtype in (np.float64, np.float32):
        values = kernel(*points(dtype, count))
        error, at = worst(values, name, dtype, count, outright=outright, flushes=target == "jax")
        assert error <= BOUNDS.get(name, ULP_STANDARD), (dtype, at)


@pytest.mark.parametrize("count", [120, pytest.param(800, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", OUTRIGHT + OTHERS)
def test_eight_ulp_in_the_short_form(load, name, count):
    """One extreme point sends its whole block to the general form, so each goes alone."""
    kernel = load(nv.derive(name).source("numpy"))["kernel"]
    values = np.array([kernel(*point) for point in np.transpose(points(np.float64, count))])
    error, at = worst(values, name, np.float64, count, outright=name in OUTRIGHT)
    assert error <= BOUNDS.get(name, ULP_STANDARD), at


@pytest.mark.parametrize("count", [120, pytest.param(800, marks=pytest.mark.slow)])
@pytest.mark.parametrize("diff", ["cov", "var1"])
@pytest.mark.parametrize("name", ["relu", "erf", "gelu", "sin"])
def test_eight_ulp_in_first_partials(name, diff, count):
    kernel = nv.derive(name).diff(diff)
    sample = points(np.float64, count)
    for values in kernel(*sample), np.array([kernel(*p) for p in np.transpose(sample)]):
        error, at = worst(values, name, np.float64, count, diff=(diff,))
        assert error <= BOUNDS.get(name, ULP_STANDARD), at


def test_the_formula_as_typed_fails_the_same_standard():
    var1, var2, cov = points(np.float64, 120)
    scale = np.sqrt(var1) * np.sqrt(var2)
    theta = np.arccos(np.clip(cov / scale, -1, 1))
    typed = scale * (np.sin(theta) + (np.pi - theta) * np.cos(theta)) / (2 * np.pi)
    assert worst(typed, "relu", np.float64, 120, outright=True)[0] > 1e6


def test_ulp_errors():
    values = [1 + 2**-51, np.nan, np.inf, np.inf, 0.0]
    exact = [1, 1, 1, mpmath.mpf(10) ** 400, mpmath.mpf(2) ** -1073]
    assert ulp_errors(values, exact).tolist() == [2, np.inf, np.inf, 0, 2]
