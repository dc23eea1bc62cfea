"""A graph as a function in a small subset of Python, which is the one source for every target."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import sympy

from nngpverify.codegen.graph import Node, walk

_WIDTH = 68  # of an expression, which leaves room for its name within 88 columns
_PRECEDENCE = {"<": 0, ">": 0, "==": 0, "|": 1, "+": 2, "-": 2, "*": 3, "/": 3}
_PRODUCT, _ATOM = 3, 4


def float_literal(value: sympy.Expr) -> str:
    return repr(float(value if value.is_Rational else value.evalf(30)))


class Style(NamedTuple):
    """The few spellings in which targets differ."""

    literal: Callable[[sympy.Expr], str] = float_literal
    array: str = "{}"
    reciprocal: str = "1.0 / {}"


def function_source(
    name: str,
    arguments: Sequence[str],
    outputs: Sequence[Node],
    docstring: str = "",
    style: Style | None = None,
    given: dict[Node, str] | None = None,
    as_tuple: bool = False,
) -> str:
    """A function that returns `outputs`. The nodes in `given` arrive as arguments."""
    body = _Body(arguments, style or Style(), given or {})
    order = walk(outputs, body.texts)
    uses = Counter([*outputs, *(child for node in order for child in node.args)])
    for node in order:
        body.add(node, shared=uses[node] > 1)
    body.shorten(outputs, lambda: ", ".join(body.texts[node][0] for node in outputs))
    results = [body.texts[node][0] for node in outputs]
    returned = ", ".join(results)
    if as_tuple and len(results) == 1:
        returned = f"({returned},)"
    elif len(returned) > _WIDTH + 9:
        returned = "(" + "".join(f"\n        {result}," for result in results) + "\n    )"
    lines = [f'"""{docstring}"""'] * bool(docstring) + body.lines + [f"return {returned}"]
    return "\n    ".join([f"def {name}({', '.join(arguments)}):", *lines]) + "\n"


class _Body:
    def __init__(self, arguments: Sequence[str], style: Style, given: dict[Node, str]) -> None:
        self.style = style
        self.texts = {node: (text, _ATOM) for node, text in given.items()}  # with precedence
        self.taken = set(arguments)
        self.lines: list[str] = []

    def add(self, node: Node, shared: bool) -> None:
        if node.op == "let":
            self.texts[node] = self.texts[node.args[0]]
            self.assign(node, *node.label)
            return
        self.shorten(node.args, lambda: self.text(node)[0])
        self.texts[node] = self.text(node)
        if shared and node.args and node.op != "array":
            self.assign(node)

    def assign(self, node: Node, wanted: str = "", comment: str = "") -> None:
        names = (f"{wanted}_{n}" if wanted else f"t{n - 1}" for n in count(2))
        if not wanted or wanted in self.taken:
            wanted = next(name for name in names if name not in self.taken)
        self.taken.add(wanted)
        self.lines += [f"# {comment}"] * bool(comment) + [f"{wanted} = {self.texts[node][0]}"]
        self.texts[node] = wanted, _ATOM

    def shorten(self, parts: Sequence[Node], line: Callable[[], str]) -> None:
        """Name the longest parts until the line fits."""
        for part in sorted(parts, key=lambda part: -len(self.texts[part][0])):
            if len(line()) > _WIDTH and not self.texts[part][0].isidentifier():
                self.assign(part)

    def operand(self, node: Node, least: int) -> str:
        text, precedence = self.texts[node]
        return text if precedence >= least else f"({text})"

    def text(self, node: Node) -> tuple[str, int]:
        match node.op, node.args:
            case "input", _:
                return node.label, _ATOM
            case "constant", _:
                return self.style.literal(node.label), _ATOM
            case "array", (constant,):
                return self.style.array.format(self.texts[constant][0]), _ATOM
            case "reciprocal", (divisor,):
                return self.style.reciprocal.format(self.operand(divisor, _ATOM)), _PRODUCT
            case "neg", (inner,):  # -(a * b) is exactly (-a) * b
                return "-" + self.operand(inner, _PRODUCT), _PRODUCT
            case op, (left, right) if op in _PRECEDENCE:
                level = _PRECEDENCE[op]
                return f"{self.operand(left, level)} {op} {self.operand(right, level + 1)}", level
        return f"{node.op}({', '.join(self.texts[child][0] for child in node.args)})", _ATOM
