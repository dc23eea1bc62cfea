"""E[f(u) g(v)] for two atoms, by completing the square and Stein's lemma."""

from functools import cache

import sympy

from nngpverify.model.symbols import ARGUMENTS
from nngpverify.symbolic.atoms import Atom, Gate
from nngpverify.symbolic.forms import Collector, Form, add, multiply, scale
from nngpverify.symbolic.rational import OutOfReach, Ratio
from nngpverify.symbolic.special import Phi, Phi2, density

Pair = tuple[int, int]


def atom_expectation(
    collector: Collector, left: Atom, right: Atom, means: tuple[sympy.Expr, sympy.Expr]
) -> Form:
    """The real part of E[left(u) right(v)], where (u, v) has the given means."""
    if (left.frequency or right.frequency) and (left.gate or right.gate):
        raise OutOfReach("a sine meets a step or an erf, which needs erf of a complex number")
    number, atoms = collector.field.convert, (left, right)
    var1, var2, cov = map(number, ARGUMENTS)
    centre = [number(mean) for mean in means]
    decay = [number(atom.decay) for atom in atoms]
    growth = [number(atom.growth + sympy.I * atom.frequency) for atom in atoms]

    # Completing the square: the exponentials turn one Gaussian into a multiple of another.
    spread = (1 + 2 * decay[0] * var1) * (1 + 2 * decay[1] * var2) - 4 * decay[0] * decay[
        1
    ] * cov**2
    determinant = var1 * var2 - cov**2
    variance = [(v + 2 * a * determinant) / spread for v, a in ((var1, decay[1]), (var2, decay[0]))]
    covariance = cov / spread
    pull = [growth[i] - 2 * decay[i] * centre[i] for i in (0, 1)]
    shift = [variance[i] * pull[i] + covariance * pull[1 - i] for i in (0, 1)]
    exponent = collector.field.zero
    for i in (0, 1):
        exponent += pull[i] * shift[i] / 2 + (growth[i] - decay[i] * centre[i]) * centre[i]

    mean = [centre[i] + shift[i] for i in (0, 1)]
    moments = _GatedMoments(collector, mean, variance, covariance, (left.gate, right.gate))
    orders = (left.gate.order if left.gate else 0, right.gate.order if right.gate else 0)
    moment = moments.of((left.power, right.power), orders)

    size, angle = (_expression(collector, part) for part in _real_and_imaginary(exponent))
    angle += left.phase + right.phase
    parts = {monomial: _real_and_imaginary(value) for monomial, value in moment.items()}
    real, imaginary = ({m: pair[i] for m, pair in parts.items()} for i in (0, 1))
    rotated = add(
        multiply(real, collector.form(sympy.cos(angle))),
        multiply(imaginary, collector.form(-sympy.sin(angle))),
    )
    factor = collector.form(sympy.exp(size) / sympy.sqrt(_expression(collector, spread)))
    return multiply(rotated, factor)


def _expression(collector: Collector, ratio: Ratio) -> sympy.Expr:
    return sympy.Mul(*collector.factored(ratio))


def _real_and_imaginary(value: Ratio) -> tuple[Ratio, Ratio]:
    """`I` is an ordinary generator, found only in numerators."""
    field = value.field
    index = field.index(sympy.I)
    reduced = value.numerator % (field.context.gen(index) ** 2 + 1)
    real, imaginary = reduced.subs({index: 0}), reduced.derivative(index)
    return Ratio(field, real, value.denominator), Ratio(field, imaginary, value.denominator)


class _GatedMoments:
    """E[u^n v^m g1^(p) g2^(q)] for gates g1 of u and g2 of v, by recursion to p, q <= 1."""

    def __init__(
        self,
        collector: Collector,
        mean: list[Ratio],
        variance: list[Ratio],
        covariance: Ratio,
        gates: tuple[Gate | None, Gate | None],
    ) -> None:
        self.collector, self.mean, self.gates = collector, mean, gates
        self.variance, self.covariance = variance, covariance
        number = collector.field.convert
        parts = [gate or Gate(sympy.S.Zero, sympy.S.Zero) for gate in gates]
        self.slope = [number(gate.slope) for gate in parts]
        self.shift = [number(gate.shift) for gate in parts]
        self.noise = [number(gate.noise) for gate in parts]
        # The law of the gates' arguments, noise included.
        self.level = [self.slope[i] * mean[i] + self.shift[i] for i in (0, 1)]
        self.width = [self.slope[i] ** 2 * variance[i] + self.noise[i] for i in (0, 1)]
        self.link = self.slope[0] * self.slope[1] * covariance
        self.determinant = self.width[0] * self.width[1] - self.link**2
        self.of = cache(self._moment)

    def _moment(self, powers: Pair, orders: Pair) -> Form:
        if min(powers) < 0 or any(p and not g for p, g in zip(orders, self.gates, strict=True)):
            return {}
        for i in (0, 1):
            if powers[i] and orders[i] and not self.noise[i]:
                # A power meets a spike before any derivative of one: u delta(u - c) = c delta.
                assert orders[i] == 1
                place = -self.shift[i] / self.slope[i]
                return self._combine((place, _moved(powers, i, -1), orders))
        if any(powers):
            i = 0 if powers[0] else 1
            return self._stein(i, _moved(powers, i, -1), orders)
        if max(orders) > 1:
            i = 0 if orders[0] > 1 else 1
            return self._differentiate(i, _moved(orders, i, -1))
        return self.collector.form(self._base(orders))

    def _combine(self, *terms: tuple[Ratio, Pair, Pair]) -> Form:
        return add(*(scale(self.of(n, p), weight) for weight, n, p in terms if weight))

    def _stein(self, i: int, powers: Pair, orders: Pair) -> Form:
        """E[u F] = E[u] E[F] + Var(u) E[dF/du] + Cov(u, v) E[dF/dv]."""
        terms = [(self.mean[i], powers, orders)]
        for j in (0, 1):
            weight = self.variance[i] if j == i else self.covariance
            terms.append((weight * powers[j], _moved(powers, j, -1), orders))
            terms.append((weight * self.slope[j], powers, _moved(orders, j, 1)))
        return self._combine(*terms)

    def _differentiate(self, i: int, orders: Pair) -> Form:
        """One more derivative of gate i, from the identity (y + Cov . grad) density = 0."""
        j, none = 1 - i, (0, 0)

        def lowered(k: int, weight: Ratio) -> list[tuple[Ratio, Pair, Pair]]:
            return [
                (weight * self.level[k], none, orders),
                (weight * (orders[k] - 1), none, _moved(orders, k, -1)),
            ]

        if orders[j]:
            mine, other = -self.width[j] / self.determinant, self.link / self.determinant
            return self._combine(*lowered(i, mine), *lowered(j, other))
        weight = -(self.width[i] ** -1)
        return self._combine(*lowered(i, weight), (weight * self.link, none, _moved(orders, j, 1)))

    def _base(self, orders: Pair) -> sympy.Expr:
        """The probability of a quadrant, differentiated in neither, one or both of its edges."""

        def value(ratio: Ratio) -> sympy.Expr:
            return _expression(self.collector, ratio)

        gated = [i for i in (0, 1) if self.gates[i]]
        sd = {i: sympy.sqrt(value(self.width[i])) for i in gated}
        z = {i: value(self.level[i]) / sd[i] for i in gated}
        if not any(orders):
            if len(gated) == 2:
                return Phi2(z[0], z[1], value(self.link) / (sd[0] * sd[1]))
            return Phi(z[gated[0]]) if gated else sympy.S.One
        i = orders.index(1)
        marginal = density(z[i]) / sd[i]
        if len(gated) == 1:
            return marginal
        conditional_sd = sympy.sqrt(value(self.determinant)) / sd[i]
        conditional = value(self.level[1 - i] - self.link * self.level[i] / self.width[i])
        if orders[1 - i]:
            return marginal * density(conditional / conditional_sd) / conditional_sd
        return marginal * Phi(conditional / conditional_sd)


def _moved(pair: Pair, index: int, step: int) -> Pair:
    return (pair[0] + step, pair[1]) if index == 0 else (pair[0], pair[1] + step)
