"""Where a smooth expression is zero, and what sign it has in between."""

import functools
import math
from dataclasses import dataclass

import sympy as sp

from symgeom.activation.cases import Case, NeedsValues
from symgeom.activation.isolation import isolate, root_between
from symgeom.special import Phi, Root, sigmoid, softplus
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
    return _isolated_signs(g, lo, hi)


def _factored(g: sp.Expr) -> sp.Expr | None:
    # To clear a denominator that is only a decaying exponential would gain nothing, and could overflow.
    is_fraction = any(power.exp.is_negative and power.base.has(x) for power in g.atoms(sp.Pow))
    for attempt in (sp.factor_terms, sp.together)[: 1 + is_fraction]:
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
        root = -poly.TC() / poly.LC()
        return Signs(lead, ((sp.expand(sp.cancel(root) if poly.LC().free_symbols else root), True),))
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
        return Signs(lead, tuple((root_between(poly.as_expr(), a, b), True) for a, b in brackets))
    return _isolated_signs(poly.as_expr(), lo, hi)


def _isolated_signs(g: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> Signs:
    if g.free_symbols != {x} or g.atoms(sp.core.function.AppliedUndef):
        raise NeedsValues(f"the zeros of {g} cannot be found")
    return Signs(*isolate(g, lo if lo.is_number else -sp.oo, hi if hi.is_number else sp.oo))
