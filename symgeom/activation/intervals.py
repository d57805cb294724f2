"""Interval arithmetic on a smooth expression of x, rounded outward by MPFR."""

import functools
from typing import NamedTuple

import gmpy2
import sympy as sp
from gmpy2 import mpfr

from symgeom.special import Phi, sigmoid, softplus

_BITS = 256
_DOWN, _UP = (gmpy2.context(precision=_BITS, round=way) for way in (gmpy2.RoundDown, gmpy2.RoundUp))
_INF = mpfr("inf")
# Each increasing function, and where it is defined.
_INCREASING = {
    **dict.fromkeys(("exp", "tanh", "sinh", "asinh", "atan", "erf"), (-_INF, _INF)),
    **dict.fromkeys(("asin", "atanh"), (mpfr(-1), mpfr(1))),
    "log": (mpfr(0), _INF),
    "log1p": (mpfr(-1), _INF),
    "acosh": (mpfr(1), _INF),
}


class Interval(NamedTuple):
    lo: mpfr
    hi: mpfr

    @property
    def sign(self) -> int:
        """0 unless all of it has one sign."""
        return int(self.lo > 0) - int(self.hi < 0)

    def plus(self, other: "Interval") -> "Interval":
        return _interval(_DOWN.add(self.lo, other.lo), _UP.add(self.hi, other.hi))

    def negated(self) -> "Interval":
        return Interval(_DOWN.minus(self.hi), _UP.minus(self.lo))

    def times(self, other: "Interval") -> "Interval":
        pairs = [(a, b) if a and b else (0, 0) for a in self for b in other]  # An infinite end is never reached.
        return Interval(min(_DOWN.mul(*pair) for pair in pairs), max(_UP.mul(*pair) for pair in pairs))

    def hull(self, other: "Interval") -> "Interval":
        return Interval(min(self.lo, other.lo), max(self.hi, other.hi))

    def meet(self, other: "Interval") -> "Interval":
        return Interval(max(self.lo, other.lo), min(self.hi, other.hi))

    def size(self) -> "Interval":
        whole = self.hull(self.negated())
        return Interval(max(self.lo, self.negated().lo, mpfr(0)), whole.hi)

    def inverse(self) -> "Interval":
        if self.lo < 0 < self.hi:
            return EVERYTHING
        return Interval(_DOWN.div(1, self.hi) if self.hi else -_INF, _UP.div(1, self.lo) if self.lo else _INF)

    def through(self, name: str) -> "Interval":
        """An increasing function, on the part of the interval where it is defined."""
        lo, hi = self.meet(Interval(*_INCREASING[name]))
        return _interval(getattr(_DOWN, name)(lo), getattr(_UP, name)(hi)) if lo <= hi else EVERYTHING


EVERYTHING = Interval(-_INF, _INF)


def _interval(lo: mpfr, hi: mpfr) -> Interval:
    return Interval(lo, hi) if lo <= hi else EVERYTHING


@functools.lru_cache(maxsize=4096)
def around(number: sp.Expr) -> Interval:
    if number.is_infinite:
        return Interval(*[_INF if number > 0 else -_INF] * 2)
    if number.is_Rational:
        return Interval(*(context.div(gmpy2.mpz(number.p), gmpy2.mpz(number.q)) for context in (_DOWN, _UP)))
    if number.is_Add or number.is_Mul:  # SymPy's own digits are not to be trusted where a sum cancels.
        return functools.reduce(Interval.plus if number.is_Add else Interval.times, map(around, number.args))
    if not (value := number.evalf(_BITS // 3)).is_Number:
        return EVERYTHING
    middle = mpfr(str(value), _BITS)
    return Interval(_DOWN.next_below(middle), _UP.next_above(middle))


class Enclosure(dict[sp.Expr, Interval]):
    """The range of any expression, given those of its symbols. Each part is enclosed once."""

    def __missing__(self, expr: sp.Expr) -> Interval:
        self[expr] = found = self._enclose(expr)
        return found

    def _enclose(self, expr: sp.Expr) -> Interval:
        if expr.is_Add or expr.is_Mul:
            return functools.reduce(Interval.plus if expr.is_Add else Interval.times, map(self.__getitem__, expr.args))
        if expr.is_number:
            return around(expr)
        z, name = self[expr.args[0]], expr.func.__name__
        if expr.is_Pow:
            if expr.exp.is_Integer:
                return _whole_power(z, int(expr.exp))
            return z.through("log").times(self[expr.exp]).through("exp")
        if name in _INCREASING:
            return z.through(name)
        if expr.func in (sp.cosh, sp.sech):
            cosh = Interval(_DOWN.cosh(z.size().lo), _UP.cosh(z.size().hi))
            return cosh if expr.func == sp.cosh else cosh.inverse()
        if expr.func in (sp.sin, sp.cos, sp.tan):
            sin, cos = _wave(z, "sin", "cos", 1), _wave(z, "cos", "sin", -1)
            return {sp.sin: sin, sp.cos: cos}.get(expr.func) or sin.times(cos.inverse())
        if expr.func == Phi:
            return _erfc(z.times(around(-1 / sp.sqrt(2)))).times(around(sp.S.Half))
        if expr.func == sigmoid:
            return z.negated().through("exp").plus(around(sp.S.One)).inverse()
        if expr.func == softplus:
            return z.through("exp").through("log1p")
        if expr.func == sp.acos:
            return around(sp.pi / 2).plus(z.through("asin").negated())
        return _erfc(z) if expr.func == sp.erfc else z.size() if expr.func == sp.Abs else EVERYTHING


def _whole_power(base: Interval, exponent: int) -> Interval:
    lo, hi = base if exponent % 2 else base.size()
    power = Interval(_DOWN.pow(lo, abs(exponent)), _UP.pow(hi, abs(exponent)))
    return power if exponent > 0 else power.inverse()


def _erfc(z: Interval) -> Interval:
    return Interval(_DOWN.erfc(z.hi), _UP.erfc(z.lo))


def _wave(z: Interval, name: str, slope: str, sign: int) -> Interval:
    """Within less than half a period there is at most one turn, and the slopes at the ends show it."""
    if not _UP.sub(z.hi, z.lo) < 3 or z.size().hi > 2**_BITS:
        return Interval(mpfr(-1), mpfr(1))
    first, last = (sign * gmpy2.sign(getattr(_UP, slope)(end)) for end in z)
    lo, hi = min(getattr(_DOWN, name)(end) for end in z), max(getattr(_UP, name)(end) for end in z)
    return Interval(mpfr(-1) if first < 0 < last else lo, mpfr(1) if first > 0 > last else hi)
