"""Generate NumPy code for a new activation, and compare it with the formula as it is typed."""

import runpy
from pathlib import Path

import sympy

import nngpverify as nv

kernel = nv.derive("max(x, 0)^2")
Path("squared_relu.py").write_text(kernel.source("numpy"))
generated = runpy.run_path("squared_relu.py")["kernel"]
typed = sympy.lambdify((nv.var1, nv.var2, nv.cov), kernel.expr)

point = (1.0, 1.0, -1 + 2**-30)
print("integration:", nv.reference(kernel.activation, *point, digits=17))
print("generated:  ", generated(*point))
print("as typed:   ", typed(*point))
