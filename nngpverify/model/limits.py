"""Stated limits, well above real use. Past them, input is refused at once."""

from numbers import Integral

from nngpverify.model.errors import InputError, quoted

MAX_FORMULA_LENGTH = 10_000
MAX_NESTING = 100
MAX_FORMULA_NODES = 10_000  # once named activations are written out
MAX_EXPONENT = 100
MAX_CONSTANT_DIGITS = 1_000
MAX_BREAKS = 64
MAX_DIGITS = 1_000
MAX_DEPTH = 100_000
MAX_DERIVATIVE_ORDER = 4


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """`value` as an int, or an error that names the argument and its range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {quoted(value)}.")
    number = int(value)
    if number < least:
        raise InputError(f"{name} must be at least {least}, not {number}.")
    if most is not None and number > most:
        raise InputError(f"{name} is limited to {most:,}; got {quoted(number)}.")
    return number
