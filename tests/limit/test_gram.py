import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import sympy

import nngpverify as nv
from nngpverify.limit import gram
from nngpverify.limit.near import NearParallel

RNG = np.random.default_rng(0)
BASE = RNG.standard_normal((3, 5)) * [[1], [30], [0.01]]
# Ordinary, zero, duplicate, opposite, parallel and nearly parallel rows.
AWKWARD = np.vstack([BASE, 0 * BASE[0], BASE[0], -BASE[0], 2 * BASE[0], BASE[0] + 1e-7 * BASE[2]])


@pytest.fixture(params=["numpy", "compiled"])
def either_route(request, monkeypatch):
    monkeypatch.setattr(gram, "JIT_THRESHOLD", 0 if request.param == "compiled" else 10**18)


def precise(name, depth, weight_var, bias_var, x):
    """The NNGP and NTK recursions on the derived expression, in plain mpmath."""
    kernel = nv.derive(name)
    symbols = nv.var1, nv.var2, nv.cov
    both = sympy.lambdify(symbols, [kernel.expr, kernel.diff("cov").expr], "mpmath")
    with mpmath.workdps(80):
        rows = np.array([[mpmath.mpf(v) for v in row] for row in x])
        nngp = ntk = bias_var + weight_var * (rows @ rows.T) / x.shape[1]
        for _ in range(depth):
            variances = nngp.diagonal() * (1 + mpmath.mpf(10) ** -60) + mpmath.mpf(10) ** -200
            value, slope = np.empty((2, *nngp.shape), object)
            for a, b in zip(*np.triu_indices(len(x)), strict=True):
                found = both(variances[a], variances[b], nngp[a, b])
                value[a, b], slope[a, b] = value[b, a], slope[b, a] = found
            nngp = bias_var + weight_var * value
            ntk = nngp + weight_var * slope * ntk
    return nngp.astype(float), ntk.astype(float)


def error(found, truth):
    sd = np.sqrt(truth.diagonal())
    return np.max(np.abs(found - truth) / np.maximum(np.outer(sd, sd), 1e-60))


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize(
    ("name", "depth", "weight_var", "bias_var"),
    [
        ("relu", 100, 2.0, 0.0),
        ("relu", 3, 1.5, 0.1),
        ("erf", 100, 1.0, 0.1),
        ("erf", 2, 2.0, 0.0),
        ("gelu", 4, 2.0, 0.1),
        ("leaky_relu(x, 0.2)", 4, 2.0, 0.0),
        ("x*erf(x)/2 + x/3", 2, 1.0, 0.25),
        *(
            pytest.param(name, 3, 0.5, 0.05, marks=pytest.mark.slow)
            for name in ("abs", "sin", "cos", "gaussian", "identity", "relu(x)^2")
        ),
    ],
)
def test_against_mpmath(name, depth, weight_var, bias_var):
    net = nv.MLP(depth=depth, activation=name, weight_var=weight_var, bias_var=bias_var)
    truths = precise(name, depth, weight_var, bias_var, AWKWARD)
    for method, truth, tolerance in zip((net.nngp, net.ntk), truths, (1e-13, 1e-12), strict=True):
        square = method(AWKWARD)
        assert (square == square.T).all()
        assert error(square, truth) < tolerance
        assert error(method(AWKWARD, AWKWARD.copy()), truth) < tolerance
        assert np.array_equal(method(AWKWARD, diagonal=True), square.diagonal())
    wrong = nv.MLP(depth=depth, activation=name, weight_var=weight_var + 1e-9, bias_var=bias_var)
    assert error(wrong.nngp(AWKWARD), truths[0]) > 1e-13


@pytest.mark.usefixtures("either_route")
def test_the_series_route_matches_the_closed_form():
    from scipy.special import erf

    closed, series = (
        nv.MLP(depth=3, activation=s, bias_var=0.1) for s in ("erf", lambda x: erf(x))
    )
    assert error(series.nngp(AWKWARD), closed.nngp(AWKWARD)) < 1e-12
    assert error(series.ntk(AWKWARD), closed.ntk(AWKWARD)) < 1e-12


@pytest.mark.usefixtures("either_route")
def test_equal_rows_stay_equal_through_a_jump():
    found = nv.MLP(depth=20, activation="sign").nngp(AWKWARD, AWKWARD.copy())
    assert found[0, [0, 3, 4, 5, 6]].tolist() == [1, 0, 1, -1, 1]


def test_settings_for_each_layer():
    net = nv.MLP(depth=2, activation=["erf", "relu"], weight_var=[1, 2, 3], bias_var=[0, 0.5, 0.25])
    k = BASE @ BASE.T / 5
    for name, weight_var, bias_var in ("erf", 2, 0.5), ("relu", 3, 0.25):
        k = bias_var + weight_var * nv.derive(name)(k.diagonal()[:, None], k.diagonal(), k)
    assert error(net.nngp(BASE), k) < 1e-14


def test_the_ntk_between_a_row_and_its_copy():
    net = nv.MLP(depth=3, activation="relu", weight_var=2.0)
    x = RNG.standard_normal((300, 40))
    assert net.ntk(x, x.copy()).diagonal() == pytest.approx(8 * (x * x).mean(axis=1), rel=1e-12)


@pytest.mark.parametrize(
    ("activations", "scale"),
    [
        (["erf", "erf", "relu"], 1),
        (["relu(x) + x^2/8"] * 2, 1),
        pytest.param(["hardtanh"] * 2, 1, marks=pytest.mark.slow),
        pytest.param(["selu"] * 2, 1, marks=pytest.mark.slow),
        pytest.param(["relu6"] * 2, 0.1, marks=pytest.mark.slow),
    ],
)
def test_the_ntk_of_nearly_parallel_rows_through_a_kink(activations, scale, monkeypatch):
    a, noise = scale * BASE[0], scale * BASE[2] * 100
    x = np.array([a, a + 1e-5 * noise, a + 1e-8 * noise, -a + 1e-7 * noise, a * (1 + 1e-7), 2 * a])
    truth = []
    with mpmath.workdps(60):
        rows = np.array([[mpmath.mpf(v) for v in row] for row in x])
        for b in rows:
            point = [rows[0] @ rows[0] / 5, b @ b / 5, rows[0] @ b / 5]
            ntk = point[2]
            for kernel in map(nv.derive, activations):
                slope = kernel.diff("cov").evalf(*point, digits=36)
                points = ([point[0]] * 3, [point[1]] * 3, point)
                point = [kernel.evalf(*p, digits=36) for p in points]
                ntk = point[2] + slope * ntk
            truth.append(float(ntk))
    net = nv.MLP(depth=len(activations), activation=activations)
    assert net.ntk(x)[0] == pytest.approx(truth, abs=1e-12 * truth[0], rel=0)
    monkeypatch.setattr(NearParallel, "refine", lambda *_: None)
    assert net.ntk(x)[0] != pytest.approx(truth, abs=1e-12 * truth[0], rel=0)


def test_a_cluster_of_near_duplicates():
    x = BASE[0] + 1e-6 * RNG.standard_normal((200, 5))
    found = nv.MLP(depth=2, activation="relu", weight_var=2.0).ntk(x)
    assert error(found[:5, :5], precise("relu", 2, 2.0, 0.0, x[:5])[1]) < 1e-12


@pytest.mark.parametrize("name", ["relu", "tanh"])
def test_tiles_threads_executors_and_files_give_one_matrix(name, tmp_path, monkeypatch):
    monkeypatch.setattr(gram, "_TILES_IN_A_BLOCK", 2)
    net = nv.MLP(depth=2, activation=name, weight_var=2.0, bias_var=0.1)
    x = RNG.standard_normal((700, 9))
    whole = net.ntk(x)
    assert (whole == whole.T).all()
    some = [0, 130, 255, 256, 511, 699]
    assert error(whole[np.ix_(some, some)], net.ntk(x[some])) < 1e-12
    assert net.ntk(x[:1], x) == pytest.approx(whole[:1], abs=1e-11)
    assert net.ntk(x, x[100:400]) == pytest.approx(whole[:, 100:400], abs=1e-11)
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(net.ntk(x, executor=pool), whole)
    monkeypatch.setenv("NNGPVERIFY_THREADS", "3")
    assert np.array_equal(net.ntk(x, out=np.empty((700, 700), order="F")), whole)
    net.ntk(x, out=tmp_path / "k.npy")
    assert np.array_equal(np.load(tmp_path / "k.npy"), whole)


def test_inputs_of_other_types():
    import pandas as pd

    net, rows = nv.MLP(depth=1, activation="erf"), [[1, 2], [0, -3]]
    for x in np.array(rows), np.array(rows, np.float32), pd.DataFrame(rows):
        assert np.array_equal(net.nngp(x), net.nngp(rows))
    torch = pytest.importorskip("torch")
    assert np.array_equal(net.nngp(torch.tensor(rows).float().requires_grad_()), net.nngp(rows))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda net: net.nngp([1.0, 2.0]), "2-D"),
        (lambda net: net.nngp([[1.0, np.nan]]), r"x\[0, 1\] is nan"),
        (lambda net: net.nngp([[1.0]], [[1.0, 2.0]]), "columns"),
        (lambda net: net.nngp([[1.0]], executor=4), "executor"),
        (lambda net: net.nngp([[1e200]]), "overflows at layer 1"),
        (lambda net: net.nngp(np.ones((10**6, 1))), r"8,000.*out="),
        (lambda net: net.nngp([[1.0]], out=np.empty((2, 2))), "shape"),
        (lambda _: nv.MLP(depth=9, activation="exp").nngp([[1.0]]), "overflows at layer 4"),
        (lambda _: nv.MLP(depth=1, activation="step").ntk([[1.0]]), "NTK of 'step' is infinite"),
        (lambda _: nv.MLP(depth=1, activation="sign").ntk([[1.0]]), "NTK of 'sign' is infinite"),
        (lambda _: nv.MLP(depth=1, activation="relu", weight_var=-1), "weight_var"),
        (lambda _: nv.MLP(depth=2, activation="relu", bias_var=[0, 0]), "needs 3"),
        (
            lambda _: nv.MLP(depth=10**4, activation="relu").nngp(
                np.ones((10**7, 1)), diagonal=True
            ),
            "GB",
        ),
        (lambda _: nv.MLP(depth=10**9, activation="relu"), "limited"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(nv.InputError, match=cause):
        call(nv.MLP(depth=2, activation="relu"))


def test_a_small_matrix_imports_nothing_heavy():
    script = (
        "import sys, nngpverify as nv\n"
        "nv.MLP(depth=3, activation='relu').ntk([[1, 2], [3, 4]])\n"
        "print(sorted({'sympy', 'numba', 'mpmath', 'scipy', 'matplotlib'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_recursion_as_an_expression():
    net, rho = nv.MLP(depth=2, activation="relu", weight_var=2.0), sympy.Rational(1, 3)

    def h(r):
        return (sympy.sqrt(1 - r**2) + (sympy.pi - sympy.acos(r)) * r) / sympy.pi

    at = {nv.var1: 1, nv.var2: 1, nv.cov: rho}
    assert abs((net.nngp_expr().subs(at) - h(h(rho))).evalf(40)) < 1e-35
    x = np.array([[1, 0], [1 / 3, 8**0.5 / 3]])
    assert float(net.ntk_expr().subs(at)) == pytest.approx(net.ntk(x)[0, 1], rel=1e-14)
