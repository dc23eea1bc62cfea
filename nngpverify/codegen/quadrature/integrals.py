"""Functions that integrate the parts of a product without spikes, split into panels."""

import re
import textwrap
from collections.abc import Sequence

import sympy

from nngpverify.codegen.evaluators import Symbols
from nngpverify.codegen.graph import Node, call, lift, variable
from nngpverify.codegen.library import definitions, resource, with_helpers
from nngpverify.codegen.python import STYLES
from nngpverify.codegen.quadrature.factors import bends, regular
from nngpverify.codegen.quadrature.formulas import formula_node, piecewise_node
from nngpverify.codegen.quadrature.rule import Rule
from nngpverify.codegen.stable import parameter_nodes
from nngpverify.codegen.statements import function_source
from nngpverify.model.pieces import Pieces

Z, SD, CENTRE, SLOPE, NOISE = map(variable, ("z", "sd", "centre", "slope", "noise"))


class Integrals:
    """Collects the functions of one module. Each takes the parameters after its own arguments."""

    def __init__(self, name: str, symbols: Symbols, target: str) -> None:
        self.name, self.target = name, target
        self.parameters = parameter_nodes(symbols)
        self.functions: dict[object, tuple[str, str]] = {}  # name and text
        self.tables: dict[str, str] = {}

    def number(self, expr: sympy.Expr) -> Node:
        return formula_node(expr, self.parameters)

    def values(self, pieces: Pieces) -> str:
        """The function of (z, sd, centre) that is the pieces at centre + sd z."""
        body = piecewise_node(pieces, Z, SD, CENTRE, self.parameters)
        return self.define("factor", [Z, SD, CENTRE], body)

    def mean(self, pieces: Pieces, rule: Rule, sd: Node, centre: Node) -> Node:
        """E[f(centre + sd z)], without the spikes."""
        if not any(pieces.formulas):
            return lift(0)
        cuts = [call("standardised", point - CENTRE, SD) for point in self._points(pieces)]
        body = self._over_panels(self.values(pieces), rule, cuts, SD, CENTRE)
        return self.call(self.define("mean", [SD, CENTRE], body), sd, centre)

    def product(self, left: Pieces, right: Pieces, rule: Rule, *given: Node) -> Node:
        """E[f(u) g(v)] without the spikes, for u = sd z and v = slope z + N(0, noise^2)."""
        if not (any(left.formulas) and any(right.formulas)):
            return lift(0)
        inner = self.mean(regular(right), rule, NOISE, SLOPE * Z)
        outer = self.call(self.values(left), Z, SD, lift(0))
        integrand = self.define("integrand", [Z, SD, SLOPE, NOISE], outer * inner)
        # Seen from u, a kink of g is blurred over a layer, which gets panels of its own.
        blur = (NOISE * self._reach(rule)).named("blur")
        layers = [self.number(point) + blur * side for point in right.breaks for side in (-1, 1)]
        cuts = [_ratio(point, SD) for point in self._points(left)]
        cuts += [_ratio(point, SLOPE) for point in (*self._points(right), *layers)]
        body = self._over_panels(integrand, rule, cuts, SD, SLOPE, NOISE)
        return self.call(self.define("product", [SD, SLOPE, NOISE], body), *given)

    def call(self, name: str, *arguments: Node) -> Node:
        return call(name, *arguments, *self.parameters.values())

    def define(self, kind: str, arguments: Sequence[Node], body: Node) -> str:
        key = kind, body
        if key not in self.functions:
            count = sum(
                name.startswith(f"_{self.name}_{kind}") for name, _ in self.functions.values()
            )
            name = f"_{self.name}_{kind}{count}"
            self.functions[key] = name, self.source(name, arguments, [body])
        return self.functions[key][0]

    def source(
        self, name: str, arguments: Sequence[Node], outputs: Sequence[Node], as_tuple: bool = False
    ) -> str:
        names = [node.label for node in (*arguments, *self.parameters.values())]
        style = STYLES[self.target]
        style = style._replace(array=style.array.replace("var1", names[0]))
        text = function_source(name, names, outputs, style=style, as_tuple=as_tuple)
        return re.sub(r"^.{89,}", _folded, text, flags=re.M)

    def module(self, last: Sequence[str]) -> list[str]:
        """`last`, after those functions, tables and helpers that it uses."""
        texts = list(last)
        for name, text in reversed([*self.tables.items(), *self.functions.values()]):
            if re.search(rf"\b_?{name.lstrip('_')}_?\b", "\n".join(texts)):
                texts.insert(0, text)
        available = dict(definitions(resource("quadrature", "preludes", "shared.py.in")))
        if self.target != "c":
            available |= definitions(resource("quadrature", "preludes", f"{self.target}.py.in"))
        python = [text for text in texts if text.startswith("def ")]
        python += ["clipped, density"] * (python != texts)  # what the loops in C call
        return [*with_helpers(python, available)[: -len(python)], *texts]

    def _points(self, pieces: Pieces) -> list[Node]:
        points = [*pieces.breaks, *bends(pieces)] or [sympy.S.Zero]
        return [self._fraction(*point.as_numer_denom()) for point in points]

    def _fraction(self, numerator: sympy.Expr, denominator: sympy.Expr) -> Node:
        if denominator.is_number:
            return self.number(numerator / denominator)
        return call("standardised", self.number(numerator), self.number(denominator))

    def _reach(self, rule: Rule) -> Node:
        return variable("mp.reach") if self.target == "mpmath" else _setting("reach", rule.reach)

    def _over_panels(self, function: str, rule: Rule, cuts: list[Node], *given: Node) -> Node:
        edges = [lift(-sympy.oo), *dict.fromkeys(cuts), lift(sympy.oo)]
        ends = call("", *edges).named("ends")
        if self.target == "mpmath":
            return self.call("gaussian_mean", variable(function), ends, *given)
        self.tables[rule.name] = rule.source(self.target)
        table, reach = variable(rule.name), self._reach(rule)
        if self.target != "c":
            return self.call("gaussian_mean", variable(function), table, reach, ends, *given)
        arity = len(given) + len(self.parameters)
        self.tables[f"gaussian_mean{arity}"] = _c_loop(arity)
        nodes, count = _setting("nodes", rule.count), _setting("count", len(edges))
        pointer = variable(function[1:] + "_")
        return self.call(f"gaussian_mean{arity}", pointer, table, nodes, reach, ends, count, *given)


def _setting(name: str, value: float) -> Node:
    return Node("let", variable(repr(value)), label=(name, ""))


def _ratio(point: Node, scale: Node) -> Node:
    return point if point.value == 0 else call("standardised", point, scale)


def _c_loop(arity: int) -> str:
    """C has no closures, so there is a loop for each number of arguments."""
    others = range(1, arity)
    return resource("quadrature", "preludes", "c.in").format(
        arity=arity,
        types=", double" * len(others),
        declared="".join(f", double a{n}" for n in others),
        passed="".join(f", a{n}" for n in others),
    )


def _folded(line: re.Match[str]) -> str:
    """A call with too many arguments for one line."""
    head, _, rest = line[0].partition("(")
    inside = textwrap.fill(rest[:-1], 88, initial_indent=" " * 8, subsequent_indent=" " * 8)
    return f"{head}(\n{inside}\n    )"
