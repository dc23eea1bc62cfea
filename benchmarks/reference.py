"""High-precision references against a two-dimensional `mpmath.quad`."""

import itertools
import time
from fractions import Fraction

import mpmath

import nngpverify as nv
from benchmarks.harness import Case, best_time

DIGITS = 30


def ours() -> float:
    # Inner integrals are cached by point, so each run takes a new one beside (1, 1, 1/2).
    covs = (Fraction(1, 2) + Fraction(k, 2**30) for k in itertools.count())
    return best_time(lambda: nv.reference("tanh", 1, 1, next(covs), DIGITS))


def nested_quad() -> float:
    with mpmath.workdps(DIGITS):
        across, line = mpmath.sqrt(3) / 2, [-mpmath.inf, 0, mpmath.inf]

        def integrand(u: mpmath.mpf, z: mpmath.mpf) -> mpmath.mpf:
            return (
                mpmath.tanh(u) * mpmath.tanh(u / 2 + across * z) * mpmath.exp(-(u * u + z * z) / 2)
            )

        start = time.perf_counter()
        value = mpmath.quad(integrand, line, line) / (2 * mpmath.pi)
        seconds = time.perf_counter() - start
        assert (
            abs(value - nv.reference("tanh", 1, 1, "1/2", DIGITS).value) < 1e-9
        )  # the same integral
    return seconds


CASES = [
    Case("tanh at (1, 1, 1/2) to 30 digits", ours, "2-D mpmath.quad", nested_quad, 30),
]
