"""An activation's definition. SymPy loads only when the expression itself is needed."""

from __future__ import annotations

import ast
import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from nngpverify.model.arrays import Array, real_array
from nngpverify.model.callables import vectorised
from nngpverify.model.catalogue import CATALOGUE, standard_name
from nngpverify.model.errors import InputError, quoted
from nngpverify.model.syntax import parse_syntax

if TYPE_CHECKING:
    import sympy

    from nngpverify.model.growth import Hypotheses
    from nngpverify.model.pieces import Pieces

ActivationLike: TypeAlias = "Activation | str | sympy.Expr | Callable[..., Any]"


class Activation:
    """A scalar function s(x): a name, a formula in x, a SymPy expression or a Python callable.

    `assume` maps a formula's parameters to "positive", "negative", "nonzero" or "real".
    `kinks` lists where a callable or its slope jumps; a formula's are found from its text.
    """

    def __init__(
        self,
        definition: str | sympy.Expr | Callable[..., Any],
        *,
        kinks: Sequence[float] = (),
        assume: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> None:
        if assume is not None and not isinstance(assume, Mapping):
            raise InputError(f"assume must be like {{'a': 'positive'}}; got {quoted(assume)}.")
        self._definition = definition
        self._assume = dict(assume or {})
        self._declared_kinks = tuple(np.unique(real_array(kinks, "kinks")).tolist())
        is_expression = isinstance(definition, str) or hasattr(definition, "free_symbols")
        if not is_expression and (not callable(definition) or isinstance(definition, type)):
            raise InputError(
                f"{quoted(definition)} is not an activation. Give a name such as 'relu', a "
                "formula in x, a SymPy expression or a function."
            )
        if is_expression and self._declared_kinks:
            raise InputError("kinks= is for callables: a formula's kinks are found from its text.")
        self.function: Any = None if is_expression else definition
        self.builtin = _builtin(definition) if isinstance(definition, str) else None
        if is_expression and (self.builtin is None or self._assume):
            self.expr  # noqa: B018 - a bad formula fails here, not at first use
        label = str(definition) if is_expression else getattr(definition, "__name__", "callable")
        self.name = " ".join((name or label).split())

    @cached_property
    def expr(self) -> sympy.Expr:
        """The definition in the symbol `nv.x`. A callable has none."""
        from nngpverify.model.definition import activation_expression

        if self.function is not None:
            raise InputError(f"{self.name} is a Python function, and this needs a formula in x.")
        return activation_expression(self._definition, self._assume)

    @cached_property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        """The free parameters, in alphabetical order."""
        if self.function is not None or self.builtin is not None:
            return ()
        return tuple(sorted((s for s in self.expr.free_symbols if s.name != "x"), key=str))

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(symbol.name for symbol in self.symbols)

    @cached_property
    def pieces(self) -> Pieces:
        from nngpverify.model.pieces import split

        return split(self.expr)

    @cached_property
    def kinks(self) -> tuple[float, ...]:
        """Every point where s is not analytic, in increasing order."""
        if self.function is not None:
            return self._declared_kinks
        if self.builtin is not None and CATALOGUE[self.builtin[0]].is_analytic:
            return ()
        return tuple(float(point) for point in self.require_values().pieces.breaks)

    @cached_property
    def variance_limit(self) -> float:
        """The variance from which E[s(u)^2] diverges; inf for all but exp(c x^2) and its like."""
        if self.function is not None or self.builtin is not None:
            return math.inf
        from nngpverify.model.growth import variance_limit

        return variance_limit(self.require_values().pieces, quoted(self.name))

    @cached_property
    def hypotheses(self) -> Hypotheses:
        from nngpverify.model.growth import Hypotheses, hypotheses

        if self.function is not None:
            return Hypotheses(None, None, "a Python function cannot be inspected")
        if self.parameters:
            return Hypotheses(None, None, f"it depends on {', '.join(self.parameters)}")
        return hypotheses(self.pieces)

    def require_values(self) -> Activation:
        """This activation, or an error if a parameter still has no value."""
        if self.parameters:
            raise InputError(
                f"{quoted(self.name)} has the free parameter {self.parameters[0]}. "
                "Put a number in its place."
            )
        return self

    def require_convergence(self, variance: float | Fraction) -> None:
        """An error if expectations of s diverge at this variance."""
        if self.variance_limit < math.inf and variance >= self.variance_limit:
            raise InputError(
                f"The kernel of {quoted(self.name)} diverges at variance "
                f"{float(min(variance, 1e308)):g}: it exists only for variances below "
                f"{self.variance_limit:g}."
            )

    def subs(self, **values: Any) -> Activation:
        """The activation with numbers in place of parameters."""
        from nngpverify.model.definition import substituted

        if not values:
            return self
        given = ", ".join(f"{name} = {value}" for name, value in values.items())
        return Activation(substituted(self.expr, values), name=f"{self.name} with {given}")

    def power(self, exponent: int) -> Activation:
        """s(x)^exponent. Power 0 is the constant 1, which turns a kernel into a mean."""
        return self if exponent == 1 else _power(self, exponent)

    def __call__(self, points: Any) -> Array:
        """s on a float64 array, from the definition."""
        return self._float_function(points)

    @cached_property
    def _float_function(self) -> Callable[[Any], Array]:
        if self.function is not None:
            return vectorised(self.function, self.name)
        from nngpverify.model.definition import float_definition

        return float_definition(self.require_values().expr, self.pieces)

    def _identity(self) -> tuple[Any, ...]:
        if self.function is not None:
            return self.function, self._declared_kinks
        return self.builtin or (self.expr,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_float_function"}

    def __repr__(self) -> str:
        return f"Activation({self.name!r})"


def as_activation(value: ActivationLike, assume: Mapping[str, str] | None = None) -> Activation:
    """Whatever a user gave for an activation, as an Activation."""
    if isinstance(value, Activation):
        return Activation(value.expr, assume=assume, name=value.name) if assume else value
    if isinstance(value, str) and not assume:
        return _from_text(value)
    return Activation(value, assume=assume)


@lru_cache(maxsize=256)
def _from_text(text: str) -> Activation:
    return Activation(text)


@lru_cache(maxsize=256)
def _power(base: Activation, exponent: int) -> Activation:
    name = f"({base.name})^{exponent}"
    if base.function is not None and exponent:
        return Activation(partial(_raised, base, exponent), kinks=base.kinks, name=name)
    power = Activation("identity", name=name)  # the expression is set below, and may lack x
    power.builtin = None
    power.expr = base.expr**exponent if exponent else power.expr**0
    return power


def _raised(base: Activation, exponent: int, points: Any) -> Any:
    return (base if isinstance(points, np.ndarray) else base.function)(points) ** exponent


def _builtin(text: str) -> tuple[str, Fraction | None] | None:
    """The catalogue name and its parameter, if `text` is no more than that."""
    parameter: Any = None
    match parse_syntax(text):
        case ast.Name(spelling) if spelling != "x":
            if standard_name(spelling) not in CATALOGUE:
                close = difflib.get_close_matches(spelling.lower(), CATALOGUE, n=1)
                raise InputError(
                    f"Unknown activation {quoted(spelling)}. "
                    + (f"Did you mean {close[0]!r}? " if close else "")
                    + f"Give a formula in x, or one of: {', '.join(CATALOGUE)}."
                )
        case ast.Call(ast.Name(spelling), [ast.Name("x")], []):
            pass
        case ast.Call(ast.Name(spelling), [ast.Name("x"), ast.Constant(parameter)], []):
            pass
        case _:
            return None
    name = standard_name(spelling)
    if name not in CATALOGUE:
        return None
    if (default := CATALOGUE[name].default) is None:
        return (name, None) if parameter is None else None
    return name, Fraction(default) if parameter is None else parameter
