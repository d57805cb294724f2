"""Truncated power series of an expression. `sympy.series` takes minutes on nested activations."""

import functools
import math
from contextlib import suppress
from dataclasses import dataclass

import mpmath
import sympy as sp

from symgeom.activation.cases import number_sign
from symgeom.errors import UndefinedError
from symgeom.special import Phi, sigmoid, softplus

# y = F(z) solves y′ = a + b·y + c·y², which gives each coefficient from the ones before it.
_RICCATI = {sp.exp: (0, 1, 0), sp.tanh: (1, 0, -1), sp.tan: (1, 0, 1), sigmoid: (0, 1, -1)}
# F′ = s·G and G′ = t·F.
_PAIRED = {sp.sin: (sp.cos, 1, -1), sp.cos: (sp.sin, -1, 1), sp.sinh: (sp.cosh, 1, 1), sp.cosh: (sp.sinh, 1, 1)}
_SATURATING = (sp.exp, sp.tanh, sp.sech, sp.erf, Phi, sigmoid, softplus)
_FLOAT_DIGITS = 80
_KEPT_BITS = 200  # A sum that cancels more of its terms is 0.
_MAX_OPERATIONS = {True: 20_000, False: 200}
t = sp.Dummy("t", positive=True)


class NoSeries(UndefinedError):
    """The expression has no expansion in powers at this point."""


@dataclass(frozen=True)
class Series:
    """Σ coefficients[k]·t^(start + k), known up to t^order."""

    start: int
    coefficients: tuple[sp.Expr, ...]

    @property
    def order(self) -> int:
        return self.start + len(self.coefficients)

    def __getitem__(self, power: int) -> sp.Expr:
        return self.coefficients[power - self.start] if self.start <= power < self.order else sp.S.Zero


def powers(expr: sp.Expr, order: int, exact: bool = True) -> dict[sp.Rational, sp.Expr]:
    """The non-zero coefficients of expr in the positive variable `t`, by power, below t^order."""
    roots = [p.exp.q for p in expr.atoms(sp.Pow) if p.base.has(t) and p.exp.is_Rational]
    for extra in (2, 10, 40):
        for steps in sorted(n for n in {1, math.lcm(*roots)} if n <= 12):
            try:
                series = _Expander(steps * (max(order, 0) + extra), steps, exact).expand(expr)
            except NoSeries:
                continue
            if series.order >= order * steps:
                found = {sp.Rational(k, steps): series[k] for k in range(series.start, order * steps)}
                return {power: value for power, value in found.items() if value != 0}
    raise NoSeries(f"{expr.xreplace({t: sp.Symbol('t')})} has no expansion in powers of t")


@functools.lru_cache(maxsize=16)  # The derivatives of one function share most of their parts.
class _Expander:
    def __init__(self, length: int, steps: int, exact: bool) -> None:
        self.length, self.steps, self.exact = length, steps, exact
        self.expand = functools.lru_cache(maxsize=1024)(self._expand)
        self._nothing = Series(4 * length, ())  # It falls faster than every power.

    def _expand(self, expr: sp.Expr) -> Series:
        zeros = (sp.S.Zero,) * (self.length - 1)
        if not expr.has(t):
            return Series(0, (self._number(expr), *zeros))
        if expr == t:
            return Series(self.steps, (self._number(sp.S.One), *zeros))
        if expr.is_Add:
            terms = [self.expand(term) for term in expr.args]
            start, order = min(s.start for s in terms), min(s.order for s in terms)
            return _trimmed(start, [self._sum([s[k] for s in terms]) for k in range(start, order)])
        if (expr.is_Mul or expr.is_Pow) and (balanced := self._balanced(expr)) is not None:
            return balanced
        if expr.is_Mul:
            return functools.reduce(self._product, map(self.expand, expr.args))
        if expr.is_Pow and not expr.exp.has(t):
            return self._power(self.expand(expr.base), expr.exp)
        if expr.func == sp.sech and self.expand(expr.args[0]).start >= 0:
            return self._power(self.expand(sp.cosh(expr.args[0])), sp.S.NegativeOne)
        if expr.is_Function and len(expr.args) == 1:
            return self._function(expr)
        raise NoSeries

    def _number(self, value: sp.Expr) -> sp.Expr:
        if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
            raise NoSeries
        if value.is_Function and value.args[0].has(sp.log) and (plain := value.rewrite(sp.exp)).is_Rational:
            value = plain
        return value if self.exact or value.is_Integer or not value.is_number else value.evalf(_FLOAT_DIGITS)

    def _sum(self, terms: list[sp.Expr]) -> sp.Expr:
        is_numeric = all(term.is_Number for term in terms)
        total = sum(terms, sp.S.Zero) if is_numeric else sp.Add(*terms)
        if total.is_Float:
            return total if _bits(total) > max(map(_bits, terms)) - _KEPT_BITS else sp.S.Zero
        if total.is_Number:
            return total
        if total.is_number and _vanishes(total):
            return sp.S.Zero
        inverses = {p: 1 / p for p in total.atoms(sp.Pow) if p.base.is_Symbol and p.exp.is_negative}
        is_plain = self.exact or total.xreplace(inverses).is_polynomial()
        if not is_plain or sp.count_ops(total) > _MAX_OPERATIONS[self.exact]:
            raise NoSeries  # Coefficients that are not polynomials in the parameters swell without end.
        return sp.expand(total)

    def _dot(self, a: list[sp.Expr] | tuple[sp.Expr, ...], b: list[sp.Expr] | tuple[sp.Expr, ...], n: int) -> sp.Expr:
        return self._sum([a[k] * b[n - k] for k in range(n + 1) if a[k] and b[n - k]])

    def _product(self, a: Series, b: Series) -> Series:
        length = min(len(a.coefficients), len(b.coefficients))
        return Series(a.start + b.start, tuple(self._dot(a.coefficients, b.coefficients, n) for n in range(length)))

    def _power(self, base: Series, exponent: sp.Expr) -> Series:
        if exponent.is_Integer and exponent > 0:
            half = self._power(base, exponent // 2) if exponent > 1 else None
            square = self._product(half, half) if half else None
            return base if square is None else self._product(square, base) if exponent % 2 else square
        a = base.coefficients
        if not a or a[0] == 0 or not (base.start * exponent).is_Integer:
            raise NoSeries
        y = [self._number(a[0] ** exponent)]
        for n in range(1, len(a)):
            steps = (k for k in range(1, n + 1) if a[k] and y[n - k])
            y.append(self._sum([(k * exponent + k - n) * a[k] * y[n - k] / (n * a[0]) for k in steps]))
        return Series(int(base.start * exponent), tuple(y))

    def _function(self, expr: sp.Expr) -> Series:
        if expr.func in (*_SATURATING, sp.atan, sp.log) and (growth := self._exponential(expr.args[0])):
            sign, size, exponent = growth
            if expr.func == sp.log and sign > 0:
                return self.expand(exponent + sp.log(size))
            return self._saturated(expr, Series(-1, (sign,)))
        inner = self.expand(expr.args[0])
        if inner.start < 0 and expr.func != sp.atan:
            return self._saturated(expr, inner)
        rate = Series(inner.start - 1, tuple(k * inner[k] for k in range(inner.start, inner.order)))
        y = [self._number(expr.func(inner[0] if inner.start >= 0 else inner[inner.start] * sp.oo))]
        if expr.func not in _RICCATI and expr.func not in _PAIRED:
            slope = self._product(self.expand(expr.fdiff()), _trimmed(rate.start, list(rate.coefficients)))
            if slope.start < 0:
                raise NoSeries
            return _trimmed(0, y + [slope[k] / (k + 1) for k in range(slope.order)])
        partner, sign, partner_sign = _PAIRED.get(expr.func, (None, 1, 1))
        rates, slopes = [rate[k] for k in range(rate.order)], [self._number(partner(inner[0]))] if partner else []
        for n in range(len(rates)):
            if not partner:
                a, b, c = _RICCATI[expr.func]
                slopes.append(
                    self._sum([sp.Integer(a * (n == 0)), b * y[n], c * self._dot(y, y, n) if c else sp.S.Zero])
                )
            y.append(sign * self._dot(slopes, rates, n) / (n + 1))
            if partner:
                slopes.append(partner_sign * self._dot(y, rates, n) / (n + 1))
        return _trimmed(0, y)

    def _balanced(self, expr: sp.Expr) -> Series | None:
        """A product in which growing exponentials cancel, as in sinh/cosh, or are crushed, as in eˣ·sech(eˣ)."""
        if not expr.has(sp.exp, sp.sinh, sp.cosh):
            return None
        exponents, others, is_growing, is_crushed = [], [], False, False
        for factor in sp.Mul.make_args(expr):
            base, power = factor.args if factor.is_Pow and factor.exp.is_Number else (factor, sp.S.One)
            inner = self._exponential(base.args[0]) if base.func in _SATURATING and power > 0 else None
            if inner and base.func(inner[0] * sp.oo) == 0:
                is_crushed = True
            elif growth := self._exponential(base):
                exponents.append(power * growth[2])
                others.append(growth[1] ** power)
                is_growing = True
            elif base.func in (sp.exp, sigmoid) and self._falls(base.args[0]):
                exponents.append(power * base.args[0])
            else:
                others.append(factor)
        if not is_growing:
            return None
        level = sp.S.Zero if is_crushed else sp.exp(sp.expand(sp.Add(*exponents)))
        return self._product(self.expand(sp.Mul(*others)), self.expand(level) if level != 0 else self._nothing)

    def _falls(self, expr: sp.Expr) -> bool:
        """To −∞, as a power of 1/t."""
        with suppress(NoSeries):
            return (z := self.expand(expr)).start < 0 and bool(z[z.start].is_negative)
        return False

    def _exponential(self, expr: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
        """The sign of a, a and z in a·exp(z) + b, where z grows as a power of 1/t, and a and b have series."""
        expr = expr.xreplace({call: call.rewrite(sp.exp, deep=False) for call in expr.atoms(sp.sinh, sp.cosh)})
        for call in expr.atoms(sp.exp):
            rest, term = expr.as_independent(call, as_Add=True)
            size, core = term.as_independent(call, as_Add=False)
            with suppress(NoSeries):
                if core == call and self._falls(-call.args[0]) and self.expand(rest):
                    a = self.expand(size)
                    return (sign, size, call.args[0]) if (sign := sp.sign(a[a.start])) in (1, -1) else None
        return None

    def _saturated(self, expr: sp.Expr, inner: Series) -> Series:
        """F(z) for z → ±∞, where F settles faster than any power."""
        lead = inner[inner.start]
        if expr.func not in (*_SATURATING, sp.atan) or not (lead.is_positive or lead.is_negative):
            raise NoSeries
        if expr.func == softplus and lead > 0:
            return self.expand(expr.args[0])
        level = self._number(expr.func(sp.sign(lead) * sp.oo))
        return self._nothing if level == 0 else self.expand(level)


def _bits(term: sp.Expr) -> float:
    """The binary magnitude of its numerical factor. SymPy is slow to compare floats."""
    return mpmath.mag(term.as_coeff_Mul()[0])


def _vanishes(number: sp.Expr) -> bool:
    """As a function does at its root, where that has no formula."""
    return abs(number.evalf(3)) < 1e-50 and number_sign(number) == 0


def _trimmed(start: int, coefficients: list[sp.Expr]) -> Series:
    skip = next((k for k, value in enumerate(coefficients) if value != 0), len(coefficients))
    return Series(start + skip, tuple(coefficients[skip:]))
