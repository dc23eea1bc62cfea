"""The functions and header notes for one expectation, by quadrature."""

import math
from collections.abc import Callable
from itertools import product as tuples

import sympy

from nngpverify.codegen.evaluators import Symbols, argument_names
from nngpverify.codegen.graph import Node, call, total, variable, where
from nngpverify.codegen.quadrature.accuracy import GOAL, USEFUL, Choice, choose, measured, resolved
from nngpverify.codegen.quadrature.factors import Sum, partial, rates
from nngpverify.codegen.quadrature.integrals import Integrals
from nngpverify.codegen.quadrature.products import ARGUMENTS, product_node
from nngpverify.codegen.quadrature.rule import RULES
from nngpverify.model.errors import AccuracyError, InputError, quoted
from nngpverify.model.expectation import Expectation
from nngpverify.model.points import NAMES

LIMITS = (100.0, 25.0, 4.0, 1.0, 0.25)
MAX_KINKS = 12  # the work grows as their square
MAX_RATE = 1000  # a sharper turn could hide between the nodes of two rules at once
PRECISE_LIMIT = 10_000  # of the variances in mpmath, for the same reason
_DERIVATIVE_GOAL = 1e-10
_FEWEST_POINTS = 4
_NAN = variable("nan")


def emit_quadrature(
    expectation: Expectation, symbols: Symbols, target: str, name: str
) -> tuple[list[str], list[str], list[str]]:
    """The functions, the notes, and for autodiff the names of the value and its derivatives."""
    _require_tame(expectation)
    integrals = Integrals(name, symbols, target)
    terms = partial(expectation, ())
    if target == "mpmath":
        return *_precise(expectation, terms, integrals), []
    limit, notes = _range(expectation, terms, symbols)

    def node(terms: Sum, goal: float, finite: bool = False) -> Node:
        parts = []
        for term, scale in terms.items():
            if (choice := choose(term, symbols, limit, goal)) is None:
                raise AccuracyError("no rule is accurate enough")
            value = product_node(term, choice.rule, integrals, finite)
            parts.append(value * resolved(term, choice.rule, integrals) * scale)
        return _guarded(total(parts), expectation, limit, integrals)

    has_autodiff = target in ("jax", "torch")
    last = [integrals.source(f"_{name}", ARGUMENTS, [node(terms, GOAL)], has_autodiff)]
    chain = []
    if target == "numpy":
        last.append(_raising(name, symbols, limit))
        notes.append("Outside that range it raises ValueError.")
    else:
        notes.append("Outside that range the result is NaN.")
    if has_autodiff:
        chain = [f"_{name}"]
        for level, outputs in _levels(expectation, symbols, node, notes).items():
            chain.append(f"_{name}_{level}")
            last.append(integrals.source(chain[-1], ARGUMENTS, outputs, as_tuple=True))
    return integrals.module(last), [" ".join(notes)], chain


def _require_tame(expectation: Expectation) -> None:
    for side in (expectation.left, expectation.right):
        is_sharp = any(rate.is_number and abs(rate) > MAX_RATE for rate in rates(side.pieces))
        if is_sharp or len(side.pieces.breaks) > MAX_KINKS:
            raise InputError(
                f"The kernel of {quoted(side.name)} has no closed form, and generated quadrature "
                f"is limited to {MAX_KINKS} kinks, and to factors of {MAX_RATE:,} on x inside a "
                "function. Call the kernel itself, which adapts to each point."
            )


def _range(expectation: Expectation, terms: Sum, symbols: Symbols) -> tuple[float, list[str]]:
    """The widest range on which a rule holds up against the precise witness."""
    for limit in (limit for limit in LIMITS if limit < _divergence(expectation)):
        choices = [choose(term, symbols, limit, GOAL) for term in terms]
        if not terms:
            return limit, [f"It is 0, for variances from 0 to {limit:g}."]
        if choices[0] is None:
            continue
        error, count = measured(expectation, *terms, symbols, limit, choices[0].rule)
        if error <= USEFUL and count >= _FEWEST_POINTS:
            return limit, _notes(limit, choices[0], error, count, symbols)
    raise AccuracyError(
        f"The kernel of {quoted(expectation.left.name)} has no closed form, and no fixed rule "
        f"integrates it to {USEFUL:g} on any range of variances, so there is no code for it. "
        "Call the kernel itself, which adapts to each point."
    )


def _notes(limit: float, choice: Choice, error: float, count: int, symbols: Symbols) -> list[str]:
    notes = [
        f"No closed form: iterated Gauss-Legendre quadrature with {choice.rule.count} nodes a "
        f"panel, for variances from 0 to {limit:g}"
        + ("." if limit == LIMITS[0] else ", as no rule was accurate on a wider range."),
        f"Worst float64 error of these statements in NumPy: {error:.1e} of the Cauchy-Schwarz "
        f"bound, against adaptive ball arithmetic at {count} points with rho from -1 to 1"
        + (" and parameters of size 0.5 to 2." if symbols else "."),
    ]
    if symbols:
        notes.append(
            "The range also leaves out parameters that break an assumption, that multiply x by "
            f"more than {MAX_RATE} inside a function, or at which a finer rule, run at each call, "
            "disagrees on E[f^2 + f'^2] for a factor f."
        )
    return notes


def _levels(
    expectation: Expectation, symbols: Symbols, node: Callable[..., Node], notes: list[str]
) -> dict[str, list[Node]]:
    """The gradient and Hessian, flattened, as far as they exist and a rule is accurate."""
    levels: dict[str, list[Node]] = {}
    for order, level in enumerate(("gradient", "hessian"), 1):
        try:
            sums = [partial(expectation, v) for v in tuples((*NAMES, *symbols), repeat=order)]
            levels[level] = [node(terms, _DERIVATIVE_GOAL, finite=True) for terms in sums]
        except InputError:  # a derivative is unbounded at a kink, or too hard for every rule
            break
    notes.append(
        f"Derivatives of order {len(levels) + 1} and above are NaN"
        + (f"; lower ones agree with a finer rule to {USEFUL:g} or better." if levels else ".")
    )
    return levels


def _guarded(value: Node, expectation: Expectation, limit: float, integrals: Integrals) -> Node:
    """NaN outside the range, and where a parameter is too large or breaks an assumption."""
    found = rates(expectation.left.pieces) | rates(expectation.right.pieces)
    for rate in sorted((rate for rate in found if rate.free_symbols), key=sympy.default_sort_key):
        value = where(call(">", call("abs", integrals.number(rate)), MAX_RATE), _NAN, value)
    for symbol, parameter in integrals.parameters.items():
        signs = {"<": symbol.is_negative, "==": symbol.is_zero, ">": symbol.is_positive}
        for relation in (relation for relation, holds in signs.items() if holds is False):
            value = where(call(relation, parameter, 0), _NAN, value)
    return call("in_range", value, *ARGUMENTS, sympy.Rational(limit))


def _divergence(expectation: Expectation) -> float:
    sides = (side for side in (expectation.left, expectation.right) if not side.parameters)
    return min((side.variance_limit for side in sides), default=math.inf)


def _raising(name: str, symbols: Symbols, limit: float) -> str:
    listed = ", ".join(argument_names(symbols))
    stated = f"variances from 0 to {limit:g}" + ", and parameters that it resolves" * bool(symbols)
    return (
        f"def {name}({listed}):\n"
        f"    def checked(*point):\n"
        f'        stated = "{stated}"\n'
        f"        return require_range(_{name}(*point), stated)\n\n"
        f"    return in_blocks(checked, {listed})\n"
    )


def _precise(
    expectation: Expectation, terms: Sum, integrals: Integrals
) -> tuple[list[str], list[str]]:
    value = total(product_node(term, RULES[0], integrals) * scale for term, scale in terms.items())
    limit = min(_divergence(expectation), PRECISE_LIMIT)
    value = _guarded(value, expectation, limit, integrals)
    name, listed = integrals.name, ", ".join(argument_names(tuple(integrals.parameters)))
    last = [
        integrals.source(f"_{name}", ARGUMENTS, [value]),
        f"def {name}({listed}, digits=None):\n"
        f'    """To `digits` significant digits; by default, those of mpmath.mp."""\n'
        f"    return integrated(_{name}, ({listed}), digits)\n",
    ]
    note = (
        "No closed form: iterated Gauss-Legendre quadrature, refined until two rules agree to the "
        f"digits asked for. If they do not, or a variance is above {limit:g}, it raises ValueError."
    )
    return integrals.module(last), [note]
