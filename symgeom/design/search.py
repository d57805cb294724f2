"""Roots in float64: many starts walk side by side, and SciPy finishes from each place where some arrive."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from scipy import optimize, spatial

from symgeom.design.problem import Problem
from symgeom.design.system import System
from symgeom.numerics.float64.floats import Array

# A walk moves in the logarithm of a variance, and in asinh(x/_UNIT) of anything else.
_UNIT = 0.25
# The starts have variances from 1/100 to 100, and parameters up to 10 in size.
_VARIANCE_STARTS, _PARAMETER_STARTS = np.log(100), np.arcsinh(10 / _UNIT)
REACH = 1e12
_STARTS_EACH = 32
_MOST_STEPS = 30
_FIRST_STEP, _LONGEST_STEP, _SHORTEST_STEP, _ARRIVED = 1.0, 2.0, 0.02, 1e-4
# Walks this close together go on as one.
_SAME_WALK = 1e-3
_MOST_FINISHED_MISSES = 3
# Of its size: a residual that is left by the errors of the means alone.
HOLDS = 1e-11
# Conditions that change by less than this share of their size over a unit step do not fix the step.
_FLAT = 1e-12


@dataclass(frozen=True)
class Candidate:
    """Where a search ended. `scales` are the changes of the unknowns over a unit step."""

    point: Array
    scales: Array
    residual: Array
    size: Array
    jacobian: Array

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.miss) and np.isfinite(self._scaled).all())

    @property
    def miss(self) -> float:
        return float(np.abs(self.residual / self.size).max())

    @property
    def _scaled(self) -> Array:
        return self.jacobian * self.scales / self.size[:, None]

    @property
    def free(self) -> Array:
        """For each unknown, whether it can move without changing the conditions."""
        _, strengths, directions = np.linalg.svd(self._scaled)
        return (np.abs(directions[strengths < _FLAT]) > 1e-6).any(axis=0)

    @property
    def is_loose(self) -> bool:
        """Whether the conditions hold without fixing every unknown."""
        return self.miss < HOLDS and bool(self.free.any())

    @property
    def inverse(self) -> Array:
        """From residuals to Newton's step."""
        return self.scales[:, None] * np.linalg.pinv(self._scaled) / self.size

    @property
    def leverage(self) -> Array:
        """How far each unknown moves when the conditions are off by their whole size."""
        return np.abs(self.inverse) @ self.size


class Search:
    def __init__(self, system: System) -> None:
        self.system = system
        self._is_variance = np.array([bool(symbol.is_positive) for symbol in system.problem.unknowns])

    def _to_walk(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self._is_variance, np.log(points), np.arcsinh(points / _UNIT))

    def _to_points(self, places: Array) -> Array:
        with np.errstate(all="ignore"):
            points = np.where(self._is_variance, np.exp(places), _UNIT * np.sinh(places))
        return np.where((np.abs(points) > REACH) | (self._is_variance & (points < 1 / REACH)), np.nan, points)

    def _scales(self, points: Array) -> Array:
        return np.where(self._is_variance, points, np.hypot(points, _UNIT))

    def box(self) -> tuple[Array, Array]:
        """The least and the greatest start of each unknown: the usual ones, or what the assumptions give."""
        least, most = self._to_walk(_limits(self.system.problem))
        usual = np.where(self._is_variance, _VARIANCE_STARTS, _PARAMETER_STARTS)
        lo = np.where(np.isfinite(least), least, np.minimum(-usual, most - usual))
        hi = np.where(np.isfinite(most), most, np.maximum(usual, lo + usual))
        return self._to_points(lo), self._to_points(hi)

    def starts(self) -> Array:
        """A Latin hypercube in the box, the same at every call."""
        lo, hi = map(self._to_walk, self.box())
        count = _STARTS_EACH * min(max(len(lo), 2), 4)
        shares = np.random.default_rng(0).permuted(np.tile((np.arange(count) + 0.5) / count, (len(lo), 1)), axis=1)
        return self._to_points(lo + (hi - lo) * shares.T)

    def from_all(self, starts: Array) -> list[Candidate]:
        """The ends of the walks from these starts: those at which the conditions hold, and the nearest misses."""
        points, misses, has_arrived = self.walked(starts)
        found: list[Candidate] = []
        for rank, k in enumerate(np.argsort(misses)):
            # A whole curve of roots gives an end for every start.
            is_needless = misses[k] < HOLDS and sum(end.is_loose for end in found) > _MOST_FINISHED_MISSES
            if is_needless and self._candidate(self.system.with_means(points[k][None])).is_loose:
                continue
            end = self.from_one(points[k]) if has_arrived[k] or rank < _MOST_FINISHED_MISSES else None
            if end and not any(_is_same(end, old) for old in found):
                found.append(end)
        return found

    @np.errstate(all="ignore")
    def walked(self, starts: Array) -> tuple[Array, Array, Array]:
        """Where the walks end, by how much they miss there, and whether they have arrived.

        Each takes Newton's steps within a radius of trust. The means of all cost little more than those of one.
        """
        count, system, places = len(starts), self.system, self._to_walk(starts)
        steps, inverses = np.zeros_like(places), np.zeros((*places.shape, len(system.outer)))
        radii, misses, lengths = np.full(count, _FIRST_STEP / 2), np.full(count, np.inf), np.full(count, np.inf)
        rows = np.arange(count)
        for _ in range(_MOST_STEPS):
            trials = places[rows] + steps[rows] * np.minimum(1, radii[rows] / lengths[rows])[:, None]
            with_means = system.with_means(self._to_points(trials))
            # A step is judged by the next one, which unlike the residual is the same however the conditions are scaled.
            following = np.linalg.norm(inverses[rows] @ system.residuals(with_means)[..., None], axis=(1, 2))
            tried, radii[rows] = radii[rows], np.minimum(radii[rows], lengths[rows]) / 4 * np.isfinite(misses[rows])
            if len(better := np.flatnonzero(following < lengths[rows])):
                here = system.linearised(with_means[better])
                is_finite = np.isfinite(here.jacobian).all(axis=(1, 2)) & np.isfinite(here.size).all(axis=1)
                better, moved = better[is_finite], rows[better[is_finite]]
                residual, size, jacobian = (part[is_finite] for part in (here.residual, here.size, here.jacobian))
                places[moved], radii[moved] = trials[better], np.minimum(2 * tried[better], _LONGEST_STEP)
                slopes = jacobian * self._scales(self._to_points(places[moved]))[:, None] / size[..., None]
                inverses[moved] = np.linalg.pinv(slopes, _FLAT) / size[:, None]
                steps[moved] = -(inverses[moved] @ residual[..., None])[..., 0]
                lengths[moved], misses[moved] = (
                    np.linalg.norm(steps[moved], axis=1),
                    np.abs(residual / size).max(axis=1),
                )
            is_near = (spatial.distance.cdist(places, places, "chebyshev") < _SAME_WALK) & np.isfinite(misses)
            misses[np.tril(is_near, -1).any(axis=1)] = np.inf
            is_stuck = radii < np.minimum(_SHORTEST_STEP, lengths / 100)
            if not len(rows := np.flatnonzero(np.isfinite(misses) & (lengths > _ARRIVED) & ~is_stuck)):
                break
        rows, has_arrived = np.isfinite(misses), lengths <= _ARRIVED
        places[has_arrived] += steps[has_arrived]
        return self._to_points(places[rows]), misses[rows], (has_arrived | (misses < HOLDS))[rows]

    @np.errstate(all="ignore")
    def from_one(self, start: Array) -> Candidate | None:
        """A root, or a least miss, near the start. None if the conditions have no value there."""
        origin = self._to_walk(start)
        with_means = lru_cache(None)(lambda *move: self.system.with_means(self._to_points(origin + move)[None]))
        at = lru_cache(None)(lambda *move: self._candidate(with_means(*move)))
        if not (first := at(*0 * origin)).is_finite:
            return None
        to_step = first.inverse / first.scales[:, None]
        is_close = not first.free.any() and np.linalg.norm(to_step @ first.residual) < _SHORTEST_STEP
        weights = to_step if is_close else np.diag(1 / first.size)
        move = optimize.least_squares(
            lambda move: weights @ self.system.residuals(with_means(*move))[0],
            0 * origin,
            lambda move: weights @ np.nan_to_num(at(*move).jacobian * at(*move).scales, posinf=0, neginf=0),
            ftol=1e-6,
            xtol=1e-7,
            gtol=None,
            max_nfev=_MOST_STEPS,
        ).x
        return at(*move) if at(*move).is_finite else None

    def _candidate(self, with_means: Array) -> Candidate:
        with np.errstate(all="ignore"):
            point, here = with_means[0, : len(self._is_variance)], self.system.linearised(with_means)
            scales = self._scales(point)
            # An unknown that is 0 at the root lends no size to the conditions, but a unit step of it does.
            size = here.size[0] + np.abs(here.jacobian[0]) @ (scales - np.abs(point))
        return Candidate(point, scales, here.residual[0], size, here.jacobian[0])


def _is_same(a: Candidate, b: Candidate) -> bool:
    return bool((np.abs(a.point - b.point) < 1e-6 * a.scales).all())


def _limits(problem: Problem) -> Array:
    """The least and the greatest value of each unknown, from the inequalities that are linear in it alone."""
    limits = np.array([[-np.inf], [np.inf]]).repeat(len(problem.unknowns), axis=1)
    for margin in (rule.gts - rule.lts for rule in problem.inequalities):
        for k, symbol in enumerate(problem.unknowns):
            if margin.free_symbols == {symbol} and (rate := margin.diff(symbol)).is_number:
                end = float(-margin.xreplace({symbol: sp.S.Zero}) / rate)
                limits[int(bool(rate < 0)), k] = min(end, limits[1, k]) if rate < 0 else max(end, limits[0, k])
    return limits
