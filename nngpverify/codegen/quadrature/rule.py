"""The rule for one panel: Gauss-Legendre, with its nodes moved towards the ends.

An activation turns within about 1 of a panel's end, and a panel can be 85 long. The change of
variable 3 t^2 - 2 t^3 puts nodes there, and makes a square root at an end analytic.
"""

from functools import cache
from typing import NamedTuple

from scipy.special import roots_legendre


class Rule(NamedTuple):
    """`count` nodes a panel, out to where the density has fallen by exp(-reach^2 / 2)."""

    count: int  # type: ignore[assignment]
    reach: float

    @property
    def name(self) -> str:
        return f"panel_rule{self.count}"

    def finer(self) -> "Rule":
        return RULES[RULES.index(self) + 1]

    def source(self, target: str) -> str:
        about = "Gauss-Legendre nodes and weights on [0, 1], moved towards the ends."
        if target == "c":
            rows = "".join(f"    {{{node!r}, {weight!r}}},\n" for node, weight in _table(self))
            return f"/* {about} */\nstatic const double {self.name}[][2] = {{\n{rows}}};\n"
        rows = "".join(f"        {pair!r},\n" for pair in _table(self))
        return f'def {self.name}():\n    """{about}"""\n    return (\n{rows}    )\n'


# Each rule is both finer and wider than the last, so that a comparison tests both.
RULES = (
    *(Rule(48, 8.25), Rule(56, 8.5), Rule(64, 8.75), Rule(72, 9.0), Rule(80, 9.25)),
    *(Rule(96, 10.0), Rule(128, 11.5), Rule(176, 13.5), Rule(256, 17.0)),
)


@cache
def _table(rule: Rule) -> list[tuple[float, float]]:
    roots, weights = roots_legendre(rule.count)
    t = (1 + roots) / 2
    nodes, weights = t * t * (3 - 2 * t), 3 * t * (1 - t) * weights
    return list(zip(nodes.tolist(), weights.tolist(), strict=True))
