import io
from pathlib import Path

import numpy as np
import pytest

import nngpverify as nv

TRAIN, TEST = np.split(np.random.default_rng(0).normal(size=(7, 4)), [4])
NET = nv.MLP(depth=3, activation="relu")


@pytest.fixture
def posterior(cli):
    np.savetxt("train.csv", TRAIN, delimiter=",", header="a,b,c,y", comments="")
    np.savetxt("test.csv", TEST[:, 2::-1], delimiter=";", header="c;b;a", comments="")
    files = "--train", "train.csv", "--test", "test.csv"
    return lambda *more: cli("posterior", "relu", *files, "--noise-var", "0.5", *more)


def printed(result):
    assert (result.status, result.err) == (0, "")
    header = result.out.partition("\n")[0]
    return header, np.loadtxt(io.StringIO(result.out), delimiter=",", skiprows=1).tolist()


def test_it_prints_the_librarys_numbers_to_the_bit(posterior):
    p = nv.posterior(NET, TRAIN[:, :3], TRAIN[:, 3], TEST[:, :3], noise_var=0.5)
    assert printed(posterior()) == ("mean,variance", np.c_[p.mean, p.variance].tolist())


def test_columns_and_several_targets(posterior):
    p = nv.posterior(NET, TRAIN[:, [0, 2]], TRAIN[:, [3, 1]], TEST[:, [0, 2]], noise_var=0.5)
    result = posterior("--columns", "a,c", "--target", "y,b")
    assert printed(result) == ("mean_1,mean_2,variance", np.c_[p.mean, p.variance].tolist())


def test_a_width_adds_standard_errors(posterior):
    options = {"noise_var": 0.5, "width": 16, "draws": 1000, "seed": 3}
    p = nv.posterior(NET, TRAIN[:, :3], TRAIN[:, 3], TEST[:, :3], **options)
    assert printed(posterior("--width", "16", "--draws", "1000", "--seed", "3")) == (
        "mean,variance,mean_error,variance_error",
        np.c_[p.mean, p.variance, p.mean_error, p.variance_error].tolist(),
    )


def test_an_integrated_kernel_adds_its_errors(posterior):
    header, rows = printed(posterior("--weights", "uniform"))
    assert header == "mean,variance,mean_error,variance_error"
    assert 1e-6 < np.max(rows, axis=0)[2] < 0.01


def test_a_file_is_written_whole_or_kept(posterior):
    assert posterior("-o", "out.csv").out == ""
    collapsed = posterior("-o", "out.csv", "--width", "16", "--draws", "50")
    assert (collapsed.status, collapsed.out) == (3, "")
    assert "weights collapsed" in collapsed.err
    assert Path("out.csv").read_text() == posterior().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--noise-var", "-1"], "noise_var must be"),
        (["--noise-var", "0", "--columns", "a"], "ill-conditioned"),
        (["--width", "8", "--weights", "uniform"], "uniform weights"),
        (["--width", "8", "--width", "8"], "needs 3"),
        (["--draws", "100"], "Give a --width"),
        (["--target", "a"], "no column 'y'"),
        (["--rtol", "2"], "rtol must"),
        (["-o", "out.xlsx"], "takes a .csv"),
    ],
)
def test_bad_input(posterior, arguments, message):
    result = posterior(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
