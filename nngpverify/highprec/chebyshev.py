"""Polynomial interpolation at Chebyshev points."""

from collections.abc import Callable
from functools import lru_cache

from flint import arb, arb_mat, arb_poly, ctx, fmpq, fmpz_poly

from nngpverify.highprec.balls import spend


def chebyshev_series(f: Callable[[arb], arb], centre: arb, half: arb, degree: int) -> list[arb]:
    """The coefficients of T_k(t) in the interpolant of f(centre + half t)."""
    spend(3 * degree)
    nodes, transform = _transform(degree + 1, ctx.prec)
    return list((transform * arb_mat([[f(centre + half * t)] for t in nodes])).entries())


def monomial_form(series: list[arb]) -> arb_poly:
    """The centres of a Chebyshev series, in powers of t."""
    with ctx.workprec(ctx.prec + 2 * len(series)):  # cancellation costs 1.3 bits a degree
        return sum((_chebyshev(k) * c.mid() for k, c in enumerate(series)), arb_poly())


@lru_cache(maxsize=4096)
def _chebyshev(degree: int) -> arb_poly:
    with ctx.workprec(2 * degree + 64):
        return arb_poly(fmpz_poly.chebyshev_t(degree))


@lru_cache(maxsize=16)
def _transform(count: int, precision: int) -> tuple[list[arb], arb_mat]:
    cosines = [arb.cos_pi_fmpq(fmpq(j, 2 * count)) for j in range(4 * count)]
    scaled = [2 * cosine / count for cosine in cosines]
    rows = [[scaled[k * (2 * j + 1) % (4 * count)] for j in range(count)] for k in range(1, count)]
    return cosines[1 : 2 * count : 2], arb_mat([[1 / arb(count)] * count, *rows])
