"""The stable rewrites without their guards, for points at which nothing leaves the range.

Code built here runs with the processor's flags set to raise, and gives way to the general form.
"""

from collections.abc import Mapping

import sympy

from nngpverify.codegen.coordinates import ordinary
from nngpverify.codegen.graph import Node, lift, walk
from nngpverify.codegen.polynomials import RHO, SD
from nngpverify.codegen.products import Factors, with_one_root
from nngpverify.codegen.stable import StableBuilder
from nngpverify.symbolic.edges import ClosedForm


def ordinary_form(form: ClosedForm, parameters: Mapping[sympy.Symbol, Node]) -> Node:
    value = _Builder(ordinary(), parameters, "where they help").stable(form.inside)
    plain: dict[Node, Node] = {}
    for node in walk([value]):
        op = "*" if node.op == "times" else node.op
        plain[node] = Node(op, *(plain[child] for child in node.args), label=node.label)
    return plain[value]


class _Builder(StableBuilder):
    divides_through = False

    def product(self, factors: Factors, to_ends: bool = False, shape: Node | None = None) -> Node:
        """One division, and one square root above and below it."""
        powers = {base: sympy.S(power) for base, power in factors.powers.items() if power}
        angular, _ = self._angular(powers, False)
        rho = powers.pop(RHO, sympy.S.Zero)
        nodes = [
            (row.var, (powers.pop(sd, 0) - rho) / 2)
            for sd, row in zip(SD, self.at.rows, strict=True)
        ]
        to_ends |= self._magnifies(powers)
        nodes += [(self.anywhere(base, None, to_ends), power) for base, power in powers.items()]
        nodes.append((self.at.cov, rho))
        above, below = (with_one_root([(n, sign * p) for n, p in nodes]) for sign in (1, -1))
        above = self.constant(factors.constant) * above * angular * (shape or 1)
        return above if below is lift(1) else above / below
