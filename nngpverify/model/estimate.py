"""A number that carries its error."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

from nngpverify.model.errors import InputError

Kind = Literal["bound", "estimate", "standard error"]


@dataclass(frozen=True)
class Estimate:
    """`value` is a float or an mpmath number, and `kind` says what `error` promises.

    A "bound" is rigorous, an "estimate" was measured by refining the method, and a
    "standard error" is one standard deviation of sampling noise.
    """

    value: Any
    error: Any
    kind: Kind

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """`value` -+ `error`; for a standard error, the confidence interval at `level`."""
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95; got {level}.")
        radius = self.error
        if self.kind == "standard error":
            radius = radius * NormalDist().inv_cdf((1 + level) / 2)
        context = getattr(self.value, "context", None)
        if context is None:
            return self.value - radius, self.value + radius
        # Ordinary mpmath arithmetic would round the ends to the user's global precision.
        bits = max(self.value.bc, 53) + 64
        return (
            context.fsub(self.value, radius, prec=bits, rounding="f"),
            context.fadd(self.value, radius, prec=bits, rounding="c"),
        )

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        context = getattr(self.value, "context", None)
        if getattr(self.value, "ndim", 0):
            return f"{self.value} +- at most {self.error.max():.2g} ({self.kind})"
        if context is None:
            return f"{self.value:.6g} +- {self.error:.2g} ({self.kind})"
        digits = max(self.value.bc * 0.301, 1)
        if self.error and self.value and context.isfinite(self.value / self.error):
            digits = min(digits, max(context.log10(abs(self.value) / self.error), 1))
        value, error = context.nstr(self.value, int(digits) + 1), context.nstr(self.error, 2)
        return f"{value} +- {error} ({self.kind})"
