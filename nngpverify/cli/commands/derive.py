import textwrap
from collections.abc import Iterator
from typing import Annotated

from typer import Option

import nngpverify as nv
from nngpverify.cli import options
from nngpverify.cli.output import emit, progress_bar
from nngpverify.model.errors import InputError

_DELTA_PARTS = {
    "mean": "M, the mean of (s(u)^2, s(v)^2, s(u) s(v))",
    "jacobian": "DM, its Jacobian in (var1, var2, cov)",
    "hessian": "D^2 M, the Hessian of each entry",
    "covariance": "V, the covariance of (s(u)^2, s(v)^2, s(u) s(v))",
}


def derive(
    activation: options.Activation,
    latex: Annotated[bool, Option("--latex", help="Print formulas as LaTeX.")] = False,
    steps: Annotated[bool, Option("--steps", help="Show the derivation.")] = False,
    diff: options.Diff = None,
    delta: Annotated[
        bool, Option("--delta", help="The delta method's mean, derivatives and covariance.")
    ] = False,
    assume: options.Assume = None,
) -> None:
    """Derive the kernel E[s(u) s(v)] of an activation s.

    (u, v) is a centred Gaussian pair with variances var1 and var2, and covariance cov.
    The formula is the first line printed, or with --steps the last.
    """
    from nngpverify.report.wording import printable

    if delta and (diff or steps):
        raise InputError("--delta takes neither --diff nor --steps. Run them separately.")
    facts = options.assumptions(assume)
    with progress_bar("Deriving the kernel"):
        if delta:
            lines = [*_delta_method(activation, facts, latex)]
        else:
            kernel = nv.derive(activation, assume=facts)
            lines = [*_kernel(kernel, diff or [], latex, steps)]
    emit(printable("\n".join(lines).rstrip()) + "\n")


def _kernel(kernel: "nv.Kernel", diff: list[str], latex: bool, steps: bool) -> Iterator[str]:
    result = kernel.diff(*diff) if diff else kernel
    formula = result.latex() if latex else str(result.expr)
    if not steps:
        yield formula
        if not result.is_closed_form:
            yield _note("No closed form was found. The integral is evaluated numerically.", latex)
        return
    yield _note(f"Hypotheses: {kernel.activation.hypotheses}", latex)
    for number, step in enumerate(result.steps, 1):
        yield "\n" + _note(f"{number}. {step.caption}", latex)
        yield step.latex if latex else step.text
    if result.is_closed_form:
        yield "\n" + _note(f"Certificate: {result.certificate.summary}", latex)
    yield "\n" + formula


def _delta_method(activation: str, facts: dict[str, str] | None, latex: bool) -> Iterator[str]:
    method = nv.delta_method(activation, assume=facts)
    for name, caption in _DELTA_PARTS.items():
        part = getattr(method, name)
        yield _note(caption, latex)
        yield from [part.latex()] if latex else _entries(name, part.expr.tolist())
        yield ""


def _entries(name: str, value: object) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _entries(name if len(value) == 1 else f"{name}[{index}]", item)
    else:
        yield f"{name} = {value}"


def _note(text: str, latex: bool) -> str:
    """A comment, so that the output can be pasted as it is."""
    mark = "% " if latex else "# "
    return textwrap.fill(text, 80, initial_indent=mark, subsequent_indent=mark)
