import ctypes
import math
import re

import mpmath
import numpy as np
import pytest

import nngpverify as nv
from nngpverify.codegen.regenerate import FOLDER, builtin_sources

ARRAY_TARGETS = ["numpy", "c", "jax", "torch"]
# Inside, on both boundaries, and at zero variance.
POINTS = np.array([(1, 2, 0.5), (0.25, 4, -0.9), (4, 1, 2), (1, 1, -1), (0, 2, 0), (0, 0, 0)])
X = np.array([[1.0, 2.0], [0.0, 0.0], [-0.5, 0.25], [1.0, 2.0]])


def test_the_committed_modules_are_what_the_generator_writes():
    committed = {path.name: path.read_text() for path in FOLDER.glob("[a-z]*.py")}
    assert committed == builtin_sources()


@pytest.mark.parametrize("target", ARRAY_TARGETS)
@pytest.mark.parametrize("formula", ["relu(x)^3 - x/3", "x*erf(x)", "sign", "hardtanh", "elu"])
def test_generated_code_matches_integration(on_arrays, formula, target):
    source = nv.derive(formula).source(target)
    truth = [float(nv.reference(formula, *point, digits=17).value) for point in POINTS]
    assert on_arrays(source, target)(*POINTS.T.copy()) == pytest.approx(truth, rel=1e-12, abs=1e-15)
    assert "Worst float64 error" in source
    assert not re.search(r"(import|from) nngpverify", source)
    assert max(map(len, source.splitlines())) <= 100


def test_mpmath_code_gives_any_digits(load):
    kernel = load(nv.derive("gelu").source("mpmath"))["kernel"]
    truth = nv.reference("gelu", 1, 2, -1.25, digits=70).value
    with mpmath.workdps(60):
        assert abs(kernel(1, 2, -1.25) / truth - 1) < 1e-59


@pytest.mark.parametrize("target", ARRAY_TARGETS)
def test_float32_does_not_overflow_on_the_way(on_arrays, target):
    point = np.array([[5e19], [5e19], [0]], np.float32)
    value = on_arrays(nv.derive("relu").source(target), target)(*point)
    assert value == pytest.approx(5e19 / (2 * math.pi), rel=1e-6)


@pytest.mark.parametrize("target", ARRAY_TARGETS)
def test_a_parameter_may_be_named_like_the_codes_own_words(on_arrays, target):
    kernel = nv.derive("double*relu(x) + sqrt_*x + scale*x")
    values = on_arrays(kernel.source(target), target)(*np.array([[1, 2, 0.5, 3, 0.25, 0.5]]).T)
    assert values == pytest.approx(nv.derive("3*relu(x) + 0.75*x")(1, 2, 0.5), rel=1e-14)


def test_a_users_text_never_reaches_the_code():
    activation = nv.Activation("relu", name='*/ """ marker')
    assert not any("marker" in nv.derive(activation).source(t) for t in [*ARRAY_TARGETS, "mpmath"])
    with pytest.raises(nv.InputError, match="Choose from"):
        nv.derive("relu").source("fortran")


def derivatives(names, target):
    """grad, hessian and vmap of a framework, and its array constructor."""
    if target == "jax":
        jax = names["jax"]
        return jax.grad, jax.hessian, lambda f: jax.jit(jax.vmap(f)), names["jnp"].asarray
    func = names["torch"].func
    return func.grad, func.hessian, func.vmap, names["torch"].tensor


@pytest.mark.parametrize("target", ["jax", "torch"])
@pytest.mark.parametrize("name", ["relu", "erf", "leaky_relu(x, a)"])
def test_autodiff_gives_the_derived_partials(load, name, target):
    kernel = nv.derive(name)
    names = load(kernel.source(target), target)
    grad, hessian, vmap, array = derivatives(names, target)
    extra = [0.25] * len(kernel.parameters)

    def function(point):
        return names["kernel"](*point, *extra)

    variables = ("var1", "var2", "cov")
    expected = np.transpose([kernel.diff(v)(*POINTS.T, *extra) for v in variables])
    found = np.asarray(vmap(grad(function))(array(POINTS)))
    assert found == pytest.approx(np.where(np.isinf(expected), 0, expected), abs=1e-15)
    expected = [[kernel.diff(v, w)(*POINTS[0], *extra) for v in variables] for w in variables]
    assert np.asarray(hessian(function)(array(POINTS[0]))) == pytest.approx(np.array(expected))
    if extra:
        slope = grad(lambda a: names["kernel"](1.0, 2.0, 0.5, a))(array(np.float64(0.25)))
        assert float(slope) == pytest.approx(kernel(1, 2, 0.5, 0.75) - kernel(1, 2, 0.5, -0.25))


@pytest.mark.parametrize("target", ["jax", "torch"])
def test_autodiff_through_a_network_on_the_diagonal(load, target):
    names = load(nv.MLP(depth=1, activation="relu", weight_var=2.0).source(target), target)
    grad, _, _, array = derivatives(names, target)
    x = array(X[:1])
    assert float(names["gram"](x)[0, 0]) == 5
    for function in (lambda x: names["gram"](x)[0, 0], lambda x: names["gram"](x, x + 0)[0, 0]):
        assert np.asarray(grad(function)(x)).tolist() == [[2, 4]]


@pytest.mark.parametrize(
    ("formula", "target"),
    [
        ("x + sign(x)", "torch"),
        ("relu(x) + x^2", "torch"),
        pytest.param("relu(x) + x^2", "jax", marks=pytest.mark.slow),
        *(
            pytest.param(formula, "torch", marks=pytest.mark.slow)
            for formula in (
                "hardtanh",
                "selu",
                "x*(x > 1)",
                "max(tanh(x), 0) + x",
                "tanh(x)*(x > 1)",
            )
        ),
    ],
)
def test_infinite_partials_cancel_along_the_diagonal(load, formula, target):
    kernel = nv.derive(formula)
    names = load(kernel.source(target), target)
    grad, _, _, array = derivatives(names, target)
    slope = grad(lambda q: names["kernel"](q, q, q))
    below, middle, above = kernel(*[np.array([1.249, 1.25, 1.251])] * 3)
    at = array(np.float64(1.25))
    assert float(slope(at)) == pytest.approx((above - below) / 2e-3, abs=1e-5)
    assert float(grad(slope)(at)) == pytest.approx((above - 2 * middle + below) / 1e-6, abs=1e-5)
    assert math.isnan(grad(grad(slope))(at))


@pytest.mark.parametrize("target", [*ARRAY_TARGETS, "mpmath"])
def test_a_whole_network(load, target):
    net = nv.MLP(depth=3, activation=["erf", "relu", "relu"], weight_var=2.0, bias_var=0.125)
    loaded = load(net.source(target), target)
    if target == "c":
        found = np.empty((4, 4))
        pointer, size = X.ctypes, ctypes.c_size_t
        loaded.gram(pointer, size(4), pointer, size(4), size(2), found.ctypes)
    elif target == "mpmath":
        found = np.array(loaded["gram"](X.tolist()).tolist(), float)
    else:
        x = loaded["torch"].tensor(X) if target == "torch" else X
        found = np.asarray(loaded["gram"](x))
        assert np.asarray(loaded["gram"](x[:2], x)) == pytest.approx(found[:2], rel=1e-14)
    assert found == pytest.approx(net.nngp(X), rel=1e-14)


@pytest.mark.parametrize("target", [*ARRAY_TARGETS, "mpmath"])
@pytest.mark.parametrize("part", ["mean", "jacobian", "hessian", "covariance"])
def test_the_delta_methods_arrays(load, part, target):
    array, point = getattr(nv.delta_method("relu"), part), (1.0, 2.0, 0.5)
    loaded = load(array.source(target), target)
    if target == "c":
        found = np.empty(array.shape)
        loaded.kernel(*map(ctypes.c_double, point), found.ctypes)
    else:
        found = np.array(np.asarray(loaded["kernel"](*point)), float)
    assert found == pytest.approx(array(*point), rel=1e-14)
