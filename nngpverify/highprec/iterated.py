"""E[f(u) g(v)] for two curves, as the integral over u of f(u) E[g(v) | u]."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from flint import acb, arb, ctx

from nngpverify.highprec.balls import INFINITY, ball, density, size, spend, within
from nngpverify.highprec.curve import Curve
from nngpverify.highprec.legendre import Integrand, Mesh, earlier, later, over_line
from nngpverify.highprec.smoothing import Smoothing
from nngpverify.model.points import Point


class Regression(NamedTuple):
    """u ~ N(0, variance), and v = slope u + N(0, noise)."""

    variance: arb
    slope: arb
    noise: arb

    @classmethod
    def of(cls, point: Point) -> "Regression":
        if point.determinant:
            slope = ball(point.cov / point.var1)
        else:
            slope = ball(point.var2 / point.var1).sqrt() * (1 if point.cov > 0 else -1)
        return cls(ball(point.var1), slope, ball(point.determinant / point.var1))


def swapped(point: Point) -> Point:
    return Point(point.var2, point.var1, point.cov)


def curve_mean(f: Curve, centre: arb, variance: arb, bits: int) -> arb:
    """E[f(y)] for y ~ N(centre, variance)."""
    if f.terms is not None:
        return _elementary_mean(f, centre, variance).real
    mesh, tail = _mean_mesh(f, centre, variance, bits)
    return mesh.integral() + within(tail)


def mass(f: Curve, variance: arb) -> arb:
    """Roughly E|f(y)|, for centred y."""
    return _mean_mesh(f, arb(0), variance, 8)[0].mass if f.spans else arb(0)


def product_mean(f: Curve, g: Curve, point: Point, bits: int) -> arb:
    """E[f(u) g(v)] at positive variances."""
    if not f.spans or not g.spans:
        return arb(0)
    if _ease(f) > _ease(g):
        f, g, point = g, f, swapped(point)
    variance, slope, noise = Regression.of(point)
    if f.terms is not None and g.terms is not None and _ease(g) == 2:
        inner = [term.smoothed(slope, noise) for term in g.terms[0]]
        products = [[a.times(b) for a in terms for b in inner] for terms in f.terms]
        return _elementary_mean(replace(f, terms=products), arb(0), variance).real
    if g.terms is None and ball(point.cov**2 / (point.var1 * point.var2)) ** 3 < arb(4) ** -bits:
        return _nearly_independent(f, g, point, bits)
    conditional = _conditional_means(g, point, bits, ctx.prec)
    overlaps = [(a, b) for a in f.spans for b in conditional]
    integrands = [
        _weighted(_product(a, b), arb(0), variance)
        for a, b in overlaps
        if not (a.high <= b.low or b.high <= a.low)
    ]
    other = ball(point.var2)
    majorant, norm = f.majorant(variance), g.majorant(other).norm(other)
    mesh, tail = over_line(
        integrands, arb(0), variance.sqrt(), lambda r: majorant.norm(variance, r) * norm, bits
    )
    return mesh.integral() + within(tail)


def _nearly_independent(f: Curve, g: Curve, point: Point, bits: int) -> arb:
    """Two terms of Mehler's series, with Cauchy-Schwarz for the rest.

    A value of order rho takes so many bits that only one-dimensional integrals stay cheap.
    """
    cov = ball(point.cov)
    constant, linear, rest = arb(1), cov, cov * cov
    for curve, variance in ((f, ball(point.var1)), (g, ball(point.var2))):
        constant *= curve_mean(curve, arb(0), variance, bits)
        linear *= curve_mean(curve.times_power(1), arb(0), variance, bits) / variance
        rest *= curve.majorant(variance).norm(variance) / variance
    return constant + linear + within(rest)


def _ease(g: Curve) -> int:
    """2 if the conditional mean is a sum of terms, 1 if it is elementary, and 0 otherwise."""
    if g.terms is None:
        return 0
    unbroken = not (g.spans[0].low.is_finite() or g.spans[0].high.is_finite())
    return 2 if unbroken and not any(term.erf for term in g.terms[0]) else 1


@lru_cache(maxsize=16)  # the derivatives at one point share these
def _conditional_means(g: Curve, point: Point, bits: int, precision: int) -> list[Integrand]:
    """u -> E[g(v) | u], span by span."""
    _, slope, noise = Regression.of(point)
    if not point.determinant:
        return [_rescaled(span, slope) for span in g.spans]
    variance = ball(point.var2)
    majorant = g.majorant(variance)

    def tightest(general: arb, m: Any) -> arb:
        # The closed form is sharp in the tails, but on a wide ball its terms do not cancel.
        return general if g.terms is None else min(general, size(_elementary_mean(g, m, noise)))

    def closed(m: arb) -> arb:
        return _elementary_mean(g, m, noise).real

    mean = Integrand(
        -INFINITY,
        INFINITY,
        closed if g.terms else Smoothing(g, noise, variance, mass(g, variance), bits).at,
        lambda m: tightest(majorant.mean(m, noise), m),
        lambda m: tightest(g.smoothed_bound(majorant, noise, m), m),
    )
    return [_rescaled(mean, slope)]


def _elementary_mean(f: Curve, centre: Any, variance: arb) -> acb:
    total = acb(0)
    for span, terms in zip(f.spans, f.terms or (), strict=True):
        spend(4 * len(terms))
        for term in terms:
            total += term.mean(centre, variance, span.low, span.high)
    return total


def _mean_mesh(f: Curve, centre: arb, variance: arb, bits: int) -> tuple[Mesh, arb]:
    majorant = f.majorant(variance)
    integrands = [_weighted(span, centre, variance) for span in f.spans]
    return over_line(
        integrands, centre, variance.sqrt(), lambda r: majorant.mean(centre, variance, r), bits
    )


def _weighted(f: Integrand, centre: arb, variance: arb) -> Integrand:
    rate, scale = -1 / (2 * variance), (2 * arb.pi() * variance).rsqrt()

    def bound(y: Any) -> arb:
        return size(density(y - centre, variance))

    def at(y: arb) -> arb:
        offset = y - centre
        return (offset * offset * rate).exp() * scale

    return _product(f, Integrand(-INFINITY, INFINITY, at, bound, bound))


def _product(f: Integrand, g: Integrand) -> Integrand:
    def times(first: Callable[[Any], arb], second: Callable[[Any], arb]) -> Callable[[Any], arb]:
        return lambda y: first(y) * second(y)

    return Integrand(later(f.low, g.low), earlier(f.high, g.high), *map(times, f[2:], g[2:]))


def _rescaled(f: Integrand, slope: arb) -> Integrand:
    """u -> f(slope u)."""
    low, high = (end / slope if end.is_finite() else end * slope.sgn() for end in f[:2])
    return Integrand(
        *((low, high) if slope > 0 else (high, low)),
        lambda u: f.at(slope * u),
        lambda u: f.on_segment(slope * u),
        lambda u: f.on_box(slope * u),
    )
