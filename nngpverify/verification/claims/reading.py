"""A user's claim and `where` as expressions in the kernel's arguments."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import sympy
from sympy.logic.boolalg import Boolean

from nngpverify.model import symbols as standard
from nngpverify.model.definition import exact_number, standard_expression
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.formula import checked_size, parse_condition, parse_formula
from nngpverify.model.syntax import parse_syntax
from nngpverify.symbolic.special import Phi, Phi2

# With the usual positive symbols, SymPy would drop whatever a claim says about zero variance.
VAR1, VAR2 = sympy.symbols("var1 var2", nonnegative=True)
COV = standard.cov
RHO = COV / (sympy.sqrt(VAR1) * sympy.sqrt(VAR2))
POSITIVE = {VAR1: standard.var1, VAR2: standard.var2}
NONNEGATIVE = {standard.var1: VAR1, standard.var2: VAR2}
_KERNEL_FUNCTIONS = {"phi2": lambda h, k, r: Phi2(h, k, r)}  # the parser counts the arguments
_LONE_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")


class Vocabulary:
    """The names that a claim may use: ours, the activation's parameters, and the user's own."""

    def __init__(self, parameters: tuple[sympy.Symbol, ...], own: Mapping[Any, Any] | None) -> None:
        self.names = {"var1": VAR1, "var2": VAR2, "cov": COV, "rho": RHO, "theta": sympy.acos(RHO)}
        self.names |= {symbol.name: symbol for symbol in parameters}
        if not isinstance(own, Mapping | None):
            raise InputError(f"symbols must be a mapping such as {{'q': 'var1'}}: {quoted(own)}.")
        if taken := {"e", "E", "pi", "Pi"} & set(own or ()):
            raise InputError(f"{min(taken)} is a constant in formulas. Rename that symbol.")
        meanings = {}
        for name, meaning in (own or {}).items():  # one may use those before it, and may swap ours
            meanings[str(name)] = self.formula(meaning)
            self.names.setdefault(str(name), meanings[str(name)])
        self.names |= meanings

    def lookup(self, name: str) -> sympy.Expr:
        if name not in self.names:
            raise InputError(
                f"Unknown name {quoted(name)}. Use {', '.join(self.names)}, or say what it stands "
                f"for, as in symbols={{{quoted(name)}: 'var1'}} or --symbol NAME=var1."
            )
        return self.names[name]

    def formula(self, given: Any) -> sympy.Expr:
        if isinstance(given, str):
            _refuse_assignment(given, "Give the right-hand side alone, and compare with ==.")
            return parse_formula(given, self.lookup, _KERNEL_FUNCTIONS)
        if not isinstance(given, sympy.Basic):
            return exact_number(given)
        if isinstance(given, sympy.Lambda):
            raise InputError(f"Give the body of {quoted(given)}, with symbols= for its names.")
        if given.has(sympy.Integral):
            raise InputError("The claim holds an integral. Give a closed form, or a function.")
        return checked_size(self._renamed(_standard(given)))

    def as_written(self, given: Any) -> sympy.Expr:
        """The formula with its names kept, to show how it was read."""
        if not isinstance(given, str):
            return self.formula(given).xreplace(POSITIVE)
        return parse_formula(given, partial(sympy.Symbol, real=True), _KERNEL_FUNCTIONS)

    def condition(self, given: Any) -> Boolean:
        if given is None:
            return sympy.true
        if isinstance(given, str):
            _refuse_assignment(given, "Compare with ==, <= or >=, as in 'var1 == var2'.")
            return parse_condition(given, self.lookup)
        if isinstance(given, sympy.Expr) or not (isinstance(given, Boolean) and given.free_symbols):
            raise InputError(
                f"where is {quoted(given)}, which is no condition on the arguments. Give it as "
                "text, such as 'var1 > 0 and var1 == var2': SymPy decides nv.var1 > 0 at once."
            )
        tests = given.atoms(sympy.Rel)
        return given.xreplace({t: t.func(*map(self.formula, t.args)) for t in tests})

    def variables(self, diff: Any) -> list[str]:
        """The arguments to differentiate in, under their standard names."""
        given = diff if isinstance(diff, tuple | list) else () if diff is None else (diff,)
        meanings = [self.names.get(str(name)) for name in given]
        if RHO in meanings:
            raise InputError(
                "diff takes var1, var2 or cov. dT/drho is sqrt(var1*var2) dT/dcov: divide the "
                "claim by that factor, and give diff='cov'."
            )
        return [
            str(m if m in (VAR1, VAR2, COV) else n) for n, m in zip(given, meanings, strict=True)
        ]

    def _renamed(self, expr: sympy.Expr) -> sympy.Expr:
        return expr.xreplace({symbol: self.lookup(symbol.name) for symbol in expr.free_symbols})


def _refuse_assignment(text: str, advice: str) -> None:
    """A single = is right only for a keyword, as in clip(rho, max=1)."""
    if _LONE_EQUALS.search(text):
        try:
            parse_syntax(text)
        except InputError:
            raise InputError(
                f"Cannot read {quoted(text)}, which has a single =. {advice}"
            ) from None


def _standard(expr: sympy.Basic) -> sympy.Expr:
    """`standard_expression`, which also lets through the functions of derived kernels."""
    masks = {call: sympy.Dummy(real=True) for call in expr.atoms(Phi, Phi2)}
    calls = {mask: call.func(*map(_standard, call.args)) for call, mask in masks.items()}
    return standard_expression(expr.xreplace(masks)).xreplace(calls)
