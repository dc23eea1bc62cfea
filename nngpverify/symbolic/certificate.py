"""Confirm a closed form by differentiation alone, without the rules that found it.

Give u and v means m1 and m2. Then F = E[f(u) g(v)] is the one analytic solution of Price's
equation dF/dcov = d2F/dm1 dm2 that equals E f(u) E g(v) at cov = 0. In turn E f(u) is the one
solution of the heat equation, of Gaussian growth, that tends to f as the variance falls. The
derivation supplies candidates for these functions; nothing about them is taken on trust.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import sympy

from nngpverify.model.activation import Activation
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import Expectation
from nngpverify.model.pieces import inner_point
from nngpverify.model.roots import sign_of
from nngpverify.model.symbols import ARGUMENTS, cov, var1, var2, x
from nngpverify.symbolic.derivation import derive, domain_of
from nngpverify.symbolic.domain import covariance_domain
from nngpverify.symbolic.identity import Prover
from nngpverify.symbolic.rational import OutOfReach
from nngpverify.symbolic.special import Phi

_M1, _M2 = sympy.Dummy("m1", real=True), sympy.Dummy("m2", real=True)


@dataclass(frozen=True)
class Certificate:
    """Each condition, and whether it was proved."""

    conditions: tuple[tuple[str, bool], ...]

    @property
    def proved(self) -> bool:
        return all(holds for _, holds in self.conditions)

    @property
    def summary(self) -> str:
        if self.proved:
            return "proved by Price's equation and the value at cov = 0"
        return "not proved: " + "; ".join(name for name, holds in self.conditions if not holds)


def certify(kernel: Expectation, claim: sympy.Expr, variables: Sequence[str] = ()) -> Certificate:
    """Try to prove that `claim` is the kernel, or its partial in `variables`, inside the domain.

    The partial is taken literally here, where every other witness relies on Price's theorem.
    """
    witness, conditions = _witness(kernel)
    if witness is None:
        return Certificate(conditions)
    truth = witness.xreplace({_M1: sympy.S.Zero, _M2: sympy.S.Zero})
    for symbol in ARGUMENTS:
        truth = truth.diff((symbol, variables.count(symbol.name)))
    name = "the claim is this derivative of F" if variables else "the claim is F"
    agrees = Prover(domain_of(kernel)).is_zero(claim - truth)
    return Certificate((*conditions, (f"at zero means, {name}", agrees)))


@lru_cache(maxsize=128)
def _witness(base: Expectation) -> tuple[sympy.Expr | None, tuple[tuple[str, bool], ...]]:
    joint = derive(base, (_M1, _M2)).expr
    left, right = _mean(base.left), _mean(base.right)
    if joint is None or left is None or right is None:
        return None, (("F could not be derived within the budget", False),)
    return joint, solves_price(base, joint, left, right)


def solves_price(
    base: Expectation, joint: sympy.Expr, left: sympy.Expr, right: sympy.Expr
) -> tuple[tuple[str, bool], ...]:
    """The conditions on F and on the two means, which are functions of x and var1."""

    def is_zero(expr: sympy.Expr) -> bool:
        return Prover(domain_of(base)).is_zero(expr)

    def solves_equation() -> bool:
        prover = Prover(domain_of(base))
        with suppress(OutOfReach):
            form, slope = prover.form(joint), prover.derivative
            return slope(form, cov) == slope(slope(form, _M1), _M2)
        return False

    product = left.xreplace({x: _M1}) * right.xreplace({x: _M2, var1: var2})
    means = {(base.left, left), (base.right, right)}
    return (
        ("dF/dcov = d2F/dm1 dm2", solves_equation()),
        ("F = E f(u) E g(v) at cov = 0", is_zero(joint.xreplace({cov: sympy.S.Zero}) - product)),
        (
            "each mean solves the heat equation",
            all(is_zero(m.diff(var1) - m.diff(x).diff(x) / 2) for _, m in means),
        ),
        ("each mean tends to its activation", all(_tends_to(f, m) for f, m in means)),
    )


def _mean(activation: Activation) -> sympy.Expr | None:
    return derive(Expectation(activation, activation.power(0)), (x, sympy.S.Zero)).expr


def _tends_to(activation: Activation, mean: sympy.Expr) -> bool:
    """As var1 falls, `mean` tends to each piece, and stays bounded at the breaks."""
    prover, sd = Prover(covariance_domain()), sympy.Dummy("sd", positive=True)
    pieces = activation.pieces

    def at_zero(expr: sympy.Expr) -> sympy.Expr:
        return prover.expression(prover.form(expr.xreplace({var1: sd**2}))).xreplace({sd: 0})

    # Each layer is a Phi or an exponential whose argument blows up, except at one point.
    layers = {}
    for part in mean.atoms(Phi, sympy.exp):
        strength = at_zero(part.args[0] * sympy.sqrt(var1) ** (1 if isinstance(part, Phi) else 2))
        if strength != 0:
            layers[part] = strength
            shape = strength**2 if isinstance(part, Phi) else -2 * strength
            point = next((p for p in pieces.breaks if prover.is_zero(shape - (x - p) ** 2)), None)
            if point is None:
                return False
            # A spike would also vanish away from its break, but is unbounded beside it.
            marker = sympy.Dummy("layer")
            weight = mean.xreplace({part: marker}).diff(marker)
            beside = weight.xreplace({x: point + sympy.Dummy(real=True) * sd})
            if at_zero(beside).has(sympy.nan, sympy.zoo):
                return False
    try:
        for low, high, formula in pieces.spans():
            inside = {x: inner_point(low, high)}
            limits = {
                part: sympy.Integer(int(sign_of(strength.xreplace(inside)) > 0))
                for part, strength in layers.items()
            }
            if not prover.is_zero(at_zero(mean.xreplace(limits)) - formula):
                return False
    except InputError:  # the sign depends on a parameter
        return False
    return True
