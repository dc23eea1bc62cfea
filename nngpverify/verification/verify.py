"""The main job: derive each kernel, check it, and simulate the network."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

from nngpverify.kernel.kernel import Kernel
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import input_rows, real_array
from nngpverify.model.layers import is_generalised, require_network
from nngpverify.model.limits import whole_number
from nngpverify.report.data import Section, overall
from nngpverify.report.report import Report
from nngpverify.verification.derivation import derivation_section
from nngpverify.verification.gram import gram_section
from nngpverify.verification.hanin.universality import law_sections
from nngpverify.verification.precision import precision_sections
from nngpverify.verification.simulation import simulation_section

# Unequal lengths, with acute, obtuse and nearly right angles between them.
DEFAULT_INPUTS = (
    (1.0, 0.5, -0.5, 1.5),
    (0.8, 0.9, -0.2, 1.0),
    (-1.5, 0.5, 1.0, -1.0),
    (0.5, -1.0, 1.5, 0.5),
)


def verify(
    net: Any,
    x: Any = None,
    *,
    seed: int = 0,
    widths: Sequence[int] | None = None,
    draws: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Report:
    """Hold the symbolic, high-precision and simulated witnesses against each other.

    Without `x`, four built-in inputs are used. `progress` is called with a label and a fraction.
    """
    if generalised := is_generalised(net):
        from nngpverify.verification import architecture
    else:
        require_network(net)
    inputs = x
    if x is None:
        inputs = architecture.default_inputs(net) if generalised else DEFAULT_INPUTS
    seed = whole_number("seed", seed, least=0)
    for width in widths if isinstance(widths, Sequence) else ():
        whole_number("width", width)
    if draws is not None:
        whole_number("draws", draws)
    tell = progress or (lambda label, fraction: None)
    net.nngp(inputs, diagonal=True)  # bad inputs and overflow fail before the long work

    sections: list[Section] = []
    for activation in dict.fromkeys(s for s in net.activations if isinstance(s, Activation)):
        tell(f"Deriving the kernel of {activation.name}", 0.0)
        kernel = Kernel(activation)
        sections += [derivation_section(kernel), *precision_sections(kernel, tell)]
    tell("Checking the Gram matrix", 0.0)
    plan: dict[str, Any] = {"widths": widths, "draws": draws, "seed": seed, "executor": executor}
    if generalised:
        sections += architecture.architecture_sections(net, inputs, progress=tell, **plan)
    else:
        sections.append(gram_section(net, input_rows(inputs)))
        sections += law_sections(net, input_rows(inputs), seed, executor)
        sections.append(simulation_section(net, inputs, progress=tell, **plan))
    simulation = sections[-1]

    verdict = overall(sections)
    deciding = [section for section in sections if section.verdict == verdict]
    if verdict == "verified":
        summary = f"All {len(deciding)} checks passed." if deciding[1:] else deciding[0].summary
    else:
        summary = f"{deciding[0].title}: {deciding[0].summary}"
    shape = " x ".join(map(str, real_array(inputs, "x").shape))
    used = {name: simulation.data[name] for name in ("widths", "draws") if name in simulation.data}
    settings = {**net.settings(), "inputs": shape, **used, "seed": seed}
    options = "".join(f", {name}={value}" for name, value in used.items())
    names = dict.fromkeys(activation.name for activation in net.activations)
    return Report(
        title=f"The wide limit for {', '.join(names) or 'a linear model'}",
        verdict=verdict,
        evidence=deciding[0 if verdict != "verified" else -1].evidence or "statistical",
        summary=summary,
        sections=sections,
        counterexample=next((s.data["point"] for s in deciding if "point" in s.data), None),
        settings=settings,
        command=f"nv.verify(nv.{net!r}{'' if x is None else ', x'}, seed={seed}{options})",
    )
