"""Where a closed form reads 0/0 or 1/0, the generated code returns its limit.

A symbolic proof of each limit in the table, for all variances: at rho = 1, at rho = -1, and as var1
falls to 0 at rho = 0. Then a numerical check that the code gives it, at one pair of variances.
"""

import math

import sympy
from sympy import S, oo, pi, sqrt

import nngpverify as nv

sd1, sd2, t = sympy.symbols("sd1 sd2 t", positive=True)

LIMITS = {
    ("relu",): (sd1 * sd2 / 2, 0, 0),
    ("relu", "cov"): (S.Half, 0, S.One / 4),
    ("relu", "var1"): (0, 0, oo),
    ("relu", "cov", "cov"): (oo, oo, oo),
    ("relu", "var1", "cov"): (-oo, oo, 0),
    ("abs",): (sd1 * sd2, sd1 * sd2, 0),
    ("abs", "cov"): (1, -1, 0),
    ("sign",): (1, -1, 0),
    ("sign", "cov"): (oo, oo, oo),
    ("relu(x)^2", "cov", "cov"): (2, 0, 1),
    ("erf", "cov"): (
        *[4 / (pi * sqrt(1 + 2 * sd1**2 + 2 * sd2**2))] * 2,
        4 / (pi * sqrt(1 + 2 * sd2**2)),
    ),
}
# Each edge as a path (sd1, rho) that reaches it when t falls to 0.
EDGES = ((sd1, 1 - t), (sd1, t - 1), (t, S.Zero))


def holds(perturbation: float = 0) -> bool:
    for (activation, *variables), limits in LIMITS.items():
        kernel = nv.derive(activation).diff(*variables)
        for (sd, rho), stated in zip(EDGES, limits, strict=True):
            claim = stated * (1 + sympy.Rational(str(perturbation)))
            point = {nv.var1: sd**2, nv.var2: sd2**2, nv.cov: sd * sd2 * rho}
            along = kernel.expr.xreplace(point).replace(
                lambda e: e.is_Pow and e.exp.q == 2, lambda e: sympy.factor(e.base) ** e.exp
            )
            limit = sympy.limit(along, t, 0, "+")
            if limit != claim and sympy.simplify(limit - claim) != 0:
                return False
            at = {sd1: 1.5, sd2: 0.5, t: 0}
            value = kernel(*(float(c.subs(at)) for c in point.values()))
            if not math.isclose(value, float(claim.subs(at)), rel_tol=1e-15):
                return False
    return True
