"""In exact arithmetic, every branch of the generated statements equals the derived kernel.

A symbolic proof for the built-in elementary closed forms, inside the domain. The statements are
read back into SymPy along the branches that sample points take, which between them take every
branch. Each result is then proved equal to the kernel for all variances, and all correlations of
that sign. A polynomial fit is read as the function that it stands for: see `polynomial_fits`.
"""

import itertools
import operator
from unittest.mock import patch

import sympy
from sympy import Rational, sqrt

import nngpverify as nv
from nngpverify import cov, var1, var2
from nngpverify.codegen import angles, stable
from nngpverify.codegen.graph import call, horner, lift, walk
from nngpverify.codegen.ordinary import ordinary_form
from nngpverify.symbolic.edges import closed_form
from nngpverify.symbolic.identity import proves_zero

NAMES = (
    "relu",
    "leaky_relu",
    "abs",
    "step",
    "sign",
    "erf",
    "gelu",
    "sin",
    "cos",
    "exp",
    "gaussian",
)
SAMPLES = [
    {var1: sympy.S(a * a), var2: sympy.S(b * b), cov: a * b * Rational(rho, 10)}
    for a, b, rho in itertools.product((2, 20), (3, 30), (-9, -1, 1, 9))
]
ARITHMETIC = {
    **dict.fromkeys(("*", "times", "resized"), operator.mul),
    **dict.fromkeys(("let", "array", "within"), lambda value, *_: value),
    **{name: getattr(sympy, name) for name in ("sqrt", "exp", "atan2", "acos")},
    "+": operator.add,
    "-": operator.sub,
    "/": operator.truediv,
    "neg": operator.neg,
    "<": sympy.Lt,
    ">": sympy.Gt,
    "==": sympy.Eq,
    "|": sympy.Or,
    "reciprocal": lambda value: 1 / value,
    "expm1": lambda value: sympy.exp(value) - 1,
    "determinant": lambda a, b, c: a * b - c * c,
}


def read_back(output, sample):
    def size(value):
        return value * sympy.sign(value.subs(sample))

    meanings = ARITHMETIC | {
        "abs": size,
        "copysign": lambda value, other: value * sympy.sign(other.subs(sample)),
        "minimum": lambda *pair: min(pair, key=lambda value: value.subs(sample)),
        "maximum": lambda *pair: max(pair, key=lambda value: value.subs(sample)),
        "where": lambda test, then, otherwise: then if test.subs(sample) else otherwise,
        "correlation_gap": lambda a, b, c: 1 - size(c) / sqrt(a * b),
    }
    values = {}
    for node in walk([output]):
        if node.args:
            values[node] = meanings[node.op](*(values[child] for child in node.args))
        else:
            values[node] = getattr(nv, node.label) if node.op == "input" else node.label
    return values[output]


def unfitted(gap, angle, sine, size, *_, **__):
    theta, sin_theta = call("acos", lift(1) - gap), call("sqrt", gap * (lift(2) - gap))
    return 1, (horner(angle, gap) * theta + horner(sine, gap) * sin_theta) * size


def holds(perturbation: float = 0) -> bool:
    for name in NAMES:
        form = closed_form(nv.derive(name).expectation)
        claim = (1 + Rational(str(perturbation))) * form.inside
        with patch.object(angles, "fitted", unfitted), patch.object(stable, "fitted", unfitted):
            outputs = [*stable.stable_forms([form], {}), ordinary_form(form, {})]
        branches = {(read_back(o, s), sympy.sign(s[cov])) for o in outputs for s in SAMPLES}
        if not all(proves_zero(b - claim, correlation_sign=int(side)) for b, side in branches):
            return False
    return True
