"""Every zero in q, from 0 to ∞, of a family of functions that are made of one-point laws."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import brentq, elementwise

from symgeom.networks.fixed.survey import NOISE, Reading
from symgeom.networks.layer import Layer
from symgeom.numerics.float64.floats import EPS, FLOOR, Array

# The members of a family at their q. Each function is the logarithm of a ratio, which is 1 at its zeros.
Family = Callable[[Reading, Array, Array], Array]
_HUGE = 1500.0  # above the logarithm of any ratio of floats
_ROUNDING = 4 * EPS
# A sample shows a trend only if its bounds are this close, and a trend only counts if it is larger.
_SHARP = 1e-9
_LOST = 1e-12
_LEAST_GAP = 1e-40


@dataclass(frozen=True)
class Crossings:
    """The zeros, by member and then by q. Each lies between lo and hi, and is NaN if it cannot be placed.

    The other fields have a row for each member. `end_signs` are its signs toward 0 and ∞, and are 0 if it vanishes
    everywhere. `is_open` says that toward that end it still heads for a zero where float64 ends. `failures` marks the
    points of `grid` at which a law cannot be computed.
    """

    member: Array
    q: Array
    lo: Array
    hi: Array
    before: Array
    after: Array
    end_signs: Array
    is_open: Array
    failures: Array
    grid: Array

    def fails_between(self, a: Array, b: Array) -> Array:
        is_between = (self.grid >= np.minimum(a, b)[:, None]) & (self.grid <= np.maximum(a, b)[:, None])
        return np.any(self.failures & is_between, axis=1)

    @property
    def is_complete(self) -> Array:
        return ~np.any(np.hstack([self.failures, self.is_open]), axis=1)


def crossings(family: Family, layer: Layer, grid: Array, count: int) -> Crossings:
    """The zeros of `count` members. A value within its error of 0 has the sign of the nearest one that is not."""
    members, exact = np.arange(count), partial(family, Reading(layer))
    bounds = [np.clip(family(Reading(layer, side), grid[None], members[:, None]), -_HUGE, _HUGE) for side in (-1, 1)]
    lower, upper = np.minimum(*bounds), np.maximum(*bounds)
    values = (lower + upper) / 2
    signs = (lower > _ROUNDING).astype(int) - (upper < -_ROUNDING)
    rows, columns = np.nonzero(signs)
    sign, place, is_run = signs[rows, columns], grid[columns], rows[:-1] == rows[1:]
    k = np.flatnonzero(is_run & (sign[:-1] != sign[1:]))
    brackets: list[tuple[Array, ...]] = [(rows[k], place[k], place[k + 1], sign[k], sign[k + 1])]
    brackets += _dips(exact, rows, place, values[rows, columns], is_run & (sign[:-1] == sign[1:]))
    member, lo, hi, before, after = (np.concatenate(parts) for parts in zip(*brackets, strict=True))
    q = lo.copy()
    q[lo < hi] = solve(exact, lo[lo < hi], hi[lo < hi], member[lo < hi])
    order = np.lexsort((lo, member))
    ends = [_end(signs[:, ::step], values[:, ::step], (upper - lower)[:, ::step]) for step in (1, -1)]
    end_signs, is_open = (np.stack(pair, axis=1) for pair in zip(*ends, strict=True))
    member, q, lo, hi, before, after = (part[order] for part in (member, q, lo, hi, before, after))
    return Crossings(member, q, lo, hi, before, after, end_signs, is_open, np.isnan(values), grid)


def past_a_tie(value: Array, leading: Array, terms: list[Array], error: Array, side: int) -> Array:
    """Where the `leading` term of a ratio is 1 and the other `terms` are lost beside it, their sum gives the sign."""
    size = sum(map(np.abs, terms)) + error
    is_lost = (np.abs(leading - 1) <= _ROUNDING) & (size > 0) & (size < _LOST)
    return np.where(is_lost, _LOST * (sum(terms) + side * error) / size, value)


def _end(signs: Array, values: Array, widths: Array) -> tuple[Array, Array]:
    """Toward the first column: the last sign, and whether the last sharp samples still head for the other one."""
    rows = np.arange(len(signs))
    sign, is_sharp = signs[rows, np.argmax(signs != 0, axis=1)], (widths <= _SHARP) & (np.abs(values) < _HUGE)
    last = np.argmax(is_sharp, axis=1)
    is_sharp[rows, last] = False
    outer, inner = (sign * values[rows, column] for column in (last, np.argmax(is_sharp, axis=1)))
    return sign, is_sharp.any(axis=1) & (outer > _SHARP) & (outer < inner - 2 * _SHARP)


def _dips(
    exact: Callable[[Array, Array], Array], rows: Array, place: Array, values: Array, is_alike: Array
) -> list[tuple[Array, ...]]:
    """Brackets of the zeros that hide in pairs, or as one double zero, where samples of one sign near 0 and turn."""
    size = np.abs(values)
    k = 1 + np.flatnonzero(is_alike[:-1] & is_alike[1:] & (size[1:-1] < size[:-2]) & (size[1:-1] <= size[2:]))
    left, right = np.log(place[k] / place[k - 1]), np.log(place[k + 1] / place[k])
    # A convex dip stays above the lines through its neighbouring samples; twice that allows for one that is not.
    fall = 2 * np.maximum((size[k - 1] - size[k]) * right / left, (size[k + 1] - size[k]) * left / right)
    if not len(k := k[size[k] < fall]):
        return []
    member, sign, lo, hi = rows[k], np.sign(values[k]), place[k - 1], place[k + 1]
    found = elementwise.find_minimum(
        lambda t, m, s: s * exact(np.exp(t), m.astype(int)),
        tuple(np.log([lo, place[k], hi])),
        args=(member, sign),
        tolerances={"xatol": 1e-8, "xrtol": 0},
    )
    turn, is_through = np.exp(found.x), found.f_x < -NOISE
    # Between neighbours that are themselves all but 0, a value that is lost in rounding is no double zero.
    touches = (np.abs(found.f_x) <= NOISE) & (np.minimum(size[k - 1], size[k + 1]) > _SHARP)
    kinds = (
        (is_through, (lo, turn, sign, -sign)),
        (is_through, (turn, hi, -sign, sign)),
        (touches, (turn, turn, sign, sign)),
    )
    return [tuple(part[chosen] for part in (member, *parts)) for chosen, parts in kinds]


def solve(function: Callable[[Array, Array], Array], lo: Array, hi: Array, members: Array) -> Array:
    """One zero in each bracket, to the last digit of q. NaN where the function fails, or does not change sign."""
    if not len(lo):
        return lo
    lo, hi = lo.copy(), hi.copy()
    # Halve wide brackets in the logarithm first; the root finder then has no scales to cross.
    if len(rows := np.flatnonzero(hi > 10 * lo)):
        sign = np.zeros(len(lo))
        sign[rows] = np.sign(function(lo[rows], members[rows]))
        while len(rows := np.flatnonzero(hi > 10 * lo)):
            middle = np.sqrt(lo[rows]) * np.sqrt(hi[rows])
            is_below = np.sign(function(middle, members[rows])) == sign[rows]
            lo[rows[is_below]], hi[rows[~is_below]] = middle[is_below], middle[~is_below]

    def clipped(q: Array, member: Array) -> Array:
        return np.clip(function(q, member.astype(int)), -_HUGE, _HUGE)

    if len(lo) == 1:  # The steps of the solver for arrays take longer than the function does.
        with suppress(ValueError, RuntimeError):
            root = np.array([brentq(lambda q: clipped(np.array([q]), members)[0], lo[0], hi[0], xtol=FLOOR)])
            return np.where(np.abs(clipped(root, members)) < _SHARP, root, np.nan)
    tolerances = {"xrtol": 4e-16, "xatol": 0.0, "fatol": 0.0}
    found = elementwise.find_root(clipped, (lo, hi), args=(members,), tolerances=tolerances)
    misses = np.abs(found.f_bracket)
    ends = np.where(misses.min(axis=0) <= NOISE, np.where(misses[0] < misses[1], *found.bracket), np.nan)
    return np.where(found.success & (np.abs(found.f_x) < _SHARP), found.x, np.where(found.status == -1, ends, np.nan))


def solve_gap(excess_gain: Callable[[Array, Array], Array], guess: Array, top: Array, members: Array) -> Array:
    """The gap 1 − c below `top` that a layer keeps, given that it widens the smallest ones.

    A kernel is convex for c ≥ 0, so the mean gain over the gap falls through 1 just once.
    """
    lo, hi = np.minimum(guess, top) / 4, top.copy()
    while len(members) and len(far := np.flatnonzero((excess_gain(lo, members) <= 0) & (lo > _LEAST_GAP))):
        hi[far], lo[far] = lo[far], lo[far] / 10
    return solve(excess_gain, lo, hi, members)
