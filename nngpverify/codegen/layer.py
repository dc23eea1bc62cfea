"""The code that takes a Gram matrix through one activation with an elementary closed form.

The module that it writes defines, for one entry with rho = side (1 - gap):

- `diagonal(var1, var2, a)`: T and dT/dcov at var1 = var2 = cov, and the sizes of their terms;
- `column(var2, a)`: whatever depends on the column alone, to be computed once;
- `entry(side, gap, var1, var2, norms, a, *column, with_slope=True)`: 1 - r and 1 + r, for the
  correlation r of the activations, and dT/dcov. `norms` is 1 / sqrt(T_11 T_22).
"""

import sympy

from nngpverify.codegen.coordinates import from_gap, on_diagonal
from nngpverify.codegen.graph import Node, call, lift, magnitude, variable, walk
from nngpverify.codegen.library import PRIMITIVES, import_line, library, names_in
from nngpverify.codegen.stable import StableBuilder, stable_forms
from nngpverify.codegen.statements import function_source
from nngpverify.model.activation import Activation
from nngpverify.model.expectation import kernel_of
from nngpverify.model.symbols import cov, var1, var2, x
from nngpverify.symbolic.edges import closed_form
from nngpverify.symbolic.rational import OutOfReach
from nngpverify.symbolic.special import Phi, Phi2

ENTRY_ARGUMENTS = ("side", "gap", "var1", "var2", "norms", "a")


def layer_source(activation: Activation, guarded: bool = True) -> str | None:
    """None if there is no elementary closed form. The activation has at most one parameter.

    A form that is known not to cancel need not be `guarded`: its sizes are then 0.
    """
    kernel = kernel_of(activation)
    value, slope = closed_form(kernel), closed_form(kernel.diff("cov"))
    if value is None or slope is None or value.inside.has(Phi, Phi2):
        return None
    parameters = dict.fromkeys(activation.symbols, variable("a"))
    try:
        diagonal = stable_forms([value, slope], parameters, "always", on_diagonal)
        entry = stable_forms([value, slope], parameters, "always", from_gap)
        distances = _homogeneous_distances(activation, value.inside, parameters)
    except OutOfReach:
        return None
    if distances is None:
        state = [variable(name) for name in ENTRY_ARGUMENTS[:4]]
        correlation = (entry[0] * variable("norms")).named("correlation")
        distances = [call("distance_to", end, correlation, *state) for end in (1, -1)]
    outputs = [distances[0].named("below"), distances[1].named("above"), entry[1].named("slope")]
    hoisted = _of_the_column(outputs)
    names = {node: f"c{index}" for index, node in enumerate(hoisted)}
    sizes = [magnitude(node) if guarded else lift(0) for node in diagonal]
    functions = [
        function_source("diagonal", ["var1", "var2", "a"], [*diagonal, *sizes]),
        function_source("column", ["var2", "a"], hoisted, as_tuple=True),
        _entry_source(outputs, names),
    ]
    used = names_in("\n".join(functions))
    imports = (
        import_line("numpy", used.intersection(PRIMITIVES)),
        import_line("nngpverify.codegen.helpers", used & library("numpy").keys()),
    )
    return "\n\n".join(filter(None, imports)) + "\n\n\n" + "\n\n".join(functions)


def _entry_source(outputs: list[Node], hoisted: dict[Node, str]) -> str:
    """The slope comes last, so that NumPy can stop before it."""
    arguments = [*ENTRY_ARGUMENTS, *hoisted.values(), "with_slope=True"]
    lines = function_source("entry", arguments, outputs, given=hoisted).splitlines(keepends=True)
    ends = [n for n, line in enumerate(lines, 1) if line.startswith(("    below =", "    above ="))]
    if len(ends) == 2:
        lines.insert(ends[1], "    if not with_slope:\n        return below, above, 0.0\n")
    return "".join(lines)


def _homogeneous_distances(
    activation: Activation, kernel: sympy.Expr, parameters: dict[sympy.Symbol, Node]
) -> list[Node] | None:
    """If s(k x) = k^n s(x), r depends on rho alone, and 1 - r needs no subtraction."""
    pieces = activation.pieces
    powers = {f.as_independent(x, as_Add=False)[1] for f in pieces.formulas if f != 0}
    power = powers.pop()
    is_monomial = power == 1 or (power.as_base_exp()[0] == x and power.as_base_exp()[1].is_Integer)
    if powers or not is_monomial or set(pieces.breaks) - {0} or activation.expr.subs(x, 0) != 0:
        return None
    degree = sympy.degree(power, x)
    at_one = kernel.xreplace({var1: sympy.S.One, var2: sympy.S.One, cov: sympy.S.One})
    correlation = kernel / (sympy.sqrt(var1 * var2) ** degree * at_one)
    builder = StableBuilder(from_gap(False), parameters, "always")
    return [builder.stable(1 - end * correlation) for end in (1, -1)]


def _of_the_column(outputs: list[Node]) -> list[Node]:
    """The largest parts that depend on var2 and on nothing that varies along a column."""
    inputs: dict[Node, set[str]] = {}
    hoisted: dict[Node, None] = {}
    for node in walk(outputs):
        inputs[node] = {node.label} - {"a"} if node.op == "input" else set()
        inputs[node].update(*(inputs[child] for child in node.args))
        if inputs[node] != {"var2"}:
            numbers = (child for child in node.args if child.op not in ("input", "=="))
            hoisted.update(dict.fromkeys(child for child in numbers if inputs[child] == {"var2"}))
    return list(hoisted) or [variable("var2")]
