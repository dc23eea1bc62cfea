"""Straight-line arithmetic as a graph that, unlike SymPy, keeps the order of operations."""

import threading
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import sympy

Operand: TypeAlias = "Node | int | sympy.Expr"
_nodes: "WeakValueDictionary[tuple[Any, ...], Node]" = WeakValueDictionary()
_lock = threading.Lock()


class Node:
    """`op` is an operator, a function's name, "input", "constant" or "let". Equal nodes are one."""

    __slots__ = ("__weakref__", "args", "label", "op")
    op: str
    args: tuple["Node", ...]
    label: Any  # an input's name, a constant's exact value, or a let's name and comment

    def __new__(cls, op: str, *args: "Node", label: Any = None) -> "Node":
        with _lock:
            node = _nodes.get((op, args, label))
            if node is None:
                node = _nodes[op, args, label] = super().__new__(cls)
                node.op, node.args, node.label = op, args, label
            return node

    @property
    def value(self) -> sympy.Expr | None:
        return self.label if self.op == "constant" else None

    def __add__(self, other: Operand) -> "Node":
        other = lift(other)
        if self.value is not None and other.value is not None:
            return lift(self.value + other.value)
        if self.value == 0 or other.value == 0:
            return other if self.value == 0 else self
        if _is_negated(other):
            return Node("-", self, -other)
        return Node("-", other, -self) if self.op == "neg" else Node("+", self, other)

    def __neg__(self) -> "Node":
        if self.value is not None:
            return lift(-self.value)
        return self.args[0] if self.op == "neg" else Node("neg", self)

    def __mul__(self, other: Operand) -> "Node":
        other = lift(other)
        if 0 in (self.value, other.value):
            return lift(0)
        if self.value is not None and other.value is not None:
            return lift(self.value * other.value)
        if other.value is not None:
            return other * self
        if _is_negated(self) or _is_negated(other):
            return -(-self * other) if _is_negated(self) else -(self * -other)
        return other if self.value == 1 else Node("*", self, other)

    def __sub__(self, other: Operand) -> "Node":
        return self + -lift(other)

    def __truediv__(self, other: Operand) -> "Node":
        other = lift(other)
        if other.value is not None and self.value == 1:
            return lift(1 / other.value if other.value else sympy.oo)
        return Node("reciprocal", other) if self.value == 1 else Node("/", self, other)

    def __pow__(self, exponent: int) -> "Node":
        if exponent < 2:
            return self if exponent else lift(1)
        half = self ** (exponent // 2)
        return half * half * self ** (exponent % 2)

    def named(self, name: str, comment: str = "") -> "Node":
        plain = self.op in ("input", "constant")
        return self if plain else Node("let", self, label=(name, comment))

    def inputs(self) -> set[str]:
        return {node.label for node in walk([self]) if node.op == "input"}


def _is_negated(node: Node) -> bool:
    return node.op == "neg" or bool(node.value is not None and node.value.is_extended_negative)


def lift(value: Operand) -> Node:
    return value if isinstance(value, Node) else Node("constant", label=sympy.S(value))


def variable(name: str) -> Node:
    return Node("input", label=name)


def call(op: str, *arguments: Operand) -> Node:
    nodes = [lift(argument) for argument in arguments]
    if op in ("sqrt", "exp", "atan2") and all(node.value is not None for node in nodes):
        return lift(getattr(sympy, op)(*(node.value for node in nodes)))
    return Node(op, *nodes)


def as_array(node: Node) -> Node:
    """Marks a constant that no array stands beside: PyTorch would round it to float32."""
    return node if node.value is None else Node("array", node)


def where(test: Node, then: Operand, otherwise: Operand) -> Node:
    then, otherwise = lift(then), lift(otherwise)
    if then is otherwise or test.value is not None:
        return then if test.value else otherwise
    return call("where", test, then, otherwise if then.value is None else as_array(otherwise))


def total(terms: Iterable[Operand]) -> Node:
    return reduce(Node.__add__, terms, lift(0))


def product(factors: Iterable[Operand]) -> Node:
    return reduce(Node.__mul__, factors, lift(1))


def times(first: Node, second: Node) -> Node:
    """A product in which 0 * inf is 0."""
    if 0 in (first.value, second.value):
        return lift(0)
    if any(node.value is not None and node.value.is_finite for node in (first, second)):
        return first * second
    return call("times", first, second)


def unless_infinite(value: Node, otherwise: Node) -> Node:
    if value is otherwise or value.value is not None:
        return value if value is otherwise or value.label.is_finite else otherwise
    return where(call("==", call("abs", value), sympy.oo), otherwise, value)


def horner(coefficients: Sequence[Operand], argument: Node) -> Node:
    """The polynomial with these coefficients, lowest power first."""
    result = lift(0)
    for coefficient in reversed(coefficients):
        result = lift(coefficient) + argument * result
    return result


def interleaved(coefficients: Sequence[Operand], argument: Node, chains: int = 4) -> Node:
    """`horner` in independent chains, which a processor overlaps. The leading term comes last."""
    first, *rest = coefficients
    parts = [horner(rest[start::chains], argument**chains) for start in range(chains)]
    return lift(first) + argument * horner(parts, argument)


def magnitude(value: Node) -> Node:
    """`value` with the sizes of its terms added instead: rounding errors are relative to this.

    Functions and named quantities count as exact.
    """
    sizes: dict[Node, Node] = {}
    for node in walk([value]):
        parts = [sizes[child] for child in node.args]
        match node.op:
            case "+" | "-":
                sizes[node] = parts[0] + parts[1]
            case "*":
                sizes[node] = parts[0] * parts[1]
            case "times" | "resized":
                sizes[node] = times(*parts)
            case "neg" | "array":
                sizes[node] = parts[0]
            case "where":
                sizes[node] = where(node.args[0], parts[1], parts[2])
            case "constant":
                sizes[node] = lift(abs(node.label))
            case _:
                sizes[node] = node if node.op in ("sqrt", "exp") else call("abs", node)
    return sizes[value]


def walk(outputs: Iterable[Node], stop: Iterable[Node] = ()) -> list[Node]:
    """Every node once, each after its arguments. Nodes in `stop` are left out."""
    seen, order = set(stop), []
    pending = [(node, False) for node in reversed(list(outputs))]
    while pending:
        node, ready = pending.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((child, False) for child in reversed(node.args))]
    return order
