"""The points at which a claim is tried: a grid with every edge, then the claim's own thresholds."""

import math
import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product

import sympy
from sympy import Rational

from nngpverify.model.errors import InputError
from nngpverify.verification.claims.branches import unreached
from nngpverify.verification.claims.question import Finding, Question, Sample, solved
from nngpverify.verification.claims.reading import COV, POSITIVE, VAR1, VAR2
from nngpverify.verification.claims.thresholds import beside_thresholds, switches
from nngpverify.verification.claims.values import UndecidedError, UndefinedError, substituted

_HALF, _ZERO = Rational(1, 2), sympy.S.Zero
_VARIANCES = [(1, 1), (2, 2), (1, 4), (4, 1), (3, 3), (Rational(1, 4), Rational(1, 4)), (2, 8)]
_FEW_CORRELATIONS = [_ZERO, _HALF, -_HALF, sympy.S.One, -sympy.S.One]
_EQUATIONS = "Write an equation with one argument alone on its left, as in 'var2 == var1^2'."
_PARAMETERS = [Rational(n, 4) for n in (2, 8, -6, 1, -1, 0, 4, -4, 13)]


def grid(exponents: Iterable[int], gaps: Iterable[int], scattered: int) -> list[Sample]:
    """Variances of 4^exponent, correlations within 2^-gap of +-1, and generic points.

    Every number is a float32 unless an exponent or a gap is too large for that.
    """
    near = [side * (1 - _HALF**gap) for gap in gaps for side in (1, -1)]
    plan = [(pair, _FEW_CORRELATIONS) for pair in _VARIANCES]
    plan += [(pair, near) for pair in ((1, 1), (1, 4))]
    for scale in (Rational(4) ** exponent for exponent in exponents):
        plan += [((scale, scale), _FEW_CORRELATIONS)]
        plan += [((scale, 1), [_HALF, -1]), ((1, scale), [-_HALF]), ((scale, 1 / scale), [_HALF])]
    points = [at(var1, var2, rho) for (var1, var2), correlations in plan for rho in correlations]
    points += [at(var1, var2, 0) for var1, var2 in ((0, 1), (1, 0), (0, 0), (0, 4), (4, 0))]
    return points + list(islice(generic(), scattered))


def generic() -> Iterator[Sample]:
    """Points with nothing special about them, in a fixed order, of both signs of correlation."""
    source = random.Random(0)
    while True:
        for side in (1, -1):
            var1, var2 = (4 ** source.uniform(-1, 1.2) for _ in range(2))
            cov = side * source.uniform(0.02, 0.98) * math.sqrt(var1 * var2)
            yield Sample(*(Rational(round(n * 2**20), 2**20) for n in (var1, var2, cov)))


def at(var1: object, var2: object, rho: object) -> Sample:
    first, second = Rational(var1), Rational(var2)
    return Sample(first, second, sympy.sqrt(first * second) * rho)


def in_domain(question: Question, points: list[Sample], settings: int = 5) -> list[Sample]:
    """`points` moved into the checked domain, at some `settings` of the parameters."""
    samples = [
        sample._replace(parameters=parameters)
        for parameters in islice(_parameter_values(question), settings)
        for sample in _below_limit(question, parameters, points)
    ]
    samples = [moved for case in question.cases for moved in _on_equations(question, case, samples)]
    found = question.within(samples)
    if limits := [s for s in switches(question.where) if s not in (VAR1, VAR2, COV)]:
        starts = (found or sorted(filter(question.exists, samples), key=Sample.complexity))[:12]
        starts = [s for s in starts if s.cov and s.determinant][:2] or starts[:1]
        beside = beside_thresholds(question, limits, starts)
        moved = [m for case in question.cases for m in _on_equations(question, case, beside)]
        found = question.within([*found, *moved, *_other_correlations(question.within(moved))])
    if not found:
        raise InputError(
            "No point was found at which `where` holds and the kernel exists. The domain is "
            f"var1 >= 0, var2 >= 0 and |cov| <= sqrt(var1*var2). {_EQUATIONS}"
        )
    return found


def unsampled(question: Question, samples: list[Sample]) -> Finding | None:
    """Agreement in one part of `where` says nothing of another."""
    if len(question.cases) == 1 or (case := unreached(question, question.cases, samples)) is None:
        return None
    summary = f"It agrees at every sampled point, but none was found where {case}. {_EQUATIONS}"
    return Finding("inconclusive", "high-precision", summary, [])


def _parameter_values(question: Question) -> Iterator[tuple[sympy.Expr, ...]]:
    """Different values for different parameters, of every sign that each may have."""
    count = len(question.kernel.parameters)
    shifted = ([*_PARAMETERS[i:], *_PARAMETERS[:i]][:count] for i in range(len(_PARAMETERS)))
    choices = [*map(tuple, shifted), *islice(product(_PARAMETERS[:3], repeat=count), 81)]
    return (values for values in dict.fromkeys(choices) if question.bound(values) is not None)


def _below_limit(
    question: Question, parameters: tuple[sympy.Expr, ...], points: list[Sample]
) -> list[Sample]:
    """If the kernel diverges past some variance, the same pattern of points under that."""
    kernel = question.bound(parameters)
    if kernel is None or (limit := kernel.activation.variance_limit) == math.inf:
        return points
    unit = Rational(2) ** (math.floor(math.log2(limit)) - 3)
    close = Rational(math.floor(limit * 0.99 / unit * 64), 64) * unit
    return [
        *(Sample(*(unit * number for number in point[:3])) for point in points),
        *(at(close, close, rho) for rho in _FEW_CORRELATIONS),
    ]


def _on_equations(question: Question, case: sympy.Basic, samples: list[Sample]) -> list[Sample]:
    """Each sample with the arguments that `case` fixes, at the same correlation if that is free."""
    symbols = [POSITIVE.get(symbol, symbol) for symbol in question.symbols]
    forced = solved(case, question.symbols[::-1])
    if not forced.keys() & {COV}:  # an equation in rho can be solved only for positive variances
        forced = solved(case.xreplace(POSITIVE), symbols[::-1]) or forced
    if not forced:
        return samples
    names = {symbol.name: value for symbol, value in forced.items()}
    moved = []
    for sample in samples:
        values = dict(question.values(sample))
        values |= {POSITIVE[symbol]: values[symbol] for symbol in POSITIVE}
        with suppress(UndefinedError, UndecidedError):
            var1, var2, cov, *rest = (substituted(names.get(s.name, s), values) for s in symbols)
            moved.append(Sample(var1, var2, cov, tuple(rest)))
            if "cov" not in names:
                moved.append(moved[-1]._replace(cov=sample.rho * sympy.sqrt(var1 * var2)))
    return moved


def _other_correlations(samples: list[Sample]) -> list[Sample]:
    return [
        sample._replace(cov=rho * sympy.sqrt(sample.var1 * sample.var2))
        for sample in samples[:12]
        for rho in _FEW_CORRELATIONS
    ]
