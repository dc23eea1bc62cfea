"""Functions that SymPy lacks, kept whole so that they evaluate without overflow."""

from typing import Any

import sympy


class Sigmoid(sympy.Function):  # type: ignore[misc]
    """1 / (1 + exp(-z))."""

    is_positive = True

    @classmethod
    def eval(cls, z: sympy.Expr) -> sympy.Expr | None:
        return sympy.S.Half if z.is_zero else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self * Sigmoid(-self.args[0])

    def _eval_rewrite_as_exp(self, z: sympy.Expr, **_: Any) -> sympy.Expr:
        return 1 / (1 + sympy.exp(-z))

    def _eval_evalf(self, prec: int) -> sympy.Expr:
        return self.rewrite(sympy.exp)._eval_evalf(prec)

    def _sympystr(self, printer: Any) -> str:
        return f"sigmoid({printer.doprint(self.args[0])})"


class Softplus(sympy.Function):  # type: ignore[misc]
    """log(1 + exp(z))."""

    is_positive = True

    @classmethod
    def eval(cls, z: sympy.Expr) -> sympy.Expr | None:
        return sympy.log(2) if z.is_zero else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return Sigmoid(self.args[0])

    def _eval_rewrite_as_exp(self, z: sympy.Expr, **_: Any) -> sympy.Expr:
        return sympy.log(1 + sympy.exp(z))

    def _eval_evalf(self, prec: int) -> sympy.Expr:
        return self.rewrite(sympy.exp)._eval_evalf(prec)

    def _sympystr(self, printer: Any) -> str:
        return f"softplus({printer.doprint(self.args[0])})"


def fuse_logistic(expr: sympy.Expr) -> sympy.Expr:
    """Recognise sigmoid and softplus written out, as in x/(1 + exp(-x))."""

    def exponent(node: sympy.Expr) -> sympy.Expr | None:
        rest = node - 1
        return rest.args[0] if isinstance(rest, sympy.exp) and rest.free_symbols else None

    def fused(node: sympy.Expr) -> sympy.Expr:
        if (z := exponent(node.args[0])) is None:
            return node
        if isinstance(node, sympy.log):
            return Softplus(z)
        return Sigmoid(-z) ** -node.exp if node.exp.is_negative else node

    return expr.replace(lambda node: isinstance(node, sympy.log | sympy.Pow), fused)
