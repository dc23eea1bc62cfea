"""The Report that every check returns. Each form loads its libraries only when asked for."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nngpverify.model.errors import InputError, quoted
from nngpverify.report.data import Findings, Plot
from nngpverify.report.record import as_record
from nngpverify.report.wording import NO_MATPLOTLIB
from nngpverify.runtime.files import whole_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Findings):
    """A verdict and its evidence. It is truthy only when verified."""

    def __bool__(self) -> bool:
        return self.verdict == "verified"

    def __str__(self) -> str:
        from nngpverify.report.text import as_text

        return as_text(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.verdict}: {quoted(self.summary, 200)}>"

    def to_dict(self) -> dict[str, Any]:
        """Plain data for `json.dumps`, with no NaN or Infinity in it."""
        return as_record(self)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_html(self) -> str:
        """One page that needs no network."""
        from nngpverify.report.page import as_page

        return as_page(self)

    def plot(self) -> "Figure":
        """Every plot of the report, as the panels of one Matplotlib figure."""
        if find_spec("matplotlib") is None:
            raise ModuleNotFoundError(NO_MATPLOTLIB, name="matplotlib")
        from nngpverify.report.figures import figure

        blocks = (block for section in self.sections for block in section.blocks)
        return figure([block for block in blocks if isinstance(block, Plot)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .html, .json or .txt file, whole or not at all."""
        with whole_file(path) as draft:
            draft.write_text(renderer(path)(self), encoding="utf-8")

    def _repr_html_(self) -> str:
        from nngpverify.report.page import as_fragment

        return as_fragment(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def renderer(path: str | os.PathLike[str]) -> Callable[[Report], str]:
    """The form of a report that a file's suffix asks for."""
    match Path(path).suffix.lower():
        case ".html" | ".htm":
            return Report.to_html
        case ".json":
            return lambda report: report.to_json() + "\n"
        case ".txt":
            return lambda report: f"{report}\n"
    raise InputError(
        f"A report's file name must end in .html, .json or .txt; got {quoted(str(path), 200)}."
    )
