"""Rules for the expectation over one neuron's weights and bias.

A rule has positive weights and depends on the laws and the number of features, never on the
inputs. So the kernels that it gives are positive semi-definite, and agree from call to call.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.laws import Law
from nngpverify.model.layers import Dense
from nngpverify.model.ties import restore_ties, tie_points
from nngpverify.series.integrand import Integrand

COPIES = 8  # independent randomisations: their spread measures the error
MOST_ATOMS = 2**18
_POINTS = 2**14  # in a copy, before each is joined by its mirror image
# A rank-1 lattice. Each component minimises the worst error in the Korobov space of smoothness 2,
# with weights 0.6, given those before it (Sloan and Reztsov's construction).
_LATTICE_SIZE, _LATTICE = 16381, (1, 5001, 13352, 9629)
_SOBOL_DIMENSIONS = 21201  # SciPy's limit; past it, the points are pseudo-random
_CHUNK = 2048
_EDGE = 2.0**-53

Nodes = tuple[Array, Array]  # points as rows, and their weights


@dataclass(frozen=True)
class Cubature:
    layer: Dense
    features: int

    @cached_property
    def _groups(self) -> list[tuple[Law, slice]]:
        """The columns of a point: a neuron's weights, then its bias."""
        weights = self.features if self.layer.weight_var else 0
        groups = [(self.layer.weights, slice(0, weights))] if weights else []
        if self.layer.bias_var:
            groups.append((self.layer.biases, slice(weights, weights + 1)))
        return groups

    @cached_property
    def _laws(self) -> list[Law]:
        return [law for law, part in self._groups for _ in range(part.start, part.stop)]

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """How many outcomes the discrete columns have together, and how many columns are left."""
        outcomes, continuous = 1, 0
        for law, part in self._groups:
            if law.atoms is None:
                continuous += part.stop - part.start
            else:
                outcomes *= len(law.atoms[0]) ** min(part.stop - part.start, 64)
        return outcomes, continuous

    @property
    def method(self) -> str:
        outcomes, continuous = self._sizes
        if not continuous:
            return "enumeration" if outcomes <= MOST_ATOMS else "sobol"
        fits = continuous <= len(_LATTICE) and outcomes <= (256 if continuous == 1 else 4)
        return "lattice" if fits else "sobol"

    @property
    def copies(self) -> int:
        return 1 if self.method == "enumeration" else COPIES

    def nodes(self, copy: int) -> Iterator[Nodes]:
        """One copy of the rule, a chunk at a time. Its weights add up to 1."""
        if self.method == "sobol":
            yield from self._sobol(np.random.default_rng(copy))
            return
        points, weights = self._product(copy)
        for start in range(0, len(points), _CHUNK):
            yield points[start : start + _CHUNK], weights[start : start + _CHUNK]

    def preactivations(self, x: Array, points: Array, s: Activation | None = None) -> Array:
        """z^1 as (inputs, points). What rounding moves off 0 or off a kink of s is put back."""
        layer = self.layer
        if layer.weight_var:
            z: Array = x @ points[:, : self.features].T
            z *= math.sqrt(layer.weight_var / self.features)
        else:
            z = np.zeros((len(x), len(points)))
        if layer.bias_var:
            z += math.sqrt(layer.bias_var) * points[:, -1]
        restore_ties(z, layer, x, s)
        return z

    @lru_cache(maxsize=COPIES)  # noqa: B019 - SciPy's quantiles can take seconds
    def _product(self, copy: int) -> Nodes:
        """Every outcome of the discrete columns, each with its own lattice over the others."""
        (outcomes, continuous), rng = self._sizes, np.random.default_rng(copy)
        size = (1, max(_POINTS // outcomes, 128), _LATTICE_SIZE)[min(continuous, 2)]
        steps = np.outer(np.arange(size), _LATTICE[:continuous]) % size / size
        t = (steps + rng.random((outcomes, 1, continuous))) % 1
        t = np.concatenate([t, 1 - t], axis=1) if continuous else t
        points = np.empty((*t.shape[:2], len(self._laws)))
        weights = np.ones(t.shape[:2])
        outcome, coordinates = np.arange(outcomes)[:, None], iter(np.moveaxis(t, 2, 0))
        for column, law in enumerate(self._laws):
            if (atoms := law.atoms) is None:
                points[..., column], share = periodised(law, next(coordinates))
            else:
                outcome, digit = np.divmod(outcome, len(atoms[0]))
                points[..., column], share = atoms[0][digit], atoms[1][digit]
            weights *= share
        return points.reshape(weights.size, -1), weights.ravel() / weights.sum()

    def _sobol(self, rng: np.random.Generator) -> Iterator[Nodes]:
        from scipy.stats import qmc

        columns = len(self._laws)
        engine = qmc.Sobol(columns, seed=rng) if columns <= _SOBOL_DIMENSIONS else None
        size = min(_CHUNK // 2, 2 ** max(20 - columns.bit_length(), 0))
        # Each column visits each of _POINTS strata once. SciPy's quantiles can be slow, so the
        # columns share one random value for each stratum.
        lower = (np.arange(_POINTS // 2) + rng.random(_POINTS // 2)) / _POINTS
        shares = np.concatenate([lower, 1 - lower[::-1]])
        tables = [(law.quantile(shares), part) for law, part in self._groups]
        for _ in range(_POINTS // size):
            t = rng.random((size, columns)) if engine is None else engine.random(size)
            strata = (t * _POINTS).astype(np.intp)
            strata = np.concatenate([strata, _POINTS - 1 - strata])
            points = np.hstack([table.take(strata[:, part]) for table, part in tables])
            yield points, np.full(2 * size, 0.5 / _POINTS)


def at_points(f: Integrand, z: Array) -> Array:
    """f where single points carry mass, so that its value at a kink counts.

    s has its own value there. s' has none, and takes the smallest between its one-sided values.
    """
    values = f(z)
    for point in tie_points(f.activation):
        if not (tied := z == point).any():
            continue
        if f.order == 0:
            values[tied] = f.activation(np.array([point]))[0]
        elif point in f.activation.kinks:
            sides = f(point + max(1e-15 * abs(point), 1e-30) * np.array([-1.0, 1.0]))
            values[tied] = np.clip(0.0, sides.min(), sides.max())
    return values


def periodised(law: Law, t: Array) -> Nodes:
    """Values and weights for t uniform on (0, 1), through p(t) with p' = 2 sin^2(pi t).

    p' vanishes at both ends, which makes the integrand periodic and tames the law's tails: a
    lattice then converges like a high power of its size.
    """
    p = t - np.sin(2 * np.pi * t) / (2 * np.pi)
    return law.quantile(np.clip(p, _EDGE, 1 - _EDGE)), 2 * np.sin(np.pi * t) ** 2
