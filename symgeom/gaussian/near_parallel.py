"""E[f(u)·g(v)] at equal variances, in powers of t = √(1 − c).

By Price's theorem each derivative in c is the mean of the next derivatives of f and g. Whole powers of 1 − c come from
their smooth parts at c = 1. The deltas that kinks leave add half powers, which depend only on what lies near each.
"""

from collections import defaultdict
from functools import lru_cache

import sympy as sp
from sympy.polys.ring_series import rs_exp, rs_mul, rs_nth_root, rs_series_inversion, rs_trunc
from sympy.polys.rings import PolyElement

from symgeom.activation import taylor
from symgeom.activation.cases import Case
from symgeom.activation.distribution import Delta, Distribution, is_regular_at
from symgeom.activation.roots import compare
from symgeom.gaussian.expectation import Expectation
from symgeom.gaussian.integrands import combined, piece_beside
from symgeom.gaussian.tails import half_moment
from symgeom.symbols import x

Series = dict[int, sp.Expr]
# Near a place a, u = a + t·w and v = a + t·y; p is 1/q.
_RING, _t, _w, _y, _a, _p = sp.ring("t w y a p", sp.QQ)


def near_parallel(f: Distribution, g: Distribution, q: sp.Expr, case: Case, length: int) -> Series:
    """The coefficients of the powers of t below `length`, in one-point means."""
    total: Series = defaultdict(lambda: sp.S.Zero)
    for own, other in ((f, g), (g, f)):
        for delta in own.deltas:
            for power, value in _at_delta(delta, other, q, case, length).items():
                total[power] += value
    if length > 0:
        _check_analytic(f, g, case)
        total[0] += Expectation.of((combined(sp.Mul, (f, g), case),), (q,))
        for power, value in near_parallel(f.regular().diff(), g.regular().diff(), q, case, length - 2).items():
            total[power + 2] -= 2 * q * value / (power + 2)
    return {power: value for power, value in total.items() if power < length}


def _check_analytic(f: Distribution, g: Distribution, case: Case) -> None:
    """A root at a breakpoint would bring other powers, and logarithms."""
    for h in (f, g):
        for place, side in ((place, side) for place in h.breaks for side in (-1, 1)):
            if not is_regular_at(piece := piece_beside(h, place, side, case), place):
                _taylor(piece, place, side, taylor_terms=8)


def _taylor(piece: sp.Expr, place: sp.Expr, side: int, taylor_terms: int) -> Series:
    found = taylor.powers(piece.xreplace({x: place + side * taylor.t}), taylor_terms)
    if not all(power.is_Integer and power >= 0 for power in found):
        raise taylor.NoSeries
    return {int(power): value for power, value in found.items()}


def _at_delta(delta: Delta, other: Distribution, q: sp.Expr, case: Case, length: int) -> Series:
    """The mean of a delta in u times the other function of v. Two deltas count half, since each meets the other."""
    place, m = delta.place, delta.order
    partners = [d for d in other.deltas if not compare(d.place, place, case)]
    terms = length + m + max((d.order + 1 for d in partners), default=0)
    total: Series = defaultdict(lambda: sp.S.Zero)
    if terms <= 0:
        return total
    sides = {side: _taylor(piece_beside(other, place, side, case), place, side, max(length + m, 0)) for side in (-1, 1)}
    for (k, _, j, i, n), number in _density(m, 0, terms, place == 0).terms():
        for side, coefficients in sides.items():
            for power, value in coefficients.items():
                moment = side**j * half_moment(sp.Integer(j + power), 2 * q) * 2 * sp.sqrt(sp.pi * q)
                total[k + power - m] += sp.QQ.to_sympy(number) * place**i / q**n * value * moment
    for d in partners:
        for (k, _, j, i, n), number in _density(m, d.order, terms, place == 0).terms():
            total[k - m - d.order - 1] += 0 if j else sp.QQ.to_sympy(number) * place**i / q**n * d.weight / 2
    height = delta.weight * sp.exp(-(place**2) / (2 * q)) / (2 * sp.sqrt(2) * sp.pi * q)
    return {power: height * sp.factor(value) for power, value in total.items() if power < length}


@lru_cache(maxsize=256)
def _density(m: int, n: int, terms: int, is_at_zero: bool) -> PolyElement:
    """(−∂_w)^m (−∂_y)^n of the density at w = 0, without its factor exp(−a²/2q − y²/4q)/(2√2·π·q·t)."""
    a, narrowing = _RING.zero if is_at_zero else _a, rs_series_inversion(1 - _t**2 / 2, _t, terms)
    exponent = -rs_mul((_w - _y) ** 2 + 2 * (a + _t * _w) * (a + _t * _y), narrowing, _t, terms) * _p / 4
    rest = exponent.compose(_w, 0) + (_y**2 + 2 * a**2) * _p / 4
    factor = _RING.one
    for variable in [_w] * m + [_y] * n:
        factor = -factor.diff(variable) - rs_mul(factor, exponent.diff(variable), _t, terms)
    height = rs_mul(rs_exp(rest, _t, terms) if rest else _RING.one, rs_nth_root(narrowing, 2, _t, terms), _t, terms)
    return rs_trunc(rs_mul(factor.compose(_w, 0), height, _t, terms), _t, terms)
