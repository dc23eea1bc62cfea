"""Prove that an expression in var1, var2 and cov is identically zero."""

from collections.abc import Mapping
from functools import reduce

import sympy

from nngpverify.model.symbols import cov, var1, var2
from nngpverify.symbolic.domain import Substitution, unit_interval
from nngpverify.symbolic.forms import Collector, Form, add, multiply, scale
from nngpverify.symbolic.rational import OutOfReach
from nngpverify.symbolic.special import Phi

_INVERSE_TRIGONOMETRIC = (sympy.asin, sympy.acos, sympy.atan, sympy.atan2)
_CONTINUOUS = {
    *("Add", "Mul", "Pi", "Exp1", "Abs", "Max", "Min", "exp", "sin", "cos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "erf", "erfc", "Phi"),
}


def proves_zero(
    expr: sympy.Expr,
    variances: Mapping[sympy.Symbol, sympy.Expr] | None = None,
    correlation_sign: int = 0,
) -> bool:
    """True if `expr` is 0 for var1, var2 > 0 and |rho| < 1, wherever it is real and finite.

    False means only that no proof was found. `variances` fixes var1 or var2, as a number or in
    terms of the other, and `correlation_sign` restricts the claim to rho > 0 or rho < 0.
    """
    return Interior(variances, correlation_sign).is_zero(expr)


class Interior:
    """The inside of the domain, swept by positive symbols. False always means "not proved".

    With t = tan(theta/2), both rho and sin(theta) are rational.
    """

    def __init__(
        self, variances: Mapping[sympy.Symbol, sympy.Expr] | None = None, correlation_sign: int = 0
    ) -> None:
        t = unit_interval() ** correlation_sign if correlation_sign else sympy.Dummy(positive=True)
        sd1, sd2 = sympy.Dummy("sd1", positive=True), sympy.Dummy("sd2", positive=True)
        self.steps = (
            {cov: sympy.sqrt(var1 * var2) * (1 - t**2) / (1 + t**2)},
            variances or {},
            {var1: sd1**2, var2: sd2**2},
        )
        rho = cov / sympy.sqrt(var1 * var2)
        self.back = {
            t: sympy.sqrt((1 - rho) / (1 + rho)),
            sd1: sympy.sqrt(var1),
            sd2: sympy.sqrt(var2),
        }
        self.prover = Prover(half_angle=t)

    def swept(self, expr: sympy.Basic) -> sympy.Basic:
        return reduce(lambda partial, step: partial.xreplace(step), self.steps, expr)

    def is_zero(self, expr: sympy.Expr) -> bool:
        return self.prover.is_zero(self.swept(expr))

    def remainder(self, expr: sympy.Expr) -> sympy.Expr:
        """`expr` without the terms that cancel. It needs the whole inside, with nothing fixed."""
        try:
            return self.prover.expression(self.prover.form(self.swept(expr))).xreplace(self.back)
        except OutOfReach:
            return expr

    def excludes(self, condition: sympy.Basic) -> bool:
        """Whether `condition` fails everywhere."""
        try:
            return self.prover.decided(self.swept(condition)) is sympy.false
        except OutOfReach:
            return False

    def is_continuous(self, expr: sympy.Expr) -> bool:
        """Whether every part of `expr` is real, finite and continuous everywhere."""
        try:
            return self._is_continuous(expr)
        except OutOfReach:
            return False

    def _is_continuous(self, node: sympy.Basic) -> bool:
        def form(expr: sympy.Expr) -> Form:
            return self.prover.form(self.swept(expr))

        def sign(expr: sympy.Expr) -> int:
            return self.prover.form_sign(form(expr))

        def is_nonnegative(expr: sympy.Expr) -> bool:
            return sign(expr) > 0 or not form(expr) or bool(expr.is_nonnegative)

        if isinstance(node, sympy.Piecewise):
            for formula, condition in node.args:
                sides = (side for test in condition.atoms(sympy.Rel) for side in test.args)
                if not all(map(self._is_continuous, sides)):
                    return False
                if (outcome := self.prover.decided(self.swept(condition))) is not sympy.false:
                    return outcome is sympy.true and self._is_continuous(formula)
            return False
        if not all(map(self._is_continuous, node.args)):
            return False
        match type(node).__name__, node.args:
            case "Pow", (base, exponent) if exponent.is_Integer:
                return bool(exponent > 0 or sign(base))
            case "Pow", (base, exponent):
                return is_nonnegative(base) if exponent.is_positive else sign(base) > 0
            case ("asin" | "acos", (z,)) | ("Phi2", (_, _, z)):
                return is_nonnegative(1 - z**2)
            case "atanh", (z,):
                return sign(1 - z**2) > 0
            case "acosh", (z,):
                return is_nonnegative(z - 1)
            case "log", (z,):
                return sign(z) > 0
            case "tan", (z,):
                return bool(sign(sympy.cos(z)))
            case "sign", (z,):
                return bool(sign(z))
            case "atan2", (y, z):
                return bool(sign(y) or sign(z) > 0 or (sign(z) and not form(y)))
            case name, _:
                return bool(node.is_Symbol or node.is_Rational or name in _CONTINUOUS)
        return False


class Prover(Collector):
    """A collector that also knows the identities among the functions in kernels."""

    def __init__(self, domain: Substitution | None = None, half_angle: sympy.Expr = None) -> None:
        super().__init__(domain)
        self.angles: list[tuple[Form, Form]] = []  # each z met so far, with the form of atan(z)
        if half_angle is not None:
            whole = self.arctangent(self.form((1 - half_angle**2) / (2 * half_angle)))
            half = multiply(add(self.form(sympy.pi / 2), scale(whole, -1)), self.form(sympy.S.Half))
            self.angles.append((self.form(half_angle), half))

    def is_zero(self, expr: sympy.Expr) -> bool:
        try:
            return not self.form(expr)
        except OutOfReach:
            return False

    def derivative(self, form: Form, symbol: sympy.Symbol) -> Form:
        """SymPy differentiates the functions, and FLINT their long coefficients."""
        parts = [{monomial: value.derivative(symbol) for monomial, value in form.items()}]
        for monomial, value in form.items():
            parts.append(scale(self.form(self.term(monomial, self.field.one).diff(symbol)), value))
        return add(*parts)

    def function(self, call: sympy.Expr) -> Form:
        z = call.args[0]
        match call:
            case sympy.asin():
                return self.arctangent(self.form(z / sympy.sqrt(1 - z**2)))
            case sympy.acos():
                return self.form(sympy.pi / 2 - sympy.asin(z))
            case sympy.atan():
                return self.arctangent(self.form(z))
            case sympy.atan2() if self.sign_of(call.args[1]) > 0:
                return self.form(sympy.atan(z / call.args[1]))
            case sympy.atan2() if sign := self.sign_of(z):
                return self.form(sign * sympy.pi / 2 - sympy.atan(call.args[1] / z))
            case sympy.tan():
                return self.form(sympy.Mul(sympy.sin(z), 1 / sympy.cos(z)))
            case sympy.sin() | sympy.cos() if isinstance(2 * z, sympy.acos):  # z is in [0, pi/2]
                side = 1 if isinstance(call, sympy.cos) else -1
                return self.form(sympy.sqrt((1 + side * (2 * z).args[0]) / 2))
            case sympy.sin() | sympy.cos() if z.has(*_INVERSE_TRIGONOMETRIC):
                if (expanded := sympy.expand_trig(call.func(sympy.expand(z)))) != call:
                    return self.form(expanded)
            case sympy.sin() | sympy.cos() if phase := _phase(z):
                same, turned = call.func(z - phase), call.func(z - phase + sympy.pi / 2)
                return self.form(same * sympy.cos(phase) + turned * sympy.sin(phase))
            case sympy.sin() | sympy.cos() | sympy.sinh() | sympy.cosh():
                return self.form(call.rewrite(sympy.exp, deep=False))
            case sympy.erf() | sympy.erfc():
                erf = 2 * Phi(sympy.sqrt(2) * z) - 1
                return self.form(erf if isinstance(call, sympy.erf) else 1 - erf)
            case Phi() if self.leads_negative(self.form(z)):
                return self.form(1 - Phi(-z))
            case sympy.Abs() | sympy.sign() if sign := self.sign_of(z):
                return self.form(sign * z if isinstance(call, sympy.Abs) else sympy.Integer(sign))
        return super().function(call)

    def _form(self, expr: sympy.Expr) -> Form:
        if isinstance(expr, sympy.Max | sympy.Min):
            wanted = 1 if isinstance(expr, sympy.Max) else -1
            for best in expr.args:
                if all(self.sign_of(best - other) == wanted for other in set(expr.args) - {best}):
                    return self.form(best)
        if isinstance(expr, sympy.Piecewise):
            for formula, condition in expr.args:
                if (outcome := self.decided(condition)) is sympy.true:
                    return self.form(formula)
                if outcome is not sympy.false:
                    break
        return super()._form(expr)

    def decided(self, condition: sympy.Basic) -> sympy.Basic:
        """`condition`, without the comparisons whose outcome is the same everywhere."""
        gaps = {test: self.form(test.lhs - test.rhs) for test in condition.atoms(sympy.Rel)}
        signs = {test: self.form_sign(gap) for test, gap in gaps.items()}
        known = {test: test.func(sign, 0) for test, sign in signs.items() if sign or not gaps[test]}
        return condition.xreplace(known)

    def arctangent(self, z: Form) -> Form:
        """atan(z), through an angle already met if it is that of +-z or +-1/z."""
        if not z:
            return {}
        for tangent, angle in self.angles:
            for sign in (1, -1):
                if scale(z, sign) == tangent:
                    return scale(angle, sign)
                if scale(multiply(z, tangent), sign) == self.one and (side := self.form_sign(z)):
                    return add(self.form(side * sympy.pi / 2), scale(angle, -sign))
        value = sympy.atan(self.expression(z))
        angle = self.opaque(value) if value.has(sympy.atan) else self.form(value)
        self.angles.append((z, angle))
        return angle

    def sign_of(self, expr: sympy.Expr) -> int:
        return self.form_sign(self.form(expr))

    def form_sign(self, form: Form) -> int:
        """The strict sign that all terms share, or 0."""
        signs = {
            self.sign(coefficient)
            if monomial[1:] == (frozenset(), 1)
            and all(self.sign(r) > 0 for r in monomial.radicands)
            else 0
            for monomial, coefficient in form.items()
        }
        return signs.pop() if len(signs) == 1 else 0

    def leads_negative(self, form: Form) -> bool:
        """True for exactly one of z and -z."""
        if not form:
            return False
        first = min(form, key=lambda monomial: str(self.term(monomial, self.field.one)))
        return bool(form[first].numerator.leading_coefficient() < 0)


def _phase(angle: sympy.Expr) -> sympy.Expr:
    """The multiple of pi/12 in a sum, whose sine and cosine are square roots; otherwise 0."""
    terms = angle.args if angle.is_Add else ()
    return sympy.Add(*(term for term in terms if (12 * term / sympy.pi).is_Integer))
