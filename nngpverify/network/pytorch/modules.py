"""A torch.nn.Sequential as Linear modules with formulas between them.

Modules are known by their exact class: a subclass may compute anything.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from nngpverify.model.errors import InputError, quoted

# Fields in braces are the module's attributes.
_FORMULAS = {
    "CELU": "x if x > 0 else {alpha}*(exp(x/{alpha}) - 1)",
    "ELU": "elu(x, {alpha})",
    "GELU": "gelu(x)",
    "Hardshrink": "x if abs(x) > {lambd} else 0",
    "Hardsigmoid": "clip(x/6 + 1/2, 0, 1)",
    "Hardswish": "x*clip(x/6 + 1/2, 0, 1)",
    "Hardtanh": "clip(x, {min_val}, {max_val})",
    "LeakyReLU": "leaky_relu(x, {negative_slope})",
    "LogSigmoid": "-softplus(-x)",
    "Mish": "mish(x)",
    "PReLU": "leaky_relu(x, {weight})",
    "ReLU": "relu(x)",
    "ReLU6": "relu6(x)",
    "SELU": "selu(x)",
    "SiLU": "silu(x)",
    "Sigmoid": "sigmoid(x)",
    "Softplus": "softplus({beta}*x)/{beta}",
    "Softshrink": "x - clip(x, -{lambd}, {lambd})",
    "Softsign": "x/(1 + abs(x))",
    "Tanh": "tanh(x)",
    "Tanhshrink": "x - tanh(x)",
    "Threshold": "x if x > {threshold} else {value}",
}
_GELU_BY_TANH = "x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x^3)))/2"
_SOFTPLUS_THRESHOLD = 20  # PyTorch's default, past which it returns x: a change below 3e-9


class Linear(NamedTuple):
    name: str
    module: Any
    activation: str  # the formula applied to its input


def linear_modules(model: Any) -> list[Linear]:
    if _kind(model) not in ("Sequential", "Linear"):
        raise InputError(
            f"from_torch reads a torch.nn.Sequential, and cannot see into {type(model).__name__}. "
            "Pass its modules in order, as in nn.Sequential(model.fc1, nn.ReLU(), model.fc2)."
        )
    found: list[Linear] = []
    formula, latest = "x", ""
    for name, module in _leaves(model, "model"):
        kind = _kind(module)
        if kind == "Linear":
            if not found and formula != "x":
                raise _refusal(latest, "it comes before the first Linear. Apply it to the inputs")
            _require_fresh(name, module, found)
            found.append(Linear(name, module, re.sub(r"^(\w+)\(x\)$", r"\1", formula)))
            formula = "x"
        elif kind in _FORMULAS:
            inner = formula if formula == "x" else f"({formula})"
            formula, latest = re.sub(r"\bx\b", inner, _formula(name, module)), name
        elif kind == "Dropout" and module.training and module.p:
            raise _refusal(name, "it is random while training. Call model.eval() first")
        elif kind == "Flatten" and (module.start_dim, module.end_dim) == (1, -1) and not found:
            continue
        elif kind not in ("Identity", "Dropout"):
            raise _refusal(name, f"it takes Linear and these activations: {', '.join(_FORMULAS)}")
    if not found:
        raise InputError("The model has no Linear module.")
    if formula != "x":
        raise _refusal(latest, "it follows the last Linear. Leave it out, as in model[:-1]")
    return found


def _kind(module: Any) -> str | None:
    cls = type(module)
    return cls.__name__ if cls.__module__.startswith("torch.nn.modules.") else None


def _leaves(module: Any, path: str) -> Iterator[tuple[str, Any]]:
    name = f"{path} ({type(module).__name__})"
    hooks = (getattr(module, kind, None) for kind in ("_forward_hooks", "_forward_pre_hooks"))
    if _kind(module) and not type(module).__name__.startswith("Lazy") and any(hooks):
        raise _refusal(name, "a forward hook may change what it computes. Remove the hook")
    if _kind(module) == "Sequential":
        for index, child in enumerate(module):  # children() would skip a module's second use
            yield from _leaves(child, f"{path}[{index}]")
    else:
        yield name, module


def _formula(name: str, module: Any) -> str:
    kind = type(module).__name__
    formula = _FORMULAS[kind]
    if kind == "GELU" and module.approximate == "tanh":
        return _GELU_BY_TANH
    if kind == "Softplus" and module.threshold < _SOFTPLUS_THRESHOLD:
        formula = "x if {beta}*x > {threshold} else " + formula
    elif kind == "Softplus" and module.beta == 1:
        return "softplus(x)"
    if kind == "PReLU":
        if len(slopes := module.weight.detach().unique()) > 1:
            raise _refusal(name, "its neurons have different slopes")
        return formula.format(weight=float(slopes))
    return re.sub(r"{(\w+)}", lambda field: repr(float(getattr(module, field[1]))), formula)


def _require_fresh(name: str, module: Any, earlier: list[Linear]) -> None:
    if module.weight.is_meta or module.weight.is_complex() or not module.weight.numel():
        raise _refusal(name, f"it holds no real weights, but {quoted(module.weight)}")
    for other in earlier:
        if other.module.weight.is_set_to(module.weight) or other.module.weight.is_set_to(
            module.weight.T
        ):
            raise _refusal(
                name, f"it shares weights with {other.name}, so they are not independent"
            )
    if earlier and earlier[-1].module.out_features != module.in_features:
        given = f"{earlier[-1].name} gives {earlier[-1].module.out_features}"
        raise _refusal(name, f"it takes {module.in_features} features, and {given}")


def _refusal(name: str, cause: str) -> InputError:
    return InputError(f"from_torch cannot represent {name}: {cause}.")
