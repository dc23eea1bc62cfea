"""The kernel of erf is (2/pi) asin(2 cov / sqrt((1 + 2 var1) (1 + 2 var2))).

A symbolic proof. By Price's theorem dT/dcov = E[s'(u) s'(v)] = (4/pi) E[exp(-u^2 - v^2)], and that
Gaussian integral is det(I + 2 Sigma)^(-1/2). At cov = 0 the kernel is 0, because erf is odd.
"""

import sympy

import nngpverify as nv
from nngpverify import cov, var1, var2


def holds(perturbation: float = 0) -> bool:
    claim = (1 + sympy.Rational(str(perturbation))) * nv.derive("erf").expr
    sigma = sympy.Matrix([[var1, cov], [cov, var2]])
    price = 4 / sympy.pi / sympy.sqrt((sympy.eye(2) + 2 * sigma).det())
    slope = claim.diff(cov)
    # Both sides are continuous and never 0, so equal squares and one equal sign settle it.
    return (
        sympy.cancel(slope**2 - price**2) == 0
        and slope.subs(cov, 0).is_positive is True
        and claim.subs(cov, 0) == 0
    )
