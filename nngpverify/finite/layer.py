"""One layer of a batch of random networks, and the two ways to draw it."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nngpverify.finite.factor import covariance_factor
from nngpverify.finite.normals import normals
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.layers import Dense

BLOCK = 2**16  # numbers handled at a time: they stay in a core's cache


@dataclass
class LayerDraw:
    """Layer `number` (from 1) of several networks. Arrays are (networks, points, ...).

    A point is an input or, in the generalised architecture, one position of an input.
    Only distinct inputs are simulated, so that copies agree to the bit; `rows` repeats them.
    """

    layer: Dense
    number: int
    features: Array  # s(z) of the layer before; for the first layer, x as a batch of one
    rows: slice | np.ndarray
    products: Array | None = None  # S less the bias variance, once it is needed
    root: Array | None = None  # its factor, where all networks share it
    z: Array = field(init=False)

    @property
    def preactivations(self) -> Array:
        """z, as (networks, m, width)."""
        return self.z[:, self.rows]

    @property
    def kernel(self) -> Array:
        """S = Cb + (Cw / n) sum_j s(z_j) s(z_j)^T over the layer before, as (networks, m, m)."""
        kernel = (self.weight_covariance() + self._bias_covariance())[:, self.rows][:, :, self.rows]
        return np.broadcast_to(kernel, (len(self.z), *kernel.shape[1:]))

    def kernel_rows(self, count: int) -> tuple[Array, Array]:
        """The first rows of `kernel` and its diagonal, at a cost that is linear in m."""
        shares = np.broadcast_to(self.layer.offsets(self.z.shape[1]), (self.z.shape[1], 1))
        biases = math.sqrt(self.layer.bias_var) * shares[self.rows]
        with np.errstate(all="ignore"):
            h = self.layer.spread(self.features)[:, self.rows]
            h, gain = np.broadcast_to(h, (len(self.z), *h.shape[1:])), self.layer.weight_var
            rows = gain / h.shape[-1] * (h[:, :count] @ h.mT) + biases[:count] * biases.T
            return rows, self._finite(gain / h.shape[-1] * np.vecdot(h, h) + biases.T**2)

    def weight_covariance(self) -> Array:
        if self.products is None:
            with np.errstate(all="ignore"):
                self.products = self._finite(self.layer.products(self.features))
        return self.products

    def exact_factor(self) -> Array:
        """A factor of the covariance of z's Gaussian part."""
        if self.root is None:
            biases = self._bias_covariance() if self.layer.biases.is_gaussian else 0.0
            self.root = covariance_factor(self.weight_covariance() + biases)
        return self.root

    def draw_exact(self, rng: np.random.Generator, networks: int, width: int) -> None:
        """With Gaussian weights the neurons are iid N(0, S): m normals each, and no matrix."""
        factor = self.exact_factor()
        self.z = factor @ normals(rng, (networks, factor.shape[-1], width))
        if not self.layer.biases.is_gaussian:
            self._add_biases(rng)

    def draw_literal(self, rng: np.random.Generator, networks: int, width: int) -> None:
        """z = W s + b, with a few neurons' weights in memory at a time."""
        with np.errstate(all="ignore"):
            features = self.layer.spread(self.features)
        _, inputs, fan_in = features.shape
        self.z = np.empty((networks, inputs, width))
        sample = normals if self.layer.weights.is_gaussian else self.layer.weights.sample
        step = max(BLOCK // (networks * fan_in), inputs)
        with np.errstate(all="ignore"):
            for start in range(0, width, step):
                part = self.z[:, :, start : start + step]
                weights = sample(rng, (networks, part.shape[-1], fan_in))
                np.matmul(features, weights.mT, out=part)
            self.z *= math.sqrt(self.layer.weight_var / fan_in)
        self._add_biases(rng)
        self._finite(self.z)

    def _add_biases(self, rng: np.random.Generator) -> None:
        if self.layer.bias_var:
            networks, points, width = self.z.shape
            biases = self.layer.biases.sample(rng, (networks, 1, width))
            self.z += math.sqrt(self.layer.bias_var) * self.layer.offsets(points) * biases

    def _bias_covariance(self) -> Array:
        offsets = self.layer.offsets(self.weight_covariance().shape[1])
        return np.asarray(self.layer.bias_var * offsets * offsets.T)

    def _finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise InputError(
                f"A simulated network overflows float64, or its activation gives NaN, at layer "
                f"{self.number}. Scale the inputs down, or lower weight_var or the depth."
            )
        return values


def output_layer(layers: Iterator[LayerDraw]) -> LayerDraw:
    return deque(layers, maxlen=1)[0]
