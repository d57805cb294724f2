"""A function as smooth pieces between breakpoints, plus deltas: the form that is closed under derivatives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom.activation import forms, taylor
from symgeom.activation.cases import NeedsValues, number_sign
from symgeom.activation.limits import bounded_effort
from symgeom.errors import UndefinedError
from symgeom.special import Choice, brief, elementary
from symgeom.symbols import x


class Unbounded(UndefinedError):
    """A piece grows without bound at a breakpoint, so its jump there has no value."""


@dataclass(frozen=True)
class Delta:
    """weight·δ^(order)(x − place)."""

    place: sp.Expr
    order: int
    weight: sp.Expr


@dataclass(frozen=True)
class Distribution:
    breaks: tuple[sp.Expr, ...]
    pieces: tuple[sp.Expr, ...]
    deltas: tuple[Delta, ...] = ()

    def spans(self) -> Iterator[tuple[sp.Expr, sp.Expr, sp.Expr]]:
        return zip((-sp.oo, *self.breaks), (*self.breaks, sp.oo), self.pieces, strict=True)

    @property
    def is_zero(self) -> bool:
        return not self.deltas and all(piece == 0 for piece in self.pieces)

    @property
    def is_constant(self) -> bool:
        return not (self.breaks or self.deltas or self.pieces[0].has(x))

    @property
    def is_nonnegative(self) -> bool:
        """Plainly so."""
        return not self.deltas and all(map(is_square, self.pieces))

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        weights = [part for delta in self.deltas for part in (delta.place, delta.weight)]
        return sp.Tuple(*self.breaks, *self.pieces, *weights).free_symbols - {x}

    def regular(self, change: Callable[[sp.Expr], sp.Expr] = lambda piece: piece) -> "Distribution":
        """The pieces alone, each changed."""
        return Distribution(self.breaks, tuple(map(change, self.pieces)))

    def subs(self, values: dict[sp.Symbol, sp.Expr]) -> "Distribution":
        deltas = [Delta(d.place.xreplace(values), d.order, d.weight.xreplace(values)) for d in self.deltas]
        breaks, pieces = (tuple(part.xreplace(values) for part in parts) for parts in (self.breaks, self.pieces))
        return Distribution(breaks, pieces, collected_deltas(deltas))

    def stretched(self, factor: sp.Expr) -> "Distribution":
        """f(factor·x), for a factor of known sign."""
        side = 1 if factor.is_positive else -1
        pieces = tuple(piece.xreplace({x: factor * x}) for piece in self.pieces)
        deltas = (Delta(d.place / factor, d.order, side * d.weight / factor ** (d.order + 1)) for d in self.deltas)
        return Distribution(tuple(place / factor for place in self.breaks)[::side], pieces[::side], tuple(deltas))

    @cached_property
    def parity(self) -> int:
        """1 if plainly even, −1 if plainly odd, else 0."""
        if self.breaks != tuple(-place for place in reversed(self.breaks)) or sp.Tuple(*self.pieces).has(AppliedUndef):
            return 0
        for sign in (1, -1):
            mirrored = {Delta(-d.place, d.order, sign * (-1) ** d.order * d.weight) for d in self.deltas}
            pairs = zip(self.pieces, reversed(self.pieces), strict=True)
            if mirrored == set(self.deltas) and all(forms.mirrors(a, b, sign) for a, b in pairs):
                return sign
        return 0

    def jumps(self) -> list[tuple[sp.Expr, sp.Expr]]:
        sides = zip(self.breaks, self.pieces, self.pieces[1:], strict=False)
        return [(place, limit(right, place, 1) - limit(left, place, -1)) for place, left, right in sides]

    def diff(self, symbol: sp.Symbol = x) -> "Distribution":
        """In x or in a parameter. A jump that moves relative to x leaves a delta."""

        def speed(place: sp.Expr) -> sp.Expr:
            return (x - place).diff(symbol)

        moves = any(speed(place) != 0 for place in self.breaks)
        deltas = [Delta(place, 0, jump * speed(place)) for place, jump in (self.jumps() if moves else [])]
        for delta in self.deltas:
            deltas.append(Delta(delta.place, delta.order + 1, delta.weight * speed(delta.place)))
            deltas.append(Delta(delta.place, delta.order, delta.weight.diff(symbol)))
        pieces = tuple(forms.derivative(piece, symbol) for piece in self.pieces)
        return Distribution(self.breaks, pieces, collected_deltas(deltas))

    def dilated(self) -> "Distribution":
        """x·f′(x), which exists even where f′ is unbounded at 0."""
        sides = zip(self.breaks, self.pieces, self.pieces[1:], strict=False)
        deltas = [Delta(k, 0, k * (limit(right, k, 1) - limit(left, k, -1))) for k, left, right in sides if k != 0]
        for d in self.deltas:
            deltas += [
                Delta(d.place, d.order + 1, d.weight * d.place),
                Delta(d.place, d.order, -(d.order + 1) * d.weight),
            ]
        return Distribution(
            self.breaks, tuple(x * forms.derivative(piece) for piece in self.pieces), collected_deltas(deltas)
        )

    def as_expr(self) -> sp.Expr:
        """With choices, since SymPy would fold a Piecewise into any integral that holds it."""
        smooth = self.pieces[-1]
        for place, piece in zip(self.breaks[::-1], self.pieces[-2::-1], strict=True):
            smooth = smooth if piece == smooth else Choice(sp.Heaviside(place - x, 0), piece, smooth)
        return smooth + sp.Add(*(d.weight * sp.DiracDelta(x - d.place, d.order) for d in self.deltas))


def collected_deltas(deltas: list[Delta]) -> tuple[Delta, ...]:
    weights: dict[tuple[sp.Expr, int], sp.Expr] = {}
    for delta in deltas:
        weights[delta.place, delta.order] = sp.expand(weights.get((delta.place, delta.order), 0) + delta.weight)
    return tuple(
        Delta(place, order, weight)
        for (place, order), weight in weights.items()
        if not weight.is_number or number_sign(weight) != 0
    )


def is_square(piece: sp.Expr) -> bool:
    """Whether each factor is an even power, or is otherwise known not to be negative."""
    return all((factor.is_Pow and factor.exp.is_even) or factor.is_nonnegative for factor in sp.Mul.make_args(piece))


def is_regular_at(piece: sp.Expr, place: sp.Expr) -> bool:
    """True if no denominator, root or logarithm in the piece vanishes there."""
    risky = [p.base for p in piece.atoms(sp.Pow) if not (p.exp.is_Integer and p.exp > 0)]
    risky += [log.args[0] for log in piece.atoms(sp.log)]
    values = [base.subs(x, place) for base in risky if base.has(x)]
    return not any(v.has(sp.nan, sp.zoo) or v == 0 or (v.is_number and number_sign(v) == 0) for v in values)


@lru_cache(maxsize=1024)
def leading_term(piece: sp.Expr, place: sp.Expr, side: int) -> tuple[sp.Expr, sp.Expr]:
    """(a, p) with piece(place + side·t) ~ a·t^p as t → 0+. A logarithm of t counts as part of a."""
    task = f"the behaviour of the activation at x = {brief(place)}"
    return bounded_effort(task, lambda: _leading_term(piece, place, piece.xreplace({x: place + side * taylor.t})))


def _leading_term(piece: sp.Expr, place: sp.Expr, near: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    try:
        # Exact coefficients swell at an irrational place, and only a finite limit needs one.
        exact = bool(place.is_Rational) or near.free_symbols != {taylor.t}
        found = taylor.powers(near, 1, exact)
        if not exact and min(found, default=1) == 0:
            found = taylor.powers(near, 1)
        return (found[min(found)], min(found)) if found else (sp.S.One, sp.S.One)
    except taylor.NoSeries:
        if piece.free_symbols != {x}:
            raise NeedsValues(f"the behaviour at x = {brief(place)} cannot be found") from None
    try:
        return elementary(near).leadterm(taylor.t)
    except (ValueError, NotImplementedError, sp.PoleError):
        value = sp.limit(elementary(near), taylor.t, 0, "+")
    if value.is_infinite:
        return sp.sign(value), -sp.oo
    if not value.is_number or value.has(sp.AccumBounds, sp.Limit, sp.nan):
        raise Unbounded(f"{piece} has no limit at x = {brief(place)}")
    return (value, sp.S.Zero) if value != 0 else (sp.S.One, sp.S.One)


def limit(piece: sp.Expr, place: sp.Expr, side: int) -> sp.Expr:
    """The limit from the right (side 1) or the left (−1)."""
    if is_regular_at(piece, place):
        return piece.subs(x, place)
    coefficient, power = leading_term(piece, place, side)
    if power > 0:
        return sp.S.Zero
    if power < 0 or coefficient.has(taylor.t):
        raise Unbounded(f"{piece} is unbounded at x = {brief(place)}")
    return coefficient
