"""The coarsest rule that is accurate on a range, and its error against the precise witness."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from nngpverify.codegen.evaluators import Symbols
from nngpverify.codegen.graph import Node, as_array, call, lift, product, variable, where
from nngpverify.codegen.library import run_source
from nngpverify.codegen.python import module_source
from nngpverify.codegen.quadrature.factors import Product, energy, regular
from nngpverify.codegen.quadrature.integrals import SD, Integrals
from nngpverify.codegen.quadrature.products import ARGUMENTS, VAR1, VAR2, product_node
from nngpverify.codegen.quadrature.rule import RULES, Rule
from nngpverify.highprec.quadrature import integrate
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.model.expectation import Expectation
from nngpverify.model.points import exact_point

GOAL = 1e-12
USEFUL = 1e-9

# (var1, var2) as shares of the range's end, and rho. The hardest come first.
_HARDEST = ((1, 1, 1), (1, 1, 0.6), (1, 0.01, -0.9), (0.01, 1, 0.3))
_OTHERS = (
    *((1, 1, rho) for rho in (-1, -0.999, -0.2, 0, 0.95, 0.9999, 1 - 2.0**-27)),
    *((1, 0.3, 1), (0.1, 1, -1), (0.3, 0.7, 0.99), (0.1, 0.1, 0.8), (0.04, 0.02, -0.6)),
    *((0.01, 0.01, 0.5), (0.01, 0.02, 0.999), (0.003, 0.001, -0.3), (0.001, 0.001, 0.9)),
    *((1e-4, 1, 0.7), (1, 1e-4, -0.99), (1e-6, 1e-5, 0.4), (0, 1, 0), (0.01, 0, 0), (0, 0, 0)),
)
USUAL_VALUES = (2.0, 0.5, 1.0)  # of parameters: a rule must serve these


class Choice(NamedTuple):
    rule: Rule
    error: float  # against the next finer rule


def sample(limit: float, symbols: Symbols) -> Array:
    """Rows of (var1, var2, cov, *parameters)."""
    shares = np.array([*_HARDEST, *_OTHERS], dtype=float)
    var1, var2 = limit * shares[:, 0], limit * shares[:, 1]
    columns = [var1, var2, shares[:, 2] * np.sqrt(var1 * var2)]
    for index, symbol in enumerate(symbols):
        values = [USUAL_VALUES[0]] * 2 + [USUAL_VALUES[1]] * 2
        values += islice(cycle(USUAL_VALUES), index, index + len(_OTHERS))
        columns.append(np.array(values) * (-1 if symbol.is_negative else 1))
    return np.stack(columns, axis=1)


def resolved(term: Product, rule: Rule, integrals: Integrals) -> Node:
    """1 where the rule and a finer one agree on each factor's energy, and NaN elsewhere.

    No sample covers every value of a parameter, so code with parameters checks this as it runs.
    """
    checks = []
    for factor, variance in zip(term, (VAR1, VAR2), strict=True):
        if any(factor.pieces.formulas) and integrals.parameters:
            given = call("sqrt", variance), as_array(lift(0))
            means = (integrals.mean(energy(factor.pieces), r, *given) for r in (rule, rule.finer()))
            checks.append(where(call("==", variance, 0), 1, call("agreed", *means)))
    return product(checks)


@lru_cache(maxsize=512)
def choose(term: Product, symbols: Symbols, limit: float, goal: float) -> Choice | None:
    """The first rule that meets the goal, or else the last one if it is of use."""
    points = sample(limit, symbols)
    sizes, hard = scales(term, symbols, points), slice(len(_HARDEST))

    @lru_cache
    def function(rule: Rule) -> Callable[..., Array]:
        integrals = Integrals("trial", symbols, "numpy")
        return _function(integrals, ARGUMENTS, [product_node(term, rule, integrals)])

    def error(rule: Rule, rows: slice) -> float:
        [rough], [fine] = (function(each)(*points[rows].T) for each in (rule, rule.finer()))
        return worst(rough, fine, sizes[rows])

    for rule in RULES[:-1]:
        allowed = USEFUL if rule == RULES[-2] else goal
        is_promising = error(rule, hard) <= allowed and _accepts(term, symbols, rule, points)
        if is_promising and (found := error(rule, slice(None))) <= allowed:
            return Choice(rule, found)
    return None


def _accepts(term: Product, symbols: Symbols, rule: Rule, points: Array) -> bool:
    """Whether `resolved` passes the usual parameters. Its error oscillates, hence the sweep."""
    if not symbols:
        return True
    integrals = Integrals("trial", symbols, "numpy")
    check = _function(integrals, ARGUMENTS, [resolved(term, rule, integrals)])
    variances = points[:, :2].max() * np.linspace(0.02, 1, 50)[:, None]
    parameters = np.unique(points[:, 3:], axis=0).T
    return bool(np.isfinite(check(variances, variances, 0.0, *parameters)).all())


def scales(term: Product, symbols: Symbols, points: Array) -> Array:
    """Roughly sqrt(E[f^2] E[g^2]) without the spikes, by the trapezoidal rule."""
    z = np.linspace(-38, 38, 3040)[:, None]
    sizes = np.ones(len(points))
    for factor, variances in zip(term, points.T, strict=False):
        integrals = Integrals("trial", symbols, "numpy")
        node = variable("z")
        values = integrals.call(integrals.values(regular(factor.pieces)), node, SD, lift(0))
        function = _function(integrals, [node, SD], [values * call("sqrt", call("density", node))])
        [heights] = function(z, np.sqrt(variances), *points.T[3:])
        with np.errstate(all="ignore"):
            squares = np.nan_to_num(heights**2, posinf=0.0)
        sizes *= np.sqrt(squares.sum(0) * (z[1] - z[0]))
    return sizes


def worst(found: Any, expected: Any, sizes: Any) -> float:
    """The largest error as a share of max(size, |value|). It is inf if any value is NaN."""
    with np.errstate(all="ignore"):
        errors = np.abs(found - expected) / np.maximum(sizes, np.abs(expected)).clip(1e-290)
    return float(np.nan_to_num(np.where(found == expected, 0.0, errors), nan=math.inf).max())


@lru_cache(maxsize=256)
def measured(
    expectation: Expectation, term: Product, symbols: Symbols, limit: float, rule: Rule
) -> tuple[float, int]:
    """The worst error of the NumPy code against ball arithmetic, and the number of points."""
    points = sample(limit, symbols)
    integrals = Integrals("trial", symbols, "numpy")
    [found] = _function(integrals, ARGUMENTS, [product_node(term, rule, integrals)])(*points.T)
    sizes, errors = scales(term, symbols, points), []
    for point, value, size in zip(points.tolist(), found, sizes, strict=True):
        # The witness counts significant digits, which far out in a tail would take it seconds.
        if not abs(value) <= 1e-20 * size:
            with suppress(AccuracyError):
                errors.append(worst(value, _precise(expectation, symbols, *point), size))
    return max(errors, default=0.0), len(errors)


def _precise(expectation: Expectation, symbols: Symbols, *point: float) -> float:
    values = dict(zip(map(str, symbols), point[3:], strict=True))
    left, right = (
        side.subs(**{name: values[name] for name in side.parameters})
        for side in (expectation.left, expectation.right)
    )
    bound = Expectation(left, right, expectation.left_order, expectation.right_order)
    return float(integrate(bound, exact_point(*point[:3]), 15).value)


def _function(
    integrals: Integrals, arguments: Sequence[Node], outputs: list[Node]
) -> Callable[..., Any]:
    last = integrals.source("trial", arguments, outputs, as_tuple=True)
    function: Any = run_source(module_source("numpy", integrals.module([last])))["trial"]
    quiet: Callable[..., Any] = np.errstate(all="ignore")(function)
    return quiet
