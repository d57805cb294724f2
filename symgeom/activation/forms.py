"""One tidy, numerically stable form for each smooth expression, and for its derivative."""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom.mpfunctions import context
from symgeom.special import Phi, numeric, sigmoid, softplus
from symgeom.symbols import x

Rules = dict[type, Callable[[sp.Expr], sp.Expr]]
# 1 + F(z) and 1 − F(z), written so that the tail keeps its digits.
_ONE_PLUS: Rules = {sp.erf: lambda z: 2 * Phi(sp.sqrt(2) * z), sp.tanh: lambda z: 2 * sigmoid(2 * z)}
_ONE_MINUS: Rules = {
    sp.erf: lambda z: 2 * Phi(-sp.sqrt(2) * z),
    sp.tanh: lambda z: 2 * sigmoid(-2 * z),
    sigmoid: lambda z: sigmoid(-z),
    Phi: lambda z: Phi(-z),
}
# F(z), written with F(−z).
MIRRORED: Rules = {
    sigmoid: lambda z: 1 - sigmoid(-z),
    Phi: lambda z: 1 - Phi(-z),
    softplus: lambda z: z + softplus(-z),
}
_PROBE = 0.72


def canonical(expr: sp.Expr) -> sp.Expr:
    if not expr.has(x) or expr.is_Atom or isinstance(expr, sp.Derivative):
        return expr
    expr = expr.func(*map(canonical, expr.args))
    if expr.is_Pow and expr.exp.has(x):
        return sp.exp(expr.exp * canonical(sp.log(expr.base)))
    if expr.func == sp.erfc:
        return 2 * Phi(-sp.sqrt(2) * expr.args[0])
    if expr.func == sp.log and (pair := _exponential_pair(expr.args[0])):
        scale, base, excess = pair
        return sp.log(scale) + base + softplus(excess)
    if expr.is_Pow and expr.exp.is_negative and (pair := _exponential_pair(expr.base)):
        scale, base, excess = pair
        return (scale * sp.exp(base)) ** expr.exp * sigmoid(-excess) ** -expr.exp
    if expr.is_Add:
        return _without_complement(expr)
    return _with_tanh(_absorb_exponentials(expr)) if expr.is_Mul else expr


def _exponential_pair(total: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """a·e^f + b·e^g with a, b > 0, as (a, f, h) such that it is a·e^f·(1 + e^h)."""
    parts = []
    for term in sp.Add.make_args(total):
        scale, rest = sp.powsimp(term).as_independent(x, as_Add=False)
        if not scale.is_positive or not (rest == 1 or rest.func == sp.exp):
            return None
        parts.append((scale, sp.S.Zero if rest == 1 else rest.exp))
    if len(parts) != 2:
        return None
    (a, f), (b, g) = sorted(parts, key=lambda part: (part[1] != 0, sp.default_sort_key(part[1])))
    return a, f, g - f + sp.log(b / a)


def _without_complement(total: sp.Expr) -> sp.Expr:
    if len(total.args) != 2:
        return total
    for one, other in (total.args, total.args[::-1]):
        ratio = other / one
        if (rule := _ONE_PLUS.get(ratio.func)) is not None:
            return one * rule(ratio.args[0])
        if (rule := _ONE_MINUS.get((-ratio).func)) is not None:
            return one * rule((-ratio).args[0])
        if (-ratio).is_Pow and (-ratio).exp == 2 and (-ratio).base.func == sp.tanh:
            return one * sp.sech((-ratio).base.args[0]) ** 2
    return total


def _absorb_exponentials(product: sp.Expr) -> sp.Expr:
    """e^(−z)·sigmoid(z) is sigmoid(−z)."""
    if not product.has(sp.exp):
        return product
    for gate in product.atoms(sigmoid):
        decay = sp.exp(-gate.args[0])
        swapped = product / (decay * gate) * sigmoid(-gate.args[0])
        if len(sp.Mul.make_args(swapped)) < len(product.args):
            return swapped
    return product


def _with_tanh(product: sp.Expr) -> sp.Expr:
    """tanh as textbooks define it: sinh over cosh, or a difference of exponentials over their sum."""
    for call in product.atoms(sp.sinh):
        if {call, 1 / sp.cosh(*call.args)} <= set(product.args):
            return product * sp.cosh(*call.args) / call * sp.tanh(*call.args)
    for gate, total in itertools.product(
        product.atoms(sigmoid), (f for f in product.args if f.is_Add and f.has(sp.exp))
    ):
        if gate in product.args and len(total.args) == 2:
            z, outer = gate.args[0], sp.Mul(*(factor for factor in product.args if factor.func == sp.exp))
            for first, second in (total.args, total.args[::-1]):
                size = sp.powsimp(first * outer)
                if not size.has(x) and sp.expand(sp.powsimp(second * outer * sp.exp(z))) == -size:
                    return product / (gate * total * outer) * size * sp.tanh(z / 2)
    return product


def mirrors(a: sp.Expr, b: sp.Expr, sign: int) -> bool:
    """Whether a(−x) is plainly sign·b(x)."""
    if a.has(*MIRRORED):  # One value rules most out, in far less time than the proof takes to fail.
        left, right = _sampled(a, -_PROBE), _sampled(b, _PROBE)
        if abs(left - sign * right) > 1e-9 * (1 + abs(right)):
            return False
    return _is_plainly_zero(a.xreplace({x: -x}) - sign * b)


@lru_cache(maxsize=256)
def _sampled(expr: sp.Expr, place: float) -> float:
    """With any values for the parameters; NaN if it has no real value there."""
    parameters, mp = tuple(expr.free_symbols - {x}), context(30)
    try:
        return float(numeric(expr, (x, *parameters), mp)(*map(mp.mpf, [place, *[_PROBE] * len(parameters)])))
    except (AttributeError, ArithmeticError, TypeError, ValueError):
        return math.nan


def _is_plainly_zero(expr: sp.Expr) -> bool:
    """By multiplying out, with each gate turned the same way."""
    if (
        expr == 0
        or not expr.has(*MIRRORED)
        or sp.count_ops(expr) > 60
        or any(p.exp.is_Integer and p.exp > 4 for p in expr.atoms(sp.Pow))
    ):
        return expr == 0
    turned = expr.replace(
        lambda node: node.func in MIRRORED and node.args[0].could_extract_minus_sign(),
        lambda node: MIRRORED[node.func](node.args[0]),
    )
    return sp.expand(turned) == 0


@lru_cache(maxsize=4096)
def chain_rule(expr: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """As `diff`, which takes ten times as long; but with sech² for tanh′, since 1 − tanh² loses the tails."""
    if not expr.has(symbol) or expr.is_Symbol:
        return sp.Integer(expr == symbol)
    if expr.is_Add:
        return sp.Add(*(chain_rule(term, symbol) for term in expr.args))
    if expr.is_Mul:
        slopes = ((k, chain_rule(factor, symbol)) for k, factor in enumerate(expr.args))
        return sp.Add(*(sp.Mul(*expr.args[:k], slope, *expr.args[k + 1 :]) for k, slope in slopes if slope != 0))
    if expr.is_Pow and not expr.exp.has(symbol):
        return sp.Mul(expr.exp, expr.base ** (expr.exp - 1), chain_rule(expr.base, symbol))
    if expr.is_Function and len(expr.args) == 1 and not isinstance(expr, AppliedUndef):
        outer = sp.sech(*expr.args) ** 2 if expr.func == sp.tanh else expr.fdiff()
        return outer * chain_rule(expr.args[0], symbol)
    return expr.diff(symbol)


def derivative(expr: sp.Expr, symbol: sp.Symbol = x) -> sp.Expr:
    slope = chain_rule(expr, symbol)
    if slope.is_Add and not slope.atoms(sp.Function) and not slope.is_polynomial(x) and sp.count_ops(slope) < 60:
        return min(sp.factor(slope), slope, key=sp.count_ops)
    return slope
