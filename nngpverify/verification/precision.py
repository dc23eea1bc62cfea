"""The numerical steps: closed forms and float64 code against integration of the definition."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mpmath
import numpy as np

from nngpverify.codegen.accuracy import ULP_STANDARD, condition_number, ulp_errors
from nngpverify.codegen.evaluators import precise_evaluator
from nngpverify.highprec.quadrature import integrate
from nngpverify.highprec.sampling import is_float_only
from nngpverify.kernel.kernel import Kernel
from nngpverify.limit.values import expectation_values, generated, is_exact
from nngpverify.model.activation import Activation
from nngpverify.model.errors import AccuracyError
from nngpverify.model.estimate import Estimate
from nngpverify.model.expectation import Expectation
from nngpverify.model.limits import MAX_DIGITS
from nngpverify.model.points import exact_point
from nngpverify.model.precision import working_digits
from nngpverify.report.data import Block, Curve, Plot, Section, Table, Verdict
from nngpverify.series import hermite
from nngpverify.series.integrand import integrand
from nngpverify.symbolic.edges import closed_form
from nngpverify.verification.derivation import with_partials

DIGITS = 50
TOLERANCE = 1e-12  # of the Cauchy-Schwarz scale, for all but the built-in elementary forms

# (sd1, sd2, rho). Binary fractions make each point a float, and put rho = +-1 exactly on the edge.
_POINTS = (
    (1, 1.5, -1),
    (1, 1.5, -1 + 2**-30),
    (2**-10, 2**10, -0.75),
    (2**10, 768, -0.25),
    (0.5, 2, 0),
    (96, 2**-10, 0.25),
    (1, 1.5, 0.375),
    (2**-10, 3 * 2**-10, 0.625),
    (2**10, 2**-10, 0.875),
    (1.25, 0.75, 1 - 2**-20),
    (0.5, 2, 1),
    (1, 1, 1),
)
_LARGEST_NUMERICAL_SD = 96  # series and quadrature promise their tolerance to variance 1e4

Point = tuple[float, float, float]


class _Case(NamedTuple):
    quantity: Kernel
    point: Point
    rho: float
    reference: Estimate


def precision_sections(kernel: Kernel, progress: Callable[[str, float], None]) -> list[Section]:
    """A kernel with no closed form has only the second: it is never held against itself."""
    closed = generated(kernel.expectation) is not None
    is_function = kernel.activation.function is not None
    digits = DIGITS + 2 if closed else 18
    if is_float_only(kernel.activation):
        digits = 1  # it gives all the digits that it has, however few are asked for
    quantities, points = with_partials(kernel), _points(kernel, closed)
    if is_function:  # it is known only to float64's digits
        quantities = [kernel, kernel.diff("cov")]
    cases = []
    try:
        for number, (point, rho) in enumerate(points):
            progress(f"Integrating {kernel.activation.name}", number / len(points))
            # On the boundary, only a formula's derivatives can be integrated.
            for quantity in quantities[: 1 if is_function and abs(rho) > 0.99 else None]:
                reference = integrate(quantity.expectation, exact_point(*point), digits)
                cases.append(_Case(quantity, point, rho, reference))
        sections = (
            [_closed_forms(kernel, [c for c in cases if generated(c.quantity.expectation)])]
            if closed
            else []
        )
        if not is_exact(kernel.expectation):
            cases = [case for case in cases if max(case.point) <= _LARGEST_NUMERICAL_SD**2]
        return [*sections, _float_code(kernel, cases)]
    except AccuracyError as error:
        title = f"Integration of {kernel.activation.name}"
        return [Section(title, str(error), "inconclusive", "high-precision")]


def _points(kernel: Kernel, closed: bool) -> list[tuple[Point, float]]:
    largest = math.inf if closed else _LARGEST_NUMERICAL_SD
    shrink = 1.0
    if (limit := kernel.activation.variance_limit) < math.inf:
        largest, shrink = 2, 2.0 ** math.floor(math.log2(limit) / 2 - 1.1)
    scaled = [(shrink * min(a, largest), shrink * min(b, largest), r) for a, b, r in _POINTS]
    return [((sd1 * sd1, sd2 * sd2, sd1 * sd2 * rho), rho) for sd1, sd2, rho in scaled]


def _closed_forms(kernel: Kernel, cases: list[_Case]) -> Section:
    forms = (precise_evaluator(closed_form(case.quantity.expectation)) for case in cases)
    values = [form(*case.point, digits=DIGITS + 2) for form, case in zip(forms, cases, strict=True)]
    digits = [_digits(value, case.reference) for value, case in zip(values, cases, strict=True)]
    rows = []
    for name in dict.fromkeys(case.quantity.name for case in cases):
        own = [i for i, case in enumerate(cases) if case.quantity.name == name]
        infinite = sum(abs(cases[i].reference.value) == math.inf for i in own)
        rows.append((name, int(min(digits[i] for i in own)), infinite))
    columns = ("quantity", "fewest digits that agree", "points where both are infinite")
    blocks = [Table(f"Closed forms against the integral, at {_extent(cases)}", columns, rows)]
    title = f"High precision for {kernel.activation.name}"
    worst = int(np.argmin(digits))
    data: dict[str, Any] = {"digits": min(digits), "points": len(cases) // len(rows)}
    if digits[worst] < DIGITS:
        summary = _disagreement(cases[worst], "the closed form", values[worst])
        return Section(
            title,
            summary,
            "refuted",
            "high-precision",
            blocks,
            data | {"point": cases[worst].point},
        )
    summary = f"{len(rows)} closed forms match integration of the definition to {DIGITS} digits."
    return Section(title, summary, "verified", "high-precision", blocks, data)


def _digits(value: Any, reference: Estimate) -> float:
    """Significant digits in common, up to those computed. Infinities must match in sign."""
    with working_digits(2 * DIGITS) as mp:
        value, truth, error = mp.mpf(value), mp.mpf(reference.value), mp.mpf(reference.error)
        if not (mp.isfinite(value) and mp.isfinite(truth)):
            return DIGITS + 2 if value == truth else 0
        if not value and abs(truth) < mp.mpf(10) ** -MAX_DIGITS:  # lost among its own terms
            return DIGITS + 2
        if abs(truth) <= error:  # zero, as far as integration can tell
            return DIGITS + 2 if abs(value) <= 2 * error <= mp.mpf(10) ** -DIGITS else 0
        relative = max(abs(value - truth), error) / abs(truth)
        return float(max(0, min(DIGITS + 2, -mp.log10(relative)))) if relative else DIGITS + 2


def _float_code(kernel: Kernel, cases: list[_Case]) -> Section:
    exact = is_exact(kernel.expectation)
    unit = "ULP / max(1, condition number)" if exact else "share of the Cauchy-Schwarz scale"
    bound = ULP_STANDARD if exact else TOLERANCE
    values = [case.quantity(*case.point) for case in cases]
    errors = [(_ulps if exact else _share)(v, case) for v, case in zip(values, cases, strict=True)]
    rows, curves = [], []
    for name in dict.fromkeys(case.quantity.name for case in cases):
        own = [i for i, case in enumerate(cases) if case.quantity.name == name]
        worst = max(own, key=errors.__getitem__)
        rows.append((name, float(f"{errors[worst]:.2g}"), _described(cases[worst].point)))
        if len(cases[worst].quantity.variables) < 2:
            curves.append(Curve(name, [cases[i].rho for i in own], [errors[i] for i in own]))
    curves.append(Curve("tolerance", [-1, 1], [bound, bound], style="dashed"))
    title = f"Float64 code for {kernel.activation.name}"
    blocks: list[Block] = [
        Table(
            f"Error in {unit}, at {_extent(cases)}",
            ("quantity", "worst", "at (var1, var2, cov)"),
            rows,
        ),
        Plot(title, "correlation", unit, curves, log_y=not exact),
    ]
    worst = int(np.argmax(errors))
    data: dict[str, Any] = {"worst_error": errors[worst], "tolerance": bound, "unit": unit}
    verdict: Verdict = "verified" if errors[worst] <= bound else "refuted"
    summary = f"The worst error is {errors[worst]:.2g}, in {unit}; the tolerance is {bound:g}."
    if verdict == "refuted":
        summary = f"{_disagreement(cases[worst], 'the code', values[worst])} {summary}"
        data["point"] = cases[worst].point
    return Section(title, summary, verdict, "high-precision", blocks, data)


def _truth(case: _Case) -> Any:
    return case.reference.value if abs(case.reference.value) > case.reference.error else 0


def _ulps(value: float, case: _Case) -> float:
    error = float(ulp_errors([value], [_truth(case)])[0])
    if 1 < error < math.inf:
        error /= max(1, condition_number(partial(case.quantity.evalf, digits=30), case.point))
    return error


def _share(value: float, case: _Case) -> float:
    truth = float(_truth(case))
    if value == truth or not (math.isfinite(value) and math.isfinite(truth)):
        return 0.0 if value == truth else math.inf
    expectation = case.quantity.expectation
    orders = expectation.left_order, expectation.right_order
    sizes = (_size(expectation.left, *side) for side in zip(orders, case.point, strict=False))
    scale = float(expectation.scale) * math.prod(sizes)
    scale, miss = max(scale, abs(truth), 1e-300), abs(value - truth)
    if TOLERANCE * scale < miss <= 2 * case.reference.error:
        raise AccuracyError(f"At {_described(case.point)}, integration is too coarse to decide.")
    return miss / scale


def _size(s: Activation, order: int, var: float) -> float:
    """The root mean square of a derivative of s."""

    def square(k: int) -> float:
        return float(expectation_values(Expectation(s, s, k, k), var, var, var))

    if (whole := square(order)) < math.inf:
        return math.sqrt(whole)
    # A spike has no finite size. The rest of it stands in, or else the highest derivative that has.
    rest = hermite.norms(integrand(s, order), np.sqrt([var]))[0][0]
    lower = (square(k) / var ** (order - k) for k in reversed(range(order)))
    return max(float(rest), math.sqrt(next((m for m in lower if m < math.inf), math.inf)))


def _extent(cases: list[_Case]) -> str:
    points = {case.point for case in cases}
    variances = [variance for point in points for variance in point[:2]]
    return (
        f"{len(points)} points, with variances from {min(variances):.0e} to "
        f"{max(variances):.0e} and correlations from -1 to 1"
    )


def _described(point: Point) -> str:
    return "({:.3g}, {:.3g}, {:.10g})".format(*point)


def _disagreement(case: _Case, who: str, value: Any) -> str:
    digits = 17 if isinstance(value, float) else DIGITS + 2
    return (
        f"At (var1, var2, cov) = {_described(case.point)}, {who} gives {case.quantity.name} = "
        f"{mpmath.nstr(value, digits)}, and integration gives "
        f"{mpmath.nstr(case.reference.value, digits)}."
    )
