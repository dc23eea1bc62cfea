"""What a wrong claim is instead. A hypothesis is tried at every probe before it is stated."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np
import sympy

from nngpverify.highprec.quadrature import integrate
from nngpverify.kernel.kernel import Kernel
from nngpverify.model.activation import as_activation
from nngpverify.model.arrays import Array
from nngpverify.model.catalogue import CATALOGUE
from nngpverify.model.errors import InputError
from nngpverify.model.points import NAMES, exact_point
from nngpverify.model.symbols import x
from nngpverify.verification.claims.phrases import recognised, short
from nngpverify.verification.claims.proof import proves
from nngpverify.verification.claims.question import Question, Sample

_PROBES = 12
_LEAST_PROBES = 5  # well over the number of constants that any hypothesis fits
_LEAKY = [f"leaky_relu(x, {slope})" for slope in (0.1, 0.2, 0.25, 0.3)]  # libraries' defaults
_NEARLY_ONE = 0.01  # a factor this close to 1 is a rounded constant


@dataclass(frozen=True)
class Suspect:
    """A claim as a float function, at one setting of the parameters."""

    question: Question
    parameters: tuple[sympy.Expr, ...]
    function: Callable[[Array, Array, Array], Array]
    tolerance: float
    samples: list[Sample]
    formula: sympy.Expr | None = None

    @cached_property
    def probes(self) -> Array:
        """The most generic of the samples, as rows var1, var2 and cov."""
        own = [s[:3] for s in reversed(self.samples) if s.parameters == self.parameters]
        points = np.array(own, dtype=float)
        with np.errstate(all="ignore"):
            rho = np.abs(points[:, 2]) / np.sqrt(points[:, 0]) / np.sqrt(points[:, 1])
            reach = np.abs(np.log2(points[:, :2])).max(axis=1)
        ordinary = (rho > 0.1) & (rho < 0.9)
        ordinary &= reach <= reach[ordinary].min(initial=math.inf) + 3
        return np.ascontiguousarray(points[ordinary][:_PROBES].T)

    @cached_property
    def claimed(self) -> Array:
        return self.function(*self.probes)

    @cached_property
    def expected(self) -> Array:
        return self.truth(*self.probes)

    @property
    def has_probes(self) -> bool:
        return len(self.probes[0]) >= _LEAST_PROBES

    @property
    def is_right_at_probes(self) -> bool:
        return self.has_probes and self.same(self.claimed, self.expected)

    @property
    def kernel(self) -> Kernel:
        return self.question.bound(self.parameters) or self.question.kernel

    def truth(self, *points: Array) -> Array:
        return self.question.truth(self.parameters, *points)

    def same(self, first: Array, second: Array) -> bool:
        size = np.abs(second).max()
        return bool(size < math.inf and np.all(np.abs(first - second) <= self.tolerance * size))

    def factor(self, other: Array, count: int | None = None) -> float | None:
        """The c other than 0 for which the claim is c times `other`, if there is one."""
        claimed = self.claimed[:count]
        ratio = float(claimed @ other / (other @ other))
        return ratio if ratio and self.same(claimed, ratio * other) else None

    def times(self, factor: float) -> str:
        if abs(factor - 1) <= self.tolerance:
            return ""
        return f"{recognised(factor, self.tolerance) or short(factor, 6)} times "


def what_it_is(suspect: Suspect) -> list[str]:
    """The first account that fits, for a claim that is wrong at ordinary points."""
    if not suspect.has_probes:
        return []
    accounts = (_multiple, _other_arguments, _relatives, _scaled_input, _power_law, _affine)
    with np.errstate(all="ignore"), suppress(InputError):
        if suspect.is_right_at_probes or not (suspect.claimed.any() and suspect.expected.any()):
            return []
        for account in accounts:
            with suppress(ValueError):  # a kernel does not exist there, or a fit breaks down
                if found := list(account(suspect)):
                    return found
    return []


def _multiple(suspect: Suspect) -> Iterator[str]:
    factor, question = suspect.factor(suspect.expected), suspect.question
    if factor is None or abs(factor - 1) < _NEARLY_ONE:
        return
    exact, exactly = recognised(factor, suspect.tolerance), ""
    if exact is not None and suspect.formula is not None:
        multiple = replace(question, scale=question.scale * exact)
        exactly = "exactly " if proves(multiple, suspect.formula) else ""
    scale = question.scale * (exact or sympy.Float(factor, 6))
    yield (
        f"It is {exactly}{suspect.times(factor)}{question.name}. If that factor is your "
        f"convention, state it: scale='{scale}'."
    )


def _other_arguments(suspect: Suspect) -> Iterator[str]:
    """The claim would be right if it were handed something else."""
    var1, var2, cov = suspect.probes
    given = dict(zip(NAMES, suspect.probes, strict=True))
    given |= {"sqrt(var1)": var1**0.5, "sqrt(var2)": var2**0.5, "var1^2": var1**2}
    given |= {"var2^2": var2**2, "rho": cov / np.sqrt(var1 * var2)}
    given["theta"] = np.arccos(given["rho"])
    forms = [(v, f"sqrt({v})", f"{v}^2") for v in NAMES[:2]]
    tries = [*permutations(NAMES), *product(*forms, ("cov", "rho", "theta"))]
    for names in dict.fromkeys(tries):
        arguments = np.array([given[name] for name in names])
        first = suspect.function(*arguments[:, :1])[0]  # one point rules most of them out
        if not abs(first - suspect.expected[0]) <= 1e-3 * np.abs(suspect.expected).max():
            continue
        if not suspect.same(suspect.function(*arguments), suspect.expected):
            continue
        listed = f"({', '.join(names)})"
        if set(names) == set(NAMES):
            yield f"It matches with the arguments in the order {listed}, not (var1, var2, cov)."
        elif "^2" in listed:
            yield (
                "It has a standard deviation where a variance belongs: it matches when it is "
                f"given {listed}."
            )
        elif "sqrt" in listed:
            yield (
                "It takes a variance for a standard deviation: it matches when it is given "
                f"{listed}."
            )
        else:
            yield f"It takes cov for {names[2]}: it matches when it is given {listed}."
        return


def _relatives(suspect: Suspect) -> Iterator[str]:
    """A claim may be both: the step's kernel is a derivative of ReLU's."""
    if np.isfinite(suspect.claimed).all() and suspect.factor(suspect.expected) is None:
        nearly = np.abs(suspect.claimed - suspect.expected) < 1e-3 * np.abs(suspect.expected)
        if not nearly.all():
            yield from _best(suspect, _derivatives(suspect))
            yield from _best(suspect, _catalogue(suspect))


def _best(suspect: Suspect, candidates: Iterator[tuple[str, Array]]) -> Iterator[str]:
    """One that needs no factor, or else the first that fits with one."""
    fits = []
    for name, values in candidates:
        if (factor := suspect.factor(float(suspect.question.scale) * values)) is not None:
            fits.append(f"It is {suspect.times(factor * float(suspect.question.scale))}{name}.")
            if not suspect.times(factor):
                yield fits[-1]
                return
    yield from fits[:1]


def _derivatives(suspect: Suspect) -> Iterator[tuple[str, Array]]:
    base = Kernel(suspect.kernel.activation)
    var1, var2, cov = suspect.probes
    yield "the kernel T itself", base(var1, var2, cov)
    slope = base.diff("cov")(var1, var2, cov)
    yield "dT/dcov", slope
    yield "dT/drho, which is sqrt(var1*var2) dT/dcov", np.sqrt(var1 * var2) * slope
    yield "dT/dtheta", -np.sqrt(var1 * var2 - cov**2) * slope
    partials = []
    for name, variance in (("var1", var1), ("var2", var2)):
        partials.append(base.diff(name)(var1, var2, cov))
        yield f"dT/d{name}", partials[-1]
        yield f"dT/d{name} at fixed rho", partials[-1] + cov / (2 * variance) * slope
        yield f"the derivative of T in sqrt({name})", 2 * np.sqrt(variance) * partials[-1]
    yield "dT/dvar1 + dT/dvar2", partials[0] + partials[1]
    curvature = base.diff("cov", "cov")(var1, var2, cov)
    yield "d2T/dcov dcov", curvature
    yield "d2T/drho drho", var1 * var2 * curvature


def _catalogue(suspect: Suspect) -> Iterator[tuple[str, Array]]:
    """Two cheap integrals decide whether an activation's kernel is worth deriving."""
    for name in (*CATALOGUE, *_LEAKY):
        other = Kernel(as_activation(name), suspect.kernel.variables)
        with suppress(InputError):
            points = (exact_point(*column) for column in suspect.probes.T[:2])
            two = np.array([float(integrate(other.expectation, p, 5)) for p in points])
            if abs(two[0] * suspect.claimed[1] / (two[1] * suspect.claimed[0]) - 1) < 1e-3:
                what = other.name if other.variables else "the kernel"
                yield f"{what} of {name}", other(*suspect.probes)


def _scaled_input(suspect: Suspect) -> Iterator[str]:
    """c T(a^2 var1, a^2 var2, a^2 cov) is a multiple of the kernel of s(a x)."""
    from scipy.optimize import least_squares

    if not np.isfinite(suspect.claimed).all() or suspect.factor(suspect.expected) is not None:
        return

    def misfit(log_square: Any) -> Array:
        values = suspect.truth(*np.exp(log_square) * suspect.probes)
        gaps = values * (values @ suspect.claimed) / (values @ values) - suspect.claimed
        return np.where(np.isnan(gaps), 1.0, gaps / np.abs(suspect.claimed).max())

    room = math.log(suspect.kernel.activation.variance_limit / suspect.probes[:2].max()) - 1e-3
    scan = np.arange(min(room, 5.0), -7, -0.6)
    start = min(scan, key=lambda value: float(np.sum(misfit(value) ** 2)))
    bounds = (start - 1, min(start + 1, room + 1e-4))
    fit = least_squares(misfit, start, bounds=bounds, xtol=1e-14, gtol=None, max_nfev=20)
    square = math.exp(fit.x[0])
    factor = suspect.factor(suspect.truth(*square * suspect.probes))
    if factor is None or abs(square - 1) < _NEARLY_ONE:
        return
    gain = recognised(math.sqrt(square), 10 * suspect.tolerance)
    if gain is None:
        argument = f"{short(math.sqrt(square), 6)}*x"
    else:  # SymPy would print x/sqrt(2) as sqrt(2)*x/2
        argument = f"x/{1 / gain}" if (gain**-2).is_Integer else str(gain * x)
    name = suspect.kernel.activation.name
    scaled = f"{name}({argument})" if name.isidentifier() else f"s({argument}), for s(x) = {name}"
    order = len(suspect.kernel.variables)
    factor *= float(suspect.question.scale) / square**order
    what = suspect.kernel.name if order else "the kernel"
    yield f"It is {suspect.times(factor)}{what} of {scaled}: the input is scaled."


def _power_law(suspect: Suspect) -> Iterator[str]:
    var1, var2, _ = suspect.probes
    powers = [sympy.Rational(n, 4) for n in (0, 2, -2, 1, -1, 4, -4, 6, -6, 8, -8)]
    if np.ptp(var1) == 0 or np.ptp(var2) == 0 or suspect.factor(suspect.expected) is not None:
        return
    for a, b in [*zip(powers, powers, strict=True), *product(powers, powers)]:
        if factor := suspect.factor(suspect.expected * var1 ** float(a) * var2 ** float(b)):
            extra = sympy.Symbol("var1") ** a * sympy.Symbol("var2") ** b
            yield (
                f"It is {suspect.times(factor)}{suspect.question.name} times {extra}. Look for a "
                "standard deviation where a variance belongs, or the reverse."
            )
            return


def _affine(suspect: Suspect) -> Iterator[str]:
    if not np.isfinite([suspect.claimed, suspect.expected]).all():
        return
    basis = np.stack([suspect.expected, np.ones_like(suspect.expected)], axis=1)
    slope, offset = np.linalg.lstsq(basis, suspect.claimed)[0]
    is_visible = abs(offset) > 1e3 * suspect.tolerance * np.abs(suspect.claimed).max()
    if is_visible and suspect.same(basis @ [slope, offset], suspect.claimed) and abs(slope) > 1e-6:
        yield (
            f"It is {suspect.times(slope)}{suspect.question.name} plus {short(offset)}, as if it "
            "held a bias variance or a jitter."
        )
