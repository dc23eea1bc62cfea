"""A user's formula or SymPy expression as the one standard expression of an activation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy

from nngpverify.model.catalogue import standard_name
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.evaluate import float_function, numpy_arithmetic
from nngpverify.model.formula import checked_size, named_formula, parse_formula
from nngpverify.model.functions import fuse_logistic
from nngpverify.model.pieces import Pieces
from nngpverify.model.symbols import x
from nngpverify.model.syntax import checked_name, exact_decimal, parse_syntax

_ASSUMPTIONS = ("positive", "negative", "nonzero", "nonnegative", "real")
_RESERVED = ("var1", "var2", "cov", "rho", "theta")


def activation_expression(definition: Any, assume: Mapping[str, str]) -> sympy.Expr:
    """The expression in `x`, with exact numbers and real parameters."""
    for name, assumption in assume.items():
        if assumption not in _ASSUMPTIONS:
            raise InputError(
                f"Cannot assume that {quoted(name)} is {quoted(assumption)}. "
                f"Choose from: {', '.join(_ASSUMPTIONS)}."
            )

    def symbol(name: str, known: str = "real") -> sympy.Symbol:
        if name in _RESERVED:
            raise InputError(
                f"{name} is an argument of the kernel. Give the parameter another name."
            )
        facts = {"real": True, assume.get(name, known): True}
        return x if name == "x" else sympy.Symbol(checked_name(name), **facts)

    if isinstance(definition, str):
        name = getattr(parse_syntax(definition), "id", "x")
        if name == "x":
            expr = parse_formula(definition, symbol)
        else:
            expr = named_formula(standard_name(name), x)
    else:
        expr = standard_expression(definition)
        expr = expr.xreplace({s: symbol(s.name, _strongest(s)) for s in expr.free_symbols})
    if not expr.has(x):
        raise InputError(
            f"The activation {quoted(definition)} does not depend on x. Write it as a formula "
            "in x, such as 'max(x, 0)^2'."
        )
    _require_parameters(expr, assume)
    return fuse_logistic(expr)


def standard_expression(expr: Any) -> sympy.Expr:
    """A user's SymPy expression with exact decimals, and only functions that we can evaluate."""
    if not isinstance(expr, sympy.Expr):
        raise InputError(f"{quoted(expr)} is not a scalar SymPy expression.")
    expr = checked_size(expr.xreplace({f: exact_number(f) for f in expr.atoms(sympy.Float)}))
    expr = expr.replace(sympy.Heaviside, lambda *args: sympy.Heaviside(*args).rewrite("Piecewise"))
    for node in sympy.preorder_traversal(expr):
        if not (node.is_Symbol or node.is_Rational or type(node).__name__ in numpy_arithmetic()):
            raise InputError(f"{type(node).__name__} is not a supported function: {quoted(node)}.")
    return expr


def exact_number(value: Any) -> sympy.Expr:
    """A parameter's value. A float stands for the decimal that it prints as: 0.1 is 1/10."""
    if isinstance(value, sympy.Float):
        return sympy.Rational(exact_decimal(str(value) if value._prec > 53 else repr(float(value))))
    if isinstance(value, sympy.Expr):
        value = standard_expression(value)
        if value.is_number:
            return value

    def no_names(name: str) -> sympy.Expr:
        raise InputError(f"{quoted(value)} is not a finite real number.")

    return parse_formula(str(value), no_names)


def substituted(expr: sympy.Expr, values: Mapping[str, Any]) -> sympy.Expr:
    """`expr` with numbers for some of its parameters, held to what was assumed of them."""
    _require_parameters(expr, values)
    numbers = {s: exact_number(values[s.name]) for s in expr.free_symbols if s.name in values}
    for symbol, number in numbers.items():
        if not getattr(number, f"is_{_strongest(symbol)}"):
            raise InputError(f"{symbol} was assumed {_strongest(symbol)}, but got {number}.")
    return checked_size(expr.xreplace(numbers))


def value_at(expr: sympy.Expr, pieces: Pieces, point: sympy.Expr) -> sympy.Expr:
    """s at one point. Where the formula reads 0/0, as sin(x)/x does, it is the limit."""
    value = expr.subs(x, point)
    if value.has(sympy.nan, sympy.zoo, sympy.AccumBounds) and point in pieces.breaks:
        return sum(pieces.sides(pieces.breaks.index(point))) / 2
    return value


def float_definition(expr: sympy.Expr, pieces: Pieces) -> Callable[[Any], Any]:
    """s on float64 arrays."""
    function = float_function(expr, x)
    holes = {
        float(point): float(value_at(expr, pieces, point))
        for point in pieces.breaks
        if not np.isfinite(function(float(point)))
    }

    def filled(points: Any) -> Any:
        values = function(points)
        for point, value in holes.items():
            values[np.asarray(points) == point] = value
        return values

    return filled if holes else function


def _strongest(symbol: sympy.Symbol) -> str:
    return next((fact for fact in _ASSUMPTIONS if getattr(symbol, f"is_{fact}")), "real")


def _require_parameters(expr: sympy.Expr, names: Mapping[str, Any]) -> None:
    parameters = sorted(s.name for s in expr.free_symbols - {x})
    for name in names:
        if name not in parameters:
            raise InputError(
                f"The activation has no parameter {quoted(name)}; it has: "
                f"{', '.join(parameters) or 'none'}."
            )
