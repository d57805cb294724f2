"""Roots in float64: many starts walk side by side, and SciPy finishes from each place where some arrive."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import sympy as sp
from scipy import optimize

from symgeom.design.system import System
from symgeom.numerics.float64.floats import Array

# A walk moves in the logarithm of a variance, and in asinh(x/_UNIT) of anything else.
_UNIT = 0.25
# The usual starts have variances from 1/100 to 100, and parameters up to 10; the far ones, sizes from 1/FAR to FAR.
_VARIANCE_STARTS, _PARAMETER_STARTS, FAR = np.log(100), np.arcsinh(10 / _UNIT), 1e9
# A second root may lie so close to one that no start falls between them. These are the distances at which it is sought.
_BESIDE = np.geomspace(1e-6, 1, 11)
_MOST_STEPS = 40
# Most walks that arrive at all do so soon. After that, only a share goes on at each step: those that miss least.
_PATIENCE, _SHARE_KEPT, _FEW_WALKS = 10, 0.85, 16
_FIRST_STEP, _LONGEST_STEP, _SHORTEST_STEP = 1.0, 2.0, 0.02
# After a step this short, the next would be lost in the errors of the means.
_ARRIVED = 1e-7
# Of its size: a residual that is left by the errors of the means alone.
HOLDS = 1e-11
# Of its leverage: a smaller value may be 0.
TINY = 1e-12
# An unknown with a smaller part in a direction does not move along it.
_INVOLVED = 1e-6
# Of its size: a condition with a smaller slope would ask for a step that overflows.
_LEAST = 1e-100


@dataclass(frozen=True)
class Place:
    """The conditions at a point, or along a first axis at many. `scales` are the unknowns' changes over a unit step."""

    point: Array
    scales: Array
    residual: Array
    terms: Array  # the size of each residual, had nothing cancelled
    jacobian: Array

    def __getitem__(self, rows: int | Array) -> "Place":
        return Place(self.point[rows], self.scales[rows], self.residual[rows], self.terms[rows], self.jacobian[rows])

    @cached_property
    def size(self) -> Array:
        """An unknown that is 0 at the root lends no size to the conditions, but a unit step of it does."""
        size = self.terms + _times(np.abs(self.jacobian), self.scales - np.abs(self.point))
        return np.where(size == 0, 1, size)

    @cached_property
    def miss(self) -> Array:
        """Infinite where the conditions or their slopes have no value."""
        return np.where(np.isfinite(self.size).all(axis=-1), np.abs(self.residual / self.size).max(axis=-1), np.inf)

    @cached_property
    def _units(self) -> Array:
        """Of each condition. One that fails may be far larger than its slopes, and must still count."""
        slopes = _times(np.abs(self.jacobian), self.scales)
        return np.where((np.abs(self.residual) >= HOLDS * self.size) & (slopes > _LEAST * self.size), slopes, self.size)

    @cached_property
    def _factors(self) -> tuple[Array, Array, Array]:
        scaled = self.jacobian * self.scales[..., None, :] / self._units[..., None]
        return np.linalg.svd(np.nan_to_num(scaled, posinf=0, neginf=0), full_matrices=False)

    @property
    def weakest(self) -> Array:
        """The unit step over which the conditions change least."""
        return self._factors[2][..., -1, :]

    @cached_property
    def free(self) -> Array:
        """For each unknown, whether it can move by a unit step while the conditions go on holding."""
        _, strengths, directions = self._factors
        return np.max((strengths < HOLDS)[..., None] & (np.abs(directions) > _INVOLVED), axis=-2)

    @cached_property
    def inverse(self) -> Array:
        """From residuals to Newton's step. What is free stays."""
        left, strengths, right = self._factors
        weights = (strengths >= HOLDS) / np.maximum(strengths, HOLDS)
        return np.einsum("...ki,...k,...jk,...i,...j->...ij", right, weights, left, self.scales, 1 / self._units)

    @property
    def step(self) -> Array:
        return -_times(self.inverse, self.residual)

    @property
    def leverage(self) -> Array:
        """How far each unknown moves when the conditions are off by their whole size."""
        return _times(np.abs(self.inverse), self.size)

    @property
    def remoteness(self) -> Array:
        """From where the unknowns are of order 1."""
        return np.linalg.norm(np.log(self.scales), axis=-1)

    @cached_property
    def blur(self) -> Array:
        """How far off the root may be. Toward a multiple root, Newton's step goes only a part of the way."""
        return 4 * np.abs(self.step) + HOLDS * _times(np.abs(self.inverse), self.terms)

    def is_same(self, other: "Place") -> bool:
        """Where some unknowns are free, one place stands for all."""
        if self.free.any() or other.free.any():
            return bool((self.free == other.free).all())
        return bool((np.abs(self.point - other.point) <= self.blur + other.blur + TINY * self.leverage).all())


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


class Search:
    def __init__(self, system: System) -> None:
        self.system = system
        self._is_variance = np.array([bool(symbol.is_positive) for symbol in system.problem.unknowns])

    @np.errstate(all="ignore")
    def _to_walk(self, points: Array, unit: float = _UNIT) -> Array:
        return np.where(self._is_variance, np.log(points), np.arcsinh(points / unit))

    @np.errstate(all="ignore")
    def _to_points(self, places: Array, unit: float = _UNIT) -> Array:
        return np.where(self._is_variance, np.exp(places), unit * np.sinh(places))

    def _moved(self, points: Array, steps: Array) -> Array:
        return self._to_points(self._to_walk(points) + steps)

    @np.errstate(all="ignore")
    def at(self, points: Array) -> Place:
        jets = self.system.at(points)
        value, slope, size = (
            np.array([np.broadcast_to(jets[residual][k], shape) for residual in self.system.residuals], float)
            for k, shape in enumerate([points.shape[:1], points.T.shape, points.shape[:1]])
        )
        scales = np.where(self._is_variance, points, np.hypot(points, _UNIT))
        return Place(points, scales, value.T, size.T, slope.transpose(2, 0, 1))

    def box(self, is_far: bool = False) -> Array:
        """The least and the greatest start of each unknown: the usual ones, or what the assumptions give."""
        least, most = self._to_walk(self._limits())
        usual = np.array([_VARIANCE_STARTS if flag else _PARAMETER_STARTS for flag in self._is_variance])
        reach = self._to_walk(np.full(len(usual), FAR)) if is_far else usual
        lo = np.where(np.isfinite(least), least, np.minimum(-reach, most - usual))
        return self._to_points(np.array([lo, np.where(np.isfinite(most), most, np.maximum(reach, lo + usual))]))

    def _limits(self) -> Array:
        """From the inequalities that are linear in one unknown."""
        problem = self.system.problem
        limits = np.array([[-np.inf], [np.inf]]).repeat(len(problem.unknowns), axis=1)
        for margin in (rule.gts - rule.lts for rule in problem.inequalities):
            for k, symbol in enumerate(problem.unknowns):
                if margin.free_symbols == {symbol} and (rate := margin.diff(symbol)).is_number:
                    end = float(-margin.xreplace({symbol: sp.S.Zero}) / rate)
                    limits[int(bool(rate < 0)), k] = min(end, limits[1, k]) if rate < 0 else max(end, limits[0, k])
        return limits

    def starts(self, count: int, is_far: bool = False) -> Array:
        """A Latin hypercube in the box, the same at every call."""
        unit = 1 / FAR if is_far else _UNIT
        lo, hi = self._to_walk(self.box(is_far), unit)
        shares = np.random.default_rng(0).permuted(np.tile((np.arange(count) + 0.5) / count, (len(lo), 1)), axis=1)
        return self._to_points(lo + (hi - lo) * shares.T, unit)

    def beside(self, root: Place) -> Array:
        return self._moved(root.point, np.outer([*_BESIDE, *-_BESIDE], root.weakest))

    @np.errstate(all="ignore")
    def walked(self, starts: Array) -> Place:
        """Where the walks end. Each takes Newton's steps within a radius of trust.

        They go side by side, since the means at all their points cost little more than those at one.
        """
        ends, radii = self.at(starts.copy()), np.full(len(starts), _FIRST_STEP)
        rows = np.flatnonzero(is_finite := ends.miss < np.inf)
        for count in range(_MOST_STEPS):
            steps = (here := ends[rows]).step / here.scales
            lengths = np.linalg.norm(steps, axis=1)
            has_arrived = (np.abs(here.step) <= _ARRIVED * np.abs(here.point)).all(axis=1) & (here.miss < HOLDS)
            goes_on = ~has_arrived & (lengths > 0) & (radii[rows] > np.minimum(_SHORTEST_STEP, lengths / 100))
            most = _FEW_WALKS + len(starts) * _SHARE_KEPT ** (count - _PATIENCE)
            goes_on[np.argsort(np.where(goes_on, here.miss, np.inf))[int(most) :]] = False
            if not len(rows := rows[goes_on]):
                break
            inverse, steps, lengths = (here.inverse / here.scales[..., None])[goes_on], steps[goes_on], lengths[goes_on]
            trial = self.at(self._moved(ends.point[rows], steps * np.minimum(1, radii[rows] / lengths)[:, None]))
            # A step is judged by the next one, which unlike the residual is the same however the conditions are scaled.
            following = np.linalg.norm(_times(inverse, trial.residual), axis=1)
            # Toward a very distant root, the gain of a step is lost in rounding.
            is_better = (following < lengths * (1 + HOLDS * (lengths * HOLDS > 1))) & (trial.miss < np.inf)
            shorter = np.minimum(radii[rows], lengths) / 4 * (lengths > _ARRIVED)
            radii[rows] = np.where(is_better, np.minimum(2 * radii[rows], _LONGEST_STEP), shorter)
            for field in Place.__match_args__:
                getattr(ends, field)[rows[is_better]] = getattr(trial, field)[is_better]
        return ends[is_finite]

    @np.errstate(all="ignore")
    def finished(self, start: Place) -> Place:
        """The root, or the least miss, near the end of a walk."""
        at = cache(lambda *move: self.at(self._moved(start.point, np.array(move))[None])[0] if any(move) else start)
        move = optimize.least_squares(
            lambda move: at(*move).residual / start.size * np.where(at(*move).miss < np.inf, 1, np.nan),
            np.zeros(len(start.point)),
            lambda move: at(*move).jacobian * at(*move).scales / start.size[:, None],
            ftol=1e-6,
            xtol=_ARRIVED,
            gtol=None,
            max_nfev=_MOST_STEPS,
        ).x
        return at(*move)


def holding(ends: Place) -> list[Place]:
    """The ends at which the conditions hold, each root once."""
    found: list[Place] = []
    for k in np.argsort(np.where(ends.free.any(axis=1), 1 + ends.remoteness, ends.miss)):
        if ends.miss[k] < HOLDS and not any(map(ends[k].is_same, found)):
            found.append(ends[k])
    return found
