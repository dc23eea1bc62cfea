"""An expectation to any number of digits, from the activations' definitions alone."""

from nngpverify.highprec.refinement import refined
from nngpverify.model.estimate import Estimate
from nngpverify.model.expectation import Expectation
from nngpverify.model.points import Point


def integrate(expectation: Expectation, point: Point, digits: int) -> Estimate:
    """The value to `digits` significant digits, with its error.

    A value that cannot be told from 0 at twice the digits comes back as about 0, with an error
    that covers it. Calls at one point share their inner integrals, so make them in a row.
    """
    return refined(expectation, point, digits, rigorous=False)
