"""The layer code of an activation whose T and dT/dcov are found elsewhere, and arrive as `a`."""

from typing import Any

from nngpverify.codegen.helpers import distance_to


def column(var2: Any, a: Any) -> Any:
    return (var2,)


def entry(
    side: Any, gap: Any, var1: Any, var2: Any, norms: Any, a: Any, c0: Any, with_slope: Any = True
) -> Any:
    below = distance_to(1.0, a[0] * norms, side, gap, var1, var2)
    return below, distance_to(-1.0, a[0] * norms, side, gap, var1, var2), a[1]
