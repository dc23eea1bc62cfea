"""Where the expansion would give a wrong number it refuses, and beside that it is right."""

import numpy as np
import pytest

import nngpverify as nv

AXES = [[1.0, 0.0], [0.0, 1.0]]
GENERIC = np.random.default_rng(0).standard_normal((2, 6))


def signs(depth, activation="relu", **settings):
    settings = {"weight_var": 2.0, "weights": "rademacher", **settings}
    return nv.MLP(depth=depth, activation=activation, **settings)


@pytest.mark.parametrize(
    ("net", "x"),
    [
        (signs(1), [[1.0]]),
        (signs(1), [[1.0, 0.5, -0.2]]),
        (signs(1, "tanh"), [[1.0, 0.5]]),
        (signs(2), [[1.0]]),
        (signs(2, "sign", weights=["gaussian", "gaussian", "rademacher"]), GENERIC),
    ],
)
def test_an_output_on_a_grid_has_no_predicted_distance(net, x):
    assert nv.fluctuations(net, x, width=64).variance.shape == (len(x), len(x))
    with pytest.raises(nv.InputError, match=r"rademacher output weights .* grid"):
        nv.required_width(net, x)


@pytest.mark.parametrize(
    ("net", "x"),
    [
        (signs(1), GENERIC),
        (signs(1, bias_var=0.1), AXES),
        (signs(2, "erf"), AXES),
        (signs(3), [[1.0]]),
    ],
)
def test_a_bias_or_features_with_many_values_leave_no_grid(net, x):
    assert 0 < nv.fluctuations(net, x, width=1000).w2 < 0.01


def test_a_kink_on_a_hidden_grid_moves_the_mean_where_the_expansion_would_not():
    net = signs(2)
    f = nv.fluctuations(net, AXES, width=16)
    s = nv.simulate(net, AXES, width=16, draws=100_000, kernels=True, stream=True).kernels
    missed = s.mean[-1] - f.kernel - f.moments.mean_shift
    assert abs(missed[0, 1]) > 4 * s.mean_error[-1][0, 1]
    with pytest.raises(nv.InputError, match="hidden layer 2 lies on a grid"):
        f.mean_shift  # noqa: B018


def test_a_jump_needs_neurons_that_tell_close_inputs_apart():
    net, x = nv.MLP(depth=2, activation="step"), [[1, 0], [0, 1], [1, 0.01]]
    for name in ("mean_shift", "w2"):
        with pytest.raises(nv.InputError, match=r"rows 0 and 2 .* width of 943"):
            getattr(nv.fluctuations(net, x, width=100), name)
        assert np.isfinite(getattr(nv.fluctuations(net, x, width=943), name)).all()
    assert nv.required_width(net, x, w2=1) == 943


def test_underflow_is_not_taken_for_zero():
    with pytest.raises(nv.InputError, match="underflow"):
        nv.fluctuations(nv.MLP(depth=1, activation="relu"), 1e-100 * GENERIC, width=10)
