"""Assemble source text from the helper functions that it needs."""

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

from nngpverify.model.syntax import python_tree

# Functions and constants that every target's own library supplies, unless its prelude does.
PRIMITIVES = (
    *("atan2", "copysign", "cos", "exp", "expm1", "frexp", "inf", "ldexp", "log"),
    *("maximum", "minimum", "pi", "rint", "sin", "sqrt", "where"),
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "erf", "erfc"),
    *("log1p", "nan", "sinh", "tan", "tanh"),
)


@cache
def resource(*path: str) -> str:
    return files("nngpverify.codegen").joinpath(*path).read_text(encoding="utf-8")


@cache
def definitions(source: str) -> dict[str, str]:
    """The text of each top-level function and class, by name, without annotations."""
    lines = source.splitlines()
    found = {}
    for node in python_tree(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            start = min(part.lineno for part in (node, *node.decorator_list))
            text = "\n".join(lines[start - 1 : node.end_lineno]) + "\n"
            found[node.name] = text.replace(": Any", "").replace(" -> Any", "")
    return found


def library(target: str) -> dict[str, str]:
    """The shared helpers and a target's prelude. A helper that it replaces becomes `shared_*`."""
    shared = definitions(resource("helpers.py"))
    own = definitions(resource("preludes", f"{target}.py.in"))
    replaced = {
        f"shared_{name}": shared[name].replace(f"def {name}", f"def shared_{name}")
        for name in own.keys() & shared.keys()
    }
    return replaced | shared | own


def names_in(source: str) -> set[str]:
    """The names that code reads or binds; words in comments and docstrings are not."""
    return {node.id for node in ast.walk(python_tree(source)) if isinstance(node, ast.Name)}


def with_helpers(functions: Iterable[str], available: Mapping[str, str]) -> list[str]:
    """`functions`, after the definitions that they use, directly or not."""
    needed: dict[str, str] = {}

    def visit(source: str) -> None:
        for name in sorted(names_in(source) & available.keys()):
            if name not in needed:
                needed[name] = ""
                visit(available[name])
                needed[name] = needed.pop(name) or available[name]

    functions = list(dict.fromkeys(functions))  # two kernels may bring the same helper
    for function in functions:
        visit(function)
    return [*needed.values(), *functions]


def import_line(module: str, names: Iterable[str]) -> str:
    names = sorted(names)
    line = f"from {module} import {', '.join(names)}"
    if len(line) > 88:
        line = f"from {module} import (\n" + "".join(f"    {name},\n" for name in names) + ")"
    return line if names else ""


def prelude_imports(target: str) -> str:
    """Whatever a prelude has before its first definition."""
    return re.split(r"^(?:def|class|@)", resource("preludes", f"{target}.py.in"), flags=re.M)[
        0
    ].strip()


def run_source(source: str) -> dict[str, object]:
    """The names that our own generated text defines. No user's text is ever part of it."""
    namespace: dict[str, object] = {"__name__": "nngpverify_generated"}
    exec(compile(source, "<generated>", "exec"), namespace)
    return namespace
