"""E[f(u) g(v)] for two distributions on the whole domain: spikes, rho = +-1 and zero variance.

With p the density of u, a spike delta^(k)(u - b) gives (-d/du)^k [p(u) E[g(v) | u]] at u = b.
The derivatives fall on g, never on the conditional density, so nothing cancels near |rho| = 1.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import comb
from typing import NamedTuple

import sympy

from nngpverify.codegen.graph import (
    Node,
    as_array,
    call,
    horner,
    lift,
    times,
    total,
    unless_infinite,
    variable,
    where,
)
from nngpverify.codegen.quadrature.factors import (
    Factor,
    Product,
    derivative,
    is_odd,
    mean_of_sides,
    regular,
)
from nngpverify.codegen.quadrature.integrals import Integrals
from nngpverify.codegen.quadrature.rule import Rule
from nngpverify.model.pieces import Pieces, Spike
from nngpverify.model.symbols import x

_SWITCHES = (sympy.Piecewise, sympy.Heaviside, sympy.DiracDelta, sympy.Max, sympy.Min, sympy.sign)
ARGUMENTS = VAR1, VAR2, COV = tuple(map(variable, ("var1", "var2", "cov")))
_SD1, _SD2 = call("sqrt", VAR1).named("sd1"), call("sqrt", VAR2).named("sd2")
_GAP = call("correlation_gap", *ARGUMENTS).named("gap")
_SIDE = where(call("<", COV, 0), -1, 1).named("side")
_RHO = where(
    call("<", _GAP, sympy.S.Half),
    _SIDE * (lift(1) - _GAP),
    call("standardised", COV, _SD1 * _SD2),
).named("rho")


def _sine(gap: Node) -> Node:
    return call("sqrt", gap * (lift(2) - gap))


class _Given(NamedTuple):
    """One variable, and the other one given it."""

    sd: Node
    other: Node

    @property
    def ratio(self) -> Node:
        """Exactly 1 at equal variances, so that kinks meet on the diagonal."""
        return where(call("==", VAR1, VAR2), 1, self.other * (lift(1) / self.sd))


def product_node(product: Product, rule: Rule, integrals: Integrals, finite: bool = False) -> Node:
    """A call of the function that computes this product.

    With `finite`, it leaves out what is infinite at the edges, as `ClosedForm.finite_part` does.
    """
    f, g = product.left.pieces, product.right.pieces
    sine = _sine(_GAP).named("sine")
    terms = [integrals.product(f, g, rule, _SD1, _RHO * _SD2, sine * _SD2).named("smooth")]
    halves = (f.spikes, g, _Given(_SD1, _SD2)), (g.spikes, regular(f), _Given(_SD2, _SD1))
    meetings = []
    for spikes, other, given in halves:
        for spike, order, weight, pieces in _expanded(spikes, other, given, integrals):
            slope = _RHO * given.ratio
            centre = slope * integrals.number(spike.location)
            mean = integrals.mean(regular(pieces), rule, sine * given.other, as_array(centre))
            terms.append(times(weight, slope**order * mean))
            meetings += [(spike, order, weight, met, given) for met in pieces.spikes]

    def met_at(gap: Node, only_aligned: bool) -> Node:
        return total(_meeting(*meeting, gap, only_aligned, integrals) for meeting in meetings)

    if meetings:
        small = call("vanishing_gap", _GAP).named("small")
        limit = call("limit_of", met_at(small * 4, True), met_at(small, True))
        limit = lift(0) if finite else limit
        terms.append(where(call("==", _GAP, 0), limit, met_at(_GAP, False)).named("spikes"))
    means = (
        _mean(factor, variance, sd, rule, integrals).named("mean")
        for factor, variance, sd in zip(product, (VAR1, VAR2), (_SD1, _SD2), strict=True)
    )
    apart = call("|", call("|", call("==", VAR1, 0), call("==", VAR2, 0)), call("==", COV, 0))
    independent = times(*means)
    independent = unless_infinite(independent, lift(0)) if finite else independent
    body = where(apart.named("independent"), independent, total(terms))
    return integrals.call(integrals.define("term", ARGUMENTS, as_array(body)), *ARGUMENTS)


def _expanded(
    spikes: tuple[Spike, ...], other: Pieces, given: _Given, integrals: Integrals
) -> Iterator[tuple[Spike, int, Node, Pieces]]:
    """Leibniz's rule: each spike, the order j, its weight, and the j-th derivative of `other`."""
    for spike in spikes:
        for order in range(spike.order + 1):
            weight = _spike_mean(spike._replace(order=spike.order - order), given.sd, integrals)
            weight = weight * ((-1) ** order * comb(spike.order, order))
            yield spike, order, weight, derivative(other, order)


def _spike_mean(spike: Spike, sd: Node, integrals: Integrals, offset: Node | None = None) -> Node:
    """E[delta^(k)(sd z - offset)] = He_k(h) phi(h) / sd^(k+1), with h = offset / sd."""
    inverse = lift(1) / sd
    height = (integrals.number(spike.location) if offset is None else offset) * inverse
    coefficients = sympy.hermite_prob_poly(spike.order, x, polys=True).all_coeffs()[::-1]
    bell = call("density", height) if height.value is None else lift(1 / sympy.sqrt(2 * sympy.pi))
    polynomial = horner(coefficients, height) * inverse ** (spike.order + 1)
    return integrals.number(spike.weight) * times(bell, polynomial)


def _meeting(
    spike: Spike,
    order: int,
    weight: Node,
    met: Spike,
    given: _Given,
    gap: Node,
    only_aligned: bool,
    integrals: Integrals,
) -> Node:
    """The part of slope^j E[g^(j)(v) | u = b] that comes from one spike of g^(j)."""
    image = _SIDE * given.ratio * integrals.number(spike.location)
    miss = integrals.number(met.location) - image
    mean = _spike_mean(met, _sine(gap) * given.other, integrals, miss + gap * image)
    term = times(weight, (_SIDE * (lift(1) - gap) * given.ratio) ** order * mean)
    if only_aligned and miss.value is None:
        return where(call("==", miss, 0), term, 0)
    return lift(0) if only_aligned and miss.value != 0 else term


def _mean(factor: Factor, variance: Node, sd: Node, rule: Rule, integrals: Integrals) -> Node:
    pieces = factor.pieces
    smooth = (
        lift(0) if is_odd(pieces) else integrals.mean(regular(pieces), rule, sd, as_array(lift(0)))
    )
    mean = smooth + total(_spike_mean(spike, sd, integrals) for spike in pieces.spikes)
    return where(call("==", variance, 0), _at_origin(factor, sd, integrals), mean)


def _at_origin(factor: Factor, sd: Node, integrals: Integrals) -> Node:
    """The mean at sd = 0: s(0), or for a derivative its limit as sd falls."""
    pieces = factor.pieces
    if factor.at_origin is not None and not factor.at_origin.has(*_SWITCHES):
        return integrals.number(factor.at_origin)
    if all(point.is_number for point in pieces.breaks):
        result = integrals.number(mean_of_sides(pieces))
    else:
        values = integrals.values(regular(pieces))
        both = (integrals.call(values, as_array(lift(z)), sd, lift(0)) for z in (-1, 1))
        result = total(both) * sympy.S.Half
    weights: dict[int, Node] = defaultdict(lambda: lift(0))
    for spike in pieces.spikes:
        if spike.order % 2 == 0 and spike.location.is_zero is not False:
            weight = integrals.number(spike.weight * (-1) ** (spike.order // 2))
            here = (
                lift(1) if spike.location == 0 else call("==", integrals.number(spike.location), 0)
            )
            weights[spike.order] += where(here, weight, 0)
    for _, weight in sorted(weights.items()):  # the highest order wins
        is_absent = call("==", weight, 0) if weight.value is None else lift(int(weight.value == 0))
        result = where(is_absent, result, weight * sympy.oo)
    return result
