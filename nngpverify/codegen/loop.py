"""The hot loop of a Gram matrix: a generated layer, run by NumPy or compiled by Numba."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from math import factorial
from typing import Any

from nngpverify.model.activation import Activation

TABULATED = "tabulated"  # the origin of `codegen.tabulated`

_SIGNATURE = "void(f8[:, ::1], f8[:, ::1], f8[:, :, ::1], f8[::1], intp, intp, {})"
# A block of 64 x 256 entries stays in cache through all the layers. The scratch array has a fixed
# stride so that LLVM sees its rows as one range, and vectorises the innermost loop.
_DRIVER = """
def advance(state, ntk, rows, weight_vars, top, left, a):
    scratch = np.empty({fields} * 256)
    for start in range(0, state.shape[1], 256):
        width = min(256, state.shape[1] - start)
        for first in range(0, state.shape[0], 64):
            for layer in range(len(weight_vars)):
                data, weight_var = rows[layer], weight_vars[layer]
                for field in range(5):
                    values = data[field, left + start : left + start + width]
                    for j in range(width):
                        scratch[field * 256 + j] = values[j]
                for j in range(width):
                    {hoisted}, = column(scratch[j], a)
                for i in range(first, min(first + 64, state.shape[0])):
                    var1, norm1 = data[0, top + i], data[1, top + i]
                    signal1, bias1, sd1 = data[2, top + i], data[3, top + i], data[4, top + i]
                    line = state[i, start : start + width]
                    tangent = ntk[{ntk_row}, start : start + width]
                    {tables}
                    for j in range(width):
                        below, above, slope = entry(
                            copysign(1.0, line[j]), abs(line[j]), var1, scratch[j],
                            norm1 * scratch[256 + j], {parameter}, {hoisted}
                        )
                        after = through_dense(
                            below, above, signal1, bias1, scratch[512 + j], scratch[768 + j]
                        )
                        line[j] = after
                        if {with_ntk}:
                            nngp = sd1 * scratch[1024 + j] * complement(after)
                            tangent[j] = nngp + weight_var * slope * tangent[j]
"""


@dataclass(frozen=True)
class LayerCode:
    """A module written by `codegen.layer`, and the value of its parameter."""

    origin: str  # a built-in's name, or the module's text
    parameter: float

    @property
    def functions(self) -> dict[str, Any]:
        return _functions(self.origin)

    def compiled(self, with_ntk: bool) -> Callable[..., None]:
        return _compiled(self.origin, with_ntk)


@lru_cache(maxsize=256)
def layer_code(activation: Activation) -> LayerCode | None:
    """None if the activation has no elementary closed form."""
    if activation.builtin is not None:
        name, parameter = activation.builtin
        exists = find_spec(f"nngpverify.codegen.builtin.{name}") is not None
        return LayerCode(name, float(parameter or 0)) if exists else None
    if activation.function is not None:
        return None
    from nngpverify.codegen.layer import layer_source

    source = layer_source(activation)
    return None if source is None else LayerCode(source, 0.0)


@cache
def _functions(origin: str) -> dict[str, Any]:
    if origin.isidentifier():
        return vars(import_module(".".join(["nngpverify.codegen", *_place(origin)])))
    from nngpverify.codegen.library import run_source

    return run_source(origin)


def _place(origin: str) -> list[str]:
    return [origin] if origin == TABULATED else ["builtin", origin]


@cache
def _compiled(origin: str, with_ntk: bool) -> Callable[..., None]:
    kind, blanks = "f8", {"tables": "", "parameter": "a"}
    if origin == TABULATED:
        tables = "values, slopes = a[0][i, start:], a[1][i, start:]"
        kind = "UniTuple(f8[:, ::1], 2)"
        blanks = {"tables": tables, "parameter": "(values[j], slopes[j])"}
    signature, ntk_row = _SIGNATURE.format(kind), "i" if with_ntk else "0"
    return compiled_with(
        origin, _DRIVER, signature, 5, ntk_row=ntk_row, with_ntk=with_ntk, **blanks
    )


def compiled_with(
    origin: str, driver: str, signature: str, fields: int, **blanks: Any
) -> Callable[..., None]:
    """A driver's `advance`. Its scratch has `fields` rows of its own, then those of `column`."""
    from nngpverify.codegen.library import resource
    from nngpverify.runtime.jit import compiled

    count = _functions(origin)["entry"].__code__.co_argcount - 7
    hoisted = ", ".join(f"scratch[{256 * (fields + k)} + j]" for k in range(count))
    driver = driver.format(fields=fields + count, hoisted=hoisted, **blanks)
    source = resource("/".join(_place(origin)) + ".py") if origin.isidentifier() else origin
    return compiled(with_numba_helpers(driver, source), "advance", signature)


def with_numba_helpers(driver: str, module: str = "") -> str:
    """`driver`, after the functions that it needs from `module` and from the shared helpers."""
    from nngpverify.codegen.fits import arctangent_fit
    from nngpverify.codegen.library import definitions, library, prelude_imports, with_helpers

    polynomials = {
        "arctangent_over_z": [float(c) for c in arctangent_fit()],
        "expm1_over_z": [1 / factorial(k) for k in range(1, 14)],  # |z| <= log(2)/2
    }
    available = library("numba") | definitions(module)
    for name, (first, *rest) in polynomials.items():
        even, odd = (
            " + square * (".join(map(repr, part)) + ")" * (len(part) - 1)
            for part in (rest[::2], rest[1::2])
        )
        body = f"square = z * z\n    return {first!r} + z * ({even} + z * ({odd}))"
        available[name] = f"def {name}(z):\n    {body}\n"
    return "\n\n".join([prelude_imports("numba"), *with_helpers([driver], available)])
