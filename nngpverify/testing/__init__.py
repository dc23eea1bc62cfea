"""Assertions for your own tests. Each raises unless its check ends as "verified"."""

from collections.abc import Callable
from typing import Any

from nngpverify.model.activation import ActivationLike
from nngpverify.model.layers import Network
from nngpverify.report.report import Report
from nngpverify.testing.gram import check_gram
from nngpverify.testing.wide_limit import check_wide_limit
from nngpverify.verification.claims.check import check

__all__ = ["assert_gram", "assert_kernel", "assert_wide_limit"]


def assert_kernel(activation: ActivationLike, claim: Any, **options: Any) -> Report:
    """`claim`, a function of (var1, var2, cov) or a formula, is the kernel. See `nv.check`."""
    __tracebackhide__ = True
    return _passed(check(activation, claim, **options))


def assert_gram(net: Network, gram: Callable[..., Any], **options: Any) -> Report:
    """`gram(x)` is the network's NNGP Gram matrix, symmetric and positive semidefinite.

    The options are x, rtol, scale, cross, diag, fan_in and timeout. See `check_gram`.
    """
    __tracebackhide__ = True
    return _passed(check_gram(net, gram, **options))


def assert_wide_limit(net: Network, x: Any, draw: Callable[..., Any], **options: Any) -> Report:
    """`draw(x, width, seed)` gives the outputs of a random network whose limit is `net`'s.

    The options are width, draws, seed and timeout. See `check_wide_limit`.
    """
    __tracebackhide__ = True
    return _passed(check_wide_limit(net, x, draw, **options))


def _passed(report: Report) -> Report:
    __tracebackhide__ = True
    if report:
        return report
    error = AssertionError(str(report))
    error.report = report  # type: ignore[attr-defined]
    raise error
