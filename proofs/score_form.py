"""Lemma 3.2's score form of DM_h equals Price's form (Trevisan 2023).

    E[g(Z) (Z^T K^-1 H K^-1 Z - tr(K^-1 H))] / 2 = sum_ab H_ab E[d_a d_b g(Z)] / 2

A symbolic proof on two inputs, which are all that an entry g = s(u) s(v) of an elementwise h
involves. Integrating by parts twice moves d_a d_b from g to the density phi, whose tails leave no
boundary term if g grows polynomially. What remains is an identity for phi alone: its derivative
along H, its product with the score, and sum_ab H_ab d_a d_b phi / 2 are one function.
"""

import sympy


def holds(perturbation: float = 0) -> bool:
    var1, var2 = sympy.symbols("var1 var2", positive=True)
    u, v, cov, h_1, h_2, h_c = sympy.symbols("u v cov h_1 h_2 h_c", real=True)
    z, kernel = sympy.Matrix([u, v]), sympy.Matrix([[var1, cov], [cov, var2]])
    direction, inverse = sympy.Matrix([[h_1, h_c], [h_c, h_2]]), kernel.inv()
    log_phi = -z.dot(inverse * z) / 2 - sympy.log(4 * sympy.pi**2 * kernel.det()) / 2

    # Each of the three is divided by phi, which leaves a rational function.
    derivative = h_1 * log_phi.diff(var1) + h_2 * log_phi.diff(var2) + h_c * log_phi.diff(cov)
    score = (z.dot(inverse * direction * inverse * z) - (inverse * direction).trace()) / 2
    gradient = sympy.Matrix([log_phi]).jacobian(z)
    price = (direction * (sympy.hessian(log_phi, z) + gradient.T * gradient)).trace() / 2

    claim = (1 + sympy.Rational(str(perturbation))) * score
    return all(sympy.cancel(claim - other) == 0 for other in (derivative, price))


if __name__ == "__main__":
    print(f"The score form is Price's form: {holds()}")
