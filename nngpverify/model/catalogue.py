"""The named activations. These are definitions only: kernels are derived from them."""

import re
from typing import NamedTuple

_ANALYTIC = {"cos", "erf", "exp", "log", "pi", "sigmoid", "sin", "softplus", "sqrt", "tanh"}


class Named(NamedTuple):
    """A formula in `x`, and the default of its parameter `a` if it has one."""

    formula: str
    default: str | None = None

    @property
    def is_analytic(self) -> bool:
        """Known from the text alone, which spares a small Gram matrix the import of SymPy."""
        return set(re.findall(r"[a-z_]{2,}", self.formula)) <= _ANALYTIC


CATALOGUE = {
    "identity": Named("x"),
    "relu": Named("max(x, 0)"),
    "leaky_relu": Named("x if x > 0 else a*x", default="0.01"),
    "abs": Named("abs(x)"),
    "step": Named("1 if x > 0 else 0"),
    "sign": Named("sign(x)"),
    "erf": Named("erf(x)"),
    "gelu": Named("x*(1 + erf(x/sqrt(2)))/2"),
    "sin": Named("sin(x)"),
    "cos": Named("cos(x)"),
    "exp": Named("exp(x)"),
    "gaussian": Named("exp(-x^2)"),
    "hardtanh": Named("clip(x, -1, 1)"),
    "relu6": Named("clip(x, 0, 6)"),
    "elu": Named("x if x > 0 else a*(exp(x) - 1)", default="1"),
    "selu": Named("1.0507009873554804934193349852946*elu(x, 1.6732632423543772848170429916717)"),
    "gelu_tanh": Named("x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x^3)))/2"),
    "tanh": Named("tanh(x)"),
    "sigmoid": Named("1/(1 + exp(-x))"),
    "softplus": Named("log(1 + exp(x))"),
    "silu": Named("x*sigmoid(x)"),
    "mish": Named("x*tanh(softplus(x))"),
}

_SPELLINGS = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "clamp": "clip",
    "expit": "sigmoid",
    "fabs": "abs",
    "hard_tanh": "hardtanh",
    "leakyrelu": "leaky_relu",
    "linear": "identity",
    "ln": "log",
    "logistic": "sigmoid",
    "maximum": "max",
    "minimum": "min",
    "ndtr": "normal_cdf",
    "power": "pow",
    "sgn": "sign",
    "swish": "silu",
}


def standard_name(spelling: str) -> str:
    """The one name behind `ReLU`, `LeakyReLU`, `arccos`, `swish` and the like."""
    if spelling == "Phi":  # lower-case phi is the density
        return "normal_cdf"
    name = spelling.lower()
    return _SPELLINGS.get(name, name)
