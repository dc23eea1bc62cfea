"""Tightness (Proposition 2.2): the output's sup and Lipschitz constant stay bounded in probability.

On a finite grid their quantiles should tend to those of the limit. That speaks for the set
between the points only if a coarser grid gives much the same Lipschitz constant.
"""

from functools import partial

import numpy as np

from nngpverify.finite.factor import covariance_factor
from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.laws import GAUSSIAN
from nngpverify.report.data import Block, Curve, Plot, Section, Table
from nngpverify.verification.hanin.extrapolation import Approach, level
from nngpverify.verification.hanin.study import Study

MOST_POINTS = 256
_SEGMENT_POINTS = 33
_OUTPUTS = 32
_LIMIT_DRAWS = 2**16
_LEVELS = (0.5, 0.9, 0.99)  # the median is shown, and the tails are judged
_COARSER = 4
_SETTLED = 1.35  # a rough path's Lipschitz constant grows by sqrt(_COARSER) or more
_NAMES = ("sup", "Lipschitz constant")


def tightness_section(study: Study, grid: Array | None) -> Section:
    where = "the grid" if grid is not None else "a segment between the farthest two inputs"
    grid = _segment(study.x[study.rows]) if grid is None else grid
    grid = grid[np.sort(np.unique(grid, axis=0, return_index=True)[1])]
    if not 2 <= len(grid) <= MOST_POINTS:
        raise InputError(f"grid needs 2 to {MOST_POINTS} different rows; it has {len(grid):,}.")
    measure = partial(_extremes, grid)
    factor = covariance_factor(gram_matrix(study.net.layers, grid)[None])[0]
    normals = GAUSSIAN.sample(
        np.random.default_rng(study.seed), (64, factor.shape[1], _LIMIT_DRAWS // 64)
    )
    limit = np.quantile(measure(factor @ normals).reshape(-1, 3), _LEVELS, axis=0)
    draws = study.run(study.simulated, grid, measure, _OUTPUTS)
    drawn = np.array([np.quantile(v.reshape(-1, 3), _LEVELS, axis=0) for v in draws.values])

    tails = np.repeat(1 - np.array(_LEVELS[1:]), 2)
    beyond = draws.map(lambda v: (v[:, :, None, :2] > limit[1:, :2]).mean(axis=1).reshape(-1, 4))
    sampling = 3 * np.sqrt(tails / _LIMIT_DRAWS)
    verdict, grounds = Approach(beyond, tails * (limit[1:, :2] > 0).ravel(), sampling).judgement
    summary = (
        f"On {where}, the chance that the output's sup or Lipschitz constant passes the limit's "
        f"90% or 99% quantile should tend to 10% or 1%; {grounds}."
    )
    _, fine, coarse = drawn[-1, 1]
    if fine > _SETTLED * coarse:
        verdict = "inconclusive" if verdict == "verified" else verdict
        summary += (
            f" But the Lipschitz constant is {fine:.3g} here and {coarse:.3g} on every "
            f"{_COARSER}th point, so it may be unbounded between them: try a finer grid."
        )

    widths = study.widths
    columns = [f"{name}, {q:.0%}" for name in ("sup", "Lipschitz") for q in _LEVELS[:2]]
    lines = zip([*widths, "limit"], [*drawn, limit], strict=True)
    rows = [[n, *(float(f"{v:.3g}") for v in found[:2, :2].T.ravel())] for n, found in lines]
    blocks: list[Block] = [Table(f"Quantiles on {len(grid)} points.", ["width", *columns], rows)]
    for k, name in enumerate(_NAMES):
        curves = [Curve(f"{q:.0%}", widths, list(drawn[:, i, k])) for i, q in enumerate(_LEVELS)]
        curves += [level(f"limit, {q:.0%}", widths, limit[i, k]) for i, q in enumerate(_LEVELS)]
        blocks.append(
            Plot(f"Quantiles of the output's {name}", "width n", name, curves, log_x=True)
        )
    data = {"levels": _LEVELS, "sup": drawn[..., 0].tolist(), "lipschitz": drawn[..., 1].tolist()}
    return Section("Tightness", summary, verdict, "statistical", blocks, data)


def _segment(x: Array) -> Array:
    """Between the farthest two rows; if there is only one, from the origin to it."""
    distances = np.linalg.norm(x[:, None] - x, axis=-1)
    start, end = x[list(np.unravel_index(distances.argmax(), distances.shape))]
    if not distances.any():
        start = np.zeros_like(end) if end.any() else np.ones_like(end)
    return np.linspace(start, end, _SEGMENT_POINTS)


def _extremes(grid: Array, outputs: Array) -> Array:
    """(networks, outputs, 3): the sup, and the Lipschitz constant on the grid and a coarser one."""
    step = min(_COARSER, len(grid) - 1)
    found = [_lipschitz(grid, outputs), _lipschitz(grid[::step], outputs[:, ::step])]
    return np.stack([np.abs(outputs).max(axis=1), *found], axis=-1)


def _lipschitz(grid: Array, outputs: Array) -> Array:
    """Over all pairs of points. Along a straight line, neighbours give the maximum."""
    steps = np.linalg.norm(np.diff(grid, axis=0), axis=1)
    straight = steps.sum() <= (1 + 1e-9) * np.linalg.norm(grid[-1] - grid[0])
    largest = np.zeros_like(outputs[:, 0])
    for lag in range(1, 2 if straight else len(grid)):
        run = np.linalg.norm(grid[lag:] - grid[:-lag], axis=1)[:, None]
        largest = np.maximum(
            largest, (np.abs(outputs[:, lag:] - outputs[:, :-lag]) / run).max(axis=1)
        )
    return largest
