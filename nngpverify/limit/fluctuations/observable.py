"""The empirical kernel (1/n) sum_j h(z_j) h(z_j)^T of a vector function h (Trevisan, 4.26)."""

from dataclasses import dataclass

import numpy as np

from nngpverify.limit.fluctuations.maps import MomentMap
from nngpverify.limit.fluctuations.pairs import pack, unpack
from nngpverify.limit.fluctuations.sobol import mean_and_error
from nngpverify.limit.fluctuations.tensor import next_covariances
from nngpverify.model.arrays import Array


@dataclass(frozen=True, eq=False)
class VectorFluctuations:
    """The fields of `Fluctuations`, each with its standard error from randomised QMC."""

    kernel: Array
    kernel_error: Array
    mean_shift: Array
    mean_shift_error: Array
    cov: Array
    cov_error: Array

    @property
    def variance(self) -> Array:
        return np.array(np.einsum("abab->ab", self.cov))

    @property
    def variance_error(self) -> Array:
        return np.array(np.einsum("abab->ab", self.cov_error))


def vector_fluctuations(
    step: MomentMap, shift: Array, covariances: Array, width: int
) -> VectorFluctuations:
    """From B and the replicates of C, in the layer that h acts on."""
    shifts = np.zeros_like(step.means)
    if covariances.any():
        mean = unpack(covariances.mean(axis=0), 0, 1)
        shifts = step.jacobians @ pack(shift) + step.second_orders(mean)
    cov = next_covariances(covariances, step, width)
    shift, shift_error = (unpack(part, 0) for part in mean_and_error(shifts))
    tensors = (unpack(part, 0, 1) for part in mean_and_error(cov))
    return VectorFluctuations(step.mean, step.mean_error, shift, shift_error, *tensors)
