"""The derived kernel of GELU, s(x) = x Phi(x), is E[s(u) s(v)].

A symbolic proof. By Price's theorem d2T/dcov2 = E[s''(u) s''(v)], with s'' = (2 - x^2) phi(x).
Now E[exp(-a u^2/2 - b v^2/2)] = det(I + diag(a, b) Sigma)^(-1/2), and a factor u^2 is -2 d/da.
Two values at cov = 0 fix the rest. E s' = 1/2, since s' - 1/2 is odd, and by Stein's lemma
E s = var E phi(u) = var / sqrt(2 pi (1 + var)).
"""

import sympy

import nngpverify as nv
from nngpverify import cov, var1, var2, x
from nngpverify.symbolic.identity import proves_zero


def holds(perturbation: float = 0) -> bool:
    kernel = nv.derive("gelu")
    claim = (1 + sympy.Rational(str(perturbation))) * kernel.expr
    density = sympy.exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi)

    a, b = sympy.symbols("a b", positive=True)
    sigma = sympy.Matrix([[var1, cov], [cov, var2]])
    price = 1 / sympy.sqrt((sympy.eye(2) + sympy.diag(a, b) * sigma).det()) / (2 * sympy.pi)
    for rate in a, b:
        price = 2 * price + 2 * price.diff(rate)
    mean1, mean2 = (var / sympy.sqrt(2 * sympy.pi * (1 + var)) for var in (var1, var2))

    return (
        sympy.expand(kernel.activation.expr.diff(x, 2) - (2 - x**2) * density) == 0
        and proves_zero(claim.diff(cov, 2) - price.subs({a: 1, b: 1}))
        and proves_zero(claim.diff(cov).subs(cov, 0) - sympy.Rational(1, 4))
        and proves_zero(claim.subs(cov, 0) - mean1 * mean2)
    )
