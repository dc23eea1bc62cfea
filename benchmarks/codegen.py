"""Generated NumPy code beside the formula as it is usually typed, on a million points."""

from functools import partial

import numpy as np

import nngpverify as nv
from benchmarks.harness import Case, best_time


def naive_relu(var1, var2, cov):
    scale = np.sqrt(var1 * var2)
    theta = np.arccos(np.clip(cov / scale, -1, 1))
    return scale * (np.sin(theta) + (np.pi - theta) * np.cos(theta)) / (2 * np.pi)


def naive_step(var1, var2, cov):
    return (np.pi - np.arccos(np.clip(cov / np.sqrt(var1 * var2), -1, 1))) / (2 * np.pi)


def naive_erf(var1, var2, cov):
    return 2 / np.pi * np.arcsin(2 * cov / np.sqrt((1 + 2 * var1) * (1 + 2 * var2)))


def naive_gelu(var1, var2, cov):
    both = (1 + var1) * (1 + var2)
    root = np.sqrt(both - cov**2)
    algebraic = (cov**2 + var1 * var2 * root**2) / (both * root)
    return cov / 4 + (algebraic + cov * np.arctan(cov / root)) / (2 * np.pi)


def seconds(function):
    rng = np.random.default_rng(0)
    var1, var2 = rng.uniform(0.1, 4, (2, 10**6))
    cov = rng.uniform(-1, 1, 10**6) * np.sqrt(var1 * var2)
    return best_time(lambda: function(var1, var2, cov))


def generated_seconds(activation):
    module = {}
    exec(nv.derive(activation).source("numpy"), module)
    return seconds(module["kernel"])


NAIVE = {"relu": naive_relu, "step": naive_step, "erf": naive_erf, "gelu": naive_gelu}
CASES = [
    Case(
        f"generated NumPy {name}, 10^6 points",
        partial(generated_seconds, name),
        "the naive formula",
        partial(seconds, naive),
        1 / 2,
    )
    for name, naive in NAIVE.items()
]
