"""How fast a function grows, as the rate L in exp(L·x²): a Gaussian mean exists only while 2·L·q < 1."""

import math
from functools import lru_cache

import sympy as sp

from symgeom.activation.cases import Case, NeedsValues
from symgeom.activation.distribution import Distribution
from symgeom.activation.limits import bounded_effort
from symgeom.errors import UndefinedError
from symgeom.special import Phi, elementary, sigmoid, softplus
from symgeom.symbols import x

_EXPONENTIAL = (sp.exp, sp.cosh, sp.sinh)
_BOUNDED = (sp.tanh, sp.sin, sp.cos, sp.erf, sp.atan, sp.asin, sp.acos, sp.sech, sigmoid, Phi)


def rates(f: Distribution, case: Case) -> tuple[sp.Expr, sp.Expr]:
    """At −∞ and at +∞. A rate that is certainly not positive is given as 0."""
    left, right = (_outer_rate(piece, side, case) for piece, side in ((f.pieces[0], -1), (f.pieces[-1], 1)))
    return left, right


def _outer_rate(piece: sp.Expr, side: int, case: Case) -> sp.Expr:
    suspects = [node for node in piece.atoms(*_EXPONENTIAL) if _degree(node.args[0]) >= 2]
    divisors = [p for p in piece.atoms(sp.Pow) if p.exp.is_negative and p.base.has(Phi, sigmoid, softplus, sp.sech)]
    if not (suspects or divisors):
        return sp.S.Zero
    rate = _rate(piece, side, case)
    divisible = {symbol: sp.Dummy(nonzero=True) for symbol in rate.free_symbols}  # SymPy doubts that 1/s² ≥ 0.
    return sp.S.Zero if sp.factor(rate).xreplace(divisible).is_extended_nonpositive else rate


def _degree(expr: sp.Expr) -> float:
    """An upper bound on the power of x with which expr grows."""
    if not expr.has(x) or isinstance(expr, _BOUNDED):
        return 0
    if expr == x:
        return 1
    degrees = [_degree(argument) for argument in expr.args]
    if isinstance(expr, _EXPONENTIAL):
        return math.inf if degrees[0] else 0
    if expr.is_Pow:
        if expr.exp.is_negative:
            return 0 if expr.base.is_polynomial(x) else math.inf
        return degrees[0] * float(expr.exp) if expr.exp.is_number else math.inf
    return sum(degrees) if expr.is_Mul else max(degrees)


def _rate(expr: sp.Expr, side: int, case: Case) -> sp.Expr:
    if not expr.has(x):
        return sp.S.Zero
    if expr.is_Add:
        return sp.Max(*(_rate(term, side, case) for term in expr.args))
    if expr.is_Mul:
        constant, rest = expr.as_independent(x, as_Add=False)
        rate = sp.Add(*(_rate(factor, side, case) for factor in sp.Mul.make_args(rest)))
        if rate is sp.nan:
            rate = _over_square(sp.log(rest**2) / 2, side, case)
        return -sp.oo if not rate.is_extended_nonpositive and case.sign(constant) == 0 else rate
    if expr.is_Pow:
        return _rate(expr.base, side, case) * expr.exp
    z = expr.args[0] if expr.args else x
    if isinstance(expr, (sp.cosh, sp.sinh, sp.sech)):
        return abs(_over_square(z, side, case)) * (-1 if isinstance(expr, sp.sech) else 1)
    if isinstance(expr, sp.exp):
        return _over_square(z, side, case)
    if isinstance(expr, (sigmoid, softplus)):
        fall = sp.Min(0, _over_square(z, side, case))
        return sp.Max(0, _rate(z, side, case)) if fall == 0 and isinstance(expr, softplus) else fall
    if isinstance(expr, Phi):
        return -(sp.Min(0, _over_square(side * x * z, side, case)) ** 2) / 2
    return sp.S.Zero


def _over_square(z: sp.Expr, side: int, case: Case) -> sp.Expr:
    """The limit of z/x²."""
    if _degree(z) < 2:
        return sp.S.Zero
    if (poly := z.as_poly(x)) is not None:
        signs = (case.sign(poly.nth(n)) * side**n for n in range(poly.degree(), 2, -1))
        return next((sign * sp.oo for sign in signs if sign), sp.factor(poly.nth(2)))
    return far_limit(z / x**2, side)


@lru_cache(maxsize=256)
def far_limit(expr: sp.Expr, side: int) -> sp.Expr:
    try:
        value = bounded_effort("the growth of the activation", lambda: sp.limit(elementary(expr), x, side * sp.oo))
    except (NotImplementedError, sp.PoleError, TypeError, ValueError):
        value = sp.nan
    if isinstance(value, sp.AccumBounds) or value.has(sp.Limit, sp.nan, sp.zoo, sp.sign):
        if expr.free_symbols != {x}:
            raise NeedsValues("the growth of the activation cannot be found")
        raise UndefinedError("the growth of the activation cannot be found, so its means may not exist")
    return value
