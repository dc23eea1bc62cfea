"""The records of a text file, and what their cells look like."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nngpverify.model.errors import InputError

SPACES = " "  # as a delimiter: any run of blanks
NUMBER = re.compile(r"[-+\u2212]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][-+\u2212]?\d+)?")
MISSING = re.compile(r"n/?a|[-+]?(nan|inf|infinity)|null|none|[-?.]+|#+|#n/?[av]|#\S+[!?]", re.I)

_CONTENT = re.compile(r'[^\s,;|"]')
_OPEN_QUOTE = re.compile(r'(^|[,;\s])"[^"]*$')
# A spreadsheet's #N/A is no comment, so the space is required.
_COMMENT = re.compile(r"\s*(#+( |$)|```)")


class Record(NamedTuple):
    line: int  # from 1, as an editor or a spreadsheet counts
    text: str

    @property
    def is_comment(self) -> bool:
        return _COMMENT.match(self.text) is not None

    def cells(self, delimiter: str) -> list[str]:
        text = self.text.replace("\t", " ").strip() if delimiter == SPACES else self.text
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"line {self.line} is not a row of a table: {error}.") from None
        return [cell.strip() for cell in cells]


def records(lines: Iterable[str]) -> Iterator[Record]:
    """Every line that is not an empty row, joined to the next while a quoted cell is open."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        parts = [line]
        is_open = '"' in line and line.count('"') % 2 == 1 and bool(_OPEN_QUOTE.search(line))
        while is_open:
            if (following := next(numbered, None)) is None:
                raise InputError(f"line {number} opens a quote that is never closed. Remove it.")
            parts.append(following[1])
            is_open = following[1].count('"') % 2 == 0
        # A lone "" is how pandas writes an empty cell in a table of one column.
        if _CONTENT.search(line) or len(parts) > 1 or line.strip() == '""':
            yield Record(number, "".join(parts).rstrip("\n"))


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing separators leave."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
