"""E[f(u)] at large variance, from the powers in f's tails and the moments of what is left (Mellin's method)."""

from functools import cache

import sympy as sp

from symgeom.activation import taylor
from symgeom.activation.cases import Case
from symgeom.activation.distribution import Delta, Distribution
from symgeom.activation.forms import MIRRORED
from symgeom.activation.roots import compare
from symgeom.activation.taylor import t
from symgeom.gaussian import terms
from symgeom.gaussian.decimals import for_decimals, has_decimals
from symgeom.gaussian.expectation import Expectation
from symgeom.special import ConstantIntegral, Phi, elementary, sigmoid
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
    return spikes + sp.Add(*(_Half(f, side, case, 2 * order + 1).mean(q, order) for side in (-1, 1)))


def from_afar(f: Distribution, case: Case, count: int) -> Distribution:
    """f as a wide Gaussian sees it: the powers in its tails, and deltas at 0 with `count` moments of what is left."""
    left, right = (_Half(f, side, case, count + 2) for side in (-1, 1))
    if any(power < 0 for half in (left, right) for power in half.tail):
        raise taylor.NoSeries
    moments = [(left.moment(n) + (-1) ** n * right.moment(n)) / sp.factorial(n) for n in range(count)]
    deltas = [Delta(sp.S.Zero, n, moment) for n, moment in enumerate(moments) if moment != 0]
    pieces = (sp.Add(*(k * (half.side * x) ** power for power, k in half.tail.items())) for half in (left, right))
    return Distribution((sp.S.Zero,), tuple(pieces), (*f.deltas, *deltas))


def degree_in_tails(f: Distribution) -> int:
    ends = (f.pieces[0].xreplace({x: -1 / t}), f.pieces[-1].xreplace({x: 1 / t}))
    return int(sp.ceiling(max((-power for end in ends for power in taylor.powers(end, 1)), default=-1)))


class _Half:
    """f(side·u) for u > 0, and the powers of u in its tail that are above −`depth`."""

    def __init__(self, f: Distribution, side: int, case: Case, depth: int) -> None:
        ends = [(side * lo, side * hi)[::side] for lo, hi, _ in f.spans()]
        *self._inner, (self._start, _, self._last) = [
            (lo if compare(lo, sp.S.Zero, case) > 0 else sp.S.Zero, hi, piece.xreplace({x: side * u}))
            for (lo, hi), piece in list(zip(ends, f.pieces, strict=True))[::side]
            if compare(hi, sp.S.Zero, case) > 0
        ]
        self.side = side
        self.tail = {-power: value for power, value in taylor.powers(self._last.xreplace({u: 1 / t}), depth).items()}
        if self._start == 0 and any(power < 0 for power in self.tail):
            self._inner, self._start = [(sp.S.Zero, sp.S.One, self._last)], sp.S.One

    def moment(self, n: int, logarithm: sp.Expr = sp.nan) -> sp.Expr:
        """The finite part of its integral against uⁿ, in which 1/u from 1 to ∞ counts as `logarithm`."""
        growing, start = {p: value for p, value in self.tail.items() if p + n >= -1}, self._start
        remainder = _limits_first(self._last) - sp.Add(*(value * u**p for p, value in growing.items()))
        remainder = sp.expand(remainder, power_exp=False) if self.tail else self._last
        spans = [*self._inner, (start, sp.oo, remainder)]
        return sp.Add(
            *(_integral(u**n * piece, lo, hi) for lo, hi, piece in spans),
            *(
                value * (logarithm - sp.log(start) if p + n == -1 else -(start ** (p + n + 1)) / (p + n + 1))
                for p, value in growing.items()
            ),
        )

    def mean(self, q: sp.Expr, order: int) -> sp.Expr:
        total = sp.Add(*(value * half_moment(p, q) for p, value in self.tail.items() if not (p < 0 and p.is_odd)))
        for k in range(order):
            moment = self.moment(2 * k, (sp.log(2) + sp.log(q) + sp.digamma(k + 1)) / 2)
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
    if (lo, hi) == (0, sp.oo) and (value := _logistic(integrand)) is not None:
        return value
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
                return sp.integrate(sp.cancel(rational), (variable, *limits), meijerg=False)
    integrand = sp.factor_terms(integrand)
    kind = ConstantIntegral if sp.Tuple(integrand, lo, hi).free_symbols <= {u} else sp.Integral
    return kind(elementary(for_decimals(integrand) if has_decimals(integrand) else integrand), (u, lo, hi))


def in_tanh(expr: sp.Expr) -> sp.Expr:
    """sech² as 1 − tanh², so that a function and its derivatives are polynomials in one thing."""
    squares = [power for power in expr.atoms(sp.Pow) if power.base.func == sp.sech and power.exp.is_even]
    return expr.xreplace({power: (1 - sp.tanh(*power.base.args) ** 2) ** (power.exp / 2) for power in squares})


def _logistic(integrand: sp.Expr) -> sp.Expr | None:
    """From 0 to ∞, if it is a polynomial in u and one sigmoid that falls, as tanh and sech² are."""
    integrand = in_tanh(integrand)
    calls = [call for call in integrand.atoms(sp.Function) if call.has(u)]
    if not all(call.func in (sp.tanh, sigmoid) and (call.args[0] / u).is_number for call in calls):
        return None
    integrand, s = _limits_first(integrand), sp.Dummy()
    falling = [call for call in integrand.atoms(sigmoid) if call.has(u)]
    if len(falling) != 1 or (polynomial := integrand.xreplace({falling[0]: s}).as_poly(u, s)) is None:
        return None
    rate, terms = -falling[0].args[0] / u, polynomial.terms()
    if not rate.is_positive or not all(n for (_, n), _ in terms):
        return None
    return sp.expand(sp.Add(*(value * _logistic_moment(k, n) / rate ** (k + 1) for (k, n), value in terms)))


@cache
def _logistic_moment(k: int, n: int) -> sp.Expr:
    """Of uᵏ·sⁿ, with s = sigmoid(−u). By parts, since the derivative of sⁿ is n·(sⁿ⁺¹ − sⁿ)."""
    if n == 1:
        return sp.factorial(k) * sp.dirichlet_eta(k + 1).rewrite(sp.zeta)
    lower = k * _logistic_moment(k - 1, n - 1) if k else sp.S.Half ** (n - 1)
    return _logistic_moment(k, n - 1) - lower / (n - 1)
