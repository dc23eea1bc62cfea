"""How accurate a function's floating-point arithmetic is, region by region."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nngpverify.codegen.accuracy import ULP_STANDARD
from nngpverify.report.data import Curve, Plot, Section, Table
from nngpverify.verification.claims.measurement import BACKWARD_ULPS
from nngpverify.verification.claims.phrases import short
from nngpverify.verification.claims.regions import correlations
from nngpverify.verification.claims.trial import Trial

_LOST = 1000  # ULP; fewer are not worth a sentence
_REFINED = 2  # points in each region, where precise values are slow


def lost_digits(trial: Trial) -> Iterator[str]:
    """Where the error passes the tolerance, but is large beside the value itself."""
    ulps = np.where(trial.misses() | (trial.truth == 0) | ~trial.in_reach(), 0, trial.ulps())
    lost = [
        f"{place(name)} (up to {short(worst, 2)} ULP)"
        for name, mask in trial.regions().items()
        if name != "interior" and (worst := ulps[mask].max(initial=0)) > _LOST
    ]
    if lost and trial.question.is_elementary:
        yield f"Digits are lost {' and '.join(lost)}."


def place(region: str) -> str:
    return "in the interior" if region == "interior" else f"at {region}".replace("at near", "near")


def accuracy_section(trial: Trial, strict: bool) -> Section:
    regions = {name: mask for name, mask in trial.regions().items() if mask.any()}
    rough = trial.ulps()
    for mask in regions.values():
        for index in np.flatnonzero(mask)[np.argsort(-rough[mask], kind="stable")][:_REFINED]:
            trial.refine(int(index))
    ulps, errors = trial.ulps(), trial.errors()
    missed = trial.misses() & (trial.in_reach() | strict)
    measured = np.isin(np.arange(len(ulps)), list(trial.exact))
    rows: list[list[Any]] = []
    for name, mask in regions.items():
        worst = int(np.argmax(np.where(mask, np.where(measured, ulps, -1), -2)))
        at = tuple(trial.points[:, worst].tolist())
        rows.append(
            [name, int(mask.sum()), int(missed[mask].sum()), errors[mask].max(), ulps[worst], at]
        )
    size = "its size at those variances" if trial.kernel.variables else "sqrt(T_11 T_22)"
    table = Table("", ["region", "points", "failed", "worst error", "worst ULP", "at"], rows)
    shown = ~trial.regions()["extreme scale"] & ~trial.regions()["zero variance"]
    rho = correlations(trial.points)[shown].tolist()
    curves = [Curve("code", rho, np.maximum(ulps[shown], 0.01).tolist())]
    curves.append(Curve(f"{ULP_STANDARD} ULP", [-1, 1], [ULP_STANDARD] * 2, style="dashed"))
    plot = Plot("Error against correlation", "rho", "ULP (at least 0.01)", curves, log_y=True)
    summary = (
        f"A point fails if its error, relative to {size}, is over {short(trial.rtol)} and more "
        f"than a change of {BACKWARD_ULPS} ULP in the inputs explains. ULP are those of the true "
        f"value in {trial.dtype.name}."
    )
    if not (strict or trial.in_reach().all()):
        summary += " Variances beyond those under Settings are measured, but cannot fail."
    data = {"worst_ulp": {row[0]: row[4] for row in rows}}
    return Section("Floating-point accuracy", summary, blocks=[table, plot], data=data)
