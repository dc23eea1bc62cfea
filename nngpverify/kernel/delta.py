"""The delta method on two inputs: Trevisan's M_h, its Jacobian and Hessian, and V_h."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, overload

import numpy as np
import sympy

from nngpverify.kernel.kernel import bound, precise_value
from nngpverify.limit.fluctuations.expressions import Recursion, symbolic_step
from nngpverify.limit.fluctuations.maps import ElementwiseMap, MomentMap
from nngpverify.limit.fluctuations.roots import covariance_matrix
from nngpverify.limit.fluctuations.score import VectorMap
from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.limit.values import expectation_values
from nngpverify.model.activation import Activation, ActivationLike, as_activation
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.limits import MAX_DIGITS, whole_number
from nngpverify.model.points import exact_point, float_points
from nngpverify.model.precision import public_mpf, working_digits
from nngpverify.symbolic import moments
from nngpverify.symbolic.derivation import latex
from nngpverify.symbolic.moments import Entry, Part

_KINDS: dict[str, tuple[int, Callable[..., Entry]]] = {
    "M": (1, moments.mean_derivative),
    "DM": (2, lambda s, entry, i: moments.mean_derivative(s, entry, [i])),
    "D^2 M": (3, lambda s, entry, i, j: moments.mean_derivative(s, entry, sorted([i, j]))),
    "V": (2, lambda s, i, j: moments.covariance(s, *sorted([i, j]))),
}


@dataclass(frozen=True, repr=False)
class KernelArray:
    """A vector, matrix or three-way array of functions of (var1, var2, cov)."""

    activation: Activation
    name: str

    @property
    def shape(self) -> tuple[int, ...]:
        return (3,) * _KINDS[self.name][0]

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(_KINDS[self.name][1](self.activation, *i) for i in np.ndindex(self.shape))

    @cached_property
    def expr(self) -> Any:
        """A SymPy matrix. The Hessian is an array, indexed [entry of M, argument, argument]."""
        flat = [entry.expr for entry in self.entries]
        if len(self.shape) == 3:
            return sympy.ImmutableDenseNDimArray(flat, self.shape)
        return sympy.ImmutableMatrix(3, len(flat) // 3, flat)

    @property
    def is_closed_form(self) -> bool:
        return not any(entry.expr.has(sympy.Integral) for entry in self.entries)

    def latex(self) -> str:
        return latex(self.expr)

    def __call__(self, var1: Any, var2: Any, cov: Any, *values: Any, **named: Any) -> Array:
        """Float64 values. The arguments broadcast, and their shape comes first."""
        point = float_points(var1, var2, cov)
        given = (var1, var2, cov)  # unbroadcast and of their own type, which sets their rounding

        @cache
        def value(part: Part) -> Array:
            return expectation_values(part.expectation, *(given[i] for i in part.arguments))

        flat = [
            _combine(entry, value) + np.zeros_like(point[0]) for entry in self._at(values, named)
        ]
        return np.stack(flat, axis=-1).reshape(point[0].shape + self.shape)

    def evalf(
        self, var1: Any, var2: Any, cov: Any, *values: Any, digits: int = 50, **named: Any
    ) -> Any:
        """An array of mpmath numbers, each to `digits` significant digits."""
        digits = whole_number("digits", digits, most=MAX_DIGITS)
        point = exact_point(var1, var2, cov)

        @cache
        def value(part: Part, digits: int) -> Any:
            first, second, cross = (point[i] for i in part.arguments)
            return precise_value(part.expectation, first, second, cross, min(digits, MAX_DIGITS))

        def settled(entry: Entry) -> Any:
            """V is a difference, so its parts need the digits that cancel as well."""
            for working in (digits + 5, 2 * digits + 20, 3 * digits + 60):
                with working_digits(working) as mp:
                    terms = [
                        sign * mp.fprod(value(part, working) for part in parts)
                        for sign, parts in entry.terms
                    ]
                    total, size = mp.fsum(terms), mp.fsum(terms, absolute=True)
                    if abs(total) >= size * mp.mpf(10) ** (digits + 1 - working):
                        return public_mpf(total)
            return public_mpf(total if abs(total) > size * mp.mpf(10) ** (2 - working) else mp.zero)

        return np.array(list(map(settled, self._at(values, named))), object).reshape(self.shape)

    def source(self, target: str = "numpy") -> str:
        """Standalone code that defines `kernel`, which returns the whole array."""
        from nngpverify.codegen.arrays import array_source

        return array_source(self.activation, self.name, self.entries, self.shape, target)

    def _at(self, values: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Entry, ...]:
        activation = bound(self.activation, values, named)
        return (
            self if activation is self.activation else KernelArray(activation, self.name)
        ).entries

    def __repr__(self) -> str:
        return f"{self.name} of {self.activation.name!r} = {self.expr}"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"


@dataclass(frozen=True)
class DeltaMethod:
    """For h = (s(u), s(v)). Entries and arguments are both ordered as (var1, var2, cov)."""

    mean: KernelArray  # M_h = E[h h^T]
    jacobian: KernelArray  # DM_h
    hessian: KernelArray  # D^2 M_h
    covariance: KernelArray  # V_h = Cov[h h^T]

    def step(self, inputs: int = 2) -> Recursion:
        """One layer's K', B' and C' in SymPy, from K, B, C, `weight_var`, `bias_var` and `n`."""
        return symbolic_step(self.mean.activation, whole_number("inputs", inputs, most=2))


@overload
def delta_method(
    activation: ActivationLike, *, assume: Mapping[str, str] | None = None
) -> DeltaMethod: ...
@overload
def delta_method(
    activation: ActivationLike,
    *,
    at: Any,
    vector: bool = False,
    seed: int = 0,
    points: int | None = None,
) -> MomentMap: ...
def delta_method(
    activation: ActivationLike,
    *,
    assume: Mapping[str, str] | None = None,
    at: Any = None,
    vector: bool = False,
    seed: int = 0,
    points: int | None = None,
) -> DeltaMethod | MomentMap:
    """What carries the fluctuations of the empirical kernel from one layer to the next.

    By default, as formulas on two inputs. `at=K` gives numbers at a covariance matrix of any
    size. There, `vector=True` takes a function from (points, m) to (points, k) arrays, and
    `seed` and `points` steer the randomised QMC.

    >>> delta_method("relu").covariance(1, 1, 1)[0, 0].item()
    1.25
    """
    if at is not None:
        kernel, sobol = covariance_matrix(at, "at"), Sobol.checked(seed, points)
        if vector:
            return VectorMap(activation, kernel, sobol)
        return ElementwiseMap(as_activation(activation, assume).require_values(), kernel, sobol)
    if vector:
        raise InputError("vector=True has no formulas. Give a covariance matrix with at=K.")
    activation = as_activation(activation, assume)
    method = DeltaMethod(*(KernelArray(activation, name) for name in _KINDS))
    method.mean.expr  # noqa: B018 - an activation whose kernel diverges fails here
    return method


def _combine(entry: Entry, value: Callable[[Part], Array]) -> Any:
    return sum(sign * math.prod(map(value, parts)) for sign, parts in entry.terms)
