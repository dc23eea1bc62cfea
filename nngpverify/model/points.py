"""The kernel's domain: var1 >= 0, var2 >= 0 and |cov| <= sqrt(var1 var2)."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nngpverify.model.arrays import Array, entry_name, first_index, real_array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.limits import MAX_DIGITS

NAMES = ("var1", "var2", "cov")
# How far |rho| may pass 1 and still count as 1: what a long dot product can lose.
ROUNDING = 2.0**-44
ROUNDING_FLOAT32 = 2.0**-20
_MAX_EXPONENT_BITS = 33_220


class Point(NamedTuple):
    """An exact point. `cov` may lie past the boundary by rounding; that counts as rho = +-1."""

    var1: Fraction
    var2: Fraction
    cov: Fraction

    @property
    def determinant(self) -> Fraction:
        return max(self.var1 * self.var2 - self.cov**2, Fraction(0))


def exact_point(var1: Any, var2: Any, cov: Any) -> Point:
    """Floats count at their binary value, and text such as "1/3" or "sqrt(2)" as it reads."""
    # Irrational numbers are rounded outward, so that (1, 2, "sqrt(2)") is on the boundary.
    point = Point(
        exact_fraction(var1, "var1", -1),
        exact_fraction(var2, "var2", -1),
        exact_fraction(cov, "cov", 1),
    )
    for name, variance in zip(NAMES, point[:2], strict=False):
        if variance < 0:
            raise _negative_variance(name, variance)
    if point.cov**2 > point.var1 * point.var2 * Fraction(1 + ROUNDING) ** 2:
        raise _outside("cov", var1, var2, cov)
    return point


def float_points(var1: Any, var2: Any, cov: Any) -> tuple[Array, Array, Array]:
    """The three arguments as float64 arrays of one shape, checked to lie in the domain."""
    given = (var1, var2, cov)
    arrays = [real_array(value, name) for value, name in zip(given, NAMES, strict=True)]
    for name, variance in zip(NAMES, arrays[:2], strict=False):
        if variance.size and variance.min() < 0:
            index = first_index(variance < 0)
            raise _negative_variance(entry_name(name, index), variance[index])
    try:
        first, second, covariance = np.broadcast_arrays(*arrays)
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise InputError(f"var1, var2 and cov have shapes {shapes}, which do not match.") from None
    single = any("float32" in str(getattr(value, "dtype", "")) for value in given)
    room = 1 + (ROUNDING_FLOAT32 if single else ROUNDING)
    with np.errstate(over="ignore", under="ignore"):
        outside = np.abs(covariance) > np.sqrt(arrays[0]) * (np.sqrt(arrays[1]) * room)
    if outside.any():
        index = first_index(outside)
        raise _outside(entry_name("cov", index), first[index], second[index], covariance[index])
    return first, second, covariance


def exact_fraction(value: Any, name: str, outward: int = 0) -> Fraction:
    """An irrational number is cut far beyond any digits asked for, toward `outward` in size."""
    if hasattr(value, "_mpf_") and value._mpf_[3] >= 0:  # finite, from mpmath or SymPy
        sign, mantissa, exponent, bits = value._mpf_
        if abs(exponent + bits) > _MAX_EXPONENT_BITS:
            raise InputError(f"{name} is past the limit of 1e-10000 to 1e10000 in size.")
        return int(-mantissa if sign else mantissa) * Fraction(2) ** int(exponent)
    if isinstance(value, int | Fraction):
        return Fraction(value)
    if isinstance(value, str) or hasattr(value, "free_symbols"):
        from nngpverify.model.definition import exact_number

        number = exact_number(value)
        if number.is_Rational:
            return Fraction(number.p, number.q)
        digits = 2 * MAX_DIGITS + 200
        return exact_fraction(number.evalf(digits + 9), name, 0) * (
            1 + Fraction(outward, 10**digits)
        )
    array = real_array(value, name)
    if array.ndim:
        raise InputError(f"{name} must be one number here, not {quoted(value)}.")
    return Fraction(float(array))


def _negative_variance(name: str, value: Any) -> InputError:
    return InputError(f"{name} is {value}, but a variance cannot be negative.")


def _outside(name: str, var1: Any, var2: Any, cov: Any) -> InputError:
    return InputError(
        f"{name} is {cov}, which is beyond sqrt(var1*var2) for var1 = {var1} and var2 = {var2}. "
        "The arguments are (var1, var2, cov): two variances, then their covariance."
    )
