"""One report on Hanin's theorem, with a section for each of its claims."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from nngpverify.limit.criticality import criticality
from nngpverify.limit.matrix import gram_matrix
from nngpverify.model.arrays import Array, input_rows
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.layers import Network, require_network
from nngpverify.model.limits import whole_number
from nngpverify.report.data import Section, overall
from nngpverify.report.report import Report
from nngpverify.runtime.memory import require_memory
from nngpverify.verification.hanin.first_layer import first_layer_section
from nngpverify.verification.hanin.hypotheses import hypotheses_section, obstacles
from nngpverify.verification.hanin.independence import independence_section
from nngpverify.verification.hanin.observables import observables_section
from nngpverify.verification.hanin.outputs import biases_section, later_layers_section
from nngpverify.verification.hanin.study import OUTPUTS, Study, is_skewed
from nngpverify.verification.hanin.tightness import tightness_section

CLAIMS = ("first_layer", "later_layers", "observables", "independence", "biases", "tightness")
WIDTHS, DRAWS = (32, 128, 512), 1000


def universality(
    net: Any,
    x: Any,
    *,
    claims: str | Sequence[str] = CLAIMS,
    widths: Sequence[int] = WIDTHS,
    draws: int | None = None,
    observable: Any = None,
    layer: int | None = None,
    grid: Any = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Callable[[str, float], None] | None = None,
    simulated: Network | None = None,
) -> Report:
    """Test Hanin's claims on `draws` random networks at each of three or more `widths`.

    `observable` is a formula in x, or a function of z as (neurons, inputs). It is averaged over
    hidden layer `layer`, by default the last. `grid` holds the rows for tightness, by default a
    segment. `simulated` is drawn in place of `net`, to show that a wrong network fails.
    """
    depth = require_network(net).depth
    if not depth or require_network(simulated or net).depth != depth:
        raise InputError("universality needs a hidden layer, and the same depth in simulated.")
    x = input_rows(x)
    chosen, widths = _claims(claims), _widths(widths)
    # Skewed weights leave a bias of order 1/sqrt(n), and extrapolating that doubles the noise.
    usual = DRAWS * (4 if is_skewed(net) else 1)
    draws = usual if draws is None else whole_number("draws", draws)
    seed = whole_number("seed", seed, least=0)
    layer = depth if layer is None else whole_number("layer", layer, most=depth)
    grid = None if grid is None else _grid(grid, x)
    require_memory((draws, 100, OUTPUTS), f"The outputs of {draws:,} draws", "Ask for fewer.")

    tell = progress or (lambda label, fraction: None)
    study = Study(net, simulated or net, x, widths, draws, seed, executor, tell)
    checks: dict[str, Callable[[Study], Section]] = {
        "first_layer": first_layer_section,
        "later_layers": later_layers_section,
        "observables": partial(observables_section, observable=observable, layer=layer),
        "independence": independence_section,
        "biases": biases_section,
        "tightness": partial(tightness_section, grid=grid),
    }
    sections = [hypotheses_section(net)]
    if not obstacles(net):
        sections += [checks[name](study) for name in chosen]
        if len(chosen) == len(CLAIMS):
            sections += _criticality(net, x)

    verdict = overall(sections)
    deciding = [section for section in sections if section.verdict == verdict]
    summary = f"{deciding[0].title}: {deciding[0].summary}"
    if verdict == "verified" and len(deciding) > 1:
        summary = f"All {len(deciding)} claims hold, as far as these networks can tell."
    used = {"claims": chosen, "widths": widths, "draws": draws, "layer": layer, "seed": seed}
    options = [f"{name}={value}" for name, value in used.items()]
    given = {"observable": observable, "grid": grid, "simulated": simulated}
    options += [
        f"{name}={repr(value) if isinstance(value, str | Network) else name}"
        for name, value in given.items()
        if value is not None
    ]
    return Report(
        title=f"Hanin's theorem for {net!r}",
        verdict=verdict,
        evidence="statistical",
        summary=summary,
        sections=sections,
        settings={
            **net.settings(),
            "inputs": f"{len(x)} x {x.shape[1]}",
            "rows": study.rows,
            **used,
        },
        command=f"nv.universality(nv.{net!r}, x, {', '.join(options)})",
    )


def law_sections(
    net: Network, x: Array, seed: int, executor: Executor | None = None
) -> list[Section]:
    """What `verify` adds for parameters that are not Gaussian."""
    if all(layer.is_gaussian for layer in net.layers):
        return []
    sections = [hypotheses_section(net, of_activations=False)]
    if net.depth and not net.layers[0].is_gaussian and not obstacles(net):
        study = Study(net, net, x, WIDTHS, DRAWS, seed, executor, lambda label, fraction: None)
        sections.append(first_layer_section(study))
    return sections


def _criticality(net: Network, x: Array) -> list[Section]:
    """Where the depth recursion leads, if every layer after the first repeats one step."""
    steps = {(layer.activation, layer.weight_var, layer.bias_var) for layer in net.layers[1:]}
    if len(steps) == 1:
        ((s, weight_var, bias_var),) = steps
        start = float(gram_matrix(net.layers[:2], x, only_diagonal=True).max())
        with suppress(InputError):  # it only informs, and a Python function may lack a derivative
            found = criticality(s, weight_var=weight_var, bias_var=bias_var, variance=start)
            return [found.section()]
    return []


def _claims(claims: Any) -> list[str]:
    names = list(claims) if isinstance(claims, list | tuple | set) else [claims]
    if not names or any(name not in CLAIMS for name in names):
        raise InputError(f"claims must be among {', '.join(CLAIMS)}; got {quoted(claims)}.")
    return [name for name in CLAIMS if name in names]


def _widths(widths: Any) -> list[int]:
    found = sorted({whole_number("width", n) for n in np.array(widths, dtype=object).ravel()})
    if len(found) < 3:
        raise InputError(
            f"Extrapolating needs three or more widths, such as {list(WIDTHS)}; "
            f"got {quoted(widths)}."
        )
    return found


def _grid(grid: Any, x: Array) -> Array:
    rows = input_rows(grid, "grid")
    if rows.shape[1] != x.shape[1]:
        raise InputError(
            f"grid has {rows.shape[1]} columns, and x has {x.shape[1]}: they must agree."
        )
    return rows
