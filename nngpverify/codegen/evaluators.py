"""A closed form as Python functions: the generated NumPy and mpmath code, run here."""

from functools import cached_property, lru_cache
from typing import Any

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

_WORTH_TWO_FORMS = 300  # operations; in a longer formula the guards cost next to nothing


class FloatEvaluator:
    """Functions of (var1, var2, cov, *parameters) on arrays."""

    def __init__(self, form: ClosedForm, symbols: Symbols) -> None:
        self._form, self._symbols = form, symbols
        [value] = stable_forms([form], parameter_nodes(symbols))
        functions = [
            function_source("_both", argument_names(symbols), [value, magnitude(value)]),
            "def both(*point):\n    return in_blocks(_both, *point, outputs=2)\n",
        ]
        # The value, and the summed sizes of its terms.
        self.with_magnitude: Any = run_source(module_source("numpy", functions))["both"]

    @cached_property
    def value(self) -> Any:
        functions = numpy_functions(self._form, self._symbols, "value")
        return run_source(module_source("numpy", functions))["value"]


def argument_names(symbols: Symbols) -> list[str]:
    return ["var1", "var2", "cov", *(node.label for node in parameter_nodes(symbols).values())]


def numpy_functions(form: ClosedForm, symbols: Symbols, name: str) -> list[str]:
    """NumPy source for `name(var1, var2, cov, *parameters)`."""
    names, parameters = argument_names(symbols), parameter_nodes(symbols)
    functions = [function_source(f"_{name}", names, stable_forms([form], parameters))]
    block = f"_{name}"
    # The helpers for normal probabilities underflow as a matter of course.
    if not form.inside.has(Phi, Phi2) and sympy.count_ops(form.inside) < _WORTH_TWO_FORMS:
        shorter = ordinary_form(form, parameters)
        if "determinant" in {node.op for node in walk([shorter])}:  # it also guards the domain
            docstring = "The same, for points at which nothing overflows or underflows."
            functions.append(function_source(f"_{name}_ordinary", names, [shorter], docstring))
            block = f"either(_{name}_ordinary, _{name})"
    listed = ", ".join(names)
    return [*functions, f"def {name}({listed}):\n    return in_blocks({block}, {listed})\n"]


@lru_cache(maxsize=256)
def float_evaluator(form: ClosedForm, symbols: Symbols = ()) -> FloatEvaluator:
    return FloatEvaluator(form, symbols)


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
