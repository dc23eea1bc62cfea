"""The section of a report that a simulation's checks make up, for any kind of network."""

from collections.abc import Sequence
from typing import Any

from nngpverify.model.errors import InputError
from nngpverify.report.data import Block, Section, overall

TITLE = "Simulated finite networks"


def out_of_reach(error: InputError) -> Section:
    """The limit exists, so the input is sound."""
    summary = f"The fluctuations around the limit are out of reach. {error}"
    return Section(TITLE, summary, "inconclusive", "statistical")


def combined(
    checks: Sequence[Section], on: str, *, widths: list[int], draws: int, rows: list[int], seed: int
) -> Section:
    """`on` names the inputs that were simulated."""
    verdict = overall(checks)
    blocks: list[Block] = [
        f"{draws:,} networks at each width of {', '.join(map(str, widths))}, on {on}. S^l is "
        "the covariance of layer l given the layer before."
    ]
    blocks += [block for check in checks for block in check.blocks]
    data: dict[str, Any] = {"widths": widths, "draws": draws, "rows": rows, "seed": seed}
    data |= {key: value for check in checks for key, value in check.data.items()}
    summary = " ".join(c.summary for c in checks if c.summary and c.verdict in (verdict, None))
    return Section(TITLE, summary, verdict, "statistical", blocks, data)
