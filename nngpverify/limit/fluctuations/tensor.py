"""The full covariance of S through the layers: C' = Cw^2 V / n + J C J^T (Trevisan, 4.28)."""

from collections.abc import Iterable, Iterator

import numpy as np

from nngpverify.limit.fluctuations.maps import ElementwiseMap, FirstLayerMap, MomentMap
from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.model.arrays import Array
from nngpverify.model.layers import Dense


def layer_maps(
    layers: tuple[Dense, ...], x: Array, kernels: Iterable[Array], sobol: Sobol
) -> Iterator[ElementwiseMap]:
    """The map of each hidden layer, at its limiting kernel."""
    for number, (layer, kernel) in enumerate(zip(layers[1:], kernels, strict=False)):
        assert layer.activation is not None
        if number or layers[0].is_gaussian:
            yield ElementwiseMap(layer.activation, kernel, sobol.stream(number))
        else:
            yield FirstLayerMap(layer.activation, layers[0], x)


def next_covariances(before: Array, step: MomentMap, width: int) -> Array:
    """V / n + DM C DM^T, packed and for each replicate."""
    covariances = step.covariances / width
    if before.any():
        covariances = covariances + step.jacobians @ before @ step.jacobians.mT
    return covariances


def exact_entries(tensor: Array, abab: Array, aaab: Array, aabb: Array) -> Array:
    """Put these values in every entry of `tensor` that involves at most two inputs."""
    a, b = np.indices(abab.shape)
    tensor[a, a, a, b] = tensor[a, a, b, a] = tensor[a, b, a, a] = tensor[b, a, a, a] = aaab
    tensor[a, a, b, b] = (aabb + aabb.T) / 2
    tensor[a, b, a, b] = tensor[a, b, b, a] = abab
    return tensor
