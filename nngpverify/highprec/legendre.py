"""Adaptive Gauss-Legendre quadrature with a rigorous error.

If |f| <= M on the Bernstein ellipse with parameter r about [-1, 1], the rule with n nodes is off
by at most (64/15) M r^(2 - 2n) / (r^2 - 1). Panels are halved until that is small beside the
integral of |f|.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from flint import acb, arb, ctx

from nngpverify.highprec.balls import INFINITY, size, spend, within

_ELLIPSES = (2.5, 4, 8, 32, 1024)
_BOUND_COST = 15  # in evaluations: complex, wide, and with this module's own overhead


class Integrand(NamedTuple):
    """A real function between two ends, either of which may be infinite."""

    low: arb
    high: arb
    at: Callable[[arb], arb]
    on_segment: Callable[[arb], arb]  # bounds |f| on a real ball
    on_box: Callable[[acb], arb]  # bounds |f| on a complex ball; infinite unless analytic there


def ellipse_box(centre: arb, half: arb, parameter: float) -> acb:
    """A rectangle about the Bernstein ellipse of centre +- half."""
    r = arb(parameter)
    return acb(centre + within(half * (r + 1 / r) / 2), within(half * (r - 1 / r) / 2))


class Panel:
    """A finite part of an integrand, with the least error that `most` nodes can reach on it."""

    def __init__(self, f: Integrand, low: arb, high: arb, most: int, negligible: arb) -> None:
        self.f, self.low, self.high = f, low, high
        self.centre, self.half = (low + high) / 2, (high - low) / 2
        self.error = self.crude = size(2 * self.half * f.on_segment(low.union(high)))
        self.mass = arb(0)  # a rough integral of |f|
        self.ellipses: list[tuple[float, arb]] = []
        spend(_BOUND_COST)
        if self.crude <= negligible:
            return
        if (mass := size(2 * self.half * f.at(self.centre))).is_finite():
            self.mass = mass
        for r in _ELLIPSES:
            spend(_BOUND_COST)
            bound = f.on_box(ellipse_box(self.centre, self.half, r))
            factor = size(bound * self.half * 64 * r * r / 15 / (r * r - 1))
            error = size(factor / arb(r) ** (2 * most))
            if not error < self.error:
                break
            self.error = error
            self.ellipses.append((r, factor))

    def __lt__(self, other: "Panel") -> bool:
        return bool(self.error > other.error)

    def rule(self, tolerance: arb, step: int) -> tuple[list[arb], list[arb], arb]:
        """Nodes, weighted values and error of the shortest rule that meets `tolerance`."""
        if self.crude <= tolerance or not self.ellipses:
            return [], [], self.crude
        needed, r, factor = min(
            (float((factor / tolerance).max(1).log()) / (2 * math.log(r)), r, factor)
            for r, factor in self.ellipses
        )
        count = step * max(math.ceil(needed / step), 1)
        spend(count)
        roots, weights = _gauss_rule(count, ctx.prec)
        centre, half, at = self.centre, self.half, self.f.at
        nodes = [centre + half * root for root in roots]
        values = [at(node) * (half * weight) for node, weight in zip(nodes, weights, strict=True)]
        return nodes, values, factor / arb(r) ** (2 * count)


class Mesh:
    """Panels whose errors are each below 2^-bits of the largest mass, or of `floor`."""

    def __init__(self, bits: int, floor: arb | int = 0) -> None:
        self.bits, self.floor = bits, arb(floor)
        self.step, self.most = 2 + bits // 64, 8 + bits * 2 // 5
        self.panels: list[Panel] = []
        self.mass = self.floor

    @property
    def tolerance(self) -> arb:
        return size(self.mass * arb(2) ** -self.bits)

    def cover(self, integrands: Iterable[Integrand], low: arb, high: arb) -> None:
        """Add whatever lies between `low` and `high`, and refine."""
        for f in integrands:
            if not (f.high <= low or f.low >= high):
                self._add(f, later(f.low, low), earlier(f.high, high))
        while self.panels:
            if self.panels[0].error <= self.tolerance:
                # The mass of a panel that has since been halved may have been far too large.
                self.mass = max(self.floor, *(panel.mass for panel in self.panels))
                if self.panels[0].error <= self.tolerance:
                    return
            worst = self.panels[0]
            if not worst.low < worst.centre.mid() < worst.high:
                return  # out of precision; the error says so
            heapq.heappop(self.panels)
            self._add(worst.f, worst.low, worst.centre.mid())
            self._add(worst.f, worst.centre.mid(), worst.high)

    def _add(self, f: Integrand, low: arb, high: arb) -> None:
        panel = Panel(f, low, high, self.most, self.tolerance)
        self.mass = max(self.mass, panel.mass)
        heapq.heappush(self.panels, panel)

    def rules(self) -> Iterator[tuple[list[arb], list[arb], arb]]:
        if self.panels and not self.panels[0].error <= self.tolerance:
            return iter([([], [], sum(panel.crude for panel in self.panels))])
        return (panel.rule(self.tolerance, self.step) for panel in self.panels)

    def integral(self) -> arb:
        return sum((sum(values) + within(error) for _, values, error in self.rules()), arb(0))


def later(first: arb, second: arb) -> arb:
    """The larger of two ends."""
    return first if first >= second else second if second >= first else first.max(second)


def earlier(first: arb, second: arb) -> arb:
    return -later(-first, -second)


def over_line(
    integrands: list[Integrand], centre: arb, width: arb, tail: Callable[[arb], arb], bits: int
) -> tuple[Mesh, arb]:
    """A mesh wide enough for `tail(reach)`, the bound beyond centre +- reach; and that bound."""
    ends = [end for f in integrands for end in (f.low, f.high) if end.is_finite()]
    mesh, covered, reach = Mesh(bits), arb(0), size(8 * width)
    needed = max((size(end - centre) for end in ends), default=arb(0))
    rest = INFINITY if integrands else arb(0)
    while not rest <= mesh.tolerance:
        mesh.cover(integrands, centre + covered, centre + reach)
        mesh.cover(integrands, centre - reach, centre - covered)
        rest = size(tail(reach))
        if reach > needed and mesh.mass.is_zero():
            break
        covered, reach = reach, 2 * reach if mesh.panels else size(needed + reach)
    return mesh, rest


@lru_cache(maxsize=512)
def _gauss_rule(count: int, precision: int) -> tuple[list[arb], list[arb]]:
    half = [arb.legendre_p_root(count, k, weight=True) for k in range((count + 1) // 2)]
    pairs = half + [(-root, weight) for root, weight in half[: count // 2]]
    return [root for root, _ in pairs], [weight for _, weight in pairs]
