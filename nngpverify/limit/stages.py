"""The depth recursion on the diagonal, which gives each layer what it needs to finish a tile."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nngpverify.codegen.helpers import complement, through_dense
from nngpverify.codegen.loop import TABULATED, LayerCode, layer_code
from nngpverify.limit.angles import reciprocal_root
from nngpverify.limit.near import NearParallel, slope_jumps
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Dense
from nngpverify.runtime.memory import require_memory

if TYPE_CHECKING:
    from nngpverify.series.gram import SeriesLayer

_IDENTITY = LayerCode("identity", 0.0)
_TABULATED = LayerCode(TABULATED, 0.0)
_IN_CACHE = 65_536
_KEPT_SERIES = 250_000  # rows times layers; beyond, each tile builds its own, to save 4 kB for each
_MAX_CANCELLATION = 64  # of a closed form on the diagonal; past it, the series is more accurate
_NO_NTK = np.zeros((1, 1))


@dataclass(frozen=True)
class Stage:
    """Consecutive layers that share their code.

    `rows[layer]` holds five numbers for each input: its variance before the activation, 1/sqrt(T),
    the roots of the shares of weights and of biases in its next variance, and the root of that.
    """

    code: "LayerCode | SeriesLayer"
    rows: Array
    weight_vars: Array
    jit: bool
    near: NearParallel | None = None  # then the stage is one layer

    def advance(self, state: Array, ntk: Array | None, top: int, left: int) -> None:
        """Take a tile of signed gaps, and its NTK, through these layers in place."""
        if self.near is not None:
            before = state.copy()
            replace(self, near=None).advance(state, ntk, top, left)
            self.near.refine(before, state, top, left)
            return
        if self.jit and isinstance(self.code, LayerCode):
            self._through(self.code, self.code.parameter, state, ntk, top, left)
            return
        height, width = state.shape
        step = max(_IN_CACHE // width, 1)
        for start in range(0, height, step):
            gaps = state[start : start + step]
            tangent = None if ntk is None else ntk[start : start + step]
            if isinstance(self.code, LayerCode):
                self._through(self.code, self.code.parameter, gaps, tangent, top + start, left)
            else:
                rows = slice(top + start, top + start + len(gaps))
                with np.errstate(all="ignore"):
                    values, slopes = self.code.tile(
                        rows, slice(left, left + width), complement(gaps), np.abs(gaps)
                    )
                tables = values, values if slopes is None else slopes
                self._through(_TABULATED, tables, gaps, tangent, top + start, left)

    def _through(
        self, code: LayerCode, a: Any, state: Array, ntk: Array | None, top: int, left: int
    ) -> None:
        if self.jit:
            loop = code.compiled(with_ntk=ntk is not None)
            loop(state, _NO_NTK if ntk is None else ntk, self.rows, self.weight_vars, top, left, a)
            return
        height, width = state.shape
        column, entry = code.functions["column"], code.functions["entry"]
        with np.errstate(all="ignore"):
            for data, weight_var in zip(self.rows, self.weight_vars, strict=True):
                var1, norm1, signal1, bias1, sd1 = data[:, top : top + height, None]
                var2, norm2, signal2, bias2, sd2 = data[:, left : left + width]
                point = np.copysign(1.0, state), np.abs(state), var1, var2, norm1 * norm2
                below, above, slope = entry(*point, a, *column(var2, a), ntk is not None)
                state[...] = through_dense(below, above, signal1, bias1, signal2, bias2)
                if ntk is not None:
                    ntk[...] = sd1 * sd2 * complement(state) + weight_var * slope * ntk


class Recursion(NamedTuple):
    stages: list[Stage]
    variances: Array  # (layers, inputs): the diagonal of each layer's kernel
    diagonal: Array  # of the NNGP kernel or the NTK at the output


def recursion(
    layers: tuple[Dense, ...], mean_squares: Array, ntk: bool, jit: bool, start: Array | float = 0.0
) -> Recursion:
    """`mean_squares` is |x|^2 / features for each input, which the first layer takes as given.

    `start` is the NTK of those features, if they come from earlier layers.
    """
    advice = "Use fewer rows at a time, or a smaller depth."
    require_memory((len(layers), 6, len(mean_squares)), "The table of layers and rows", advice)
    rows = np.empty((len(layers), 5, len(mean_squares)))
    variances = np.empty((len(layers), len(mean_squares)))
    codes, slopes, keep = [], [], variances.size <= _KEPT_SERIES
    variance, tangent = mean_squares, start + np.zeros_like(mean_squares)
    with np.errstate(all="ignore"):
        for number, layer in enumerate(layers):
            code, moment, slope = activation_code(layer, variance, ntk, jit, keep)
            signal = layer.weight_var * moment
            after = variances[number] = layer.bias_var + signal
            if ntk:
                tangent = after + layer.weight_var * slope * tangent
            _require_finite(tangent if ntk else after, number + 1)
            divisor = np.where(after > 0, after, 1.0)
            shares = np.sqrt(signal / divisor), np.sqrt(layer.bias_var / divisor)
            rows[number] = variance, reciprocal_root(moment), *shares, np.sqrt(after)
            codes.append(code)
            slopes.append(slope)
            variance = after
    weight_vars = np.array([layer.weight_var for layer in layers])
    stages, first = [], 0
    delicate = _before_a_kink(layers, codes) if ntk else set()
    for (code, alone), run in groupby(
        (c, n if n in delicate else None) for n, c in enumerate(codes)
    ):
        span, near = slice(first, first := first + len(list(run))), None
        if alone is not None and (activation := layers[alone].activation):
            with np.errstate(all="ignore"):
                near = NearParallel(activation, rows[alone], slopes[alone] + 0 * variance)
        stages.append(Stage(code, rows[span], weight_vars[span], jit, near))
    return Recursion(stages, variances, tangent if ntk else variance)


def _before_a_kink(layers: tuple[Dense, ...], codes: list[Any]) -> set[int]:
    """The layers that find 1 - r by subtraction and have a kink after them."""
    subtracting = [
        number
        for number, code in enumerate(codes)
        if not isinstance(code, LayerCode) or "distance_to" in code.functions
    ]
    if not subtracting:
        return set()
    jumps = cache(slope_jumps)
    later = enumerate(layers[subtracting[0] :], subtracting[0])
    last = max((number for number, layer in later if jumps(layer.activation)), default=0)
    return {number for number in subtracting if number < last}


def activation_code(
    layer: Dense, variance: Array, ntk: bool, jit: bool, keep: bool = True
) -> "tuple[LayerCode | SeriesLayer, Array, Array | float]":
    """The code for a layer at these variances, with E[s^2] and E[s'^2]."""
    activation = layer.activation
    if activation is None:
        return _IDENTITY, variance, 1.0
    activation.require_convergence(float(variance.max()))
    if (code := layer_code(activation)) is not None:
        moment, slope, *sizes = code.functions["diagonal"](variance, variance, code.parameter)
        moment = moment + np.zeros_like(variance)
        pairs = list(zip(sizes, (moment, slope), strict=True))[: 1 + ntk]
        if not any(np.any(s > _MAX_CANCELLATION * v) for s, v in pairs):
            if ntk and np.any(np.isinf(slope) & np.isfinite(moment)):
                raise no_ntk(activation.name)
            return code, moment, slope
    from nngpverify.series.gram import SeriesLayer

    if ntk and activation.function is None and activation.pieces.derivative().spikes:
        raise no_ntk(activation.name)
    series = SeriesLayer(activation, variance, ntk, jit=jit, keep=keep)
    if series.slope_moment is not None and np.isinf(series.slope_moment).any():
        raise no_ntk(activation.name)
    return series, series.second_moment, 0.0 if series.slope_moment is None else series.slope_moment


def no_ntk(name: str) -> InputError:
    return InputError(
        f"The NTK of {quoted(name)} is infinite, because the activation jumps. "
        "Use a continuous activation, or the NNGP kernel."
    )


def _require_finite(diagonal: Array, layer: int) -> None:
    if not diagonal.max() < np.inf:
        row = int(np.argmax(~np.isfinite(diagonal)))
        raise InputError(
            f"The kernel overflows at layer {layer}, for input {row}. "
            "Lower weight_var or the depth, or rescale the inputs."
        )
