"""The Report that every check returns. Each form loads its libraries only when asked for."""

import json
from dataclasses import dataclass
from typing import Any

from nngpverify.model.errors import quoted
from nngpverify.report.data import Findings
from nngpverify.report.record import as_record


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
