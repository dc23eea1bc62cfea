"""The public faces of the witness: `reference` and `enclose`."""

from collections.abc import Sequence
from typing import Any

from nngpverify.highprec.balls import exclusive_arb
from nngpverify.highprec.enclosure import enclose_expectation
from nngpverify.highprec.quadrature import integrate
from nngpverify.highprec.sampling import is_float_only
from nngpverify.model.activation import ActivationLike, as_activation
from nngpverify.model.estimate import Estimate
from nngpverify.model.expectation import Expectation, kernel_of
from nngpverify.model.points import exact_point

DEFAULT_DIGITS = 30


def reference(
    activation: ActivationLike,
    var1: Any,
    var2: Any,
    cov: Any,
    digits: int | None = None,
    *,
    diff: str | Sequence[str] | None = (),
) -> Estimate:
    """E[s(u) s(v)], or its derivative in the names in `diff`, by integrating the definition.

    `digits` counts significant digits. The default is 30; from a function that computes in
    float64, it is as many as that gives.
    """
    expectation = _expectation(activation, diff)
    if digits is None:
        with exclusive_arb():
            digits = 1 if is_float_only(expectation.left) else DEFAULT_DIGITS
    return integrate(expectation, exact_point(var1, var2, cov), digits)


def enclose(
    activation: ActivationLike,
    var1: Any,
    var2: Any,
    cov: Any,
    digits: int = DEFAULT_DIGITS,
    *,
    diff: str | Sequence[str] | None = (),
) -> Estimate:
    """The rigorous twin of `reference`, for an activation that is a formula."""
    return enclose_expectation(_expectation(activation, diff), exact_point(var1, var2, cov), digits)


def _expectation(activation: ActivationLike, diff: Any) -> Expectation:
    names = diff if isinstance(diff, tuple | list) else () if diff is None else (diff,)
    return kernel_of(as_activation(activation)).diff(*names)
