"""Rational functions with factored denominators. SymPy's own take a multivariate gcd at every step."""

import math
import numbers
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache

import sympy as sp
from sympy.polys.rings import PolyElement, PolyRing

Powers = tuple[tuple[PolyElement, int], ...]


# A number of the ring's domain, and the irreducible factors.
Factored = tuple[numbers.Rational, Powers]


@lru_cache(maxsize=4096)
def _factored(ring: PolyRing, polynomial: PolyElement) -> Factored:
    """Most of ours are a monomial times a·z + b with a monomial a, which is irreducible: that needs no search."""
    lowest = tuple(map(min, zip(*polynomial, strict=True)))
    rest = polynomial.quo_term((lowest, sp.QQ.one)) if any(lowest) else polynomial
    powers = tuple((variable, power) for variable, power in zip(ring.gens, lowest, strict=False) if power)
    if rest.is_ground:
        return rest.LC, powers
    if any(sum(degrees) == 1 for degrees in zip(*rest, strict=True)):
        unit, primitive = rest.primitive()
        return (unit, (*powers, (primitive, 1))) if rest.LC > 0 else (-unit, (*powers, (-primitive, 1)))
    unit, factors = rest.factor_list()
    return unit, (*powers, *factors)


def factored(polynomial: PolyElement) -> Factored:
    return _factored(polynomial.ring, polynomial)


def _may_divide(factor: PolyElement, polynomial: PolyElement) -> bool:
    """A factor divides the value at any whole point too, and that is far quicker to try than a long division."""
    if len(polynomial) == 1:
        return False
    small, large = _at_a_whole_point(factor), _at_a_whole_point(polynomial)
    return not small or large % small == 0


def _at_a_whole_point(polynomial: PolyElement) -> int:
    value = sum(k * math.prod((1009 + 4 * i * i) ** n for i, n in enumerate(m) if n) for m, k in polynomial.items())
    return int(value * math.lcm(*(int(k.denominator) for k in polynomial.values())))


@dataclass(slots=True, unsafe_hash=True)  # It is never changed, but a frozen one is slow to make.
class Fraction:
    """top / Π factor^power, with irreducible factors. Equal values compare equal once `reduced`."""

    top: PolyElement
    bottom: frozenset[tuple[PolyElement, int]] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.top)

    def __neg__(self) -> "Fraction":
        return Fraction(-self.top, self.bottom)

    def __add__(self, other: "Fraction | int") -> "Fraction":
        if not other:
            return self
        other = other if isinstance(other, Fraction) else Fraction(self.top.ring(other))
        if not self:
            return other
        if self.bottom == other.bottom:
            return Fraction(self.top + other.top, self.bottom)
        common = self._counter() | other._counter()
        return Fraction(self._over(common) + other._over(common), frozenset(common.items()))

    def __sub__(self, other: "Fraction | int") -> "Fraction":
        return self + -other if other else self

    def __mul__(self, other: "Fraction | int") -> "Fraction":
        if isinstance(other, int):
            return Fraction(self.top.mul_ground(other), self.bottom if other else frozenset())
        if not (self.top and other.top):
            return Fraction(self.top.ring.zero)
        top = self.top * other.top
        if not (self.bottom and other.bottom):
            return Fraction(top, self.bottom or other.bottom)
        bottom = dict(self.bottom)
        return Fraction(top, frozenset((bottom | {f: n + bottom.get(f, 0) for f, n in other.bottom}).items()))

    def __truediv__(self, other: "Fraction | int") -> "Fraction":
        if isinstance(other, int):
            return Fraction(self.top.quo_ground(other), self.bottom)
        return _quotient(self.top.ring, self, other)

    def reduced(self) -> "Fraction":
        if not self.bottom:
            return self
        top, bottom = self.top, dict(self.bottom)
        for factor in bottom:
            if factor.is_generator and top:
                axis = factor.LM.index(1)
                power = min(bottom[factor], *(monomial[axis] for monomial in top))
                if power:
                    top, bottom[factor] = top.quo_term(((factor**power).LM, sp.QQ.one)), bottom[factor] - power
                continue
            while bottom[factor] and _may_divide(factor, top):
                quotient, remainder = top.div(factor)
                if remainder:
                    break
                top, bottom[factor] = quotient, bottom[factor] - 1
        return Fraction(top, frozenset(item for item in bottom.items() if item[1]))

    def _counter(self) -> Counter[PolyElement]:
        return Counter(dict(self.bottom))

    def _over(self, common: Counter[PolyElement]) -> PolyElement:
        top = self.top
        for factor, power in (common - self._counter()).items():
            top = top * factor**power
        return top


@lru_cache(maxsize=256)
def _quotient(ring: PolyRing, top: Fraction, bottom: Fraction) -> Fraction:
    return (top * _inverse(ring, bottom)).reduced()


@lru_cache(maxsize=256)
def _inverse(ring: PolyRing, value: Fraction) -> Fraction:
    lowest = value.reduced()
    unit, factors = factored(lowest.top)
    return Fraction(Fraction(ring.one)._over(lowest._counter()).quo_ground(unit), frozenset(factors))


class Field:
    """The rational functions of some expressions, each irrational part of which is taken as one more variable."""

    def __init__(self, expressions: list[sp.Expr]) -> None:
        generators = {atom for expr in expressions for atom in _generators(expr)}
        self.ring = sp.ring(sorted(generators, key=sp.default_sort_key), sp.QQ)[0]
        self._variables = dict(zip(self.ring.symbols, self.ring.gens, strict=True))
        self._read = cache(self._fraction)
        self.zero, self.one = Fraction(self.ring.zero), Fraction(self.ring.one)

    def __call__(self, expr: sp.Expr) -> Fraction:
        return self._read(expr)

    def _fraction(self, expr: sp.Expr) -> Fraction:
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
