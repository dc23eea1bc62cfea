"""The recursions for K, B and C on one or two inputs, as SymPy expressions."""

from dataclasses import dataclass
from typing import Any

import sympy

from nngpverify.model.activation import Activation
from nngpverify.model.definition import exact_number
from nngpverify.model.errors import InputError
from nngpverify.model.layers import Dense
from nngpverify.model.symbols import ARGUMENTS
from nngpverify.symbolic.moments import covariance, mean_derivative

_MOST_LAYERS = {1: 6, 3: 3}  # by the number of entries: each layer multiplies the length


@dataclass(frozen=True)
class Recursion:
    """SymPy matrices over the entries (aa, bb, ab), or over (aa) alone for one input."""

    kernel: Any
    mean_shift: Any
    cov: Any


def symbolic_step(s: Activation, inputs: int) -> Recursion:
    """From K = (var1, var2, cov), and symbols B_i and C_ij for the moments of its entries."""
    entries = 2 * inputs - 1
    before = Recursion(
        sympy.Matrix(ARGUMENTS[:entries]),
        sympy.Matrix(sympy.symbols(f"B_:{entries}", real=True)),
        sympy.Matrix(
            entries, entries, lambda i, j: sympy.Symbol(f"C_{min(i, j)}{max(i, j)}", real=True)
        ),
    )
    return _next(before, s, *sympy.symbols("weight_var bias_var n", positive=True))


def symbolic_recursion(layers: tuple[Dense, ...], inputs: int) -> Recursion:
    """From K^1 = (var1, var2, cov) and the widths n_1 .. n_L."""
    entries = 2 * inputs - 1
    if entries not in _MOST_LAYERS:
        raise InputError(f"The recursion is written out for one or two inputs; got {inputs}.")
    if len(layers) - 1 > _MOST_LAYERS[entries]:
        raise InputError(
            f"On {inputs} input(s), the recursion is written out to depth {_MOST_LAYERS[entries]}. "
            "delta_method(activation).step() gives one layer of it."
        )
    if other := [layer for layer in layers[:-1] if not layer.is_gaussian]:
        raise InputError(
            f"The written recursion needs Gaussian hidden layers, not {other[0].weights} weights "
            f"with {other[0].biases} biases."
        )
    state = Recursion(
        sympy.Matrix(ARGUMENTS[:entries]), sympy.zeros(entries, 1), sympy.zeros(entries)
    )
    for number, layer in enumerate(layers[1:], start=1):
        assert layer.activation is not None
        variances = exact_number(layer.weight_var), exact_number(layer.bias_var)
        width = sympy.Symbol(f"n_{number}", positive=True)
        state = _next(state, layer.activation, *variances, width)
    return state


def _next(before: Recursion, s: Activation, weight_var: Any, bias_var: Any, n: Any) -> Recursion:
    """C' = Cw^2 V / n + J C J^T and B' = J B + (Cw / 2) D^2 M : C, with J = Cw DM."""
    size, point = len(before.kernel), dict(zip(ARGUMENTS, before.kernel, strict=False))

    def mean(entry: int, *indices: int) -> Any:
        return weight_var * mean_derivative(s, int(entry), sorted(indices)).expr.xreplace(point)

    def fresh(i: int, j: int) -> Any:
        return covariance(s, *sorted([int(i), int(j)])).expr.xreplace(point)

    kernel = sympy.Matrix([bias_var + mean(entry) for entry in range(size)])
    cov, shift = weight_var**2 / n * sympy.Matrix(size, size, fresh), sympy.zeros(size, 1)
    if any(entry != 0 for entry in before.cov):
        jacobian = sympy.Matrix(size, size, mean)
        cov += jacobian * before.cov * jacobian.T
        places = [(i, j) for i in range(size) for j in range(size)]
        curvature = [sum(mean(k, i, j) * before.cov[i, j] for i, j in places) for k in range(size)]
        shift = jacobian * before.mean_shift + sympy.Matrix(curvature) / 2
    return Recursion(kernel.as_immutable(), shift.as_immutable(), cov.as_immutable())
