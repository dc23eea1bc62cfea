"""Control variates as weights on the draws, so that their mixture is still a probability law."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nngpverify.model.arrays import Array

_DRAWS_PER_CONTROL = 10
_CONSTANT = 1e-4  # a combination of controls that varies less than this is rounding
_SIGNIFICANT = 6.0
_MOST_LEVERAGE = 0.9  # past it, a fit rests on one draw and cannot tell its own error
_NEWTON_STEPS = 30


@dataclass(frozen=True, eq=False)
class Weighting:
    """`rejected` says that the draws contradict the controls' means, so none were used."""

    weights: Array
    basis: Array  # orthonormal columns that span the constant and the controls
    rejected: bool = False

    def error(self, influence: Array, extra: float = 0.0) -> Array:
        """The standard error of `weights @ influence`, from what the controls leave of it.

        `extra` adds that multiple of the largest single draw's part, for draws yet to be seen.
        """
        residuals = influence - self.basis @ (self.basis.T @ influence)
        parts = np.square(residuals.T) * self._shares
        return np.asarray(np.sqrt(parts.sum(axis=-1) + extra**2 * parts.max(axis=-1)))

    @cached_property
    def _shares(self) -> Array:
        """A draw pulls the fit towards itself, which its leverage undoes."""
        leverage = np.square(self.basis).sum(axis=1)
        return np.asarray(np.square(self.weights / (1 - leverage)))


def weighting(linear: Array, further: Array) -> Weighting:
    """Weights for all the controls, or else for the linear ones, or else equal weights.

    Columns are of order 1, with the most useful first. The further ones have heavier tails, so a
    narrow network may need more draws for them than there are.
    """
    count = len(linear)
    for controls in np.hstack([linear, further]), linear:
        if (found := _tilted(controls[:, : count // _DRAWS_PER_CONTROL])) is not None:
            return found
    return Weighting(np.full(count, 1 / count), np.full((count, 1), count**-0.5), rejected=True)


def _tilted(controls: Array) -> Weighting | None:
    """The weights nearest to equal, in entropy, under which every column has its mean of 0."""
    if not np.isfinite(controls).all():
        return None
    count, root = len(controls), len(controls) ** 0.5
    basis, sizes, axes = np.linalg.svd(controls - controls.mean(axis=0), full_matrices=False)
    scores = axes @ controls.mean(axis=0) * root / np.maximum(sizes / root, _CONSTANT)
    kept = sizes / root > _CONSTANT
    basis = np.hstack([np.full((count, 1), 1 / root), basis[:, kept]])
    if np.linalg.norm(scores) > len(scores) ** 0.5 + _SIGNIFICANT:
        return None
    if np.square(basis).sum(axis=1).max() > _MOST_LEVERAGE:
        return None
    standard = controls @ axes[kept].T * (root / sizes[kept])
    weights, tilt = np.full(count, 1 / count), np.zeros(standard.shape[1])
    for _ in range(_NEWTON_STEPS):
        mean = weights @ standard
        if np.linalg.norm(mean) < 1e-11:
            return Weighting(weights, basis)
        tilt -= np.linalg.lstsq((standard.T * weights) @ standard - np.outer(mean, mean), mean)[0]
        exponents = standard @ tilt
        weights = np.exp(exponents - exponents.max())
        weights /= weights.sum()
    return None
