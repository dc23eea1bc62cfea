"""W_p along the limit's principal axes: exact in one dimension, and a lower bound in several."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.verification.convergence.tails import Tails
from nngpverify.verification.convergence.weighting import Weighting

_RESOLVED = 3.0  # times the noise floor
_BLIND = 0.5  # the relative error of a tail probability
_ROUNDING = 1e-10
_QUADRATURE = 2e-5  # relative


class Projection(NamedTuple):
    """In the limit's standard deviations along one axis."""

    distance: float
    influence: Array  # of each draw on `distance`
    floor: float  # the distance that noise alone would show
    error: float  # of the method


def reach(p: float) -> float:
    """The gap between quantiles is cubic in z, and |z|^(3 p) phi(z) peaks at sqrt(3 p)."""
    return float(np.sqrt(3 * p) + 6)


def projected_distance(tails: Tails, draws: Weighting, p: float) -> Projection:
    """W_p^p = int |t(z) - z|^p phi(z) dz, where t(z) is the quantile that matches z's."""
    from scipy.interpolate import PchipInterpolator

    (t0, z0, tail0), (t1, z1, tail1) = (
        _scores(tails.t, side, draws.weights, tails.least, reach(p))
        for side in (tails.below, tails.above)
    )
    t, z = np.concatenate([-t0[::-1], t1]), np.concatenate([-z0[::-1], z1])
    signed = np.hstack([-tail0[:, ::-1], tail1])  # each raises its quantile
    grid = np.linspace(-reach(p), reach(p), 8001)
    density = np.exp(-(grid**2) / 2)
    density /= density.sum()

    def norm(values: Array) -> float:
        top = np.abs(values).max() or 1.0
        return float(top * (density @ (np.abs(values) / top) ** p) ** (1 / p))

    inside = np.clip(grid, z[0], z[-1])
    moves = PchipInterpolator(z, t)(inside) - inside
    distance = norm(moves)
    gaps = (t - z) / (distance or 1.0)
    influence = signed @ (np.abs(gaps) ** (p - 1) * np.sign(gaps) * np.gradient(t))
    errors = draws.error(signed)
    spread = errors * np.gradient(t, z) * np.sqrt(2 * np.pi) * np.exp(z**2 / 2)
    # A tail that rests on a draw or two may be far heavier, so its share is not known at all.
    blind = np.interp(grid, z, errors > _BLIND * np.abs(draws.weights @ signed)) > 0
    unknown = distance * (norm(moves * blind) / (distance or 1.0)) ** p
    return Projection(distance, influence, norm(np.interp(grid, z, spread)), tails.error + unknown)


def lower_bound(
    projections: Sequence[Projection],
    deviations: Array,
    draws: Weighting,
    p: float,
    n_out: int,
    unseen: float,
) -> tuple[Estimate, bool]:
    """The bound, and whether it stands clear of the noise.

    Any coupling moves each of the orthogonal coordinates at least by its own W_p. Those add up in
    the l^2 norm for p <= 2, by Minkowski's inequality, and in the l^p norm beyond.
    """
    order = max(p, 2)
    lengths = n_out ** (1 / order) * deviations

    def total(values: Array) -> float:
        top = float((lengths * values).max()) or 1.0
        return float(top * np.linalg.norm(lengths * values / top, order))

    distances, influences, floors, errors = map(np.array, zip(*projections, strict=True))
    value, method = total(distances), total(errors + _ROUNDING) + unseen
    floor = total(floors) + method
    if not value > _RESOLVED * floor:
        return Estimate(value, floor, "standard error"), False
    # The higher p is, the more the distance rests on the largest S, which a sample tends to lack.
    influence = lengths * (lengths * distances / value) ** (order - 1) @ influences
    noise = draws.error(influence, extra=(order - 2) / 1.5)
    # Noise that is orthogonal to the gap lengthens it, by floor^2 / (2 value).
    error = math.hypot(noise, floor**2 / (2 * value), method, _QUADRATURE * value)
    return Estimate(value, error, "standard error"), True


def _scores(
    t: Array, tails: Array, weights: Array, least: float, most: float
) -> tuple[Array, Array, Array]:
    """t, its normal score and the draws' tails, outward for as long as the score is sound."""
    from scipy.special import ndtri

    mixed = weights @ tails
    z = np.minimum(-ndtri(np.maximum(mixed, least)), most + 1)
    count = max(int(np.cumprod(mixed > least).sum()), 1)
    kept = np.flatnonzero(np.diff(np.maximum.accumulate(z[:count]), prepend=-np.inf) > 1e-12)
    return t[kept], z[kept], tails[:, kept]
