import io
import os

import numpy as np
import pytest

import nngpverify as nv

X = np.random.default_rng(0).normal(size=(5, 3))


@pytest.fixture
def gram(cli):
    np.savetxt("x.csv", X, delimiter=",", header="a,b,c", comments="")
    return lambda *arguments: cli("gram", "relu", "--inputs", "x.csv", *arguments)


def printed(result):
    assert (result.status, result.err) == (0, "")
    return np.loadtxt(io.StringIO(result.out), delimiter=",")


def test_the_printed_matrix_is_the_librarys_to_the_bit(gram):
    net = nv.MLP(depth=3, activation="relu")
    assert np.array_equal(printed(gram()), net.nngp(X))
    assert np.array_equal(printed(gram("--ntk")), net.ntk(X))
    assert np.array_equal(printed(gram("--diagonal")), net.nngp(X, diagonal=True))
    assert np.array_equal(printed(gram("--columns", "a,c")), net.nngp(X[:, [0, 2]]))


def test_one_variance_for_each_layer(gram):
    result = gram("--depth", "1", "--weight-var", "2", "--weight-var", "3", "--bias-var", "0.5")
    first_layer = 2 * np.mean(X**2, axis=1) + 0.5
    assert np.diag(printed(result)) == pytest.approx(3 * first_layer / 2 + 0.5, rel=1e-14)


def test_files_hold_what_is_printed(gram):
    expected = printed(gram())
    assert gram("-o", "k.csv").out == gram("-o", "k.npy").out == ""
    assert np.array_equal(np.loadtxt("k.csv", delimiter=","), expected)
    assert np.array_equal(np.load("k.npy"), expected)
    assert sorted(os.listdir()) == ["k.csv", "k.npy", "x.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--weight-var", "-1", "-o", "k.csv"], "weight_var"),
        (["--weight-var", "1e300", "-o", "k.npy"], "overflow"),
        (["--columns", "d", "-o", "k.csv"], "no column 'd'"),
        (["-o", "k.xlsx"], ".csv or a .npy"),
        (["-o", "missing/k.npy"], "missing/k.npy"),
    ],
)
def test_bad_input_writes_nothing(gram, arguments, message):
    result = gram(*arguments)
    assert (result.status, result.out, os.listdir()) == (2, "", ["x.csv"])
    assert message in result.err


def test_a_matrix_that_cannot_fit_points_to_streaming(gram):
    np.save("many.npy", np.ones((2_000_000, 1), np.int8))
    result = gram("--inputs", "many.npy")
    assert result.status == 2
    assert "-o FILE.npy" in result.err


def test_a_dask_cluster_gives_the_same_bits(gram):
    distributed = pytest.importorskip("distributed")
    np.save("many.npy", np.random.default_rng(0).normal(size=(600, 3)))
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        address = cluster.scheduler_address
        assert gram("--inputs", "many.npy", "--scheduler", address, "-o", "far.npy").status == 0
        assert cluster.scheduler.transition_counter > 0
    gram("--inputs", "many.npy", "-o", "near.npy")
    assert np.array_equal(np.load("far.npy"), np.load("near.npy"))
