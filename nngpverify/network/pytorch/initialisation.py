"""Whether a model's parameters could have come from the assumed laws.

The i-th smallest of n draws lies at a quantile of their law that follows Beta(i, n + 1 - i). Some
forty ranks are held against that, which is exact for any law and any n. The two extremes see the
edges of a uniform law.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr

from nngpverify.model.arrays import Array, real_array
from nngpverify.model.laws import LAWS, Law
from nngpverify.model.layers import Dense
from nngpverify.network.pytorch.modules import Linear
from nngpverify.report.data import Curve, Plot, Section, Table, Verdict
from nngpverify.report.report import Report

FALSE_ALARM = 1e-6  # for one tensor. It is small because a refutation stops the user
_SHARES = ndtr(np.linspace(-4, 4, 41))
_ROUNDING = {"torch.bfloat16": 2.0**-6, "torch.float16": 2.0**-9}


@dataclass(frozen=True)
class _Tensor:
    """Parameters in the units of the settings: weights are multiplied by sqrt(fan-in)."""

    name: str
    kind: str  # "weight" or "bias"
    values: Array  # sorted
    rounding: float
    law: Law
    variance: float

    @cached_property
    def ranks(self) -> np.ndarray:
        count = len(self.values)
        return np.unique([1, *np.ceil(_SHARES * count).astype(int), count])

    def quantiles(self, law: Law, level: float) -> Any:
        """The quantile at this level of each rank's value, for unit variance."""
        shares = betaincinv(self.ranks, len(self.values) + 1 - self.ranks, level)
        return law.quantile(np.clip(shares, 1e-300, 1 - 2.0**-53))

    def fits(self, law: Law, variance: float, found: Array | None = None) -> bool:
        found = self.values[self.ranks - 1] if found is None else found
        level = FALSE_ALARM / 2 / len(self.ranks)
        low, high = (variance**0.5 * self.quantiles(law, q) for q in (level, 1 - level))
        slack = self.rounding * (np.abs(found) + variance**0.5)
        return bool(((low - slack <= found) & (found <= high + slack)).all())

    @cached_property
    def verdict(self) -> Verdict:
        """Passing counts only if typical draws with twice the variance would have failed."""
        if not self.fits(self.law, self.variance):
            return "refuted"
        doubled = (2 * self.variance) ** 0.5 * self.quantiles(self.law, 0.5)
        blind = self.variance and self.fits(self.law, self.variance, doubled)
        return "inconclusive" if blind else "verified"

    @property
    def measured(self) -> float:
        return float(self.values @ self.values / len(self.values))

    def has_shape_of(self, law: Law) -> bool:
        """A bounded law's scale shows far more sharply in its extremes than in its variance."""
        scale = np.abs(self.values).max() / (np.abs(self.quantiles(law, 0.5)).max() or 1.0)
        return self.fits(law, self.measured) or self.fits(law, scale**2)

    def complaint(self) -> str:
        laws = [name for name, law in LAWS.items() if self.has_shape_of(law)]
        fitting = f"would fit {' or '.join(laws)} at that" if laws else "fit no built-in law"
        return (
            f"{self.name} does not have {self.law} {self.plural} with {self.kind}_var = "
            f"{self.variance:.4g}. Its {self.plural} have {self.kind}_var = {self.measured:.4g}"
            + (f", and {fitting}." if self.measured else ".")
        )

    @property
    def plural(self) -> str:
        return "weights" if self.kind == "weight" else "biases"


def initialisation_report(
    linears: Sequence[Linear], layers: Sequence[Dense], assumed: str
) -> Report:
    tensors = []
    for (name, module, _), layer in zip(linears, layers, strict=True):
        for kind, scale, law, variance in (
            ("weight", module.in_features**0.5, layer.weights, layer.weight_var),
            ("bias", 1.0, layer.biases, layer.bias_var),
        ):
            if (tensor := getattr(module, kind)) is not None:
                values = np.sort(real_array(tensor.detach().cpu(), f"{name}.{kind}"), axis=None)
                rounding = _ROUNDING.get(str(tensor.dtype), 2.0**-21)
                tensors.append(_Tensor(name, kind, scale * values, rounding, law, variance))

    weights = [t for t in tensors if t.kind == "weight"]
    verdict: Verdict = "verified"
    summary = f"The parameters fit {assumed}."
    if wrong := [t for t in tensors if t.verdict == "refuted"]:
        verdict, summary = "refuted", f"The parameters do not fit {assumed}. {wrong[0].complaint()}"
    elif few := [t.name for t in weights if t.verdict == "inconclusive"]:
        verdict = "inconclusive"
        summary += (
            f" But {', '.join(few)} has too few weights to tell that from twice the variance."
        )
    words = {"verified": "fits", "refuted": "does not fit", "inconclusive": "too few to tell"}
    table = Table(
        "Each tensor's sorted values against its law. Their independence is not tested.",
        ["module", "tensor", "count", "law", "variance", "measured", "result"],
        [
            [t.name, t.kind, len(t.values), str(t.law), t.variance, t.measured, words[t.verdict]]
            for t in tensors
        ],
    )
    shown = (wrong or weights)[0]
    expected = list(shown.variance**0.5 * shown.quantiles(shown.law, 0.5))
    curves = [
        Curve("the model", expected, list(shown.values[shown.ranks - 1])),
        Curve("the assumption", expected, expected, style="dashed"),
    ]
    plot = Plot(f"Quantiles of the {shown.plural} of {shown.name}", "assumed", "found", curves)
    return Report(
        title="The initialisation of a PyTorch model",
        verdict=verdict,
        evidence="statistical",
        summary=summary,
        sections=[Section("Parameters", summary, verdict, "statistical", [table, plot])],
    )
