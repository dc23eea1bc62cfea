"""Values and verdicts in words, the same on the terminal and on the page."""

import math
import unicodedata
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from nngpverify.model.estimate import Estimate
from nngpverify.report.data import Findings, Table

NO_MATPLOTLIB = "Plots need Matplotlib, the `plot` extra: pip install matplotlib"

_MOST_DIGITS = 17
_LONGEST_LIST = 32
_EVIDENCE = {
    "symbolic": "symbolic evidence",
    "enclosure": "rigorous enclosures at sampled points",
    "high-precision": "high-precision values at sampled points",
    "statistical": "statistical evidence from simulated networks",
}


def printable(text: str) -> str:
    """Control codes written out, so that a terminal shows them instead of obeying them."""
    return "".join(
        ascii(char)[1:-1] if char != "\n" and unicodedata.category(char)[0] == "C" else char
        for char in text
    )


def grounds(findings: Findings) -> str:
    """What the verdict rests on."""
    if findings.proved:
        return "proved symbolically on the whole checked domain"
    words = _EVIDENCE[findings.evidence]
    return f"{words}, not a proof" if findings.verdict == "verified" else words


def counterexample(findings: Findings) -> str:
    pairs = zip(("var1", "var2", "cov"), findings.counterexample or (), strict=False)
    return ", ".join(f"{name} = {setting(value)}" for name, value in pairs)


def setting(value: Any) -> str:
    """A value with all its digits, to be typed in again."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {setting(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        rest = [f"... {len(value):,} in all"] if len(value) > _LONGEST_LIST else []
        return "[" + ", ".join([*map(setting, value[:_LONGEST_LIST]), *rest]) + "]"
    if hasattr(value, "_mpf_"):
        return _rounded(value, max(_MOST_DIGITS, math.ceil(value._mpf_[3] * math.log10(2)) + 1))
    return str(value)


def cell(value: Any, plus_minus: str = "+-") -> str:
    """A value rounded for reading."""
    if value is None:
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Estimate):
        error = _rounded(value.error, 2, keep_zeros=bool(value.error))
        return f"{_known_digits(value)} {plus_minus} {error}"
    if isinstance(value, float | np.floating):
        text = _rounded(value, 6)
        # A correlation of 0.9999999 is a different case from a correlation of 1.
        return str(value) if text in ("1", "-1") and abs(value) != 1 else text
    if hasattr(value, "_mpf_"):
        return _rounded(value, 15)
    if isinstance(value, list | tuple):
        return "(" + ", ".join(cell(item, plus_minus) for item in value) + ")"
    return str(value)


def is_numeric(table: Table, column: int) -> bool:
    return all(
        isinstance(row[column], Number | Estimate | None) and not isinstance(row[column], bool)
        for row in table.rows
    )


def error_note(table: Table, plus_minus: str = "+-") -> str:
    """What the errors in a table promise."""
    meanings = {
        "bound": "a rigorous bound",
        "estimate": "an estimate of the error",
        "standard error": "one standard error",
    }
    kinds: dict[str, dict[str, None]] = {}
    for row in table.rows:
        for name, value in zip(table.columns, row, strict=True):
            if isinstance(value, Estimate):
                kinds.setdefault(meanings[value.kind], {})[name] = None
    if len(kinds) == 1:
        return f"{plus_minus} is {next(iter(kinds))}."
    parts = [f"{meaning} in {', '.join(names)}" for meaning, names in kinds.items()]
    return f"{plus_minus} is {'; '.join(parts)}." if parts else ""


def _known_digits(estimate: Estimate) -> str:
    """The value, down to the second digit of its error."""
    value, error = estimate.value, estimate.error
    if not (0 < abs(value) < math.inf and 0 < error < math.inf):
        return cell(value)
    digits = _exponent(value) - _exponent(error) + 2
    if digits > _MOST_DIGITS and hasattr(value, "_mpf_"):
        mantissa, e, exponent = _rounded(value, _MOST_DIGITS, keep_zeros=True).partition("e")
        return f"{mantissa}...{e}{exponent}"
    return _rounded(value, min(max(digits, 1), _MOST_DIGITS), keep_zeros=True)


def _exponent(value: Any) -> int:
    log10 = value.context.log10 if hasattr(value, "context") else math.log10
    return math.floor(log10(abs(value)))


def _rounded(value: Any, digits: int, *, keep_zeros: bool = False) -> str:
    if hasattr(value, "_mpf_"):
        from mpmath import libmp

        return str(libmp.to_str(value._mpf_, digits, strip_zeros=not keep_zeros))
    text = format(float(value), f"{'#' * keep_zeros}.{digits}g")
    return text.replace(".e", "e").removesuffix(".")
