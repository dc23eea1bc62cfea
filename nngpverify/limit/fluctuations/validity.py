"""Where the expansion in 1/n has numbers to give, but they do not describe the network."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nngpverify.limit.fluctuations.grid import output_spacing
from nngpverify.limit.matrix import gram_matrix, layer_kernels
from nngpverify.limit.moments import LayerMoments, require_expansion
from nngpverify.model.activation import Activation
from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError
from nngpverify.model.layers import Dense
from nngpverify.series.integrand import integrand

_SEPARATING = 3  # neurons
_ALIGNED = 2.0**-49
_WIDE, _FINE = 2**16, 0.2  # at this width n, a grid finer than _FINE sd / n changes nothing
_TINY = 1e-140  # a variance whose square is near the end of float64


class Onset(NamedTuple):
    """The expansion holds once every width is multiplied by `stretch`."""

    stretch: float = 0.0
    cause: str = ""

    def require(self, stretch: float = 1.0) -> None:
        if stretch < self.stretch:
            raise InputError(f"{self.cause} Widen it, drop one of the rows, or use simulate.")


def onset(layers: tuple[Dense, ...], x: Array, widths: Sequence[int]) -> Onset:
    """A jump tells two inputs at an angle theta apart in n theta / pi neurons. It takes a few."""
    jumping = [
        (index, s)
        for index, layer in enumerate(layers[1:])
        if (s := layer.activation) is not None and _is_singular(s, 1)
    ]
    found = Onset()
    if not jumping:
        return found
    kernels = layer_kernels(layers[:-1], x)
    for index, s in jumping:
        sd = np.sqrt(kernels[index].diagonal())
        unit = np.where(sd > 0, sd, 1.0)
        rho = np.abs(kernels[index]) / unit[:, None] / unit
        rho[rho >= 1 - _ALIGNED] = 0
        a, b = sorted(np.unravel_index(rho.argmax(), rho.shape))
        needed = math.ceil(_SEPARATING * math.pi / math.acos(rho.max())) if rho.any() else 0
        cause = (
            f"{s.name} jumps, and rows {a} and {b} are so close that the expansion in 1/n needs "
            f"a width of {needed:,} in hidden layer {index + 1}."
        )
        found = max(found, Onset(needed / widths[index], cause))
    return found


def require_gaussian_limit(layers: tuple[Dense, ...]) -> None:
    require_expansion(layers[-1], len(layers))
    if len(layers) == 1 and not layers[0].is_gaussian:
        raise InputError(f"At depth 0, {layers[0].weights} weights give no Gaussian limit.")


def require_mean_shift(layers: tuple[Dense, ...], x: Array, moments: LayerMoments) -> None:
    _require_no_hidden_grid(layers, x)
    scale = np.sqrt(moments.variance.max()) or moments.kernel.max()
    if moments.skew_shift is not None and np.abs(moments.skew_shift).max() <= 1e-9 * scale:
        laws = [layer.weights for layer in layers[1:-1] if layer.weights.k3]
        raise InputError(
            f"The skew of {laws[0]} hidden weights cancels at order 1/sqrt(n), and its terms "
            "of order 1/n are not available. Use simulate or convergence instead."
        )


def _require_no_hidden_grid(layers: tuple[Dense, ...], x: Array) -> None:
    """On a grid of step h, a jump moves a mean by O(h), and a kink by O(h^2)."""
    for number in range(2, len(layers)):
        s, law = layers[number].activation, layers[number - 1].weights
        assert s is not None
        if not (spacing := _relative_spacing(layers[:number], x)):
            continue
        product = s if len(x) > 1 else s.power(2)
        if any(_is_singular(product, k) and spacing**k > _FINE / _WIDE for k in (1, 2)):
            raise InputError(
                f"With {law} weights on features that take few values, hidden layer {number} lies "
                f"on a grid, and the expansion cannot see what {s.name} makes of that. Give the "
                "layer a bias, or use simulate."
            )


def require_no_output_grid(layers: tuple[Dense, ...], x: Array) -> None:
    if _relative_spacing(layers, x) > _FINE / _WIDE:
        raise InputError(
            f"With {layers[-1].weights} output weights on features that take few values, the "
            "output lies on a grid, whose distance from a Gaussian the expansion cannot see. "
            "Give the output a bias, or continuous weights."
        )


def require_no_underflow(kernel: Array, number: int) -> None:
    if 0 < kernel.max() < _TINY:
        raise InputError(
            f"The moments of S underflow float64 at layer {number}. Scale the inputs up, raise "
            "weight_var, or lower the depth."
        )


def _relative_spacing(layers: tuple[Dense, ...], x: Array) -> float:
    spacing = output_spacing(layers, x, [_WIDE] * (len(layers) - 1)).max()
    return float(spacing and spacing / gram_matrix(layers, x, only_diagonal=True).max() ** 0.5)


def _is_singular(s: Activation, order: int) -> bool:
    """Whether this derivative holds a Dirac spike: 1 for a jump, 2 for a kink as well."""
    return bool(integrand(s).derivative(order).spikes)
