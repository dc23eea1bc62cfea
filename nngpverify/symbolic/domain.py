"""The inside of the kernel's domain, swept by positive symbols so that signs can be read off."""

import math

import sympy

from nngpverify.model.symbols import cov, var1, var2

Substitution = dict[sympy.Expr, sympy.Expr]


def unit_interval() -> sympy.Expr:
    """An expression that sweeps (0, 1)."""
    odds = sympy.Dummy("odds", positive=True)
    return odds / (1 + odds)


def covariance_domain(variance_limit: float = math.inf) -> Substitution:
    """0 < var1, var2 < variance_limit and cov^2 < var1 var2."""
    if variance_limit < math.inf:
        largest = sympy.sqrt(sympy.Rational(repr(variance_limit)))
        sd1, sd2 = largest * unit_interval(), largest * unit_interval()
    else:
        sd1, sd2 = sympy.Dummy("sd1", positive=True), sympy.Dummy("sd2", positive=True)
    return {var1: sd1**2, var2: sd2**2, cov: sd1 * sd2 * (2 * unit_interval() - 1)}
