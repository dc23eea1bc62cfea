"""The fully connected network."""

from concurrent.futures import Executor
from typing import Any

from nngpverify.limit.matrix import gram_estimate, gram_matrix
from nngpverify.model.arrays import Array
from nngpverify.model.estimate import Estimate
from nngpverify.model.layers import Network, dense_layers


class MLP(Network):
    """`depth` hidden layers, with Var W = weight_var / fan-in and Var b = bias_var.

    Each setting is one value, or a list: `depth` activations, and `depth + 1` of the others.

    >>> MLP(depth=1, activation="relu", weight_var=2.0).nngp([[0, 0], [1, 1]]).tolist()
    [[0.0, 0.0], [0.0, 2.0]]
    """

    def __init__(
        self,
        *,
        depth: int,
        activation: Any,
        weight_var: Any = 1.0,
        bias_var: Any = 0.0,
        weights: Any = "gaussian",
        biases: Any = "gaussian",
    ) -> None:
        super().__init__(dense_layers(depth, activation, weight_var, bias_var, weights, biases))

    def nngp(
        self,
        x: Any,
        x2: Any = None,
        *,
        diagonal: bool = False,
        out: Any = None,
        executor: Executor | None = None,
    ) -> Array:
        """The covariance of the output at infinite width, between rows of `x` and of `x2`.

        `diagonal=True` gives only K(x_a, x_a). `out` is an array to fill, or a .npy path to
        stream into. `executor` computes blocks of the matrix elsewhere, with the same result.
        """
        return gram_matrix(self.layers, x, x2, only_diagonal=diagonal, out=out, executor=executor)

    def nngp_estimate(self, x: Any, x2: Any = None) -> Estimate:
        """`nngp` and its error, as an Estimate of arrays.

        The error matters with a non-Gaussian first layer, whose kernel is integrated numerically.
        """
        return gram_estimate(self.layers, x, x2)

    def ntk(
        self,
        x: Any,
        x2: Any = None,
        *,
        diagonal: bool = False,
        out: Any = None,
        executor: Executor | None = None,
    ) -> Array:
        """The neural tangent kernel, in the NTK parameterisation. The options are `nngp`'s."""
        return gram_matrix(
            self.layers, x, x2, ntk=True, only_diagonal=diagonal, out=out, executor=executor
        )

    def nngp_expr(self) -> Any:
        """K between two inputs as a SymPy expression of the first layer's var1, var2 and cov."""
        from nngpverify.limit.expressions import depth_recursion

        return depth_recursion(self.layers, ntk=False)

    def ntk_expr(self) -> Any:
        """The NTK as a SymPy expression, in the symbols of `nngp_expr`."""
        from nngpverify.limit.expressions import depth_recursion

        return depth_recursion(self.layers, ntk=True)

    def source(self, target: str = "numpy") -> str:
        """Standalone code that defines `gram(x, x2=None)`, the NNGP Gram matrix."""
        from nngpverify.codegen.network import network_source

        return network_source(self.layers, target)

    def settings(self) -> dict[str, Any]:
        """The arguments that rebuild this network, with a list only where layers differ."""
        columns: dict[str, list[Any]] = {
            "activation": [activation.name for activation in self.activations],
            "weight_var": [layer.weight_var for layer in self.layers],
            "bias_var": [layer.bias_var for layer in self.layers],
            "weights": [str(layer.weights) for layer in self.layers],
        }
        if not all(layer.biases.is_gaussian for layer in self.layers):
            columns["biases"] = [str(layer.biases) for layer in self.layers]
        single = {
            name: values[0] if len(set(values)) == 1 else values for name, values in columns.items()
        }
        return {"depth": self.depth, **single}

    def __repr__(self) -> str:
        return f"MLP({', '.join(f'{name}={value!r}' for name, value in self.settings().items())})"
