"""Which fixed point of the activity a network reaches, if any."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symgeom.networks.fixed.crossings import Crossings, crossings, past_a_tie
from symgeom.networks.fixed.survey import Reading, middle, search_grid, survey
from symgeom.networks.layer import Layer
from symgeom.numerics.float64.floats import Array

_BATCH = 4096
_SETTLING_STEPS = 400
# In the logarithm: a start this close to a fixed point is on it, and an orbit that moves less has settled.
_ON_IT, _STILL = 1e-13, 1e-9


@dataclass(frozen=True)
class ActivityMaps:
    """The maps of some networks, each from an activity to the next; or from a variance q to the next."""

    following: Callable[[Reading, Array, Array], Array]  # at these activities, for the networks of these numbers
    layer: Layer
    grid: Array

    def drift(self, read: Reading, q: Array, cells: Array) -> Array:
        return np.log(self.following(read, q, cells) / q)


@dataclass(frozen=True)
class PlainMaps(ActivityMaps):
    """Of (Dense, φ), whose expansions tell the sign of a drift that is lost in rounding."""

    weights: Array
    biases: Array

    def drift(self, read: Reading, q: Array, cells: Array) -> Array:
        value, w, b = super().drift(read, q, cells), self.weights[cells], self.biases[cells]
        leading, rest, error = survey(self.layer.laws.chi0).split(q, 1)
        if not np.any(np.abs(np.outer(np.unique(leading), np.unique(w)) - 1) < _STILL):
            return value
        return past_a_tie(value, w * leading, [w * rest / q, b / q], w * error / q, read.side)


@dataclass
class Attractors:
    """For each network: the fixed point, a bracket round it, how it came out, and the number of other positive ones."""

    q: Array
    lo: Array
    hi: Array
    status: Array
    others: Array


def plain_attractors(layer: Layer, weights: Array, biases: Array, start: float) -> Attractors:
    """Of (Dense, φ) repeated, in the variance q."""

    def in_batch(w: Array, b: Array) -> Attractors:
        maps = PlainMaps(lambda read, q, cells: w[cells] * read(chi0, q) + b[cells], layer, grid, w, b)
        return attractors(maps, w * start + b, is_monotone)

    chi0 = layer.laws.chi0
    grid = search_grid(chi0)
    is_monotone = never_falls(*(Reading(layer, side)(chi0, grid) for side in (-1, 1)))
    batches = np.array_split(np.arange(len(weights)), 1 + len(weights) // _BATCH)
    parts = [vars(in_batch(weights[rows], biases[rows])) for rows in batches]
    return Attractors(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def never_falls(lower: Array, upper: Array) -> bool:
    return not np.any(upper[1:] < lower[:-1] * (1 - _STILL))


def attractors(maps: ActivityMaps, start: Array, is_monotone: bool) -> Attractors:
    """Where the map is monotone on the way, an orbit ends at the first fixed point that it meets."""
    cells = np.arange(len(start))
    q = start if is_monotone else _followed(maps, start)
    zeros = crossings(maps.drift, maps.layer, maps.grid, len(cells))
    direction, chosen = _heading(zeros, q)
    is_found = chosen >= 0
    result, lo, hi = (np.append(part, np.nan)[chosen] for part in (zeros.q, zeros.lo, zeros.hi))
    others = np.bincount(zeros.member, minlength=len(cells)) - is_found
    rests_at_zero = maps.following(Reading(maps.layer), np.zeros(1), cells) == 0
    goal = np.where(is_found, result, np.where(direction > 0, np.inf, 0))
    is_seen = ~zeros.fails_between(q, goal) & (is_found | ~zeros.is_open[cells, (direction > 0).astype(int)])
    verdicts = {
        "line": (zeros.end_signs[:, 0] == 0) & zeros.is_complete,
        "zero": rests_at_zero & ((start == 0) | (is_seen & ~is_found & (direction < 0))),
        "unbounded": is_seen & ~is_found & (direction > 0),
        "inaccurate": ~is_seen | np.isnan(result),
        "several": (others > 0) | (rests_at_zero & (zeros.end_signs[:, 0] < 0)),
        "unique": zeros.is_complete,
    }
    status = np.select(list(verdicts.values()), list(verdicts), "reached")
    result = np.select(list(verdicts.values())[:4], [q, 0, np.inf, np.nan], result)
    if not is_monotone and len(rows := np.flatnonzero(np.isfinite(result) & (np.abs(np.log(q / result)) > 1e-6))):
        rows = rows[result[rows] > 0]
        cycling = rows[_overshoots(maps, result[rows], rows)]
        status[cycling], result[cycling] = "cycle", np.nan
    return Attractors(result, lo, hi, status, others)


def _followed(maps: ActivityMaps, q: Array) -> Array:
    """A falling map overshoots, so follow it for real."""
    q, rows = q.copy(), np.arange(len(q))
    for _ in range(_SETTLING_STEPS):
        following = middle(maps.layer, maps.following, q[rows], rows)
        following = np.clip(following, maps.grid[0], maps.grid[-1])
        is_moving = np.abs(np.log(following / q[rows])) > _STILL
        q[rows[is_moving]] = following[is_moving]
        if not len(rows := rows[is_moving]):
            break
    return q


def _overshoots(maps: ActivityMaps, q: Array, cells: Array) -> Array:
    """Whether an orbit that has not reached this fixed point never will: it repels, or it would have drawn it in."""
    below, above = (maps.following(Reading(maps.layer), q * (1 + step), cells) for step in (-1e-5, 1e-5))
    slope = (above - below) / (2e-5 * q)
    return (slope < -1) | ((slope < 0) & (np.abs(slope) ** _SETTLING_STEPS < _STILL))


def _heading(zeros: Crossings, q: Array) -> tuple[Array, Array]:
    """The sign of each network's drift at q, and the number of the first zero that way, or −1."""
    at = q[zeros.member]
    # A zero that could not be placed blocks the way throughout its bracket.
    offset = np.log(np.where(np.isnan(zeros.q), np.clip(at, zeros.lo, zeros.hi), zeros.q) / at)
    direction, is_passed = zeros.end_signs[:, 0].copy(), offset < 0
    direction[zeros.member[is_passed]] = zeros.after[is_passed]
    ahead = np.flatnonzero((offset * direction[zeros.member] > 0) | (np.abs(offset) <= _ON_IT))
    ahead = ahead[np.argsort(-np.abs(offset[ahead]))]
    chosen = np.full(len(q), -1)
    chosen[zeros.member[ahead]] = ahead
    return direction, chosen
