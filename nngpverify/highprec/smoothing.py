"""The inner integral G(m) = E[g(y)], y ~ N(m, s^2), for any g, at many m.

Where g is smooth on the scale s, it is a polynomial on a stretch that holds the whole Gaussian,
and so is G. Elsewhere the line is cut into cells of width 4 s. As in the fast Gauss transform,
a cell's quadrature nodes are summed once, into a Gaussian times a polynomial in m.
"""

import math
from functools import cache

from flint import acb, arb, arb_poly

from nngpverify.highprec.balls import integer_power, size, spend, within
from nngpverify.highprec.chebyshev import chebyshev_series, monomial_form
from nngpverify.highprec.curve import Curve
from nngpverify.highprec.legendre import Integrand, Mesh, ellipse_box

_CELL, _HALF_CELL = 4, 2  # in units of s
_ELLIPSE = 4


class Smoothing:
    """G to 2^-bits of `mass`, the mean of |g| at `variance`, which is that of y over all m."""

    def __init__(self, g: Curve, noise: arb, variance: arb, mass: arb, bits: int) -> None:
        self.g, self.noise, self.variance, self.mass, self.bits = g, noise, variance, mass, bits
        self.deviation = noise.sqrt()
        self.majorant = g.majorant(variance)
        self.slack = float(self.majorant.slack(noise))
        self.drift = float(self.majorant.drift(noise) / self.deviation)
        self.degree = bits // 2 + 8
        self.cell, self.stretch = cache(self._cell), cache(self._stretch)

    def at(self, m: arb) -> arb:
        depth = float((self.majorant.mean(m, self.noise) / self._allowance(m)).log())
        depth = min(max(depth + self.bits * math.log(2), 1), 1e30)
        reach = min(self.drift, 1e30) + math.sqrt(2 * depth / self.slack)
        half = size(4 * self.variance.sqrt())
        narrowest = self.deviation * 2 * max(reach, math.sqrt(self.degree))
        while half > narrowest:
            if found := self.stretch(half, _floor(m / half + 0.5)):
                centre, polynomial, error = found
                rest = self.majorant.mean(m, self.noise, half * 0.499)
                return polynomial((m - centre) / half) + within(error + rest)
            half /= 2
        position = m / self.deviation
        first, last = (_floor((position + side * reach) / _CELL + 0.5) for side in (-1, 1))
        spend(2 * (last - first))
        total = within(self.majorant.mean(m, self.noise, self.deviation * reach * 0.999))
        for index in range(first, last + 1):
            polynomial, count, remainder, error = self.cell(index)
            t = position - _CELL * index
            damping = (t * t / -4).exp()
            value = (
                polynomial(t) + remainder * integer_power(t, count) * (abs(t) * _HALF_CELL).exp()
            )
            total += (value * damping + error) * damping
        return total

    def _allowance(self, y: arb) -> arb:
        """The scale of errors near y. Far out, the density forgives larger ones."""
        return size(self.mass * (y.abs_lower() ** 2 / (8 * self.variance)).exp())

    def _stretch(self, half: arb, index: int) -> tuple[arb, arb_poly, arb] | None:
        """G on index * half +- half / 2, from the interpolant of g on twice that width."""
        spend(15)
        centre = index * half
        segment = centre + within(half)
        bound = self.g.on_box(ellipse_box(centre, half, _ELLIPSE), segment)
        if bound.is_zero():
            return centre, arb_poly(), bound
        if not bound.is_finite():
            return None
        span = next(f for f in self.g.spans if f.low < segment < f.high)
        error = 2 * bound / arb(_ELLIPSE) ** self.degree
        tolerance = max(self._allowance(segment), size(span.at(centre))) / arb(2) ** self.bits
        if not error < tolerance:
            return None
        series = chebyshev_series(span.at, centre, half, self.degree)
        while series and 64 * size(series[-1]) < tolerance:
            error += size(series.pop())
        term, error = monomial_form(series), error + sum(c.rad() for c in series)
        # Past its ends the interpolant grows no faster than t^degree, which the Gaussian beats.
        outside = 2 * (-((half * 0.499) ** 2) / (2 * self.noise)).exp()
        error += outside * sum(map(size, term.coeffs()))
        total, step = term, self.noise / (2 * half * half)
        for k in range(1, len(series) // 2 + 1):  # exp(s^2 D^2 / 2), the heat flow
            term = term.derivative().derivative() * (step / k)
            total += term
        return centre, total, error

    def _cell(self, index: int) -> tuple[arb_poly, int, arb, arb]:
        """P, n, R and E such that, at t deviations from its centre, the cell adds

            (P(t) + R t^n exp(2 |t|)) exp(-t^2/2) + E exp(-t^2/4).

        R is the remainder of Taylor's series. E is the quadrature's error, as the kernel obeys
        |exp(-(t - y)^2/2)| <= exp(-t^2/4) exp(|y|^2/2).
        """
        s = self.deviation
        centre, half = _CELL * index * s, _HALF_CELL * s

        def kernel(y: arb | acb) -> arb:
            return ((size(y - centre) / s) ** 2 / 2).exp()

        def with_kernel(f: Integrand) -> Integrand:
            return f._replace(
                on_segment=lambda y: f.on_segment(y) * kernel(y),
                on_box=lambda y: f.on_box(y) * kernel(y),
            )

        floor = self._allowance(centre + within(half)) * s
        mesh = Mesh(self.bits, floor)
        mesh.cover(map(with_kernel, self.g.spans), centre - half, centre + half)
        offsets, weights, error = [], [], arb(0)
        for nodes, values, rule_error in mesh.rules():
            offsets += [(node - centre) / s for node in nodes]
            weights += values
            error += rule_error
        mass = sum(map(size, weights), arb(0))
        weights = [w * (t * t / -2).exp() for w, t in zip(weights, offsets, strict=True)]
        coefficients, scale = [], (2 * arb.pi() * self.noise).rsqrt()
        count, tolerance = 0, mesh.tolerance
        while mass.is_finite() and mass * _truncation(count) > tolerance:
            count += 4
        spend(count * len(weights) // 16)
        for k in range(count):
            coefficients.append(sum(weights) * scale / arb.fac_ui(k))
            weights = [w * t for w, t in zip(weights, offsets, strict=True)]
        remainder = within(mass * scale * _HALF_CELL**count / arb.fac_ui(count))
        return arb_poly(coefficients), count, remainder, within(error * scale)


@cache
def _truncation(count: int) -> arb:
    """The most that exp(-t^2/2) exp(t y) loses in `count` Taylor terms, for y in a cell."""
    y = arb(_HALF_CELL)
    t = (y + (y * y + 4 * count).sqrt()) / 2
    return size((t * y) ** count / arb.fac_ui(count) * (t * y - t * t / 2).exp())


def _floor(value: arb) -> int:
    return int(value.mid().floor().mid().unique_fmpz())
