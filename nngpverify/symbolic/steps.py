"""A derivation as steps that a person can follow."""

import sympy

from nngpverify.model.expectation import Expectation
from nngpverify.model.symbols import x
from nngpverify.report.data import Formula
from nngpverify.symbolic.atoms import Atom, Atoms
from nngpverify.symbolic.derivation import (
    applied,
    derive,
    expression,
    latex,
    name_latex,
    pair_expectation,
)

_MAX_PAIRS_SHOWN = 6
_U, _V = sympy.symbols("u v", real=True)


def derivation_steps(expectation: Expectation, name: str) -> tuple[Formula, ...]:
    found = derive(expectation)
    orders = expectation.left_order, expectation.right_order
    f, g = ("s" + "'" * order for order in orders)
    steps = [_step("The activation", "s(x)", "s(x)", applied(expectation.left, x))]
    factor = "" if expectation.scale == 1 else f"{expectation.scale} "
    definition = f"{name} = {factor}E[{f}(u) {g}(v)]"
    written = rf"{name_latex(name)} = {factor}\mathbb{{E}}[{f}(u)\,{g}(v)]"
    why = "Price's theorem moves the derivatives onto s" if any(orders) else "The definition"
    steps.append(Formula(f"{why}, for (u, v) centred Gaussian", definition, written))
    if found.expr is None:
        caption = f"No closed form found: {found.obstacle}. The integral is computed numerically"
        return (*steps, _step(caption, name, name_latex(name), expression(expectation)))
    for function, atoms in {f: found.left, g: found.right}.items():
        steps.append(_step("As a sum of atoms", f"{function}(x)", f"{function}(x)", _sum(atoms)))
    pairs = [(left, right) for left in found.left for right in found.right]
    for left, right in pairs[:_MAX_PAIRS_SHOWN]:
        product = left.real_part().xreplace({x: _U}) * right.real_part().xreplace({x: _V})
        if left.frequency or right.frequency:
            wave = left.frequency * _U + right.frequency * _V + left.phase + right.phase
            sizes = (a._replace(frequency=0, phase=0).real_part() for a in (left, right))
            product = (
                next(sizes).xreplace({x: _U}) * next(sizes).xreplace({x: _V}) * sympy.cos(wave)
            )
        value = pair_expectation(expectation, left, right)
        sides = f"E[{product}]", rf"\mathbb{{E}}\left[{latex(product)}\right]"
        steps.append(_step(_rules(left, right), *sides, value))
    hidden = len(pairs) - _MAX_PAIRS_SHOWN
    caption = "Bilinearity adds the pairs up" + (f", with {hidden} more" if hidden > 0 else "")
    return (*steps, _step(caption, name, name_latex(name), found.expr))


def _step(caption: str, text: str, written: str, value: sympy.Expr) -> Formula:
    return Formula(caption, f"{text} = {value}", f"{written} = {latex(value)}")


def _sum(atoms: Atoms) -> sympy.Expr:
    return sympy.Add(*(weight * atom.real_part() for atom, weight in atoms.items()))


def _rules(*atoms: Atom) -> str:
    gates = sum(atom.gate is not None for atom in atoms)
    rules = {
        "completing the square": any(a.decay or a.growth or a.frequency for a in atoms),
        "Stein's lemma": any(atom.power for atom in atoms),
        "erf as a step averaged over noise": any(a.gate and a.gate.noise for a in atoms),
        "the probability of a quadrant": gates == 2,
        "the probability of a half-line": gates == 1,
    }
    return "By " + (", then ".join(rule for rule, used in rules.items() if used) or "E[1] = 1")
