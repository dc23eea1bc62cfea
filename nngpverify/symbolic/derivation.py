"""Closed forms of E[f(u) g(v)], by bilinearity over the atoms of f and g."""

from dataclasses import dataclass
from functools import lru_cache

import sympy

from nngpverify.model.activation import Activation
from nngpverify.model.expectation import Expectation
from nngpverify.model.symbols import ARGUMENTS, cov, var1, var2, x
from nngpverify.symbolic.atoms import Atom, Atoms, atoms_of
from nngpverify.symbolic.domain import Substitution, covariance_domain
from nngpverify.symbolic.forms import Collector, Form, add, multiply
from nngpverify.symbolic.gaussian import atom_expectation
from nngpverify.symbolic.rational import OutOfReach

MAX_PAIRS = 400

_CENTRED = (sympy.S.Zero, sympy.S.Zero)


@dataclass(frozen=True)
class Derivation:
    """A closed form with the atoms it came from, or the reason why none was found."""

    expr: sympy.Expr | None
    left: Atoms
    right: Atoms
    obstacle: str = ""


@lru_cache(maxsize=1024)
def derive(expectation: Expectation, means: tuple[sympy.Expr, sympy.Expr] = _CENTRED) -> Derivation:
    """Apply the rules. Only a certificate needs `means`."""
    if expectation.left.function is not None or expectation.right.function is not None:
        return Derivation(None, {}, {}, "the activation is a Python function")
    collector = Collector(domain_of(expectation))
    try:
        left = atoms_of(expectation.left.pieces.derivative(expectation.left_order))
        right = atoms_of(expectation.right.pieces.derivative(expectation.right_order))
        if len(left) * len(right) > MAX_PAIRS:
            raise OutOfReach(f"it has more than {MAX_PAIRS} pairs of atoms")
        total: Form = {}
        for f, a in left.items():
            for g, b in right.items():
                weight = collector.form(a * b * sympy.Rational(expectation.scale))
                total = add(total, multiply(weight, atom_expectation(collector, f, g, means)))
        return Derivation(_readable(collector, total), left, right)
    except (OutOfReach, RecursionError) as obstacle:
        return Derivation(None, {}, {}, str(obstacle))


def expression(expectation: Expectation) -> sympy.Expr:
    """The closed form, or else the integral."""
    found = derive(expectation).expr
    return as_integral(expectation) if found is None else found


def latex(expr: sympy.Basic) -> str:
    names = {var1: r"\mathrm{var}_1", var2: r"\mathrm{var}_2", cov: r"\mathrm{cov}"}
    text: str = sympy.latex(expr, symbol_names=names, inv_trig_style="full")
    return text.replace(r"\theta\left(", r"H\left(")  # theta is the angle, not Heaviside's step


def name_latex(name: str) -> str:
    """A name such as "d2T/dvar1 dcov" as a fraction of partials."""
    if "/" not in name:
        return name
    above, below = name.split("/")
    variables = (
        latex(symbol) for word in below.split() for symbol in ARGUMENTS if word[1:] == symbol.name
    )
    return (
        rf"\frac{{\partial^{{{above[1:-1]}}} T}}{{\partial " + r"\,\partial ".join(variables) + "}"
    )


def pair_expectation(expectation: Expectation, f: Atom, g: Atom) -> sympy.Expr:
    """One term of the derivation, for showing its steps."""
    collector = Collector(domain_of(expectation))
    return _readable(collector, atom_expectation(collector, f, g, _CENTRED))


def domain_of(expectation: Expectation) -> Substitution:
    """Where the expectation converges. Asking also refuses one that diverges everywhere."""
    sides = (expectation.left, expectation.right)
    limits = [side.variance_limit for side in sides if not side.parameters]
    return covariance_domain(min(limits, default=float("inf")))


def as_integral(expectation: Expectation) -> sympy.Expr:
    """The definition. Derivatives fall on the Gaussian density."""
    taken = {*expectation.left.parameters, *expectation.right.parameters}
    u, v = ((sympy.Dummy if name in taken else sympy.Symbol)(name, real=True) for name in "uv")
    determinant = var1 * var2 - cov**2
    exponent = -(var2 * u**2 - 2 * cov * u * v + var1 * v**2) / (2 * determinant)
    weight = sympy.exp(exponent) / (2 * sympy.pi * sympy.sqrt(determinant))
    orders = [(u, expectation.left_order), (v, expectation.right_order)]
    if expectation.right == expectation.right.power(0):  # a mean, over u alone
        weight, orders = (
            sympy.exp(-(u**2) / (2 * var1)) / sympy.sqrt(2 * sympy.pi * var1),
            orders[:1],
        )
    if total := expectation.left_order + expectation.right_order:
        weight = (-1) ** total * sympy.Derivative(weight, *orders)
    integrand = applied(expectation.left, u) * applied(expectation.right, v) * weight
    limits = ((variable, -sympy.oo, sympy.oo) for variable, _ in orders)
    return sympy.Integral(sympy.Rational(expectation.scale) * integrand, *limits)


def applied(activation: Activation, argument: sympy.Expr) -> sympy.Expr:
    if activation.function is not None:
        return sympy.Function("s")(argument)
    return activation.expr.xreplace({x: argument})


def _readable(collector: Collector, form: Form) -> sympy.Expr:
    """Write pi/2 + asin(r) as pi - acos(r), and pi/2 - asin(r) as acos(r)."""
    form = dict(form)
    terms = []
    for monomial in [m for m in form if isinstance(m.others, sympy.asin)]:
        plain = monomial._replace(others=sympy.S.One)
        quarter_turn = form[monomial] * collector.field.convert(sympy.pi / 2)
        angle = sympy.acos(monomial.others.args[0])
        if form.get(plain) in (quarter_turn, -quarter_turn):
            angle = sympy.pi - angle if form.pop(plain) == quarter_turn else -angle
            terms.append(collector.term(plain._replace(others=angle), form.pop(monomial)))
    return sympy.Add(*terms, collector.expression(form))
