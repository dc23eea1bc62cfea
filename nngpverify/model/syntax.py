"""Text to a syntax tree that holds only arithmetic. Nothing is evaluated or imported."""

import ast
import re
import threading
import warnings
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any

from nngpverify.model.errors import InputError, quoted
from nngpverify.model.limits import MAX_CONSTANT_DIGITS, MAX_FORMULA_LENGTH, MAX_NESTING

_ALLOWED = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.UnaryOp, ast.USub, ast.UAdd, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
    *(ast.IfExp, ast.Call, ast.keyword, ast.Name, ast.Attribute, ast.Constant, ast.Load),
)
_LIBRARY_PREFIXES = {
    *("np", "numpy", "jnp", "jax", "lax", "torch", "F", "nn", "functional"),
    *("math", "mp", "mpmath", "sp", "sympy", "scipy", "special"),
}
# Signs that arrive with formulas pasted from papers.
_TYPOGRAPHY = str.maketrans(
    {
        "^": "**",
        "\N{MINUS SIGN}": "-",
        "\N{MULTIPLICATION SIGN}": "*",
        "\N{MIDDLE DOT}": "*",
        "\N{GREEK SMALL LETTER PI}": "pi",
        "\N{GREEK SMALL LETTER RHO}": "rho",
        "\N{GREEK SMALL LETTER THETA}": "theta",
        "\N{SUPERSCRIPT TWO}": "**2",
        "\N{SUPERSCRIPT THREE}": "**3",
    }
)
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_parser_lock = threading.RLock()


def python_tree(source: str, mode: str = "exec") -> Any:
    """`ast.parse`, which in Python 3.11 can fail if two threads are in it at once."""
    with _parser_lock:
        return ast.parse(source, mode=mode)


def parse_syntax(text: str) -> ast.expr:
    """The tree of `text`, with library prefixes dropped and numbers as exact Fractions."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"The formula has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}."
        )
    source = " ".join(text.translate(_TYPOGRAPHY).split())
    if not source.isascii() or not source.isprintable() or "#" in source:
        odd = next(c for c in source if c == "#" or not (c.isascii() and c.isprintable()))
        raise InputError(f"The formula holds the character {odd!a}. Write it in plain letters.")
    try:
        with _parser_lock, warnings.catch_warnings(action="ignore"):
            tree: ast.expr = python_tree(source, "eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        raise InputError(
            f"Cannot read the formula {quoted(text)}: {cause}. Write it as in Python, "
            "with * for every product, such as 'max(x, 0)^2 - 2*x'."
        ) from None
    _refuse_other_syntax(tree, source)
    cleaned: ast.expr = _Cleaner(source).visit(tree)
    return cleaned


def checked_name(name: str) -> str:
    """`name`, if it is safe to stand in generated code and pages."""
    if not _IDENTIFIER.fullmatch(name):
        raise InputError(
            f"{quoted(name)} cannot be a name. Use up to 40 ASCII letters, digits and "
            "underscores, starting with a letter."
        )
    return name


def exact_decimal(text: str) -> Fraction:
    """The number that a decimal literal spells, so that 0.8 is 4/5."""
    try:
        decimal = Decimal(text)
    except InvalidOperation:
        raise InputError(f"Write the number {quoted(text)} as a plain decimal.") from None
    if max(abs(decimal.adjusted()), len(decimal.as_tuple().digits)) > MAX_CONSTANT_DIGITS:
        raise InputError(
            f"The number {quoted(text)} is past the limit of {MAX_CONSTANT_DIGITS:,} digits."
        )
    return Fraction(decimal)


def _refuse_other_syntax(tree: ast.expr, source: str) -> None:
    pending: list[tuple[ast.AST, int]] = [(tree, 1)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise InputError(f"The formula is nested past the limit of {MAX_NESTING} operations.")
        if not isinstance(node, _ALLOWED):
            part = source[getattr(node, "col_offset", 0) : getattr(node, "end_col_offset", None)]
            raise InputError(
                f"{quoted(part)} uses {type(node).__name__}, which a formula cannot. Use numbers, "
                "names, + - * / ^, comparisons, 'a if condition else b' and function calls."
            )
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))


class _Cleaner(ast.NodeTransformer):
    def __init__(self, source: str) -> None:
        self.source = source

    def text(self, node: ast.expr) -> str:
        return self.source[node.col_offset : node.end_col_offset]

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if type(node.value) not in (int, float):
            raise InputError(f"{quoted(self.text(node))} is not a real number.")
        node.value = exact_decimal(self.text(node))  # type: ignore[assignment]
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        checked_name(node.id)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        *prefixes, name = (part.strip() for part in self.text(node).split("."))
        if not _LIBRARY_PREFIXES.issuperset(prefixes):
            raise InputError(
                f"Cannot read {quoted(self.text(node))}: a dot may only follow a library's name, "
                "as in np.tanh(x)."
            )
        if name == "gelu" and prefixes[-1] == "nn":  # JAX and Flax approximate by default
            name = "gelu_tanh"
        return ast.Name(checked_name(name))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        text = self.text(node)
        options = {k.arg: k.value for k in node.keywords}
        match self.text(node.func).split(".")[-1].lower(), node.args, options:
            case "gelu", _, {"approximate": ast.Constant(True | False | "tanh" | "none" as way)}:
                node.func = ast.Name("gelu_tanh" if way in (True, "tanh") else "gelu")
                node.keywords = [k for k in node.keywords if k.arg != "approximate"]
            case "clip" | "clamp" | "hardtanh", [value, low, high], _ if not options:
                ends = map(ast.keyword, ("min", "max"), (low, high))
                node.keywords = [k for k in ends if self.text(k.value) != "None"]
                node.func, node.args = ast.Name("clip"), [value]
        self.generic_visit(node)
        if not isinstance(node.func, ast.Name):
            raise InputError(f"Cannot read {quoted(text)}: write * between factors.")
        return node
