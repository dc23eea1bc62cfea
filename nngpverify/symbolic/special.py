"""The normal distribution functions that closed forms are written in."""

from typing import Any

import sympy

from nngpverify.model.precision import working_digits


def density(z: sympy.Expr) -> sympy.Expr:
    return sympy.exp(-(z**2) / 2) / sympy.sqrt(2 * sympy.pi)


class Phi(sympy.Function):  # type: ignore[misc]
    """P(Z < z) for a standard normal Z."""

    is_positive = True

    @classmethod
    def eval(cls, z: sympy.Expr) -> sympy.Expr | None:
        return {sympy.S.Zero: sympy.S.Half, sympy.oo: sympy.S.One, -sympy.oo: sympy.S.Zero}.get(z)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return density(self.args[0])

    def _eval_rewrite_as_erf(self, z: sympy.Expr, **_: Any) -> sympy.Expr:
        return (1 + sympy.erf(z / sympy.sqrt(2))) / 2

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        if not self.args[0].is_number:
            return None
        return sympy.erfc(-self.args[0] / sympy.sqrt(2), evaluate=False)._eval_evalf(prec) / 2

    def _latex(self, printer: Any) -> str:
        return rf"\Phi\left({printer.doprint(self.args[0])}\right)"


class Phi2(sympy.Function):  # type: ignore[misc]
    """P(Z1 < h, Z2 < k) for standard normals of correlation r."""

    @classmethod
    def eval(cls, h: sympy.Expr, k: sympy.Expr, r: sympy.Expr) -> sympy.Expr | None:
        if r == 0:
            return Phi(h) * Phi(k)
        if h == k == 0:
            return sympy.Rational(1, 4) + sympy.asin(r) / (2 * sympy.pi)  # Sheppard's formula
        return None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        h, k, r = self.args
        if argindex == 2:
            h, k = k, h
        sine = sympy.sqrt(1 - r**2)
        conditional = (k - r * h) / sine
        return density(h) * (density(conditional) / sine if argindex == 3 else Phi(conditional))

    def _eval_evalf(self, prec: int) -> sympy.Expr | None:
        """Plackett's integral over the correlation, from -1 so that nothing cancels."""
        if not all(argument.is_number for argument in self.args):
            return None
        with working_digits(prec // 3 + 20) as mp:
            h, k, r = (mp.mpf(argument.evalf(mp.dps)) for argument in self.args)

            def log_slope(angle: Any) -> Any:
                cosine, sine = mp.cos_sin(angle / 2)
                return -((h + k) ** 2) / (8 * sine**2) - (h - k) ** 2 / (8 * cosine**2)

            ends = mp.linspace(0, mp.acos(max(-1, min(1, -r))), 33)
            area = 0
            if ends[-1]:
                peak = max(map(log_slope, ends[1:]))  # quad's tolerance is absolute
                area = mp.quad(lambda angle: mp.exp(log_slope(angle) - peak), ends) * mp.exp(peak)
            value = max(0, mp.ncdf(min(h, k)) - mp.ncdf(-max(h, k))) + area / (2 * mp.pi)
            return sympy.Float(value._mpf_, precision=prec)

    def _latex(self, printer: Any) -> str:
        return r"\Phi_2\left({}, {}; {}\right)".format(*map(printer.doprint, self.args))
