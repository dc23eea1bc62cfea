"""The symbols that formulas are written in."""

import sympy

x = sympy.Symbol("x", real=True)
var1, var2 = sympy.symbols("var1 var2", positive=True)
cov = sympy.Symbol("cov", real=True)

ARGUMENTS = (var1, var2, cov)
