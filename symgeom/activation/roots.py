"""Where a smooth expression is zero, and what sign it has in between."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from symgeom import mpfunctions
from symgeom.activation.cases import Case, NeedsValues, number_sign
from symgeom.activation.limits import MAX_KINKS, past_limit
from symgeom.errors import ReadingError
from symgeom.special import Phi, Root, numeric, sigmoid, softplus
from symgeom.symbols import x

# Increasing functions: their range and their inverse.
_INCREASING = {
    sp.exp: (0, sp.oo, sp.log),
    sp.log: (-sp.oo, sp.oo, sp.exp),
    sp.tanh: (-1, 1, sp.atanh),
    sp.sinh: (-sp.oo, sp.oo, sp.asinh),
    sp.asinh: (-sp.oo, sp.oo, sp.sinh),
    sp.atan: (-sp.pi / 2, sp.pi / 2, sp.tan),
    sp.erf: (-1, 1, lambda level: level if level == 0 else None),
    Phi: (0, 1, lambda level: sp.S.Zero if level == sp.S.Half else None),
    sigmoid: (0, 1, lambda level: sp.log(level / (1 - level))),
    softplus: (0, sp.oo, lambda level: sp.log(sp.exp(level) - 1)),
}
_DIGITS = 60


class EndlessZeros(ReadingError):
    """More zeros than the size limit allows, as a periodic function has."""


@dataclass(frozen=True)
class Signs:
    """`last` is the sign to the right of every zero; each zero comes with whether the sign flips there."""

    last: int
    zeros: tuple[tuple[sp.Expr, bool], ...] = ()

    def __mul__(self, other: "Signs") -> "Signs":
        return Signs(self.last * other.last, self.zeros + other.zeros)


def compare(a: sp.Expr, b: sp.Expr, case: Case) -> int:
    if a == b:
        return 0
    if a.is_infinite or b.is_infinite:
        return 1 if a == sp.oo or b == -sp.oo else -1
    if all(isinstance(end, Root | sp.Rational) for end in (a, b)) and not math.isclose(a, b):
        return 1 if float(a) > float(b) else -1
    return case.sign(a - b)


def sign_spans(g: sp.Expr, lo: sp.Expr, hi: sp.Expr, case: Case) -> list[tuple[sp.Expr, sp.Expr, int]]:
    """(lo, hi) cut at the zeros of g, with the sign of g on each part."""
    signs = _signs(g, lo, hi, case)
    if signs.last == 0:
        return [(lo, hi, 0)]
    order = functools.cmp_to_key(functools.partial(compare, case=case))
    zeros = [zero for zero in signs.zeros if compare(zero[0], lo, case) > 0]
    spans, sign = [], signs.last
    for zero, flips in sorted(zeros, key=lambda zero: order(zero[0]), reverse=True):
        if compare(zero, hi, case) < 0:
            spans.append((zero, hi, sign))
            hi = zero
        sign = -sign if flips else sign
    return [(lo, hi, sign), *reversed(spans)]


def _signs(g: sp.Expr, lo: sp.Expr, hi: sp.Expr, case: Case) -> Signs:
    if not g.has(x):
        return Signs(case.sign(g))
    if g.is_positive:
        return Signs(1)
    if g.is_Mul:
        return math.prod((_signs(factor, lo, hi, case) for factor in g.args), start=Signs(1))
    if g.is_Pow and not g.exp.has(x):
        base = _signs(g.base, lo, hi, case)
        return base if g.exp.is_odd else Signs(abs(base.last), tuple((zero, False) for zero, _ in base.zeros))
    if (poly := g.as_poly(x)) is not None:
        return _polynomial_signs(poly, lo, hi, case)
    if (simpler := _inverted(g) or _factored(g)) is not None:
        return _signs(simpler, lo, hi, case)
    return _scanned_signs(g, lo, hi)


def _factored(g: sp.Expr) -> sp.Expr | None:
    for attempt in (sp.factor_terms, sp.together):
        factored = attempt(g)
        if factored.is_Mul and not factored.as_coeff_Mul()[1].is_Add:
            return factored
    return None


def _inverted(g: sp.Expr) -> sp.Expr | None:
    """For A·F(h) + B with F increasing, a simpler expression of the same sign."""
    constant, term = g.as_independent(x, as_Add=True)
    scale, function = term.as_independent(x, as_Add=False)
    level = sp.cancel(-constant / scale)
    if function.func not in _INCREASING or not level.is_number:
        return None
    low, high, inverse = _INCREASING[function.func]
    if level <= low or level >= high:
        return scale if level <= low else -scale
    return None if inverse(level) is None else scale * (function.args[0] - inverse(level))


def _polynomial_signs(poly: sp.Poly, lo: sp.Expr, hi: sp.Expr, case: Case) -> Signs:
    lead = case.sign(poly.LC())
    if poly.degree() <= 0:
        return Signs(lead)
    if lead == 0:
        return _polynomial_signs(sp.Poly(poly.all_coeffs()[1:], x), lo, hi, case)
    if poly.degree() == 1:
        return Signs(lead, ((sp.expand(-poly.TC() / poly.LC()), True),))
    if not (factored := sp.factor(poly.as_expr())).as_independent(x, as_Add=False)[1].is_Add:
        return _signs(factored, lo, hi, case)
    if poly.degree() == 2:
        a, b, c = poly.all_coeffs()
        if case.sign(b**2 - 4 * a * c) < 0:
            return Signs(lead)
        return Signs(
            lead, tuple((sp.expand((side * sp.sqrt(b**2 - 4 * a * c) - b) / (2 * a)), True) for side in (-1, 1))
        )
    if poly.domain.is_Numerical:  # Irreducible, so every root is simple.
        brackets = [bracket for bracket, _ in poly.intervals(eps=sp.Rational(1, 10**12))]
        return Signs(lead, tuple((Root(_function(poly.as_expr()), a, b), True) for a, b in brackets))
    return _scanned_signs(poly.as_expr(), lo, hi)


def _function(g: sp.Expr) -> sp.Lambda:
    t = sp.Symbol("t", real=True)
    return sp.Lambda(t, g.xreplace({x: t}))


def _scanned_signs(g: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> Signs:
    if g.free_symbols != {x} or g.atoms(sp.core.function.AppliedUndef):
        raise NeedsValues(f"the zeros of {g} cannot be found")
    return _scan(g, lo if lo.is_number else -sp.oo, hi if hi.is_number else sp.oo)


@functools.lru_cache(maxsize=256)
def _scan(g: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> Signs:
    """Sample g and g′: the turning points reveal close pairs of zeros, and zeros that only touch."""
    mp = mpfunctions.context(_DIGITS)
    slope, low, high = g.diff(x), float(lo), float(hi)
    points = [point for point in _sample_points(g, mp) if low < point < high]
    points += [mp.mpf(low + (high - low) * k / 16) for k in range(1, 16) if math.isfinite(high - low)]
    turns = _crossings(slope, _sampled(slope, points, mp), mp)
    value = numeric(g, (x,), mp)
    turn_points = [mp.convert(turn.evalf(_DIGITS)) for turn in turns]
    touches = [
        turn
        for turn, point in zip(turns, turn_points, strict=True)
        if abs(value(point)) <= 1e-30 * abs(value(point + 1e-3)) and number_sign(g.subs(x, turn)) == 0
    ]
    samples = _sampled(g, points + turn_points, mp)
    zeros = [(zero, True) for zero in _crossings(g, samples, mp)] + [(zero, False) for zero in touches]
    return Signs(samples[-1][1] if samples else 0, tuple(zeros))


def _sample_points(g: sp.Expr, mp: Any) -> list[Any]:
    """Graded toward the origin and toward the zero of every polynomial inside g."""
    centres = {0.0}
    for node in g.atoms(sp.Function, sp.Pow):
        if node.args[0].has(x) and (poly := node.args[0].as_poly(x)) is not None:
            for p in (poly, poly.diff()):
                centres.update(float(root.real) for root in np.roots([float(k) for k in p.all_coeffs()]))
    offsets = [10 ** (k / 3) for k in range(-24, -3)] + [0.1 * 1.09**k for k in range(70)]
    offsets += [40 * 1.5**k for k in range(30)]
    return [mp.mpf(centre) + side * offset for centre in centres for offset in offsets for side in (-1, 1)]


def _sampled(g: sp.Expr, points: list[Any], mp: Any) -> list[tuple[Any, int]]:
    """The sign at each point where it is more than rounding noise."""
    terms = [numeric(term, (x,), mp) for term in sp.Add.make_args(g)]
    samples = []
    for point in sorted(set(points)):
        try:
            values = [term(point) for term in terms]
        except (ZeroDivisionError, OverflowError):
            continue
        total = mp.fsum(values)
        if mp.im(total) == 0 and abs(total) > mp.fsum(values, absolute=True) * mp.eps * 1e10:
            samples.append((point, int(mp.sign(mp.re(total)))))
    return samples


def _crossings(g: sp.Expr, samples: list[tuple[Any, int]], mp: Any) -> list[sp.Expr]:
    brackets = [(a, b) for (a, before), (b, after) in itertools.pairwise(samples) if before != after]
    waves = [node for node in g.atoms(sp.sin, sp.cos, sp.tan) if node.has(x)]
    phases = [numeric(wave.args[0], (x,), mp) for wave in waves]
    is_endless = any(abs(end) > 40 or abs(phase(end)) > 1e6 for phase in phases for pair in brackets for end in pair)
    if len(brackets) > MAX_KINKS or is_endless:
        raise EndlessZeros(str(past_limit(f"there may be at most {MAX_KINKS} kinks, and a periodic one never ends")))
    roots = [Root(_function(g), *(sp.Rational(float(end)) for end in bracket)) for bracket in brackets]
    return [_named_root(g, root) for root in roots]


def _named_root(g: sp.Expr, root: Root) -> sp.Expr:
    """A plain fraction, or such a multiple of π, where that is the root."""
    _, lo, hi = root.args
    if lo < 0 < hi and g.subs(x, 0) in (0, sp.nan):
        return sp.S.Zero
    value = root.evalf(12)
    for unit in (sp.S.One, sp.pi):
        guess = sp.Rational(float(value / unit)).limit_denominator(1000) * unit
        if lo <= guess <= hi and g.subs(x, guess) == 0:
            return guess
    return root
