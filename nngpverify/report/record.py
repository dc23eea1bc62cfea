"""A report as strict JSON data, with no digit lost."""

import dataclasses
import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np

from nngpverify.model.version import __version__
from nngpverify.report.data import Findings, Formula, Plot, Table

SCHEMA_VERSION = 1
_LIBRARIES = ("sympy", "mpmath", "python-flint", "numpy", "scipy", "numba")


def as_record(findings: Findings) -> dict[str, Any]:
    """Every field, those of a subclass too, with the verdict first."""
    head = {"schema_version": SCHEMA_VERSION, "verdict": findings.verdict}
    return {**head, **_plain(findings), "versions": versions()}


def versions() -> dict[str, str]:
    import platform
    from importlib.metadata import version

    ours = {"nngpverify": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


def _plain(value: Any) -> Any:
    """A number that JSON cannot hold exactly becomes text: "-inf", "1/3", or all its digits."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, Rational):
        return _ratio(Fraction(int(value.numerator), int(value.denominator)))
    if hasattr(value, "_mpf_"):
        return _multiprecision(value._mpf_)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        fields = {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
        is_block = isinstance(value, Formula | Table | Plot)
        return {"type": type(value).__name__.lower(), **fields} if is_block else fields
    return str(value)


def _ratio(value: Fraction) -> float | str:
    if abs(value) < 1e300 and Fraction(repr(float(value))) == value:
        return float(value)
    return str(value)


def _multiprecision(parts: tuple[int, int, int, int]) -> float | str:
    from mpmath import libmp

    nearest: float = libmp.to_float(parts)
    if libmp.from_float(nearest) == parts:
        return nearest if math.isfinite(nearest) else repr(nearest)
    return str(libmp.to_str(parts, libmp.repr_dps(max(parts[3], 53))))
