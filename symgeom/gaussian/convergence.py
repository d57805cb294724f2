"""Where the means of a law exist."""

from dataclasses import dataclass

import sympy as sp

from symgeom.activation.cases import Case, NeedsValues
from symgeom.activation.distribution import Distribution, is_regular_at, is_square, leading_term
from symgeom.errors import UndefinedError
from symgeom.gaussian import growth
from symgeom.gaussian.expectation import Expectation
from symgeom.special import brief
from symgeom.symbols import x


@dataclass(frozen=True)
class Divergence:
    """Where `condition` holds the mean is sign·∞, or has no value that we can establish if the sign is 0."""

    condition: sp.Basic
    sign: int
    reason: str


def divergences(mean: Expectation, case: Case) -> list[Divergence]:
    """In order: the first that applies decides."""
    if len(mean.functions) == 1:
        return _singularities(mean.functions[0]) + _one_point(mean.functions[0], mean.variances[0], case)
    if singular := [found for f in mean.functions for found in _singularities(f)]:
        return [Divergence(sp.true, 0, singular[0].reason)]
    sides = [growth.rates(f, case) for f in mean.functions]
    if all(rate == 0 for pair in sides for rate in pair):
        return []
    (a, b), (q1, q2) = (sp.Max(*pair) for pair in sides), mean.variances
    if sp.oo in (a, b):
        return [Divergence(sp.true, 0, "the activation grows faster than any Gaussian falls")]
    determinant = (1 - 2 * a * q1) * (1 - 2 * b * q2) - 4 * mean.correlation**2 * a * b * q1 * q2
    ends = {_far_sign(f, side, case) for f in mean.functions for side in (-1, 1)}
    is_positive = ends in ({1}, {-1}) and all(left == right for left, right in sides)
    reason = "the activation grows faster than the Gaussian falls"
    return [
        Divergence((2 * a * q1 > 1) | (2 * b * q2 > 1) | (determinant < 0), int(is_positive), reason),
        Divergence(determinant <= 0, 0, "the activation grows as fast as the Gaussian falls"),
    ]


def _singularities(f: Distribution) -> list[Divergence]:
    signs, places = set(), []
    for lo, hi, piece in f.spans():
        for place, side in ((lo, 1), (hi, -1)):
            if not place.is_infinite and not is_regular_at(piece, place):
                coefficient, power = leading_term(piece, place, side)
                if power <= -1:
                    signs.add(1 if is_square(piece) else int(sp.sign(coefficient)) if coefficient.is_number else 0)
                    places.append(place)
    sign = signs.pop() if len(signs) == 1 else 0
    return [Divergence(sp.true, sign, f"the integrand is too singular at x = {brief(places[0])}")] if places else []


def _one_point(f: Distribution, q: sp.Expr, case: Case) -> list[Divergence]:
    ends = [(rate, side) for rate, side in zip(growth.rates(f, case), (-1, 1), strict=True) if rate != 0]
    reason = "the integrand grows as fast as the Gaussian falls"
    beyond = [(sp.true if rate == sp.oo else 2 * rate * q > 1, _far_sign(f, side, case)) for rate, side in ends]
    found = [Divergence(when, sign, reason) for when, sign in dict.fromkeys(beyond)]
    if len({sign for _, sign in beyond}) > 1:
        found.insert(
            0, Divergence(sp.And(*(when for when, _ in beyond)), 0, "its two tails diverge with opposite signs")
        )
    for rate, side in ends:
        if rate != sp.oo:
            piece = f.pieces[0 if side < 0 else -1]
            sign = _sign_of_limit(sp.expand(piece * sp.exp(-rate * x**2)), side)
            found.append(Divergence(2 * rate * q >= 1, sign if len({sign for _, sign in beyond}) == 1 else 0, reason))
    if len({d.sign for d in found}) == 1:  # Then "at least" says it all.
        return list(dict.fromkeys(d for d in found if not isinstance(d.condition, sp.Gt)))
    return list(dict.fromkeys(found))


def _far_sign(f: Distribution, side: int, case: Case) -> int:
    if is_square(piece := f.pieces[0 if side < 0 else -1]):
        return 1
    constant, rest = piece.as_independent(x, as_Add=False)
    return case.sign(constant) * _sign_of_limit(rest, side)


def _sign_of_limit(expr: sp.Expr, side: int) -> int:
    if any(wave.free_symbols > {x} for wave in expr.atoms(sp.sin, sp.cos)):  # SymPy searches for seconds, in vain.
        return 0
    try:
        value = growth.far_limit(expr, side)
    except (NeedsValues, UndefinedError):
        return 0
    return 1 if value.is_extended_positive else -1 if value.is_extended_negative else 0
