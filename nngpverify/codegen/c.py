"""The generated subset of Python as C99."""

import ast
import math
import textwrap
from collections.abc import Iterable, Iterator

from nngpverify.codegen.helpers import quadrature_rule
from nngpverify.codegen.library import library, with_helpers
from nngpverify.model.syntax import python_tree

_NAMES = {"abs": "fabs", "inf": "INFINITY", "nan": "NAN", "pi": repr(math.pi)}
_OPERATORS: dict[type, tuple[str, int]] = {
    ast.BitOr: ("||", 1),
    ast.BitAnd: ("&&", 1),
    ast.Eq: ("==", 2),
    ast.Lt: ("<", 2),
    ast.LtE: ("<=", 2),
    ast.Gt: (">", 2),
    ast.Add: ("+", 3),
    ast.Sub: ("-", 3),
    ast.Mult: ("*", 4),
    ast.Div: ("/", 4),
}
_UNARY, _ATOM = 5, 6


def c_source(functions: Iterable[str], header: str) -> str:
    """Python `def`s become static functions, and text that is already C passes through."""
    functions = list(dict.fromkeys(functions))
    available = library("c")
    del available["quadrature_rule"]
    python = with_helpers((text for text in functions if text.startswith("def ")), available)
    ordered = [*(text for text in python if text not in functions), *functions]
    parts = [_function(text) if text in python else text for text in ordered]
    if any("quadrature_rule()" in text for text in python):
        rows = "".join(f"    {{{node!r}, {weight!r}}},\n" for node, weight in quadrature_rule())
        table = f"static const double quadrature_rule[][2] = {{\n{rows}}};\n"
        parts.insert(0, f"/* {quadrature_rule.__doc__} */\n{table}")
    return "\n".join([f"{_comment(header)}\n#include <math.h>\n#include <stddef.h>\n", *parts])


def _comment(text: str) -> str:
    # Nothing in the text may end the comment.
    lines = text.replace("*/", "* /").replace("/*", "/ *").splitlines()
    if len(lines) < 2:
        return f"/* {''.join(lines)} */"
    return "/* " + "\n".join([lines[0], *(f" * {line}".rstrip() for line in lines[1:])]) + "\n */"


def _function(source: str) -> str:
    [node] = python_tree(source).body
    assert isinstance(node, ast.FunctionDef)
    arguments = [argument.arg for argument in node.args.args]
    docstring = ast.get_docstring(node)
    body = node.body[1:] if docstring else node.body
    read = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
    lines = [f"(void){argument};" for argument in arguments if argument not in read]
    lines += _statements(body, source.splitlines(), set(arguments))
    listed = ", ".join(f"double {argument}" for argument in arguments) or "void"
    opening = f"static double {node.name.lstrip('_') + '_' * node.name.startswith('_')}({listed})"
    head = [_comment(docstring)] if docstring else []
    code = [opening + " {", *(f"    {line}" for line in lines)]
    return "\n".join([*head, *map(_folded, code), "}\n"])


def _folded(line: str) -> str:
    if line.lstrip().startswith("//"):
        return line
    return textwrap.fill(
        line, 88, subsequent_indent=" " * 8, break_long_words=False, break_on_hyphens=False
    )


def _statements(body: list[ast.stmt], source: list[str], declared: set[str]) -> Iterator[str]:
    for statement in body:
        start = statement.lineno - 1
        while source[start - 1].lstrip().startswith("#"):
            start -= 1
        yield from ("//" + line.lstrip()[1:] for line in source[start : statement.lineno - 1])
        match statement:
            case ast.Return(value) if value:
                yield f"return {_text(value)};"
            case ast.Assign(
                [ast.Tuple([ast.Name(fraction), ast.Name(power)])], ast.Call(_, [value])
            ):
                yield f"int {power};"
                yield f"double {fraction} = frexp({_text(value)}, &{power});"
            case ast.Assign([ast.Name(name)], ast.Tuple(items)):
                yield f"double {name}[] = {{{', '.join(map(_text, items))}}};"
            case ast.Assign([ast.Name(name)], value):
                kind = "int " if _expression(value)[1] in (1, 2) else "double "
                yield f"{'' if name in declared else kind}{name} = {_text(value)};"
                declared.add(name)
            case ast.For(
                ast.Tuple([ast.Name(node), ast.Name(weight)]), ast.Call(ast.Name(rule)), loop
            ):
                yield f"for (size_t k = 0; k < sizeof {rule} / sizeof *{rule}; k++) {{"
                yield f"    double {node} = {rule}[k][0], {weight} = {rule}[k][1];"
                yield from (f"    {line}" for line in _statements(loop, source, set(declared)))
                yield "}"
            case _:
                raise NotImplementedError(ast.unparse(statement))


def _text(node: ast.expr, least: int = 0) -> str:
    text, precedence = _expression(node)
    return text if precedence >= least else f"({text})"


def _expression(node: ast.expr) -> tuple[str, int]:
    match node:
        case ast.Name(name):
            return _NAMES.get(name, name), _ATOM
        case ast.Constant(value):
            return repr(value), _ATOM
        case ast.UnaryOp(ast.USub(), operand):
            return f"-{_text(operand, _ATOM)}", _UNARY
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            symbol, level = _OPERATORS[type(op)]
            return f"{_text(left, max(level, 2))} {symbol} {_text(right, level + 1)}", level
        case ast.Call(ast.Name("where"), [test, then, otherwise]):
            return f"{_text(test, 1)} ? {_text(then, 1)} : {_text(otherwise, 1)}", 0
        case ast.Call(ast.Name("ldexp"), [value, power]):
            return f"ldexp({_text(value)}, (int){_text(power, _ATOM)})", _ATOM
        case ast.Call(ast.Name(name), arguments):
            name = name[1:] + "_" if name.startswith("_") else _NAMES.get(name, name)
            return f"{name}({', '.join(map(_text, arguments))})", _ATOM
    raise NotImplementedError(ast.unparse(node))
