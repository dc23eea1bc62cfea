"""Calling a user's function of input rows, and what a Gram matrix must satisfy by itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.report.data import Section
from nngpverify.verification.claims.calls import containers, described, numbers
from nngpverify.verification.claims.phrases import short

ROUNDING_ULPS = 32  # in each entry, for each layer


class CallError(Exception):
    """The user's function raised, or returned something else than an array of numbers."""


class OnRows:
    """A function of arrays, given the first kind of array that it accepts."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.accepted: list[tuple[str, Callable[[Array], Any]]] = []

    def __call__(self, arrays: list[Array], *others: Any) -> Any:
        failures: dict[str, str] = {}
        for name, wrap in self.accepted or containers():
            try:
                result = numbers(self.function(*map(wrap, arrays), *others))
            except (Exception, SystemExit) as error:
                failures.setdefault(described(error), name)
            else:
                self.accepted = [(name, wrap)]
                return result
        raise CallError(" ".join(f"Given {name}, it raised {e}." for e, name in failures.items()))


def symmetry(matrix: Array, sizes: Array, rtol: float) -> Section:
    gaps = np.abs(matrix - matrix.T) - 2 * rtol * sizes
    a, b = np.unravel_index(np.argmax(gaps), gaps.shape)
    if gaps[a, b] > 0:
        summary = (
            f"It is not symmetric: entry [{a}, {b}] is {matrix[a, b]}, and [{b}, {a}] is "
            f"{matrix[b, a]}."
        )
        return Section("Symmetry", summary, "refuted")
    exactly = (
        "exactly symmetric" if (matrix == matrix.T).all() else "symmetric within the tolerance"
    )
    return Section("Symmetry", f"It is {exactly}.", "verified")


def definiteness(matrix: Array, entry_error: float) -> Section:
    """An error e in each entry of a correlation matrix moves an eigenvalue by at most m e."""
    sd = np.sqrt(np.abs(matrix.diagonal()))
    sd = np.where(sd > 0, sd, sd.max() or 1.0)
    lowest = float(np.linalg.eigvalsh((matrix / 2 + matrix.T / 2) / sd / sd[:, None])[0])
    room = len(matrix) * entry_error
    data = {"lowest_eigenvalue": lowest, "rounding": room}
    found = f"scaled to a unit diagonal, its lowest eigenvalue is {short(lowest)}"
    if lowest < -room:
        summary = f"It is indefinite: {found}, and rounding explains at most {short(-room, 2)}."
        return Section("Definiteness", summary, "refuted", data=data)
    summary = f"It is positive semidefinite: {found}"
    summary += f", which is rounding (down to {short(-room, 2)})." if lowest < 0 else "."
    return Section("Definiteness", summary, "verified", data=data)
