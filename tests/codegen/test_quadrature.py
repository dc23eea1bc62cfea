"""Generated quadrature, run in every target and held against the high-precision witness."""

import contextlib
import ctypes
import math
import re
import tracemalloc
from functools import cache

import mpmath
import numpy as np
import pytest

import nngpverify as nv
from nngpverify.codegen.library import run_source
from nngpverify.codegen.quadrature import accuracy
from nngpverify.codegen.quadrature.emission import emit_quadrature
from nngpverify.model.expectation import kernel_of

JUMP = "tanh(x)*(x > 1)"
# None of these is among the points at which a rule is chosen.
POINTS = [
    (1, 1, 0.5),
    (93, 71, -44),
    (2, 2, 2),
    (8, 2, -4),
    (0.3, 55, 4),
    (7, 7, 6.9999),
    (0, 3, 0),
]
COLUMNS = np.array(POINTS, dtype=float).T


@cache
def source(activation, target="numpy", *diff):
    kernel = nv.derive(activation)
    return (kernel.diff(*diff) if diff else kernel).source(target)


def generated(activation, target="numpy", *diff):
    return run_source(source(activation, target, *diff))["kernel"]


@cache
def exact(activation, *diff):
    return np.array([float(nv.reference(activation, *p, 15, diff=diff).value) for p in POINTS])


def assert_close(found, expected, tolerance=2e-12):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def c_kernel(library):
    function = library.kernel
    function.restype = ctypes.c_double
    return lambda *point: function(*map(ctypes.c_double, point))


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    with module.enable_x64():
        yield module


SLOWER = [pytest.param(n, marks=pytest.mark.slow) for n in ("softplus", "silu", "x/(1+abs(x))")]


@pytest.mark.parametrize("name", ["tanh", *SLOWER])
def test_values_and_the_header(name):
    assert_close(generated(name)(*COLUMNS), exact(name))
    header = " ".join(source(name).split('"""')[1].split())
    assert "variances from 0 to 100." in header
    assert 0 < float(re.search(r"in NumPy: (\S+)", header)[1]) < 1e-12


def test_the_comparison_notices_a_rule_that_stops_short():
    short = re.sub(r"reach = [\d.]+", "reach = 6.0", source("tanh"))
    with pytest.raises(AssertionError):
        assert_close(run_source(short)["kernel"](*COLUMNS), exact("tanh"))


@pytest.mark.parametrize(
    ("activation", "diff"),
    [
        ("tanh", ("var1", "var1")),
        ("max(tanh(x), 0)", ("cov", "cov")),
        ("max(tanh(x), 0)", ("var1", "var2")),
        (JUMP, ()),
        (JUMP, ("var1",)),
        (JUMP, ("var2", "cov")),
    ],
)
def test_derivatives_keep_their_spikes_and_infinite_limits(activation, diff):
    assert_close(generated(activation, "numpy", *diff)(*COLUMNS), exact(activation, *diff), 1e-10)


def test_zero_variance_takes_the_value_at_zero():
    assert generated("softplus")(0, 0, 0) == pytest.approx(math.log(2) ** 2, rel=1e-15)
    assert generated("(1 + tanh(x))*(x >= 0)")(0, 0, 0) == 1
    assert generated("max(tanh(x), 0)", "numpy", "cov", "cov")(0, 1, 0) == math.inf


def test_a_kink_far_out_in_the_tail_keeps_its_digits():
    expected = float(nv.reference(JUMP, 0.005, 0.005, 0.005, 15).value)
    assert expected < 1e-40
    assert generated(JUMP)(0.005, 0.005, 0.005) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "point", [(100.001, 1, 0), (1, 1e300, 0), (-1, 1, 0), (1, math.nan, 0), (1, 1, math.nan)]
)
def test_numpy_raises_outside_the_range(point):
    with pytest.raises(ValueError, match="variances from 0 to 100"):
        generated("tanh")(*np.array([(1, 1, 0), point]).T)


def test_parameters_are_arguments_and_are_refused_where_the_rule_fails():
    kernel = generated("tanh(a*x)")
    for a, var in ((-1.5, 60.0), (30.0, 0.1), (0.0, 1.0)):
        expected = generated("tanh")(a * a * var / 9, a * a * var / 2, a * a * var / 5)
        assert_close(kernel(var / 9, var / 2, var / 5, a), expected)
    variances = np.linspace(30, 100, 97)
    assert np.isfinite(kernel(variances, 1, 0.5, 2.0)).all()
    for a in (40.0, 1e15, math.nan):
        with pytest.raises(ValueError, match="parameters"):
            kernel(100, 100, 90, a)
    positive = run_source(nv.derive("max(tanh(a*x), 0)", assume={"a": "positive"}).source())
    with pytest.raises(ValueError, match="parameters"):
        positive["kernel"](1, 1, 0.5, -1.0)


@pytest.mark.slow
def test_a_sharp_turn_is_either_accurate_or_refused():
    kernel, accepted = generated("x*sigmoid(a*x)"), []
    for a in (3.0, 10.0, 100.0, 1000.0):
        with contextlib.suppress(ValueError):
            accepted.append((a, kernel(4, 4, 3.999, a)))
    assert 0 < len(accepted) < 4
    for a, value in accepted:
        assert_close(value, float(nv.reference(f"x*sigmoid({a}*x)", 4, 4, 3.999, 15).value))


@pytest.mark.slow
def test_a_hard_formula_gets_a_smaller_range_and_says_so():
    text = source("exp(x)*tanh(x)")
    limit = float(re.search(r"from 0 to ([\d.]+), as no rule", " ".join(text.split()))[1])
    kernel = run_source(text)["kernel"]
    expected = float(nv.reference("exp(x)*tanh(x)", limit, limit, 0.97 * limit, 15).value)
    assert_close(kernel(limit, limit, 0.97 * limit), expected, 1e-10)
    with pytest.raises(ValueError, match="outside the range"):
        kernel(1.01 * limit, 1, 0)


@pytest.mark.slow
def test_refusals():
    with pytest.raises(nv.InputError, match="tanh is a Python function"):
        emit_quadrature(kernel_of(nv.Activation(np.tanh)), (), "numpy", "kernel")
    with pytest.raises(nv.InputError, match="no fixed rule"):
        source("tanh(x)*sin(900*x)")
    with pytest.raises(nv.InputError, match="factors of 1,000"):
        source("tanh(10^12*x)")


def test_a_rule_that_the_witness_contradicts_is_refused(monkeypatch):
    monkeypatch.setattr(accuracy, "_precise", lambda *_: 0.123)
    with pytest.raises(nv.InputError, match="no fixed rule"):
        nv.derive("3*tanh(x)").source()


def test_memory_does_not_grow_with_the_square_of_the_nodes():
    kernel, cov = generated("tanh"), np.linspace(-1, 1, 1000)
    tracemalloc.start()
    kernel(1.0, 1.0, cov)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cov.nbytes * 64**2 / 8


@pytest.mark.parametrize(
    "target", ["numpy", "c", "mpmath", pytest.param("jax", marks=pytest.mark.slow)]
)
def test_source_is_standalone_and_narrow(target):
    text = source("max(tanh(x), 0)", target)
    assert not re.search(r"(import|from) (nngpverify|scipy|sympy)", text)
    assert [line for line in text.splitlines() if len(line) > 88] == []


def test_c(load):
    kernel = c_kernel(load(source(JUMP, "c", "var2", "cov"), "c"))
    assert_close([kernel(*point) for point in POINTS], exact(JUMP, "var2", "cov"), 1e-10)
    assert all(math.isnan(kernel(*p)) for p in ((101, 1, 0), (1, -1, 0), (1, 1, math.nan)))


@pytest.mark.slow
def test_c_with_a_parameter_named_like_its_own_words(load):
    kernel = c_kernel(load(source("softplus(ends*x)", "c"), "c"))
    assert_close(kernel(4, 4, 2, 0.5), exact("softplus")[0])
    assert math.isnan(kernel(100, 100, 50, 1e3))


@pytest.mark.slow
def test_delta_method_covariance(load):
    """Its moments have left != right, and erf(x)^2 has no closed form."""
    covariance, point = nv.delta_method("erf").covariance, (2.0, 30.0, -5.0)
    assert_close(run_source(covariance.source())["kernel"](*point), covariance(*point))
    out = (ctypes.c_double * 9)()
    load(covariance.source("c"), "c").kernel(*map(ctypes.c_double, point), out)
    assert_close(np.reshape(out, (3, 3)), covariance(*point))


@pytest.mark.slow
def test_a_network_with_two_activations(load):
    net = nv.MLP(depth=2, activation=["tanh", "silu"], weight_var=1.5, bias_var=0.1)
    x = np.array([[1.0, 2.0], [0.0, 0.0], [-3.0, 0.5]])
    assert_close(run_source(net.source())["gram"](x), net.nngp(x))
    out, size = np.zeros((3, 3)), ctypes.c_size_t
    rows = x.ctypes, size(3)
    load(net.source("c"), "c").gram(*rows, *rows, size(2), out.ctypes)
    assert_close(out, net.nngp(x))


def test_mpmath_gives_the_digits_asked_for_or_raises():
    kernel, before = generated("tanh", "mpmath"), mpmath.mp.prec
    with mpmath.workdps(45):
        expected = nv.reference("tanh", 120, 120, 120, 40).value
        assert abs(kernel(120, 120, 120, digits=25) / expected - 1) < 1e-25
    assert kernel(1, 1, "1/2", digits=6) == pytest.approx(exact("tanh")[0], rel=1e-6)
    assert kernel(1, 2, 0, digits=6) == 0
    assert generated(JUMP, "mpmath", "cov")(2, 2, 2, digits=6) == mpmath.inf
    with pytest.raises(ValueError, match="outside the range"):
        kernel(1e30, 1, 0, digits=3)
    with pytest.raises(ValueError, match="negative"):
        kernel(-1, 1, 0)
    assert mpmath.mp.prec == before


@pytest.mark.slow
def test_mpmath_raises_if_the_digits_do_not_settle():
    with pytest.raises(ValueError, match="did not settle"):
        generated("tanh(900*x)", "mpmath")(1e4, 1e4, 1e4, digits=8)


def slopes(activation):
    found = [exact(activation, name) for name in ("var1", "var2", "cov")]
    return np.nan_to_num(found, posinf=0, neginf=0)


@pytest.mark.slow
def test_jax_under_jit_vmap_and_autodiff(jax):
    kernel = generated("max(tanh(x), 0)", "jax")
    values, gradient = jax.jit(jax.vmap(jax.value_and_grad(kernel, (0, 1, 2))))(*COLUMNS)
    assert_close(values, exact("max(tanh(x), 0)"))
    assert_close(gradient, slopes("max(tanh(x), 0)"), 1e-9)
    outside = jax.jit(jax.value_and_grad(kernel))(101.0, 1.0, 0.0)
    assert np.isnan(outside).all()


@pytest.mark.slow
def test_torch_under_vmap_and_autodiff():
    torch = pytest.importorskip("torch")
    kernel, columns = generated("max(tanh(x), 0)", "torch"), torch.tensor(COLUMNS)
    gradient, values = torch.vmap(torch.func.grad_and_value(kernel, (0, 1, 2)))(*columns)
    assert_close(values, exact("max(tanh(x), 0)"))
    assert_close(torch.stack(gradient), slopes("max(tanh(x), 0)"), 1e-9)
    single = kernel(*columns.float())
    assert single.dtype == torch.float32
    assert_close(single, values, 2e-6)
    assert kernel(101.0, 1.0, 0.0).isnan()


@pytest.mark.slow
def test_second_derivatives_and_parameters_by_autodiff(jax):
    torch = pytest.importorskip("torch")
    point = np.array([2.0, 2.0, 2.0, 1.0])
    kernel = generated("tanh(a*x)", "torch")
    hessian = torch.func.hessian(lambda p: kernel(*p))(torch.tensor(point)).numpy()
    names = ("var1", "var2", "cov")
    expected = np.array([[exact("tanh", v, w)[2] for v in names] for w in names])
    assert_close(hessian[:3, :3], expected, 1e-9)
    # T(var1, var2, cov; a) = T(a^2 var1, a^2 var2, a^2 cov; 1)
    assert_close(hessian[3, 3], 16 * expected.sum() + 4 * slopes("tanh")[:, 2].sum(), 1e-9)
    second = jax.grad(jax.grad(lambda c: generated("tanh", "jax")(2.0, 2.0, c)))
    curvature, third = jax.jit(jax.value_and_grad(second))(2.0)
    assert_close(curvature, expected[2, 2], 1e-9)
    assert np.isnan(third)


@pytest.mark.slow
def test_a_jump_that_moves_with_a_parameter(jax):
    kernel = jax.jit(jax.value_and_grad(generated("tanh(x)*(x > a)", "jax"), 3))
    above, below = (
        nv.reference(f"tanh(x)*(x > 1 {sign} 1/10^6)", 1, 1, 0.5, 25).value for sign in "+-"
    )
    expected = exact(JUMP)[0], float((above - below) * 5e5)
    assert_close(kernel(1.0, 1.0, 0.5, 1.0), expected, 1e-9)
