"""The kernel of max(x, 0)^n is (sd1 sd2)^n J_n(theta) / (2 pi), with Cho and Saul's

    J_n = (-1)^n sin(theta)^(2n + 1) (1/sin(theta) d/dtheta)^n [(pi - theta) / sin(theta)].

A symbolic proof for n = 0 to 4. In polar coordinates, u = sd1 r cos(phi) and
v = sd2 r cos(phi - theta). The radius gives 2^n n!, and the angle runs over the overlap of two
half-planes. That integral is J_n, and so is the kernel that the rules derive.
"""

import sympy
from sympy import cos, pi, sin
from sympy.simplify.fu import TR8

import nngpverify as nv
from nngpverify.symbolic.identity import proves_zero

theta, phi = sympy.symbols("theta phi", real=True)


def cho_and_saul(n):
    inner = (pi - theta) / sin(theta)
    for _ in range(n):
        inner = inner.diff(theta) / sin(theta)
    return sympy.expand((-1) ** n * sin(theta) ** (2 * n + 1) * inner)


def by_polar_coordinates(n):
    overlap = sympy.expand(TR8(cos(phi) * cos(phi - theta)) ** n)
    return 2**n * sympy.factorial(n) * sympy.integrate(TR8(overlap), (phi, theta - pi / 2, pi / 2))


def holds(perturbation: float = 0) -> bool:
    scale = sympy.sqrt(nv.var1 * nv.var2)
    for n in range(5):
        claim = (1 + sympy.Rational(str(perturbation))) * cho_and_saul(n)
        derived = nv.derive(f"relu(x)^{n}" if n else "step").expr
        kernel = scale**n * claim.subs(theta, sympy.acos(nv.cov / scale)) / (2 * pi)
        if sympy.expand((by_polar_coordinates(n) - claim).rewrite(sympy.exp)) != 0:
            return False
        if not proves_zero(derived - kernel):
            return False
    return True
