"""Posteriors of finite networks and of their limit, in one dimension.

    python examples/posterior_1d.py [FOLDER]

Writes posterior_1d.png into FOLDER, by default figures/. Needs the `plot` extra.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import nngpverify as nv

parser = argparse.ArgumentParser(description="Plot finite and infinite posteriors.")
parser.add_argument(
    "folder", type=Path, nargs="?", default=Path("figures"), help="where the figure goes"
)
folder = parser.parse_args().folder

net = nv.MLP(depth=2, activation="erf", weight_var=3.0, bias_var=0.5)
x, y = np.array([[-1.5], [-0.6], [0.3], [1.2]]), np.array([-1.0, 0.6, 1.2, -0.3])
grid = np.linspace(-3, 3, 97)
data = net, x, y, grid[:, None]
limit = nv.posterior(*data, noise_var=0.05)
limit_band = [limit.mean + side * 2 * np.sqrt(limit.variance) for side in (-1, 1)]

figure = Figure(figsize=(11, 6), layout="constrained")
panels = figure.subplots(2, 3, sharex=True, sharey="row", height_ratios=[2, 1])
for width, (top, bottom) in zip([4, 16, 64], panels.T, strict=True):
    p = nv.posterior(*data, noise_var=0.05, width=width, draws=10_000)
    band = [p.mean + side * 2 * np.sqrt(p.variance) for side in (-1, 1)]
    top.fill_between(grid, *band, alpha=0.25, linewidth=0, label="finite network: ± 2 sd")
    top.plot(grid, p.mean, label="finite network: mean")
    top.plot(grid, np.transpose(limit_band), "k:", linewidth=1, label=["limit: ± 2 sd", None])
    top.plot(grid, limit.mean, "k--", linewidth=1, label="limit: mean")
    top.plot(x, y, "o", color="C3", label="training data")
    top.set_title(f"width {width} ({p.effective_sample_size:,.0f} effective draws)")
    gap, noise = p.mean - limit.mean, 2 * p.mean_error
    bottom.plot(grid, gap, color="C1")
    bottom.fill_between(grid, gap - noise, gap + noise, color="C1", alpha=0.25, linewidth=0)
    bottom.axhline(0, color="k", linewidth=0.5)
    bottom.set_xlabel("x")
panels[0, 0].set_ylabel("posterior of the output")
panels[1, 0].set_ylabel("finite mean - limit's\n± 2 standard errors")
figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
figure.suptitle("Two erf layers, noise variance 0.05: finite posteriors approach the limit's")

folder.mkdir(parents=True, exist_ok=True)
figure.savefig(folder / "posterior_1d.png", dpi=120)
print(folder / "posterior_1d.png")
