"""Every zero in q of a family of functions, on a logarithmic grid that is refined at their turning points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import elementwise

from symgeom.errors import AccuracyError
from symgeom.mpfunctions import context
from symgeom.numerics.float64.floats import Array

# Relative to the terms that make it up, a value this small has no sign that float64 can vouch for.
NOISE = 2e-14
Family = Callable[[Array, Array], Array]


def variance_grid(is_closed: bool) -> Array:
    top = 31 if is_closed else 11
    return 10.0 ** np.concatenate([np.arange(-60, -8, 2), np.arange(-8, 8, 1 / 8), np.arange(8, top)])


@dataclass(frozen=True)
class Crossings:
    """Sorted by member and then by q. Each zero lies between lo and hi, where the signs are `before` and `after`."""

    member: Array
    q: Array
    lo: Array
    hi: Array
    before: Array
    after: Array


def solve(function: Family, lo: Array, hi: Array, members: Array) -> Array:
    """One zero in each bracket, to the last digit of q."""
    if not len(lo):
        return lo
    options = {"xrtol": 4e-16, "xatol": 0.0, "fatol": 0.0}
    # Halve wide brackets in the logarithm first; the root finder then has no scales to cross.
    sign = np.sign(function(lo, members)) if np.any(hi > 10 * lo) else 0
    while np.any(hi > 10 * lo):
        middle = np.sqrt(lo * hi)
        is_below = np.sign(function(middle, members)) == sign
        lo, hi = np.where(is_below, middle, lo), np.where(is_below, hi, middle)
    found = elementwise.find_root(
        lambda q, m: function(q, m.astype(int)), (lo, hi), args=(members,), tolerances=options
    )
    ends = np.where(np.abs(found.f_bracket[0]) < np.abs(found.f_bracket[1]), *found.bracket)
    return np.where(found.success, found.x, np.where(found.status == -1, ends, np.nan))


def crossings(relative: Family, slope: Family, grid: Array, values: Array, slopes: Array) -> Crossings:
    """`values` and `slopes` are the two families on the grid, a row for each member; both are of order 1 at most."""
    points = np.broadcast_to(np.repeat(grid, 2), (len(values), 2 * len(grid))).copy()
    samples = np.full(points.shape, np.nan)
    samples[:, ::2] = values
    is_steep = np.abs(slopes) > 1e-11
    turns = (
        (slopes[:, :-1] * slopes[:, 1:] < 0) & is_steep[:, :-1] & is_steep[:, 1:] & (values[:, :-1] * values[:, 1:] > 0)
    )
    member, column = np.nonzero(turns & (np.abs(values[:, 1:]) < 0.1))
    points[member, 2 * column + 1] = turn = solve(slope, grid[column], grid[column + 1], member)
    samples[member, 2 * column + 1] = at_turn = relative(turn, member) if len(turn) else turn
    touches = (np.abs(at_turn) <= NOISE) & (np.abs(values[member, column]) > NOISE)
    rows, columns = np.nonzero(np.abs(samples) > NOISE)
    signs, places = np.sign(samples[rows, columns]), points[rows, columns]
    k = np.flatnonzero((rows[:-1] == rows[1:]) & (signs[:-1] != signs[1:]))
    zeros = (
        rows[k],
        solve(relative, places[k], places[k + 1], rows[k]),
        places[k],
        places[k + 1],
        signs[k],
        signs[k + 1],
    )
    side = np.sign(values[member, column])[touches]
    doubles = (member[touches], turn[touches], turn[touches], turn[touches], side, side)
    parts = [np.concatenate(pair) for pair in zip(zeros, doubles, strict=True)]
    order = np.lexsort((parts[1], parts[0]))
    return Crossings(*(part[order] for part in parts))


def polish(function: Callable[[Any], Any], start: float, lo: float, hi: float, digits: int) -> Any:
    """The zero near `start`, to so many digits. The function takes an mpmath number, and is of order 1 near it."""
    mp = context(digits + 10)
    in_logs = cache(lambda t: mp.mpf(function(mp.exp(t))))
    centre = mp.log(start)
    for reach in (1e-11, 1e-7, 1e-3, 1, 1000):  # The float64 root is seldom far off, and a tight bracket saves steps.
        ends = max(centre - reach, mp.log(lo)), min(centre + reach, mp.log(hi))
        if in_logs(ends[0]) * in_logs(ends[1]) < 0:
            while ends[1] - ends[0] > 0.01:
                middle = (ends[0] + ends[1]) / 2
                ends = (middle, ends[1]) if in_logs(middle) * in_logs(ends[0]) > 0 else (ends[0], middle)
            root = mp.findroot(
                in_logs, ends, solver="secant", tol=mp.mpf(10) ** -(digits + 2), verify=False, maxsteps=60
            )
            return mp.exp(root)
    raise AccuracyError(f"the root near {start:.6g} is too nearly a double one to be found to {digits} digits")
