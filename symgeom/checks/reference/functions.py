"""A function of x with primes in it, made ready for quadrature."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial

import mpmath
import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.features import inner_arguments
from symgeom.activation.forms import canonical
from symgeom.checks.reference.estimates import weights_for
from symgeom.errors import UndefinedError
from symgeom.gaussian.integrands import pieces_of
from symgeom.gaussian.language import Applied, outermost
from symgeom.mpfunctions import context
from symgeom.numerics.blueprint import Integrand, Piece
from symgeom.special import Choice, numeric
from symgeom.symbols import x

Delta = tuple[sp.Expr, int, mpmath.mpf]
# A sum of terms keeps this many digits fewer than the precision.
_NOISE = 10
# Split points that agree to so many digits are one.
_SAME_PLACE = 60
_COSTLY = {"Phi", "erf", "erfc", "tanh", "softplus", "sigmoid", "atan"}


class Function:
    """Between its split points it is `smooth`, whose derivatives are those of the branch taken."""

    def __init__(self, expr: sp.Expr, digits: int) -> None:
        self.expr, self._digits, self.smooth = expr, digits, written_out(expr)
        self.splits = splits_of(expr)
        hints = {hint for part in _unprimed(expr) for hint in _hints(part)}
        self._hints = tuple(sorted(hints, key=sp.default_sort_key))
        # A delta needs a linear argument: the language refuses any other.
        self._nodes = [node for node in set(outermost(expr, Applied)) if _rate(node) is not None]
        self._jump = cache(self._found_jump)
        self.maker = cache(self._maker)

    def _maker(self, part: str) -> Callable[[mpmath.MPContext], Integrand]:
        """Of its real part ("re"), or its imaginary part ("im"). Only a function with i in it may be complex."""

        def make(mp: mpmath.MPContext) -> Integrand:
            whole, inner = numeric(self.smooth, (x,), _Remembering(mp)), _levels(self._hints, mp)
            taken = getattr(mp, part) if self.expr.has(sp.I) else mp.convert
            piece = Piece(lambda at: taken(whole(at)), inner)
            breaks = [_number(split, mp) for split in self.splits]
            deltas = [(_number(place, mp), order, taken(weight)) for place, order, weight in self.deltas]
            return Integrand([piece] * (len(breaks) + 1), breaks, deltas)

        return make

    @cached_property
    def infinite(self) -> mpmath.mpf:
        """±∞ for the square of a delta, or for growth as fast as 1/distance toward a split point; else 0."""
        mp = context(200)
        f, found = numeric(self.smooth, (x,), mp), [w for _, _, w in self.deltas if mp.isinf(w)]
        for split, side in itertools.product(self.splits, (-1, 1)):
            far, near = (
                f(_number(split, mp) + step) * abs(step) for step in (side * mp.mpf(10) ** -n for n in (20, 40))
            )
            found += [mp.sign(near) * mp.inf] * bool(abs(near) > 0.99 * abs(far) > 0)
        return mp.fsum(found)

    @cached_property
    def jumps_at_zero(self) -> bool:
        """Whether its value at 0 differs from a one-sided limit."""
        mp = context(200)
        f, steps = numeric(self.smooth, (x,), mp), [mp.mpf(10) ** -n for n in (40, 80)]
        with suppress(ZeroDivisionError):
            return any(_limit(*(f(side * step) - f(mp.zero) for step in steps)) for side in (-1, 1) if 0 in self.splits)
        return False

    def outgrows(self, variance: Fraction) -> mpmath.mpf:
        """±∞ if it grows as fast as the density falls; else 0."""
        mp = context(200)
        f, far = numeric(self.smooth, (x,), mp), mp.mpf(10) ** 40 * mp.sqrt(mp.convert(variance))
        tails = [f(at) * at * mp.exp(-at * at / mp.convert(2 * variance)) for at in (-far, far)]
        return mp.fsum(
            side * mp.sign(tail) * mp.inf for side, tail in zip((-1, 1), tails, strict=True) if abs(tail) > 1
        )

    @cached_property
    def deltas(self) -> list[Delta]:
        """(place, order, weight): the limits of its moments over a window in which every jump is smoothed."""
        deltas = []
        for split in self.splits:
            spiky = [node for node in self._nodes if self._holds_delta(node, split)]
            if spiky:
                far, near = (self._moments(split, self._digits + more) for more in (_NOISE, 2 * _NOISE))
                for order, weight in enumerate(map(_limit, far, near)):
                    deltas += [(split, order, (-1) ** order * weight / math.factorial(order))] * bool(weight)
                    if mpmath.isinf(weight):
                        if order:
                            raise UndefinedError("a product of deltas at one place has no limit")
                        break
        return deltas

    def _holds_delta(self, node: Applied, split: sp.Expr) -> bool:
        jumps = [self._jump(node.with_order(order), split) for order in range(node.order)]
        return any(jumps) and all(map(mpmath.isfinite, jumps))

    @cached_property
    def _sharpness(self) -> int:
        """In a window of width ε, it is at most of size ε to minus this power."""
        return _degree(self.expr, lambda node: node.order)

    def _found_jump(self, node: Applied, split: sp.Expr) -> mpmath.mpf:
        """A jump keeps its size as the two sides close in; a continuous change does not."""
        sizes, least = [], (self._digits + 2 * _NOISE) * (self._sharpness + 1)
        for power in (least, 2 * least):
            mp = context(5 * power)
            f, place, step = numeric(written_out(node), (x,), mp), _number(split, mp), mp.mpf(10) ** -power
            sizes.append(_sum(mp, [f(place + step), -f(place - step)]))
        return _limit(*sizes)

    def _moments(self, split: sp.Expr, power: int) -> list[mpmath.mpf]:
        """∫ f·t^j dt for t = x − split from 0 to 10^−power."""
        highest, slots = max(node.order for node in self._nodes), {node: sp.Dummy() for node in self._nodes}
        count = _degree(self.expr, lambda node: 3 * highest + 1) + 2 * self._sharpness + 2
        mp = context(power * (self._sharpness + 3) + count)
        width, place = mp.mpf(10) ** -power, _number(split, mp)
        outer = numeric(written_out(self.expr.xreplace(slots)), (x, *slots.values()), mp)
        leaves = [self._smoothed(node, split, highest, width) for node in slots]
        nodes = tuple(range(1, 2 * count, 2))
        weights = weights_for(nodes, tuple(Fraction((2 * count) ** j, j + 1) for j in range(count)))
        ts = [width * node / (2 * count) for node in nodes]
        terms = [
            width * mp.convert(weight) * outer(place + t, *(leaf(t) for leaf in leaves))
            for weight, t in zip(weights, ts, strict=True)
        ]
        return [_sum(mp, [term * t**j for term, t in zip(terms, ts, strict=True)]) for j in range(self._sharpness)]

    def _smoothed(
        self, node: Applied, split: sp.Expr, highest: int, width: mpmath.mpf
    ) -> Callable[[mpmath.mpf], mpmath.mpf]:
        """In the window, the function is its right branch less a fading Taylor polynomial of its jump."""
        mp = width.context
        f, place, unit = numeric(written_out(node), (x,), mp), _number(split, mp), _number(_rate(node), mp) * width
        fading: dict[int, mpmath.mpf] = {}
        for order in range(highest + 1):
            if mp.isfinite(jump := mp.convert(self._jump(node.with_order(order), split))):
                for power, coefficient in _fade(highest):
                    term = jump * unit**order / math.factorial(order) * coefficient
                    fading[order + power] = fading.get(order + power, 0) + term
        slope = {p - node.order: a * math.perm(p, node.order) for p, a in fading.items() if p >= node.order}
        return lambda t: f(place + t) - mp.fsum(a * (t / width) ** p for p, a in slope.items()) / unit**node.order


function = lru_cache(maxsize=256)(Function)


class _Remembering:
    """A context that keeps the values of its costly functions, since the laws ask for them at the same nodes."""

    def __init__(self, mp: mpmath.MPContext) -> None:
        self._mp = mp

    def __getattr__(self, name: str) -> Callable[..., mpmath.mpf]:
        return partial(_remembered, self._mp, name) if name in _COSTLY else getattr(self._mp, name)


@lru_cache(maxsize=2**14)
def _remembered(mp: mpmath.MPContext, name: str, argument: mpmath.mpf) -> mpmath.mpf:
    return getattr(mp, name)(argument)


@lru_cache(maxsize=16)
def _levels(hints: tuple[sp.Expr, ...], mp: mpmath.MPContext) -> Callable[[mpmath.mpf], list[mpmath.mpf]]:
    """The inner arguments, which the means of one activation share."""
    functions = [numeric(hint, (x,), mp) for hint in hints]
    return lru_cache(maxsize=2**12)(lambda at: [mp.re(f(at)) for f in functions])


def _fade(n: int) -> list[tuple[int, int]]:
    """(power, coefficient) of the polynomial that falls from 1 at 0 to 0 at 1, with n derivatives zero at both."""
    rise = [(n + 1 + k, (-1) ** k * math.comb(n + k, k) * math.comb(2 * n + 1, n - k)) for k in range(n + 1)]
    return [(0, 1), *((power, -coefficient) for power, coefficient in rise)]


def _sum(mp: mpmath.MPContext, terms: list[mpmath.mpf]) -> mpmath.mpf:
    """0 if rounding is all that is left."""
    found = mp.fsum(terms)
    return found if abs(found) > mp.fsum(terms, absolute=True) * mp.eps * 10**_NOISE else mp.zero


def _limit(far: mpmath.mpf, near: mpmath.mpf) -> mpmath.mpf:
    """Of a value that falls, stays or grows."""
    if not far or abs(near) < abs(far) / 2:
        return near.context.zero
    return near * near.context.inf if abs(near) > 2 * abs(far) else near


def _degree(expr: sp.Expr, of_node: Callable[[Applied], int]) -> int:
    if isinstance(expr, Applied):
        return of_node(expr)
    degrees = [_degree(argument, of_node) for argument in expr.args]
    if expr.is_Pow and expr.exp.is_Integer:
        return degrees[0] * abs(int(expr.exp))
    return sum(degrees) if expr.is_Mul else max(degrees, default=0)


def _number(expr: sp.Expr, mp: mpmath.MPContext) -> mpmath.mpf:
    return mp.convert(numeric(expr, (), mp)())


def _rate(node: Applied) -> sp.Expr | None:
    """The slope of its argument, if that is linear."""
    rate = x if node.argument.has(Applied) or not node.argument.is_polynomial(x) else node.argument.diff(x)
    return None if rate.has(x) or rate == 0 else rate


def splits_of(expr: sp.Expr) -> list[sp.Expr]:
    """In ascending order."""
    found = [split for part in _unprimed(expr) for split in _breaks(part)]
    places = {split.evalf(_SAME_PLACE): split for split in found}
    return [places[place] for place in sorted(places)]


def _unprimed(expr: sp.Expr) -> Iterator[sp.Expr]:
    """The functions of x in which it is a polynomial, or of whose derivatives it is."""
    if isinstance(expr, Applied):
        yield expr.function(written_out(expr.argument))
    elif expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 0):
        yield from itertools.chain(*map(_unprimed, expr.args))
    elif not expr.is_Atom and expr.has(x):
        yield from itertools.chain(*map(_unprimed, outermost(expr, Applied)))
        yield expr.xreplace({node: written_out(node) for node in outermost(expr, Applied)})


def _breaks(expr: sp.Expr) -> tuple[sp.Expr, ...]:
    return () if expr.has(sp.I) else pieces_of(expr, Case(), True).breaks


@lru_cache(maxsize=256)
def _hints(expr: sp.Expr) -> list[sp.Expr]:
    return inner_arguments(written_out(canonical(expr.xreplace({sp.I: sp.S.One}))), _breaks(expr))


@lru_cache(maxsize=256)
def _derivative(f: sp.Lambda, order: int) -> sp.Expr:
    return _derivative(f, order - 1).diff(x) if order else written_out(f(x))


def written_out(expr: sp.Expr) -> sp.Expr:
    """With every kink and step as a choice between branches, and every prime as the derivative of the branch taken."""
    if isinstance(expr, Applied):
        return _derivative(expr.function, expr.order).xreplace({x: written_out(expr.argument)})
    if expr.is_number or expr.is_Atom:
        return expr.doit() if expr.has(sp.Max, sp.Min, sp.Abs) else expr
    first, *others = map(written_out, expr.args)
    if isinstance(expr, sp.Max | sp.Min):
        for other in others:
            first = Choice(_is_positive(first - other if isinstance(expr, sp.Max) else other - first), first, other)
        return first
    if not isinstance(expr, sp.Abs | sp.sign | sp.Heaviside):
        return expr.func(first, *others)
    branches = {sp.Abs: (first, 0, -first), sp.sign: (1, 0, -1), sp.Heaviside: (1, expr.args[-1], 0)}
    above, level, below = branches[expr.func]
    return Choice(_is_positive(first), above, Choice(_is_positive(-first), below, level))


def _is_positive(expr: sp.Expr) -> sp.Expr:
    return sp.Heaviside(expr, 0, evaluate=False)
