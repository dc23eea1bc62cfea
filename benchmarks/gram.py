"""Gram matrices with closed forms, beside neural-tangents, BLAS and plain NumPy."""

import subprocess
import sys
from functools import partial

import numpy as np
import sympy

import nngpverify as nv
from benchmarks.harness import Case, best_time
from benchmarks.peer import peer_gram_seconds

WEIGHT_VAR, BIAS_VAR = 1.5, 0.1


def data(shape):
    return np.random.default_rng(0).standard_normal(shape)


def gram_seconds(activation, shape, depth, get="nngp", inputs=data):
    net = nv.MLP(depth=depth, activation=activation, weight_var=WEIGHT_VAR, bias_var=BIAS_VAR)
    return best_time(partial(getattr(net, get), inputs(shape)))


def against_peer(activation, layer, shape, depth, get="nngp", target=3):
    kind = "NTK" if get == "ntk" else "Gram"
    return Case(
        f"{activation} {kind}, {shape[0]} x {shape[1]}, depth {depth}",
        partial(gram_seconds, activation, shape, depth, get),
        "neural-tangents",
        partial(peer_gram_seconds, shape, depth, layer, WEIGHT_VAR, BIAS_VAR, get),
        target,
    )


def plain_seconds(activation, shape, depth):
    """The derived expression through lambdify, on whole matrices."""
    kernel = sympy.lambdify((nv.var1, nv.var2, nv.cov), nv.derive(activation).expr, cse=True)
    x = data(shape)

    def job():
        matrix = BIAS_VAR + WEIGHT_VAR * (x @ x.T) / shape[1]
        for _ in range(depth):
            variances = matrix.diagonal()
            inside = matrix * (1 - 1e-15)  # or the diagonal is NaN
            matrix = BIAS_VAR + WEIGHT_VAR * kernel(variances[:, None], variances, inside)

    return best_time(job)


def against_numpy(activation, shape, depth, target=None):
    return Case(
        f"{activation} Gram, {shape[0]} x {shape[1]}, depth {depth}",
        partial(gram_seconds, activation, shape, depth),
        "lambdify",
        partial(plain_seconds, activation, shape, depth),
        target,
    )


def product_seconds(shape):
    x = data(shape)
    return best_time(lambda: x @ x.T)


def process_seconds(script):
    return best_time(lambda: subprocess.run([sys.executable, "-c", script], check=True), 3)


def peak_bytes():
    """The rise in resident memory during one 6000-row Gram matrix, in a new Linux process."""
    script = """
import pathlib, re, numpy as np, nngpverify as nv
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
net = nv.MLP(depth=10, activation="relu")
x = np.random.default_rng(0).standard_normal((6000, 32))
net.nngp(x[:600])
before = peak()
net.nngp(x)
print(1024 * (peak() - before))
"""
    return float(subprocess.check_output([sys.executable, "-c", script]))


def near_duplicates(shape):
    return data((1, shape[1])) + 1e-7 * data(shape)


def unequal_norms(shape):
    return data(shape) * np.geomspace(1e-4, 1e4, shape[0])[:, None]


def awkward(name, inputs, activation, layer, shape, get):
    peer = against_peer(activation, layer, shape, 3, get)
    ours = partial(gram_seconds, activation, shape, 3, get, inputs)
    return Case(f"{peer.work}, {name}", ours, peer.peer_name, peer.peer, 3)


FIRST_CALL = """
import numpy as np, nngpverify as nv
nv.MLP(depth=3, activation="relu").nngp(np.arange(32.0).reshape(8, 4))
"""
CASES = [
    against_peer("relu", "stax.Relu()", (4000, 32), 10, target=25),
    against_peer("erf", "stax.Erf()", (4000, 32), 10, target=15),
    against_peer("relu", "stax.Relu()", (4000, 32), 10, "ntk", target=15),
    against_peer("gelu", "stax.Gelu()", (2000, 32), 10, target=8),
    against_numpy("x*erf(x)/2 + x/3", (2000, 32), 10, target=8),
    Case(
        "relu Gram, 4000 x 784, depth 3",
        partial(gram_seconds, "relu", (4000, 784), 3),
        "x @ x.T alone",
        partial(product_seconds, (4000, 784)),
        1 / 1.3,
    ),
    Case("peak memory, 6000 rows", peak_bytes, "the result", lambda: 8 * 6000**2, 1 / 1.2, "B"),
    Case(
        "new process, 8-row relu Gram",
        partial(process_seconds, FIRST_CALL),
        "import numpy, scipy.special",
        partial(process_seconds, "import numpy, scipy.special"),
        1 / 2,
    ),
    against_peer("relu", "stax.Relu()", (1000, 3072), 3),
    against_peer("relu", "stax.Relu()", (1000, 8), 200),
    against_peer("sin", "stax.Sin()", (1000, 32), 3),
    against_peer("abs", "stax.Abs()", (1000, 32), 3, "ntk"),
    against_peer("sign", "stax.Sign()", (1000, 32), 3),
    against_peer("gaussian", "stax.Gaussian()", (1000, 32), 3, "ntk"),
    awkward("near duplicates", near_duplicates, "relu", "stax.Relu()", (2000, 784), "ntk"),
    awkward("norms 1e-4 to 1e4", unequal_norms, "erf", "stax.Erf()", (2000, 32), "nngp"),
    against_numpy("relu", (8, 32), 3),
    against_numpy("relu", (50, 32), 3),
    against_numpy("relu", (300, 32), 3, target=1),
    against_numpy("erf", (50, 32), 3),
    against_numpy("erf", (300, 32), 3, target=1),
]
