"""T(var1, var2, cov) = E[s(u) s(v)], and its partial derivatives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mpmath
import sympy

from nngpverify.codegen.evaluators import precise_evaluator
from nngpverify.limit.values import expectation_values, generated
from nngpverify.model.activation import Activation, ActivationLike, as_activation
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import Expectation, kernel_of
from nngpverify.model.limits import MAX_DIGITS, whole_number
from nngpverify.model.points import exact_point
from nngpverify.report.data import Formula
from nngpverify.symbolic import derivation
from nngpverify.symbolic.certificate import Certificate, certify
from nngpverify.symbolic.edges import closed_form
from nngpverify.symbolic.special import Phi
from nngpverify.symbolic.steps import derivation_steps


def derive(activation: ActivationLike, *, assume: Mapping[str, str] | None = None) -> "Kernel":
    """The kernel of an activation: a closed form where the rules find one, else an integral.

    >>> derive("erf").expr
    2*asin(2*cov/(sqrt(2*var1 + 1)*sqrt(2*var2 + 1)))/pi
    """
    kernel = Kernel(as_activation(activation, assume))
    kernel.expr  # noqa: B018 - an activation whose kernel diverges fails here
    return kernel


@dataclass(frozen=True, repr=False)
class Kernel:
    """The kernel of `activation`, differentiated in each of `variables`."""

    activation: Activation
    variables: tuple[str, ...] = ()

    @cached_property
    def expectation(self) -> Expectation:
        return kernel_of(self.activation).diff(*self.variables)

    @cached_property
    def expr(self) -> sympy.Expr:
        """In the symbols `nv.var1`, `nv.var2` and `nv.cov`."""
        return derivation.expression(self.expectation)

    @property
    def is_closed_form(self) -> bool:
        return derivation.derive(self.expectation).expr is not None

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.activation.parameters

    @property
    def name(self) -> str:
        """T, dT/dcov, d2T/dvar1 dcov and so on."""
        order = len(self.variables)
        below = " ".join(f"d{variable}" for variable in self.variables)
        return f"d{order if order > 1 else ''}T/{below}" if order else "T"

    @cached_property
    def steps(self) -> tuple[Formula, ...]:
        """The derivation, each step with a caption, its text and its LaTeX."""
        return derivation_steps(self.expectation, self.name)

    @cached_property
    def certificate(self) -> Certificate:
        """The outcome of checking `expr` by differentiation, apart from the rules that found it."""
        if not self.is_closed_form:
            return Certificate((("there is no closed form to certify", False),))
        return certify(kernel_of(self.activation), self.expr, self.variables)

    def latex(self) -> str:
        return derivation.latex(self.expr)

    def diff(self, *variables: Any) -> "Kernel":
        """A partial derivative in "var1", "var2" or "cov". At |rho| = 1 it is the limit."""
        kernel = Kernel(self.activation, (*self.variables, *map(str, variables)))
        kernel.expectation  # noqa: B018 - an unknown variable fails here
        return kernel

    def subs(self, **values: Any) -> "Kernel":
        """The kernel with numbers in place of parameters."""
        return Kernel(self.activation.subs(**values), self.variables)

    def __call__(self, var1: Any, var2: Any, cov: Any, *values: Any, **named: Any) -> Any:
        """Float64 values, broadcast over arrays. Parameters follow, by position or by name."""
        kernel = (
            Kernel(bound(self.activation, values, named), self.variables)
            if values or named
            else self
        )
        kernel.activation.require_values()
        result = expectation_values(kernel.expectation, var1, var2, cov)
        return result if result.ndim else float(result)

    def evalf(
        self, var1: Any, var2: Any, cov: Any, *values: Any, digits: int = 50, **named: Any
    ) -> mpmath.mpf:
        """The value to `digits` significant digits. Text such as "1/3" is exact."""
        kernel = Kernel(bound(self.activation, values, named), self.variables)
        return precise_value(kernel.expectation, var1, var2, cov, digits)

    def source(self, target: str = "numpy") -> str:
        """Standalone code for "numpy", "jax", "torch", "c" or "mpmath" that defines `kernel`."""
        from nngpverify.codegen.source import kernel_source

        return kernel_source(self.expectation, self.name, target)

    def __repr__(self) -> str:
        return f"Kernel({self.activation.name!r}): {self.name} = {self.expr}"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"


def bound(activation: Activation, values: tuple[Any, ...], named: Mapping[str, Any]) -> Activation:
    """The activation with a value for every parameter."""
    names = activation.parameters
    if len(values) > len(names) or named.keys() & names[: len(values)]:
        raise InputError(
            f"Too many arguments. After var1, var2 and cov, the parameters are: "
            f"{', '.join(names) or 'none'}."
        )
    return activation.subs(**dict(zip(names, values, strict=False)), **named).require_values()


def precise_value(expectation: Expectation, var1: Any, var2: Any, cov: Any, digits: int) -> Any:
    """From the closed form if there is one, and otherwise by integration."""
    digits = whole_number("digits", digits, most=MAX_DIGITS)
    point = exact_point(var1, var2, cov)
    expectation.require_convergence(point.var1, point.var2)
    if generated(expectation) is not None:
        value = precise_evaluator(closed_form(expectation))(*point, digits=digits)
        # Far in the tails, normal probabilities cancel by more digits than can be carried.
        if value or not derivation.expression(expectation).has(Phi):
            return value
    from nngpverify.highprec.quadrature import integrate

    estimate = integrate(expectation, point, digits)
    return estimate.value if abs(estimate.value) > estimate.error else mpmath.mpf(0)
