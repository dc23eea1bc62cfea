"""What does a torch.nn.Sequential with PyTorch's default initialisation tend to?"""

import torch
from torch import nn

import nngpverify as nv
from nngpverify.testing import assert_wide_limit

x = [[1.0, 1.0, 1.0], [1.0, -2.0, 0.5], [0.0, 0.5, -1.0]]


def draw(x, width, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, 16))
    return model(x)


he = nv.MLP(depth=1, activation="relu", weight_var=2.0)
try:
    assert_wide_limit(he, x, draw)
except AssertionError as error:
    print("As He's initialisation:", error.report.summary)

# Weights and biases are uniform with variance 1/(3 fan-in), so the output bias fades with width.
default = nv.MLP(
    depth=1,
    activation="relu",
    weight_var=1 / 3,
    bias_var=[1 / 9, 0.0],
    weights="uniform",
    biases="uniform",
)
print("As it is:", assert_wide_limit(default, x, draw).summary)
