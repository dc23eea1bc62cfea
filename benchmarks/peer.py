"""Time neural-tangents 0.6.5, which needs an old JAX and so an environment of its own."""

import os
import subprocess
import textwrap
from pathlib import Path

_PREAMBLE = """
import sys, types
sys.modules["neural_tangents.experimental"] = types.ModuleType("experimental")
import jax
jax.config.update("jax_enable_x64", True)
import jax.numpy as jnp
import numpy as np
import neural_tangents as nt
from neural_tangents import stax
from benchmarks.harness import best_time
"""


def run_peer(script: str) -> str:
    """What `script` prints in the peer's Python, with jax, jnp, np, nt and stax imported."""
    python = os.environ.get("NNGPVERIFY_PEER_PYTHON")
    if not python:
        raise SystemExit("Set NNGPVERIFY_PEER_PYTHON: docs/benchmarks.md says how.")
    finished = subprocess.run(
        [python, "-W", "ignore::UserWarning", "-c", _PREAMBLE + textwrap.dedent(script)],
        cwd=Path(__file__).parent.parent,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return finished.stdout


def peer_seconds(script: str) -> float:
    """The warm time of `job()`, which `script` defines."""
    timing = "\nprint(best_time(lambda: jax.block_until_ready(job())))"
    return float(run_peer(textwrap.dedent(script) + timing))


def peer_gram_seconds(
    shape: tuple[int, int], depth: int, layer: str, weight_var: float, bias_var: float, get: str
) -> float:
    """One Gram matrix under jit. `layer` is the peer's spelling, such as 'stax.Relu()'."""
    return peer_seconds(f"""
        dense = lambda: stax.Dense(1, W_std={weight_var} ** 0.5, b_std={bias_var} ** 0.5)
        layers = [part for _ in range({depth}) for part in (dense(), {layer})]
        kernel = stax.serial(*layers, dense())[2]
        gram = jax.jit(lambda x: kernel(x, None, {get!r}))
        x = jnp.asarray(np.random.default_rng(0).standard_normal({shape}))
        job = lambda: gram(x)
    """)
