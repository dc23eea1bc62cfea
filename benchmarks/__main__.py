"""Run the benchmarks and print a Markdown table: `python -m benchmarks [TOPIC ...]`."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Case

_PREFIXES = {"s": (("s", 1), ("ms", 1e-3), ("µs", 1e-6)), "B": (("MB", 1e6),)}


def figure(value: float, unit: str) -> str:
    choices = _PREFIXES.get(unit, ((unit, 1),))
    name, size = next((choice for choice in choices if value >= choice[1]), choices[-1])
    return f"{value / size:.3g} {name}"


def row(case: Case) -> str:
    ours, peer = case.ours(), case.peer()
    ratio = peer / ours
    target = "" if case.target is None else f"{case.target:.3g}"
    missed = " (missed)" if case.target is not None and ratio < case.target else ""
    cells = (case.work, figure(ours, case.unit), case.peer_name, figure(peer, case.unit))
    return f"| {' | '.join(cells)} | {float(f'{ratio:.3g}'):g} | {target}{missed} |"


def main(topics: list[str]) -> None:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    print("| work | ours | beside | theirs | ratio | target |\n|---|---|---|---|---|---|")
    for topic in topics or [module.name for module in found if module.name != "__main__"]:
        for case in getattr(import_module(f"benchmarks.{topic}"), "CASES", ()):
            print(row(case), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
