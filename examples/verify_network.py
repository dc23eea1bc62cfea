"""Verify the wide limit of a network on your own inputs, and save the report as a page."""

import numpy as np

import nngpverify as nv

x = np.random.default_rng(0).standard_normal((50, 8))
net = nv.MLP(depth=3, activation="leaky_relu(x, 0.1)", weight_var=2.0, bias_var=0.1)

report = nv.verify(net, x, seed=0)
for section in report.sections:
    print(f"{section.verdict}: {section.summary}")
report.save("leaky_relu.html")
assert report
