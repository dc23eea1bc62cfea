"""Outputs and empirical kernels of random finite networks."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, Generic, Literal, TypeVar, overload

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.finite.moments import Moments
from nngpverify.finite.sampler import Sampler, require_draws_fit
from nngpverify.model.arrays import Array
from nngpverify.model.layers import Dense
from nngpverify.model.limits import whole_number
from nngpverify.runtime.memory import require_memory

Kept = TypeVar("Kept", Array, Moments)


@dataclass(frozen=True, eq=False)
class Simulation(Generic[Kept]):
    """Every draw along axis 0, or their `Moments` if they were streamed."""

    outputs: Kept  # (draws, m, n_out)
    kernels: Kept | None  # (draws, depth + 1, m, m): S^1 .. S^(depth+1), if asked for
    widths: tuple[int, ...]
    methods: tuple[str, ...]  # how each layer was drawn
    draws: int
    seed: int

    def __repr__(self) -> str:
        return f"Simulation(draws={self.draws}, widths={self.widths}, seed={self.seed})"


@overload
def simulate(
    net: Any, x: Any, *, stream: Literal[False] = False, **options: Any
) -> Simulation[Array]: ...
@overload
def simulate(net: Any, x: Any, *, stream: Literal[True], **options: Any) -> Simulation[Moments]: ...
def simulate(  # type: ignore[misc]
    net: Any,
    x: Any,
    *,
    width: Any,
    draws: int = 1000,
    seed: int = 0,
    n_out: int = 1,
    kernels: bool = False,
    stream: bool = False,
    method: str = "auto",
    executor: Executor | None = None,
) -> Simulation[Any]:
    """Draw independent random networks, and run each on the rows of `x`.

    `width` is one number, or one for each hidden layer. `method` is "literal" (weight matrices),
    "exact" (neurons from N(0, S), which is the same law for Gaussian weights), or "auto" for the
    cheaper valid one at each layer. A seed gives the same draws on any threads or `executor`.
    """
    draws = whole_number("draws", draws)
    sampler = Sampler(net, x, width, n_out=n_out, method=method)
    kept_layers = _alike(net.layers) if kernels else 0
    each = sampler.size * (sampler.widths[-1] + kept_layers * sampler.size)
    if stream:
        require_memory((16, each), "Streaming these moments", "Use fewer inputs.")
    else:
        require_draws_fit(draws, each)
    gather = sampler.moments if stream else sampler.collect
    statistic = partial(_outputs, skipped=len(net.layers) - kept_layers)
    kept: tuple[Any, ...] = gather(statistic, draws, seed, executor)
    methods = tuple("exact" if exact else "literal" for exact in sampler.exact)
    return Simulation(
        kept[0], kept[1] if kernels else None, sampler.widths[:-1], methods, draws, seed
    )


def empirical_kernels(layers: Iterator[LayerDraw]) -> tuple[Array]:
    """The statistic S^1 .. S^(depth+1)."""
    return (np.stack([draw.kernel for draw in layers], axis=1),)


def _alike(layers: tuple[Dense, ...]) -> int:
    """How many of the last layers have the output's positions, so that their kernels stack."""
    return len(list(takewhile(lambda n: n.positions == layers[-1].positions, reversed(layers))))


def _outputs(layers: Iterator[LayerDraw], skipped: int) -> tuple[Array, ...]:
    kept = []
    for draw in layers:
        if draw.number > skipped:
            kept.append(draw.kernel)
    return (draw.preactivations, np.stack(kept, axis=1)) if kept else (draw.preactivations,)
