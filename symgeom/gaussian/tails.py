"""E[f(u)] at large variance, from the powers in f's tails and the moments of what is left (Mellin's method)."""

import sympy as sp

from symgeom.activation import taylor
from symgeom.activation.cases import Case
from symgeom.activation.distribution import Distribution
from symgeom.activation.forms import MIRRORED
from symgeom.activation.roots import compare
from symgeom.activation.taylor import t
from symgeom.gaussian import terms
from symgeom.gaussian.expectation import Expectation
from symgeom.special import Phi, elementary, sigmoid
from symgeom.symbols import u, x

# F(z) with its limit at +∞ split off, so that subtracting the tail cancels on paper and not in the numbers.
_LIMIT_FIRST = {
    sp.tanh: lambda z: 1 - 2 * sigmoid(-2 * z),
    sp.erf: lambda z: 1 - 2 * Phi(-sp.sqrt(2) * z),
    **MIRRORED,
}


def half_moment(power: sp.Expr, q: sp.Expr) -> sp.Expr:
    """E[u^power; u > 0], continued to negative powers."""
    return (2 * q) ** (power / 2) * sp.gamma((power + 1) / 2) / (2 * sp.sqrt(sp.pi))


def at_large_variance(f: Distribution, case: Case, q: sp.Symbol, order: int) -> sp.Expr:
    """Right up to the power q^−order."""
    if len(f.pieces) == 1:  # The mean of a pure wave falls faster than every power.
        family, rest = terms.split(f, 0)
        if waves := {shape: p for shape, p in family.items() if shape.oscillates and shape.exponent[2] == 0}:
            for shape in waves:
                case.sign(shape.exponent[1].coeff(sp.I))  # A frequency of 0 is a case of its own.
            f = Distribution(
                (), (rest.pieces[0] + terms.as_expr({s: p for s, p in family.items() if s not in waves}),), f.deltas
            )
    spikes = Expectation.of((Distribution((), (sp.S.Zero,), f.deltas),), (q,))
    return spikes + sp.Add(*(_half_line(f, side, case, q, order) for side in (-1, 1)))


def _half_line(f: Distribution, side: int, case: Case, q: sp.Symbol, order: int) -> sp.Expr:
    ends = [(side * lo, side * hi)[::side] for lo, hi, _ in f.spans()]
    spans = [
        (lo if compare(lo, sp.S.Zero, case) > 0 else sp.S.Zero, hi, piece.xreplace({x: side * u}))
        for (lo, hi), piece in list(zip(ends, f.pieces, strict=True))[::side]
        if compare(hi, sp.S.Zero, case) > 0
    ]
    *inner, (start, _, last) = spans
    tail = {-power: value for power, value in taylor.powers(last.xreplace({u: 1 / t}), 2 * order + 1).items()}
    if start == 0 and any(power < 0 for power in tail):
        inner, start = [(start, sp.S.One, last)], sp.S.One
    total = sp.Add(*(value * half_moment(p, q) for p, value in tail.items() if not (p < 0 and p.is_odd)))
    for k in range(order):
        growing = {p: value for p, value in tail.items() if p + 2 * k >= -1}
        remainder = sp.expand(
            _limits_first(last) - sp.Add(*(value * u**p for p, value in growing.items())), power_exp=False
        )
        moment = sp.Add(
            *(_integral(u ** (2 * k) * piece, lo, hi) for lo, hi, piece in [*inner, (start, sp.oo, remainder)])
        )
        for p, value in growing.items():
            n = p + 2 * k + 1
            moment += value * (
                (sp.log(2) + sp.log(q) + sp.digamma(k + 1)) / 2 - sp.log(start) if n == 0 else -(start**n) / n
            )
        total += (-1 / (2 * q)) ** k / sp.factorial(k) * moment / sp.sqrt(2 * sp.pi * q)
    return total


def _limits_first(expr: sp.Expr) -> sp.Expr:
    def split(call: sp.Expr) -> sp.Expr:
        found = taylor.powers(call.args[0].xreplace({u: 1 / t}), 0)
        return _LIMIT_FIRST[call.func](call.args[0]) if found and found[min(found)].is_positive else call

    return expr.replace(lambda node: node.func in _LIMIT_FIRST, split)


def _integral(integrand: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
    """Exact for the kinds on which SymPy is quick and sure; else it stays an integral, which `evalf` can do."""
    y = sp.Dummy(positive=True)
    if integrand.free_symbols <= {u}:
        calls = integrand.atoms(sp.Function)
        is_exponential = all(call.func == sp.exp and not call.args[0].diff(u).has(u) for call in calls)
        if is_exponential and integrand.xreplace(dict.fromkeys(calls, y)).is_polynomial(u):
            return sp.integrate(sp.expand(integrand), (u, lo, hi))
        rational = sp.together(integrand) if not calls else elementary(integrand).rewrite(sp.exp).subs(u, sp.log(y)) / y
        variable, limits = (y, (sp.exp(lo), sp.exp(hi))) if calls else (u, (lo, hi))
        if rational.is_rational_function(variable) and not rational.atoms(sp.Function, sp.NumberSymbol):
            factors = sp.factor_list(sp.denom(sp.cancel(rational)))[1]
            if all(sp.degree(factor, variable) <= 2 for factor, _ in factors):
                return sp.integrate(sp.cancel(rational), (variable, *limits))
    return sp.Integral(elementary(sp.factor_terms(integrand)), (u, lo, hi))
