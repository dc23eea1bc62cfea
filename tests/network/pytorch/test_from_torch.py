import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import nngpverify as nv

torch = pytest.importorskip("torch")
nn = torch.nn
X = [[1.0, 1.0, 1.0]]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def shallow(*middle, width=200):
    return nn.Sequential(nn.Linear(3, width), *(middle or [nn.ReLU()]), nn.Linear(width, 2))


def test_the_default_initialisation_has_limit_variance_two_over_27():
    found = nv.from_torch(shallow())
    assert (found.features, found.widths, found.n_out) == (3, (200,), 2)
    assert found.check
    assert "PyTorch's default" in str(found)
    assert found.finite.settings() == {
        "depth": 1,
        "activation": "relu",
        "weight_var": 1 / 3,
        "bias_var": [1 / 9, 1 / 600],
        "weights": "uniform",
        "biases": "uniform",
    }
    assert found.nngp(torch.tensor(X))[0, 0] == pytest.approx(2 / 27, rel=1e-8)
    assert found.limit.layers[1].bias_var == 0
    assert "Outside Trevisan's theorems: layer 1 has uniform weights" in str(found)


@pytest.mark.parametrize(
    "modules",
    [
        *([kind()] for kind in (nn.ReLU, nn.ReLU6, nn.SELU, nn.GELU, nn.SiLU, nn.Mish, nn.Tanh)),
        *([kind()] for kind in (nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Hardsigmoid, nn.PReLU)),
        *([kind()] for kind in (nn.Hardswish, nn.LogSigmoid, nn.Tanhshrink, nn.Identity)),
        *([kind(0.7)] for kind in (nn.LeakyReLU, nn.ELU, nn.CELU, nn.Softshrink, nn.Hardshrink)),
        [nn.LeakyReLU(-1e-5)],
        [nn.GELU("tanh")],
        [nn.Softplus(2, 3)],
        [nn.Hardtanh(-2, 0.5)],
        [nn.Threshold(0.3, -1)],
        [nn.Sequential(nn.ELU(), nn.Dropout().eval()), nn.Softsign()],
    ],
    ids=str,
)
def test_activations_compute_what_pytorch_does(modules):
    z = torch.linspace(-7.01, 7, 101, dtype=torch.float64)
    (activation,) = nv.from_torch(shallow(*modules)).limit.activations
    expected = nn.Sequential(*modules).double()(z.clone()).detach()
    np.testing.assert_allclose(activation(z.numpy()), expected, atol=1e-7)


def test_another_initialisation_is_noticed_and_can_be_stated():
    model = shallow(width=1000)
    for linear in model[::2]:
        nn.init.kaiming_normal_(linear.weight)
        nn.init.zeros_(linear.bias)
    found = nv.from_torch(model)
    assert found.check.verdict == "refuted"
    with pytest.raises(nv.InputError, match=r"model\[0\] \(Linear\).*would fit gaussian"):
        found.nngp(X)
    assert nv.from_torch(model, trust=True).nngp(X)[0, 0] == pytest.approx(2 / 27)
    stated = nv.from_torch(model, weights="gaussian", weight_var=2, bias_var=0)
    assert stated.check
    assert stated.outside_trevisan is None
    assert stated.nngp(X)[0, 0] == pytest.approx(2)
    assert not nv.from_torch(model, weights="uniform", weight_var=2, bias_var=0).check


def test_a_uniform_law_of_another_scale_is_recognised():
    for _ in range(10):
        model = nn.Linear(100, 100)
        nn.init.xavier_uniform_(model.weight)
        assert "would fit uniform at that" in nv.from_torch(model).check.summary


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_fresh_models_pass_and_scaled_ones_fail(dtype):
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(784, 300, dtype=dtype), nn.Linear(300, 9, bias=False)
    )
    assert nv.from_torch(model).check
    model[1].weight.data *= 1.1
    assert nv.from_torch(model).check.verdict == "refuted"


def test_few_weights_cannot_confirm_an_assumption():
    model = nn.Linear(4, 1, bias=False)
    nn.init.normal_(model.weight, std=0.5)
    assert nv.from_torch(model, weights="gaussian", weight_var=1).check.verdict == "inconclusive"


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    model = shallow()
    model[1].register_forward_hook(lambda module, inputs, output: 2 * output)
    return model


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: shallow(nn.BatchNorm1d(200)), r"model\[1\] \(BatchNorm1d\)"),
        (lambda: shallow(nn.Dropout()), r"model.eval\(\)"),
        (lambda: shallow(Doubled(200, 200)), "Doubled"),
        (lambda: shallow(*[nn.Linear(200, 200)] * 2), "shares weights"),
        (lambda: shallow(nn.Linear(200, 7)), "takes 200 features"),
        (lambda: shallow().append(nn.Tanh()), "follows the last Linear"),
        (lambda: shallow().insert(0, nn.Tanh()), "before the first Linear"),
        (lambda: shallow(nn.LazyLinear(200)), "LazyLinear"),
        (lambda: nn.Linear(3, 3, device="meta"), "no real weights"),
        (hooked, "forward hook"),
        (nn.Sequential, "no Linear"),
        (lambda: nn.LSTM(2, 2), "cannot see into LSTM"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(build, message):
    with pytest.raises(nv.InputError, match=message):
        nv.from_torch(build())


def test_inputs_must_fit_the_model():
    with pytest.raises(nv.InputError, match="takes 3 features, and x has 2"):
        nv.from_torch(shallow()).nngp([[1.0, 2.0]])


def test_the_distance_is_that_of_pytorchs_own_networks():
    with torch.no_grad():
        models = (nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 64)) for _ in range(2000))
        outputs = np.sort(torch.cat([model(torch.tensor(X[0])) for model in models]).double())
    normal = torch.special.ndtri((torch.arange(len(outputs)).double() + 0.5) / len(outputs)).numpy()
    report = nv.from_torch(shallow(width=4)).distance(X)
    assert report.verdict == "refuted"
    assert abs(report.variance[0].value - (2 / 27 + 1 / 12)) < 4 * report.variance[0].error
    w2 = np.sqrt(np.mean((outputs - (2 / 27) ** 0.5 * normal) ** 2))
    assert report.w2[0].value == pytest.approx(w2, rel=0.05)


def test_a_wide_model_is_close_and_noise_leaves_no_floor():
    report = nv.from_torch(shallow(width=400)).distance(X, draws=1000)
    assert report
    # The bias alone widens the output by a share of 27 / (12 n).
    assert abs(report.w2[0].value - (2 / 27) ** 0.5 * 27 / 4800) < 4 * report.w2[0].error
    assert len(report.plot().axes) == 1
    assert nv.from_torch(shallow(width=50)).distance(X, draws=200).verdict == "inconclusive"


@pytest.mark.slow
def test_intervals_cover_an_exact_distance():
    """A linear Gaussian network of width 16 is N(0, S), with S = chi^2_16 / 16."""
    z, shares = np.linspace(-7, 7, 2801), (np.arange(2000) + 0.5) / 2000
    cdf = stats.norm.cdf(z[:, None] / np.sqrt(stats.chi2(16).ppf(shares) / 16)).mean(axis=1)
    exact = np.sqrt((z - stats.norm.ppf(cdf)) ** 2 @ np.gradient(cdf))
    model = nn.Sequential(nn.Linear(3, 16, bias=False), nn.Linear(16, 1, bias=False))
    described = nv.from_torch(model, weights="gaussian", weight_var=1, trust=True)
    found = [described.distance(X, draws=1000, seed=seed).w2[0].interval() for seed in range(200)]
    assert 0.88 <= np.mean([low <= exact <= high for low, high in found]) <= 0.99


def test_pytorch_is_never_imported():
    code = "import sys, nngpverify as nv; nv.from_torch; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
