"""Columns chosen by name, by position from 1, or by a range of positions."""

import re

from nngpverify.model.errors import InputError, quoted

_RANGE = re.compile(r"(\d{1,9})(?:(-)(\d{0,9}))?")


def selected(selection: str, names: list[str]) -> list[int]:
    """Such as "height,3,5-8,10-". A column's name comes before any other reading."""
    parts = [selection] if named(selection, names) is not None else selection.split(",")
    return [column for part in parts for column in _part(part.strip(), names)]


def features(selection: str | None, names: list[str], targets: list[int]) -> list[int]:
    """The columns selected, or else all that are not targets."""
    if selection is None:
        if len(names) > 1 and names[0] in ("", "Unnamed: 0") and all(names[1:]):
            raise InputError(
                "column 1 has no name, like the row labels that pandas and R write. "
                "Leave it out with --columns 2-, or keep it with --columns 1-."
            )
        selection = "1-"
    columns = selected(selection, names)
    if not selection.endswith("-") and (both := set(columns) & set(targets)):
        raise InputError(
            f"column {min(both) + 1} is both an input and a target. Change --columns or --target."
        )
    if not (columns := [column for column in columns if column not in targets]):
        raise InputError("it has no column left for the inputs, besides the target.")
    return columns


def named(name: str, names: list[str]) -> int | None:
    """An exact match, or else one in another letter case."""
    matches = [i for i, other in enumerate(names) if other == name] or [
        i for i, other in enumerate(names) if other.casefold() == name.casefold()
    ]
    if name and len(matches) > 1:
        raise InputError(
            f"columns {matches[0] + 1} and {matches[1] + 1} are both named {quoted(name)}. "
            "Choose by position, or rename one."
        )
    return matches[0] if name and matches else None


def _part(part: str, names: list[str]) -> range:
    if (column := named(part, names)) is not None:
        return range(column, column + 1)
    if match := _RANGE.fullmatch(part):
        first, last = int(match[1]), int(match[3] or (len(names) if match[2] else match[1]))
        if 1 <= first <= last <= len(names):
            return range(first - 1, last)
    known = f", or the names {quoted(names, 200)}" if any(names) else ""
    raise InputError(f"it has no column {quoted(part)}. Use positions 1 to {len(names)}{known}.")
