"""The factors of E[f(u) g(v)] as distributions, and the partial derivatives of that product."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy

from nngpverify.model.activation import Activation
from nngpverify.model.definition import value_at
from nngpverify.model.expectation import Expectation
from nngpverify.model.pieces import Pieces, Spike, one_sided
from nngpverify.model.symbols import x

_PRICE = {"var1": (2, 0, 2), "var2": (0, 2, 2), "cov": (1, 1, 1)}


class Factor(NamedTuple):
    pieces: Pieces
    at_origin: sympy.Expr | None = None  # s(0), which a derivative in x no longer has

    @classmethod
    def of(cls, activation: Activation) -> "Factor":
        return cls(activation.pieces, value_at(activation.expr, activation.pieces, sympy.S.Zero))

    def derivative(self, order: int) -> "Factor":
        return Factor(derivative(self.pieces, order)) if order else self

    def in_parameter(self, symbol: sympy.Symbol) -> "Factor":
        """A jump or a spike that moves with the parameter leaves a spike."""
        breaks, formulas, spikes = self.pieces.breaks, self.pieces.formulas, self.pieces.spikes
        found = [spike._replace(weight=spike.weight.diff(symbol)) for spike in spikes]
        if any(point.has(symbol) for point in breaks):
            for location, order, weight in derivative(self.pieces, 1).spikes:
                found.append(Spike(location, order, -weight * location.diff(symbol)))
        slopes = tuple(formula.diff(symbol) for formula in formulas)
        pieces = Pieces(breaks, slopes, tuple(spike for spike in found if spike.weight != 0))
        return Factor(pieces, None if self.at_origin is None else self.at_origin.diff(symbol))


class Product(NamedTuple):
    """E[left(u) right(v)]."""

    left: Factor
    right: Factor


Sum = dict[Product, sympy.Rational]


def partial(expectation: Expectation, variables: Sequence[str | sympy.Symbol]) -> Sum:
    """The derivative in arguments, by Price's theorem, and in parameters."""
    left = Factor.of(expectation.left).derivative(expectation.left_order)
    right = Factor.of(expectation.right).derivative(expectation.right_order)
    terms = [(Product(left, right), sympy.Rational(expectation.scale))]
    for variable in sorted(variables, key=lambda variable: not isinstance(variable, str)):
        terms = [
            (new, scale * share) for old, scale in terms for new, share in _step(old, variable)
        ]
    found: Sum = Counter()
    for product, scale in terms:
        if all(any(f.pieces.formulas) or f.pieces.spikes for f in product):
            found[product] += scale
    return found


def _step(
    product: Product, variable: str | sympy.Symbol
) -> Iterator[tuple[Product, sympy.Rational]]:
    left, right = product
    if isinstance(variable, str):
        first, second, divisor = _PRICE[variable]
        yield Product(left.derivative(first), right.derivative(second)), sympy.Rational(1, divisor)
    else:
        yield Product(left.in_parameter(variable), right), sympy.S.One
        yield Product(left, right.in_parameter(variable)), sympy.S.One


@lru_cache(maxsize=1024)
def derivative(pieces: Pieces, order: int) -> Pieces:
    if order == 0:
        return pieces
    found = derivative(pieces, order - 1).derivative()
    return Pieces(found.breaks, tuple(map(sympy.factor_terms, found.formulas)), found.spikes)


def regular(pieces: Pieces) -> Pieces:
    return Pieces(pieces.breaks, pieces.formulas)


@lru_cache(maxsize=1024)
def energy(pieces: Pieces) -> Pieces:
    """f^2 + f'^2, in which a sharp turn shows. Beside a root f'^2 may have no integral."""

    def density(f: sympy.Expr) -> sympy.Expr:
        has_root = any(not power.exp.is_Integer for power in f.atoms(sympy.Pow) if power.has(x))
        return f**2 if has_root and pieces.breaks else f**2 + f.diff(x) ** 2

    return Pieces(pieces.breaks, tuple(map(density, pieces.formulas)))


def is_odd(pieces: Pieces) -> bool:
    """Whether the part without spikes is odd, so that its mean is exactly 0."""
    mirrored = zip(pieces.formulas, reversed(pieces.formulas), strict=True)
    return pieces.breaks == tuple(-point for point in reversed(pieces.breaks)) and all(
        f + g.xreplace({x: -x}) == 0 for f, g in mirrored
    )


def mean_of_sides(pieces: Pieces) -> sympy.Expr:
    """The mean of the limits at 0 from the left and from the right."""
    zero = sympy.S.Zero
    if zero in pieces.breaks:
        return sum(pieces.sides(pieces.breaks.index(zero))) / 2
    return one_sided(pieces.formulas[sum(bool(point < 0) for point in pieces.breaks)], zero, "+")


def rates(pieces: Pieces) -> set[sympy.Expr]:
    """What multiplies x inside a function, such as a in tanh(a x)."""
    return {
        part.as_independent(x, as_Add=False)[0]
        for formula in pieces.formulas
        for curved in _curved(formula)
        for part in curved.atoms(sympy.Mul)
        if part.has(x)
    }


def _curved(formula: sympy.Expr) -> list[sympy.Expr]:
    return [part for part in formula.atoms(sympy.Function, sympy.Pow) if not part.is_polynomial(x)]


def bends(pieces: Pieces) -> list[sympy.Expr]:
    """Where smooth pieces turn: the zeros of their linear parts, such as 1 for tanh(x - 1)."""

    def zeros(expr: sympy.Expr) -> Iterator[sympy.Expr]:
        if expr.is_polynomial(x) and not (slope := expr.diff(x)).has(x):
            yield from [-expr.subs(x, 0) / slope] if slope != 0 else []
        else:
            yield from (zero for part in expr.args for zero in zeros(part))

    found = (
        zero
        for low, high, formula in pieces.spans()
        for curved in _curved(formula)
        for zero in zeros(curved)
        if not ((zero - low).is_extended_negative or (zero - high).is_extended_positive)
    )
    return sorted(set(found) - set(pieces.breaks), key=sympy.default_sort_key)
