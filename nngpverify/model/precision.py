"""mpmath at a chosen precision, without touching the user's global setting."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mpmath

_local = threading.local()


@contextmanager
def working_digits(digits: int) -> Iterator[Any]:
    """This thread's own mpmath context, set to `digits` for the block."""
    if not hasattr(_local, "context"):
        _local.context = mpmath.MPContext()
    with _local.context.workdps(digits):
        yield _local.context


def public_mpf(value: Any) -> mpmath.mpf:
    """A private context's number as an ordinary `mpmath.mpf`, with all its digits."""
    return mpmath.mp.make_mpf(value._mpf_)
