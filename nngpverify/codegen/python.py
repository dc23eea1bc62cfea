"""Standalone Python modules for NumPy, JAX, PyTorch and mpmath."""

from collections.abc import Iterable

import sympy
from sympy.printing.pycode import MpmathPrinter

from nngpverify.codegen.library import (
    PRIMITIVES,
    definitions,
    import_line,
    library,
    names_in,
    prelude_imports,
    with_helpers,
)
from nngpverify.codegen.statements import Style
from nngpverify.symbolic.special import Phi

_HOMES = {"numpy": "numpy", "jax": "jax.numpy", "torch": "torch"}
_FROM_MPMATH = {*PRIMITIVES, "mpf", "e", "erf", "erfc", "asin", "acos", "atan", "sinh", "cosh"}


def _exact_literal(value: sympy.Expr) -> str:
    if value.is_Integer or value.is_infinite:
        return str(value).replace("oo", "inf")
    printer = MpmathPrinter({"fully_qualified_modules": False})
    return f"({printer.doprint(value.replace(Phi, lambda z: Phi(z).rewrite(sympy.erf)))})"


STYLES = {
    "numpy": Style(),
    "jax": Style(),
    "torch": Style(array="torch.full_like(var1, {})"),
    "c": Style(),
    "mpmath": Style(_exact_literal, array="mpf({})", reciprocal="reciprocal({})"),
}


def module_source(target: str, functions: Iterable[str], header: str = "") -> str:
    """`functions` with the imports and helpers that they need."""
    available = library(target)
    if target != "mpmath":
        available["quadrature_rule"] = _rule_source()
    parts = with_helpers(functions, available)
    body = "\n\n".join(parts)
    used = names_in(body) - definitions(body).keys()
    if target == "mpmath":
        borrowed = "\n".join(f"{name} = mp.{name}" for name in sorted(used & _FROM_MPMATH))
    else:
        borrowed = import_line(_HOMES[target], used.intersection(PRIMITIVES))
    top = "\n".join(filter(None, [prelude_imports(target), borrowed]))
    return (f'"""{header}\n"""\n\n' if header else "") + f"{top}\n\n\n{body}"


def _rule_source() -> str:
    from nngpverify.codegen.helpers import quadrature_rule

    rows = "".join(f"        {pair!r},\n" for pair in quadrature_rule())
    return (
        f'def quadrature_rule():\n    """{quadrature_rule.__doc__}"""\n    return (\n{rows}    )\n'
    )
