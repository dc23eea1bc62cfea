"""Points on and beside the places where a formula changes branch or may lose its value.

A grid misses a narrow window, but the formula itself says where the window is.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import combinations, islice, pairwise, product
from typing import Any

import sympy
from flint import arb, fmpq

from nngpverify.verification.claims.question import Question, Sample
from nngpverify.verification.claims.reading import COV, VAR1, VAR2
from nngpverify.verification.claims.values import (
    RANGES,
    UndecidedError,
    UndefinedError,
    Walk,
    precision,
    substituted,
)

_ROUNDS = 3
_MOST_STARTS = 8
_MOST_SWITCHES = 24
_MOST_COMBINED = 20_000
_MOST_ROOTS = 6
_BISECTIONS = 200
_POSITION, _SIZE = sympy.Dummy("position", real=True), sympy.Dummy("size", positive=True)
_POWERS = [Fraction(2) ** n for k in (1, 2, 3, 5, 8, 16, 32, 64, 128, 256, 1024) for n in (k, -k)]
_SIZES = sorted({*_POWERS, *(Fraction(n, 4) for n in range(1, 17))})
_REALS = sorted({Fraction(0), *_SIZES, *(-size for size in _SIZES)})
_CORRELATIONS = [Fraction(n, 16) for n in range(-16, 17)]


def switches(expr: sympy.Basic) -> list[sympy.Expr]:
    """Expressions at whose zeros `expr` may switch, peak or be undefined; conditions first."""
    found = [test.lhs - test.rhs for test in sorted(expr.atoms(sympy.Rel), key=str)]
    for node in sympy.preorder_traversal(expr):
        name = type(node).__name__
        if name in ("Max", "Min"):
            found += [first - second for first, second in combinations(node.args, 2)]
        elif name in ("Abs", "sign", "atan2", "exp", "erf", "erfc", "tanh", "Phi"):
            found.append(node.args[0])
        elif name in RANGES:
            found += [node.args[0] - end for end in RANGES[name][:2] if end is not None]
        elif name == "tan":
            found.append(sympy.cos(node.args[0]))
        elif node.is_Pow and not (node.exp.is_Integer and node.exp > 0):
            found.append(node.base)
    # A round window is found by its centre, where the gradient vanishes.
    curved = [switch for switch in found if switch.is_polynomial()]
    found += [switch.diff(s) for switch in curved for s in sorted(switch.free_symbols, key=str)]
    return [switch for switch in dict.fromkeys(found) if switch.free_symbols]


def beside_thresholds(
    question: Question, limits: list[sympy.Expr], starts: list[Sample]
) -> list[Sample]:
    """Move from `starts` along one coordinate at a time, to the zeros of `limits` and past them."""
    limits = limits[:_MOST_SWITCHES]
    found: dict[Sample, None] = {}
    lines, patterns = set(), set()

    def novel(samples: Iterable[Sample]) -> Iterator[Sample]:
        """Those at which the switches have a pattern of signs that is new."""
        for sample in samples:
            if sample.var1 * sample.var2 and question.exists(sample):
                walk = Walk(question.values(sample))
                if (pattern := tuple(_side(walk, limit) for limit in limits)) not in patterns:
                    patterns.add(pattern)
                    yield sample

    with precision(2 * _BISECTIONS):
        for number in range(_ROUNDS):
            for line, scan in (pair for start in starts for pair in _lines(start)):
                if line not in lines:
                    lines.add(line)
                    found |= dict.fromkeys(_along(question, limits, line, scan))
            starts = list(novel(sorted(found, key=Sample.complexity)))
            if number == 0:
                starts[:0] = novel(islice(_combined(starts), _MOST_COMBINED))
                found |= dict.fromkeys(starts)
            starts = sorted(starts, key=lambda s: not s.determinant)[:_MOST_STARTS]
    return list(found)


def _combined(samples: list[Sample]) -> Iterator[Sample]:
    """Every mixture of their coordinates: a box is entered by meeting all its sides at once."""
    columns: list[Any] = [dict.fromkeys(sample[i] for sample in samples) for i in range(4)]
    var1s, var2s, covs, parameters = columns
    rhos = [*dict.fromkeys(sample.rho for sample in samples if sample.rho.is_Rational)]
    for values, var1, var2 in product(parameters, var1s, var2s):
        edge = sympy.sqrt(var1 * var2)
        for cov in (*covs, *(rho * edge for rho in rhos)):
            yield Sample(var1, var2, cov, values)


def _lines(start: Sample) -> Iterator[tuple[Sample, list[Fraction]]]:
    """Samples with one free coordinate, each with the positions at which to look for a zero."""
    var1, var2, _, parameters = start
    for first, second in ((_SIZE, var2), (var1, _SIZE), (_SIZE, _SIZE)):
        yield Sample(first, second, start.rho * sympy.sqrt(first * second), parameters), _SIZES
    yield start._replace(cov=_POSITION * sympy.sqrt(var1 * var2)), _CORRELATIONS
    for i in range(len(parameters)):
        yield start._replace(parameters=(*parameters[:i], _POSITION, *parameters[i + 1 :])), _REALS


def _along(
    question: Question, limits: list[sympy.Expr], line: Sample, scan: list[Fraction]
) -> Iterator[Sample]:
    free = _SIZE if scan is _SIZES else _POSITION
    roots: set[sympy.Expr] = set()
    for limit in limits:
        with suppress(UndefinedError, UndecidedError):
            if limit not in (VAR1, VAR2, COV):
                roots |= _zeros(substituted(limit, question.values(line)), free, scan)
    low, high = (-1, 1) if scan is _CORRELATIONS else (0 if free is _SIZE else -sympy.oo, sympy.oo)
    inside = sorted(root for root in roots if low < root < high)
    if not inside:
        return
    outer = max(low, inside[0] - abs(inside[0]) - 1), min(high, inside[-1] + abs(inside[-1]) + 1)
    ends = [_fraction(end) for end in (outer[0], *inside, outer[1])]
    between = [
        _binary_fraction(a + (b - a) * near, a + (b - a) * far)
        for a, b in pairwise(ends)
        for near, far in ((Fraction(1, 64), Fraction(63, 64)), (Fraction(1, 4096), Fraction(1, 64)))
        if a < b
    ]
    floats = [Fraction(float(end)) for end in ends if abs(end) < 1e300]
    for position in (*inside, *map(sympy.Rational, between + floats)):
        var1, var2, cov, *rest = (
            n.xreplace({free: position}) for n in question.values(line).values()
        )
        yield Sample(var1, var2, cov, tuple(rest))


def _zeros(curve: sympy.Expr, free: sympy.Symbol, scan: list[Fraction]) -> set[sympy.Expr]:
    """Exact zeros of a low polynomial; otherwise the changes of sign of it and of its slope."""
    if not curve.has(free):
        return set()
    is_small = all(p.exp.is_Rational and p.exp <= 2 for p in curve.atoms(sympy.Pow))
    is_small &= sympy.count_ops(curve) < 12
    if is_small and (polynomial := curve.as_poly(free)) is not None and polynomial.degree() <= 2:
        roots = [*sympy.roots(polynomial), *sympy.roots(polynomial.diff())]
        return {root for root in roots if root.is_real}

    def side(expr: sympy.Expr) -> Callable[[Fraction], int]:
        return lambda z: _side(Walk({free: fmpq(z.numerator, z.denominator)}), expr)

    turns = _crossings(side(curve.diff(free)), scan)
    return set(map(sympy.Rational, [*turns, *_crossings(side(curve), sorted({*scan, *turns}))]))


def _crossings(side: Callable[[Fraction], int], scan: list[Fraction]) -> list[Fraction]:
    signed = [(position, sign) for position in scan if (sign := side(position))]
    brackets = [(a, b, sign) for (a, sign), (b, other) in pairwise(signed) if sign != other]
    roots = []
    for low, high, sign in brackets[:_MOST_ROOTS]:
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if side(middle) == sign else (low, middle)
        roots.append(_simplest(low, high))
    return roots


def _side(walk: Walk, expr: sympy.Expr) -> int:
    try:
        value = walk(expr)
    except (UndefinedError, UndecidedError):
        return 0
    return int(value > 0) - int(value < 0)


def _fraction(number: sympy.Expr | int) -> Fraction:
    value = Walk({})(sympy.S(number))
    value = value.mid().fmpq() if isinstance(value, arb) else value
    return Fraction(int(value.p), int(value.q))


def _binary_fraction(low: Fraction, high: Fraction) -> Fraction:
    """The number of fewest bits from `low` to `high`, so that a float can usually hold it."""
    if low <= 0 <= high:
        return Fraction(0)
    step = Fraction(2) ** math.ceil(abs(low) + abs(high)).bit_length()
    while (found := math.ceil(low / step) * step) > high:
        step /= 2
    return found


def _simplest(low: Fraction, high: Fraction) -> Fraction:
    """The fraction of least denominator from `low` to `high`, by continued fractions."""
    if low <= 0 <= high:
        return Fraction(0)
    if high < 0:
        return -_simplest(-high, -low)
    whole = -(-low // 1)
    if whole <= high:
        return Fraction(whole)
    return whole - 1 + 1 / _simplest(1 / (high - whole + 1), 1 / (low - whole + 1))
