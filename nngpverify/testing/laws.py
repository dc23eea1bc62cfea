"""The right covariance is not enough: wide outputs are centred, independent and Gaussian."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from nngpverify.model.arrays import Array
from nngpverify.report.data import Section
from nngpverify.verification.claims.phrases import short

_TESTS = 4  # at each row
_GAUSSIAN_RATIO = math.sqrt(2 / math.pi)
_RATIO_PER_DRIFT = 0.1  # a variance of S of d K^2 lowers E|z| / rms by about d/10


def laws(rows: Any, outputs: Array, ours: Array, level: float, drift: float) -> Section:
    """`outputs` and the simulated `ours` are (draws, rows, n_out). The tests share `level`."""
    tail = level / (_TESTS * max(len(rows), 1))
    for index, row in enumerate(rows):
        for fault in _faults(outputs[:, index], ours[:, index], tail, drift):
            return Section("Law", fault.format(f"at row {row}"), "refuted", "statistical")
    return Section("Law", "Their mean, independence and shape fit too.", "verified", "statistical")


def _faults(yours: Array, ours: Array, tail: float, drift: float) -> Iterator[str]:
    sigmas = -special.stdtrit(len(yours) - 1, tail / 2)
    mean, error = _mean(yours)
    if abs(mean) > sigmas * error:
        yield f"The mean {{}} is {short(mean)} +- {short(error, 2)}, and its limit is 0."
    if paired := yours.shape[1] // 2 * 2:
        mean, error = _mean(yours[:, :paired:2] * yours[:, 1:paired:2] / np.mean(yours**2))
        if abs(mean) > sigmas * error:
            yield (
                f"Different outputs {{}} have correlation {short(mean, 2)} +- {short(error, 2)}, "
                "and should have none. Do neurons share a weight, a bias or a random key?"
            )
    samples = np.sort(yours[:, 0]), np.sort(ours[:, 0])  # Kolmogorov and Smirnov's test
    first, second = (np.searchsorted(s, np.concatenate(samples), "right") / len(s) for s in samples)
    largest = math.sqrt(-math.log(tail / 2) / 2 * (1 / len(yours) + 1 / len(ours)))
    if (distance := np.abs(first - second).max()) > largest:
        yield (
            f"The output {{}} has the wrong shape: its distribution function is "
            f"{short(distance, 2)} from that of simulated networks, and chance explains "
            f"{short(largest, 2)}."
        )
    (ratio, error), (expected, own) = _ratio(yours), _ratio(ours)
    room = sigmas * math.hypot(error, own) + _RATIO_PER_DRIFT * drift
    low, high = sorted((expected, _GAUSSIAN_RATIO))
    if not low - room <= ratio <= high + room:
        yield (
            f"The output {{}} has the wrong tails: E|z| / sqrt(E z^2) is {short(ratio)} +- "
            f"{short(error, 2)}, and {short(expected)} in simulated networks of this width. Is "
            "every hidden layer as wide as `width`?"
        )


def _mean(values: Array) -> tuple[float, float]:
    """With its standard error. Only different draws are independent."""
    means = values.mean(axis=1)
    return float(means.mean()), float(means.std(ddof=1)) / math.sqrt(len(means))


def _ratio(values: Array) -> tuple[float, float]:
    """Geary's E|z| / rms tells tails apart like the kurtosis, with far less noise of its own."""
    unit = np.abs(values) / (np.sqrt(np.mean(values**2)) or 1)
    ratio = float(unit.mean())
    return ratio, _mean(unit - ratio * unit**2 / 2)[1]
