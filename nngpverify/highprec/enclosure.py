"""A rigorous ball about an expectation, tails included."""

from nngpverify.highprec.branches import pieces_are_proved
from nngpverify.highprec.refinement import refined
from nngpverify.model.errors import AccuracyError, InputError, quoted
from nngpverify.model.estimate import Estimate
from nngpverify.model.expectation import Expectation
from nngpverify.model.points import Point


def enclose_expectation(expectation: Expectation, point: Point, digits: int) -> Estimate:
    """`integrate`, with nothing estimated: the true value is within `error` of `value`."""
    for activation in (expectation.left, expectation.right):
        if activation.function is not None:
            raise InputError(
                f"{activation.name} is a Python function, and samples of it bound nothing. "
                "Give a formula in x, or use reference() for an estimate."
            )
        if not pieces_are_proved(activation.require_values()):
            raise AccuracyError(
                f"The kinks found in {quoted(activation.name)} could not be proved to be all of "
                "them, so a bound would not be rigorous. Use reference() for an estimate."
            )
    return refined(expectation, point, digits, rigorous=True)
