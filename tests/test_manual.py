"""Everything that the docs and examples show is run."""

import doctest
import re
import runpy
import shlex
from importlib import import_module
from pathlib import Path

import pytest

from docs.catalogue import catalogue
from nngpverify.cli.app import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL = {"botorch", "distributed", "GPy", "jax", "mlxtend", "torch"}
WITH_DOCTESTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("nngpverify/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def needs_what_it_imports(code):
    for name in OPTIONAL.intersection(re.findall(r"^(?:from|import) (\w+)", code, re.M)):
        pytest.importorskip(name)


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    """A command must exit with 0, or with the status that its comment gives."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "page"}
    for language, code in blocks(page):
        if language == "python":
            needs_what_it_imports(code)
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in re.findall(r"^nngpverify (.*)", code.replace("\\\n", " "), re.M):
            status = re.search(r"# .*status (\d)", line)
            assert run(shlex.split(line, comments=True)) == int(status[1] if status else 0), line


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, tmp_path, monkeypatch, capsys):
    needs_what_it_imports(script.read_text(encoding="utf-8"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or any(tmp_path.iterdir())


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstrings(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted
    assert not failed


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_catalogue_is_what_its_script_writes():
    assert (ROOT / "docs" / "catalogue.md").read_text(encoding="utf-8") == catalogue()
