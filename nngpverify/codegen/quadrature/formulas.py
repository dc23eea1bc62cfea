"""An activation's pieces as statements that evaluate them without overflow."""

from collections.abc import Mapping

import sympy

from nngpverify.codegen.graph import Node, call, lift, product, total, where
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.pieces import Pieces
from nngpverify.model.symbols import x

Inputs = Mapping[sympy.Symbol, Node]

_FUNCTIONS = {
    *("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "abs"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh", "sigmoid", "softplus"),
}


def formula_node(expr: sympy.Expr, inputs: Inputs) -> Node:
    if expr.is_number:
        if expr.is_extended_real is False or expr.has(sympy.nan, sympy.AccumBounds):
            raise InputError("The activation, or a derivative of it, has no value at a kink.")
        return lift(expr.rewrite(sympy.exp) if expr.atoms(sympy.Function) else expr)
    if expr.is_Symbol:
        return inputs[expr]
    if expr.is_Add and len(expr.args) == 2:
        constant, rest = expr.as_coeff_Add()
        if constant and isinstance(power := rest / -constant, sympy.exp):  # cancels near 0
            return call("expm1", formula_node(power.args[0], inputs)) * lift(-constant)
    if isinstance(expr, sympy.log) and expr.args[0].as_coeff_Add()[0] == 1:
        return call("log1p", formula_node(expr.args[0] - 1, inputs))
    parts = [formula_node(part, inputs) for part in expr.args]
    if expr.is_Add or expr.is_Mul:
        return total(parts) if expr.is_Add else product(parts)
    if expr.is_Pow:
        return _power(parts[0], expr.exp, parts[1])
    name = type(expr).__name__.lower()
    if name not in _FUNCTIONS | {"atan2"}:
        raise InputError(f"Generated code cannot evaluate {quoted(expr)}.")
    return call(name, *parts)


def _power(base: Node, exponent: sympy.Expr, node: Node) -> Node:
    if not (2 * exponent).is_Integer:
        return call(
            "exp", node * (call("log", base) if base.value is None else sympy.log(base.value))
        )
    whole, half = divmod(abs(int(2 * exponent)), 2)
    base = lift(1) / base if exponent < 0 else base  # first, so that it underflows instead
    return base**whole * (call("sqrt", base) if half else 1)


def piecewise_node(pieces: Pieces, z: Node, sd: Node, centre: Node, inputs: Inputs) -> Node:
    """The pieces at centre + sd z. z picks the piece, so a jump keeps its side as sd falls."""
    point = (centre + sd * z).named("x")
    breaks = [formula_node(end, inputs) for end in pieces.breaks]
    values = []
    for index, formula in enumerate(pieces.formulas):
        inside = point
        if not formula.is_polynomial(x):  # a piece need have no value beyond its ends
            inside = call("maximum", inside, breaks[index - 1]) if index else inside
            inside = call("minimum", inside, breaks[index]) if index < len(breaks) else inside
        values.append(formula_node(formula, {**inputs, x: inside}))
    result = values.pop()
    for end, value in zip(reversed(breaks), reversed(values), strict=True):
        result = where(call("<", z, call("standardised", end - centre, sd)), value, result)
    return result
