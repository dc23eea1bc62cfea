"""The networks that code computes instead, when it follows another convention."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any

from nngpverify.limit.matrix import is_universal
from nngpverify.model.activation import as_activation
from nngpverify.model.laws import GAUSSIAN
from nngpverify.model.layers import Dense

Layers = tuple[Dense, ...]
Change = Callable[[Layers], Layers]

_MOST_CHANGES = 3
_ALL, _FIRST, _LAST = slice(None), slice(1), slice(-1, None)
_AFTER_FIRST, _BEFORE_LAST = slice(1, None), slice(-1)
_ACTIVATIONS = ("relu", "erf", "tanh", "gelu", "sign", "identity")
_PYTORCH = (
    "with the variances of PyTorch's default Linear: weight_var 1/3, and bias_var 1/(3 fan-in), "
    "which fades after the first layer"
)


def without_fan_in(layers: Layers, inputs: int) -> Layers:
    return _each(_FIRST, weight_var=lambda value: value * inputs)(layers)


def alternatives(layers: Layers, inputs: int, fan_in: bool = True) -> Iterator[tuple[str, Layers]]:
    """Words and layers for each combination of slips, the fewest first."""
    if fan_in:
        scaling = "without the 1/n_0 factor in the first layer (fan_in=False)"
    else:
        scaling = "with the 1/n_0 factor in the first layer (fan_in=True)"
    size = inputs if fan_in else 1 / inputs
    groups = [_depths(len(layers) - 1), _deviations(), _omissions()]
    groups.append({scaling: _each(_FIRST, weight_var=lambda value: value * size)})
    seen = {layers if fan_in else without_fan_in(layers, inputs)}
    laws = []
    if not is_universal(layers):  # each of those kernels would be an integral over the weights
        laws = ["with Gaussian weights"]
        layers = tuple(replace(layer, weights=GAUSSIAN, biases=GAUSSIAN) for layer in layers)
    for count in range(_MOST_CHANGES + 1):
        for chosen in combinations(groups, count):
            for changes in product(*(group.items() for group in chosen)):
                changed = layers
                for _, change in changes:
                    changed = change(changed)
                changed = changed if fan_in else without_fan_in(changed, inputs)
                if changed not in seen:
                    seen.add(changed)
                    yield ", and ".join([*(words for words, _ in changes), *laws]), changed
        if count == 1:
            for name in _ACTIVATIONS:
                changed = _activated(layers if fan_in else without_fan_in(layers, inputs), name)
                yield ", and ".join([f"with the activation {name}", *laws]), changed
    thirds = _each(_ALL, weight_var=lambda _: 1 / 3, bias_var=lambda _: 0.0)(layers)
    yield _PYTORCH, _each(_FIRST, bias_var=lambda _: 1 / (3 * inputs))(thirds)


def _activated(layers: Layers, name: str) -> Layers:
    other = as_activation(name)
    return tuple(replace(d, activation=other) if d.activation else d for d in layers)


def _depths(depth: int) -> dict[str, Change]:
    counts = "(depth counts hidden layers)"
    changes: dict[str, Change] = {
        f"one layer shallower, at depth {depth - 1} {counts}": lambda layers: layers[:-1],
        f"one layer deeper, at depth {depth + 1} {counts}": lambda layers: (*layers, layers[-1]),
    }
    return changes if depth else {}


def _deviations() -> dict[str, Change]:
    changes = {}
    for names in (("weight_var", "bias_var"), ("weight_var",), ("bias_var",)):
        listed = " and ".join(names)
        used = f"with {listed} used as a standard deviation, so squared"
        rooted = f"with the standard deviation in place of the variance {listed}"
        changes[used] = _each(_ALL, **dict.fromkeys(names, lambda value: value**2))
        changes[rooted] = _each(_ALL, **dict.fromkeys(names, math.sqrt))
    changes["with weight_var and bias_var swapped"] = lambda layers: tuple(
        replace(layer, weight_var=layer.bias_var, bias_var=layer.weight_var) for layer in layers
    )
    return changes


def _omissions() -> dict[str, Change]:
    plain = {"weight_var": lambda _: 1.0, "bias_var": lambda _: 0.0}
    unbiased = partial(_each, bias_var=plain["bias_var"])
    changes = {
        "with no biases": unbiased(_ALL),
        "with no bias in the output layer": unbiased(_LAST),
        "with no bias in the first layer": unbiased(_FIRST),
        "with a bias in the first layer only": unbiased(_AFTER_FIRST),
        "with an output layer of weight_var 1 and no bias": _each(_LAST, **plain),
        "with a first layer of weight_var 1 and no bias": _each(_FIRST, **plain),
        "with weight_var 1 in the first layer": _each(_FIRST, weight_var=plain["weight_var"]),
    }
    for factor, kernel, argument in ((2, "doubled", "sqrt(2)*x"), (0.5, "halved", "x/sqrt(2)")):
        times = partial(operator.mul, factor)
        changes[f"with each activation's kernel {kernel}"] = _each(_AFTER_FIRST, weight_var=times)
        changes[f"with the activation applied to {argument}"] = _each(
            _BEFORE_LAST, weight_var=times, bias_var=times
        )
    return changes


def _each(part: slice, **functions: Callable[[float], float]) -> Change:
    def changed(layer: Dense) -> Dense:
        values: dict[str, Any] = {name: f(getattr(layer, name)) for name, f in functions.items()}
        return replace(layer, **values)

    return lambda layers: tuple(
        changed(layer) if index in range(len(layers))[part] else layer
        for index, layer in enumerate(layers)
    )
