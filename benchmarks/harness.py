"""Time two ways of doing one job side by side, and report their ratio."""

import time
from collections.abc import Callable
from dataclasses import dataclass

# Does the set-up, then returns the seconds that one run of the job takes.
Measure = Callable[[], float]


@dataclass(frozen=True)
class Case:
    """`target` is the least acceptable value of (the peer's figure) / (ours)."""

    work: str
    ours: Measure
    peer_name: str
    peer: Measure
    target: float | None = None
    unit: str = "s"


def best_time(job: Callable[[], object], budget: float = 2.0, warm: bool = True) -> float:
    """The fastest of as many runs as fit in `budget` seconds, after one to warm up."""
    if warm:
        job()
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)
