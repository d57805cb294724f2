"""The sign of an expression in its right tail, where plain intervals meet ∞ − ∞, 0·∞, or terms that all but cancel.

The expression is written exactly as Σ coefficient·exp(exponent), for x > 0. An exponent is like 2·log x − x²/2. A
coefficient is a number, or holds a bounded remainder. What cancels does so on paper, and the largest term decides.
"""

import functools
import math
from collections.abc import Callable

import sympy as sp

from symgeom.activation.cases import number_sign
from symgeom.activation.intervals import EVERYTHING, Enclosure, Interval, around
from symgeom.special import Phi, normal_pdf, sigmoid, softplus
from symgeom.symbols import x

Terms = dict[sp.Expr, sp.Expr]
# Past every constant that a formula may hold. It only guides the choice among forms, each of which is exact.
_FAR = around(sp.Integer(10) ** 250)
# How many terms each part keeps exactly. Few are quick, and more are needed where the first ones cancel.
_LENGTHS = (2, 4, 7)
_ZERO, _ONE = sp.S.Zero, sp.S.One
_UNIT = around(_ZERO).hull(around(_ONE))
_REWRITTEN: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sigmoid: lambda z: 1 / (1 + sp.exp(-z)),
    softplus: lambda z: sp.log(1 + sp.exp(z)),
    sp.tanh: lambda z: 1 - 2 / (1 + sp.exp(2 * z)),
    sp.sinh: lambda z: (sp.exp(z) - sp.exp(-z)) / 2,
    sp.cosh: lambda z: (sp.exp(z) + sp.exp(-z)) / 2,
    sp.sech: lambda z: 2 / (sp.exp(z) + sp.exp(-z)),
    sp.erf: lambda z: 2 * Phi(sp.sqrt(2) * z) - 1,
    sp.erfc: lambda z: 2 * Phi(-sp.sqrt(2) * z),
}


@functools.lru_cache(maxsize=512)
def far_form(expr: sp.Expr) -> "FarForm":
    for length in _LENGTHS:
        if (form := FarForm(expr, length)).sign(_FAR.hull(around(sp.oo))):
            break
    return form


class FarForm:
    def __init__(self, expr: sp.Expr, length: int) -> None:
        self._length = length
        # Each remainder is a function of t, taken between a centre and the centre plus some terms. Inner ones first.
        self._remainders: list[tuple[sp.Dummy, sp.Expr, sp.Expr, Terms]] = []
        self._positive: list[Terms] = []  # The form holds only where these are.
        self._expand = functools.cache(self._expanded)
        self._terms = self._expand(expr)

    def sign(self, box: Interval) -> int:
        """Throughout a box of positive x; 0 if it is not shown."""
        ranges = self._ranges(box)
        if not self._terms or any(_scaled_sum(terms, ranges).sign <= 0 for terms in self._positive):
            return 0
        return _scaled_sum(self._terms, ranges).sign

    def _ranges(self, box: Interval) -> Enclosure:
        ranges = Enclosure({x: box})
        for symbol, function, centre, terms in self._remainders:
            step = _sum(terms, ranges, _ZERO).times(_UNIT)
            ranges[symbol] = Enclosure({x: around(centre).plus(step)})[function]
        return ranges

    def _remainder(self, function: sp.Expr, centre: sp.Expr, step: Terms) -> sp.Dummy:
        """The value of a function of x somewhere between centre and centre + step."""
        self._remainders.append((sp.Dummy(real=True), function, centre, step))
        return self._remainders[-1][0]

    def _shortened(self, terms: Terms) -> Terms:
        """The smaller terms become one remainder. Those that grow are spared, since an exponential needs them all."""
        length = max(self._length, min(sum(_growth(exponent) >= 0 for exponent in terms), 3 * self._length))
        if len(terms) <= length + 1:
            return terms
        exponents = sorted(terms, key=functools.cmp_to_key(_order), reverse=True)
        kept, rest = exponents[:length], exponents[length:]
        first = rest[0]
        remainder = self._remainder(x, _ZERO, {exponent - first: terms[exponent] for exponent in rest})
        return {exponent: terms[exponent] for exponent in kept} | {first: remainder}

    def _product(self, a: Terms, b: Terms) -> Terms:
        return self._shortened(_multiplied(a, b))

    def _expanded(self, expr: sp.Expr) -> Terms:
        if not expr.has(x):
            return {_ZERO: expr} if expr != 0 else {}
        if expr == x:
            return {sp.log(x): _ONE}
        if expr == sp.log(x):
            self._positive.append({sp.log(x): _ONE, _ZERO: -_ONE})
            return {sp.log(sp.log(x)): _ONE}
        if expr.is_Add or expr.is_Mul:
            terms = functools.reduce(_added if expr.is_Add else self._product, map(self._expand, expr.args))
        elif expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            terms = functools.reduce(self._product, [self._expand(expr.base)] * int(expr.exp))
        elif expr.is_Pow and expr.exp.has(x):
            terms = self._exp(self._expand(expr.exp * sp.log(expr.base)))
        elif expr.func in _REWRITTEN:
            terms = self._expand(_REWRITTEN[expr.func](expr.args[0]))
        else:
            terms = self._function(expr, self._expand(expr.args[0]))
        return self._shortened(terms)

    def _function(self, expr: sp.Expr, inner: Terms) -> Terms:
        lead, z = _largest(inner, _FAR), expr.args[0]
        if expr.func == sp.exp:
            return self._exp(inner)
        if expr.is_Pow or expr.func == sp.log:
            rest = _multiplied(inner, {-lead: _ONE})
            if expr.is_Pow:
                return _multiplied({lead * expr.exp: _ONE}, self._taylor(x**expr.exp, rest))
            return _added(self._expand(lead), self._taylor(sp.log(x), rest))
        if _growth(lead) <= 0 or expr.func not in (Phi, sp.atan, sp.asinh):
            return self._taylor(expr.func(x), inner)
        side = _scaled_sum(inner, self._ranges(_FAR)).sign or 1
        self._positive.append(self._expand(side * z))
        if expr.func == sp.atan:
            return _added({_ZERO: side * sp.pi / 2}, self._taylor(-sp.atan(x), self._expand(1 / z)))
        if expr.func == sp.asinh:
            return self._expand(side * sp.log(side * z + sp.sqrt(z**2 + 1)))
        mills = (1 - self._remainder(x, _ZERO, {_ZERO: _ONE}) / z**2) / z
        return self._expand(int(side > 0) - normal_pdf(z) * mills)

    def _exp(self, inner: Terms) -> Terms:
        growing = {exponent: k for exponent, k in inner.items() if k.is_number and _growth(exponent) > 0}
        rest = {exponent: k for exponent, k in inner.items() if exponent not in growing}
        total = sp.Add(*(k * sp.exp(exponent) for exponent, k in growing.items()))
        return _multiplied({total: _ONE}, self._taylor(sp.exp(x), rest))

    def _taylor(self, function: sp.Expr, inner: Terms) -> Terms:
        """With Lagrange's remainder, if the argument settles; otherwise the function is itself a coefficient."""
        centre = inner.get(_ZERO, _ZERO)
        step = {exponent: k for exponent, k in inner.items() if exponent != 0}
        if not centre.is_number or any(_growth(exponent) >= 0 for exponent in step):
            return {_ZERO: function.xreplace({x: sp.Add(*(k * sp.exp(exponent) for exponent, k in inner.items()))})}
        total: Terms = {}
        power = {_ZERO: _ONE}
        for n in range(self._length + 1):
            value = function.subs(x, centre) if n < self._length else self._remainder(function, centre, step)
            total = _added(total, _multiplied(power, {_ZERO: value / math.factorial(n)}))
            power, function = self._product(power, step), function.diff(x)
        return total


def _added(a: Terms, b: Terms) -> Terms:
    total = {exponent: a.get(exponent, _ZERO) + b.get(exponent, _ZERO) for exponent in a | b}
    return {e: k for e, k in total.items() if not k.is_number or around(k).sign or (k.is_finite and number_sign(k))}


def _multiplied(a: Terms, b: Terms) -> Terms:
    return functools.reduce(_added, ({e + f: k * m for f, m in b.items()} for e, k in a.items()), {})


def _order(a: sp.Expr, b: sp.Expr) -> int:
    return _growth(a - b)


@functools.lru_cache(maxsize=4096)
def _growth(exponent: sp.Expr, place: Interval = _FAR) -> int:
    return Enclosure({x: place})[exponent].sign


def _largest(terms: Terms, place: Interval) -> sp.Expr:
    return functools.reduce(lambda a, b: b if _growth(b - a, place) > 0 else a, terms or [_ZERO])


def _scaled_sum(terms: Terms, ranges: Enclosure) -> Interval:
    end = min(ranges[x].hi, _FAR.hi)
    return _sum(terms, ranges, _largest(terms, Interval(end, end)))


def _sum(terms: Terms, ranges: Enclosure, lead: sp.Expr) -> Interval:
    """The range of the sum, divided by exp(lead)."""
    parts = (ranges[k].times(_exponent_range(exponent - lead, ranges).through("exp")) for exponent, k in terms.items())
    return functools.reduce(Interval.plus, parts, around(_ZERO))


def _exponent_range(exponent: sp.Expr, ranges: Enclosure) -> Interval:
    """A sum such as log x − x lies between its values at the ends, where it is monotonic."""
    box = ranges[x]
    if not exponent.is_Add or not (trend := far_form(exponent.diff(x)).sign(box)):
        return ranges[exponent]
    first, last = (Enclosure({x: Interval(end, end)})[exponent] if end < math.inf else EVERYTHING for end in box)
    return Interval(first.lo, last.hi) if trend > 0 else Interval(last.lo, first.hi)
