"""A closed form as Python functions: the generated NumPy and mpmath code, run here."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import sympy

from nngpverify.codegen.graph import magnitude
from nngpverify.codegen.library import run_source
from nngpverify.codegen.python import STYLES, module_source
from nngpverify.codegen.stable import parameter_nodes, stable_forms
from nngpverify.codegen.statements import function_source
from nngpverify.symbolic.edges import ClosedForm

Symbols = tuple[sympy.Symbol, ...]


class FloatEvaluator(NamedTuple):
    """Functions of (var1, var2, cov, *parameters) on arrays."""

    value: Callable[..., Any]
    with_magnitude: Callable[..., Any]  # also the summed sizes of its terms


def argument_names(symbols: Symbols) -> list[str]:
    return ["var1", "var2", "cov", *(node.label for node in parameter_nodes(symbols).values())]


@lru_cache(maxsize=256)
def float_evaluator(form: ClosedForm, symbols: Symbols = ()) -> FloatEvaluator:
    [value] = stable_forms([form], parameter_nodes(symbols))
    names = argument_names(symbols)
    functions = [
        function_source("_value", names, [value]),
        function_source("_both", names, [value, magnitude(value)]),
        "def value(*point):\n    return in_blocks(_value, *point)\n",
        "def both(*point):\n    return in_blocks(_both, *point, outputs=2)\n",
    ]
    module: Any = run_source(module_source("numpy", functions))
    return FloatEvaluator(module["value"], module["both"])


def precise_functions(form: ClosedForm, symbols: Symbols, name: str) -> list[str]:
    """mpmath source for `name(var1, var2, cov, *parameters, digits=None)`."""
    [value] = stable_forms([form], parameter_nodes(symbols), fits="never")
    names = ", ".join(argument_names(symbols))
    return [
        function_source(
            f"_{name}", argument_names(symbols), [value, magnitude(value)], style=STYLES["mpmath"]
        ),
        f"def {name}({names}, digits=None):\n"
        f'    """To `digits` significant digits; by default, those of mpmath.mp."""\n'
        f"    return to_digits(_{name}, ({names}), digits)\n",
    ]


@lru_cache(maxsize=256)
def precise_evaluator(form: ClosedForm, symbols: Symbols = ()) -> Any:
    return run_source(module_source("mpmath", precise_functions(form, symbols, "value")))["value"]
