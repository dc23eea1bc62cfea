"""An activation that is a Python function, as a function of float64 arrays."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from nngpverify.model.arrays import Array
from nngpverify.model.errors import InputError, quoted


def vectorised(function: Callable[..., Any], name: str) -> Callable[[Any], Array]:
    """A user's function on arrays, whether it takes arrays, tensors or one number at a time."""
    ways = [function]
    if torch := sys.modules.get("torch"):
        ways.append(lambda points: function(torch.from_numpy(points)).detach().numpy())
    apply = next(filter(_takes_arrays, ways), np.vectorize(function, otypes=[np.float64]))

    def evaluate(points: Any) -> Array:
        points = np.array(points, dtype=np.float64)  # a copy: the function may work in place
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(apply(points.ravel()), dtype=np.float64)
        except Exception as error:
            raise InputError(
                f"The activation {name} raised {quoted(error, 120)}. It must map every real "
                "number, or a NumPy array of them, to real numbers."
            ) from error
        return values.reshape(points.shape)

    return evaluate


def _takes_arrays(function: Callable[..., Any]) -> bool:
    try:
        return bool(np.asarray(function(np.array([-0.7, 0.3, 1.1]))).shape == (3,))
    except Exception:  # any failure here only means that it wants something else
        return False
