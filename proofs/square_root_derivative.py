"""The derivative X of sqrt(K) along H solves sqrt(K) X + X sqrt(K) = H (Trevisan 2023, 2.16).

A symbolic proof for every positive definite 2 x 2 matrix K and symmetric H, from the closed form
sqrt(K) = (K + sqrt(det K) I) / sqrt(tr K + 2 sqrt(det K)). In any size, the same equation is the
product rule on sqrt(K) sqrt(K) = K.
"""

import sympy


def holds(perturbation: float = 0) -> bool:
    # K = [[a, c], [c, b]] is written in d = sqrt(det K) and t = sqrt(tr K + 2 d), both positive.
    a, b, d, t = sympy.symbols("a b d t", positive=True)
    c, h_a, h_b, h_c = sympy.symbols("c h_a h_b h_c", real=True)
    kernel, direction = sympy.Matrix([[a, c], [c, b]]), sympy.Matrix([[h_a, h_c], [h_c, h_b]])
    relations = [d**2 - kernel.det(), t**2 - kernel.trace() - 2 * d]
    root = (kernel + d * sympy.eye(2)) / t

    # Along H, each relation fixes the speed of its own square root.
    speed_d = (b * h_a + a * h_b - 2 * c * h_c) / (2 * d)
    speeds = {a: h_a, b: h_b, c: h_c, d: speed_d, t: (h_a + h_b + 2 * speed_d) / (2 * t)}

    def along(expr):
        terms = [expr.diff(symbol) * speed for symbol, speed in speeds.items()]
        return sum(terms[1:], terms[0])

    def vanishes(entry) -> bool:
        numerator = sympy.numer(sympy.together(entry))
        return sympy.groebner(relations, t, d, a, b, c, h_a, h_b, h_c).contains(numerator)

    claim = (1 + sympy.Rational(str(perturbation))) * along(root)
    residuals = [
        *map(along, relations),
        *(root * root - kernel),
        *(root * claim + claim * root - direction),
    ]
    return all(map(vanishes, residuals))


if __name__ == "__main__":
    print(f"sqrt(K) X + X sqrt(K) = H: {holds()}")
