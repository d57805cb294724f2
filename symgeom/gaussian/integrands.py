"""A function of one variable, with primes in it, as a distribution.

A step times a delta is the limit of smoothed activations: φ′²·φ″ is (φ′³)′/3, whatever φ′(0) is taken to be.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cmp_to_key, lru_cache, partial

import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.distribution import Delta, Distribution, Unbounded, collected_deltas, limit
from symgeom.activation.forms import chain_rule
from symgeom.activation.pieces import decompose
from symgeom.activation.roots import compare
from symgeom.gaussian.language import Applied, Outside, outermost
from symgeom.special import brief
from symgeom.symbols import x


class InfiniteSquare(Outside):
    """The square of a delta. Its mean is +∞, but nothing more can be built from it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"a product of deltas at one place ({reason})")
        self.reason = reason


def pieces_of(expr: sp.Expr, case: Case, allows_poles: bool) -> Distribution:
    """`decompose`, remembered where no parameter has been decided."""
    return decompose(expr, case, allows_poles) if case.signs or case.values else _undecided(expr, allows_poles)


@lru_cache(maxsize=128)
def _undecided(expr: sp.Expr, allows_poles: bool) -> Distribution:
    return decompose(expr, Case(), allows_poles)


def combined(join: Callable[..., sp.Expr], functions: Sequence[Distribution], case: Case) -> Distribution:
    """`join` of their pieces, between the breakpoints of them all. Deltas are left out."""
    if len({f.breaks for f in functions}) == 1:
        return Distribution(functions[0].breaks, tuple(map(join, *(f.pieces for f in functions))))
    order = cmp_to_key(partial(compare, case=case))
    places = sorted(dict.fromkeys(place for f in functions for place in f.breaks), key=order)
    breaks = [place for k, place in enumerate(places) if not k or compare(places[k - 1], place, case)]
    pieces = [join(*(piece_beside(f, place, 1, case) for f in functions)) for place in (-sp.oo, *breaks)]
    return Distribution(tuple(breaks), tuple(pieces))


def multiplied(f: Distribution, g: Distribution, case: Case) -> Distribution | None:
    """None if a delta of one meets a breakpoint or a delta of the other."""
    deltas = []
    for own, other in ((f, g), (g, f)):
        for d in own.deltas:
            if not all(compare(d.place, place, case) for place in (*other.breaks, *(e.place for e in other.deltas))):
                return None
            piece = piece_beside(other, d.place, 1, case)
            slopes = ((-1) ** k * piece.diff(x, k).subs(x, d.place) for k in range(d.order + 1))
            deltas += [
                Delta(d.place, d.order - k, sp.binomial(d.order, k) * s * d.weight) for k, s in enumerate(slopes)
            ]
    return replace(combined(sp.Mul, (f, g), case), deltas=collected_deltas(deltas))


def piece_beside(f: Distribution, place: sp.Expr, side: int, case: Case) -> sp.Expr:
    """The piece just to the right of a place (side 1), or to its left (−1)."""
    return f.pieces[sum(compare(end, place, case) < (side > 0) for end in f.breaks)]


def one_sided(f: Distribution, place: sp.Expr, case: Case) -> tuple[sp.Expr, sp.Expr]:
    left, right = (limit(piece_beside(f, place, side, case), place, side) for side in (-1, 1))
    return left, right


class Integrands:
    """In one case of the parameters."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._leaf = cache(self._differentiated)

    def __call__(self, expr: sp.Expr) -> Distribution:
        if not expr.has(Applied):
            return pieces_of(expr, self.case, True)
        try:
            return self._polynomial(self._in_leaves(expr))
        except Unbounded as error:
            if _is_square(expr):
                name = _primed(expr.base.order)
                raise InfiniteSquare(f"{error}, so the square of {name} has no finite mean") from None
            raise

    def value(self, node: Applied) -> sp.Expr:
        """At an argument that does not vary."""
        f = self._leaf(Applied(node.function, node.args[1], x))
        left, right = one_sided(f, node.argument, self.case)
        if self.case.sign(left - right) or any(not compare(d.place, node.argument, self.case) for d in f.deltas):
            raise Outside(f"{_primed(node.order)} has no one value at {brief(node.argument)}")
        return right

    def _in_leaves(self, expr: sp.Expr) -> sp.Expr:
        """As a polynomial in x and in `Applied` nodes."""
        if isinstance(expr, Applied) or expr == x or x not in expr.free_symbols:
            return expr
        if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 0):
            return expr.func(*map(self._in_leaves, expr.args))
        return Applied(sp.Lambda(x, self._written_out(expr)), sp.S.Zero, x)

    def _written_out(self, expr: sp.Expr) -> sp.Expr:
        def written(node: Applied) -> sp.Expr:
            inside = self._written_out(node.argument)
            if not node.order:
                return node.function(inside)
            if (f := self._leaf(Applied(node.function, node.args[1], x))).deltas:
                raise Outside(f"{_primed(node.order)} holds a delta, so it may only be a factor, of a linear argument")
            for level in pieces_of(inside, self.case, True).pieces if f.breaks else ():
                if not level.has(x):  # It refuses a level at which the derivative jumps.
                    self.value(Applied(node.function, node.args[1], level))
            return f.as_expr().xreplace({x: inside})

        return expr.xreplace({node: written(node) for node in outermost(expr, Applied)})

    def _differentiated(self, node: Applied) -> Distribution:
        rate = chain_rule(node.argument, x) if node.argument.is_polynomial(x) and not node.argument.has(Applied) else x
        if not node.order or rate.has(x) or not self.case.sign(rate):
            return pieces_of(self._written_out(node), self.case, True)
        slope = self._leaf(node.with_order(node.order - 1)).diff()
        deltas = tuple(Delta(d.place, d.order, d.weight / rate) for d in slope.deltas if self.case.sign(d.weight))
        return Distribution(slope.breaks, tuple(piece / rate for piece in slope.pieces), deltas)

    def _regular(self, expr: sp.Expr) -> Distribution:
        leaves = sorted(set(outermost(expr, Applied)), key=sp.default_sort_key)
        if not leaves:
            return Distribution((), (expr,))
        return combined(
            lambda *pieces: expr.xreplace(dict(zip(leaves, pieces, strict=True))),
            [self._leaf(leaf) for leaf in leaves],
            self.case,
        )

    def _polynomial(self, expr: sp.Expr) -> Distribution:
        if _is_square(expr):
            self._refuse_deltas(expr.base)
        regular, deltas = self._regular(expr), []
        spiky = [leaf for leaf in dict.fromkeys(outermost(expr, Applied)) if self._leaf(leaf).deltas]
        for powers, factor in _by_powers(expr, spiky) if spiky else ():
            if sum(powers) > 1:
                raise Outside("a product of deltas at one place, or of two derivatives that hold deltas")
            if sum(powers):
                deltas += self._deltas(factor, spiky[powers.index(1)])
        return Distribution(regular.breaks, regular.pieces, collected_deltas(deltas))

    def _refuse_deltas(self, node: Applied) -> None:
        for order in range(1, node.order + 1):
            for delta in self._leaf(node.with_order(order)).deltas:
                raise InfiniteSquare(
                    f"{_primed(order - 1)} jumps at x = {brief(delta.place)}, so {_primed(order)} holds a delta, "
                    f"and the square of {_primed(node.order)} has no finite mean"
                )

    def _deltas(self, factor: sp.Expr, node: Applied) -> list[Delta]:
        """Those of factor·node."""
        lower, rate = node.with_order(node.order - 1), node.argument.diff(x)
        if self._leaf(lower).deltas:  # F·g′ = (F·g)′ − F′·g lowers their order.
            try:
                parts = self._polynomial(factor * lower).diff(), self._polynomial(factor.diff(x) * lower)
            except InfiniteSquare:
                raise Outside("a product of deltas at one place, once it is integrated by parts") from None
            signed = zip((1, -1), parts, strict=True)
            return [Delta(d.place, d.order, sign * d.weight / rate) for sign, f in signed for d in f.deltas]
        deltas = []
        for place in (delta.place for delta in self._leaf(node).deltas):
            before, after = one_sided(self._leaf(lower), place, self.case)
            for (power,), coefficient in _by_powers(factor, [lower]):
                left, right = one_sided(self._regular(coefficient), place, self.case)
                if self.case.sign(left - right):
                    raise Outside(
                        f"a delta meets the step of another function at x = {brief(place)}, "
                        "where the value depends on how each is smoothed"
                    )
                climb = (after ** (power + 1) - before ** (power + 1)) / (power + 1)
                deltas.append(Delta(place, 0, right * climb / rate))
        return deltas


def _by_powers(expr: sp.Expr, leaves: list[Applied]) -> list[tuple[tuple[int, ...], sp.Expr]]:
    slots = {leaf: sp.Dummy() for leaf in (*leaves, *outermost(expr, Applied))}
    terms = sp.Poly(expr.xreplace(slots), *(slots[leaf] for leaf in leaves)).terms()
    return [(powers, factor.xreplace({slot: leaf for leaf, slot in slots.items()})) for powers, factor in terms]


def _is_square(expr: sp.Expr) -> bool:
    return bool(expr.is_Pow and isinstance(expr.base, Applied) and expr.exp.is_even and expr.exp > 0)


def _primed(order: int) -> str:
    return "φ" + ("″" if order == 2 else "′" * order)
