"""The floating-point points at which code is tried, and the tolerance of each dtype."""

from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sympy

from nngpverify.model.errors import InputError
from nngpverify.verification.claims.question import Question, Sample
from nngpverify.verification.claims.samples import at, generic, grid, in_domain
from nngpverify.verification.claims.values import holds_at, precision


class Format(NamedTuple):
    """A dtype's default tolerance, and the variances tried in it as powers of 4."""

    tolerance: float
    exponents: tuple[int, ...]  # up to where a product of four variances stays finite
    beyond: tuple[int, ...]
    gaps: tuple[int, ...]


FORMATS = {
    "float64": Format(
        1e-11, (2, 4, 7, 10, 15, 30, 60, 120), (200, 330, 498), (5, 10, 15, 20, 30, 40, 52)
    ),
    "float32": Format(5e-6, (2, 4, 7, 10, 15), (25, 40, 61), (5, 10, 15, 20, 23)),
}
_REACH_OF_SERIES = 7


def reach(question: Question, dtype: Any) -> int:
    """The default verdict covers variances from 4^-reach to 4^reach, and 0."""
    return FORMATS[dtype.name].exponents[-1] if question.is_elementary else _REACH_OF_SERIES


@lru_cache(maxsize=16)
def float_samples(question: Question, dtype: Any) -> list[Sample]:
    """Points of the checked domain that `dtype` holds exactly, simplest first."""
    layout, rational = FORMATS[dtype.name], sympy.Rational
    exponents = [e for e in layout.exponents if e <= reach(question, dtype)]
    exponents += layout.beyond if question.is_elementary else ()
    points = grid([side * e for e in exponents for side in (1, -1)], layout.gaps, 0)
    # Thirds and tenths fill every bit, so that each operation has something to round.
    edges = [side * (1 - rational(1, 3 * 2**gap)) for gap in layout.gaps for side in (1, -1)]
    points += [at(rational(3, 10), rational(6, 5), rho) for rho in (*edges, 1, -1)]
    points += [
        at(rational(n, 10), rational(n, 10), side) for n in (1, 3, 7, 57) for side in (1, -1)
    ]
    for index, sample in enumerate(islice(generic(), 160 if question.is_elementary else 60)):
        size = rational(4) ** (index // 2 % 9 - 4 if index % 3 == 0 else 0) * rational(31, 30)
        points.append(Sample(*(size * number for number in sample[:3])))
    # No float lies on var1 == 1/10, so after rounding only the other tests can be held to.
    tests = sympy.to_nnf(question.where)
    tests = tests.xreplace(dict.fromkeys(tests.atoms(sympy.Eq), sympy.true))
    rounded = (_rounded(sample, dtype) for sample in in_domain(question, points, settings=3))
    with precision(256):
        kept = [
            sample
            for sample in dict.fromkeys(rounded)
            if sample and question.exists(sample) and holds_at(tests, question.values(sample))
        ]
    if not kept:
        raise InputError(f"No {dtype.name} point was found at which `where` holds. Widen it.")
    return sorted(kept, key=Sample.complexity)


def _rounded(sample: Sample, dtype: Any) -> Sample | None:
    with np.errstate(all="ignore"):
        var1, var2, cov, *rest = floats = np.array([*sample[:3], *sample.parameters], float).astype(
            dtype
        )
    if not np.isfinite(floats).all():
        return None
    while Fraction(float(cov)) ** 2 > Fraction(float(var1)) * Fraction(float(var2)):
        cov = np.nextafter(cov, 0 * cov) if var1 and var2 else 0 * cov
    first, second, third, *others = (sympy.Rational(float(n)) for n in (var1, var2, cov, *rest))
    return Sample(first, second, third, tuple(others))
