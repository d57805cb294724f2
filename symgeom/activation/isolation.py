"""Every zero of a smooth expression, with a proof that there is no other.

The line is cut into boxes until, on each, the expression or one of its derivatives is shown to have one sign. By
Rolle's theorem, the signs at a few points then place all the zeros in that box, multiple ones too.
"""

import functools
import heapq
import itertools
import math

import sympy as sp

from symgeom.activation import forms
from symgeom.activation.cases import number_sign
from symgeom.activation.far import far_form
from symgeom.activation.intervals import Enclosure, Interval, around
from symgeom.activation.limits import MAX_KINKS, bounded_effort, past_limit
from symgeom.errors import ReadingError
from symgeom.special import Root, brief, elementary
from symgeom.symbols import x

# A place and the sign there. An inner place with sign 0 is a zero.
Mark = tuple[sp.Expr, int]
_MAX_BOXES = 3000
# Derivatives are dear to find, so another comes in only as boxes grow many or narrow, and only while they stay short.
_BOXES_PER_ORDER, _NARROW, _MAX_ORDER, _MAX_OPERATIONS = 40, 1 / 16, 9, 600
# A stretch this narrow beside a singular end is left out: relative to that end, or absolute if the end is 0.
_SLIVER, _SLIVER_AT_ZERO = sp.Rational(1, 2**160), sp.Rational(1, 2**512)
# The search gives up at a box this narrow for its place, or this far from 1 in size.
_FINEST, _FURTHEST = 2.0**-200, 2**2048
# A bracket is narrowed to this share of its place, so that a root finder converges quickly in it.
_BRACKET = sp.Rational(1, 2**10)


class EndlessZeros(ReadingError):
    """More zeros than the size limit allows, as a periodic function has."""


class _Unknown(Exception):
    """A sign that this box needs is lost in rounding."""


def root_between(g: sp.Expr, lo: sp.Rational, hi: sp.Rational) -> Root:
    t = sp.Symbol("t", real=True)
    return Root(sp.Lambda(t, g.xreplace({x: t})), lo, hi)


@functools.lru_cache(maxsize=256)
def isolate(g: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> tuple[int, tuple[tuple[sp.Expr, bool], ...]]:
    """The sign of g just left of hi, and each zero between lo and hi with whether the sign flips there."""
    if _vanishes(g, lo, hi):
        return 0, ()
    sign, zeros, zero = 0, [], None
    for place, found in _Search(g, lo, hi).marks():
        if not found:
            zero = place if sign else None
            continue
        if zero is not None:
            zeros.append((_named(g, zero), found != sign))
        sign, zero = found, None
    return sign, tuple(zeros)


def _vanishes(g: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> bool:
    inside = _middle(lo, hi)
    if any(Enclosure({x: around(place)})[g].sign for place in (inside, _middle(lo, inside), _middle(inside, hi))):
        return False
    return bounded_effort(f"whether {g} is 0", lambda: sp.simplify(elementary(g).rewrite(sp.exp)) == 0)


class _Search:
    def __init__(self, g: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> None:
        self._derivatives, self._ends = [g, forms.derivative(g)], (lo, hi)
        self._at = functools.cache(lambda place: Enclosure({x: around(place)}))

    def marks(self) -> list[Mark]:
        """In order. Boxes near x = ±1 come first, so that endless zeros are counted out where they are cheap."""
        pending, done, zeros = [(0.0, 0, *self._ends)], [], set()
        tickets = itertools.count(1)
        for count in range(1, _MAX_BOXES):
            *_, a, b = heapq.heappop(pending)
            if count % _BOXES_PER_ORDER == 0 or _width(a, b) < _NARROW ** len(self._derivatives):
                self._raise_order()
            if (marks := self._settled(a, b)) is not None:
                done.append((around(a).lo, marks))
                zeros |= {place for place, sign in marks if not sign and place not in self._ends}
            elif not self._is_sliver(a, b):
                if not _can_split(a, b):
                    break
                for part in itertools.pairwise((a, _middle(a, b), b)):
                    heapq.heappush(pending, (_remoteness(*part), next(tickets), *part))
            if len(zeros) > MAX_KINKS:
                raise EndlessZeros(
                    str(past_limit(f"there may be at most {MAX_KINKS} kinks, so none that are periodic"))
                )
            if not pending:
                return [mark for _, marks in sorted(done, key=lambda box: box[0]) for mark in marks]
        place = brief(_middle(a, b).evalf(3))
        raise ReadingError(
            f"the kinks cannot be found: the sign of {self._derivatives[0]} near x = {place} is not shown"
        )

    def _raise_order(self) -> None:
        if len(self._derivatives) <= _MAX_ORDER and sp.count_ops(self._derivatives[-1]) < _MAX_OPERATIONS:
            self._derivatives.append(forms.derivative(self._derivatives[-1]))

    def _is_sliver(self, a: sp.Expr, b: sp.Expr) -> bool:
        end = a if a in self._ends else b
        widest = around(end * _SLIVER or _SLIVER_AT_ZERO).size().lo
        return end in self._ends and end.is_finite and _width(a, b) < widest

    def _settled(self, a: sp.Expr, b: sp.Expr) -> list[Mark] | None:
        box = around(a).hull(around(b))
        ranges = Enclosure({x: box})
        signs = [ranges[self._derivatives[0]].sign]
        if not signs[0] and a.is_finite and b.is_finite:
            signs = self._taylor_signs(ranges, _middle(a, b))
        # The far form is dear, and pays only where the box is wide or has come late.
        if not any(signs) and (not (a.is_finite and b.is_finite) or len(self._derivatives) > 2):
            signs = [self._far_sign(box)]
        order = next((order for order, sign in enumerate(signs) if sign), None)
        if order is None:
            return None
        marks = [(a, signs[order]), (b, signs[order])]
        try:
            for lower in reversed(range(order)):
                marks = self._between(lower, [a, *(place for place, sign in marks[1:-1] if not sign), b])
        except _Unknown:
            return None
        return marks

    def _taylor_signs(self, ranges: Enclosure, centre: sp.Expr) -> list[int]:
        """Of each derivative, whose range the mean value theorem narrows by that of the next."""
        step, found = ranges[x].plus(around(centre).negated()), [ranges[self._derivatives[-1]]]
        for derivative in reversed(self._derivatives[:-1]):
            found.append(ranges[derivative].meet(self._at(centre)[derivative].plus(found[-1].times(step))))
        return [span.sign for span in reversed(found)]

    def _far_sign(self, box: Interval) -> int:
        g = self._derivatives[0]
        return far_form(g.xreplace({x: box.sign * x})).sign(box.size()) if box.sign else 0

    def _between(self, order: int, turns: list[sp.Expr]) -> list[Mark]:
        """The marks of a derivative that is monotonic between these places."""
        marks = [(turns[0], self._sign(order, turns[0]))]
        for turn in turns[1:]:
            (before, first), last = marks[-1], self._sign(order, turn)
            if first == last == 0:
                raise _Unknown
            if first * last < 0:
                marks.append((self._root(order, before, turn, first), 0))
            marks.append((turn, last))
        return marks

    def _sign(self, order: int, place: sp.Expr) -> int:
        g = self._derivatives[order]
        if sign := self._at(place)[g].sign or (order == 0 and self._far_sign(around(place))):
            return sign
        value = g.subs(x, place)
        if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or self._at(place)[g].size().hi == math.inf:
            raise _Unknown
        # At a plain cut, a value too small to see may be a saturated one, and no zero.
        if not (sign := number_sign(value)) and place.is_Rational and place not in self._ends and value != 0:
            raise _Unknown
        return sign

    def _root(self, order: int, a: sp.Expr, b: sp.Expr, first: int) -> sp.Expr:
        ends = (a, b)
        while a in ends or b in ends or b - a > _BRACKET * abs(a):
            if not _can_split(a, b):
                raise _Unknown
            middle = _middle(a, b)
            if not (sign := self._sign(order, middle)):
                return middle
            a, b = (middle, b) if sign == first else (a, middle)
        root = root_between(self._derivatives[order], a, b)
        return _named(self._derivatives[order], root) if order else root


def _middle(a: sp.Expr, b: sp.Expr) -> sp.Rational:
    """A short binary fraction between a and b: 0 if it can be, and by magnitude where they are far apart."""
    lo, hi = around(a).hi, around(b).lo
    if lo < 0:
        return sp.S.Zero if hi > 0 else -_middle(-b, -a)
    if lo == 0:
        return sp.S.One if hi > 2 else sp.S(2) ** (5 * _magnitude(hi) // 4 - 3)
    first = _magnitude(lo)
    last = _magnitude(hi) if hi < math.inf else max(3 * first + 3, -first)
    if last - first > 2:
        return sp.S(2) ** ((first + last) // 2)
    low, high = (sp.Rational(*map(int, end.as_integer_ratio())) for end in (lo, min(hi, 8 * lo)))
    unit = sp.S(2) ** (_magnitude(around(high - low).lo) - 2)
    return (low + high) // (2 * unit) * unit


def _magnitude(value: float) -> int:
    top, bottom = value.as_integer_ratio()
    return top.bit_length() - bottom.bit_length()


def _can_split(a: sp.Expr, b: sp.Expr) -> bool:
    least, width = around(a).hull(around(b)).size().lo, _width(a, b)
    return width > least * _FINEST and width * _FURTHEST > 1 and least < _FURTHEST


def _width(a: sp.Expr, b: sp.Expr) -> float:
    return around(b).plus(around(a).negated()).lo


def _remoteness(a: sp.Expr, b: sp.Expr) -> float:
    lo, hi = around(a).hull(around(b)).size()
    return float(max(lo, 1 / hi, 1))


def _named(g: sp.Expr, root: sp.Expr) -> sp.Expr:
    """A plain fraction, or such a multiple of π, where that is the root."""
    if not isinstance(root, Root):
        return root
    (_, lo, hi), value = root.args, root.evalf(20)
    for unit in (sp.S.One, sp.pi):
        guess = sp.Rational(float(value / unit)).limit_denominator(1000) * unit
        if lo <= guess <= hi and abs(guess - value) < 1e-15 * abs(value) and g.subs(x, guess) == 0:
            return guess
    return root
