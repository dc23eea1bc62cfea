"""Finite-width results beside plain NumPy Monte Carlo, which is given a stated error to reach.

Monte Carlo's time is that of a pilot run, scaled by the square of its error over the one wanted.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

import nngpverify as nv
from benchmarks.harness import Case, best_time

DEPTH, WIDTH = 3, 256
RELU = nv.MLP(depth=DEPTH, activation="relu", weight_var=2.0)
rng = np.random.default_rng(0)


def rows(count: int, features: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((count, features))


def timed(job: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def last_layer(x: np.ndarray, width: int) -> np.ndarray:
    """The features of one ReLU network, scaled so that S is their Gram matrix."""
    h = x * (2 / x.shape[1]) ** 0.5
    for _ in range(DEPTH):
        h = np.maximum(h @ rng.standard_normal((h.shape[1], width)), 0) * (2 / width) ** 0.5
    return h


def entries(count: int, name: str) -> float:
    x = rows(count, 32)
    return best_time(lambda: getattr(nv.fluctuations(RELU, x, width=WIDTH), name), warm=count < 99)


def sampled_entries(count: int) -> float:
    """A variance to 1% takes 2 / 0.01^2 draws of S."""
    x = rows(count, 32)

    def one() -> None:
        h = last_layer(x, WIDTH)
        np.square(h @ h.T)

    return 20_000 * best_time(one, budget=0.5)


def distance(width: int) -> float:
    """To 1%, or better."""
    job = partial(nv.convergence, RELU, [[1.0]], [width], draws=1000)
    (found,) = job().lower
    assert found.error < 0.01 * found.value
    return best_time(job)


def sampled_distance(width: int, draws: int = 2000) -> float:
    """Sorted outputs against normal quantiles, until their noise floor is a third of W_2.

    On one input a layer needs no weight matrix, and this draws none.
    """

    def outputs() -> np.ndarray:
        variance = np.full(draws, 2.0)
        for _ in range(DEPTH):
            variance *= 2 * np.square(np.maximum(rng.standard_normal((draws, width)), 0)).mean(1)
        return np.sort(np.sqrt(variance) * rng.standard_normal(draws))

    quantiles = 2**0.5 * ndtri((np.arange(draws) + 0.5) / draws)
    floor = np.square(np.sort(2**0.5 * rng.standard_normal((50, draws))) - quantiles).mean() ** 0.5
    return timed(outputs)[1] * (3 * floor / nv.fluctuations(RELU, [[1.0]], width=width).w2) ** 2


def shallow(law: str) -> nv.MLP:
    return nv.MLP(depth=1, activation="relu", weight_var=2.0, weights=law)


def first_layer(law: str, count: int, features: int) -> float:
    return best_time(partial(shallow(law).nngp, rows(count, features)), warm=count < 99)


def sampled_first_layer(law: str, count: int, features: int, neurons: int = 4096) -> float:
    """Until four standard errors equal our reported error, but no less than 1e-6."""
    x, net = rows(count, features), shallow(law)
    sample = partial(net.layers[0].weights.sample, rng, (features, neurons))

    def kernel() -> np.ndarray:
        h = np.maximum(x @ sample() * (2 / features) ** 0.5, 0)
        return 2 / neurons * (h @ h.T)

    noise = np.std([kernel()[:4, :4] for _ in range(8)], axis=0).mean()
    wanted = max(net.nngp_estimate(x[:4]).error.mean(), 1e-6)
    return best_time(kernel, budget=0.5) * (4 * noise / wanted) ** 2


def edge_by_hand() -> float:
    """For tanh alone, with its derivative typed in and no check of the rule."""
    z, weights = np.polynomial.hermite_e.hermegauss(200)

    def bias_var(k: float) -> float:
        s = np.tanh(k**0.5 * z)
        return k - (weights @ s**2) / (weights @ (1 - s**2) ** 2)

    return brentq(lambda k: bias_var(k) - 0.05, 1e-3, 10, xtol=1e-14)


def edge() -> float:
    job = partial(nv.criticality, "tanh", bias_var=0.05)
    assert abs(job().fixed_point - edge_by_hand()) < 1e-9
    return best_time(job)


CASES = [
    *(
        Case(
            f"fluctuations: {name} on {count:,} inputs, ReLU, depth {DEPTH}",
            partial(entries, count, name),
            f"NumPy networks of width {WIDTH}, to 1% (extrapolated)",
            partial(sampled_entries, count),
            target,
        )
        for count, name, target in ((4, "variance", 100), (2000, "variance", 30), (32, "cov", 3))
    ),
    *(
        Case(
            f"convergence: W_2 to 1% at width {width:,}, ReLU, depth {DEPTH}",
            partial(distance, width),
            "sorted NumPy outputs, to a noise floor of 33% (extrapolated)",
            partial(sampled_distance, width),
            target,
        )
        for width, target in ((256, 3), (4096, 300))
    ),
    *(
        Case(
            f"nngp: {law} first layer, {count:,} x {features}",
            partial(first_layer, law, count, features),
            "NumPy Monte Carlo at equal error (extrapolated)",
            partial(sampled_first_layer, law, count, features),
            target,
        )
        for law, count, features, target in (
            ("uniform", 4, 3, 100),
            ("rademacher", 300, 10, 100),
            ("uniform", 300, 20, 3),
            ("uniform", 1000, 784, 100),
        )
    ),
    Case(
        "criticality: tanh's edge of chaos, searched over 14 decades",
        edge,
        "one root by Gauss-Hermite and brentq",
        partial(best_time, edge_by_hand),
    ),
]
