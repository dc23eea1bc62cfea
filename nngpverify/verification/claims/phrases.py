"""Numbers and points, as the sentences of a report give them."""

import math
import re
from fractions import Fraction
from typing import Any

import sympy

from nngpverify.verification.claims.question import Question, Sample


def short(number: float, digits: int = 3) -> str:
    """1e-5, not 1e-05 or 9.99987e-06."""
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{number:.{digits}g}")


def plain(number: sympy.Expr) -> Any:
    """A float if that is exact, and otherwise a Fraction or the SymPy number."""
    if not number.is_Rational:
        return number
    fraction = Fraction(number.p, number.q)
    return float(fraction) if abs(fraction) < 1e308 and float(fraction) == fraction else fraction


def point(question: Question, sample: Sample) -> str:
    values = question.values(sample).items()
    return ", ".join(f"{name} = {str(plain(value)).removesuffix('.0')}" for name, value in values)


def matching_digits(log10_error: float) -> int:
    """Two numbers match to n digits if they differ by less than 3 parts in 10^n."""
    return math.floor(math.log10(3) - log10_error)


def recognised(number: float, tolerance: float) -> sympy.Expr | None:
    """A small fraction times a power of pi, or the root of one, if that is `number`."""
    for root, power in ((1, 0), (1, 1), (1, -1), (2, 0), (2, 1), (2, -1), (1, 2), (1, -2)):
        if not 1e-6 < abs(number) < 1e6:
            break
        rest = abs(number) ** root / math.pi**power
        fraction = Fraction(rest).limit_denominator(16 if power or root > 1 else 100)
        if abs(fraction - rest) <= root * tolerance * rest and fraction.numerator <= 1000:
            size = sympy.root(sympy.Rational(fraction) * sympy.pi**power, root)
            return size if number > 0 else -size
    return None
