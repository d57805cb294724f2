"""A one-point law at every variance that float64 holds: computed across the activation's scales, and beyond them
bounded by its asymptotes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import cast

import numpy as np

from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws
from symgeom.networks.fixed.asymptotes import LARGE, SMALL, Asymptote, asymptote, scales
from symgeom.networks.layer import NO_TABLES, Layer
from symgeom.numerics.float64.floats import EPS, Array

# Relative to a law, a change this small has no sign that float64 can vouch for.
NOISE = 4e-14
# Whatever the activation, a Gaussian mean is analytic in log q within π/2 of the real axis, which is 0.68 decades.
PER_DECADE = 4
LAST_DECADE = 300
_UNDERFLOW, _OVERFLOW = 1e-305, 1e305
# In decades of q: how far past the activation's scales the law is computed, at first and if the asymptote misses.
_MARGINS = {SMALL: (2, 4, 8, 16), LARGE: (3, 5, 8, 16)}
_AGREEMENT = 1e-2


@dataclass(frozen=True)
class Tail:
    """The law beyond the variance `start`: its asymptote, and a rest of the first order that this leaves out."""

    asymptote: Asymptote
    end: int
    start: float
    rest: float
    error: float

    @classmethod
    def fitted(cls, asymptote: Asymptote, end: int, q: float, value: float) -> "Tail":
        return cls(asymptote, end, q, float(value - cls(asymptote, end, q, 0, 0)(np.array(q))[0]), 0)

    def __call__(self, q: Array) -> tuple[Array, Array]:
        """Value and error. The error grows with the distance in decades, as a logarithm in the rest would."""
        lead = min(self.asymptote.terms, default=0)
        terms = [size * q ** (-self.end * (p - lead) / 2) for p, size in self.asymptote.terms.items()]
        total, size = (np.sum(parts, axis=0) * q ** (-self.end * lead / 2) for parts in (terms, np.abs(terms)))
        decades = np.minimum(self.end * (np.log10(q) - np.log10(self.start)), 3 * LAST_DECADE)  # q may have overflowed.
        decay = 10 ** np.minimum(-decades * self.asymptote.order / 2, LAST_DECADE)
        value = np.where(np.isinf(total), total, total + self.rest * decay)
        return value, np.where(np.isinf(value), 0, 4 * EPS * size + self.error * decay * (1 + decades))


class Survey:
    """`tails` lacks an end at which the activation has no expansion, or one that the computed law does not confirm."""

    def __init__(self, formula: Formula, layer: Layer) -> None:
        self.formula, self.tails = formula, dict[int, Tail]()
        forms = formula.plan.parts[-1].integrals or (formula.plan.parts[-1].expr,)
        form = forms[-1]  # Of the equal forms of a derivative, the last holds no delta of a kink.
        inner = dict(zip((SMALL, LARGE), (round(2 * scale) for scale in scales(form)), strict=True))
        self.decades = {end: _within(inner[end] + end * _MARGINS[end][0]) for end in inner}
        self._known: dict[float, float] = {}
        self._compute(layer)
        for end in inner:
            if (found := asymptote(form, end)) is None:
                if end == LARGE and self._known[last := max(self._known)] == np.inf:  # It outgrows every power.
                    self.tails[end] = Tail(Asymptote({0: np.inf}, 1), end, last, 0, 0)
                continue
            for margin in _MARGINS[end]:
                self.decades[end] = _within(inner[end] + end * margin)
                self._compute(layer)
                if self._confirms(found, end):
                    break

    def _compute(self, layer: Layer) -> None:
        if missing := [q for q in lattice(self.decades[SMALL], self.decades[LARGE]) if q not in self._known]:
            self._known.update(zip(missing, layer.one_point(self.formula, np.array(missing)), strict=True))

    def _confirms(self, found: Asymptote, end: int) -> bool:
        """Fit the rest a decade inside the computed range, and predict the last value. True if that is close."""
        before, last = lattice(self.decades[SMALL], self.decades[LARGE])[::end][[-1 - PER_DECADE, -1]]
        value = self._known[last]
        tail = Tail.fitted(found, end, last, value)
        miss = abs(Tail.fitted(found, end, before, self._known[before])(np.array(last))[0] - value)
        is_close = bool(miss <= _AGREEMENT * abs(value))
        if is_close or abs(tail.rest) <= miss:  # A rest that falls faster than its order is within the error too.
            self.tails[end] = Tail(found, end, last, tail.rest, float(miss + NOISE * abs(value)))
        return is_close or not np.isfinite(value)

    def bound(self, q: Array, layer: Layer, direction: Array | int) -> Array:
        """From above (direction 1) or below (−1). NaN where the law is needed and cannot be computed."""
        distinct, index = np.unique(q, return_inverse=True)
        value, error, is_open = np.empty(distinct.shape), np.zeros(distinct.shape), np.ones(distinct.shape, bool)
        for end, tail in self.tails.items():
            is_open &= ~(rows := (end * distinct > end * tail.start) & (distinct > 0))
            value[rows], error[rows] = tail(distinct[rows])
        is_known = is_open & np.isin(distinct, list(self._known))
        value[is_known] = [self._known[place] for place in distinct[is_known]]
        if (rows := is_open & ~is_known).any():
            value[rows] = layer.one_point(self.formula, distinct[rows])
        error[is_open] = NOISE * np.minimum(np.abs(value[is_open]), _OVERFLOW)
        value, error = (part[index].reshape(np.shape(q)) for part in (value, error))
        moved = value + direction * (error + _UNDERFLOW)
        return np.where((direction < 0) & (value >= 0), np.clip(moved, 0, _OVERFLOW), moved)

    def split(self, q: Array, power: int) -> tuple[Array, Array, Array]:
        """Beyond its scales: the law's coefficient of q^power, all the rest, and the error of that. Elsewhere NaN."""
        found = np.full((3, *q.shape), np.nan)
        for end, tail in self.tails.items():
            if not (rows := end * q > end * tail.start).any():
                continue
            terms = dict(tail.asymptote.terms)
            found[0, rows] = terms.pop(-2 * end * power, 0.0)
            found[1:, rows] = replace(tail, asymptote=Asymptote(terms, tail.asymptote.order))(q[rows])
        return found[0], found[1], found[2] + _UNDERFLOW


def point_by_point() -> Layer:
    """For the one-point laws of any activation. It gives NaN where one fails, and makes no tables."""
    return Layer(cast(Laws, None), NO_TABLES, strict=False)


@lru_cache(maxsize=128)
def survey(formula: Formula) -> Survey:
    with np.errstate(all="ignore"):
        return Survey(formula, point_by_point())


class Reading:
    """One-point laws as a search reads them: at their values (`side` 0), or so that its function is bounded."""

    def __init__(self, layer: Layer, side: int = 0) -> None:
        self.layer, self.side = layer, side

    def __call__(self, formula: Formula, q: Array, sense: Array | int = 1) -> Array:
        """`sense` is −1 where the function falls as the law rises."""
        if not self.side:
            return self.layer.one_point(formula, q)
        return survey(formula).bound(np.asarray(q, float), self.layer, self.side * sense)


def middle(layer: Layer, function: Callable[..., Array], *arguments: object) -> Array:
    """A function of a `Reading`, halfway between its bounds, which beyond the scales of φ costs no quadrature."""
    return (function(Reading(layer, -1), *arguments) + function(Reading(layer, 1), *arguments)) / 2


def lattice(first: int, last: int) -> Array:
    """The variances that are sampled between these powers of ten."""
    return np.array([10.0 ** (k / PER_DECADE) for k in range(first * PER_DECADE, last * PER_DECADE + 1)])


def search_grid(*formulas: Formula) -> Array:
    """Dense across the laws' scales. Beyond them they are sums of few powers, and the steps may grow."""
    first, last = (pick(survey(f).decades[end] for f in formulas) for pick, end in ((min, SMALL), (max, LARGE)))
    steps = 0.5 * 1.35 ** np.arange(26)
    outer = 10.0 ** np.clip(np.r_[first - steps, last + steps], -LAST_DECADE, LAST_DECADE)
    return np.unique(np.r_[outer, lattice(first, last)])


def _within(decade: int) -> int:
    return max(-LAST_DECADE, min(decade, LAST_DECADE))
