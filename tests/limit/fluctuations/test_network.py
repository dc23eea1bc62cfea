import numpy as np
import pytest
import sympy
from scipy import stats

import nngpverify as nv

X = np.array([[1.0, 0.5, -0.2], [0.3, -1.5, 0.4], [1.2, 0.9, 0.7], [-0.6, 0.2, 1.0]])
UNIT = [[0.5**0.5]]  # K = 1 for critical ReLU


def relu(depth, **settings):
    return nv.MLP(depth=depth, activation="relu", weight_var=2.0, **settings)


def scores(draws, expected, room=0.0):
    """How many standard errors the mean of the draws lies outside `expected` +- `room`."""
    gap = np.maximum(np.abs(draws.mean(axis=0) - expected) - room, 0)
    return (gap / draws.std(axis=0)).max() * len(draws) ** 0.5


@pytest.mark.parametrize("activation", ["relu", "erf", "tanh"])
@pytest.mark.parametrize("draws", [12_000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_depth_four_with_unequal_widths_agrees_with_simulation(activation, draws):
    net = nv.MLP(depth=4, activation=activation, weight_var=2.0, bias_var=0.05)
    widths = [96, 64, 128, 80]
    f = nv.fluctuations(net, X, width=widths)
    s = nv.simulate(net, X, width=widths, draws=draws, kernels=True).kernels[:, -1]
    # Of order 1/n. With a saturating activation, the entries off the diagonal set it.
    small = (f.variance / np.outer(f.kernel.diagonal(), f.kernel.diagonal())).max()
    centred = s - s.mean(axis=0)
    products = np.einsum("nab,ncd->nabcd", centred[:100_000], centred[:100_000])
    room = small * np.sqrt(np.multiply.outer(f.variance, f.variance)) / 2
    assert scores(products, f.cov, room + 3 * f.cov_error) < 4
    assert scores(centred**2, f.variance, small * f.variance / 2) < 4
    assert scores(s - f.kernel, f.mean_shift, 2 * small * np.abs(f.mean_shift).max()) < 4
    assert scores(products, 0.7 * f.cov, room) > 4
    if activation != "relu" and draws > 100_000:  # ReLU's shift is too small to see
        assert scores(s - f.kernel, 0, 2 * small * np.abs(f.mean_shift).max()) > 4


def test_entries_on_two_inputs_are_exact_and_the_rest_carry_errors():
    net = relu(3, bias_var=0.1)
    f, pair = nv.fluctuations(net, X, width=50), nv.fluctuations(net, X[:2], width=50)
    np.testing.assert_allclose(f.cov[:2, :2, :2, :2], pair.cov, rtol=1e-9)
    np.testing.assert_array_equal(np.einsum("abab->ab", f.cov), f.variance)
    np.testing.assert_allclose(f.cov, f.cov.transpose(3, 2, 0, 1), rtol=1e-12)
    assert f.cov_error[0, 1, 0, 1] == 0 < f.cov_error[0, 1, 2, 3] < 1e-4 * f.cov.max()
    other = nv.fluctuations(net, X, width=50, seed=1)
    assert (np.abs(other.cov - f.cov) <= 5 * np.hypot(f.cov_error, other.cov_error)).all()
    assert 0 < abs(other.w2 - f.w2) < 5 * np.hypot(f.w2_error, other.w2_error)


def test_a_linear_network_has_the_wishart_tensor_on_32_inputs():
    x = np.random.default_rng(0).standard_normal((32, 40))
    f = nv.fluctuations(nv.MLP(depth=2, activation="identity"), x, width=[10, 40])
    wishart = np.einsum("ac,bd->abcd", f.kernel, f.kernel)
    np.testing.assert_allclose(f.cov, (wishart + wishart.swapaxes(2, 3)) / 8, atol=1e-10)


@pytest.mark.slow
def test_the_stated_sizes():
    x, net = np.random.default_rng(0).standard_normal((2000, 40)), relu(3, bias_var=0.1)
    many, few = nv.fluctuations(net, x, width=100), nv.fluctuations(net, x[:32], width=100)
    np.testing.assert_allclose(many.variance[:32, :32], few.variance, rtol=1e-9)
    four = nv.fluctuations(net, x[:4], width=100)
    assert (
        np.abs(few.cov[:4, :4, :4, :4] - four.cov) <= 5 * few.cov_error[:4, :4, :4, :4] + 1e-9
    ).all()
    with pytest.raises(nv.InputError, match="limited to 64 inputs"):
        many.cov  # noqa: B018


@pytest.mark.parametrize(
    ("activation", "weight_var", "depth", "growth", "tolerance"),
    [("relu", 2, 6, 5, 1e-9), ("identity", 1, 6, 2, 1e-9), ("tanh", 1, 200, 2 / 3, 0.01)],
)
def test_the_growth_per_layer_of_roberts_yaida_and_hanin(
    activation, weight_var, depth, growth, tolerance
):
    f = nv.fluctuations(
        nv.MLP(depth=depth, activation=activation, weight_var=weight_var), [[1.0]], width=1
    )
    after, before = ((g.variance / g.kernel**2).item() for g in (f, f.layer(depth)))
    assert after - before == pytest.approx(growth, rel=tolerance)


def test_a_shallow_relu_network_has_the_exact_variance_and_kurtosis_of_15_over_n():
    f = nv.fluctuations(relu(1), UNIT, width=100)
    assert f.mean_shift.item() == 0
    assert f.excess_kurtosis.item() == pytest.approx(0.15)
    z = nv.simulate(relu(1), UNIT, width=100, draws=100_000).outputs
    assert scores(z**2, 1) < 4
    assert scores(z**4 - 6 * z**2 + 3, 0.15) < 4 < scores(z**4 - 6 * z**2 + 3, 0)


@pytest.mark.parametrize(
    ("net", "x", "constant"),
    [
        (relu(1), UNIT, 5 * 6**0.5 / 8),
        (relu(3), UNIT, 15 * 6**0.5 / 8),
        (nv.MLP(depth=1, activation="identity"), 3**0.5 * np.eye(3), (15 / 8) ** 0.5),
        (relu(1, weights=["gaussian", "uniform"]), UNIT, (15 - 6 * 1.2) * 6**0.5 / 24),
        (relu(1, weights=["gaussian", "rademacher"]), UNIT, (15 - 6 * 2) * 6**0.5 / 24),
        (relu(1), UNIT * 2, 2**0.5 * 5 * 6**0.5 / 8),  # a copy lengthens the one axis
    ],
)
def test_the_constant(net, x, constant):
    assert 128 * nv.fluctuations(net, x, width=128).w2 == pytest.approx(constant)


def test_several_outputs_of_one_input_are_one_radial_move():
    # The move is (C / 8) y (|y|^2 - d - 2), whose mean square is 2 d (d + 2) (C / 8)^2.
    assert nv.fluctuations(relu(1), UNIT, width=1, n_out=4).w2 == pytest.approx(5 / 8 * 48**0.5)


@pytest.mark.parametrize("weights", ["gaussian", ["gaussian", "exponential"]])
def test_the_required_width_is_the_least_that_is_enough(weights):
    net = relu(1, weights=weights)
    width = nv.required_width(net, X[:2], w2=0.01)
    enough, short = (nv.fluctuations(net, X[:2], width=n).w2 for n in (width, width - 1))
    assert enough <= 0.01 < short


@pytest.mark.parametrize(
    ("activation", "law", "width"),
    [("tanh", "rademacher", 16), ("erf", "laplace", 32), ("relu", "exponential", 48)],
)
def test_hidden_cumulants_move_the_mean_as_in_simulation(activation, law, width):
    settings = {"depth": 2, "activation": activation, "weight_var": [4, 4, 1], "bias_var": 0.05}
    net = nv.MLP(**settings, weights=["gaussian", law, "gaussian"])
    widths = [width, 64]
    f, gaussian = (nv.fluctuations(n, X[:2], width=widths) for n in (net, nv.MLP(**settings)))
    s = nv.simulate(net, X[:2], width=widths, draws=15_000, kernels=True).kernels[:, -1] - f.kernel
    room = 0.15 * np.abs(f.mean_shift - gaussian.mean_shift).max()
    assert scores(s, f.mean_shift, room) < 4 < scores(s, gaussian.mean_shift, room)
    assert f.rate == (-0.5 if law == "exponential" else -1)


@pytest.mark.parametrize("law", ["rademacher", "uniform"])
def test_a_non_gaussian_first_layer_uses_its_true_law(law):
    net, x = relu(1, weights=[law, "gaussian"]), X[:3, :2]
    f, gaussian = (nv.fluctuations(n, x, width=20) for n in (net, relu(1)))
    np.testing.assert_array_equal(f.kernel, net.nngp(x))
    centred = nv.simulate(net, x, width=20, draws=20_000, kernels=True).kernels[:, -1] - f.kernel
    products = np.einsum("nab,ncd->nabcd", centred, centred)
    assert scores(products, f.cov) < 4 < scores(products, gaussian.cov)
    assert (f.variance_error.max() > 1e-15) == (law == "uniform")


def test_another_function_has_the_same_moments_by_price_and_by_the_score():
    f = nv.fluctuations(relu(2, bias_var=0.1), X[:2], width=[30, 50])
    price, score = f.of("tanh"), f.of(np.tanh, vector=True)
    for name in ("kernel", "mean_shift", "variance", "cov"):
        gap, error = getattr(score, name) - getattr(price, name), getattr(score, f"{name}_error")
        assert (np.abs(gap) < 5 * error).all()
        assert error.max() < 1e-3 * np.abs(getattr(price, name)).max()


def test_the_square_root_fluctuates_as_predicted():
    f = nv.fluctuations(relu(1), X[:2], width=400)
    values, vectors = np.linalg.eigh(
        nv.simulate(relu(1), X[:2], width=400, draws=5000, kernels=True).kernels[:, -1]
    )
    roots = vectors * np.sqrt(values)[:, None] @ vectors.mT
    products = np.einsum("nab,ncd->nabcd", *[roots - roots.mean(axis=0)] * 2)
    assert scores(products, f.root_cov) < 4 < scores(products, f.cov)


def test_the_symbolic_recursion_on_one_input():
    found = nv.fluctuations(relu(3), UNIT, width=1).expressions()
    widths = sympy.symbols("n_1:4", positive=True)
    assert sympy.expand(found.cov[0] - 5 * nv.var1**2 * sum(1 / n for n in widths)) == 0


def test_the_symbolic_recursion_on_two_inputs_gives_the_numbers():
    f = nv.fluctuations(relu(2, bias_var=0.25), X[:2], width=[30, 50])
    a, b, found = [0, 1, 0], [0, 1, 1], f.expressions()
    symbols = nv.var1, nv.var2, nv.cov, *sympy.symbols("n_1:3", positive=True)
    point = dict(zip(symbols, map(sympy.Float, [*f.layer(1).kernel[a, b], 30, 50]), strict=True))
    for expr, numbers in (found.mean_shift, f.mean_shift[a, b]), (found.cov, f.cov[a, b][:, a, b]):
        values = np.array(expr.xreplace(point).evalf(), dtype=float).squeeze()
        np.testing.assert_allclose(values, numbers, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nv.fluctuations(relu(2), X, width=[1, 2, 3]), "needs 2"),
        (lambda: nv.fluctuations(relu(2), X, width=0), "at least 1"),
        (lambda: nv.fluctuations(relu(2, weights=stats.t(9)), X, width=9), r"t\(9\)"),
        (
            lambda: nv.fluctuations(relu(1, weights=["gaussian", stats.t(9)]), X, width=9).w2,
            r"t\(9\)",
        ),
        (
            lambda: nv.fluctuations(relu(1, bias_var=[0, 1], biases="uniform"), X, width=9).w2,
            "uniform biases",
        ),
        (
            lambda: nv.fluctuations(relu(2, weights="uniform"), UNIT, width=9).expressions(),
            "uniform",
        ),
        (lambda: nv.fluctuations(relu(2), X, width=9).expressions(), "one or two inputs"),
        (lambda: nv.required_width(relu(1), X, w2=0), "positive"),
        (lambda: nv.required_width(relu(1), UNIT, w2=1e-30), "larger one"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(nv.InputError, match=message):
        call()


def test_a_skew_that_cancels_is_refused_by_name():
    net = nv.MLP(
        depth=2, activation=["relu", "erf"], weights=["gaussian", "exponential", "gaussian"]
    )
    f = nv.fluctuations(net, X[:2], width=50)
    assert f.variance.min() > 0
    with pytest.raises(nv.InputError, match="skew of exponential"):
        f.mean_shift  # noqa: B018
