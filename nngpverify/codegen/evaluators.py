"""A closed form as Python functions: the generated NumPy and mpmath code, run here."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import sympy

from nngpverify.codegen.graph import magnitude, walk
from nngpverify.codegen.library import run_source
from nngpverify.codegen.ordinary import ordinary_form
from nngpverify.codegen.python import STYLES, module_source
from nngpverify.codegen.stable import parameter_nodes, stable_forms
from nngpverify.codegen.statements import function_source
from nngpverify.symbolic.edges import ClosedForm
from nngpverify.symbolic.special import Phi, Phi2

Symbols = tuple[sympy.Symbol, ...]


class FloatEvaluator(NamedTuple):
    """Functions of (var1, var2, cov, *parameters) on arrays."""

    value: Callable[..., Any]
    with_magnitude: Callable[..., Any]  # also the summed sizes of its terms


def argument_names(symbols: Symbols) -> list[str]:
    return ["var1", "var2", "cov", *(node.label for node in parameter_nodes(symbols).values())]


def numpy_functions(form: ClosedForm, symbols: Symbols, name: str) -> list[str]:
    """NumPy source for `name(var1, var2, cov, *parameters)`."""
    names, parameters = argument_names(symbols), parameter_nodes(symbols)
    functions = [function_source(f"_{name}", names, stable_forms([form], parameters))]
    block = f"_{name}"
    if not form.inside.has(Phi, Phi2):  # their helpers underflow as a matter of course
        shorter = ordinary_form(form, parameters)
        if "determinant" in {node.op for node in walk([shorter])}:  # it also guards the domain
            docstring = "The same, for points at which nothing overflows or underflows."
            functions.append(function_source(f"_{name}_ordinary", names, [shorter], docstring))
            block = f"either(_{name}_ordinary, _{name})"
    listed = ", ".join(names)
    return [*functions, f"def {name}({listed}):\n    return in_blocks({block}, {listed})\n"]


@lru_cache(maxsize=256)
def float_evaluator(form: ClosedForm, symbols: Symbols = ()) -> FloatEvaluator:
    [value] = stable_forms([form], parameter_nodes(symbols))
    names = argument_names(symbols)
    functions = [
        *numpy_functions(form, symbols, "value"),
        function_source("_both", names, [value, magnitude(value)]),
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
