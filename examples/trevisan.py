"""Reproduce the claims of Trevisan 2023, and draw them: python examples/trevisan.py [FOLDER]"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import nngpverify as nv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, nargs="?", default=Path("figures"))
folder = parser.parse_args().folder
folder.mkdir(parents=True, exist_ok=True)

net = nv.MLP(depth=3, activation="relu", weight_var=2.0, bias_var=0.1)
skewed = nv.MLP(depth=1, activation="relu", weight_var=2.0, weights=["gaussian", "exponential"])
x = np.random.default_rng(0).standard_normal((4, 6))
widths = [64, 256, 1024]

reports = {
    # Theorem 4.2: the distance falls as 1/n, faster than the central limit theorem suggests.
    "one_input": nv.convergence(net, x[:1], [16, *widths, 4096], draws=2000),
    "four_inputs": nv.convergence(net, x, widths, draws=2000),
    # Theorem 4.1: with a repeated input only 1/sqrt(n) is promised, though 1/n still holds.
    "repeated_input": nv.convergence(net, x[[0, 0, 1]], widths, draws=2000),
    # Gaussian weights matter: skewed ones converge as 1/sqrt(n).
    "skewed_weights": nv.convergence(skewed, x[:1], widths, draws=400),
    # Equation 4.26: the empirical kernel of any Lipschitz function fluctuates as a Gaussian.
    "empirical_kernel": nv.convergence(net, x[:2], widths, of="tanh", draws=5000),
}
for name, report in reports.items():
    print(f"{name}: {report.verdict}. {report.summary}")
    figure = report.plot()
    figure.suptitle(f"{name.replace('_', ' ').capitalize()}: {report.verdict}", weight="bold")
    figure.savefig(folder / f"trevisan-{name.replace('_', '-')}.png")
    assert report
print(f"W_2 <= 0.01 on the four inputs needs width {nv.required_width(net, x, w2=0.01):,}.")

# Equation 4.28: the covariance of S, against simulation.
f = nv.fluctuations(net, x, width=[200, 400, 300])
kernels = nv.simulate(net, x, width=f.widths, draws=5000, kernels=True).kernels[:, -1]
rows, columns = np.triu_indices(len(x))
centred = (kernels - kernels.mean(axis=0))[:, rows, columns]
products = (centred[:, :, None] * centred[:, None, :]).reshape(len(centred), -1)
predicted = f.cov[rows, columns][:, rows, columns].ravel()

figure = Figure(layout="constrained")
axes = figure.subplots()
errors = 1.96 * products.std(axis=0) / len(products) ** 0.5
axes.errorbar(predicted, products.mean(axis=0), errors, fmt=".", label="simulated, 95% interval")
axes.plot(predicted, predicted, color="grey", label="delta method")
axes.set(title="Covariances between the entries of S", xlabel="predicted", ylabel="simulated")
axes.loglog()
axes.legend()
figure.savefig(folder / "trevisan-covariance.png")
