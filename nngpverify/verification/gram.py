"""The Gram matrix that users get, against the depth recursion in mpmath."""

from fractions import Fraction
from itertools import combinations_with_replacement
from typing import Any

import mpmath
import numpy as np

from nngpverify.kernel.kernel import precise_value
from nngpverify.limit.values import is_exact
from nngpverify.model.arrays import Array
from nngpverify.model.errors import AccuracyError
from nngpverify.model.expectation import kernel_of
from nngpverify.model.layers import Dense
from nngpverify.model.points import exact_fraction
from nngpverify.report.data import Section, Table, Verdict
from nngpverify.verification.simulation_plan import telling_rows

_TITLE = "Gram matrix"
_MOST_ROWS = 4000
_NEGLIGIBLE = mpmath.mpf("1e-400")


def gram_section(net: Any, x: Array) -> Section:
    """The whole matrix is computed as usual, and a few telling entries are recomputed."""
    if not net.layers[0].is_gaussian or any(s.function is not None for s in net.activations):
        return Section(_TITLE, "Not recomputed: that needs formulas and a Gaussian first layer.")
    exact = all(is_exact(kernel_of(activation)) for activation in net.activations)
    rows = telling_rows(x)[: None if exact else 2]
    kept = np.union1d(np.arange(min(len(x), _MOST_ROWS)), rows)
    matrix = net.nngp(x[kept])
    found = matrix[np.ix_(*[np.searchsorted(kept, rows)] * 2)]
    try:
        truth = precise_gram(net.layers, x[rows], 40 if exact else 18)
        sd = np.sqrt(truth.diagonal())
        scale = np.maximum(sd[:, None] * sd, np.finfo(float).tiny)
        tolerance = 1e-13 if exact else 1e-12
        errors = np.abs(found - truth) / scale
        if not errors.max() <= tolerance:  # a chaotic network amplifies the inputs' own rounding
            nudged = precise_gram(
                net.layers, x[rows], 40 if exact else 18, Fraction(tolerance / 20)
            )
            tolerance += float((np.abs(nudged - truth) / scale).max())
    except AccuracyError as error:
        return Section(_TITLE, str(error), "inconclusive", "high-precision")

    pairs = list(combinations_with_replacement(range(len(rows)), 2))
    listed = [
        (f"{rows[a]}, {rows[b]}", found[a, b], float(f"{errors[a, b]:.2g}")) for a, b in pairs
    ]
    table = Table("Against mpmath", ("rows", "K", "error / sqrt(K_aa K_bb)"), listed)
    symmetric = bool((matrix == matrix.T).all())
    verdict: Verdict = "verified" if symmetric and errors.max() <= tolerance else "refuted"
    summary = (
        f"The {len(kept):,} x {len(kept):,} matrix is {'exactly' if symmetric else 'not'} "
        f"symmetric. In {len(pairs)} entries recomputed through all layers, the worst error is "
        f"{errors.max():.2g}; the tolerance is {tolerance:.2g}."
    )
    if verdict == "verified" and tolerance > 1e-3:
        verdict, summary = "inconclusive", f"{summary} The network is too chaotic for float64."
    data = {"worst_error": float(errors.max()), "tolerance": tolerance}
    return Section(_TITLE, summary, verdict, "high-precision", [table], data)


def precise_gram(
    layers: tuple[Dense, ...], x: Array, digits: int, nudge: Fraction = Fraction(0)
) -> Array:
    """The NNGP Gram matrix, with each variance of distinct rows raised by the share `nudge`."""
    distinct, position = np.unique(x, axis=0, return_inverse=True)
    rows = [[Fraction(value) for value in row] for row in distinct.tolist()]
    pairs = list(combinations_with_replacement(range(len(rows)), 2))
    moments = {
        (a, b): sum(map(Fraction.__mul__, rows[a], rows[b])) / len(rows[a]) for a, b in pairs
    }
    moments |= {(a, a): moments[a, a] * (1 + nudge) for a in range(len(rows))}
    kernel: dict[tuple[int, int], Any] = {}
    for layer in layers:
        if layer.activation is not None:
            expectation = kernel_of(layer.activation)
            points = {(a, b): (kernel[a, a], kernel[b, b], kernel[a, b]) for a, b in pairs}
            values = {pair: precise_value(expectation, *p, digits) for pair, p in points.items()}
            # What float64 cannot hold is dropped: exp(-1/var) soon has billions of digits.
            lives = [abs(values[a, a]) > _NEGLIGIBLE for a in range(len(rows))]
            moments = {
                (a, b): exact_fraction(
                    v if lives[a] and lives[b] and abs(v) > _NEGLIGIBLE else 0, "T"
                )
                for (a, b), v in values.items()
            }
        weight_var, bias_var = Fraction(layer.weight_var), Fraction(layer.bias_var)
        kernel = {pair: bias_var + weight_var * moment for pair, moment in moments.items()}
    return np.array([[float(kernel[min(a, b), max(a, b)]) for b in position] for a in position])
