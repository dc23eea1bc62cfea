"""Write docs/catalogue.md from the derived kernels: `python docs/catalogue.py`."""

from pathlib import Path

import nngpverify as nv
from nngpverify.model.catalogue import CATALOGUE

_LONGEST = 700  # characters of a formula worth printing
_INTRODUCTION = """\
# Catalogue of kernels

`T = E[s(u) s(v)]` for each named activation, as `nngpverify derive` finds it. `Phi` is the normal
CDF, and `Phi2(h, k, r)` the bivariate one. `python docs/catalogue.py` writes this page.

| Name | s(x) | Default `a` | Closed form | Hanin's theorem | Trevisan's theorems |
|---|---|---|---|---|---|
"""


def catalogue() -> str:
    table, sections = [], []
    for name, (formula, default) in CATALOGUE.items():
        kernel = nv.derive(name if default is None else f"{name}(x, a)")
        meets = nv.Activation(name).hypotheses
        answers = (kernel.is_closed_form, meets.hanin, meets.trevisan)
        cells = [name, f"`{formula}`", default or "", *("yes" if a else "no" for a in answers)]
        table.append(f"| {' | '.join(cells)} |\n")
        if kernel.is_closed_form and len(str(kernel.expr)) <= _LONGEST:
            lines = "".join(f"{k.name} = {k.expr}\n" for k in (kernel, kernel.diff("cov")))
            sections.append(f"\n## {name}\n\n$$T = {kernel.latex()}$$\n\n```text\n{lines}```\n")
    closing = "\nThe closed forms that are not printed below are too long to read.\n"
    return "".join([_INTRODUCTION, *table, closing, *sections])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(catalogue(), encoding="utf-8")
