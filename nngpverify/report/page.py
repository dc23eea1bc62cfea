"""A report as one HTML page, with no script and nothing to fetch."""

import base64
import html
from collections.abc import Iterator, Mapping
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

from nngpverify.report import wording
from nngpverify.report.data import Block, Findings, Formula, Plot, Section, Table
from nngpverify.report.mathml import mathml
from nngpverify.report.record import versions

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def as_page(findings: Findings) -> str:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_tag("title", f"{findings.verdict.capitalize()}: {findings.title}")}
{_style()}
</head>
<body>
{_article(findings)}
</body>
</html>
"""


def as_fragment(findings: Findings) -> str:
    """For a notebook: the styles reach nothing outside the report."""
    return _style() + _article(findings)


def _style() -> str:
    return f"<style>\n{files(__package__).joinpath('page.css').read_text('utf-8')}</style>"


def _article(findings: Findings) -> str:
    parts = [*_header(findings)]
    for number, section in enumerate(findings.sections, 1):
        parts += [f"<h2>{number}. {_escaped(section.title)} {_badge(section)}</h2>"]
        for block in (section.summary, *section.blocks):
            parts += _block(block)
    parts.append("<h2>To reproduce</h2>")
    if findings.command:
        parts.append(_tag("pre", findings.command))
    parts.append(_settings(findings.settings))
    used = ", ".join(f"{name} {number}" for name, number in versions().items())
    parts.append(_tag("p", f"Versions: {used}.", "note"))
    # The last two classes keep a notebook's MathJax away from dollar signs in users' text.
    return "\n".join(['<article class="nngp tex2jax_ignore mathjax_ignore">', *parts, "</article>"])


def _header(findings: Findings) -> Iterator[str]:
    yield f'<header class="{_escaped(findings.verdict)}">'
    yield f"<h1>{_tag('strong', findings.verdict.capitalize())}: {_escaped(findings.title)}</h1>"
    yield _tag("p", findings.summary)
    if findings.counterexample is not None:
        yield f"<p>Counterexample: {_tag('code', wording.counterexample(findings))}</p>"
    yield _tag("p", f"Grounds: {wording.grounds(findings)}.", "note")
    yield "</header>"
    if len(findings.sections) > 2:
        yield "<ol>"
        yield from (f"<li>{_escaped(s.title)} {_badge(s)}</li>" for s in findings.sections)
        yield "</ol>"


def _badge(section: Section) -> str:
    if section.verdict is None:
        return ""
    badge = _tag("span", section.verdict, f"badge {section.verdict}")
    return f"{badge} {_tag('span', section.evidence or '', 'note')}"


def _block(block: Block) -> Iterator[str]:
    match block:
        case Formula(caption, text, latex):
            yield _tag("p", caption)
            if typeset := mathml(latex):
                yield f'<div class="wide">{typeset}</div>'
                yield "<details><summary>text and LaTeX</summary>"
                yield f"{_tag('pre', text)}{_tag('pre', latex)}</details>"
            else:
                yield _tag("pre", text)
        case Table():
            yield from _table(block)
        case Plot():
            yield _image(block)
        case _:
            yield _tag("p", block)


def _table(table: Table) -> Iterator[str]:
    kinds = ["number" if wording.is_numeric(table, i) else "" for i in range(len(table.columns))]
    yield _tag("p", table.caption)
    yield '<div class="wide"><table><thead><tr>'
    yield from (_tag("th", name, kind) for name, kind in zip(table.columns, kinds, strict=True))
    yield "</tr></thead>"
    for row in table.rows:
        cells = zip((wording.cell(value, "±") for value in row), kinds, strict=True)
        yield f"<tr>{''.join(_tag('td', text, kind) for text, kind in cells)}</tr>"
    yield "</table></div>"
    yield _tag("p", wording.error_note(table, "±"), "note")


def _image(plot: Plot) -> str:
    if find_spec("matplotlib") is None:
        return _tag("p", f"Not drawn: {plot.title}. {wording.NO_MATPLOTLIB}", "note")
    from nngpverify.report.figures import svg

    source = "data:image/svg+xml;base64," + base64.b64encode(svg(plot)).decode()
    return f'<img alt="{_escaped(plot.title)}" src="{source}">'


def _settings(settings: Mapping[str, Any]) -> str:
    rows = (
        f"<tr>{_tag('th', name)}{_tag('td', wording.setting(value))}</tr>"
        for name, value in settings.items()
    )
    return f'<div class="wide"><table>{"".join(rows)}</table></div>'


def _tag(name: str, text: str, classes: str = "") -> str:
    attribute = f' class="{_escaped(classes)}"' if classes else ""
    return f"<{name}{attribute}>{_escaped(text)}</{name}>" if text or name != "p" else ""


def _escaped(text: str) -> str:
    return html.escape(wording.printable(text))
