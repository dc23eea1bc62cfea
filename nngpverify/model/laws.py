"""Laws of weights and biases, standardised to mean 0 and variance 1."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted

_ROOT2, _ROOT3 = math.sqrt(2), math.sqrt(3)


@dataclass(frozen=True)
class Law:
    """The law of w. `k3` and `k4` are its cumulants, and are not finite if it lacks them.

    Hanin's theorem needs `has_all_moments`. A law with no variance cannot be standardised:
    it is centred at its median and keeps its own scale.
    """

    name: str
    k3: float = field(default=0.0, compare=False)
    k4: float = field(default=0.0, compare=False)
    has_all_moments: bool = True
    has_variance: bool = True

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self, _Gaussian)

    @property
    def atoms(self) -> tuple[Array, Array] | None:
        """The values and their probabilities, if they are few."""
        return None

    def characteristic(self, t: Array) -> Any:
        """E exp(i t w), or None where there is no formula for it."""
        if self.atoms is None:
            return None
        values, probabilities = self.atoms
        return np.exp(1j * np.multiply.outer(t, values)) @ probabilities

    def quantile(self, p: Array) -> Any:
        """The inverse of the distribution function."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.name


class _Gaussian(Law):
    def characteristic(self, t: Array) -> Any:
        return np.exp(-np.square(t) / 2)

    def quantile(self, p: Array) -> Any:
        from scipy.special import ndtri

        return ndtri(p)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)


class _Uniform(Law):
    def characteristic(self, t: Array) -> Any:
        return np.sinc(_ROOT3 / math.pi * t)

    def quantile(self, p: Array) -> Any:
        return _ROOT3 * (2 * p - 1)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        values = rng.random(shape)  # with the two passes below, faster than rng.uniform
        values -= 0.5
        values *= 2 * _ROOT3
        return values


class _Rademacher(Law):
    @property
    def atoms(self) -> tuple[Array, Array]:
        return np.array([-1.0, 1.0]), np.array([0.5, 0.5])

    def quantile(self, p: Array) -> Any:
        return np.where(p <= 0.5, -1.0, 1.0)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(_signs(rng, shape), dtype=np.float64)


class _Laplace(Law):
    def characteristic(self, t: Array) -> Any:
        return 1 / (1 + np.square(t) / 2)

    def quantile(self, p: Array) -> Any:
        return np.sign(0.5 - p) * np.log(2 * np.minimum(p, 1 - p)) / _ROOT2

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        values = rng.standard_exponential(shape)  # rng.laplace takes a logarithm for each
        values *= _signs(rng, shape)
        values *= 1 / _ROOT2
        return values


class _Exponential(Law):
    def characteristic(self, t: Array) -> Any:
        return np.exp(-1j * t) / (1 - 1j * t)

    def quantile(self, p: Array) -> Any:
        return -np.log1p(-p) - 1

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        values = rng.standard_exponential(shape)
        values -= 1
        return values


class _TruncatedNormal(Law):
    """A standard normal kept within +-2, as in JAX and Keras, then rescaled."""

    CUT = 2.0
    MASS = math.erf(CUT / _ROOT2)
    # By parts, E z^k = (k - 1) E z^(k-2) - CUT^(k-2) EDGE.
    EDGE = CUT * math.sqrt(2 / math.pi) * math.exp(-(CUT**2) / 2) / MASS
    DEVIATION = math.sqrt(1 - EDGE)
    K4 = (3 * DEVIATION**2 - CUT**2 * EDGE) / DEVIATION**4 - 3

    def characteristic(self, t: Array) -> Any:
        from scipy.special import wofz

        t = np.abs(t) / self.DEVIATION
        tails = np.exp(1j * t * self.CUT - self.CUT**2 / 2) * wofz((t + 1j * self.CUT) / _ROOT2)
        return (np.exp(-(t**2) / 2) - tails.real) / self.MASS

    def quantile(self, p: Array) -> Any:
        return GAUSSIAN.quantile(0.5 + (p - 0.5) * self.MASS) / self.DEVIATION

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        values = rng.standard_normal(math.prod(shape))
        outside = np.flatnonzero(np.abs(values) > self.CUT)
        while outside.size:
            values[outside] = again = rng.standard_normal(outside.size)
            outside = outside[np.abs(again) > self.CUT]
        values *= 1 / self.DEVIATION
        return values.reshape(shape)


def _signs(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """+-1 as int8, from one random bit each."""
    count = math.prod(shape)
    words = rng.integers(2**64, size=-(-count // 64), dtype=np.uint64)
    return (2 * np.unpackbits(words.view(np.uint8), count=count).view(np.int8) - 1).reshape(shape)


GAUSSIAN = _Gaussian("gaussian")
LAWS = {
    law.name: law
    for law in (
        GAUSSIAN,
        _Uniform("uniform", k4=-1.2),
        _Rademacher("rademacher", k4=-2.0),
        _Laplace("laplace", k4=3.0),
        _TruncatedNormal("truncated_normal", k4=_TruncatedNormal.K4),
        _Exponential("exponential", k3=2.0, k4=6.0),
    )
}


def named_law(name: str, role: str) -> Law:
    spelling = name.strip().lower().replace("-", "_").replace(" ", "_")
    if law := LAWS.get("gaussian" if spelling == "normal" else spelling):
        return law
    raise InputError(
        f"Unknown law {quoted(name)} for {role}. Give a scipy.stats distribution, or one of: "
        f"{', '.join(LAWS)}."
    )
