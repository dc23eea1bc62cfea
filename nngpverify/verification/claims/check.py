"""`check`: is a formula or a function the kernel of an activation?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from nngpverify.kernel.kernel import derive
from nngpverify.model.activation import ActivationLike
from nngpverify.model.definition import exact_number
from nngpverify.model.errors import InputError, quoted
from nngpverify.report.data import Formula, Section
from nngpverify.report.report import Report
from nngpverify.symbolic.derivation import latex
from nngpverify.verification.claims import calls, phrases
from nngpverify.verification.claims.code import judge_code
from nngpverify.verification.claims.formula import judge_formula
from nngpverify.verification.claims.question import Finding, Question
from nngpverify.verification.claims.reading import Vocabulary
from nngpverify.verification.claims.samples import grid, in_domain

_LONGEST_SHOWN = 400


def check(
    activation: ActivationLike,
    claim: Any,
    *,
    diff: Any = None,
    symbols: Mapping[Any, Any] | None = None,
    where: Any = None,
    scale: Any = 1,
    assume: Mapping[str, str] | None = None,
    strict: bool = False,
    rtol: float | None = None,
    dtype: Any = "float64",
    timeout: float = calls.TIMEOUT,
) -> Report:
    """Whether `claim` is `scale` times E[s(u) s(v)], or its derivative `diff`, where `where` holds.

    A formula, as text or SymPy, may use var1, var2, cov, rho, theta and the names in `symbols`.
    It must be exact. A function takes (var1, var2, cov, *parameters) in `dtype`, and must be within
    `rtol`, or with `strict` within 8 ULP times the condition number. Either has `timeout` seconds.

    >>> check("step", "(pi - theta)/(2*pi)").proved
    True
    """
    kernel = derive(activation, assume=assume)
    vocabulary = Vocabulary(kernel.activation.symbols, symbols)
    if not (factor := _factor(scale)):
        raise InputError("scale is 0, which leaves nothing to check. Give the claim's factor.")
    kernel = kernel.diff(*vocabulary.variables(diff))
    question = Question(kernel, factor, vocabulary.condition(where))
    options = {"diff": diff, "symbols": symbols, "where": where, "assume": assume, "rtol": rtol}
    options = {name: typed for name, value in options.items() if (typed := _typed(value))}
    options |= {"scale": str(factor)} if factor != 1 else {}
    shown = [] if kernel.expr.has(sympy.Integral) else [_formula(f"{kernel.name}:", kernel.expr)]

    clock = calls.Clock(timeout)
    if callable(claim) and not isinstance(claim, sympy.Basic):
        function = calls.by_name(claim, kernel.parameters)
        code = calls.Code(function, clock, _dtype(dtype))
        options |= {"strict": True} if strict else {}
        options |= {"dtype": "float32"} if code.dtype == np.float32 else {}
        tolerance = None if rtol is None else calls.positive_number("rtol", rtol)
        finding, label = judge_code(question, code, tolerance, strict), calls.name_of(claim)
    elif rtol is not None:
        raise InputError("rtol is for functions. A formula is either exact or refuted.")
    elif not shown and _is_copy(claim, factor * kernel.expr):
        in_domain(question, grid((), (), 0))  # refuses an empty domain
        summary = f"The formula is the integral that defines {question.name}."
        finding, label = Finding("verified", "symbolic", summary, [], proved=True), repr(str(claim))
    else:
        label = repr(str(claim))
        try:
            formula = clock.run(lambda: vocabulary.formula(claim))
            written = clock.run(lambda: vocabulary.as_written(claim))
            shown.insert(0, _formula("The claim, as it was read:", written))
            finding = judge_formula(question, formula, clock)
        except calls.OutOfTimeError:
            summary = (
                f"The formula was neither verified nor refuted within the time limit of "
                f"{clock.limit:g} s. Raise timeout=, or keep to moderate variances with where=."
            )
            finding = Finding("inconclusive", "high-precision", summary, [])

    shown = [formula for formula in shown if len(formula.text) <= _LONGEST_SHOWN]
    example = finding.counterexample
    arguments = [repr(kernel.activation.name), label, *(f"{k}={v!r}" for k, v in options.items())]
    return Report(
        title=f"a claim for {question.name} of {kernel.activation.name}",
        verdict=finding.verdict,
        evidence=finding.evidence,
        summary=" ".join([finding.summary, *finding.reasons]),
        sections=[*finding.sections, *([Section("Formulas", "", blocks=shown)] if shown else [])],
        proved=finding.proved,
        counterexample=None if example is None else tuple(map(phrases.plain, example[:3])),
        settings={"activation": kernel.activation.name, **options, **finding.settings},
        command=f"nv.check({', '.join(arguments)})",
    )


def _is_copy(claim: Any, expr: sympy.Expr) -> bool:
    """Whether the claim is `expr` itself, or its printed text."""
    if isinstance(claim, str):
        return claim.split() == str(expr).split()
    return isinstance(claim, sympy.Expr) and bool(claim == expr)


def _factor(scale: Any) -> sympy.Expr:
    """A float such as 2*math.pi or 1/3 stands for the constant that it rounds."""
    known = phrases.recognised(scale, 4e-16) if isinstance(scale, float) else None
    return known or exact_number(scale)


def _formula(caption: str, expr: sympy.Expr) -> Formula:
    return Formula(caption, str(expr), latex(expr))


def _typed(value: Any) -> Any:
    """An option as a user could type it again."""
    if isinstance(value, Mapping):
        return {str(key): str(item) for key, item in value.items()}
    return str(value) if isinstance(value, sympy.Basic) else value


def _dtype(dtype: Any) -> Any:
    for known in (np.float64, np.float32):
        if dtype is known or str(dtype).removeprefix("torch.") == known.__name__:
            return known
    raise InputError(f"dtype must be 'float64' or 'float32'; got {quoted(dtype)}.")
