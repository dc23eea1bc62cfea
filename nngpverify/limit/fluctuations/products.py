"""E[s(z_a) s(z_b) s(z_c) s(z_d)] and its like, for z ~ N(0, K), where no sampling is needed."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import sympy

from nngpverify.limit.moments import entry_values
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.expectation import Expectation
from nngpverify.model.symbols import x

# Takes one array of inputs for each factor; they broadcast.
Products = Callable[[Sequence[Any]], Any]
_MOST_EXPONENTIALS = 3


def exact_products(s: Activation, kernel: Array) -> Products | None:
    """For up to two inputs, an affine s, or a short sum of exponentials such as sin."""
    if len(kernel) <= 2:
        return partial(_on_two_inputs, s, kernel)
    if s.function is not None or s.pieces.breaks:
        return None
    if not (slope := s.expr.diff(x)).has(x):
        return partial(_wick, float(s.expr.subs(x, 0)), float(slope) ** 2 * kernel)
    if terms := _exponentials(s):
        return partial(_of_exponentials, terms, kernel)
    return None


def _on_two_inputs(s: Activation, kernel: Array, factors: Sequence[Any]) -> Any:
    """The product is s(z_0)^(k - j) s(z_1)^j, where j counts the factors on the second input."""
    count, table = len(factors), []
    for j in range(count + 1 if len(kernel) == 2 else 1):
        table.append(entry_values(Expectation(s.power(count - j), s.power(j)), kernel)[0, -1])
    return np.array(table)[sum(factors)]


def _wick(mean: float, covariance: Array, factors: Sequence[Any]) -> Any:
    """The first factor gives its mean, or pairs with another."""
    if not factors:
        return 1.0
    first, *rest = factors
    return mean * _wick(mean, covariance, rest) + sum(
        covariance[first, other] * _wick(mean, covariance, rest[:i] + rest[i + 1 :])
        for i, other in enumerate(rest)
    )


def _of_exponentials(
    terms: Sequence[tuple[complex, complex]], kernel: Array, factors: Sequence[Any]
) -> Any:
    """E exp(w . z) = exp(w K w / 2), for each choice of one term in every factor."""
    total = 0j
    for choice in product(terms, repeat=len(factors)):
        rates = [(rate, inputs) for (_, rate), inputs in zip(choice, factors, strict=True)]
        form = sum(v * w * kernel[a, b] for (v, a), (w, b) in product(rates, repeat=2))
        total = total + np.prod([weight for weight, _ in choice]) * np.exp(form / 2)
    return total.real


@lru_cache(maxsize=256)
def _exponentials(s: Activation) -> tuple[tuple[complex, complex], ...]:
    """(c, w) for each term c exp(w x) of s; nothing, if s is not a short sum of those."""
    terms = sympy.Add.make_args(s.expr.rewrite(sympy.exp))
    if len(terms) > _MOST_EXPONENTIALS or s.expr.count_ops() > 12:
        return ()
    terms = sympy.Add.make_args(sympy.expand_mul(sympy.Add(*terms)))
    rates = [sympy.powsimp(term.diff(x) / term) for term in terms]
    if len(terms) > _MOST_EXPONENTIALS or not all(rate.is_number for rate in rates):
        return ()
    return tuple((complex(t.subs(x, 0)), complex(w)) for t, w in zip(terms, rates, strict=True))
