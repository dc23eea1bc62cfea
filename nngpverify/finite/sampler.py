"""Random finite networks on fixed inputs, in chunks that do not depend on who draws them."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from nngpverify.finite.layer import BLOCK, LayerDraw
from nngpverify.finite.moments import Moments
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Dense, is_generalised, per_layer, require_network
from nngpverify.model.limits import whole_number
from nngpverify.model.ties import restore_ties
from nngpverify.model.vector import VectorActivation
from nngpverify.runtime.memory import require_memory
from nngpverify.runtime.threads import run_tasks, single_threaded_blas

# Reads a batch's layers in order, and returns arrays with one entry per network along axis 0.
# For a process pool or Dask it must pickle.
Statistic: TypeAlias = Callable[[Iterator[LayerDraw]], tuple[Array, ...]]
Result = TypeVar("Result")

METHODS = ("auto", "literal", "exact")
_CHUNK_WORK = 2**21  # random numbers in a task: enough to hide the cost of scheduling it
_CHUNK_RESULT = 2**19


class Sampler:
    """Draws `net` on `x` at the given widths, and hands each batch of networks to a statistic.

    A chunk is a fixed number of batches from one random stream. Neither size depends on the
    statistic, the draws or the workers: so a seed names one endless sequence of networks.
    """

    def __init__(
        self, net: Any, x: Any, width: Any, *, n_out: int = 1, method: str = "auto"
    ) -> None:
        self.layers, x = _layers_and_inputs(net, x)
        hidden = [whole_number("width", n) for n in per_layer("width", width, net.depth)]
        self.widths = (*hidden, whole_number("n_out", n_out))
        self.size = len(x) * self.layers[-1].positions
        x, rows = _distinct_rows(x)
        self._rows = [_points(rows, layer.positions) for layer in self.layers]
        pieces = [s.pieces if isinstance(s, VectorActivation) else 1 for s in net.activations]
        self._columns = [n * count for n, count in zip(self.widths, [*pieces, 1], strict=True)]
        neurons = (x.shape[2], *hidden)
        fan_ins = [layer.fan_in(n) for layer, n in zip(self.layers, neurons, strict=True)]
        points = [len(x) * layer.positions for layer in self.layers]
        plan = list(zip(points, self.layers, fan_ins, self._columns, strict=True))
        self.exact = tuple(_is_exact(method, *entry) for entry in plan)

        held = max(
            count * max(columns, fan_in * (fan_in > n), count * any(self.exact))
            for (count, _, fan_in, columns), n in zip(plan, neurons, strict=True)
        )
        require_memory((4, held), "One simulated network", "Use fewer inputs or a smaller width.")
        drawn = [
            columns * (count if exact else fan_in)
            for (count, _, fan_in, columns), exact in zip(plan, self.exact, strict=True)
        ]
        self._batch = max(BLOCK // max(held, *drawn), 1)
        work = sum(drawn) + sum(count * columns for count, _, _, columns in plan)
        chunk = min(_CHUNK_WORK // work, _CHUNK_RESULT // (len(plan) * self.size**2))
        self.chunk = self._batch * max(chunk // self._batch, 1)

        self._first = LayerDraw(self.layers[0], 1, x.reshape(1, -1, x.shape[2]), self._rows[0])
        if self.exact[0]:
            with single_threaded_blas():
                self._first.exact_factor()

    def chunks(
        self, statistic: Statistic, draws: int, seed: Any = 0, executor: Executor | None = None
    ) -> Iterator[tuple[Array, ...]]:
        """The statistic of `draws` networks, a chunk at a time, in order."""
        return self._run(partial(self._draw_chunk, statistic), draws, seed, executor)

    def collect(
        self, statistic: Statistic, draws: int, seed: Any = 0, executor: Executor | None = None
    ) -> tuple[Array, ...]:
        """The statistic of every draw."""
        results: list[Array] = []
        done = 0
        for parts in self.chunks(statistic, draws, seed, executor):
            if not results:
                require_draws_fit(draws, sum(part[0].size for part in parts))
                results = [np.empty((draws, *part.shape[1:])) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[done : done + len(part)] = part
            done += len(parts[0])
        return tuple(results)

    def moments(
        self, statistic: Statistic, draws: int, seed: Any = 0, executor: Executor | None = None
    ) -> tuple[Moments, ...]:
        """The statistic's moments, in memory that does not grow with the draws."""
        stream = self._run(partial(self._chunk_moments, statistic), draws, seed, executor)
        totals = next(stream)
        for parts in stream:
            totals = tuple(total + part for total, part in zip(totals, parts, strict=True))
        return totals

    def _run(
        self, work: Callable[[Any], Result], draws: int, seed: Any, executor: Executor | None
    ) -> Iterator[Result]:
        """`seed` is a whole number, or a tuple of them for one of its independent streams."""
        draws = whole_number("draws", draws)
        root, *stream = (
            whole_number("seed", part, least=0)
            for part in (seed if isinstance(seed, tuple) and seed else [seed])
        )
        tasks = (
            (np.random.SeedSequence(root, spawn_key=(*stream, i)), min(self.chunk, draws - start))
            for i, start in enumerate(range(0, draws, self.chunk))
        )
        return run_tasks(work, tasks, executor)

    def _draw_chunk(
        self, statistic: Statistic, task: tuple[np.random.SeedSequence, int]
    ) -> tuple[Array, ...]:
        seed, count = task
        rng = np.random.Generator(np.random.SFC64(seed))  # the fastest of NumPy's generators
        # Once glibc has seen a large block freed, it stops returning each batch's arrays to the
        # system. Faulting them in again took a third of the time. This block is never touched.
        np.empty(8 * BLOCK)
        batches = []
        with single_threaded_blas():  # in a worker process too: threads would change the rounding
            for _ in range(0, count, self._batch):
                layers = self._draw_batch(rng)
                batches.append(statistic(layers))
                for _ in layers:  # a statistic that stops early must not shift the stream
                    pass
        return tuple(np.concatenate(parts)[:count] for parts in zip(*batches, strict=True))

    def _chunk_moments(self, statistic: Statistic, task: Any) -> tuple[Moments, ...]:
        return tuple(map(Moments.of, self._draw_chunk(statistic, task)))

    def _draw_batch(self, rng: np.random.Generator) -> Iterator[LayerDraw]:
        first = self._first
        draw = LayerDraw(first.layer, 1, first.features, first.rows, first.products, first.root)
        following = [*(layer.activation for layer in self.layers[1:]), None]
        plan = zip(self.layers, self._rows, self._columns, self.exact, following, strict=True)
        for layer, rows, width, exact, s in plan:
            if layer.activation is not None:
                draw = LayerDraw(layer, draw.number + 1, layer.activation(draw.z), rows)
            (draw.draw_exact if exact else draw.draw_literal)(rng, self._batch, width)
            if not layer.is_gaussian:
                restore_ties(draw.z, layer, layer.spread(draw.features), s)
            yield draw


def require_draws_fit(draws: int, numbers_each: int) -> None:
    require_memory(
        (draws, numbers_each),
        f"The result of {draws:,} draws",
        "Ask for fewer draws, or pass stream=True to keep only their moments.",
    )


def _layers_and_inputs(net: Any, x: Any) -> tuple[tuple[Dense, ...], Array]:
    """The inputs as (inputs, positions, channels)."""
    if is_generalised(net):
        return net.layers, net.inputs(x)
    return require_network(net).layers, input_rows(x)[:, None]


def _points(rows: slice | np.ndarray, positions: int) -> slice | np.ndarray:
    if isinstance(rows, slice):
        return rows
    return np.ravel(rows[:, None] * positions + np.arange(positions))


def _distinct_rows(x: Array) -> tuple[Array, slice | np.ndarray]:
    places: dict[bytes, int] = {}
    rows = np.array([places.setdefault(row.tobytes(), len(places)) for row in x + 0.0])  # -0 is 0
    if len(places) == len(x):
        return x, slice(None)
    return x[np.unique(rows, return_index=True)[1]], rows


def _is_exact(method: str, inputs: int, layer: Dense, fan_in: int, width: int) -> bool:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}; got {quoted(method)}.")
    if method == "exact" and not layer.weights.is_gaussian:
        raise InputError(
            f"method='exact' needs Gaussian weights, not {layer.weights}. Use 'auto' or 'literal'."
        )
    if method != "auto" or not layer.weights.is_gaussian:
        return method == "exact"
    # Costs in random numbers: one buys some 150 multiply-adds. Layer 1 is factored only once.
    factoring = 0 if layer.activation is None else 20 + inputs**2 * (1 + (fan_in + inputs) / 300)
    return inputs < fan_in and factoring < width * (fan_in - inputs) * (1 + inputs / 150)
