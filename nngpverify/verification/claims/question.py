"""What is asked: which function a claim should be, and on which part of the domain."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import sympy
from sympy.logic.boolalg import Boolean

from nngpverify.kernel.kernel import Kernel
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.report.data import Evidence, Section, Verdict
from nngpverify.symbolic.special import Phi, Phi2
from nngpverify.verification.claims.reading import COV, VAR1, VAR2
from nngpverify.verification.claims.values import Values, holds_at, precision

Parameters = tuple[sympy.Expr, ...]

_MOST_CASES = 16


class Sample(NamedTuple):
    """An exact point, with a value for each parameter of the activation."""

    var1: sympy.Expr
    var2: sympy.Expr
    cov: sympy.Expr
    parameters: Parameters = ()

    @property
    def rho(self) -> sympy.Expr:
        return self.cov / sympy.sqrt(self.var1 * self.var2) if self.cov else sympy.S.Zero

    @property
    def determinant(self) -> sympy.Expr:
        return self.var1 * self.var2 - self.cov**2

    def complexity(self) -> tuple[int, bool, bool]:
        """Orders points by how easy they are to check by hand."""
        numbers = (self.var1, self.var2, self.cov, *self.parameters)
        bits = sum(n.p.bit_length() + n.q.bit_length() if n.is_Rational else 200 for n in numbers)
        edge = 4 * (self.var1 * self.var2 == 0) + 2 * (self.determinant == 0)
        return bits + edge, _sign(self.cov) == -1, _sign(self.var1 - self.var2) == 1


@dataclass(frozen=True)
class Question:
    """Is the claim `scale` times `kernel`, wherever `where` holds?"""

    kernel: Kernel
    scale: sympy.Expr
    where: Boolean

    @property
    def name(self) -> str:
        name = self.kernel.name if self.kernel.variables else "the kernel"
        return name if self.scale == 1 else f"{self.scale} times {name}"

    @cached_property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        return (VAR1, VAR2, COV, *self.kernel.activation.symbols)

    @cached_property
    def is_elementary(self) -> bool:
        """Whether precise values are cheap, at any scale."""
        return self.kernel.is_closed_form and not self.kernel.expr.has(Phi, Phi2)

    @cached_property
    def cases(self) -> list[Boolean]:
        """Conjunctions whose union is `where`."""
        if len(self.where.atoms(sympy.Rel)) > _MOST_CASES:
            return [sympy.to_nnf(self.where, simplify=False)]
        return sorted(sympy.Or.make_args(sympy.to_dnf(self.where)), key=str)

    def values(self, sample: Sample) -> Values:
        return dict(zip(self.symbols, (*sample[:3], *sample.parameters), strict=True))

    def bound(self, parameters: Parameters) -> Kernel | None:
        """The kernel at these values of the parameters, or None if it has none there."""
        return _bound(self.kernel, parameters)

    def truth(self, parameters: Parameters, *points: Any) -> Array:
        """Float64 values of what the claim should be."""
        kernel = self.bound(parameters)
        assert kernel is not None
        values: Array = float(self.scale) * kernel(*points)
        return values

    def within(self, samples: Iterable[Sample]) -> list[Sample]:
        """Those in the checked domain, simplest first."""
        with precision(256):
            kept = [
                sample
                for sample in dict.fromkeys(samples)
                if self.exists(sample) and holds_at(self.where, self.values(sample))
            ]
        return sorted(kept, key=Sample.complexity)

    def exists(self, sample: Sample) -> bool:
        """Whether the point is a covariance at which the expectation converges."""
        if not all(_sign(n) in (0, 1) for n in (sample.var1, sample.var2, sample.determinant)):
            return False
        if (kernel := self.bound(sample.parameters)) is None:
            return False
        limit = kernel.activation.variance_limit
        return limit == math.inf or max(map(float, sample[:2])) < limit


@dataclass(frozen=True)
class Finding:
    """The answer, before it is laid out as a report."""

    verdict: Verdict
    evidence: Evidence
    summary: str
    sections: Sequence[Section]
    reasons: Sequence[str] = ()
    counterexample: Sample | None = None
    proved: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)


def solved(condition: Boolean, unknowns: Iterable[sympy.Symbol]) -> dict[sympy.Symbol, sympy.Expr]:
    """What the linear equations of a conjunction force, for as many unknowns as they fix."""
    forced: dict[sympy.Symbol, sympy.Expr] = {}
    unknowns = list(unknowns)
    for test in sorted(sympy.And.make_args(condition), key=str):
        if not isinstance(test, sympy.Eq):
            continue
        left, right = sorted(test.args, key=lambda side: not isinstance(side, sympy.acos))
        if isinstance(left, sympy.acos):
            left, right = left.args[0], sympy.cos(right)
        gap = (left - right).xreplace(forced)
        for unknown in unknowns:
            rest, term = gap.as_independent(unknown, as_Add=True)
            slope, power = term.as_independent(unknown, as_Add=False)
            if power == unknown and slope.is_nonzero:
                step = {unknown: -rest / slope}
                forced = {symbol: value.xreplace(step) for symbol, value in forced.items()} | step
                break
    return forced


def _sign(number: sympy.Expr) -> Any:
    """SymPy's own deductions take far longer than a look at the numerator."""
    return (number.p > 0) - (number.p < 0) if number.is_Rational else sympy.sign(number)


@lru_cache(maxsize=256)
def _bound(kernel: Kernel, parameters: Parameters) -> Kernel | None:
    if not parameters:
        return kernel
    try:
        fixed = kernel.subs(**dict(zip(kernel.parameters, parameters, strict=True)))
        fixed.activation.variance_limit  # noqa: B018 - a kernel that diverges fails here
    except InputError:
        return None
    return fixed
