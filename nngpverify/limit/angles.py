"""The angles between inputs, with full accuracy also between nearly parallel ones.

A correlation is carried as one float, side * gap, with side = +-1 and gap = 1 - |rho|. The NTK
has a square-root singularity at gap = 0, so rho itself would leave it only eight digits there.
"""

from typing import NamedTuple

import numpy as np

from nngpverify.limit.passes import to_gaps
from nngpverify.model.arrays import Array, require_finite
from nngpverify.model.errors import InputError

_NEAR = 1e-4  # below this gap, a dot product leaves the angle an error above 1e-13
_PARALLEL = 1e-31  # an angle below 4.5e-16 is the rounding of the rows' own lengths
_GATHERED = 1 << 16


class Inputs(NamedTuple):
    """Rows and their squared lengths."""

    rows: Array
    squares: Array

    def part(self, which: slice) -> "Inputs":
        return Inputs(self.rows[which], self.squares[which])

    def directions(self, which: int | np.ndarray) -> Array:
        unit: Array = self.rows[which] / np.sqrt(self.squares[which])[..., None]
        return unit


def measured(rows: Array, name: str) -> Inputs:
    with np.errstate(all="ignore"):
        squares = np.vecdot(rows, rows)
    if not 1e-290 < squares.min() <= squares.max() < np.inf:
        require_finite(rows, name)
        for index in np.flatnonzero((squares <= 1e-290) | (squares == np.inf)):
            if rows[index].any():
                fate = "overflows" if squares[index] > 1 else "underflows"
                raise InputError(
                    f"The kernel {fate} at layer 1: row {index} of {name} has entries of size "
                    f"{np.abs(rows[index]).max():.3g}. Rescale the inputs."
                )
    return Inputs(rows, squares)


def reciprocal_root(squares: Array) -> Array:
    """1 / sqrt, and 0 at 0."""
    roots = np.sqrt(squares)
    return np.divide(1.0, roots, out=np.zeros_like(roots), where=roots > 0)


def signed_gaps(first: Inputs, second: Inputs, jit: bool) -> Array:
    """side * gap for every pair of rows. A zero row has rho = 0."""
    # NumPy's route for x @ x.T costs more in mirroring than it saves on few features.
    thin = first is second and first.rows.shape[1] < 128
    state = first.rows @ (second.rows.copy() if thin else second.rows).T
    norms = reciprocal_root(first.squares), reciprocal_root(second.squares)
    count = to_gaps(state, *norms, _NEAR, jit)
    own = np.flatnonzero(first.squares) if first is second else np.arange(0)
    state[own, own] = 0.0
    if count > len(own):
        gaps = np.abs(state)
        near = gaps < _NEAR
        near[own, own] = False
        _refine(gaps, near, np.signbit(state), first, second)
        np.copysign(gaps, state, out=state)
    return state


def _refine(
    gaps: Array, near: np.ndarray, opposite: np.ndarray, first: Inputs, second: Inputs
) -> None:
    """gap = |a -+ b|^2 / 2 for unit vectors a and b, which has no cancellation."""
    for _ in range(16):
        counts = near.sum(axis=1)
        if counts.max() * first.rows.shape[1] < 64 or counts.max() < 16:
            break
        if not _refine_cluster(gaps, near, opposite, first, second, int(counts.argmax())):
            break
    pairs = np.flatnonzero(near)
    step = max(_GATHERED // first.rows.shape[1], 1)
    for start in range(0, len(pairs), step):
        i, j = np.divmod(pairs[start : start + step], near.shape[1])
        sides = np.where(opposite[i, j], -1.0, 1.0)[:, None]
        apart = first.directions(i) - sides * second.directions(j)
        found = 0.5 * np.vecdot(apart, apart)
        gaps[i, j] = np.where(found < _PARALLEL, 0.0, found)


def _refine_cluster(
    gaps: Array, near: np.ndarray, opposite: np.ndarray, first: Inputs, second: Inputs, pivot: int
) -> bool:
    """Many rows near one direction: measure from it, and BLAS is accurate again."""
    columns = np.flatnonzero(near[pivot])
    rows = np.flatnonzero(near[:, columns[0]])
    centre = first.directions(pivot)
    left, right = first.directions(rows), second.directions(columns)
    for unit in (left, right):
        unit *= np.sign(unit @ centre)[:, None]
        unit -= centre
    radii = 0.5 * (np.vecdot(left, left)[:, None] + np.vecdot(right, right))
    found = radii - left @ right.T
    # The error of the angle is now eps radii / sqrt(found), where it was eps / sqrt(gap).
    block = np.ix_(rows, columns)
    settled = (found >= _NEAR * radii**2) & (found >= 1e-3 * radii) & near[block]
    gaps[block] = np.where(settled, np.where(found < _PARALLEL, 0.0, found), gaps[block])
    near[block] &= ~settled
    return bool(settled.sum() > len(rows) + len(columns))
