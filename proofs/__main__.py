"""Run every proof, and its negative control: `python -m proofs`."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

NAMES = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name != "__main__"]
PERTURBATION = 1e-12

if __name__ == "__main__":
    failures = 0
    for name in NAMES:
        proof = import_module(f"proofs.{name}")
        sound = proof.holds() and not proof.holds(PERTURBATION)
        failures += not sound
        kind = "symbolic proof" if "A symbolic proof" in proof.__doc__ else "numerical check"
        print(f"{name}: {'holds, and fails when perturbed' if sound else 'FAILED'} ({kind})")
    sys.exit(1 if failures else 0)
