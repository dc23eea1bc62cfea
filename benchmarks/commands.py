"""Each command in a new process, with an empty cache and then with a filled one."""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Case

RELU = "sqrt(var1*var2)*(sin(theta)+(pi-theta)*cos(theta))/(2*pi)"
COMMANDS = [
    "verify relu",
    "verify erf --depth 5 --inputs large.csv",
    "verify gelu",
    "verify tanh",
    "derive gelu",
    "derive selu --steps",
    "derive relu --delta",
    f"check relu {RELU}",
    "check gelu cov/4",
    "codegen relu --target c",
    "codegen gelu --target jax",
    "codegen tanh --target numpy",
    "gram relu --inputs small.csv",
    "gram relu --inputs large.csv -o gram.npy",
    "gram relu --inputs large.csv -o gram.csv",
    "gram mish --ntk --inputs large.csv -o gram.npy",
    "convergence relu",
    "posterior relu --train small.csv --test small.csv --noise-var 0.1",
    "posterior erf --train large.csv --test small.csv --noise-var 0.1",
]


@cache
def _cold_and_warm(command: str) -> list[float]:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        rows = np.random.default_rng(0).standard_normal((2000, 20))
        header = ",".join(f"c{k}" for k in range(20))
        for name, part in ("small.csv", rows[:20]), ("large.csv", rows):
            np.savetxt(Path(folder, name), part, delimiter=",", header=header, comments="")
        for _ in range(2):
            start = time.perf_counter()
            finished = subprocess.run(
                [sys.executable, "-m", "nngpverify", *command.split()],
                cwd=folder,
                env={**os.environ, "NNGPVERIFY_CACHE": folder},
                stdout=subprocess.DEVNULL,
            )
            times.append(time.perf_counter() - start)
            assert finished.returncode in (0, 1), command
    return times


def _seconds(command: str, run: int) -> float:
    return _cold_and_warm(command)[run]


CASES = [
    Case(
        f"`{command.replace(RELU, 'FORMULA')}`",
        partial(_seconds, command, 1),
        "its first run ever",
        partial(_seconds, command, 0),
    )
    for command in COMMANDS
]
