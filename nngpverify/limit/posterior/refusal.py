"""Why a posterior cannot be computed to its tolerance, and settings with which it can."""

import math
from collections.abc import Callable

import numpy as np

from nngpverify.limit.posterior.problem import Problem
from nngpverify.limit.posterior.system import System
from nngpverify.model.errors import AccuracyError

LOOSEST = 0.1  # the largest rtol
_ROUGH = 1e-6  # a kernel with a larger error is more to blame than any row


def refusal(
    problem: Problem, system: System, error_of: Callable[[System], float], rtol: float, blame: str
) -> AccuracyError:
    """`error_of` gives the posterior's relative error, and `blame` the cause of the kernel's."""
    error = error_of(system)
    effect = "the system is singular to within the error of its entries"
    if error < math.inf:
        effect = f"the posterior could have a relative error of {error:.0e}"
    looser = f"rtol={10.0 ** math.ceil(math.log10(error)):g}" if error <= LOOSEST else ""
    if system.rounding > rtol / 4:  # then noise alone does not help
        if not looser and (noise := _cure(problem, system.rounding, error_of, LOOSEST)):
            looser = f"rtol={LOOSEST} and noise_var={noise:g}"
        return AccuracyError(
            f"The kernel is known only to {system.rounding:.0e}, because {blame}. So {effect}. "
            + (f"To accept a rough answer, pass {looser}." if looser else "Change the network.")
        )
    noise = _cure(problem, system.rounding, error_of, rtol)
    cause = _cause(problem, system.weakest_row())
    if system.rounding > _ROUGH:
        cause = f"Its entries are known only to {system.rounding:.0e}, because {blame}."
    return AccuracyError(
        f"The training kernel is ill-conditioned at noise_var={problem.noise_var:g}: {effect}. "
        f"{cause} "
        + (f"noise_var={noise:g} cures it." if noise else "Rescale the inputs and targets.")
        + (f" Or accept that error with {looser}." if looser else "")
    )


def _cure(
    problem: Problem, rounding: float, error_of: Callable[[System], float], rtol: float
) -> float | None:
    """A power of ten that has been tried as the noise on this very problem, and has passed."""
    largest = problem.prior_variance(problem.x_train).max() or 1.0
    power = math.floor(math.log10(max(problem.noise_var, 10 * rounding * largest))) + 1
    while power < min(math.log10(largest) + 30, 300):
        noise = float(f"1e{power}")
        if (error := error_of(System(problem, noise, rounding))) <= rtol:
            return noise
        # Errors fall about as noise^-2 at best, so some powers need no trial.
        power += max(int(math.log10(error / rtol) / 2), 1) if error < 1e20 else 1
    return None


def _cause(problem: Problem, row: int) -> str:
    x = problem.x_train[: row + 1]
    deviation = np.sqrt(problem.prior_variance(x))
    if not deviation[row]:
        return f"Row {row} of x_train (counting from 0) has no prior variance."
    scale = np.where(deviation > 0, deviation, 1.0) * deviation[row]
    correlations = np.abs(problem.net.nngp(x[row:], x)[0] / scale)[:row]
    if row and correlations.max() > 1 - 1e-10:
        other = int(correlations.argmax())
        relation = "are equal" if np.array_equal(x[other], x[row]) else "look alike to this kernel"
        return f"Rows {other} and {row} of x_train (counting from 0) {relation}."
    return f"The rows before row {row} of x_train (counting from 0) all but determine its output."
