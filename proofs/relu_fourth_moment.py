"""For ReLU with Cw = 2 and Cb = 0 on one input, E S = K and E S^2 = K^2 prod_l (1 + 5 / n_l).

A symbolic proof, exact at every width. Given S, the next one is (2 / n) sum_j relu(z_j)^2 with
independent z_j ~ N(0, S). One layer keeps the mean and multiplies the second moment by 1 + 5 / n,
a factor that is free of S, so the tower rule multiplies the factors over the layers. The output
is N(0, S) given S: at depth 1 its excess kurtosis is 3 E S^2 / K^2 - 3 = 15 / n.
"""

import sympy


def holds(perturbation: float = 0) -> bool:
    z, s, n = sympy.symbols("z S n", positive=True)
    density = sympy.exp(-(z**2) / (2 * s)) / sympy.sqrt(2 * sympy.pi * s)
    second, fourth = (sympy.integrate(z**k * density, (z, 0, sympy.oo)) for k in (2, 4))

    mean = 2 * second
    square = (2 / n) ** 2 * (n * fourth + n * (n - 1) * second**2)  # equal neurons, then unequal
    growth = 5 * (1 + sympy.Rational(str(perturbation)))
    return all(sympy.simplify(gap) == 0 for gap in (mean - s, square - s**2 * (1 + growth / n)))


if __name__ == "__main__":
    print(f"E S^2 / K^2 = prod (1 + 5 / n): {holds()}")
