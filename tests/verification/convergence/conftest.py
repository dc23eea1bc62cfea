from functools import cache

import numpy as np
import pytest
from scipy import special, stats


@cache
def exact_relu_distance(depth, width, p=2):
    """W_p for ReLU with Cw = 2, Cb = 0 and K = 1, with no sampling.

    Each layer multiplies S by 2/n times a chi-square on Binomial(n, 1/2) degrees of freedom.
    """
    logs = np.linspace(-16, 16, 401) * (5 / width) ** 0.5
    active = np.arange(1, width + 1)[:, None]
    density = stats.chi2.pdf(width / 2 * np.exp(logs), active) * np.exp(logs)
    one = stats.binom.pmf(active.ravel(), width, 0.5) @ density
    law = np.ones(1)
    for _ in range(depth):
        law = np.convolve(law, one / one.sum())
    deviations = np.exp(np.linspace(logs[0], logs[-1], len(law)) * depth / 2)
    z = (np.arange(500) + 0.5) * 0.02
    t = z.copy()
    for _ in range(30):  # Newton's method on the logarithm of the tail
        u = t[:, None] / deviations
        tail, slope = special.ndtr(-u) @ law, stats.norm.pdf(u) @ (law / deviations)
        t += np.log(tail / special.ndtr(-z)) * tail / slope
    return (0.04 * stats.norm.pdf(z) @ np.abs(t - z) ** p) ** (1 / p)


@pytest.fixture
def exact():
    return exact_relu_distance
