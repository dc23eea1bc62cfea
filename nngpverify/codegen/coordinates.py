"""The quantities that stable forms are written in, each known to full relative accuracy."""

from dataclasses import dataclass

from sympy import Rational

from nngpverify.codegen.graph import Node, call, lift, variable, where

_LARGE = 16  # below this sd, high is 1 and costs no rounding


@dataclass(frozen=True)
class Row:
    """One variance, and sd = low / high, with low <= 16 and high <= 1."""

    var: Node
    index: int

    @property
    def sd(self) -> Node:
        return call("sqrt", self.var).named(f"sd{self.index}")

    def power(self, kind: str, exponent: int) -> Node:
        """A power of "sd", "low" or "high". Even powers take no square root."""
        number = self.index
        if kind == "sd":
            square, root = self.var, self.sd
        elif kind == "low":
            square = call("minimum", self.var, _LARGE**2).named(f"low{number}_squared")
            root = call("minimum", self.sd, _LARGE).named(f"low{number}")
        else:
            why = "Dividing through by a large variance keeps products in range." * (number == 1)
            square = lift(_LARGE**2) / call("maximum", self.var, _LARGE**2)
            square = square.named(f"high{number}_squared", why)
            root = call("sqrt", square).named(f"high{number}")
        return square ** (exponent // 2) * root ** (exponent % 2)


@dataclass(frozen=True)
class Coordinates:
    rows: tuple[Row, Row]
    scale: Node  # sd1 sd2
    cov: Node
    rho: Node
    negative: Node  # rho < 0
    gap: Node  # 1 - |rho|
    rho_squared: Node

    @property
    def sine_squared(self) -> Node:
        return (self.gap * (lift(2) - self.gap)).named("sine_squared")

    @property
    def sine(self) -> Node:
        return call("sqrt", self.sine_squared).named("sine")

    @property
    def legs(self) -> tuple[Node, Node]:
        """The sine and the cosine of theta, times any one positive number."""
        return self.sine, self.rho

    def by_side(self, negative: Node, positive: Node) -> Node:
        return where(self.negative, negative, positive)

    def distance(self, end: int) -> Node:
        """|rho - end|, for end = +-1."""
        far = lift(1) - self.rho * end
        return self.by_side(*((far, self.gap) if end > 0 else (self.gap, far)))


@dataclass(frozen=True)
class Ordinary(Coordinates):
    """For code that gives way to the general form at any overflow, underflow or 0/0."""

    determinant: Node  # var1 var2 - cov^2

    @property
    def sine_squared(self) -> Node:
        return (self.determinant / (self.rows[0].var * self.rows[1].var)).named("sine_squared")

    @property
    def legs(self) -> tuple[Node, Node]:
        return call("sqrt", self.determinant), self.cov

    def by_side(self, negative: Node, positive: Node) -> Node:
        """Exact arithmetic, because NumPy's `where` is slow on a mask without a pattern."""
        if negative is positive:
            return positive
        if negative == -positive:
            return call("copysign", 1, self.cov).named("side") * positive
        half = lift(Rational(1, 2))
        is_positive = (call("copysign", half, self.cov) + half).named("upper")
        return is_positive * positive + (lift(1) - is_positive) * negative


def _rows(mask_zero: bool) -> tuple[Row, Row]:
    def row(index: int) -> Row:
        var = variable(f"var{index}")
        if mask_zero:
            why = "Zero variance is filled in at the end."
            var = where(is_zero(index), 1, var).named(f"safe_var{index}", why if index == 1 else "")
        return Row(var, index)

    return row(1), row(2)


def is_zero(index: int) -> Node:
    return call("==", variable(f"var{index}"), 0)


def from_covariance(mask_zero: bool) -> Coordinates:
    """For a function of (var1, var2, cov)."""
    rows = _rows(mask_zero)
    given = variable("cov")
    scale = (rows[0].sd * rows[1].sd).named("scale", "var1*var2 would overflow long before this.")
    cov = call("within", given, scale).named("inside", "Rounding past |rho| = 1 counts as 1.")
    rho = (cov / (scale if mask_zero else where(call("==", scale, 0), 1, scale))).named("rho")
    gap = call("correlation_gap", rows[0].var, rows[1].var, given).named("gap")
    complement = lift(1) - gap * (lift(2) - gap)  # of the squared sine, so the two add up to 1
    square = where(call("<", gap, Rational(1, 3)), complement, rho * rho).named("rho_squared")
    return Coordinates(rows, scale, cov, rho, call("<", given, 0), gap, square)


def ordinary() -> Ordinary:
    var1, var2, cov = map(variable, ("var1", "var2", "cov"))
    scale = call("sqrt", var1 * var2).named("scale")
    determinant = call("determinant", var1, var2, cov).named("area_squared")
    gap = (determinant / (var1 * var2 + scale * call("abs", cov))).named("gap")
    square = (cov * cov / (var1 * var2)).named("rho_squared")
    rho = (cov / scale).named("rho")
    return Ordinary(_rows(False), scale, cov, rho, call("<", cov, 0), gap, square, determinant)


def from_gap(mask_zero: bool) -> Coordinates:
    """For a Gram matrix, which carries rho as side (1 - gap), with side = +-1."""
    rows = _rows(mask_zero)
    side, gap = variable("side"), variable("gap")
    scale = (rows[0].sd * rows[1].sd).named("scale")
    rho = (side * (lift(1) - gap)).named("rho")
    return Coordinates(rows, scale, rho * scale, rho, call("<", side, 0), gap, rho * rho)


def on_diagonal(mask_zero: bool) -> Coordinates:
    """For var1 = var2 = cov."""
    rows = _rows(mask_zero)
    return Coordinates(rows, rows[0].var, rows[0].var, lift(1), lift(0), lift(0), lift(1))
