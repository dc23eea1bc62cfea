import numpy as np
import pytest

import nngpverify as nv

RELU = nv.MLP(depth=2, activation="relu", weight_var=2.0)


def test_copied_rows_are_named_and_only_the_slow_bound_is_claimed():
    found = nv.degeneracy(RELU, [[1, 2], [1, 2], [0, 1]])
    assert (found.degenerate, found.rank, found.rows, found.rate) == (True, 2, (0, 1), -0.5)
    assert [layer.rank for layer in found.layers] == [2, 2, 2]
    assert "rows 0 and 1" in str(found)
    assert "c/sqrt(n)" in str(found)
    assert "c/n" not in str(found)


def test_independent_rows_get_the_fast_bound_and_their_eigenvalues():
    x = np.random.default_rng(0).standard_normal((5, 8))
    found = nv.degeneracy(RELU, x)
    assert (found.degenerate, found.rows, found.rate) == (False, (), -1)
    assert found.layers[-1].smallest == pytest.approx(np.linalg.eigvalsh(RELU.nngp(x))[0])
    assert found.section().blocks[-1].curves[0].y == [layer.smallest for layer in found.layers]


@pytest.mark.parametrize(("bias_var", "rank"), [(0.0, 2), (0.1, 3)])
def test_the_first_kernel_is_limited_by_the_features_and_later_ones_are_not(bias_var, rank):
    net = nv.MLP(depth=1, activation="relu", bias_var=bias_var)
    found = nv.degeneracy(net, np.random.default_rng(1).standard_normal((4, 2)))
    assert [layer.rank for layer in found.layers] == [rank, 4]
    assert found.degenerate


def test_only_the_rows_in_a_relation_are_named():
    x = [[1, 0, 0, 0, 0], [0, 0, 1, 1, 0], [0, 1, 0, 0, 0], [2, 3, 0, 0, 0], [0, 0, 0, 0, 0]]
    assert nv.degeneracy(RELU, x).rows == (0, 2, 3, 4)


def test_a_tiny_row_is_no_relation():
    found = nv.degeneracy(RELU, [[1, 0], [0, 1e-30]])
    assert not found.degenerate
    assert found.layers[0].smallest == pytest.approx(1e-60, rel=1e-9, abs=0)


@pytest.mark.parametrize("activation", ["identity", "erf", "tanh"])
def test_more_digits_decide_what_float64_cannot(activation):
    net, x = nv.MLP(depth=1, activation=activation), [[1, 0], [1, 1e-10]]
    assert abs(np.linalg.eigvalsh(net.nngp(x))[0]) < 1e-15
    found = nv.degeneracy(net, x)
    assert not found.degenerate
    assert found.layers[0].smallest == pytest.approx(1e-20 / 4, rel=1e-6, abs=0)
    slope = nv.derive(activation).diff("cov")(0.5, 0.5, 0.5)
    assert found.layers[1].smallest == pytest.approx(slope * 1e-20 / 4, rel=1e-6, abs=0)
    assert "digits" in found.layers[1].method


def test_a_later_layer_can_lose_rank():
    dead = nv.MLP(depth=1, activation="relu", weight_var=[1, 0], bias_var=1)
    found = nv.degeneracy(dead, np.eye(2))
    assert [(k.rank, k.decided) for k in found.layers] == [(2, True), (1, True)]


def test_an_undecided_rank_says_so_and_claims_the_slow_bound():
    x = np.eye(120) * 1e-9 + 1
    found = nv.degeneracy(nv.MLP(depth=1, activation="erf"), x)
    assert not found.layers[1].decided
    assert found.rate == -0.5
    assert "out of reach" in str(found)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"activation": "step"}, "not Lipschitz"), ({"weights": "uniform"}, "uniform weights")],
)
def test_no_bound_is_claimed_outside_the_hypotheses(settings, cause):
    found = nv.degeneracy(nv.MLP(**{"depth": 1, "activation": "relu", **settings}), np.eye(2))
    assert found.rate is None
    assert cause in str(found)
