"""Plant each fault in a copy of the project, and report what catches it.

`python -m tests.mutation [NUMBER ...]`. It takes about half an hour.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.mutation.faults import FAULTS

ROOT = Path(__file__).parents[2]
VERIFY = ["nngpverify", "verify", "--depth", "2", "--weight-var", "1.5", "--bias-var", "0.1"]


def catcher(copy, owner):
    """The first check that fails. Generated modules are not compared, which would be too easy."""

    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(copy), "NNGPVERIFY_CACHE": str(copy.parent)}
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)

    for activation in ("relu", "erf"):
        if status := python(*VERIFY, activation).returncode:
            return f"verify {activation}, with status {status}"
    for tests in (f"tests/{owner}", "tests/kernel", "tests"):
        output = python("pytest", "-xq", "-k", "not committed and not catalogue", tests).stdout
        if "\nFAILED " in output:
            return output.split("\nFAILED ")[1].split()[0]
    return None


def main(chosen):
    faults = [(owner, *fault) for owner, group in FAULTS.items() for fault in group]
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "project")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "mutation"))
        if found := catcher(copy, "kernel"):
            sys.exit(f"With no fault planted, this already fails: {found}")
        for number in chosen or range(len(faults)):
            owner, file, right, wrong = faults[number]
            path = copy / "nngpverify" / file
            source = path.read_text()
            path.write_text(source.replace(right, wrong))
            found = catcher(copy, owner)
            path.write_text(source)
            missed += found is None
            print(f"{number}. {file}, {wrong}: {found or 'MISSED'}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main([int(argument) for argument in sys.argv[1:]]))
