"""A function of several variables as a sum of products of functions of one."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import sympy as sp

from symgeom.activation.limits import past_limit
from symgeom.errors import ReadingError
from symgeom.special import Choice
from symgeom.symbols import x, x1, x2

_MAX_PRODUCTS = 400
Product = tuple[sp.Expr, ...]
# Variables that may share a factor.
Group = tuple[sp.Symbol, ...]


class Entangled(ReadingError):
    """`part` depends on several of the variables, and is no sum or product."""

    def __init__(self, part: sp.Expr) -> None:
        super().__init__("an activation of two inputs must be a sum of products f(x1)·g(x2), and this is not")
        self.part = part


def products(expr: sp.Expr) -> list[Product]:
    """φ(x1, x2) as the pairs (f, g), each in x, of Σ f(x1)·g(x2)."""
    return [(f.xreplace({x1: x}), g.xreplace({x2: x})) for f, g in separated(expr, ((x1,), (x2,)))]


def separated(expr: sp.Expr, variables: Sequence[Group]) -> list[Product]:
    """The terms of a sum, each with one factor for each group of variables. Constants go with the first."""
    used = [index for index, group in enumerate(variables) if expr.has(*group)] or [0]
    if len(used) == 1:
        return [tuple(expr if index in used else sp.S.One for index in range(len(variables)))]
    if expr.is_Add:
        return _gathered([term for part in expr.args for term in separated(part, variables)])
    if expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 0):
        factors = expr.args if expr.is_Mul else [expr.base] * int(expr.exp)
        return functools.reduce(_multiplied, (separated(factor, variables) for factor in factors))
    if (opened := _opened(expr, variables)) == expr:
        raise Entangled(expr)
    return separated(opened, variables)


def _opened(expr: sp.Expr, variables: Sequence[Group]) -> sp.Expr:
    """As a sum or product, where an addition theorem or the like gives one."""
    if isinstance(expr, Choice):
        test, yes, no = expr.args
        return test * yes + (1 - test) * no
    if isinstance(expr, sp.exp | sp.sin | sp.cos | sp.sinh | sp.cosh):
        parts = [sp.Mul(*term) for term in separated(expr.args[0], variables)]
        slots = [sp.Dummy() for _ in parts]
        return sp.expand(expr.func(sp.Add(*slots)), trig=True).xreplace(dict(zip(slots, parts, strict=True)))
    if isinstance(expr, sp.Abs | sp.sign) and expr.args[0].is_Mul:
        return sp.Mul(*map(expr.func, expr.args[0].args))
    return expr


def _multiplied(left: list[Product], right: list[Product]) -> list[Product]:
    if len(left) * len(right) > _MAX_PRODUCTS:
        raise past_limit(f"a function of two variables may have at most {_MAX_PRODUCTS} terms when multiplied out")
    return _gathered([tuple(map(sp.Mul, a, b)) for a, b in itertools.product(left, right)])


def _gathered(terms: list[Product]) -> list[Product]:
    """Terms that differ in the first factor alone are one term."""
    firsts: dict[Product, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for first, *others in terms:
        firsts[tuple(others)] += first
    return [(first, *others) for others, first in firsts.items() if first != 0]
