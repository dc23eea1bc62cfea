"""Seconds per random network: against neural-tangents, and against drawing its random numbers."""

from functools import partial

import numpy as np

import nngpverify as nv
from benchmarks.harness import Case, best_time
from benchmarks.peer import peer_seconds
from nngpverify.model.laws import LAWS
from nngpverify.runtime.threads import run_tasks

WIDTH, DEPTH, FEATURES = 512, 3, 32


def ours(inputs: int, draws: int, weights: str = "gaussian") -> float:
    net = nv.MLP(depth=DEPTH, activation="relu", weight_var=2.0, bias_var=0.1, weights=weights)
    x = np.random.default_rng(0).standard_normal((inputs, FEATURES))
    return best_time(lambda: nv.simulate(net, x, width=WIDTH, draws=draws)) / draws


def neural_tangents(draws: int = 32) -> float:
    """The better of a loop and a batch over networks, under jit."""
    script = f"""
        dense = lambda n: stax.Dense(n, W_std=2 ** 0.5, b_std=0.1 ** 0.5)
        layers = [part for _ in range({DEPTH}) for part in (dense({WIDTH}), stax.Relu())]
        init, apply, _ = stax.serial(*layers, dense(1))
        x = jnp.asarray(np.random.default_rng(0).standard_normal((4, {FEATURES})))
        one = lambda key: apply(init(key, x.shape)[1], x)
        keys = jax.random.split(jax.random.PRNGKey(0), {draws})
        many = jax.jit(lambda keys: %s)
        job = lambda: many(keys)
    """
    ways = "jax.vmap(one)(keys)", "jax.lax.map(one, keys)"
    return min(peer_seconds(script % way) for way in ways) / draws


def random_numbers(count: int, law: str = "gaussian") -> float:
    """The time for `count` numbers alone, on the same threads."""

    def fill(seed: int) -> None:
        rng = np.random.Generator(np.random.SFC64(seed))
        for _ in range(16):
            LAWS[law].sample(rng, (2**16,))

    return best_time(lambda: list(run_tasks(fill, range(32)))) * count / 2**25


SHAPE = f"width {WIDTH}, depth {DEPTH}"
FLOOR = "its random numbers alone, from NumPy"
CASES = [
    Case(
        f"One network: 4 inputs, {SHAPE}",
        partial(ours, 4, 10_000),
        "neural-tangents",
        neural_tangents,
        200,
    ),
    Case(
        f"One network: 4 inputs, {SHAPE}",
        partial(ours, 4, 10_000),
        FLOOR,
        partial(random_numbers, 4 * WIDTH * DEPTH),
    ),
    Case(
        f"One network: 100 inputs, {SHAPE}",
        partial(ours, 100, 200),
        FLOOR,
        partial(random_numbers, WIDTH * (FEATURES + 100 * (DEPTH - 1))),
    ),
    Case(
        f"One network, uniform weights: 4 inputs, {SHAPE}",
        partial(ours, 4, 200, "uniform"),
        FLOOR,
        partial(random_numbers, WIDTH * (FEATURES + WIDTH * (DEPTH - 1)), "uniform"),
    ),
]
