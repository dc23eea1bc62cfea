"""An activation as a sum of atoms: x^n exp(quadratic) cos(linear), times at most one gate."""

from functools import reduce
from typing import NamedTuple

import sympy

from nngpverify.model.pieces import Pieces
from nngpverify.model.symbols import x
from nngpverify.symbolic.rational import OutOfReach
from nngpverify.symbolic.special import Phi

MAX_ATOMS = 48
MAX_DEGREE = 50

_ZERO = sympy.S.Zero


class Gate(NamedTuple):
    """The `order`-th derivative, in y, of P(y + N(0, noise) > 0) at y = slope x + shift.

    With no noise it is a step, and its derivatives are spikes. With noise it is an erf.
    """

    slope: sympy.Expr
    shift: sympy.Expr
    noise: sympy.Expr = _ZERO
    order: int = 0


class Atom(NamedTuple):
    """x^power exp(-decay x^2 + growth x + i (frequency x + phase)) gate(x)."""

    power: int = 0
    decay: sympy.Expr = _ZERO
    growth: sympy.Expr = _ZERO
    frequency: sympy.Expr = _ZERO
    phase: sympy.Expr = _ZERO
    gate: Gate | None = None

    def real_part(self) -> sympy.Expr:
        smooth = x**self.power * sympy.exp(self.growth * x - self.decay * x**2)
        smooth *= sympy.cos(self.frequency * x + self.phase)
        if self.gate is None:
            return smooth
        y = self.gate.slope * x + self.gate.shift
        if self.gate.noise:
            return smooth * Phi(y / sympy.sqrt(self.gate.noise))
        order = self.gate.order
        return smooth * (sympy.DiracDelta(y, order - 1) if order else sympy.Heaviside(y))


Atoms = dict[Atom, sympy.Expr]  # each with its real weight


def atoms_of(pieces: Pieces) -> Atoms:
    """Work outward from x = 0: each break switches on the change of formula beyond it."""
    if not pieces.exact:
        raise OutOfReach("a kink has no exact location")
    breaks = list(pieces.breaks)
    middle = sum(bool(point.is_negative) for point in breaks)
    expanded = [_expand(formula) for formula in pieces.formulas]
    if _ZERO in breaks:  # no piece holds 0, so both half-lines start from what they share
        middle = breaks.index(_ZERO) + 1
        left, right = expanded[middle - 1 : middle + 1]
        expanded.insert(middle, {atom: w for atom, w in left.items() if right.get(atom) == w})
        breaks.insert(middle, _ZERO)
    parts = [expanded[middle]]
    for index, point in enumerate(breaks):
        side = sympy.Integer(1 if index >= middle else -1)
        change = _sum(expanded[index + 1], {atom: -w for atom, w in expanded[index].items()})
        parts.append(_product(change, {Atom(gate=Gate(side, -side * point)): side}))
    for spike in pieces.spikes:
        gate = Gate(sympy.S.One, -spike.location, order=spike.order + 1)
        parts.append({Atom(gate=gate): spike.weight})
    return _sum(*parts)


def _expand(expr: sympy.Expr) -> Atoms:
    if not expr.has(x):
        return _sum({Atom(): expr})
    if expr == x:
        return {Atom(power=1): sympy.S.One}
    if expr.is_Add:
        return _sum(*map(_expand, expr.args))
    if expr.is_Mul:
        return reduce(_product, map(_expand, expr.args))
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return reduce(_product, [_expand(expr.base)] * int(expr.exp))
    if isinstance(expr, sympy.exp) or (expr.is_Pow and expr.base.is_number and expr.base > 0):
        base, exponent = expr.as_base_exp()
        constant, linear, quadratic = _coefficients(exponent * sympy.log(base), 2, expr)
        return {Atom(decay=-quadratic, growth=linear): sympy.exp(constant)}
    if isinstance(expr, sympy.sinh | sympy.cosh):
        return _expand(expr.rewrite(sympy.exp))
    if isinstance(expr, sympy.sin | sympy.cos):
        phase, frequency = _coefficients(expr.args[0], 1, expr)
        phase -= sympy.pi / 2 if isinstance(expr, sympy.sin) else 0
        return _sum(
            *({Atom(frequency=s * frequency, phase=s * phase): sympy.S.Half} for s in (1, -1))
        )
    if isinstance(expr, sympy.erf | sympy.erfc):
        # erf(z) = 2 P(z + N(0, 1/2) > 0) - 1. Numbers go into the noise, where they are squared.
        side = 1 if isinstance(expr, sympy.erf) else -1
        shift, slope = _coefficients(side * expr.args[0], 1, expr)
        size = abs(slope.as_independent(*slope.free_symbols, as_Add=False)[0])
        gate = Gate(slope / size, shift / size, 1 / (2 * size**2))
        return _sum({Atom(gate=gate): sympy.Integer(2), Atom(): sympy.Integer(min(-side, 0))})
    raise OutOfReach(f"no rule covers {expr}")


def _coefficients(argument: sympy.Expr, degree: int, whole: sympy.Expr) -> list[sympy.Expr]:
    atoms = _expand(argument)
    coefficients = [atoms.pop(Atom(power=n), _ZERO) for n in range(degree + 1)]
    if atoms or not any(coefficients[1:]):
        raise OutOfReach(f"no rule covers {whole}")
    return coefficients


def _sum(*parts: Atoms) -> Atoms:
    total: Atoms = {}
    for part in parts:
        for atom, weight in part.items():
            total[atom] = total.get(atom, _ZERO) + weight
    total = {atom: weight for atom, weight in total.items() if weight != 0}
    if len(total) > MAX_ATOMS or any(atom.power > MAX_DEGREE for atom in total):
        raise OutOfReach(f"it has more than {MAX_ATOMS} atoms, or a degree above {MAX_DEGREE}")
    return total


def _product(first: Atoms, second: Atoms) -> Atoms:
    products = []
    for left, a in first.items():
        for right, b in second.items():
            if left.gate and right.gate:
                raise OutOfReach("it multiplies an erf by another erf or by a step")
            sums = (mine + theirs for mine, theirs in zip(left[:-1], right[:-1], strict=True))
            products.append({Atom._make((*sums, left.gate or right.gate)): a * b})
    return _sum(*products)
