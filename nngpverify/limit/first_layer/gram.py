"""Kernels that start from K^2 = Cb + Cw E[s(z^1_a) s(z^1_b)], and are universal from there on."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from nngpverify.codegen.helpers import complement
from nngpverify.limit.angles import reciprocal_root
from nngpverify.limit.first_layer.products import FirstLayer, Products, error
from nngpverify.limit.gram import JIT_THRESHOLD
from nngpverify.limit.stages import no_ntk, recursion
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import Dense
from nngpverify.runtime.threads import run_tasks
from nngpverify.series.integrand import integrand

WORST_ERROR = 0.05  # relative: a plain matrix is refused past it, as it cannot show its error
_BLOCK = 2048
_ALIGNED = 1e-13  # 1 - |rho| below this is the rounding of a long sum


def fill_gram(
    layers: tuple[Dense, ...],
    x: Array,
    x2: Array | None,
    ntk: bool,
    opened: Callable[[], Array],
    executor: Executor | None = None,
) -> None:
    """Write the matrix into `opened()`, a block at a time."""
    other = x if x2 is None else x2
    spans = [
        np.s_[top : top + _BLOCK, left : left + _BLOCK]
        for top in range(0, len(x), _BLOCK)
        for left in range(0, top + 1 if x2 is None else len(x2), _BLOCK)
    ]
    blocks = ((x[a], None if x2 is None and a == b else other[b]) for a, b in spans)
    work = partial(_block, layers, ntk)
    done = run_tasks(work, blocks, executor) if executor else map(work, blocks)
    for span, values in zip(spans, done, strict=True):
        matrix = opened()
        matrix[span] = values
        if x2 is None:
            matrix[span[::-1]] = values.T


def diagonal(layers: tuple[Dense, ...], x: Array, ntk: bool) -> Array:
    parts = (x[start : start + _BLOCK] for start in range(0, len(x), _BLOCK))
    return np.concatenate([_kernel(layers, part, None, ntk) for part in parts])


def estimate(layers: tuple[Dense, ...], x: Array, y: Array) -> Estimate:
    """The NNGP kernel and its error, which is the spread of the copies after the last layer."""
    (source,) = _sources(layers, x, y, ntk=False)
    copies = list(source.copies())
    finish, (mean, _) = partial(_finish, layers, source), _mean(copies)
    scale = np.outer(*source.sides(np.sqrt(finish(mean, only_diagonal=True))))
    return Estimate(finish(mean), error(np.array(list(map(finish, copies))), scale), "estimate")


def next_kernel(layer: Dense, kernel: Array) -> Array:
    """Cb + Cw T(K), for a square K."""
    passed_on = Dense(None, 1.0, 0.0)
    return _mirrored(_continued((passed_on, layer), Products(kernel, kernel.diagonal()), None, 0))


def _continued(
    layers: tuple[Dense, ...], found: Products, slopes: Products | None, left: int
) -> Array:
    """The kernel after `layers`, the first of which acts on features with these mean products.

    `slopes` holds E[s' s'] Theta, for the NTK. The columns' squares start at index `left`.
    """
    height, width = found.between.shape
    norms = reciprocal_root(found.squares)
    rho = found.between * norms[:height, None] * norms[left : left + width]
    gaps = 1 - np.abs(rho)
    state = np.copysign(np.where(gaps < _ALIGNED, 0.0, gaps), rho)
    tangent = None if slopes is None else slopes.between.copy()
    jit = state.size * len(layers) >= JIT_THRESHOLD
    rest = (replace(layers[0], activation=None), *layers[1:])
    stages, variances, _ = recursion(rest, found.squares, slopes is not None, jit)
    for stage in stages:
        stage.advance(state, tangent, 0, left)
    sd = np.sqrt(variances[-1])
    if tangent is None:
        return np.asarray(complement(state) * sd[:height, None] * sd[left : left + width])
    return tangent


def _block(layers: tuple[Dense, ...], ntk: bool, rows: tuple[Array, Array | None]) -> Array:
    x, y = rows
    return _kernel(layers, x, x if y is None else y, ntk)


def _kernel(layers: tuple[Dense, ...], x: Array, y: Array | None, ntk: bool) -> Array:
    sources = _sources(layers, x, y, ntk)
    means, errors = zip(*(_mean(source.copies()) for source in sources), strict=True)
    if (worst := np.max(errors)) > WORST_ERROR:
        raise AccuracyError(
            f"With {layers[0].weights} weights and {layers[0].biases} biases in the first layer, "
            f"its kernel has an error of {worst:.0%}. Call nngp_estimate for the values with "
            "their errors, or use lighter tails or a smaller weight_var."
        )
    return _finish(layers, sources[0], *means)


def _sources(layers: tuple[Dense, ...], x: Array, y: Array | None, ntk: bool) -> list[FirstLayer]:
    activation = layers[1].activation
    assert activation is not None
    s = integrand(activation)
    if ntk and s.derivative(1).spikes:
        raise no_ntk(activation.name)
    return [FirstLayer(layers[0], s.derivative(order), x, y) for order in range(1 + ntk)]


def _mean(copies: Iterable[Products]) -> tuple[Products, float]:
    """The mean of the copies, and the largest relative error of its squares."""
    total, squares = np.zeros(()), []
    for copy in copies:
        if not np.isfinite(copy.squares).all():
            row = int(np.argmin(np.isfinite(copy.squares)))
            raise AccuracyError(
                f"The kernel overflows or diverges at layer 2, for input {row}. "
                "Lower weight_var, or rescale the inputs."
            )
        total = total + copy.between
        squares.append(copy.squares)
    mean = np.mean(squares, axis=0)
    relative = error(np.array(squares), mean) / np.where(mean > 0, mean, 1.0)
    return Products(total / len(squares), mean), float(relative.max())


def _finish(
    layers: tuple[Dense, ...],
    source: FirstLayer,
    found: Products,
    slopes: Products | None = None,
    *,
    only_diagonal: bool = False,
) -> Array:
    first, rows, x, y = layers[0], source.rows, source.x, source.y
    scale = first.weight_var / x.shape[1]
    if only_diagonal or y is None:
        rest = (replace(layers[1], activation=None), *layers[2:])
        own = first.bias_var + scale * np.vecdot(rows, rows)
        start = 0.0 if slopes is None else slopes.squares * own
        return recursion(rest, found.squares, slopes is not None, False, start).diagonal
    found = _with_exact_copies(source, found)
    if slopes is not None:
        slopes = _with_exact_copies(source, slopes)
        slopes = slopes._replace(between=slopes.between * (first.bias_var + scale * (x @ y.T)))
    kernel = _continued(layers[1:], found, slopes, len(rows) - len(y))
    return _mirrored(kernel) if y is x else kernel


def _mirrored(kernel: Array) -> Array:
    return np.where(np.tri(len(kernel), dtype=bool), kernel, kernel.T)


def _with_exact_copies(source: FirstLayer, found: Products) -> Products:
    """A row and its copy have correlation 1 to the bit: later layers may magnify any gap."""
    places: dict[bytes, int] = {}
    labels = np.array([places.setdefault(r.tobytes(), i) for i, r in enumerate(source.rows + 0.0)])
    squares = found.squares[labels]
    left, right = source.sides(labels)
    own = squares[: len(left), None]
    return Products(np.where(left[:, None] == right, own, found.between), squares)
