"""Products of polynomial powers that neither overflow on the way nor read 0 * inf as NaN."""

from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

import sympy

from nngpverify.codegen.graph import Node, call, horner, lift, product, times, total
from nngpverify.codegen.polynomials import RHO, SD, Polynomials, raised
from nngpverify.symbolic.forms import UNIT, Monomial
from nngpverify.symbolic.rational import OutOfReach, Ratio

_HIGH = (sympy.Dummy("high1", positive=True), sympy.Dummy("high2", positive=True))

Powers = dict[sympy.Expr, sympy.Rational]


@dataclass
class Factors:
    """constant * prod(base^power). If `bounded`, each base is scaled down to ordinary size."""

    constant: sympy.Expr
    powers: Counter[sympy.Expr]
    bounded: bool


class Products(Polynomials):
    singular_at_zero = False  # set once anything built divides by a variance
    divides_through = True  # by large variances, to keep products in range
    shares_reciprocals = True  # which saves divisions, and costs a rounding each

    def algebraic(self, expr: sympy.Expr, to_ends: bool = False) -> Node:
        form = self.collector.form(expr)
        return total(self.product(self.factors(m, c), to_ends) for m, c in form.items())

    def scaled(self, expr: sympy.Expr, shape: Node) -> Node:
        """An algebraic expression times a factor of ordinary size."""
        form = self.collector.form(expr)
        return total(self.product(self.factors(m, c), shape=shape) for m, c in form.items())

    def factors(self, monomial: Monomial, coefficient: Ratio, bounded: bool = False) -> Factors:
        rest = self.collector.term(monomial._replace(radicands=frozenset()), coefficient.field.one)
        if rest.has(*SD, RHO):
            raise OutOfReach(f"no code can be generated for {rest}")
        factors = Factors(rest, Counter(), bounded)
        shares = [(coefficient, sympy.S.One), *((r, sympy.S.Half) for r in monomial.radicands)]
        for ratio, share in shares:
            parts = self.collector.factored(ratio)
            if share != 1 and len(parts) > 2:  # its factors' signs are unknown: keep them together
                parts = [sympy.expand(sympy.Mul(*parts))]
            for part in parts:
                base, power = part.as_base_exp()
                if part.has(*SD, RHO):
                    factors.powers[base] += power * share
                else:
                    factors.constant *= part**share
        wide = {base: n for base, n in factors.powers.items() if base.has(*SD) and base not in SD}
        factors.bounded |= any(power < 0 for power in wide.values())
        factors.bounded &= self.divides_through
        if factors.bounded:
            for base, power in list(factors.powers.items()):
                for high, degree in zip(_HIGH, self.degrees_of(base), strict=True):
                    factors.powers[high] -= degree * power
        return factors

    def single(self, expr: sympy.Expr) -> Factors:
        """An expression that is one product, as a bounded one."""
        form = self.collector.form(expr) or {UNIT: self.collector.field.zero}
        [(monomial, coefficient)] = form.items()
        return self.factors(monomial, coefficient, bounded=expr.has(*SD))

    def product(self, factors: Factors, to_ends: bool = False, shape: Node | None = None) -> Node:
        """`shape` is one more factor, of ordinary size."""
        powers = {base: sympy.S(power) for base, power in factors.powers.items() if power}
        shrinking = sum(max(powers.get(high, 0), 0) for high in _HIGH)
        sd, above, below = self._split_sizes(powers, factors.bounded)
        angular, is_singular = self._angular(powers, factors.bounded)
        size, rho_power = self._size(sd, int(powers.pop(RHO, 0)))
        to_ends |= self._magnifies(powers)

        per_row = [self.constant(factors.constant), lift(1)]
        tame, growing = raised(self.at.rho, sympy.Integer(rho_power)) * (shape or 1), lift(1)
        divisors: list[tuple[Node, sympy.Rational]] = []
        for base, power in powers.items():
            node = self.anywhere(base, self.degrees_of(base) if factors.bounded else None, to_ends)
            self.singular_at_zero |= power < 0 and base.xreplace(dict.fromkeys(SD, 0)) == 0
            if not base.has(*SD):
                tame *= raised(node, power)
            elif not factors.bounded:
                growing *= raised(node, power)
            elif len(base.free_symbols & {*SD, RHO}) == 1:
                if power < 0 and not self.shares_reciprocals:
                    divisors.append((node, -power))
                else:
                    per_row[base.has(SD[1])] *= raised(node, power)
            else:
                unit = call("sqrt", node) if power.q == 2 else node
                (above if power > 0 else below).extend([unit] * abs(power.p))
        if shrinking > len(below) and above and sum(map(abs, sd)) <= 2:
            above[0], size = size * above[0], lift(1)  # or the rest would underflow before it
        result = product(per_row) * self._balanced(above, below) * tame
        result = times(growing, result / with_one_root(divisors) if divisors else result)
        if is_singular:
            return _resized(times(result, angular), size)
        if sum(map(abs, sd)) > 2 or growing.value is None:  # these may overflow
            return times(size, times(result, angular))
        return result * size * angular

    def _magnifies(self, powers: Powers) -> bool:
        """A divisor that is small at |rho| = 1 magnifies whatever cancels there."""
        return any(power < 0 and _is_mixed(base) for base, power in powers.items())

    def _angular(self, powers: Powers, bounded: bool) -> tuple[Node, bool]:
        """Takes (1 - rho)^a (1 + rho)^b, which is a power of the sine times a polynomial."""
        ends = {end: powers.pop(1 - end * RHO, sympy.S.Zero) for end in (1, -1)}
        sine_power = int(2 * min(ends.values()))
        ends = {end: power - sympy.Rational(sine_power, 2) for end, power in ends.items()}
        if sine_power >= 0:
            sine = self.at.sine_squared ** (sine_power // 2) * self.at.sine ** (sine_power % 2)
            return sine * product(
                raised(self.at.distance(end), n) for end, n in ends.items()
            ), False
        vanishing = [base for base, n in powers.items() if _is_mixed(base) and n > 0 and n.q == 1]
        numerator = sympy.Mul(*(base ** powers.pop(base) for base in vanishing))
        numerator *= sympy.Mul(*((1 - end * RHO) ** power for end, power in ends.items()))
        return self._over_sine(sympy.expand(numerator), -sine_power, bounded), True

    def _split_sizes(
        self, powers: Powers, bounded: bool
    ) -> tuple[list[int], list[Node], list[Node]]:
        """The powers of sd1 and sd2, and what is left of low and high above and below the line."""
        sd, parts = [], {}
        for i, row in enumerate(self.at.rows):
            low, high = int(powers.pop(SD[i], 0)), int(powers.pop(_HIGH[i], 0))
            self.singular_at_zero |= low < 0
            whole = low if not bounded else min(low, -high, key=abs) if low * high < 0 else 0
            sd.append(whole)
            parts["high", row], parts["low", row] = (high + whole) * bounded, low - whole
        above: list[Node] = []
        below: list[Node] = []
        for kind in ("high", "low"):
            for turn in range(max(map(abs, parts.values()))):
                for row in self.at.rows:
                    if turn < abs(parts[kind, row]):
                        (above if parts[kind, row] > 0 else below).append(row.power(kind, 1))
        return sd, above, below

    def _size(self, sd: list[int], rho_power: int) -> tuple[Node, int]:
        """sd1^m sd2^n, and the power of rho that cov did not take up."""
        paired = max(min(sd), 0)
        covariances = min(paired, max(rho_power, 0))
        above = [self.at.cov] * covariances + [self.at.scale] * (paired - covariances)
        below: list[Node] = []
        for row, power in zip(self.at.rows, sd, strict=True):
            if min(sd) >= 0:
                above.append(row.power("sd", power - paired))
            else:
                (above if power > 0 else below).extend([row.sd] * abs(power))
        return self._balanced(above, below), rho_power - covariances

    def _balanced(self, above: list[Node], below: list[Node]) -> Node:
        """Each divisor meets a factor first, so that no partial product leaves the range."""
        pairs = zip_longest(above, below, fillvalue=lift(1))
        return product(
            factor * (lift(1) / divisor)
            if self.shares_reciprocals or divisor is lift(1)
            else factor / divisor
            for factor, divisor in pairs
        )

    def _over_sine(self, numerator: sympy.Expr, power: int, bounded: bool) -> Node:
        """numerator / sine^power, nested so that its limit is right where both vanish."""
        gap = self.at.gap
        if not numerator.has(RHO):
            return (lift(1) / self.at.sine) ** power
        coefficients = self.about_nearest_end(
            numerator, self.degrees_of(numerator) if bounded else None
        )
        divisions = min(len(coefficients) - 1, power // 2)
        result = lift(0)
        for coefficient in coefficients[:divisions]:
            result = times(result + coefficient, lift(1) / gap)
        result += horner(coefficients[divisions:], gap)
        result = times(result, raised(gap, sympy.Rational(2 * divisions - power, 2)))
        return result * raised(lift(2) - gap, sympy.Rational(-power, 2))


def with_one_root(powers: list[tuple[Node, sympy.Rational]]) -> Node:
    """The product of those whole and half powers that are positive."""
    powers = [(node, power) for node, power in powers if power > 0]
    root = call("sqrt", product(node for node, power in powers if power.q == 2))
    return product(node ** int(power) for node, power in powers) * root


def _is_mixed(polynomial: sympy.Expr) -> bool:
    return bool(polynomial.has(RHO) and polynomial.has(*SD))


def _resized(value: Node, size: Node) -> Node:
    return value * size if size.value is not None else call("resized", value, size)
