"""BoTorch's InfiniteWidthBNNKernel against the ReLU network that it describes."""

import torch
from botorch.models.kernels import InfiniteWidthBNNKernel

import nngpverify as nv
from nngpverify.testing import assert_gram


def functions(weight_var, bias_var, **options):
    """The kernel's matrix and its own diagonal, as functions of float64 tensors."""
    kernel = InfiniteWidthBNNKernel(depth=3, **options).double()
    kernel.weight_var = torch.tensor(weight_var, dtype=torch.float64)
    kernel.bias_var = torch.tensor(bias_var, dtype=torch.float64)
    return (lambda *x: kernel(*x).to_dense()), (lambda x: kernel(x, diag=True))


net = nv.MLP(depth=3, activation="relu", weight_var=2.0, bias_var=0.1)
gram, diag = functions(2.0, 0.1)
try:
    assert_gram(net, gram, cross=True, diag=diag)
except AssertionError as error:
    print("As shipped:", error.report.summary)

print("With rtol=1e-6:", assert_gram(net, gram, cross=True, diag=diag, rtol=1e-6).summary)

gram, diag = functions(2.0, 0.1, acos_eps=0.0)
print("With acos_eps=0:", assert_gram(net, gram, cross=True, diag=diag).summary)
