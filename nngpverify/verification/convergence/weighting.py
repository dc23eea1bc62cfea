"""Control variates as weights on the draws, so that their mixture is still a probability law."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nngpverify.model.arrays import Array

_DRAWS_PER_CONTROL = 10
_CONSTANT = 1e-4  # a combination of controls that varies less than this is rounding
_SIGNIFICANT = 6.0
_NEWTON_STEPS = 30


@dataclass(frozen=True, eq=False)
class Weighting:
    """`rejected` says that the draws contradict the controls' means, so none were used."""

    weights: Array
    basis: Array  # orthonormal columns that span the constant and the controls
    rejected: bool = False

    def error(self, influence: Array) -> Array:
        """The standard error of `weights @ influence`, from what the controls leave of it."""
        residuals = influence - self.basis @ (self.basis.T @ influence)
        return np.asarray(np.sqrt(self._shares @ np.square(residuals)))

    @cached_property
    def _shares(self) -> Array:
        """A draw pulls the fit towards itself, which its leverage undoes."""
        leverage = np.minimum(np.square(self.basis).sum(axis=1), 0.99)
        return np.asarray(np.square(self.weights / (1 - leverage)))


def weighting(controls: Array) -> Weighting:
    """The weights nearest to equal, in entropy, under which every column has its mean of 0.

    Columns are of order 1, with the most useful first.
    """
    count = len(controls)
    controls = controls[:, : count // _DRAWS_PER_CONTROL]
    equal, constant = np.full(count, 1 / count), np.full((count, 1), count**-0.5)
    if not np.isfinite(controls).all():
        return Weighting(equal, constant, rejected=True)
    basis, sizes, axes = np.linalg.svd(controls - controls.mean(axis=0), full_matrices=False)
    kept = sizes > _CONSTANT * count**0.5
    standard = controls @ axes[kept].T * (count**0.5 / sizes[kept])
    if np.linalg.norm(standard.mean(axis=0)) * count**0.5 < kept.sum() ** 0.5 + _SIGNIFICANT:
        weights, tilt = equal, np.zeros(standard.shape[1])
        for _ in range(_NEWTON_STEPS):
            mean = weights @ standard
            if np.linalg.norm(mean) < 1e-11:
                return Weighting(weights, np.hstack([constant, basis[:, kept]]))
            spread = (standard.T * weights) @ standard - np.outer(mean, mean)
            tilt -= np.linalg.lstsq(spread, mean)[0]
            exponents = standard @ tilt
            weights = np.exp(exponents - exponents.max())
            weights /= weights.sum()
    return Weighting(equal, constant, rejected=True)
