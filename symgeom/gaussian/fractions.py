"""Rational functions with factored denominators. SymPy's own take a multivariate gcd at every step."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.polys.rings import PolyElement

Powers = tuple[tuple[PolyElement, int], ...]


@lru_cache(maxsize=4096)
def _factored(ring: Any, polynomial: PolyElement) -> tuple[Any, Powers]:
    if polynomial.is_ground:
        return polynomial.LC, ()
    unit, factors = polynomial.factor_list()
    return unit, tuple(factors)


def factored(polynomial: PolyElement) -> tuple[Any, Powers]:
    return _factored(polynomial.ring, polynomial)


def _may_divide(factor: PolyElement, polynomial: PolyElement) -> bool:
    """A factor divides the value at any whole point too, and that is far quicker to try than a long division."""
    small, large = (
        sum(
            int(k) * math.prod((1009 + 4 * i * i) ** n for i, n in enumerate(m) if n)
            for m, k in p.clear_denoms()[1].items()
        )
        for p in (factor, polynomial)
    )
    return not small or large % small == 0


@dataclass(frozen=True)
class Fraction:
    """top / Π factor^power, with irreducible factors. Equal values compare equal once `reduced`."""

    top: PolyElement
    bottom: frozenset[tuple[PolyElement, int]] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.top)

    def __neg__(self) -> "Fraction":
        return Fraction(-self.top, self.bottom)

    def __add__(self, other: "Fraction | int") -> "Fraction":
        other = self._lift(other)
        if not (self and other):
            return self or other
        if self.bottom == other.bottom:
            return Fraction(self.top + other.top, self.bottom)
        common = self._counter() | other._counter()
        return Fraction(self._over(common) + other._over(common), frozenset(common.items()))

    def __sub__(self, other: "Fraction | int") -> "Fraction":
        return self + -other

    def __mul__(self, other: "Fraction | int") -> "Fraction":
        other = self._lift(other)
        top = self.top * other.top
        if not (top and self.bottom and other.bottom):
            return Fraction(top, self.bottom | other.bottom if top else frozenset())
        return Fraction(top, frozenset((self._counter() + other._counter()).items()))

    def __truediv__(self, other: "Fraction | int") -> "Fraction":
        other = self._lift(other).reduced()
        unit, factors = factored(other.top)
        inverse = Fraction(Fraction(self.top.ring.one)._over(other._counter()).quo_ground(unit), frozenset(factors))
        return (self * inverse).reduced()

    def reduced(self) -> "Fraction":
        top, bottom = self.top, self._counter()
        for factor in bottom:
            if factor.is_generator and top:
                axis = factor.LM.index(1)
                power = min(bottom[factor], *(monomial[axis] for monomial in top))
                top, bottom[factor] = top.quo_term(((factor**power).LM, sp.QQ.one)), bottom[factor] - power
                continue
            while bottom[factor] and _may_divide(factor, top):
                quotient, remainder = top.div(factor)
                if remainder:
                    break
                top, bottom[factor] = quotient, bottom[factor] - 1
        return Fraction(top, frozenset((+bottom).items()))

    def _lift(self, other: "Fraction | int") -> "Fraction":
        return other if isinstance(other, Fraction) else Fraction(self.top.ring(other))

    def _counter(self) -> Counter[PolyElement]:
        return Counter(dict(self.bottom))

    def _over(self, common: Counter[PolyElement]) -> PolyElement:
        top = self.top
        for factor, power in (common - self._counter()).items():
            top = top * factor**power
        return top


class Field:
    """The rational functions of some expressions, each irrational part of which is taken as one more variable."""

    def __init__(self, expressions: list[sp.Expr]) -> None:
        generators = {atom for expr in expressions for atom in _generators(expr)}
        self.ring = sp.ring(sorted(generators, key=sp.default_sort_key), sp.QQ)[0]
        self._variables = dict(zip(self.ring.symbols, self.ring.gens, strict=True))
        self.zero, self.one = Fraction(self.ring.zero), Fraction(self.ring.one)

    def __call__(self, expr: sp.Expr) -> Fraction:
        if expr.is_Rational:
            return Fraction(self.ring(expr))
        if expr.is_Add:
            return sum(map(self, expr.args), self.zero).reduced()
        if not (expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)):
            return Fraction(self._variables[expr])
        product = self.one
        for factor in expr.args if expr.is_Mul else [expr.base] * abs(int(expr.exp)):
            product = product * self(factor)
        return self.one / product if expr.is_Pow and expr.exp < 0 else product.reduced()


def _generators(expr: sp.Expr) -> set[sp.Expr]:
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer):
        return set().union(*map(_generators, expr.args))
    return set() if expr.is_Rational else {expr}
