"""The random network that a PyTorch model was drawn from, and its limit."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from nngpverify.limit.degeneracy import outside_trevisan
from nngpverify.model.arrays import Array, input_rows, real_array
from nngpverify.model.errors import InputError
from nngpverify.model.layers import per_layer
from nngpverify.network.mlp import MLP
from nngpverify.network.pytorch.distance import Distance, distance_report
from nngpverify.network.pytorch.initialisation import initialisation_report
from nngpverify.network.pytorch.modules import linear_modules
from nngpverify.report.report import Report

_DEFAULT = (
    "PyTorch's default initialisation (uniform, with weight_var = 1/3 and bias_var = 1/(3 fan-in))"
)


@dataclass(frozen=True, repr=False)
class TorchModel:
    """`initialisation` says what was assumed, and `check` tests that on the model's parameters.

    If the test refutes it, all that would rest on it raises InputError, unless `trust` is set.
    """

    features: int
    widths: tuple[int, ...]
    n_out: int
    initialisation: str
    check: Report
    trust: bool
    _finite: MLP
    _limit: MLP

    @property
    def finite(self) -> MLP:
        """The laws and variances at the model's own widths, for `simulate`."""
        return self._unless_refuted(self._finite)

    @property
    def limit(self) -> MLP:
        """The same as the hidden layers widen: biases that shrink with the fan-in are gone."""
        return self._unless_refuted(self._limit)

    @property
    def outside_trevisan(self) -> str | None:
        """Why Trevisan's bounds on the distance do not apply, or None if they do."""
        return outside_trevisan(self._finite.layers)

    def nngp(self, x: Any, x2: Any = None) -> Array:
        """The limit's covariance."""
        return self.limit.nngp(self._rows(x, "x"), None if x2 is None else self._rows(x2, "x2"))

    def distance(
        self,
        x: Any,
        *,
        tolerance: float = 0.05,
        draws: int | None = None,
        seed: int = 0,
        executor: Executor | None = None,
    ) -> Distance:
        """Simulate the network at its real widths, and measure its distance from the limit.

        The report is verified if W_2 is within `tolerance` of the limit's standard deviation.
        """
        rows = self._rows(x, "x")
        return distance_report(
            self.finite, self.limit, self.widths, rows, tolerance, draws, seed, executor
        )

    def _rows(self, x: Any, name: str) -> Array:
        array = real_array(x, name)
        rows = input_rows(
            array.reshape(len(array), -1) if array.ndim > 2 and array.size else array, name
        )
        if rows.shape[1] != self.features:
            raise InputError(
                f"The model takes {self.features} features, and {name} has {rows.shape[1]}."
            )
        return rows

    def _unless_refuted(self, net: MLP) -> MLP:
        if self.check.verdict == "refuted" and not self.trust:
            raise InputError(
                f"{self.check.summary} Tell from_torch the weights=, weight_var=, biases= and "
                "bias_var= that were used. For a trained model, pass trust=True to describe it as "
                "it was before training."
            )
        return net

    def __repr__(self) -> str:
        sizes = " -> ".join(map(str, (self.features, *self.widths, self.n_out)))
        return f"<TorchModel {sizes}; initialisation {self.check.verdict}>"

    def __str__(self) -> str:
        theory = "Trevisan's theorems apply."
        if self.outside_trevisan:
            theory = f"Outside Trevisan's theorems: {self.outside_trevisan}."
        return (
            f"{self.features} features, hidden widths {list(self.widths)}, {self.n_out} outputs\n"
            f"Assumed: {self.initialisation}\n"
            f"Check:   {self.check.verdict}. {self.check.summary}\n"
            f"Limit:   {self._limit!r}\n"
            f"Theory:  {theory}"
        )


def from_torch(
    model: Any,
    *,
    weights: Any = "uniform",
    weight_var: Any = 1 / 3,
    biases: Any = "uniform",
    bias_var: Any = None,
    trust: bool = False,
) -> TorchModel:
    """Read a torch.nn.Sequential of Linear and activation modules. The model is left as it is.

    The settings are `MLP`'s, with one value or one for each Linear. They default to PyTorch's own
    initialisation, where a `bias_var` of None means 1/(3 fan-in).
    """
    linears = linear_modules(model)
    fan_ins = [linear.module.in_features for linear in linears]
    given = per_layer("bias_var", bias_var, len(linears))
    given = [0.0 if m.bias is None else v for (_, m, _), v in zip(linears, given, strict=True)]
    real = [1 / (3 * n) if v is None else v for n, v in zip(fan_ins, given, strict=True)]
    kept = [real[0], *(0.0 if v is None else v for v in given[1:])]
    activations = ["identity" if name == "x" else name for _, _, name in linears[1:]]
    shared = {"activation": activations, "weight_var": weight_var, "weights": weights}
    finite = MLP(depth=len(activations), bias_var=real, biases=biases, **shared)
    laws = [layer.biases if v else "gaussian" for layer, v in zip(finite.layers, kept, strict=True)]
    limit = MLP(depth=len(activations), bias_var=kept, biases=laws, **shared)

    stated = finite.settings()
    usual = {"weights": "uniform", "weight_var": 1 / 3, "biases": "uniform"}
    assumed = _DEFAULT
    if bias_var is not None or any(stated.get(name) != value for name, value in usual.items()):
        names = [name for name in (*usual, "bias_var") if name != "biases" or any(real)]
        values = (f"{name}={stated.get(name, 'gaussian')!r}" for name in names)
        assumed = f"the stated initialisation ({', '.join(values)})"
    check = initialisation_report(linears, finite.layers, assumed)
    n_out = linears[-1].module.out_features
    return TorchModel(fan_ins[0], tuple(fan_ins[1:]), n_out, assumed, check, trust, finite, limit)
