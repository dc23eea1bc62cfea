"""The NNGP of 200 digits of 8 x 8 through three convolutional layers."""

import numpy as np
from sklearn.datasets import load_digits

import nngpverify as nv
from benchmarks.harness import Case, best_time
from benchmarks.peer import peer_seconds

DIGITS = load_digits().images[:200, ..., None] / 16


def ours(top: str, activation: str) -> float:
    block = [nv.layers.Conv(3, weight_var=2.0, bias_var=0.01), activation]
    readout = [getattr(nv.layers, top)(), nv.layers.Dense(2.0, 0.01)]
    net = nv.Sequential([*block * 3, *readout], positions=(8, 8))
    return best_time(lambda: net.nngp(DIGITS))


def neural_tangents(top: str, activation: str) -> float:
    """Under jit, and the better of all at once and its own batches, which bound its memory."""
    # Blank borders change nothing in its time, so it gets random pixels of the same shape.
    script = f"""
        conv = stax.Conv(1, (3, 3), padding="SAME", W_std=2 ** 0.5, b_std=0.1)
        block = [conv, stax.{activation.capitalize()}()]
        kernel = stax.serial(*block * 3, stax.{top}(), stax.Dense(1, W_std=2 ** 0.5, b_std=0.1))[2]
        gram = %s
        x = jnp.asarray(np.random.default_rng(0).random({np.shape(DIGITS)}))
        job = lambda: gram(x, None, "nngp")
    """
    ways = "jax.jit(kernel, static_argnums=2)", "nt.batch(kernel, 10, device_count=-1)"
    return min(peer_seconds(script % way) for way in ways)


def _case(top: str, activation: str) -> Case:
    return Case(
        f"{activation} CNN, 200 digits of 8 x 8, 3 layers, {top}",
        lambda: ours(top, activation),
        "neural-tangents",
        lambda: neural_tangents(top, activation),
        3,
    )


CASES = [_case("Flatten", "relu"), _case("GlobalAvgPool", "relu"), _case("Flatten", "erf")]
