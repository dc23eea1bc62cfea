"""The depth recursion and the NTK, as SymPy expressions."""

import sympy

from nngpverify.model.definition import exact_number
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.expectation import kernel_of
from nngpverify.model.layers import Dense
from nngpverify.model.symbols import ARGUMENTS, cov, var1, var2
from nngpverify.symbolic.derivation import expression
from nngpverify.symbolic.moments import square_moment

# The expression grows threefold with each layer.
MAX_SYMBOLIC_DEPTH = 6


def depth_recursion(layers: tuple[Dense, ...], ntk: bool) -> sympy.Expr:
    """K^(L+1)_ab or Theta^(L+1)_ab, in terms of (var1, var2, cov) = (K^1_aa, K^1_bb, K^1_ab)."""
    if len(layers) - 1 > MAX_SYMBOLIC_DEPTH:
        raise InputError(f"The recursion is written out only to depth {MAX_SYMBOLIC_DEPTH}.")
    if not layers[0].is_gaussian:
        raise InputError("With a non-Gaussian first layer, the limit is no function of K^1.")
    state: tuple[sympy.Expr, ...] = ARGUMENTS
    tangent = cov
    for layer in layers[1:]:
        activation = layer.activation
        assert activation is not None
        weight_var, bias_var = exact_number(layer.weight_var), exact_number(layer.bias_var)
        kernel, before = kernel_of(activation), dict(zip(ARGUMENTS, state, strict=True))
        square = square_moment(activation, 0).expr
        moments = (square, square.xreplace({var1: var2}), expression(kernel))
        state = tuple(bias_var + weight_var * moment.xreplace(before) for moment in moments)
        if ntk:
            if activation.function is None and activation.pieces.derivative().spikes:
                raise InputError(f"The NTK of {quoted(activation.name)} is infinite, as it jumps.")
            tangent = (
                state[2] + weight_var * expression(kernel.diff("cov")).xreplace(before) * tangent
            )
    return tangent if ntk else state[2]
