"""A report for the terminal. Rich is given Text objects only, so nothing is read as markup."""

import io
import re
from collections.abc import Iterator

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.padding import Padding
from rich.text import Text

from nngpverify.report import wording
from nngpverify.report.data import Block, Findings, Formula, Plot, Section, Table

WIDTH = 80
_INDENT = 2
_GAP = 2  # between columns
_LONGEST_UNBROKEN = 40
_RULED = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
_COLOURS = {"verified": "green", "refuted": "red", "inconclusive": "yellow"}


def as_text(findings: Findings, *, colour: bool = False) -> str:
    lines = _lines(Group(*_parts(findings)), colour)
    if findings.command:
        lines += ["", "To reproduce", *_continued(wording.printable(findings.command))]
    if len(findings.sections) > 1:  # by now, the first line has scrolled off the screen
        lines += ["", *_lines(_verdict(findings) + _text(f": {findings.summary}"), colour)]
    return "\n".join(lines)


def _lines(content: RenderableType, colour: bool) -> list[str]:
    output = io.StringIO()
    console = Console(
        file=output,
        width=WIDTH,
        height=25,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        legacy_windows=False,
    )
    console.print(content)
    return [line.rstrip() for line in output.getvalue().splitlines()]


def _verdict(findings: Findings) -> Text:
    return _text(findings.verdict.upper(), f"bold {_COLOURS[findings.verdict]}")


def _parts(findings: Findings) -> Iterator[RenderableType]:
    yield _verdict(findings) + _text(f": {findings.title}", "bold")
    yield _text(findings.summary)
    if findings.counterexample is not None:
        yield _text(f"Counterexample: {wording.counterexample(findings)}")
    yield _text(f"Grounds: {wording.grounds(findings)}.")
    for number, section in enumerate(findings.sections, 1):
        yield Text()
        yield _heading(number, section)
        if section.summary:
            yield _indented(_text(section.summary))
        for block in section.blocks:
            for part in _block(block):
                yield Text()
                yield _indented(part)
    if findings.settings:
        yield Text()
        yield _text("Settings", "bold")
        grid = rich_table.Table.grid(padding=(0, _GAP))
        grid.add_column(overflow="fold")
        grid.add_column(overflow="fold")
        for name, value in findings.settings.items():
            grid.add_row(_text(name), _text(wording.setting(value)))
        yield _indented(grid)


def _heading(number: int, section: Section) -> Text:
    heading = _text(f"{number}. {section.title}", "bold")
    if section.verdict:
        heading += Text(": ") + _text(section.verdict, _COLOURS[section.verdict])
        heading += _text(f" ({section.evidence})" if section.evidence else "", "not bold")
    return heading


def _block(block: Block) -> Iterator[RenderableType]:
    match block:
        case Formula(caption, text):
            yield Group(*([_text(caption)] if caption else []), _indented(_text(text)))
        case Table():
            yield Group(*_table(block))
        case Plot():
            yield _text(f"Plot, in the HTML report: {block.title}", "dim")
        case _:
            yield _text(block)


def _table(table: Table) -> Iterator[RenderableType]:
    """Words wrap but numbers do not: a wide table goes on below, with its first column again."""
    if table.caption:
        yield _text(table.caption)
    cells = [[_text(wording.cell(value)) for value in row] for row in table.rows]
    headers = [_text(name) for name in table.columns]
    numeric = [wording.is_numeric(table, column) for column in range(len(headers))]
    least, most = [], []
    for column, header in enumerate(headers):
        texts = [row[column].plain for row in cells]
        unbroken = texts if numeric[column] else " ".join(texts).split()
        longest = max(map(cell_len, [*unbroken, *header.plain.split(), " "]))
        least.append(min(longest, _LONGEST_UNBROKEN))
        most.append(max(map(cell_len, [*texts, header.plain, " "])))
    for index, panel in enumerate(_panels(least)):
        if index:
            yield Text()
        grid = rich_table.Table(
            box=_RULED, show_edge=False, padding=(0, 0, 0, _GAP - 1), pad_edge=False
        )
        for column, width in _widened({column: least[column] for column in panel}, most).items():
            justify: JustifyMethod = "right" if numeric[column] else "left"
            grid.add_column(headers[column], width=width, justify=justify, overflow="fold")
        for row in cells:
            grid.add_row(*(row[column] for column in panel))
        yield grid
    if note := wording.error_note(table):
        yield _text(note, "dim")


def _spare(widths: list[int]) -> int:
    return WIDTH - _INDENT - sum(widths) - _GAP * (len(widths) - 1)


def _panels(widths: list[int]) -> list[list[int]]:
    panels: list[list[int]] = [[]]
    for column, width in enumerate(widths):
        if len(panels[-1]) > 1 and _spare([widths[c] for c in panels[-1]] + [width]) < 0:
            panels.append([0])
        panels[-1].append(column)
    return panels


def _widened(widths: dict[int, int], most: list[int]) -> dict[int, int]:
    """Hand out the spare width, first to the columns that need little."""
    for column in sorted(widths, key=lambda column: most[column] - widths[column]):
        spare = max(_spare(list(widths.values())), 0)
        widths[column] = min(most[column], widths[column] + spare)
    return widths


def _continued(command: str) -> list[str]:
    """Broken only outside quotes, with backslashes, so that a shell or Python still reads it."""
    lines: list[str] = []
    for statement in command.splitlines():
        lines.append(" ")
        for word in re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", statement):
            if lines[-1].strip() and cell_len(f"{lines[-1]} {word} \\") > WIDTH:
                lines[-1] += " \\"
                lines.append("   ")
            lines[-1] += f" {word}"
    return lines


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((wording.printable(text), style), overflow="fold")


def _indented(part: RenderableType) -> Padding:
    return Padding(part, (0, 0, 0, _INDENT), expand=False)
