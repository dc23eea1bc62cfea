import numpy as np
import pytest

import nngpverify as nv
from nngpverify.finite import normals


def generator():
    return np.random.Generator(np.random.SFC64(3))


def test_the_compiled_stream_is_numpys_to_the_bit(monkeypatch):
    monkeypatch.setattr(normals, "_WORTH_COMPILING", 0)
    ours, theirs = generator(), generator()
    drawn = normals.normals(ours, (2000, 4000))
    assert (np.abs(drawn) > 3.7).sum() > 1000  # the ziggurat's tail has arithmetic of its own
    assert (drawn == theirs.standard_normal(drawn.shape)).all()
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("method", ["exact", "literal"])
def test_a_seed_gives_the_same_networks_before_and_after_compiling(monkeypatch, method):
    net, runs = nv.MLP(depth=2, activation="relu"), []
    for threshold in (np.inf, 0):
        monkeypatch.setattr(normals, "_WORTH_COMPILING", threshold)
        runs.append(nv.simulate(net, np.eye(3), width=64, draws=200, method=method).outputs)
    assert (runs[0] == runs[1]).all()
