"""Gram matrices of activations with no closed form."""

import numpy as np

import nngpverify as nv
from benchmarks.harness import Case, best_time
from benchmarks.peer import peer_gram_seconds


def _case(
    name: str,
    function: str,
    rows: int,
    depth: int,
    weight_var: float,
    bias_var: float,
    get: str = "nngp",
    target: float | None = None,
) -> Case:
    shape, layer = (rows, 32), f"stax.ElementwiseNumerical({function}, deg=25)"

    def ours() -> float:
        net = nv.MLP(depth=depth, activation=name, weight_var=weight_var, bias_var=bias_var)
        x = np.random.default_rng(0).standard_normal(shape)
        return best_time(lambda: getattr(net, get)(x))

    return Case(
        f"{name} {get.upper()}, {rows} x 32, depth {depth}, Cw {weight_var}, Cb {bias_var}",
        ours,
        "neural-tangents, degree 25",
        lambda: peer_gram_seconds(shape, depth, layer, weight_var, bias_var, get),
        target,
    )


CASES = [
    _case("tanh", "jnp.tanh", 400, 3, 2.0, 0.1, target=100),
    _case("silu", "jax.nn.silu", 400, 3, 2.0, 0.1, get="ntk"),
    _case("tanh", "jnp.tanh", 200, 20, 1.96, 0.62),
    # A kink, and every correlation within 1e-3 of 1 in the later layers.
    _case("x/(1 + abs(x))", "jax.nn.soft_sign", 200, 20, 1.5, 0.5),
]
