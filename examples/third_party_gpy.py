"""GPy's MLP kernel: which network is it the limit of?"""

import GPy

import nngpverify as nv
from nngpverify.testing import assert_gram

kernel = GPy.kern.MLP(input_dim=3, variance=1.5, weight_variance=2.0, bias_variance=0.3)
variances = {"weight_var": [2.0, 1.5], "bias_var": [0.3, 0.0]}

for activation, fan_in in [("erf", False), ("erf(x/sqrt(2))", True), ("erf(x/sqrt(2))", False)]:
    net = nv.MLP(depth=1, activation=activation, **variances)
    try:
        report = assert_gram(net, kernel.K, cross=True, diag=kernel.Kdiag, fan_in=fan_in)
    except AssertionError as error:
        report = error.report
    print(f"{activation}, fan_in={fan_in}: {report.verdict}. {report.sections[0].summary}")
