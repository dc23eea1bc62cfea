"""What a report holds. Every string is plain text, unless its field is named `latex`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Verdict = Literal["verified", "refuted", "inconclusive"]
Evidence = Literal["symbolic", "enclosure", "high-precision", "statistical"]


@dataclass(frozen=True)
class Formula:
    """One line of mathematics, with the sentence that introduces it."""

    caption: str
    text: str
    latex: str


@dataclass(frozen=True)
class Table:
    """Cells are text, numbers, Estimates or None; the renderers format them."""

    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Curve:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    error: Sequence[float] | None = None  # half the length of each error bar
    style: Literal["points", "line", "dashed"] = "points"


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log_x: bool = False
    log_y: bool = False


Block = str | Formula | Table | Plot


@dataclass(frozen=True)
class Section:
    """One step and its evidence. Without a verdict, it only informs."""

    title: str
    summary: str
    verdict: Verdict | None = None
    evidence: Evidence | None = None
    blocks: Sequence[Block] = ()
    data: Mapping[str, Any] = field(default_factory=dict)  # figures for programs to read


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    """A whole report as data."""

    title: str
    verdict: Verdict
    evidence: Evidence
    summary: str
    sections: Sequence[Section] = ()
    proved: bool = False  # a symbolic proof on the whole checked domain
    counterexample: tuple[Any, Any, Any] | None = None  # (var1, var2, cov)
    settings: Mapping[str, Any] = field(default_factory=dict)  # the values used, with the seed
    command: str = ""  # the call or command line that reproduces it


def overall(sections: Iterable[Section]) -> Verdict:
    """Verified only if something was checked and every check passed."""
    verdicts = {section.verdict for section in sections} - {None}
    if "refuted" in verdicts:
        return "refuted"
    return "verified" if verdicts == {"verified"} else "inconclusive"
