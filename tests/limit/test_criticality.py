import math

import numpy as np
import pytest

import nngpverify as nv


def test_gelu_has_the_published_critical_point():
    found = nv.criticality("gelu")
    assert (found.bias_var, found.weight_var) == pytest.approx((0.17292239, 1.98305826), abs=1e-8)
    assert found.fixed_point == pytest.approx((3 + math.sqrt(17)) / 2, rel=1e-9)
    assert found.phase == "critical"
    (origin,) = found.others
    assert (origin.weight_var, origin.bias_var, origin.fixed_point) == pytest.approx((4, 0, 0))
    assert nv.criticality("gelu", weight_var=1.95, bias_var=0.17292239).phase == "ordered"


@pytest.mark.parametrize(
    ("activation", "weight_var", "fixed_point"),
    [
        ("relu", 2, 1),
        ("identity", 1, 1),
        ("leaky_relu(x, 0.2)", 2 / 1.04, 1),
        ("tanh", 1, 0),
        ("erf", math.pi / 4, 0),
        ("hardtanh", 1, 0),
        (np.sin, 1, 0),
    ],
)
def test_critical_points_without_a_bias(activation, weight_var, fixed_point):
    found = nv.criticality(activation)
    assert found.weight_var == pytest.approx(weight_var, rel=1e-9)
    assert (found.bias_var, found.fixed_point, found.phase) == (0, fixed_point, "critical")


@pytest.mark.parametrize(
    ("activation", "weight_var", "bias_var", "phase"),
    [
        ("erf", 0.9, 0.1, "ordered"),
        ("tanh", 4.0, 0.1, "chaotic"),
        ("relu", 1.5, 0.3, "ordered"),
        ("sign", 1.5, 0.3, "chaotic"),
    ],
)
def test_the_fixed_point_is_where_a_deep_network_ends(activation, weight_var, bias_var, phase):
    settings = {"weight_var": weight_var, "bias_var": bias_var}
    found = nv.criticality(activation, **settings)

    def variance(depth):
        return nv.MLP(depth=depth, activation=activation, **settings).nngp([[1.0]], diagonal=True)[
            0
        ]

    assert found.phase == phase
    assert found.fixed_point == pytest.approx(variance(120), rel=1e-10)
    moved = [variance(depth) - found.fixed_point for depth in (12, 13)]
    assert moved[1] == pytest.approx(found.slope * moved[0], rel=0.02, abs=1e-14)


def test_the_edge_of_chaos_parts_the_phases():
    edge = nv.criticality("tanh", bias_var=0.05)
    assert edge.phase == "edge of chaos"
    phases = [
        nv.criticality("tanh", weight_var=share * edge.weight_var, bias_var=0.05).phase
        for share in (0.99, 1, 1.01)
    ]
    assert phases == ["ordered", "edge of chaos", "chaotic"]
    assert len(edge.plot().axes) == 1


def test_the_variance_may_vanish_or_explode():
    assert nv.criticality("relu", weight_var=1.9).fixed_point == 0
    assert nv.criticality("relu", weight_var=2.0, variance=3).fixed_point == 3
    assert nv.criticality("relu", weight_var=2.0, bias_var=0.1).phase == "unbounded"


@pytest.mark.parametrize("activation", ["sigmoid", "softplus", "step", "x^2", "exp"])
def test_an_activation_without_a_critical_point_is_refused(activation):
    with pytest.raises(nv.InputError, match=r"no critical point|jumps"):
        nv.criticality(activation)
