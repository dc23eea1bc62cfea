"""What holds at every width in a generalised network, given the layer before:

    E[S' | S] = Cb o o^T + (Cw / B) sum_b P_b T(S) P_b^T

It is tested on averages over the positions. Their variance would need four-point expectations,
so Minkowski's and Hoelder's inequalities bound it by the same maps applied to (E s^4)^(1/4).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.limit.generalised import blocks
from nngpverify.limit.generalised.products import Products
from nngpverify.limit.generalised.vector import vector_kernel
from nngpverify.model.architecture import Architecture, Layer
from nngpverify.model.arrays import Array
from nngpverify.model.maps import Maps
from nngpverify.model.vector import VectorActivation


@dataclass(frozen=True)
class Residuals:
    """A statistic of simulated networks, held against the theory of `net`.

    Its first three arrays are (networks, hidden layer, average, m, m), in units of the weights'
    share of sqrt(S_aa S_bb): S' - E[S' | S], a bound on its deviation for one neuron, and the
    whole of sqrt(S_aa S_bb). The averages are over equal positions, and over the pairs of
    positions that the output depends on. The last is the output's S.
    """

    net: Architecture
    seed: int
    replicate: int

    def __call__(self, draws: Iterator[LayerDraw]) -> tuple[Array, ...]:
        complete = blocks.all_pairs(self.net.layers, at_output=True)
        found, before = [], None
        for layer, draw, need in zip(self.net.layers, draws, complete, strict=True):
            kernel = draw.kernel
            block = blocks.from_inputs(kernel, layer.positions, need)
            if before is not None:
                with np.errstate(all="ignore"):
                    found.append(self._compared(layer, before, block))
            before = block
        stacked = [np.stack(parts, axis=1) for parts in zip(*found, strict=True)]
        return *stacked, kernel

    def _compared(self, layer: Layer, before: Array, after: Array) -> list[Array]:
        variances, s = blocks.variances(before), layer.activation
        was, need = before.shape[1] > 1, after.shape[1] > 1
        first, second = (self._kernel(h) for h in (s, _squared(s)))
        norm = Products(second, variances, was, False).diagonal[..., None] ** 0.25
        bound = blocks.next_block(_absolute(layer), blocks.mean_products(norm, norm, was), need)
        products = Products(first, variances, was, jit=before.size > 2000)(before)
        mean = blocks.next_block(layer, products, need)

        whole = blocks.variances(mean).mean(axis=0)
        weights = np.maximum(whole - layer.bias_var * np.square(layer.offset).mean(), 1e-6 * whole)
        unit, scale = (
            np.sqrt(v[:, None, :, None]) * np.sqrt(v[:, None, None]) for v in (weights, whole)
        )
        parts = _averages(after - mean), _averages(bound), scale.repeat(2, axis=1)
        return [part / np.where(unit > 0, unit, 1.0) for part in parts]

    def _kernel(self, s: Any) -> Any:
        is_vector = isinstance(s, VectorActivation)
        return vector_kernel(s, self.seed, self.replicate) if is_vector else s


def _averages(block: Array) -> Array:
    means = (part.mean(axis=(0, 1)) for part in (blocks.position_diagonal(block), block))
    return np.stack(list(means), axis=1)


@lru_cache(maxsize=64)
def _absolute(layer: Layer) -> Layer:
    steps = (Maps(abs(s.stack), s.count) if s.is_signed else s for s in layer.steps)
    return replace(layer, steps=tuple(steps), bias_var=0.0)


@lru_cache(maxsize=64)
def _squared(s: Any) -> Any:
    if isinstance(s, VectorActivation):
        return VectorActivation(partial(_square, s), s.pieces)
    return s.power(2)


def _square(h: VectorActivation, z: Array) -> Array:
    return np.square(h(z))
