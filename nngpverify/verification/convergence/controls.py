"""Functions of a random network whose mean is exactly 0 at every width.

The main one is the martingale M' = J M + (S' - E[S' | S]), which is S - K to first order. It uses
the derived kernel, and so would hide a small error in it: it serves to measure distances only.
"""

from collections.abc import Sequence

import numpy as np

from nngpverify.finite.layer import LayerDraw
from nngpverify.limit.fluctuations.maps import ElementwiseMap
from nngpverify.limit.fluctuations.pairs import pack, unpack
from nngpverify.limit.fluctuations.sobol import Sobol
from nngpverify.limit.moments import entry_values
from nngpverify.model.arrays import Array
from nngpverify.model.expectation import kernel_of
from nngpverify.model.layers import Dense

_ROUNDING = 1e-10
_MOMENT_INPUTS = 4


def martingale_controls(
    layers: tuple[Dense, ...], limits: Array, widths: Sequence[int], drawn: Array, whitening: Array
) -> tuple[Array, list[Array]]:
    """M's entries in standard coordinates; on one input, also each layer's M^2 less its mean.

    `limits` holds K^1 .. K^(depth+1), and `drawn` holds S^1 .. S^(depth+1) of each network.
    """
    count, _, size, _ = drawn.shape
    martingale, variance = np.zeros((count, size * (size + 1) // 2)), np.zeros((count, 1))
    squares = []
    for index, (layer, width) in enumerate(zip(layers[1:], widths, strict=True)):
        s, gain, before = layer.activation, layer.weight_var, drawn[:, index]
        assert s is not None
        if index:
            jacobian = gain * ElementwiseMap(s, limits[index], Sobol()).jacobians[0]
            martingale, variance = martingale @ jacobian.T, variance * jacobian[0, 0] ** 2
        else:
            before = before[:1]  # S^1 is not random
        if layers[index].is_gaussian:
            mean = pack(entry_values(kernel_of(s), before))
            martingale += pack(drawn[:, index + 1]) - layer.bias_var - gain * mean
            if size == 1:
                fourth = pack(entry_values(kernel_of(s.power(2)), before))
                variance += gain**2 * (fourth - mean**2) / width
        elif not index:
            martingale += pack(drawn[:, 1] - limits[1])
        spread = variance.mean()
        if (
            size == 1
            and layers[0].is_gaussian
            and spread > (_ROUNDING * limits[index + 1].item()) ** 2
        ):
            squares.append((martingale**2 - variance) / spread)
    linear = pack(whitening.T @ unpack(martingale, 1) @ whitening)
    scale = np.sqrt(np.square(linear).mean(axis=0).max(initial=0))
    return linear / scale if scale > _ROUNDING else 0 * linear, squares[::-1]


def moment_controls(draw: LayerDraw, limit: Array) -> Array:
    """For a hidden layer with non-Gaussian weights, where only z's moments have known means."""
    z = draw.preactivations[:, :_MOMENT_INPUTS]
    law, width, size = draw.layer.weights, z.shape[-1], z.shape[1]
    scale = (draw.layer.weight_var / draw.features.shape[-1]) ** 0.5
    terms = scale * draw.features[:, draw.rows][:, :size]
    kernel, deviation = draw.kernel[:, :size, :size], np.sqrt(limit.diagonal()[:size])
    unit, squares, powers = np.where(deviation > 0, deviation, 1.0), z * z, terms * terms
    fourth = 3 * kernel.diagonal(0, 1, 2) ** 2 + law.k4 * np.vecdot(powers, powers)
    columns = [
        pack((z @ z.mT / width - kernel) / np.outer(unit, unit)),
        z.mean(axis=-1) / unit,
        (np.vecdot(squares, z) / width - law.k3 * np.vecdot(powers, terms)) / unit**3,
        (np.vecdot(squares, squares) / width - fourth) / unit**4,
    ]
    return np.asarray(width**0.5 * np.hstack(columns))
