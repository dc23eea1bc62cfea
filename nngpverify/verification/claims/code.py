"""Judge a function: is its formula right, and how accurate is its floating-point arithmetic?"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nngpverify.codegen.accuracy import ULP_STANDARD
from nngpverify.highprec.quadrature import integrate
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.points import exact_point
from nngpverify.verification.claims import phrases
from nngpverify.verification.claims.accuracy import accuracy_section, lost_digits, place
from nngpverify.verification.claims.calls import Code, OutOfTimeError
from nngpverify.verification.claims.explanations import Suspect, what_it_is
from nngpverify.verification.claims.floats import FORMATS, float_samples, reach
from nngpverify.verification.claims.phrases import short
from nngpverify.verification.claims.question import Finding, Question
from nngpverify.verification.claims.regions import Mask, guard
from nngpverify.verification.claims.samples import grid, in_domain, unsampled
from nngpverify.verification.claims.suggestions import where_it_holds
from nngpverify.verification.claims.trial import Trial


def judge_code(question: Question, code: Code, rtol: float | None, strict: bool) -> Finding:
    try:
        trials = _trials(question, code, rtol)
    except OutOfTimeError as error:
        return Finding("inconclusive", "high-precision", str(error), [])
    finding, worst = _worst(trials, strict)
    largest = 4.0 ** reach(question, code.dtype)
    settings = {
        "called with": code.style,
        "dtype": code.dtype.name,
        "rtol": trials[0].rtol,
        "strict": strict,
        "variances": "all" if strict and question.is_elementary else f"0, and {_between(largest)}",
        "points": sum(len(trial.samples) + trial.swept for trial in trials),
    }
    if question.kernel.parameters:
        settings["parameters"] = [[phrases.plain(p) for p in t.parameters] for t in trials]

    def verdict(narrower: Question) -> Finding:
        return _worst(_trials(narrower, code, rtol), strict)[0]

    counted = worst.in_reach() | strict
    if finding.verdict == "refuted" and (worst.misses() & counted).any():
        finding = replace(finding, reasons=_reasons(worst, counted, verdict))
    return replace(finding, settings=settings)


def _worst(trials: list[Trial], strict: bool) -> tuple[Finding, Trial]:
    """The verdict over all settings of the parameters, and the trial that decides it."""
    order = ("refuted", "inconclusive", "verified")
    judged = [(_judged(trial, strict), trial) for trial in trials]
    finding, trial = min(judged, key=lambda pair: order.index(pair[0].verdict))
    if finding.verdict == "verified":
        finding = unsampled(trial.question, in_domain(trial.question, grid((), (), 2))) or finding
    return finding, trial


def _trials(question: Question, code: Code, rtol: float | None) -> list[Trial]:
    few = sorted(in_domain(question, grid((), (), 2)), key=lambda s: not s.cov * s.determinant)
    probes = [sample[:3] for sample in few if sample.parameters == few[0].parameters][:4]
    code.adapt(np.array(probes, dtype=float).T, tuple(map(float, few[0].parameters)))
    samples = float_samples(question, code.dtype)
    tolerance = rtol or FORMATS[code.dtype.name].tolerance
    return [
        Trial(question, code, [s for s in samples if s.parameters == parameters], tolerance)
        for parameters in dict.fromkeys(sample.parameters for sample in samples)
    ]


def _between(largest: float) -> str:
    return f"{short(1 / largest, 2)} to {short(largest, 2)}"


def _judged(trial: Trial, strict: bool) -> Finding:
    question, counted = trial.question, trial.in_reach() | strict
    miss = trial.first_miss(counted)
    inexact = trial.first_inexact() if strict and miss is None else None
    accuracy = accuracy_section(trial, strict)
    if (index := inexact[0] if inexact else miss) is not None:
        summary = f"{_at(trial, index)}."
        if inexact:
            summary += (
                f" That is within the tolerance, but off by {short(inexact[1])} ULP, where the "
                f"strict standard allows {short(inexact[2])}."
            )
        if not _is_confirmed(trial, index):
            return _unconfirmed(trial, index)
        data = {"claimed": trial.values[index], "true": trial.exact.get(index, trial.truth[index])}
        sections = [replace(accuracy, data={**accuracy.data, **data})]
        return Finding("refuted", "high-precision", summary, sections, (), trial.samples[index])
    if (unknown := np.isnan(trial.truth) & counted).any():
        return _unconfirmed(trial, int(np.argmax(unknown)))
    for index in np.flatnonzero(trial.regions()["interior"])[-2:].tolist():
        if not _is_confirmed(trial, index):
            return _unconfirmed(trial, index)
    standard = f"{ULP_STANDARD} ULP times max(1, condition number)" if strict else short(trial.rtol)
    summary = (
        f"The code gives {question.name} to within {standard}, in {trial.dtype.name}, at "
        f"{counted.sum() + trial.swept:,} sampled points that include the edges of the domain."
    )
    remarks = list(lost_digits(trial))
    if (beyond := trial.misses() & ~counted).any():
        largest = 4.0 ** reach(question, trial.dtype)
        remarks.append(
            f"Positive variances outside {_between(largest)} count only with strict=True."
        )
        note = f"With strict=True they can, as here. {_at(trial, int(np.argmax(beyond)))}."
        accuracy = replace(accuracy, summary=f"{accuracy.summary} {note}")
    return Finding("verified", "high-precision", summary, [accuracy], remarks)


def _at(trial: Trial, index: int) -> str:
    value = trial.dtype.type(trial.values[index])
    did = f"raises {trial.raised[index]}" if trial.raised[index] else f"returns {value!s}"
    return (
        f"At {phrases.point(trial.question, trial.samples[index])} the code "
        f"{did.replace('returns nan', 'returns NaN')}, and {trial.question.name} is "
        f"{float(trial.truth[index]) + 0.0}"
    )


def _is_confirmed(trial: Trial, index: int) -> bool:
    """False if the definition contradicts the value that the code was held to."""
    with suppress(InputError):
        found = integrate(trial.kernel.expectation, exact_point(*trial.points[:, index]), 12)
        scale, truth = float(trial.question.scale), float(trial.truth[index])
        room = 1e-10 * float(trial.size[index]) + abs(scale) * float(found.error) + 1e-300
        return scale * float(found) == truth or abs(scale * float(found) - truth) <= room
    return True


def _unconfirmed(trial: Trial, index: int) -> Finding:
    summary = (
        f"The true value at {phrases.point(trial.question, trial.samples[index])} could not be "
        "established. Use where= to leave such points out."
    )
    return Finding("inconclusive", "high-precision", summary, [])


def _reasons(trial: Trial, counted: Mask, verdict: Callable[[Question], Finding]) -> list[str]:
    def function(*points: Array) -> Array:
        return trial.call(np.array(points))[0]

    tolerance = max(trial.rtol, FORMATS[trial.dtype.name].tolerance)
    suspect = Suspect(trial.question, trial.parameters, function, tolerance, trial.samples)
    reasons: list[str] = []
    with suppress(OutOfTimeError):  # the verdict stands without an explanation
        reasons += what_it_is(suspect)
        if not reasons:
            reasons += _flaws(trial, suspect, counted)
            points, missed = trial.points[:, counted], trial.misses()[counted]
            reasons += where_it_holds(trial.question, points, missed, verdict)
    return reasons


def _flaws(trial: Trial, suspect: Suspect, counted: Mask) -> Iterator[str]:
    """For code that is not some other function: which parts of the domain it gets wrong."""
    regions, errors = trial.regions(), trial.errors()
    missed = trial.misses() & counted
    inside = regions["interior"]
    is_right = inside.any() and not (missed & inside).any()
    if is_right:
        yield "The formula is right inside the domain: the fault is at its edges."
    elif inside.any() and np.median(errors[inside]) > 1e-15 and errors[inside].max() < 0.01:
        with np.errstate(all="ignore"):
            worst = np.median(np.abs(trial.values / trial.truth - 1)[inside & (trial.truth != 0)])
        digits = phrases.matching_digits(math.log10(worst))
        yield f"At ordinary points it matches to {digits} digits."
        index = int(np.argmax(np.where(counted & np.isfinite(errors), errors, 0)))
        yield (
            f"The worst error is {short(errors[index], 2)}, at "
            f"{phrases.point(trial.question, trial.samples[index])}. For an approximation, state "
            "its accuracy with rtol= and its range with where=."
        )
    broken = missed & ~np.isfinite(trial.values)
    if names := [name for name, mask in regions.items() if (broken & mask).any()]:
        places = "everywhere" if broken[counted].all() else " and ".join(map(place, names))
        rest = ", and is right elsewhere" if is_right and not (missed & ~broken).any() else ""
        kinds = dict.fromkeys(_kind(trial, index) for index in np.flatnonzero(broken).tolist())
        yield f"It gives {' or '.join(kinds)} {places}{rest}."
    var1, var2, cov = trial.points
    diagonal = missed & ~broken & (var1 == var2) & (cov == var1) & regions["near rho = 1"]
    if is_right and diagonal.any() and trial.truth[first := np.argmax(diagonal)]:
        bias = trial.values[first] / trial.truth[first] - 1
        yield (
            f"It is biased by {short(abs(bias), 2)} on the diagonal, relative to the value: too "
            f"{'large' if bias > 0 else 'small'}."
        )
    yield from guard(suspect, trial.points, trial.values, trial.truth, trial.size)
    if is_right:
        yield from lost_digits(trial)


def _kind(trial: Trial, index: int) -> str:
    if trial.raised[index]:
        return "an exception"
    return "NaN" if math.isnan(trial.values[index]) else "an infinity"
