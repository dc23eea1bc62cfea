"""Mehler's series on a tile: out[i, j] += rho^parity sum_k c[k, i] c[k, j] rho^(2 k).

Even and odd terms are summed apart, because most activations have only one kind past the first.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.runtime.jit import compiled

# Columns are the vector lanes. Two rows share each load, and four terms each pass over the sums.
_LOOP = """
import numpy as np

def add_series(table, terms, parity, top, left, rho, out):
    height, width = rho.shape
    upper, lower = np.empty(width), np.empty(width)
    for i in range(0, height, 2):
        h = min(i + 1, height - 1)
        p, q = rho[i], rho[h]
        upper[:] = 0.0
        lower[:] = 0.0
        for k in range(terms, 0, -4):
            b0, b1 = table[k - 1, left : left + width], table[k - 2, left : left + width]
            b2, b3 = table[k - 3, left : left + width], table[k - 4, left : left + width]
            a0, a1 = table[k - 1, top + i], table[k - 2, top + i]
            a2, a3 = table[k - 3, top + i], table[k - 4, top + i]
            c0, c1 = table[k - 1, top + h], table[k - 2, top + h]
            c2, c3 = table[k - 3, top + h], table[k - 4, top + h]
            for j in range(width):
                s, t = p[j] * p[j], q[j] * q[j]
                w, x, y, z = b0[j], b1[j], b2[j], b3[j]
                upper[j] = (((upper[j] * s + a0 * w) * s + a1 * x) * s + a2 * y) * s + a3 * z
                lower[j] = (((lower[j] * t + c0 * w) * t + c1 * x) * t + c2 * y) * t + c3 * z
        for j in range(width):
            out[i, j] += upper[j] * (p[j] if parity else 1.0)
        if h > i:
            for j in range(width):
                out[h, j] += lower[j] * (q[j] if parity else 1.0)
"""
_SIGNATURE = "void(f8[:, ::1], i8, i8, i8, i8, f8[:, ::1], f8[:, ::1])"


def _add_series(
    table: Array, terms: int, parity: int, top: int, left: int, rho: Array, out: Array
) -> None:
    height, width = rho.shape
    square, total, term = rho * rho, np.zeros_like(rho), np.empty_like(rho)
    for row in table[:terms][::-1]:
        total *= square
        total += np.einsum("i,j->ij", row[top : top + height], row[left : left + width], out=term)
    out += total * rho if parity else total


@cache
def series_adder(jit: bool) -> Callable[[Array, int, int, int, int, Array, Array], None]:
    """add(table, terms, parity, first row, first column, rho, out); 4 must divide `terms`."""
    return compiled(_LOOP, "add_series", _SIGNATURE) if jit else _add_series
