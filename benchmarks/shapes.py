"""Gram matrices of every built-in activation, of other shapes, and larger than memory."""

import subprocess
import sys
import tempfile
from functools import partial

import nngpverify as nv
from benchmarks.gram import BIAS_VAR, WEIGHT_VAR, data, gram_seconds, product_seconds
from benchmarks.harness import Case, best_time
from benchmarks.peer import peer_gram_seconds, peer_seconds

# The peer's closed form where it has one, and otherwise its quadrature.
PEER_LAYERS = {
    "identity": "stax.Identity()",
    "leaky_relu(x, 0.1)": "stax.LeakyRelu(0.1)",
    "cos": "stax.Cos()",
    "exp(x/4)": "stax.Exp(1, 0.25)",
    **{
        name: f"stax.ElementwiseNumerical(jax.nn.{name.replace('hard', 'hard_')}, deg=25)"
        for name in ("sigmoid", "softplus", "silu", "elu", "selu", "mish", "hardtanh", "relu6")
    },
}
STREAM = """
import sys, threading, time, numpy as np, psutil, nngpverify as nv
net, process, peak = nv.MLP(depth=3, activation="relu"), psutil.Process(), 0

def watch():
    global peak
    while True:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)  # the file's pages are the system's to drop
        time.sleep(0.01)

threading.Thread(target=watch, daemon=True).start()
net.nngp(np.random.default_rng(0).standard_normal((30_000, 784)), out=sys.argv[1] + "/gram.npy")
print(peak)
"""


def network(**laws):
    return nv.MLP(depth=3, activation="relu", weight_var=WEIGHT_VAR, bias_var=BIAS_VAR, **laws)


def one_row_seconds(shape):
    x = data(shape)
    return best_time(partial(network().nngp, x[:1] + 1, x))


def peer_one_row_seconds(shape):
    return peer_seconds(f"""
        dense = lambda: stax.Dense(1, W_std={WEIGHT_VAR} ** 0.5, b_std={BIAS_VAR} ** 0.5)
        kernel = stax.serial(*[dense(), stax.Relu()] * 3, dense())[2]
        gram = jax.jit(lambda row, x: kernel(row, x, "nngp"))
        x = jnp.asarray(np.random.default_rng(0).standard_normal({shape}))
        row = x[:1] + 1
        job = lambda: gram(row, x)
    """)


def uniform_seconds(shape):
    return best_time(partial(network(weights="uniform").nngp, data(shape)))


def streamed_bytes():
    with tempfile.TemporaryDirectory() as folder:
        return float(subprocess.check_output([sys.executable, "-c", STREAM, folder]))


def activation_case(name, layer):
    shape = (400 if "Numerical" in layer else 1000, 32)  # its quadrature holds 625 values an entry
    return Case(
        f"{name} Gram, {shape[0]} x 32, depth 3",
        partial(gram_seconds, name, shape, 3),
        "neural-tangents",
        partial(peer_gram_seconds, shape, 3, layer, WEIGHT_VAR, BIAS_VAR, "nngp"),
        3,
    )


CASES = [
    *(activation_case(name, layer) for name, layer in PEER_LAYERS.items()),
    *(
        Case(
            f"relu, 1 row against {shape[0]} x {shape[1]}, depth 3",
            partial(one_row_seconds, shape),
            "neural-tangents",
            partial(peer_one_row_seconds, shape),
            3,
        )
        for shape in [(20_000, 32), (20_000, 784)]
    ),
    Case(
        "relu Gram, 20000 x 32, depth 3",
        partial(gram_seconds, "relu", (20_000, 32), 3),
        "x @ x.T alone",
        partial(product_seconds, (20_000, 32)),
    ),
    Case(
        "relu Gram, 20000 x 32, depth 3",
        partial(gram_seconds, "relu", (20_000, 32), 3),
        "100 times that of 2000 rows",
        lambda: 100 * gram_seconds("relu", (2000, 32), 3),
    ),
    Case(
        "relu Gram, uniform weights, 1000 x 784, depth 3",
        partial(uniform_seconds, (1000, 784)),
        "Gaussian weights",
        partial(gram_seconds, "relu", (1000, 784), 3),
    ),
    Case("memory to stream 30000 x 784 (7.2 GB)", streamed_bytes, "2 GB", lambda: 2e9, 1, "B"),
]
