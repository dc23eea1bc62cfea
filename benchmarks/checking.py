"""`check` and the three assertions, each beside the test that one would write by hand.

The hand-written tests do less: they prove nothing, explain nothing, and miss small errors.
"""

import itertools
import math
from functools import partial

import numpy as np
from scipy import integrate

import nngpverify as nv
from benchmarks.harness import Case, best_time
from nngpverify.model.arrays import Array
from nngpverify.testing import assert_gram, assert_kernel, assert_wide_limit

FORMULA = "sqrt(var1*var2)*(sin(theta) + (pi - theta)*cos(theta))/(2*pi)"
NET = nv.MLP(depth=2, activation="relu", weight_var=2.0, bias_var=0.1)
X = np.random.default_rng(0).normal(size=(4, 3))
VARIANCES, CORRELATIONS = [(1, 1), (1, 4), (0.01, 30), (50, 50)], [-0.9, -0.5, 0, 0.5, 0.9]
POINTS = [(a, b, r * math.sqrt(a * b)) for (a, b), r in itertools.product(VARIANCES, CORRELATIONS)]


def relu(var1: Array, var2: Array, cov: Array) -> Array:
    scale = np.sqrt(var1) * np.sqrt(var2)
    theta = np.arccos(np.clip(cov / np.where(scale > 0, scale, 1), -1, 1))
    return np.asarray(scale * (np.sin(theta) + (np.pi - theta) * np.cos(theta)) / (2 * np.pi))


def gram(x: Array) -> Array:
    k = 0.1 + 2 * x @ x.T / x.shape[1]
    for _ in range(2):
        k = 0.1 + 2 * relu(k.diagonal()[:, None], k.diagonal(), k)
    return k


def draw(x: Array, width: int, seed: int, n_out: int = 16) -> Array:
    rng = np.random.default_rng(seed)
    for size in (width, width, n_out):
        weights = rng.standard_normal((x.shape[1], size)) * math.sqrt(2 / x.shape[1])
        z = x @ weights + math.sqrt(0.1) * rng.standard_normal(size)
        x = np.maximum(z, 0)
    return z


def by_dblquad() -> None:
    def integrand(v: float, u: float, rho: float) -> float:
        return u * v * math.exp((2 * rho * u * v - u * u - v * v) / (2 - 2 * rho**2))

    for var1, var2, cov in POINTS:
        rho = cov / (scale := math.sqrt(var1 * var2))
        area = integrate.dblquad(integrand, 0, math.inf, 0, math.inf, args=(rho,))[0]
        expected = scale * area / (2 * math.pi * math.sqrt(1 - rho**2))
        assert abs(relu(*np.array([var1, var2, cov])) - expected) < 1e-7 * scale


def kernel_by_sampling() -> None:
    first, second = np.random.default_rng(0).standard_normal((2, 10**6))
    for var1, var2, cov in POINTS:
        rho = cov / (scale := math.sqrt(var1 * var2))
        products = np.maximum(first, 0) * np.maximum(rho * first + (1 - rho**2) ** 0.5 * second, 0)
        assert abs(relu(*np.array([var1, var2, cov])) / scale - products.mean()) < 1e-2


def networks_by_sampling(draws: int, tolerance: float) -> None:
    outputs = np.hstack([draw(X, 128, seed) for seed in range(draws)])
    sd = np.sqrt(gram(X).diagonal())
    assert (
        abs(outputs @ outputs.T / outputs.shape[1] - gram(X)) < tolerance * np.outer(sd, sd)
    ).all()


CASES = [
    Case(
        "prove the ReLU formula",
        partial(best_time, lambda: nv.check("relu", FORMULA)),
        "dblquad at 20 points, to 1e-7",
        partial(best_time, by_dblquad),
    ),
    Case(
        "refute and explain twice the ReLU formula",
        partial(best_time, lambda: nv.check("relu", f"2*{FORMULA}")),
        "dblquad at 20 points, to 1e-7",
        partial(best_time, by_dblquad),
    ),
    Case(
        "check ReLU code at 33,000 points, to 1e-11",
        partial(best_time, lambda: nv.check("relu", relu)),
        "dblquad at 20 points, to 1e-7",
        partial(best_time, by_dblquad),
    ),
    Case(
        "assert_kernel, the same code",
        partial(best_time, lambda: assert_kernel("relu", relu)),
        "Monte Carlo at 20 points, to 1e-2",
        partial(best_time, kernel_by_sampling),
    ),
    Case(
        "assert_gram, depth 2, to 3e-11",
        partial(best_time, lambda: assert_gram(NET, gram, x=X)),
        "6,000 sampled networks, to 3e-2",
        partial(best_time, partial(networks_by_sampling, 6000, 0.03)),
    ),
    Case(
        "assert_wide_limit, 600 networks of width 128",
        partial(best_time, lambda: assert_wide_limit(NET, X, draw)),
        "their sample covariance, with a guessed tolerance",
        partial(best_time, partial(networks_by_sampling, 600, 0.1)),
    ),
]
