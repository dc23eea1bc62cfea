"""Expectations of derivatives, which may hold Dirac spikes, and their limits at the boundary.

A spike collapses one integral. With p the density of u and G(m) = E[g(v) | E v = m],

    E[delta^(k)(u - b) g(v)] = (-d/db)^k [p(b) G(slope b)].

As |rho| -> 1 this is a Laurent series in eps = sqrt(1 - rho^2), whose first term gives the limit.
"""

import math
from functools import lru_cache
from typing import Any

import sympy
from flint import arb, arb_series, ctx

from nngpverify.highprec.balls import INFINITY, REAL, ball
from nngpverify.highprec.curve import formula_curve
from nngpverify.highprec.iterated import Regression, curve_mean, product_mean, swapped
from nngpverify.model.errors import InputError
from nngpverify.model.evaluate import evaluator
from nngpverify.model.pieces import Pieces, Spike
from nngpverify.model.points import Point
from nngpverify.model.symbols import x

Laurent = dict[int, arb]  # the coefficient of each power of 1 / eps
_DECIDING_BITS = 16_384


@lru_cache(maxsize=512)
def derivative(pieces: Pieces, order: int) -> Pieces:
    return derivative(pieces, order - 1).derivative() if order else pieces


@lru_cache(maxsize=512)
def is_bounded(pieces: Pieces, order: int) -> bool:
    """Whether this derivative, spikes aside, has finite limits at the breaks."""
    try:
        return not (order and pieces.breaks) or bool(derivative(pieces, order + 1))
    except InputError:
        return False


@lru_cache(maxsize=512)
def has_parity(pieces: Pieces, sign: int) -> bool:
    """Whether f(-x) = sign f(x) can be read off the formulas."""
    mirrored = tuple(sign * formula.subs(x, -x) for formula in reversed(pieces.formulas))
    return pieces == Pieces(tuple(-end for end in reversed(pieces.breaks)), mirrored)


def mean(f: Pieces, centre: arb, variance: arb, bits: int, rigorous: bool) -> arb:
    """E[f(y)] for y ~ N(centre, variance)."""
    total = curve_mean(formula_curve(f, rigorous), centre, variance, bits)
    for spike in f.spikes:
        offset = (ball(spike.location) - centre) * variance.rsqrt()
        scale = variance.rsqrt() ** (spike.order + 1)
        total += ball(spike.weight) * scale * _hermite_function(spike.order, offset)
    return total


def mean_at_zero_variance(f: Pieces) -> arb:
    """The limit of E[f(y)] as the variance of a centred y falls to 0."""
    even = [spike for spike in f.spikes if spike.location == 0 and spike.order % 2 == 0]
    if not even:
        return _midpoint_value(f, sympy.S.Zero)
    top = max(even, key=lambda spike: spike.order)
    return INFINITY * ball(top.weight).sgn() * (-1) ** (top.order // 2)


def pair_mean(f: Pieces, g: Pieces, point: Point, bits: int, rigorous: bool) -> arb:
    """E[f(u) g(v)] at positive variances."""
    total = _spike_terms(f, g, point, bits, rigorous)
    if any(power and c.contains(0) and not c.is_zero() for power, c in total.items()):
        with ctx.workprec(_DECIDING_BITS):  # a pole that cancels this far is not there
            total = _spike_terms(f, g, point, bits, rigorous)
    for power in sorted(total.keys() - {0}, reverse=True):
        if not total[power].is_finite():
            return arb.nan()
        if not total[power].contains(0):
            return INFINITY * total[power].sgn()
    curves = formula_curve(f, rigorous), formula_curve(g, rigorous)
    return total.get(0, 0) + product_mean(*curves, point, bits)


def _spike_terms(f: Pieces, g: Pieces, point: Point, bits: int, rigorous: bool) -> Laurent:
    regular = Pieces(f.breaks, f.formulas)
    parts = [_spike_mean(spike, g, point, bits, rigorous) for spike in f.spikes]
    parts += [_spike_mean(spike, regular, swapped(point), bits, rigorous) for spike in g.spikes]
    return _sum(parts)


def _spike_mean(spike: Spike, g: Pieces, point: Point, bits: int, rigorous: bool) -> Laurent:
    variance, slope, noise = Regression.of(point)
    location, unit = ball(spike.location), variance.rsqrt()
    parts = []
    for n in range(spike.order + 1):  # Leibniz: n derivatives fall on G
        rest = spike.order - n
        weight = ball(spike.weight) * math.comb(spike.order, n) * (-slope) ** n
        weight *= unit ** (rest + 1) * _hermite_function(rest, location * unit)
        if point.determinant:
            inner = {0: mean(derivative(g, n), slope * location, noise, bits, rigorous)}
        else:
            inner = _collapsing_mean(derivative(g, n), spike.location, point, n)
        parts.append({power: weight * value for power, value in inner.items()})
    return _sum(parts)


def _collapsing_mean(g: Pieces, location: sympy.Expr, point: Point, n: int) -> Laurent:
    """|rho|^n E[g(v) | u = location], as |rho| -> 1."""
    ratio = sympy.sqrt(sympy.Rational(point.var2 / point.var1), evaluate=point.var1 == point.var2)
    target = location * ratio * (1 if point.cov > 0 else -1)
    parts = [{0: _midpoint_value(g, target)}]
    unit, rho = ball(point.var2).rsqrt(), arb_series([1, 0, -1]).sqrt()
    offset = arb_series([0, 1]) / (1 + rho) * (ball(target) * unit)  # (1 - rho) / eps, scaled
    for spike in g.spikes:
        if _coincide(spike.location, target):
            pole = spike.order + 1
            series = _hermite_function(spike.order, offset) * math.prod([rho] * n)
            weight = ball(spike.weight) * unit**pole
            parts.append({pole - k: weight * series[k] for k in range(pole + 1)})
    return _sum(parts)


def _midpoint_value(f: Pieces, point: sympy.Expr) -> arb:
    """The mean of the two one-sided limits; NaN if the precision cannot place the point."""
    value = ball(point)
    for index, end in enumerate(f.breaks):
        if _coincide(end, point):
            return sum(map(ball, f.sides(index))) / 2
        if value.overlaps(ball(end)):
            return arb.nan()
    index = sum(bool(ball(end) < value) for end in f.breaks)
    return evaluator(f.formulas[index], [x], REAL)(value)


def _coincide(first: sympy.Expr, second: sympy.Expr) -> bool:
    if not ball(first).overlaps(ball(second)):
        return False
    if first.has(sympy.Float) or second.has(sympy.Float):
        with ctx.workprec(_DECIDING_BITS):
            return bool(ball(first).overlaps(ball(second)))
    return bool(sympy.expand(first**2 - second**2) == 0)


def _hermite_function(order: int, t: Any) -> Any:
    """He_order(t) phi(t), which is (-d/dt)^order of the standard density."""
    previous, current = 0, (t * t / -2).exp() * (2 * arb.pi()).rsqrt()
    for n in range(order):
        previous, current = current, t * current - n * previous
    return current


def _sum(parts: list[Laurent]) -> Laurent:
    powers = {power for part in parts for power in part}
    return {power: sum(part.get(power, arb(0)) for part in parts) for power in powers}
