"""Networks of growing width, and a statistic of each."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.finite.sampler import Sampler
from nngpverify.model.arrays import Array
from nngpverify.model.layers import Network
from nngpverify.verification.simulation_plan import telling_rows

# Given the last hidden layer, outputs are independent and cheap: many of them cut the noise.
OUTPUTS = 256


class Draws(NamedTuple):
    widths: Sequence[int]
    values: list[Array]  # for each width, one entry per network along axis 0
    rate: float  # finite-width bias is expected to fall like width^-rate
    narrowness: float  # the small parameter of the expansion in 1/n, at the largest width

    def map(self, function: Callable[[Array], Array]) -> "Draws":
        return self._replace(values=[function(values) for values in self.values])


@dataclass(frozen=True)
class Study:
    """The theory is `net`'s. The draws are `simulated`'s, which differs in a negative control."""

    net: Network
    simulated: Network
    x: Array
    widths: Sequence[int]
    draws: int
    seed: int
    executor: Executor | None
    progress: Callable[[str, float], None]
    _outputs: dict[Network, Draws] = field(default_factory=dict)

    @property
    def rows(self) -> list[int]:
        return telling_rows(self.x)

    def outputs(self, net: Network) -> Draws:
        """(networks, rows, OUTPUTS) at each width."""
        if net not in self._outputs:
            self._outputs[net] = self.run(net, self.x[self.rows], np.asarray, OUTPUTS)
        return self._outputs[net]

    def run(
        self,
        net: Network,
        x: Array,
        statistic: Callable[[Array], Array],
        outputs: int | None = None,
    ) -> Draws:
        """The statistic of the last layer's (networks, m, neurons), which by default is hidden."""
        values = []
        for place, width in enumerate(self.widths):
            self.progress(f"Simulating width {width}", place / len(self.widths))
            sampler = Sampler(net, x, width, n_out=outputs or width)
            found, squares, lumps = sampler.collect(
                partial(_measured, statistic), self.draws, (self.seed, width), self.executor
            )
            values.append(found)
        rate = 0.5 if is_skewed(net) else 1.0
        return Draws(self.widths, values, rate, _narrowness(net, squares, lumps))


def is_skewed(net: Network) -> bool:
    return any(layer.weights.k3 for layer in net.layers[1:])


def with_later_layers(net: Network, **changes: Any) -> Network:
    return Network((net.layers[0], *(replace(layer, **changes) for layer in net.layers[1:])))


def _measured(
    statistic: Callable[[Array], Array], layers: Iterator[LayerDraw]
) -> tuple[Array, Array, Array]:
    """The statistic; and at each layer, the sums of s^2 and of s^4 over the square of that."""
    squares, lumps = [], []
    for draw in layers:
        with np.errstate(all="ignore"):
            power = np.square(draw.features)
            total = power.sum(axis=-1, keepdims=True)
            power /= np.where(total > 0, total, 1.0)
        shape = (len(draw.z), power.shape[1])
        squares.append(np.broadcast_to(total[..., 0], shape))
        lumps.append(np.broadcast_to(np.vecdot(power, power), shape))
    return statistic(draw.preactivations), np.stack(squares, axis=1), np.stack(lumps, axis=1)


def _narrowness(net: Network, squares: Array, lumps: Array) -> float:
    """The relative variance of a layer's norm, plus the like term from its weights' cumulants."""
    if not net.depth:
        return 0.0
    inputs, mean = squares[0, 0], squares.mean(axis=0)[1:]
    if not np.isfinite(mean).all() or not mean[:, inputs + net.layers[0].bias_var > 0].all():
        return np.inf  # what is 0 in every draw may be carried by events too rare to see
    spread = (squares[:, 1:] / np.where(mean > 0, mean, 1.0)).var(axis=0)
    cumulants = [[layer.weights.k3**2 + abs(layer.weights.k4)] for layer in net.layers[1:]]
    return float((spread + np.array(cumulants) * lumps.mean(axis=0)[1:] / 3).max())
