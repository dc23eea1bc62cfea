"""Evaluate a SymPy expression by walking its tree, in any arithmetic.

An arithmetic is a table from a node's class name to a function, with "number" for exact rationals.
Unlike `lambdify`, this runs no generated text.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy

from nngpverify.model.errors import InputError, quoted
from nngpverify.model.precision import working_digits

Arithmetic = Mapping[str, Callable[..., Any]]

ELEMENTARY = (
    *("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "sqrt", "expm1", "sign"),
)
OPERATORS: Arithmetic = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "Pow": operator.pow,
    "Abs": abs,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "And": lambda *tests: reduce(operator.and_, tests),
    "Or": lambda *tests: reduce(operator.or_, tests),
    "Not": lambda test: test ^ True,
    "BooleanTrue": lambda: True,
    "BooleanFalse": lambda: False,
    "ExprCondPair": lambda value, test: (value, test),
    "ITE": lambda test, then, other: (test & then) | ((test ^ True) & other),
}


def evaluator(
    expr: sympy.Basic, symbols: Sequence[sympy.Symbol], arithmetic: Arithmetic
) -> Callable[..., Any]:
    """A function of `symbols`. Repeated parts are computed once, and constants at once."""
    slots = {symbol: index for index, symbol in enumerate(symbols)}
    start: list[Any] = [None] * len(symbols)
    steps: list[tuple[int, Callable[..., Any], list[int]]] = []

    def slot(node: sympy.Basic) -> int:
        if node not in slots:
            function, children = _operation(node, arithmetic)
            inputs = [slot(child) for child in children]
            slots[node] = len(start)
            if all(start[index] is not None for index in inputs):
                start.append(function(*(start[index] for index in inputs)))
            else:
                start.append(None)
                steps.append((slots[node], function, inputs))
        return slots[node]

    result = slot(expr)

    def evaluate(*arguments: Any) -> Any:
        values = [*arguments, *start[len(arguments) :]]
        for target, function, inputs in steps:
            values[target] = function(*[values[index] for index in inputs])
        return values[result]

    return evaluate


def _operation(
    node: sympy.Basic, arithmetic: Arithmetic
) -> tuple[Callable[..., Any], Sequence[sympy.Basic]]:
    if node.is_Rational or node.is_Float:
        exact = sympy.Rational(node)
        return lambda: arithmetic["number"](exact.p, exact.q), ()
    if node.is_Pow and node.exp.is_Integer:
        return lambda base: arithmetic["Pow"](base, node.exp.p), (node.base,)
    if node.is_Pow and node.exp.is_Rational and node.exp.q == 2:
        return lambda base: arithmetic["Pow"](arithmetic["sqrt"](base), node.exp.p), (node.base,)
    if node.is_Add and len(node.args) == 2 and "expm1" in arithmetic:
        constant, rest = node.as_coeff_Add()
        if isinstance(power := rest / -constant, sympy.exp):  # c - c exp(z) cancels near z = 0
            return lambda c, z: c * arithmetic["expm1"](z), (-constant, power.args[0])
    name = type(node).__name__
    if name not in arithmetic:
        what = f"the symbol {node}" if node.is_Symbol else f"{name}, in {quoted(node)}"
        raise InputError(f"Cannot evaluate {what}. See the list of functions in the manual.")
    return arithmetic[name], node.args


def mpmath_arithmetic(context: Any) -> Arithmetic:
    """Scalar arithmetic in an mpmath context. Build evaluators at the precision they will use."""

    def exp(z: Any) -> Any:
        if abs(z) > 2**2000:  # past this, mpmath would never finish a tower of exponentials
            return context.inf if z.real > 0 else context.zero
        return context.exp(z)

    def tame(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda z: context.nan if abs(z) > 2**20000 else function(z)

    def power(base: Any, exponent: Any) -> Any:
        if not base:
            return context.inf if exponent.real < 0 else context.mpf(exponent == 0)
        return base**exponent if abs(exponent) < 2**64 else exp(exponent * context.log(base))

    def saturating(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda z: function(z if abs(z) < 2**200 else context.sign(z) * 2**200)

    return {
        **OPERATORS,
        **{name: getattr(context, name) for name in ELEMENTARY},
        **{name: tame(getattr(context, name)) for name in ("sin", "cos", "tan")},
        **{name: saturating(getattr(context, name)) for name in ("tanh", "erf", "erfc")},
        "number": lambda p, q: context.mpf(p) / q,
        "Pi": lambda: +context.pi,
        "Exp1": lambda: +context.e,
        "Pow": power,
        "exp": exp,
        "expm1": lambda z: context.expm1(z) if abs(z) < 1 else exp(z) - 1,
        "sinh": lambda z: context.sinh(z) if abs(z) < 1 else (exp(z) - exp(-z)) / 2,
        "cosh": lambda z: (exp(z) + exp(-z)) / 2,
        "Sigmoid": lambda z: 1 / (1 + exp(-z)),
        "Softplus": lambda z: max(z, 0) + context.log1p(exp(-abs(z))),
        "Max": max,
        "Min": min,
        "Piecewise": lambda *pairs: next((value for value, test in pairs if test), context.nan),
    }


@cache
def numpy_arithmetic() -> Arithmetic:
    """Float64 arithmetic on arrays."""
    from scipy import special

    def piecewise(*pairs: tuple[Any, Any]) -> Any:
        result: Any = np.nan
        for value, test in reversed(pairs):
            result = value if test is True else np.where(test, value, result)
        return result

    def power(base: Any, exponent: Any) -> Any:
        if isinstance(exponent, int) and 2 < exponent <= 8:  # libm's pow is ten times slower
            return power(base * base, exponent // 2) * (base if exponent % 2 else 1.0)
        return base if isinstance(exponent, int) and exponent == 1 else base**exponent

    return {
        **OPERATORS,
        **{name: getattr(np, name) for name in ELEMENTARY},
        "number": lambda p, q: np.float64(sympy.Rational(p, q)),
        "Pi": lambda: np.float64(np.pi),
        "Exp1": lambda: np.float64(np.e),
        "Pow": power,
        "erf": special.erf,
        "erfc": special.erfc,
        "Sigmoid": lambda z: 1 / (1 + np.exp(-z)),
        "Softplus": lambda z: np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))),
        "Max": lambda *values: reduce(np.maximum, values),
        "Min": lambda *values: reduce(np.minimum, values),
        "Piecewise": piecewise,
    }


def float_function(expr: sympy.Expr, symbol: sympy.Symbol) -> Callable[[Any], Any]:
    """`expr` on float64 arrays. Where a part overflows on the way, mpmath supplies the value."""
    with np.errstate(all="ignore"):
        quick = evaluator(expr, [symbol], numpy_arithmetic())
    may_overflow = expr.has(sympy.exp, sympy.sinh, sympy.cosh, sympy.Pow)

    def function(points: Any) -> Any:
        points = np.asarray(points, dtype=np.float64)
        with np.errstate(all="ignore"):
            values = np.asarray(quick(points), dtype=np.float64)
            if values.shape != points.shape or values is points:
                values = np.broadcast_to(values, points.shape).copy()
            if not may_overflow or np.isfinite(values.sum()):
                return values
        lost = ~np.isfinite(values) & np.isfinite(points)
        with working_digits(30) as context:
            slow = evaluator(expr, [symbol], mpmath_arithmetic(context))
            found = [slow(context.mpf(point)) for point in points[lost]]
        values[lost] = [np.nan if value.imag else float(value.real) for value in found]
        return values

    return function
