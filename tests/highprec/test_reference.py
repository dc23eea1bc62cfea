"""Bad input, limits, and global state."""

from concurrent.futures import ThreadPoolExecutor

import flint
import mpmath
import pytest

import nngpverify as nv
from nngpverify.highprec import balls
from nngpverify.model.errors import AccuracyError


@pytest.mark.parametrize("witness", [nv.reference, nv.enclose])
@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("relu", -1, 1, 0), {}, "var1"),
        (("relu", 1, 1, 2), {}, "beyond"),
        (("relu", 1, 1, 0), {"digits": 0}, "digits"),
        (("relu", 1, 1, 0), {"digits": 10**6}, "limited"),
        (("relu", 1, 1, 0), {"diff": "rho"}, "var1, var2 or cov"),
        (("leaky_relu(x, a)", 1, 1, 0), {}, "free parameter"),
        (("exp(x^2)", 0.25, 0.1, 0), {}, "diverges"),
        (("1/x", 1, 1, 0), {}, "diverges"),
    ],
)
def test_bad_input(witness, arguments, options, message):
    with pytest.raises(nv.InputError, match=message):
        witness(*arguments, **options)


def test_work_is_bounded(monkeypatch):
    monkeypatch.setattr(balls, "MAX_WORK", 100_000)
    with pytest.raises(AccuracyError, match="limit on work"):
        nv.reference("sin(x^3)", 1e6, 1e6, 1e6)


def test_global_precision_is_left_alone():
    before = mpmath.mp.prec, flint.ctx.prec, flint.ctx.cap
    nv.reference(mpmath.erf, 1, 1, 1, digits=20)
    with pytest.raises(nv.InputError):
        nv.reference("sqrt(abs(x))", 1, 1, 1, diff="cov")
    assert (mpmath.mp.prec, flint.ctx.prec, flint.ctx.cap) == before


def test_threads_at_different_precisions():
    def run(digits):
        return nv.enclose("gelu", 1, 2, 0.5, digits)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, [15, 60, 30, 90])) == [run(d) for d in (15, 60, 30, 90)]
