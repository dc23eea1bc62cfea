import os
import runpy

import pytest

import nngpverify as nv


def test_the_file_runs(cli):
    result = cli("codegen", "relu", "--target", "numpy", "--diff", "cov", "-o", "slope.py")
    assert (result.status, result.out) == (0, "")
    assert runpy.run_path("slope.py")["kernel"](1.0, 1.0, 0.0) == pytest.approx(0.25)


def test_depth_asks_for_a_whole_network(cli):
    net = nv.MLP(depth=2, activation="relu", weight_var=2.0)
    result = cli("codegen", "relu", "--target", "jax", "--depth", "2", "--weight-var", "2")
    assert result.out == net.source("jax")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "rust"], "mpmath"),
        (["--target", "c", "--bias-var", "0"], "Add --depth"),
        (["--target", "c", "--depth", "2", "--diff", "cov"], "Leave out --depth"),
    ],
)
def test_options_that_do_not_apply_are_refused(cli, arguments, message):
    result = cli("codegen", "relu", "-o", "k.c", *arguments)
    assert (result.status, os.listdir()) == (2, [])
    assert message in result.err
