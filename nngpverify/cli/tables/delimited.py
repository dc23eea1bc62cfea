"""The numbers of a text table. NumPy reads plain blocks; any other is read cell by cell."""

import array
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from nngpverify.cli.tables.layout import Layout, find_layout
from nngpverify.cli.tables.records import MISSING, NUMBER, SPACES, Record, filled, records
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted

# Given every column's name ("" if it has none), the positions of the columns to read.
Choice = Callable[[list[str]], list[int]]

NOT_UTF8 = "it is not UTF-8 text. Save it as 'CSV UTF-8', or as .npy or .npz."
_HEAD_RECORDS = 60
_BLOCK_CELLS = 20_000
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+\u2212]?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?")
_SWAP_MARKS = str.maketrans(",.", ".,")


def read_delimited(lines: Iterable[str], choose: Choice, header: bool | None) -> Array:
    remaining = records(lines)
    head = list(islice(remaining, _HEAD_RECORDS))
    if any("\0" in record.text for record in head):
        raise InputError(NOT_UTF8)
    layout = find_layout(head, header)
    body = _Body(layout, choose(layout.names))
    data = (r for r in chain(head, remaining) if r.line >= layout.first_line and not r.is_comment)
    values = array.array("d")  # grows in place, so that the table is never held twice
    while block := list(islice(data, _BLOCK_CELLS // len(layout.names) + 1)):
        values.frombytes(body.read(block).tobytes())
    body.require_clear_decimals()
    return np.frombuffer(values).reshape(-1, len(body.columns))


class _Body:
    """Reads rows, and holds the whole file to one decimal mark."""

    def __init__(self, layout: Layout, columns: list[int]) -> None:
        self.layout = layout
        self.columns = columns
        self.marks: dict[str, str] = {}  # where "." or "," was first seen
        self.decimal = ""  # the mark, once a cell has shown that it does not group thousands
        self.has_whole_numbers = False

    def read(self, block: list[Record]) -> Array:
        values = self._read_plain(block)
        return np.array(list(self._numbers(block))) if values is None else values

    def require_clear_decimals(self) -> None:
        """1,234 and 1.234 are decimals between semicolons only if all cells are alike."""
        is_doubtful = self.layout.delimiter != ";" or self.has_whole_numbers
        if self.marks and not self.decimal and is_doubtful:
            [(mark, place)] = self.marks.items()
            raise InputError(
                f"{place}, where '{mark}' could mark decimals or thousands. "
                "Add a trailing 0 if it is a decimal, or save without thousands separators."
            )

    def _read_plain(self, block: list[Record]) -> Array | None:
        delimiter, width = self.layout.delimiter, len(self.layout.names)
        texts = [record.text for record in block]
        if self.decimal == "," and delimiter != ",":
            texts = [text.translate(_SWAP_MARKS) for text in texts]
        elif self.decimal != "." and any("." in text for text in texts):
            return None
        if delimiter == SPACES and not all(map(str.isascii, texts)):
            return None  # NumPy would split a number at a no-break space
        # Unlike usecols, converters leave NumPy checking the length of every row.
        unused: dict[int | str, Any] = dict.fromkeys(set(range(width)) - set(self.columns), len)
        try:
            values: Array = np.loadtxt(
                [text.removesuffix(delimiter) for text in texts],
                delimiter=None if delimiter == SPACES else delimiter,
                converters=unused,
                comments=None,
                quotechar='"',
                ndmin=2,
            )
        except ValueError:
            return None
        if values.shape != (len(block), width) or not np.isfinite(values).all():
            return None
        self.has_whole_numbers |= not self.decimal
        return values.take(self.columns, axis=1)

    def _numbers(self, block: list[Record]) -> Iterator[float]:
        width = len(self.layout.names)
        for record in block:
            cells = record.cells(self.layout.delimiter)
            if not len(filled(cells)) <= width <= len(cells):
                raise InputError(
                    f"row {record.line} has {min(len(cells), max(len(filled(cells)), width))} "
                    f"cells, but other rows have {width}: {quoted(record.text)}. "
                    "Give every row one number in each column."
                )
            for column in self.columns:
                yield self._number(cells[column], record.line, column)

    def _number(self, cell: str, line: int, column: int) -> float:
        is_number = NUMBER.fullmatch(cell)
        value = float(cell.replace(",", ".").replace("\u2212", "-")) if is_number else math.nan
        if not math.isfinite(value):
            raise InputError(self._describe(cell, line, column) + _advice(cell))
        mark = "." if "." in cell else "," if "," in cell else ""
        if not mark:
            self.has_whole_numbers = True
            return value
        if mark not in self.marks:
            self.marks[mark] = self._describe(cell, line, column)
        if len(self.marks) == 2:
            raise InputError(
                f"{self.marks['.']}, but {self.marks[',']}. "
                "Use one decimal mark throughout, and no thousands separators."
            )
        # Spreadsheets that group thousands with points separate cells with semicolons.
        if (mark == "." and self.layout.delimiter != ";") or not _THOUSANDS.fullmatch(cell):
            self.decimal = mark
        return value

    def _describe(self, cell: str, line: int, column: int) -> str:
        name = self.layout.names[column]
        place = f"row {line}, column {column + 1}" + (f" ({quoted(name)})" if name else "")
        return f"{place} is {quoted(cell) if cell else 'empty'}"


def _advice(cell: str) -> str:
    if not cell:
        return ". Fill it in, remove the row, or leave the column out with --columns."
    if MISSING.fullmatch(cell) or NUMBER.fullmatch(cell):
        return ", not a finite number. Fill it in, or remove the row."
    if _GROUPED.fullmatch(cell):
        return ". Save the numbers without thousands separators."
    return ", not a plain number. Correct it, or leave the column out with --columns."
