"""The delimiter, the header and the first row of data, from the top of a text file.

A line is skipped only if it cannot be data. A doubtful one is kept, and so gets a message.
"""

import re
from collections import Counter
from dataclasses import dataclass

from nngpverify.cli.tables.records import MISSING, NUMBER, SPACES, Record, filled
from nngpverify.model.errors import InputError, quoted

_DELIMITERS = ("\t", ";", ",", "|", SPACES)
_EXCEL_HINT = re.compile(r'"?sep=([\t;,| ])"?')
# Digits without letters, such as (1.5) or 12%, or a decimal among words.
_DAMAGED_NUMBER = re.compile(r"[\W_]*\d[\W\d_eE]*$|(.*\s)?-?\d+[.,]\d")
_TOO_LONG_FOR_CHANCE = 10  # a first row 0, 1, 2, ... among other whole numbers


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]  # one for each column, and "" if it has none
    first_line: int  # of the data


def find_layout(head: list[Record], header: bool | None) -> Layout:
    """`header` says whether the first line holds names, if the user has said so."""
    hint = _EXCEL_HINT.fullmatch(head[0].text) if head else None
    lines = [record for record in head[bool(hint) :] if not record.is_comment]
    if not lines:
        raise InputError("it is empty. Give one input in each row.")
    # Whatever stands above a table, the lower half of what looks like data is data.
    sample = [record for record in lines if re.search(r"\d", record.text)] or lines
    sample = sample[len(sample) // 2 :]
    delimiter = hint[1] if hint else _delimiter(sample)
    rows = [record.cells(delimiter) for record in lines]
    typical = _typical([record.cells(delimiter) for record in sample])
    width = len(typical[0])
    numeric = [c for c in range(width) if any(NUMBER.fullmatch(row[c]) for row in typical)]

    start = 0 if header is False else _start(rows, width, numeric)
    if header and start == 0:
        start = 1
    if start == len(rows):
        raise InputError(
            f"it has no row of numbers; its last line is {quoted(lines[-1].text)}. "
            "Give one input in each row."
        )
    above = [(record, row) for record, row in zip(lines[:start], rows, strict=False) if any(row)]
    names = _names(above, lines[start].line, rows[start:], width, delimiter)
    if names is None and header is None and start == 0:
        _require_no_header(lines[0], rows, numeric)
    if names is None and not hint and delimiter == "," and width == 2:
        is_named = bool(above) and above[-1][0].line + 1 == lines[start].line
        _require_two_columns(lines[start:], is_named)
    names = names or _commented_names(head, lines[start].line, delimiter, width)
    return Layout(delimiter, names, lines[start].line)


def _delimiter(sample: list[Record]) -> str:
    """The one that leaves the largest share of cells readable."""
    shares = {}
    for delimiter in _DELIMITERS:
        rows = [record.cells(delimiter) for record in sample if delimiter in record.text]
        if 2 * sum(len(row) > 1 for row in rows) >= len(sample):
            cells = [cell for row in rows for cell in row]
            shares[delimiter] = sum(not c or bool(NUMBER.fullmatch(c)) for c in cells) / len(cells)
    return max(shares, key=shares.__getitem__, default=",")


def _typical(rows: list[list[str]]) -> list[list[str]]:
    """The rows of the commonest length, without columns at the end that are always empty."""
    [(length, _)] = Counter(map(len, reversed(rows))).most_common(1)
    rows = [row for row in rows if len(row) == length]
    width = max(1, *(len(filled(row)) for row in rows))
    return [row[:width] for row in rows]


def _start(rows: list[list[str]], width: int, numeric: list[int]) -> int:
    """How many rows are titles, export details, names or units."""

    def is_clean(row: list[str]) -> bool:
        return len(row) >= width and all(NUMBER.fullmatch(row[column]) for column in numeric)

    def is_words(row: list[str]) -> bool:
        values = [row[column] for column in numeric or range(width) if column < len(row)]
        if all(not cell or MISSING.fullmatch(cell) for cell in values):
            return 0 < len(filled(row)) < width and not MISSING.fullmatch(row[0])
        return not any(NUMBER.fullmatch(cell) or _DAMAGED_NUMBER.match(cell) for cell in values)

    if rows[0][0] == "" and _counts([cell for cell in rows[0] if NUMBER.fullmatch(cell)], 0):
        return 1  # pandas writes ",0,1,2" above a frame without names
    end = next((i for i, row in enumerate(rows) if numeric and is_clean(row)), len(rows))
    for index, row in enumerate(rows[:end]):
        is_detail = not (NUMBER.fullmatch(row[0]) or MISSING.fullmatch(row[0])) and (
            any(len(filled(below)) >= width and is_words(below) for below in rows[index + 1 : end])
            or (0 in numeric and row[0][:1].isalpha() and len(filled(row)) != width)
        )
        if not (is_words(row) or is_detail):
            return index
    return end


def _names(
    above: list[tuple[Record, list[str]]],
    first_line: int,
    data: list[list[str]],
    width: int,
    delimiter: str,
) -> list[str] | None:
    if not above:
        return None
    record, last = above[-1]
    count = len(filled(last))
    is_adjacent = record.line + 1 == first_line
    if width == 1 and is_adjacent and len(above) > 1 and above[-2][0].line + 2 == first_line:
        raise InputError(
            f"row {record.line}, column 1 is {quoted(last[0])}, which could be a name or a bad "
            "value. Correct it, or start lines of titles and units with '# '."
        )
    is_numbered = len(data) > 1 and _counts([row[0] for row in data], 1)
    if is_numbered and count == len(last) == width - 1 and (width > 2 or delimiter != ","):
        return ["", *last]  # R gives its row numbers no heading
    if width < count <= len(data[0]):
        return filled(last)  # the last columns are named, but empty
    lines = {record.line for record, _ in above} | {first_line}
    candidates = [
        (len(set(row) - {""}), line + 1 in lines, -line, row[:width])
        for (line, _), row in above
        if len(filled(row)) <= width <= len(row) and len(filled(row)) >= min(width, 2)
    ]
    if candidates:
        return max(candidates)[-1]  # groups and units repeat themselves; names do not
    if count > 1 and delimiter != SPACES and is_adjacent:
        raise InputError(
            f"line {record.line} has {count} names, but the rows below have {width} cells. "
            "Name every column, quote numbers that hold commas, or start a title with '# '."
        )
    return None


def _commented_names(head: list[Record], first_line: int, delimiter: str, width: int) -> list[str]:
    """numpy.savetxt writes its header as a comment."""
    for record in head:
        if record.line == first_line - 1 and record.text.startswith("# "):
            names = Record(record.line, record.text[2:]).cells(delimiter)
            if len(names) == width:
                return names
    return [""] * width


def _require_no_header(first: Record, rows: list[list[str]], numeric: list[int]) -> None:
    """Names can be numbers: pandas calls its columns 0, 1, 2 unless told otherwise."""
    top, *below = ([row[column] for column in numeric if column < len(row)] for row in rows)
    if not below:
        return
    are_decimals = not any(cell.lstrip("-").isdecimal() for row in below for cell in row)
    numbers = [cell for cell in top if NUMBER.fullmatch(cell)]
    if _counts(numbers, 0) and len(numbers) >= (2 if are_decimals else _TOO_LONG_FOR_CHANCE):
        raise InputError(
            f"line {first.line}, {quoted(first.text, 40)}, could be column names or data. "
            "Say which with --header or --no-header."
        )
    for column, cell in zip(numeric, top, strict=False):
        if cell[:1].isalpha() and not MISSING.fullmatch(cell):
            raise InputError(
                f"row {first.line}, column {column + 1} is {quoted(cell)}, not a number. "
                "Correct it, pass --header if that row holds names, or start a title with '# '."
            )


def _require_two_columns(data: list[Record], has_one_name: bool) -> None:
    """1,5 is two numbers, unless something suggests one number with a decimal comma."""
    texts = [record.text.strip() for record in data]
    if all(re.fullmatch(r"-?\d+(,\d+)?", text) for text in texts) and (
        has_one_name or any(re.search(r"^-0,|,0\d", text) for text in texts)
    ):
        raise InputError(
            f"line {data[0].line}, {quoted(texts[0])}, could be two columns, or one with a "
            "decimal comma. Add a first line 'sep=,' for two, or 'sep=;' for one."
        )


def _counts(cells: list[str], start: int) -> bool:
    return bool(cells) and cells == [str(start + i) for i in range(len(cells))]
