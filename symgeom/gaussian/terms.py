"""Bring a function into the family  polynomial(x) · exp(e2·x² + e1·x + e0) · gates(x),  and keep what is left."""

import functools
from collections import defaultdict
from dataclasses import dataclass

import sympy as sp

from symgeom.activation.distribution import Distribution
from symgeom.special import Phi
from symgeom.symbols import x

_MAX_TERMS = 600
_ZERO, _HALF = sp.S.Zero, sp.S.Half
# F(z) as a sum of weight·exp(k·z), by k and weight.
_EXPONENTIALS = {
    sp.exp: [(1, sp.S.One)],
    sp.cosh: [(1, _HALF), (-1, _HALF)],
    sp.sinh: [(1, _HALF), (-1, -_HALF)],
    sp.cos: [(sp.I, _HALF), (-sp.I, _HALF)],
    sp.sin: [(sp.I, -sp.I / 2), (-sp.I, sp.I / 2)],
}


@dataclass(frozen=True)
class Gate:
    """P(slope·x + offset + ε > 0) with ε ~ N(0, noise): a step without noise, Φ with it.

    `order` counts derivatives in the offset, so a step of order 1 is a delta.
    """

    slope: sp.Expr
    offset: sp.Expr
    noise: sp.Expr = _ZERO
    order: int = 0

    def as_expr(self) -> sp.Expr:
        level = self.slope * x + self.offset
        if self.order:
            return sp.DiracDelta(level, self.order - 1)
        return Phi(level / sp.sqrt(self.noise)) if self.noise != 0 else sp.Heaviside(level)


@dataclass(frozen=True)
class Shape:
    """What multiplies a polynomial. `rest` is 1 inside the family."""

    exponent: tuple[sp.Expr, sp.Expr, sp.Expr] = (_ZERO, _ZERO, _ZERO)
    gates: tuple[Gate, ...] = ()
    rest: sp.Expr = sp.S.One

    def __mul__(self, other: "Shape") -> "Shape":
        e0, e1, e2 = (a + b for a, b in zip(self.exponent, other.exponent, strict=True))
        return Shape((e0, e1, e2), tuple(sorted(self.gates + other.gates, key=_gate_order)), self.rest * other.rest)

    @property
    def oscillates(self) -> bool:
        return any(part.has(sp.I) for part in self.exponent)

    def as_expr(self) -> sp.Expr:
        exponent = sum(part * x**power for power, part in enumerate(self.exponent))
        return sp.exp(exponent) * sp.Mul(*(gate.as_expr() for gate in self.gates)) * self.rest


def _gate_order(gate: Gate) -> tuple[object, ...]:
    return sp.default_sort_key(sp.Tuple(gate.noise, gate.slope, gate.offset))


# The coefficient of each power of x, by shape.
Terms = dict[Shape, dict[int, sp.Expr]]


def as_expr(terms: Terms) -> sp.Expr:
    """The real part, so that conjugate exponentials come back as sines and cosines."""
    parts = []
    for shape, polynomial in terms.items():
        factor = sp.Add(*(value * x**power for power, value in polynomial.items()))
        phase = sp.Add(*(part.coeff(sp.I) * x**power for power, part in enumerate(shape.exponent)))
        e0, e1, e2 = (part.subs(sp.I, 0) for part in shape.exponent)
        wave = sp.expand(factor).subs(sp.I, 0) * sp.cos(phase) - sp.expand(factor).coeff(sp.I) * sp.sin(phase)
        parts.append(wave * Shape((e0, e1, e2), shape.gates, shape.rest).as_expr())
    return sp.Add(*parts)


def split(f: Distribution, max_gates: int) -> tuple[Terms, Distribution]:
    """The terms in the family with at most so many gates, and the rest of f."""
    expanded = [_expanded(piece) for piece in f.pieces]
    if len(expanded) == 1:
        kept = [{shape: p for shape, p in expanded[0].items() if _is_integrable(shape, max_gates)}]
    else:
        shared = {shape: p for shape, p in expanded[0].items() if all(e.get(shape) == p for e in expanded)}
        kept = [
            {
                shape: p
                for shape, p in terms.items()
                if _is_integrable(shape, max_gates) and (shape in shared or _takes_a_step(shape, max_gates, lo, hi))
            }
            for terms, (lo, hi, _) in zip(expanded, f.spans(), strict=True)
        ]
    rests = [
        piece if not family else as_expr({shape: p for shape, p in terms.items() if shape not in family})
        for piece, terms, family in zip(f.pieces, expanded, kept, strict=True)
    ]
    deltas = [{Shape(gates=(Gate(sp.S.One, -d.place, order=d.order + 1),)): {0: d.weight}} for d in f.deltas]
    return _sum([_stepped(f.breaks, kept), *deltas]), Distribution(f.breaks, tuple(rests))


def _is_integrable(shape: Shape, max_gates: int) -> bool:
    is_gated_wave = shape.oscillates and bool(shape.gates)
    return shape.rest == 1 and len(shape.gates) <= max_gates and not is_gated_wave


def _takes_a_step(shape: Shape, max_gates: int, lo: sp.Expr, hi: sp.Expr) -> bool:
    # A growing Gaussian on a bounded piece would be a difference of two divergent tails.
    converges = (
        shape.exponent[2].is_nonpositive or ((lo.is_infinite and hi <= 0) or (hi.is_infinite and lo >= 0)) is sp.true
    )
    return len(shape.gates) < max_gates and not shape.oscillates and bool(converges)


def _stepped(breaks: tuple[sp.Expr, ...], pieces: list[Terms]) -> Terms:
    """Start from the piece that holds 0 and step outward, so that each correction lives in a tail."""
    centre = sum(
        1 for place in breaks if place.is_negative or (not place.is_number and place.could_extract_minus_sign())
    )
    layers = list(pieces)
    if centre < len(breaks) and breaks[centre] == 0:  # Both sides start at 0, from what they share.
        left, right = pieces[centre : centre + 2]
        layers.insert(centre + 1, {shape: p for shape, p in left.items() if right.get(shape) == p})
        breaks, centre = (*breaks[:centre], _ZERO, *breaks[centre:]), centre + 1
    parts = [layers[centre]]
    for index, place in enumerate(breaks):
        side = sp.S.One if index >= centre else sp.S.NegativeOne
        change = _sum([layers[index + 1], _product(layers[index], _constant(sp.S.NegativeOne))])
        parts.append(_product(change, {Shape(gates=(Gate(side, -side * place),)): {0: side}}))
    return _sum(parts)


def _constant(value: sp.Expr) -> Terms:
    return {Shape(): {0: value}} if value != 0 else {}


def _sum(parts: list[Terms]) -> Terms:
    collected: dict[Shape, dict[int, list[sp.Expr]]] = defaultdict(lambda: defaultdict(list))
    for terms in parts:
        for shape, polynomial in terms.items():
            for power, value in polynomial.items():
                collected[shape][power].append(value)
    totals = {s: {n: sp.expand(sp.Add(*values)) for n, values in p.items()} for s, p in collected.items()}
    return {s: nonzero for s, p in totals.items() if (nonzero := {n: value for n, value in p.items() if value != 0})}


def _product(left: Terms, right: Terms) -> Terms:
    if (
        sum(map(len, left.values())) * sum(map(len, right.values())) > 10 * _MAX_TERMS
        or len(left) * len(right) > _MAX_TERMS
    ):
        raise OverflowError
    return _sum(
        [{a * b: {m + n: p[m] * r[n] for n in r}} for a, p in left.items() for b, r in right.items() for m in p]
    )


@functools.lru_cache(maxsize=512)
def _expanded(expr: sp.Expr) -> Terms:
    if not expr.has(x):
        return _constant(expr)
    if expr == x:
        return {Shape(): {1: sp.S.One}}
    try:
        if expr.is_Add:
            return _sum([_expanded(term) for term in expr.args])
        if expr.is_Mul:
            return functools.reduce(_product, map(_expanded, expr.args))
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            return functools.reduce(_product, [_expanded(expr.base)] * int(expr.exp))
    except OverflowError:  # Too many terms for a formula that anyone would read.
        return {Shape(rest=expr): {0: sp.S.One}}
    return _function_terms(expr) or {Shape(rest=expr): {0: sp.S.One}}


def _function_terms(expr: sp.Expr) -> Terms | None:
    poly = expr.args[0].as_poly(x) if expr.func in (*_EXPONENTIALS, Phi, sp.erf) else None
    if poly is None or poly.degree() > (2 if expr.func in (sp.exp, sp.sinh, sp.cosh) else 1):
        return None
    e0, e1, e2 = (sp.expand(poly.nth(power)) for power in range(3))
    if expr.func in _EXPONENTIALS:
        exponents = [(Shape((sp.expand(k * e0), sp.expand(k * e1), k * e2)), w) for k, w in _EXPONENTIALS[expr.func]]
        return _sum([{shape: {0: weight}} for shape, weight in exponents])
    noise = sp.S.One if expr.func == Phi else _HALF
    size = abs(e1) if e1.is_number else sp.S.One
    gate = {Shape(gates=(Gate(e1 / size, sp.expand(e0 / size), noise / size**2),)): {0: 1 / noise}}
    return gate if expr.func == Phi else _sum([gate, _constant(sp.S.NegativeOne)])
