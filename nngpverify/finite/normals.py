"""NumPy's normal numbers, from a compiled loop once a process has drawn enough to pay for it.

Numba draws the same stream, bit for bit, about three times as fast.
"""

import math

import numpy as np

from nngpverify.model.arrays import Array

_WORTH_COMPILING = 10**8  # NumPy draws these in the time that Numba takes to load
_SOURCE = """
def fill(rng, out):
    for i in range(len(out)):
        out[i] = rng.standard_normal()
"""
_SIGNATURE = "void(NumPyRandomGeneratorType('NumPyRandomGeneratorType'), f8[::1])"
_drawn = 0


def normals(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    global _drawn
    _drawn += math.prod(shape)
    if _drawn < _WORTH_COMPILING:
        return rng.standard_normal(shape)
    from nngpverify.runtime.jit import compiled

    out = np.empty(shape)
    compiled(_SOURCE, "fill", _SIGNATURE)(rng, out.ravel())
    return out
