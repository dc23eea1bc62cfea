"""Trevisan's M_h and V_h on two inputs, and the derivatives of M_h, as polynomials in expectations.

With h = (s(u), s(v)), the three distinct entries of h h^T are ordered as the kernel's arguments:
s(u)^2, s(v)^2 and s(u) s(v).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import sympy

from nngpverify.model.activation import Activation
from nngpverify.model.expectation import Expectation, kernel_of
from nngpverify.model.points import NAMES
from nngpverify.model.symbols import ARGUMENTS
from nngpverify.symbolic.derivation import derive, expression


class Part(NamedTuple):
    """An expectation at a choice of arguments: (0, 1, 2) is (var1, var2, cov)."""

    expectation: Expectation
    arguments: tuple[int, int, int] = (0, 1, 2)

    @property
    def expr(self) -> sympy.Expr:
        chosen = (ARGUMENTS[index] for index in self.arguments)
        return expression(self.expectation).xreplace(dict(zip(ARGUMENTS, chosen, strict=True)))


@dataclass(frozen=True)
class Entry:
    """A sum of signed products of parts."""

    terms: tuple[tuple[int, tuple[Part, ...]], ...] = ()

    def __sub__(self, other: "Entry") -> "Entry":
        return Entry(self.terms + tuple((-sign, parts) for sign, parts in other.terms))

    def __mul__(self, other: "Entry") -> "Entry":
        return Entry(tuple((a * b, p + q) for (a, p), (b, q) in product(self.terms, other.terms)))

    @property
    def expr(self) -> sympy.Expr:
        products = (sympy.Mul(sign, *(part.expr for part in parts)) for sign, parts in self.terms)
        return sympy.Add(*products)


def _sum(*parts: Part) -> Entry:
    return Entry(tuple((1, (part,)) for part in parts))


def square_moment(activation: Activation, order: int, which: int = 0) -> Entry:
    """A derivative of E[s(u)^2] in its variance, which is var1 or var2."""
    diagonal = (which, which, which)
    square = Expectation(activation.power(2), activation.power(0)).diff(*["var1"] * order)
    kernel = kernel_of(activation)
    # The rules cannot square an erf, but the kernel's diagonal is the same thing. Its derivatives
    # serve too, unless a kink makes them infinite there.
    only_kernel = derive(square).expr is None and derive(kernel).expr is not None
    if only_kernel and not (order and activation.pieces.breaks):
        choices = product(NAMES, repeat=order)
        return _sum(*(Part(kernel.diff(*names), diagonal) for names in choices))
    return _sum(Part(square, diagonal))


def mean_derivative(activation: Activation, entry: int, indices: Sequence[int] = ()) -> Entry:
    """An entry of M_h, differentiated in the arguments with these indices."""
    if entry == 2:
        return _sum(Part(kernel_of(activation).diff(*(NAMES[index] for index in indices))))
    return square_moment(activation, len(indices), entry) if set(indices) <= {entry} else Entry()


def covariance(activation: Activation, first: int, second: int) -> Entry:
    """An entry of V_h = Cov[h h^T]."""
    powers = ((2, 0), (0, 2), (1, 1))
    left, right = (powers[first][side] + powers[second][side] for side in (0, 1))
    if left and right:
        fourth = Part(Expectation(activation.power(left), activation.power(right)))
    else:
        fourth = Part(Expectation(activation.power(4), activation.power(0)), (first,) * 3)
    return _sum(fourth) - mean_derivative(activation, first) * mean_derivative(activation, second)
