import base64
import dataclasses
import json
import math
import re
import shlex
import subprocess
import sys
from fractions import Fraction
from html.parser import HTMLParser

import mpmath
import numpy as np
import pytest
import sympy

import nngpverify as nv
from nngpverify.report import wording
from nngpverify.report.data import Curve, Formula, Plot, Section, Table
from nngpverify.report.mathml import mathml
from nngpverify.report.text import as_text

MARKUP = "[bold]<script>$\\frac$ & \x1b[31m"
PLOT = Plot("Error", "rho", "error", [Curve("T", [0, 0.5, 1], [1e-9, 0, math.nan])], log_y=True)


def report(*blocks, data=None, **fields):
    section = Section("Step", "What was done.", "verified", "symbolic", blocks, data or {})
    given = {"title": "relu", "verdict": "verified", "evidence": "symbolic", "summary": "Right."}
    return nv.Report(**(given | fields), sections=[section])


def with_text_everywhere(text):
    return report(
        text,
        Formula(text, text, r"\text{<script>x</script>}"),
        Table(text, [text], [[text]]),
        Plot(text, text, text, [Curve(text, [1, 2], [1, 2])]),
        title=text,
        summary=text,
        settings={text: text},
        command=text,
    )


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("verdict", ["verified", "refuted", "inconclusive"])
def test_the_verdict_comes_first_and_only_verified_is_true(verdict):
    result = report(verdict=verdict)
    assert bool(result) == (verdict == "verified")
    assert str(result).startswith(verdict.upper())
    assert result.to_dict()["verdict"] == verdict
    assert Page(result.to_html().split("<body>")[1]).text.split()[0] == f"{verdict.title()}:"


def test_a_long_report_ends_with_its_verdict_too():
    result = report(verdict="refuted", command="nngpverify verify relu")
    longer = dataclasses.replace(result, sections=[*result.sections] * 2)
    assert str(longer).splitlines()[-1] == "REFUTED: Right."


def test_only_a_proof_is_called_one():
    assert "proved" in str(report(proved=True))
    assert "not a proof" in str(report(evidence="high-precision"))


def test_json_is_strict_and_loses_no_digit():
    with mpmath.workdps(50):
        third = mpmath.mpf(1) / 3
    data = {
        "odd": [math.nan, -math.inf, mpmath.inf, np.float32("inf")],
        "exact": [Fraction(1, 10), Fraction(1, 3), sympy.Rational(2, 3), mpmath.mpf(0.25)],
        "numpy": [np.int64(3), np.True_, np.array([[0.1, np.nan]])],
        "estimate": nv.Estimate(third, 1e-50, "bound"),
    }
    record = json.loads(report(data=data).to_json(), parse_constant=pytest.fail)
    read = record["sections"][0]["data"]
    assert record["schema_version"] == 1
    assert read["odd"] == ["nan", "-inf", "inf", "inf"]
    assert read["exact"] == [0.1, "1/3", "2/3", 0.25]
    assert read["numpy"] == [3, True, [[0.1, "nan"]]]
    with mpmath.workdps(50):
        assert mpmath.mpf(read["estimate"]["value"]) == third


def test_a_subclass_adds_its_fields():
    @dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
    class Rated(nv.Report):
        rate: nv.Estimate

    rate = nv.Estimate(-1.0, 0.1, "standard error")
    result = Rated(title="", verdict="refuted", evidence="statistical", summary="", rate=rate)
    assert result.to_dict()["rate"] == {"value": -1.0, "error": 0.1, "kind": "standard error"}
    assert not result


def test_a_wide_table_fits_80_columns_with_every_number_whole():
    numbers = [1.23456e-100 * 10**i for i in range(14)]
    table = Table("Wide", ["name", *"abcdefghijklmn"], [["several long words " * 9, *numbers]])
    text = str(report(table, Formula("Long", "x*" * 200, ""), settings={"a": list(range(99))}))
    assert max(map(len, text.splitlines())) <= 80
    assert all(f"{number:.6g}" in text for number in numbers)


def test_a_long_command_can_still_be_pasted():
    words = ["nngpverify", "verify", "max(x,  0) + 'a'", *["--width", "1024"] * 12]
    printed = str(report(command=shlex.join(words))).split("To reproduce\n")[1]
    assert max(map(len, printed.splitlines())) <= 80
    assert shlex.split(printed.replace("\\\n", "")) == words


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (nv.Estimate(0.50001234, 0.00123, "standard error"), "0.5000 +- 0.0012"),
        (nv.Estimate(math.inf, 0.0, "bound"), "inf +- 0"),
        (nv.Estimate(mpmath.mpf(2) ** -70, 1e-60, "bound"), "8.4703294725430034...e-22 +- 1.0e-60"),
        (-1 + 2.0**-40, "-0.9999999999990905"),
        (None, "-"),
    ],
)
def test_cells_show_the_digits_that_matter(value, text):
    assert wording.cell(value) == text


def test_text_stays_text_on_the_terminal():
    result = with_text_everywhere(MARKUP)
    assert "\x1b" not in str(result)
    assert str(result).count(MARKUP.replace("\x1b", r"\x1b")) == 12
    assert "\x1b[31m" not in as_text(result, colour=True)
    assert "\x1b[1;32mVERIFIED" in as_text(result, colour=True)


def test_text_stays_text_on_the_page_and_nothing_is_fetched():
    result = with_text_everywhere(MARKUP)
    for source in (result.to_html(), result._repr_html_()):
        page = Page(source)
        assert {"math", "table", "img"} <= set(page.tags)
        assert not {"script", "link"} & set(page.tags)
        assert "[bold]<script>" in page.text
        assert not re.search(r"https?://|url\(|@import", source)
        [image] = page.links
        assert b"<svg" in base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"))


@pytest.mark.parametrize(
    ("expr", "tag"),
    [
        (sympy.Piecewise((nv.cov, nv.var1 < nv.cov), (0, True)), "mtable"),
        (sympy.Matrix([[nv.var1, 0], [0, 1]]), "mtable"),
        (sympy.Integral(sympy.exp(-(nv.x**2)), (nv.x, 0, sympy.oo)), "msup"),
        (sympy.asin(nv.cov / sympy.sqrt(nv.var1)), "msqrt"),
    ],
)
def test_sympy_formulas_are_typeset(expr, tag):
    page = Page(mathml(sympy.latex(expr)))
    assert tag in page.tags
    assert not re.search(r"\\|&#", page.text)


def test_a_formula_that_cannot_be_typeset_is_shown_as_text():
    assert "<pre>as text</pre>" in report(Formula("", "as text", "x^")).to_html()


def test_a_plot_says_what_it_cannot_show():
    [axes] = report(PLOT).plot().axes
    assert axes.get_yscale() == "log"
    assert list(axes.lines[0].get_ydata()) == [1e-9]
    assert "2 not shown" in axes.get_xlabel()
    assert report().plot()._repr_png_().startswith(b"\x89PNG")


def test_without_matplotlib_only_the_plots_are_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "Not drawn: Error" in report(PLOT).to_html()
    with pytest.raises(ImportError, match="pip install matplotlib"):
        report(PLOT).plot()


def test_plots_do_not_load_pyplot():
    script = (
        "import sys; from nngpverify.report import data, figures;"
        "figures.svg(data.Plot('', '', '', [data.Curve('', [1], [1])]));"
        "print('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_save_follows_the_suffix(tmp_path):
    result = report(command="nngpverify verify relu", settings={"seed": 17})
    result.save(tmp_path / "r.html")
    result.save(str(tmp_path / "r.json"))
    with pytest.raises(nv.InputError, match=r"must end in \.html"):
        result.save(tmp_path / "r.pdf")
    text = Page((tmp_path / "r.html").read_text("utf-8")).text
    assert all(part in text for part in (result.command, "seed17", f"sympy {sympy.__version__}"))
    assert json.loads((tmp_path / "r.json").read_text()) == result.to_dict()
    assert len(list(tmp_path.iterdir())) == 2
