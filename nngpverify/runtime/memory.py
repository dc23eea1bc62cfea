"""Refuse a result that cannot fit, before any work is done."""

import math

from nngpverify.model.errors import InputError

_ALWAYS_FITS = 1 << 27


def require_memory(shape: tuple[int, ...], what: str, advice: str) -> None:
    """An error if a float64 array of this shape is larger than the memory that is free."""
    needed = 8 * math.prod(shape)
    if needed < _ALWAYS_FITS:
        return
    import psutil

    if needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{what} of shape {' x '.join(f'{side:,}' for side in shape)} needs "
            f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of memory is free. {advice}"
        )
