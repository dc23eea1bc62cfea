"""The one question that every witness answers."""

from dataclasses import dataclass, replace
from fractions import Fraction

from nngpverify.model.activation import Activation
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.limits import MAX_DERIVATIVE_ORDER


@dataclass(frozen=True)
class Expectation:
    """scale * E[left^(left_order)(u) right^(right_order)(v)], for centred Gaussian (u, v).

    Derivatives are distributions. At rho = +-1 the value is the limit from inside, which may be
    infinite. At zero variance it is the product of the two means, where the mean of f at
    variance 0 is f(0), that of a derivative is its limit as the variance falls, and 0 * inf = 0.
    """

    left: Activation
    right: Activation
    left_order: int = 0
    right_order: int = 0
    scale: Fraction = Fraction(1)

    def diff(self, *names: str) -> "Expectation":
        """A partial derivative in var1, var2 or cov, by Price's theorem."""
        rules = {"var1": (2, 0, 2), "var2": (0, 2, 2), "cov": (1, 1, 1)}
        result = self
        for name in map(str, names):
            if name not in rules:
                raise InputError(f"Cannot differentiate in {quoted(name)}: use var1, var2 or cov.")
            left, right, divisor = rules[name]
            result = replace(
                result,
                left_order=result.left_order + left,
                right_order=result.right_order + right,
                scale=result.scale / divisor,
            )
        if result.left_order + result.right_order > 2 * MAX_DERIVATIVE_ORDER:
            raise InputError(
                f"Derivatives of the kernel are limited to order {MAX_DERIVATIVE_ORDER}."
            )
        return result

    def require_convergence(self, var1: float | Fraction, var2: float | Fraction) -> None:
        """An error if the expectation diverges at these variances."""
        self.left.require_convergence(var1)
        self.right.require_convergence(var2)


def kernel_of(activation: Activation) -> Expectation:
    """T = E[s(u) s(v)]."""
    return Expectation(activation, activation)
