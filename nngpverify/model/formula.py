"""A checked syntax tree to a SymPy expression, without eval."""

import ast
import difflib
import inspect
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import sympy
from sympy.logic.boolalg import Boolean

from nngpverify.model.catalogue import CATALOGUE, standard_name
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.limits import MAX_CONSTANT_DIGITS, MAX_EXPONENT, MAX_FORMULA_NODES
from nngpverify.model.syntax import parse_syntax

Lookup = Callable[[str], sympy.Expr]
Functions = Mapping[str, Callable[..., sympy.Expr]]


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if exponent.is_number and base is not sympy.E:
        if base.is_Rational:
            too_big = abs(exponent) * (len(str(max(abs(base.p), base.q))) - 0.7) > (
                2 * MAX_CONSTANT_DIGITS
            )
        else:
            too_big = abs(exponent) > MAX_EXPONENT
        if too_big:
            raise InputError(
                f"The exponent {quoted(exponent)} is too large: the limits are {MAX_EXPONENT} for "
                f"a power of a variable and {MAX_CONSTANT_DIGITS:,} digits for a number."
            )
    return base**exponent


def _clip(z: sympy.Expr, min: Any = None, max: Any = None) -> sympy.Expr:
    if min is not None and max is not None and (max - min).is_negative:
        raise InputError(f"clip has its lower end {min} above its upper end {max}.")
    raised = z if min is None else sympy.Max(z, min)
    return raised if max is None else sympy.Min(raised, max)


def _heaviside(z: sympy.Expr, at_zero: sympy.Expr = sympy.S.Zero) -> sympy.Expr:
    return sympy.Piecewise((1, z > 0), (0, z < 0), (at_zero, True))


_FUNCTIONS: dict[str, Callable[..., sympy.Expr]] = {
    **{
        name: getattr(sympy, name)
        for name in (
            *("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc"),
            *("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "sign"),
        )
    },
    "abs": sympy.Abs,
    "clip": _clip,
    "expm1": lambda z: sympy.exp(z) - 1,
    "heaviside": _heaviside,
    "log1p": lambda z: sympy.log(1 + z),
    "logaddexp": lambda a, b: a + sympy.log(1 + sympy.exp(b - a)),
    "max": lambda first, second, *more: sympy.Max(first, second, *more),
    "min": lambda first, second, *more: sympy.Min(first, second, *more),
    "normal_cdf": lambda z: (1 + sympy.erf(z / sympy.sqrt(2))) / 2,
    "pow": _power,
    "sqrt": lambda z: sympy.sqrt(z),
    "square": lambda z: z**2,
}
_CONSTANTS = {"pi": sympy.pi, "Pi": sympy.pi, "e": sympy.E, "E": sympy.E}
_PARAMETER_KEYWORDS = {"a", "alpha", "negative_slope"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
}


def parse_formula(text: str, lookup: Lookup, extra: Functions | None = None) -> sympy.Expr:
    """The expression that `text` spells. `lookup` gives its names, and `extra` more functions."""
    return _Builder(lookup, extra).number(parse_syntax(text))


def parse_condition(text: str, lookup: Lookup) -> Boolean:
    """The condition that `text` spells, such as 'var1 == var2 and cov > 0'."""
    return _Builder(lookup).condition(parse_syntax(text))


def named_formula(name: str, *arguments: sympy.Expr) -> sympy.Expr:
    """A catalogue activation applied to `arguments`: its input, then its parameter."""
    formula, default = CATALOGUE[name]
    if not 1 <= len(arguments) <= (1 if default is None else 2):
        wanted = f"{name}(x)" if default is None else f"{name}(x) or {name}(x, a)"
        raise InputError(f"{name} got {len(arguments)} arguments. Write {wanted}.")
    values = dict(zip("xa", arguments, strict=False))
    if default is not None:
        values.setdefault("a", sympy.Rational(default))
    return parse_formula(formula, values.__getitem__)


def checked_size(expr: sympy.Expr) -> sympy.Expr:
    """`expr`, unless it is undefined or so large that working on it would not end."""

    @cache
    def nodes(part: sympy.Basic) -> int:
        if part.is_Pow and part.exp.is_Number and abs(part.exp) > MAX_EXPONENT:
            raise InputError(f"The exponent {part.exp} is past the limit of {MAX_EXPONENT}.")
        if part.is_Rational and max(abs(part.p), part.q).bit_length() > 7 * MAX_CONSTANT_DIGITS:
            raise InputError(f"A number is past the limit of {MAX_CONSTANT_DIGITS:,} digits.")
        return 1 + sum(map(nodes, part.args))

    if nodes(expr) > MAX_FORMULA_NODES:
        raise InputError(f"Written out, the formula has more than {MAX_FORMULA_NODES:,} parts.")
    if expr.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        raise InputError("The formula is undefined: it divides by zero or takes log(0).")
    if expr.is_number and not expr.is_Rational:
        value = expr.evalf(15)
        if not value.is_real:
            raise InputError(f"{quoted(expr)} is not a real number.")
        if value and abs(sympy.log(abs(value))) > 2.31 * MAX_CONSTANT_DIGITS:
            raise InputError(f"{quoted(expr)} is past the limit of {MAX_CONSTANT_DIGITS:,} digits.")
    return expr


class _Builder:
    def __init__(self, lookup: Lookup, extra: Functions | None = None) -> None:
        self.lookup, self.functions = lookup, {**_FUNCTIONS, **(extra or {})}

    def number(self, node: ast.expr) -> sympy.Expr:
        try:
            return checked_size(self.unchecked(node))
        except InputError:
            raise
        except (TypeError, ValueError) as error:  # SymPy's refusals, as of max(sqrt(-x^2), 0)
            raise InputError(f"Cannot read the formula: {quoted(str(error), 120)}.") from None

    def unchecked(self, node: ast.expr) -> sympy.Expr:
        match node:
            case ast.Constant(value):
                return sympy.Rational(value)
            case ast.Name(name):
                return _CONSTANTS[name] if name in _CONSTANTS else self.lookup(name)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.number(operand))
            case ast.IfExp(test, body, other) | ast.Call(
                ast.Name("where"), [test, body, other], []
            ):
                branches = (self.number(body), self.condition(test)), (self.number(other), True)
                return sympy.Piecewise(*branches)
            case ast.Call(ast.Name(name), arguments, keywords):
                named = {str(keyword.arg): self.number(keyword.value) for keyword in keywords}
                return _call(self.functions, name, [*map(self.number, arguments)], named)
        return sympy.Piecewise((1, self.condition(node)), (0, True))

    def condition(self, node: ast.expr) -> Boolean:
        match node:
            case ast.Compare(first, ops, others):
                sides = [self.number(side) for side in (first, *others)]
                links = zip(ops, sides, sides[1:], strict=False)
                try:
                    return sympy.And(*(_OPERATORS[type(op)](a, b) for op, a, b in links))
                except TypeError:
                    raise InputError("The formula compares numbers that are not real.") from None
            case ast.BoolOp(op, values):
                join = sympy.And if isinstance(op, ast.And) else sympy.Or
                return join(*map(self.condition, values))
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
                join = sympy.And if isinstance(op, ast.BitAnd) else sympy.Or
                return join(self.condition(left), self.condition(right))
            case ast.UnaryOp(ast.Not(), operand):
                return sympy.Not(self.condition(operand))
        raise InputError(
            f"{quoted(self.number(node))} stands where a condition belongs, such as 'x > 0'."
        )


def _call(
    functions: Functions, spelling: str, arguments: list[sympy.Expr], named: dict[str, sympy.Expr]
) -> sympy.Expr:
    name = standard_name(spelling)
    if name in functions:
        function = functions[name]
        try:
            if named and function is not _clip:
                raise TypeError
            inspect.signature(function).bind(*arguments, **named)
        except TypeError:
            raise InputError(f"{spelling} cannot take the arguments that it was given.") from None
        return function(*arguments, **named)
    if name in CATALOGUE:
        if unknown := named.keys() - _PARAMETER_KEYWORDS:
            raise InputError(f"{spelling} has no argument {quoted(min(unknown))}.")
        return named_formula(name, *arguments, *named.values())
    known = sorted({*functions, *CATALOGUE, "where"})
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Known functions: {', '.join(known)}."
    raise InputError(f"Unknown function {quoted(spelling)}. {advice} For a product, write *.")
