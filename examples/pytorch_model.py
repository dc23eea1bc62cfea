"""How far a freshly initialised PyTorch model is from its Gaussian limit."""

import torch
from torch import nn

import nngpverify as nv

torch.manual_seed(0)
x = torch.randn(3, 20)
model = nn.Sequential(
    nn.Linear(20, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
)

described = nv.from_torch(model)
print(described)
print(described.distance(x).summary)

# The default shrinks the signal sixfold in each layer, so its small biases come to matter.
# He's initialisation keeps the signal.
for linear in model[::2]:
    nn.init.kaiming_normal_(linear.weight)
    nn.init.zeros_(linear.bias)

print(f"\n{nv.from_torch(model).check.summary}\n")
described = nv.from_torch(model, weights="gaussian", weight_var=2.0, bias_var=0.0)
print(described)
print(described.distance(x).summary)
