"""Square roots of covariance matrices that may be singular."""

from contextlib import suppress

import numpy as np

from nngpverify.model.arrays import Array

# Below this pivot, Cholesky cannot tell a small variance from the rounding of a zero one.
_SMALL_PIVOT = 1e-4


def covariance_factor(covariance: Array) -> Array:
    """F with F F^T = S, for a stack of matrices S.

    Directions in which S vanishes, up to rounding, get no noise at all. Rounding is judged on
    the correlations, so a row far smaller than the others keeps its own variance.
    """
    size = covariance.shape[-1]
    deviation = np.sqrt(covariance.diagonal(0, -2, -1).clip(min=0))  # a 0 may round below
    divisor = np.where(deviation > 0, deviation, 1.0)
    correlation = covariance / divisor[..., :, None] / divisor[..., None, :]
    np.einsum("...aa->...a", correlation)[...] = 1.0  # zero rows too: `deviation` silences them
    with suppress(np.linalg.LinAlgError):
        factor = np.linalg.cholesky(correlation)
        if factor.diagonal(0, -2, -1).min() > _SMALL_PIVOT:
            return np.asarray(deviation[..., None] * factor)
    values, vectors = np.linalg.eigh(correlation)
    values[values < 4 * (size + 4) * np.finfo(float).eps * values[..., -1:]] = 0.0
    return np.asarray(deviation[..., None] * vectors * np.sqrt(values)[..., None, :])
