"""One expectation as the functions of a target: `name(var1, var2, cov, *parameters)`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from nngpverify.codegen.accuracy import measure
from nngpverify.codegen.evaluators import (
    Symbols,
    argument_names,
    numpy_functions,
    precise_functions,
)
from nngpverify.codegen.graph import Node, unless_infinite
from nngpverify.codegen.python import STYLES
from nngpverify.codegen.stable import parameter_nodes, stable_forms
from nngpverify.codegen.statements import function_source
from nngpverify.model.errors import InputError
from nngpverify.model.expectation import Expectation
from nngpverify.model.points import NAMES
from nngpverify.symbolic.edges import ClosedForm, closed_form
from nngpverify.symbolic.rational import OutOfReach
from nngpverify.symbolic.special import Phi


class Emitted(NamedTuple):
    """Source text, and the paragraphs of the header that say what it computes and how well.

    In C, the function is the Python `_name`, which the printer calls `name_`.
    """

    functions: list[str]
    notes: list[str]


def emit(expectation: Expectation, symbols: Symbols, target: str, name: str) -> Emitted:
    form = closed_form(expectation)
    if form is not None:
        with suppress(OutOfReach):
            functions = _closed_functions(expectation, form, symbols, target, name)
            return Emitted(functions, _accuracy(expectation, form, symbols, target))
    from nngpverify.codegen.quadrature.emission import emit_quadrature

    functions, notes, chain = emit_quadrature(expectation, symbols, target, name)
    if chain:
        functions += autodiff_wrapper(name, argument_names(symbols), chain)
    return Emitted(functions, notes)


def _closed_functions(
    expectation: Expectation, form: ClosedForm, symbols: Symbols, target: str, name: str
) -> list[str]:
    if target == "mpmath":
        return precise_functions(form, symbols, name)
    if target == "numpy":
        return numpy_functions(form, symbols, name)
    arguments = argument_names(symbols)
    parameters, has_autodiff = parameter_nodes(symbols), target in ("jax", "torch")

    def function(suffix: str, outputs: Sequence[Node], docstring: str = "") -> str:
        return function_source(
            f"_{name}{suffix}", arguments, outputs, docstring, STYLES[target], as_tuple=has_autodiff
        )

    functions = [function("", stable_forms([form], parameters))]
    if not has_autodiff:
        return functions

    def finite(forms: list[ClosedForm]) -> list[Node]:
        nodes = stable_forms([*forms, *(form.finite_part() for form in forms)], parameters)
        return list(map(unless_infinite, nodes[: len(forms)], nodes[len(forms) :]))

    def partial(*variables: str) -> ClosedForm:
        result = closed_form(expectation.diff(*(v for v in variables if v in NAMES)))
        if result is None:
            raise OutOfReach("a derivative has no closed form")
        for symbol in (symbols[arguments.index(v) - 3] for v in variables if v not in NAMES):
            result = result.diff(symbol)
        return result

    levels: dict[str, Callable[[], list[ClosedForm]]] = {
        "gradient": lambda: [partial(v) for v in arguments],
        "hessian": lambda: [partial(*sorted((v, w))) for v in arguments for w in arguments],
    }
    chain = [f"_{name}"]
    with suppress(OutOfReach, InputError):
        for level, forms in levels.items():
            docstring = f"The derived {level}, flattened."
            functions.append(function(f"_{level}", finite(forms()), docstring))
            chain.append(f"_{name}_{level}")
    return [*functions, *autodiff_wrapper(name, arguments, chain)]


def autodiff_wrapper(name: str, arguments: Sequence[str], chain: Sequence[str]) -> list[str]:
    """`chain` names a function and its successive derivatives, each of which returns a tuple."""
    links = "".join(f"    broadcasting({link}),\n" for link in [*chain, f"_{name}_beyond"])
    listed = ", ".join(arguments)
    return [
        f"def _{name}_beyond({listed}):\n"
        '    """Autodiff through the statements above would give a quiet wrong number."""\n'
        f"    return (nan * ({' + '.join(arguments)}),) * {len(arguments) ** len(chain)}\n",
        f"_{name}_with_rules = differentiable(\n{links})\n",
        f"def {name}({listed}):\n    return _{name}_with_rules(*as_arrays({listed}))[0]\n",
    ]


def _accuracy(
    expectation: Expectation, form: ClosedForm, symbols: Symbols, target: str
) -> list[str]:
    sides = [side for side in (expectation.left, expectation.right) if not side.parameters]
    limit = min((side.variance_limit for side in sides), default=float("inf"))
    notes = [f"It exists only for variances below {limit:g}."] * (limit < float("inf"))
    if target == "mpmath":
        return notes
    values = tuple(-0.3 if symbol.is_negative else 0.3 for symbol in symbols)
    found = measure(form, symbols, values, limit)
    how = "this code" if target == "numpy" else "these statements in NumPy"
    setting = "".join(f", {s} = {value}" for s, value in zip(symbols, values, strict=True))
    if form.inside.has(Phi):
        unit = "as a share of the largest value at the same variances"
        figures = [f"{m.scaled:.1e}" for m in found]
    else:
        unit = "in ULP, and in ULP over max(1, condition number)"
        figures = [f"{m.ulps:.2g}, {m.conditioned:.2g}" for m in found]
    lead = (
        f"Worst float64 error of {how} against mpmath, {unit}, at {found[-1].points} points "
        f"with rho from -1 to 1{setting}:"
    )
    rows = (
        f"  variances 1e-{m.reach} to 1e{m.reach}: {figure}"
        for m, figure in zip(found, figures, strict=True)
    )
    return [*notes, "\n".join([lead, *rows])]
