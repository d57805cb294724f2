"""What the form of an activation says about close and opposite inputs."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod

import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.distribution import Distribution, Unbounded, limit
from symgeom.activation.gated import products
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation, rebuilt
from symgeom.laws.laws import Laws, derive
from symgeom.symbols import x, x1, x2


@dataclass(frozen=True)
class Traits:
    activation: Activation

    @cached_property
    def terms(self) -> list[tuple[Distribution, ...]]:
        """φ as a sum of products, with a factor for each of its inputs."""
        expr = self.activation.expr
        terms = products(expr) if self.activation.is_gated else [(expr,)]
        return [tuple(decompose(factor, Case()) for factor in term) for term in terms]

    @cached_property
    def parity(self) -> int:
        """1 if plainly even, −1 if plainly odd, else 0."""
        parities = {prod(factor.parity for factor in term) for term in self.terms}
        return parities.pop() if len(parities) == 1 else 0

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether plainly φ(a·x) = aᵖ·φ(x) for a > 0, so that parallel inputs stay parallel."""
        degrees = {sum(map(_degree, term)) for term in self.terms}
        return len(degrees) == 1 and degrees != {sp.nan}

    @cached_property
    def has_breaks(self) -> bool:
        return any(factor.breaks for term in self.terms for factor in term)

    @cached_property
    def breaks_off_centre(self) -> bool:
        return any(any(factor.breaks) for term in self.terms for factor in term)

    @cached_property
    def jumps_off_centre(self) -> bool:
        return any(_jumps_off_centre(factor) for term in self.terms for factor in term)

    def part_of_parity(self, parity: int) -> Laws:
        """The laws of the even part of φ, or of the odd part."""
        expr = self.activation.expr
        return derive(Activation((expr + parity * rebuilt(expr, {u: -u for u in (x, x1, x2)})) / 2))

    @cached_property
    def centred(self) -> Activation:
        """φ less its value at 0. LayerNorm cannot tell the two apart, and with this one less cancels there."""
        try:
            value = sum(prod(map(_at_zero, term)) for term in self.terms)
        except Unbounded:
            value = 0
        return self.activation if value == 0 else Activation(self.activation.expr - value)


@lru_cache(maxsize=32)
def traits(activation: Activation) -> Traits:
    return Traits(activation)


def _degree(f: Distribution) -> sp.Expr:
    degrees = {sp.cancel(x * piece.diff(x) / piece) if _is_power(piece) else sp.nan for piece in f.pieces if piece != 0}
    return sp.nan if any(f.breaks) or len(degrees) != 1 else degrees.pop()


def _is_power(piece: sp.Expr) -> bool:
    base, exponent = piece.as_independent(x, as_Add=False)[1].as_base_exp()
    return base in (1, x, -x) and not exponent.has(x)


def _jumps_off_centre(f: Distribution) -> bool:
    sides = zip(f.breaks, f.pieces, f.pieces[1:], strict=False)
    return any(Distribution((place,), (left, right)).diff().deltas for place, left, right in sides if place != 0)


def _at_zero(f: Distribution) -> sp.Expr:
    """The middle of the jump, if there is one."""
    left, right = (f.pieces[sum(bool(test(place, 0)) for place in f.breaks)] for test in (sp.Lt, sp.Le))
    return (limit(left, sp.S.Zero, -1) + limit(right, sp.S.Zero, 1)) / 2
