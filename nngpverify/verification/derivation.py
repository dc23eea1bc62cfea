"""The symbolic step: the kernel and its partials, each with a certificate."""

from contextlib import suppress
from itertools import combinations_with_replacement

from nngpverify.kernel.kernel import Kernel
from nngpverify.model.errors import InputError
from nngpverify.model.points import NAMES
from nngpverify.report.data import Block, Formula, Section, Table
from nngpverify.symbolic.derivation import name_latex

_LONGEST_SHOWN = 400  # characters of a partial derivative; `derive --diff` prints longer ones


def with_partials(kernel: Kernel) -> list[Kernel]:
    """The kernel, and those of its first and second partials that exist."""
    found = []
    for order in range(3):
        for variables in combinations_with_replacement(NAMES, order):
            partial = kernel.diff(*variables)
            with suppress(InputError):  # a derivative of the activation is unbounded
                if kernel.activation.function is None:
                    highest = max(partial.expectation.left_order, partial.expectation.right_order)
                    kernel.activation.pieces.derivative(highest)
                found.append(partial)
    return found


def derivation_section(kernel: Kernel) -> Section:
    title = f"Derivation for {kernel.activation.name}"
    blocks: list[Block] = [f"Hypotheses. {kernel.activation.hypotheses}.", *kernel.steps]
    if not kernel.is_closed_form:
        summary = "No closed form was found, so the kernel is computed numerically."
        return Section(title, summary, blocks=blocks, data={"closed_form": None})

    partials = [partial for partial in with_partials(kernel) if partial.is_closed_form]
    for partial in partials[1:]:
        if "var2" not in partial.variables and len(text := str(partial.expr)) < _LONGEST_SHOWN:
            written = f"{name_latex(partial.name)} = {partial.latex()}"
            blocks.append(Formula("", f"{partial.name} = {text}", written))
    failed = [partial for partial in partials if not partial.certificate.proved]
    rows = [
        (condition, "proved" if holds else "not proved")
        for condition, holds in kernel.certificate.conditions
    ]
    caption = "Certificate, for F = E[s(u) s(v)] with means m1 and m2, by differentiation alone"
    blocks.append(Table(caption, ("condition", "outcome"), rows))
    data = {"closed_form": {partial.name: str(partial.expr) for partial in partials}}
    if failed:
        summary = f"The closed form of {failed[0].name} is {failed[0].certificate.summary}."
        return Section(title, summary, "inconclusive", "symbolic", blocks, data)
    summary = f"T and {len(partials) - 1} partials have closed forms, {kernel.certificate.summary}."
    return Section(title, summary, "verified", "symbolic", blocks, data)
