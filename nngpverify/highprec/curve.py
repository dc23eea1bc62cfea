"""A piecewise analytic function in ball arithmetic, with a bound that holds on the whole line."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import sympy
from flint import acb, acb_poly, arb, ctx

from nngpverify.highprec.asymptotics import HalfLine, Order
from nngpverify.highprec.balls import (
    ANALYTIC,
    INFINITY,
    REAL,
    ball,
    for_wide_balls,
    integer_power,
    size,
    spend,
    within,
)
from nngpverify.highprec.legendre import Integrand, earlier, later
from nngpverify.highprec.moments import Term, elementary_terms
from nngpverify.model.errors import AccuracyError, quoted
from nngpverify.model.evaluate import evaluator
from nngpverify.model.pieces import Pieces
from nngpverify.model.symbols import x

_SLIVER = 2.0**-24  # how close to a break its own asymptotics take over


class Majorant(NamedTuple):
    """|f(y)| <= constant * exp(rate y^2 + linear |y|) for every real y."""

    constant: arb
    rate: arb
    linear: arb

    def mean(self, centre: arb, variance: arb, beyond: arb | int = 0) -> arb:
        """A bound on E[|f(y)|; |y - centre| > beyond], as y^2 <= 2 centre^2 + 2 (y - centre)^2."""
        slack, drift, distance = self.slack(variance), self.drift(variance), size(centre)
        exponent = (2 * self.rate * distance + self.linear) * distance + self.linear * drift / 2
        if beyond > drift:
            exponent -= slack * (beyond - drift) ** 2 / (2 * variance)
        return size(2 * self.constant * slack.rsqrt() * exponent.exp())

    def slack(self, variance: arb) -> arb:
        return 1 - 4 * self.rate * variance

    def drift(self, variance: arb) -> arb:
        """How far exponential growth moves the mass from the centre."""
        return self.linear * variance / self.slack(variance)

    def norm(self, variance: arb, beyond: arb | int = 0) -> arb:
        """A bound on sqrt(E[f(y)^2; |y| > beyond]). At centre 0, `mean` doubles the rate."""
        squared = Majorant(self.constant**2, self.rate, 2 * self.linear)
        return squared.mean(arb(0), variance, beyond).sqrt()


@dataclass(frozen=True, eq=False)
class Curve:
    """Zero outside `spans`.

    At each |y|, one of `orders(start)` bounds it; they take asymptotics from `start` on.
    """

    spans: list[Integrand]
    terms: list[list[Term]] | None  # each span as a sum, if all of them are elementary
    orders: Callable[[int], list[Order]]

    def majorant(self, variance: arb) -> Majorant:
        """One with a rate below 1 / (4 variance), so that it is square integrable."""
        for start in (2**n for n in range(1, 30, 2)):  # exp(|x|^1.5) looks tamer from further out
            orders = self.orders(start)
            steepest = ball(max(sympy.S.Zero, *(order.quadratic for order in orders)))
            if 4 * variance * steepest < 1:
                break
        else:
            raise AccuracyError("The tails of the activation cannot be bounded at this variance.")
        step = (1 / (4 * variance) - steepest) / 64
        kept = max([sympy.S.Zero, *(order.linear for order in orders if order.quadratic >= 0)])
        constants = []
        for order in orders:
            room, power = steepest + step - ball(order.quadratic), ball(order.power)
            excess = ball(order.linear - kept).max(0)
            peak = (power / room).max(1) ** (power / 2) if power > 0 else 1
            constants.append(size(order.factor * peak * (excess * excess / (2 * room)).exp()))
        constant = max(constants)
        if variance < 1:  # only a small stretch matters, where f may be far below its maximum
            depth = -8 * variance.log()
            near = self.on_segment(within((depth / step).sqrt()))
            constant = min(constant, max(near, size(constant * (-depth).exp())))
        return Majorant(constant, steepest + 2 * step, ball(kept))

    def on_segment(self, segment: arb) -> arb:
        """A bound on |f| over a real ball."""
        parts = [
            size(
                f.on_segment(later(f.low, segment.lower()).union(earlier(f.high, segment.upper())))
            )
            for f in self._meeting(segment)
        ]
        return max(parts, default=arb(0))

    def on_box(self, box: acb, segment: arb) -> arb:
        """A bound over a complex ball on the formula that holds on `segment`, if only one does."""
        if not (met := self._meeting(segment)):
            return arb(0)
        return met[0].on_box(box) if met[0].low < segment < met[0].high else INFINITY

    def smoothed_bound(self, majorant: Majorant, noise: arb, m: acb) -> arb:
        """A bound on E[f(y)], y ~ N(m, noise), continued to a complex ball of m.

        Integrate along the real line; or, where f is analytic, step up to the height of m.
        """
        height, on_line = size(m.imag), majorant.mean(m.real, noise)
        direct = size(on_line * (height**2 / (2 * noise)).exp())
        margin = height * majorant.slack(noise).rsqrt() + majorant.drift(noise) + noise.sqrt()
        box = m + within(margin)
        return min(direct, size(2 * self.on_box(box, box.real) + on_line))

    def _meeting(self, segment: arb) -> list[Integrand]:
        return [f for f in self.spans if not (segment < f.low or segment > f.high)]

    def times_power(self, n: int) -> "Curve":
        """y^n f(y)."""

        def scaled(f: Integrand) -> Integrand:
            return f._replace(
                at=lambda y: f.at(y) * integer_power(y, n),
                on_segment=lambda y: f.on_segment(y) * size(y) ** n,
                on_box=lambda y: f.on_box(y) * size(y) ** n,
            )

        monomial = Term(acb_poly([0] * n + [1]), arb(0), acb(0))
        return Curve(
            [scaled(span) for span in self.spans],
            self.terms and [[term.times(monomial) for term in terms] for terms in self.terms],
            lambda start: [
                order._replace(power=max(order.power, 0) + sympy.S(n))
                for order in self.orders(start)
            ],
        )


def formula_curve(pieces: Pieces, rigorous: bool) -> Curve:
    """The pieces without their spikes, at the current precision."""
    return _formula_curve(Pieces(pieces.breaks, pieces.formulas), rigorous, ctx.prec)


@lru_cache(maxsize=512)
def _formula_curve(pieces: Pieces, rigorous: bool, precision: int) -> Curve:
    parts = [part for part in pieces.spans() if part[2] != 0]
    sums = [elementary_terms(formula) for _, _, formula in parts]
    terms = [t for t in sums if t is not None and not (pieces.breaks and any(u.erf for u in t))]
    return Curve(
        [_span(*part, rigorous) for part in parts],
        terms if len(terms) == len(parts) else None,
        lambda start: [order for part in parts for order in _orders(*part, rigorous, start)],
    )


def _span(low: sympy.Expr, high: sympy.Expr, formula: sympy.Expr, rigorous: bool) -> Integrand:
    real, analytic = (evaluator(for_wide_balls(formula), [x], kind) for kind in (REAL, ANALYTIC))
    ends = [(end, ball(end), side) for end, side in ((low, 1), (high, -1)) if end.is_finite]

    def on_segment(segment: arb) -> arb:
        if (bound := size(real(segment))).is_finite():
            return bound
        for end, point, side in ends:
            if size(segment - point) < _SLIVER:
                return _near_break(formula, end, side, rigorous)
        return INFINITY

    return Integrand(ball(low), ball(high), real, on_segment, lambda box: size(analytic(box)))


@lru_cache(maxsize=512)
def _near_break(formula: sympy.Expr, end: sympy.Expr, side: int, rigorous: bool) -> arb:
    """A bound beside a break where the formula reads 0/0 or 0 * inf."""
    order = HalfLine(arb(1 / _SLIVER)).order(formula.subs(x, end + side / x))
    if order.factor.is_finite() and order.quadratic <= 0 >= order.linear and order.power <= 0:
        return size(order.factor)
    if rigorous:
        raise AccuracyError(
            f"No rigorous bound on {quoted(formula)} was found near x = {quoted(end)}. "
            "Use reference(), which gives an estimate."
        )
    with ctx.workprec(2048):
        real = evaluator(formula, [x], REAL)
        return 16 * max(size(real(ball(end) + side * arb(_SLIVER) ** n)) for n in (1, 2, 3))


@lru_cache(maxsize=512)
def _orders(
    low: sympy.Expr, high: sympy.Expr, formula: sympy.Expr, rigorous: bool, least: int
) -> list[Order]:
    """One order for each infinite end, and a constant for what lies between."""
    span = _span(low, high, formula, rigorous)
    start = least + max((size(end) for end in span[:2] if end.is_finite()), default=arb(0))
    outward = [formula.subs(x, side * x) for end, side in ((low, -1), (high, 1)) if end.is_infinite]
    for _ in range(40):
        orders = [HalfLine(start).order(tail) for tail in outward]
        if all(order.factor.is_finite() for order in orders):
            ends = (span.low if low.is_finite else -start, span.high if high.is_finite else start)
            return [*orders, Order(_supremum(span, *ends))]
        start *= 2
    raise AccuracyError(
        f"No bound on {quoted(formula)} was found for large |x|, so the tails of the integral "
        "are unknown. Simplify the formula, or pass it as a function of mpmath numbers."
    )


def _supremum(span: Integrand, low: arb, high: arb) -> arb:
    largest, waiting = arb(0), [(low, high)]
    while waiting:
        spend(100)
        low, high = waiting.pop()
        if (bound := span.on_segment(low.union(high))).is_finite():
            largest = max(largest, size(bound))
        else:
            middle = ((low + high) / 2).mid()
            waiting += [(low, middle), (middle, high)]
    return largest
