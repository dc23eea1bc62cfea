"""Whether every K^l is invertible, which decides between Trevisan's two rates.

K^1 is judged in exact arithmetic. A later K^l that float64 cannot tell from a singular matrix is
computed again with many more digits.
"""

from dataclasses import dataclass
from typing import Any

from nngpverify.limit.matrix import layer_kernels
from nngpverify.limit.ranks import PreciseKernels, Rank, exact_rank, float_rank
from nngpverify.model.arrays import input_rows
from nngpverify.model.layers import Dense, Network, require_network
from nngpverify.report.data import Block, Curve, Plot, Section, Table
from nngpverify.runtime.memory import require_memory

_NAMED_ROWS = 12


@dataclass(frozen=True)
class Degeneracy:
    """`layers[l]` describes K^(l+1). `outside` says why Trevisan's theorems do not apply."""

    size: int
    layers: tuple[Rank, ...]
    outside: str | None

    @property
    def degenerate(self) -> bool:
        """True unless every kernel was shown to be invertible."""
        return self.rank < self.size

    @property
    def rank(self) -> int:
        """The least over the layers."""
        return min(layer.rank for layer in self.layers)

    @property
    def rows(self) -> tuple[int, ...]:
        """The inputs that take part in a linear relation, at the first layer that has one."""
        return next((layer.rows for layer in self.layers if layer.rows), ())

    @property
    def rate(self) -> float | None:
        """The exponent of the width in the bound that applies; None if neither does."""
        return None if self.outside else -0.5 if self.degenerate else -1.0

    def __str__(self) -> str:
        singular = [n for n, layer in enumerate(self.layers, 1) if layer.rank < self.size]
        if not singular:
            least = min(layer.smallest for layer in self.layers)
            finding = f"Non-degenerate: every K^l is invertible (smallest eigenvalue {least:.3g})."
        elif (first := self.layers[singular[0] - 1]).decided:
            finding = (
                f"Degenerate: K^{singular[0]} has rank {first.rank} of {self.size} "
                f"(in {first.method}), because of {_named(first.rows)}."
            )
        else:
            finding = (
                f"Taken as degenerate: K^{singular[0]} is singular to rounding on "
                f"{_named(first.rows)}, and more digits are out of reach."
            )
        if self.outside:
            return f"{finding} Trevisan's bounds do not apply: {self.outside}."
        if singular:
            return f"{finding} Only the bound W_p <= c/sqrt(n) is claimed (Theorem 4.1)."
        return f"{finding} The bound W_p <= c/n applies (Theorem 4.2)."

    def section(self) -> Section:
        """This as a part of a report."""
        table = Table(
            "The limiting kernel of each layer.",
            ["layer", "rank", "smallest eigenvalue", "decided in", "dependent rows"],
            [
                [
                    n,
                    k.rank if k.decided else f"at least {k.rank}",
                    k.smallest,
                    k.method,
                    _named(k.rows),
                ]
                for n, k in enumerate(self.layers, 1)
            ],
        )
        blocks: list[Block] = [table]
        invertible = {n: k.smallest for n, k in enumerate(self.layers, 1) if k.smallest > 0}
        if self.size > 1 and len(invertible) > 1:
            curve = Curve("invertible layers", list(invertible), list(invertible.values()))
            title = "How far each layer's kernel is from singular"
            is_steep = max(curve.y) > 10 * min(curve.y)
            blocks.append(Plot(title, "layer", "smallest eigenvalue", [curve], True, is_steep))
        data = {name: getattr(self, name) for name in ("degenerate", "rank", "rows", "rate")}
        return Section("Non-degeneracy", str(self), blocks=blocks, data=data)


def degeneracy(net: Network, x: Any) -> Degeneracy:
    """The rank and smallest eigenvalue of K^1 .. K^(depth+1), and the bound that follows.

    >>> from nngpverify import MLP
    >>> found = degeneracy(MLP(depth=1, activation="relu"), [[1, 2], [1, 2], [0, 1]])
    >>> found.rank, found.rows, found.rate
    (2, (0, 1), -0.5)
    """
    layers, x = require_network(net).layers, input_rows(x)
    require_memory(
        (8 + 2 * len(layers), len(x), len(x)), f"The ranks on {len(x):,} inputs", "Use fewer."
    )
    precise, ranks = PreciseKernels(layers, x), []
    for number, kernel in enumerate(layer_kernels(layers, x), 1):
        rank = float_rank(kernel)
        if not rank.decided and number == 1:
            rank = exact_rank(layers[0], x, rank)
        if not rank.decided:
            rank = precise.rank(number, rank)
        ranks.append(rank)
    return Degeneracy(len(x), tuple(ranks), outside_trevisan(layers))


def outside_trevisan(layers: tuple[Dense, ...]) -> str | None:
    """The first hypothesis of Theorems 4.1 and 4.2 that is not met."""
    for number, layer in enumerate(layers, 1):
        if not layer.is_gaussian:
            role = "biases" if layer.weights.is_gaussian else "weights"
            return f"layer {number} has {getattr(layer, role)} {role}"
        if (s := layer.activation) is not None and not s.hypotheses.trevisan:
            known = "is not" if s.hypotheses.trevisan is False else "is not known to be"
            return f"{s.name} {known} Lipschitz ({s.hypotheses.reason})"
    return None


def _named(rows: tuple[int, ...]) -> str:
    if len(rows) < 2:
        return f"row {rows[0]}" if rows else "none"
    if len(rows) > _NAMED_ROWS:
        return (
            f"rows {', '.join(map(str, rows[:_NAMED_ROWS]))} and {len(rows) - _NAMED_ROWS:,} more"
        )
    return f"rows {', '.join(map(str, rows[:-1]))} and {rows[-1]}"
