"""E[f(z^1_a) f(z^1_b)] under the first layer's true law, for f = s or its slope.

An entry depends on its own two rows alone. It comes from the Edgeworth series if that is accurate
for both rows, and otherwise from a cubature rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from nngpverify.limit.first_layer import edgeworth
from nngpverify.limit.first_layer.cubature import COPIES, Cubature, at_points
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.layers import Dense
from nngpverify.runtime.threads import run_tasks
from nngpverify.series.integrand import Integrand

STANDARD_ERRORS = 4  # in a reported error: with 8 copies, that is 99.5% confidence
_ROUNDING = 1e-13
_WORST_PAIR = 0.15  # the series serves a row only if no partner could raise its error past this


class Products(NamedTuple):
    """Between the rows of x and y, and for each row of x and then of y with itself."""

    between: Array
    squares: Array


@dataclass(frozen=True)
class FirstLayer:
    """Without `y`, only the squares are found. If `y` is `x`, each row is listed once."""

    layer: Dense
    f: Integrand
    x: Array
    y: Array | None

    def copies(self) -> Iterator[Products]:
        """Estimates whose mean is the answer, and whose spread gives `error`."""
        rule = Cubature(self.layer, self.x.shape[1])
        series, errors = self._series(rule)
        sampled = np.isnan(series.squares)
        if not sampled.any():
            found: Iterator[Products] = iter([series] * COPIES)
        else:
            found = run_tasks(partial(self._sampled, rule, sampled), range(rule.copies))
        if sampled.all():
            yield from found
            return
        # The series is moved by its error, once in scale and once in angle, in all four ways.
        root1, root2 = self.sides(np.sqrt(np.abs(series.squares)))
        shift = errors.between / error_factor(COPIES)
        in_scale = shift * series.between
        in_angle = shift * (np.outer(root1, root2) - np.abs(series.between))
        in_squares = errors.squares / error_factor(COPIES) * series.squares
        for copy, (between, squares) in enumerate(found):
            one, other = (-1) ** copy, (-1) ** (copy // 2)
            moved = series.between + one * in_scale + other * in_angle
            yield Products(
                np.where(np.isnan(moved), between, moved),
                np.where(sampled, squares, series.squares + one * in_squares),
            )

    @property
    def rows(self) -> Array:
        return self.x if self.y is None or self.y is self.x else np.concatenate([self.x, self.y])

    def sides(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One value for each of `rows`, as those of x and those of y."""
        count = 0 if self.y is None else len(self.y)
        return values[: len(self.x)], values[len(values) - count :]

    def _series(self, rule: Cubature) -> tuple[Products, Products]:
        """The Edgeworth series, with NaN wherever the rule is better, and its relative errors."""
        rows, (height, width) = self.rows, map(len, self.sides(self.rows))
        between, squares = np.full((height, width), np.nan), np.full(len(rows), np.nan)
        unused = Products(between, squares), Products(between, squares)
        if rule.method != "sobol":
            return unused
        try:
            most = min(1e-4 * rule.features, 2e-2)  # where the two errors cross
            errors, spread = self._series_errors(most)
            if not spread.any():
                return unused
            series = partial(edgeworth.products, self.layer, self.f)
            own = series(rows, None, [np.flatnonzero(spread)] * 2)
            chosen = np.outer(*self.sides(spread))
            pairs = np.nonzero(np.tril(chosen) if self.y is self.x else chosen)
            if chosen.any():
                between[pairs] = series(self.x, self.y, pairs)
        except InputError:  # the activation's higher derivatives are out of reach
            return unused
        if self.y is self.x:
            between[pairs[::-1]] = between[pairs]
        squares[spread] = own
        return Products(between, squares), errors

    def _series_errors(self, most: float) -> tuple[Products, np.ndarray]:
        """Relative errors, and the rows that the series serves."""
        own, in_pairs = edgeworth.remainders(self.layer, self.f, self.rows, most)
        spread = (own <= most) & (own + in_pairs <= _WORST_PAIR)
        own = np.where(spread, own, 0.0)
        between = np.add.outer(*self.sides(own)) / 2
        if self.y is not None and spread.any():
            with np.errstate(all="ignore"):
                shares = edgeworth.concentration(self.layer, self.x, self.y)
            added = shares * np.add.outer(*self.sides(in_pairs)) / 2
            between += np.where(np.outer(*self.sides(spread)), added, 0.0)
        return Products(between, own), spread

    def _sampled(self, rule: Cubature, wanted: np.ndarray, copy: int) -> Products:
        """One copy of the rule, on the entries that involve a wanted row."""
        rows = self.rows
        left, right = (np.flatnonzero(side) for side in self.sides(wanted))
        between, squares = np.zeros([len(side) for side in self.sides(rows)]), np.zeros(len(rows))
        with np.errstate(all="ignore"):
            for points, weights in rule.nodes(copy):
                z = rule.preactivations(rows, points, self.f.activation)
                values = at_points(self.f, z) * np.sqrt(weights)
                squares += np.vecdot(values, values)
                first, second = self.sides(values)
                if 2 * wanted.sum() > len(rows):
                    between += first @ second.T
                else:
                    others = np.flatnonzero(~self.sides(wanted)[0])
                    between[left] += first[left] @ second.T
                    between[np.ix_(others, right)] += (first @ second[right].T)[others]
        return Products(between, squares)


def error_factor(copies: int) -> float:
    """The reported error, over the root-mean-square deviation of so many copies."""
    return float(STANDARD_ERRORS / np.sqrt(max(copies - 1, 1)))


def error(copies: Array, scale: Array) -> Array:
    """The error of the mean along axis 0."""
    unit = np.where(scale > 0, scale, 1.0)
    found: Array = scale * (error_factor(len(copies)) * (copies / unit).std(axis=0) + _ROUNDING)
    return found
