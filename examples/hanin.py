"""Reproduce the claims of Hanin (2021), "Random neural networks in the infinite width limit as
Gaussian processes", and draw them.

    python examples/hanin.py FOLDER
"""

import argparse
from pathlib import Path

from scipy import stats

import nngpverify as nv

parser = argparse.ArgumentParser(description="Test Hanin's claims, and draw a figure for each.")
parser.add_argument("folder", type=Path, nargs="?", default=Path("figures"))
folder = parser.parse_args().folder
folder.mkdir(parents=True, exist_ok=True)

x = [[1.0, 0.0], [0.0, 1.0], [1.0, -0.5]]


def relu(depth, weights):
    return nv.MLP(depth=depth, activation="relu", weight_var=2.0, weights=weights)


print("K^2 between (1, 0) and (0, 1) depends on the law of the first layer (1.8):")
for law in ("gaussian", "rademacher", "uniform", "laplace", "exponential"):
    kernel = relu(1, law).nngp_estimate(x)
    print(f"  {law:12} {kernel.value[0, 1]:.7f} +- {kernel.error[0, 1]:.0e}")


def largest_square(z):
    return (z**2).max(axis=1)


net = relu(2, "rademacher")
for claim in ("first_layer", "later_layers", "observables", "independence", "biases", "tightness"):
    report = nv.universality(net, x, claims=claim, observable=largest_square)
    print(f"\n{report.verdict.upper()}. {report.summary}")
    report.plot().savefig(folder / f"hanin-{claim.replace('_', '-')}.png")
    assert report

print(f"\n{nv.universality(relu(2, stats.t(5)), x).summary}\n")

for activation in ("relu", "tanh", "gelu"):
    critical = nv.criticality(activation)
    print(critical)
critical.plot().savefig(folder / "hanin-criticality.png")
