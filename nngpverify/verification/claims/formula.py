"""Judge a formula: by proof, or else by a search for a point at which it is wrong."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import sympy
from flint import arb

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.estimate import Estimate
from nngpverify.report.data import Block, Curve, Evidence, Plot, Section, Table
from nngpverify.verification.claims import phrases
from nngpverify.verification.claims.branches import branches, unreached
from nngpverify.verification.claims.calls import Clock, OutOfTimeError
from nngpverify.verification.claims.comparison import Comparison, Judge
from nngpverify.verification.claims.explanations import Suspect, what_it_is
from nngpverify.verification.claims.proof import proves
from nngpverify.verification.claims.question import Finding, Question, Sample
from nngpverify.verification.claims.regions import guard
from nngpverify.verification.claims.samples import at, grid, in_domain, unsampled
from nngpverify.verification.claims.suggestions import where_it_holds
from nngpverify.verification.claims.thresholds import beside_thresholds, switches
from nngpverify.verification.claims.values import (
    UndecidedError,
    UndefinedError,
    as_estimate,
    ball_at,
    precision,
)

_WITNESSED = 5  # points at which the definition is integrated beside the closed form
_WITNESS_DIGITS = 30
_DEEP_DIGITS = 120
_MOST_TYPED_DIGITS = 20
_TOLERANCE = 1e-11  # of an explanation, which is tried in float64
_HUGE = [sympy.Integer(4) ** n for n in (500, -500, 1700, -1700)]  # past any constant
_FAR = [pair for size in _HUGE for pair in ((size, size), (size, 1), (1, size))]
_GROUNDS: dict[str, tuple[Evidence, str]] = {
    "enclosure": ("enclosure", "The integral's rigorous enclosure excludes the formula's value."),
    "estimate": ("high-precision", "The integral has an estimated error, but no rigorous bound."),
    "closed form": ("symbolic", "An enclosure of its difference from the closed form excludes 0."),
}
_EDGES = "On an edge where it reads 0/0, as rho does at zero variance, it is taken to say nothing."


def judge_formula(question: Question, claim: sympy.Expr, clock: Clock) -> Finding:
    """Raises OutOfTimeError if there is no verdict by the end of the clock's time."""
    judge, tried, reasons = Judge(question, claim), list[Comparison](), list[str]()
    finding = clock.run(lambda: _verdict(judge, tried, time.monotonic() + clock.left / 3))
    if (example := finding.counterexample) is not None:
        with suppress(OutOfTimeError):  # the verdict stands without an explanation
            clock.run(lambda: reasons.extend(_reasons(judge, tried, example)))
    return replace(finding, reasons=tuple(reasons))


def _verdict(judge: Judge, tried: list[Comparison], patience: float = 0) -> Finding:
    """Fills `tried`. Until the time `patience`, it goes on past a wrong point, to explain it."""
    question, claim = judge.question, judge.claim
    if judge.is_cheap:
        points = grid((-160, -40, -10, -5, -2, 2, 5, 10, 40, 160), (3, 10, 20, 50, 200), 24)
    else:
        points = grid((-5, 3), (20,), 12)
    samples = in_domain(question, points)
    # A proof that fails can take seconds, so a plainly wrong formula is spared the attempt.
    if not judge.compare(samples[len(samples) // 3]).is_wrong and proves(question, claim):
        tried += _witnessed(judge, samples)
        return _refuted(judge, tried) if _any_wrong(tried) else _proved(judge, tried)
    for sample in samples:
        tried.append(judge.compare(sample))
        if time.monotonic() > patience and _any_wrong(tried):
            break
    if _any_wrong(tried):
        return _refuted(judge, tried)
    inside = [s for s in samples if s.determinant and s.cov]
    starts = [next((s for s in inside if s.cov * side > 0), samples[0]) for side in (1, -1)]
    starts += [at(*edge, 0)._replace(parameters=starts[0].parameters) for edge in ((0, 1), (1, 0))]
    beside = beside_thresholds(question, [*switches(claim), *switches(question.where)], starts)
    for comparison in _harder(judge, question.within(beside), inside or samples):
        tried.append(comparison)
        if comparison.is_wrong:
            return _refuted(judge, tried)
    everywhere = [*samples, *filter(question.exists, beside)]
    if (branch := unreached(question, [*branches(claim)], everywhere)) is not None:
        summary = (
            f"The formula agrees with {question.name} at every sampled point, but none of them "
            f"takes its branch for {branch}. Remove the branch, or check it apart with where=."
        )
        return Finding("inconclusive", "high-precision", summary, [])
    return unsampled(question, [c.sample for c in tried]) or _sampled(judge, tried)


def _harder(judge: Judge, beside: list[Sample], ordinary: list[Sample]) -> Iterator[Comparison]:
    """The formula's own thresholds, the farthest scales, then a second witness or more digits."""
    yield from map(judge.compare, beside)
    if judge.is_cheap:
        far = [at(a, b, rho) for a, b in _FAR for rho in (sympy.S.Half, -sympy.S.Half)]
        far = judge.question.within(s._replace(parameters=ordinary[0].parameters) for s in far)
        yield from (found for found in map(judge.compare, far) if found.outcome != "undecided")
    if judge.question.kernel.is_closed_form:
        yield from _witnessed(judge, ordinary)
    elif (deep := judge.by_definition(ordinary[0], _DEEP_DIGITS)).is_wrong:
        yield deep


def _any_wrong(tried: list[Comparison]) -> bool:
    return any(comparison.is_wrong for comparison in tried)


def _witnessed(judge: Judge, samples: list[Sample]) -> list[Comparison]:
    """A few ordinary points, by integration. One that is out of its reach shows nothing."""
    ordinary = [s for s in samples if s.complexity()[0] < 30 and s.determinant] or samples
    chosen = ordinary[:: max(len(ordinary) // _WITNESSED, 1)][:_WITNESSED]
    found = (judge.by_definition(sample, _WITNESS_DIGITS) for sample in chosen)
    return [comparison for comparison in found if comparison.outcome != "undecided"]


def _proved(judge: Judge, witnessed: list[Comparison]) -> Finding:
    question = judge.question
    summary = f"The formula is {question.name} on the whole checked domain."
    steps = (
        "Inside the domain it is real and continuous, and its difference from the derived closed "
        f"form reduces to 0. That form is {question.kernel.certificate.summary}. At rho = +-1 and "
        f"zero variance it has the true value. {_EDGES}"
    )
    proof = Section("Proof", steps, "verified", "symbolic")
    sections = [proof, _agreement("Values from the definition", judge, witnessed)]
    return Finding("verified", "symbolic", summary, sections, proved=True)


def _sampled(judge: Judge, tried: list[Comparison]) -> Finding:
    question = judge.question
    agreeing = [comparison for comparison in tried if comparison.outcome == "agrees"]
    unsettled = [comparison for comparison in tried if comparison.outcome == "undecided"]
    sections = [_agreement("Some of the sampled points", judge, agreeing[:_WITNESSED])]
    if unsettled or not agreeing:
        summary = (
            f"The formula agrees with {question.name} at {len(agreeing)} sampled points, but at "
            f"{phrases.point(question, (unsettled or tried)[0].sample)} it has no value, or one "
            "of the two could not be computed. Use where= to leave such points out."
        )
        return Finding("inconclusive", "high-precision", summary, sections)
    summary = (
        f"The formula agrees with {question.name} to {_WITNESS_DIGITS} digits or more at "
        f"{len(agreeing)} sampled points, which include the edges of the domain and the formula's "
        "own thresholds. No proof was found."
    )
    if any(comparison.outcome == "limit" for comparison in tried):
        summary += f" {_EDGES}"
    return Finding("verified", "high-precision", summary, sections)


def _refuted(judge: Judge, tried: list[Comparison]) -> Finding:
    question = judge.question
    wrong = sorted((c for c in tried if c.is_wrong), key=lambda c: c.sample.complexity())
    candidates = [*wrong[:3], max(wrong, key=lambda comparison: comparison.log10_error)]
    found = next(filter(None, map(judge.confirmed, candidates)), wrong[0])
    place = phrases.point(question, found.sample)
    is_derived = found.source == "closed form" and found.outcome == "differs"
    if is_derived and not question.kernel.certificate.proved:
        summary = f"At {place} the formula differs from a closed form that could not be confirmed."
        return Finding("inconclusive", "high-precision", summary, [])
    truth = "" if found.truth is None else f", and {question.name} is {_shown(found.truth)}"
    if found.claimed is None or found.gap is None:
        summary = f"At {place} the formula has no real value{truth}."
    else:
        summary = f"At {place} the formula gives {_shown(found.claimed)}{truth}"
        summary += f": it is off by {_shown(found.gap, 3)}." if found.gap.is_finite() else "."
    evidence, grounds = _GROUNDS[found.source]
    balls = {"claimed": found.claimed, "true": found.truth, "difference": found.gap}
    data = {name: _cell(ball) for name, ball in balls.items()}
    blocks: list[Block] = [
        Table("", ["", "value"], list(data.items())),
        *_error_plot(judge, found.sample),
    ]
    section = Section("Counterexample", grounds, "refuted", evidence, blocks, data)
    return Finding("refuted", evidence, summary, [section], counterexample=found.sample)


def _reasons(judge: Judge, tried: list[Comparison], example: Sample) -> Iterator[str]:
    def verdict(question: Question) -> Finding:
        return _verdict(Judge(question, judge.claim), [])

    tried = [c for c in tried if c.outcome != "undecided"]
    samples = sorted((c.sample for c in tried), key=Sample.complexity)
    function = partial(_floats, judge, example.parameters)
    suspect = Suspect(
        judge.question, example.parameters, function, _TOLERANCE, samples, judge.claim
    )
    if reasons := what_it_is(suspect):
        yield from reasons
        return
    own = [c for c in tried if c.sample.parameters == example.parameters]
    if valued := [c for c in own if c.claimed is not None and c.truth is not None]:
        claimed, truth = np.array([(c.claimed, c.truth) for c in valued], dtype=float).T
        size = np.maximum(np.abs(truth), np.abs(claimed))
        reasons += guard(suspect, _points(valued), claimed, truth, size)
    probes = set(map(tuple, suspect.probes.T))
    errors = [c.log10_error for c in valued if tuple(map(float, c.sample[:3])) in probes]
    if errors and -math.inf < min(errors) <= max(errors) < -2:
        digits = phrases.matching_digits(max(errors))
        reasons.append(f"At ordinary points it matches to {digits} digits.")
        if digits < _MOST_TYPED_DIGITS and not reasons[:-1]:
            reasons.append("A decimal counts exactly as written: is a constant rounded?")
    yield from reasons
    wrong = np.array([comparison.is_wrong for comparison in tried])
    yield from where_it_holds(judge.question, _points(tried), wrong, verdict)


def _points(tried: list[Comparison]) -> Array:
    return np.array([comparison.sample[:3] for comparison in tried], dtype=float).T


def _floats(judge: Judge, parameters: tuple[sympy.Expr, ...], *points: Array) -> Array:
    values = np.full(len(points[0]), np.nan)
    with precision(128):
        for index, point in enumerate(zip(*points, strict=True)):
            with suppress(UndefinedError, UndecidedError):
                var1, var2, cov = map(sympy.Rational, point)
                sample = Sample(var1, var2, cov, parameters)
                values[index] = float(ball_at(judge.claim, judge.question.values(sample)))
    return values


def _error_plot(judge: Judge, example: Sample) -> list[Plot]:
    rho = np.linspace(-1, 1, 33)[1:-1]
    var1, var2 = (np.full_like(rho, float(variance)) for variance in example[:2])
    with suppress(InputError), np.errstate(all="ignore"):
        if 0 < var1[0] * var2[0] < math.inf:
            point = var1, var2, rho * np.sqrt(var1 * var2)
            claimed = _floats(judge, example.parameters, *point)
            truth = judge.question.truth(example.parameters, *point)
            curves = [
                Curve("true", rho.tolist(), truth.tolist(), style="line"),
                Curve("claimed", rho.tolist(), claimed.tolist()),
            ]
            return [Plot("At the counterexample's variances", "rho", "value", curves)]
    return []


def _agreement(title: str, judge: Judge, tried: list[Comparison]) -> Section:
    columns = [*map(str, judge.question.symbols), "true value", "formula within"]
    rows = [
        [
            *map(phrases.plain, judge.question.values(comparison.sample).values()),
            _cell(comparison.truth),
            None if comparison.gap is None else _shown(comparison.gap.abs_upper(), 2),
        ]
        for comparison in tried
    ]
    return Section(title, "", blocks=[Table("", columns, rows)])


def _cell(ball: arb | None) -> Estimate | float | None:
    return None if ball is None else as_estimate(ball) if ball.is_finite() else float(ball)


def _shown(ball: arb, digits: int = 12) -> str:
    if not ball.is_finite():
        return str(float(ball))
    centre = as_estimate(arb(0) if ball.contains(0) else ball).value
    return str(centre.context.nstr(centre, digits)).replace(".0e", "e").removesuffix(".0")
