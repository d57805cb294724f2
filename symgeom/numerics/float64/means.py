"""Ball arithmetic with Gaussian means: by quadrature for a few points, from tables for many."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, wraps

import numpy as np

from symgeom.numerics.blueprint import Integrand
from symgeom.numerics.float64.ball import Ball, BallLike, Balls
from symgeom.numerics.float64.fit import Axis, Spacing
from symgeom.numerics.float64.floats import FLOOR, Array, Reals
from symgeom.numerics.float64.pair import correlate, milliseconds
from symgeom.numerics.float64.quadrature import SPREAD_TOLERANCE, Function, spread
from symgeom.numerics.float64.single import ROUNDED, TOLERANCE, Maker, OnePoint, fixed_mesher
from symgeom.numerics.float64.table import Source, Table, checked

_LEAST_ANGLE = 1e-30  # The spread is by then a pure power of the angle, which could underflow.
_PAIR_BATCH = 48  # points whose profiles are made together
_WIDE_PARAMETER = 8  # A positive parameter that spans more than this factor is tabulated by its logarithm.


@dataclass(frozen=True)
class Forecast:
    """What is known of the points to come: the range of q (or of q1 and q2), their one angle if so, their number.

    `edge` is their least distance of c from ±1, given only if every point is known to be finite and in range.
    """

    variances: tuple[tuple[float, float], ...]
    angle: float | None = None
    count: int = 0
    edge: float | None = None
    c_is_exact: bool = False
    parameters: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the range of each that varies

    @property
    def span(self) -> tuple[float, float]:
        return min(lo for lo, _ in self.variances), max(hi for _, hi in self.variances)


def angle_of(one_minus_c: Reals, one_plus_c: Reals) -> Array:
    """arccos |c|."""
    return 2 * np.arcsin(np.sqrt(np.minimum(one_minus_c, one_plus_c) / 2))


def _of_rounded(method: Callable[..., Ball]) -> Callable[..., Ball]:
    """For arguments that are computed: their errors move the mean, by as much as it changes when they are added."""

    @wraps(method)
    def mean(self: "Means", *arguments: Maker | BallLike) -> Ball:
        makers = [argument for argument in arguments if callable(argument)]
        balls = [Ball.of(argument).flat() for argument in arguments if not callable(argument)]
        mids = np.broadcast_arrays(*(np.atleast_1d(np.maximum(ball.mid, 0)) for ball in balls))
        found = method(self, *makers, *mids)
        for index, ball in enumerate(balls):
            if np.any(is_vague := ball.rad > ROUNDED * mids[index]):
                moved = [*mids[:index], mids[index] + np.where(is_vague, ball.rad, 0), *mids[index + 1 :]]
                change = np.abs(method(self, *makers, *moved).mid - found.mid)
                found = Ball(found.mid, found.rad + np.where(is_vague, change, 0))
        if (is_infinite := np.isinf(found.mid)).any():
            self.is_infinite = self.is_infinite | is_infinite & (found.rad == 0)
        return found

    return mean


class VaryingParameters(Exception):
    """A two-point mean takes one value of each parameter at a time."""


class Means(Balls):
    """Before each use, `varying` is set to the points' values of the parameters that are given as None."""

    def __init__(self, forecast: Forecast, parameters: Mapping[str, float | None]) -> None:
        self.forecast, self.foresight, self.uses_tables = forecast, 1.0, True
        self.varying: dict[str, Array] = {}
        self.is_infinite: Array | bool = False  # where a mean was so exactly, as when deltas meet, and not by overflow
        self._parameters = list(parameters.values())
        self._one_point = cache(partial(OnePoint, parameters=self._parameters))
        self._functions: dict[Maker, Function] = {}
        self._tables: dict[Hashable, Table] = {}

    def function(self, make: Maker) -> Function:
        if self.varying:
            raise VaryingParameters
        if make not in self._functions:
            self._functions[make] = Function(fixed_mesher(make, *self._parameters))
        return self._functions[make]

    @_of_rounded
    def mean(self, make: Maker, q: Array) -> Ball:
        """E[f(u)]."""
        mean, points = self._one_point(make), np.broadcast_arrays(*self.varying.values(), q)
        axes = (*map(self._parameter_axis, self.varying), Axis(*self.forecast.span, "log"))
        result = self._look_up(make, mean.source if self.uses_tables else mean.sharp_source, axes, list(points))
        if (rows := points[-1] == 0).any():
            result[:, rows] = mean.at_zero([axis[rows] for axis in points])
        return Ball(*result)

    def _parameter_axis(self, name: str) -> Axis:
        lo, hi = self.forecast.parameters.get(name) or (self.varying[name].min(), self.varying[name].max())
        return Axis(float(lo), float(hi), "log" if 0 < _WIDE_PARAMETER * lo < hi else "linear")

    @_of_rounded
    def pair(self, make_f: Maker, make_g: Maker, q1: Array, q2: Array, one_minus_c: Array, one_plus_c: Array) -> Ball:
        """E[f(u)·g(v)]."""
        f, g = self.function(make_f), self.function(make_g)
        if f is g and len(set(self.forecast.variances)) == 1:  # Then half the tables serve.
            q1, q2 = np.minimum(q1, q2), np.maximum(q1, q2)
        variances, parity = [q1] if np.array_equal(q1, q2) else [q1, q2], g.integrand.parity

        def evaluate(at: Sequence[Array], theta: float, side: int, outer: bool) -> Array:
            return correlate(f.profiles(at[0]), g.profiles(at[-1], side), theta, outer and len(at) == 2)

        mean = _OfAngle(f, g, evaluate, TOLERANCE, ignores_side=bool(parity))
        value, error = self._by_angle((make_f, make_g), mean, variances, one_minus_c, one_plus_c)
        value = np.where(one_minus_c > one_plus_c, -value, value) if parity < 0 else value
        # A variable of variance 0 is independent of the other, unless a jump tells its two sides apart.
        if (rows := (q1 == 0) | (q2 == 0)).any() and not any(_jumps_at_zero(h.integrand) for h in (f, g)):
            product = (self.mean(make_f, Ball(q1[rows])) * self.mean(make_g, Ball(q2[rows]))).flat()
            value[rows], error[rows] = product.mid, product.rad
        return Ball(value, error)

    @_of_rounded
    def spread(self, make: Maker, make_slope: Maker, q: Array, one_minus_c: Array, one_plus_c: Array) -> Ball:
        """E[(f(u) − f(v))²]. Tables hold it divided by the power of the angle with which it vanishes."""
        f, slope = self.function(make), self.function(make_slope)
        power = 1 if any(Ball.of(weight).mid for _, _, weight in slope.integrand.deltas) else 2

        def evaluate(at: Sequence[Array], theta: float, side: int, outer: bool) -> Array:
            if side < 0:
                return spread(f, slope, at[0], theta, side, outer)
            theta = max(theta, _LEAST_ANGLE)
            result = spread(f, slope, at[0], theta, side, outer)
            return np.where(np.abs(result) < FLOOR, 0, result) / theta**power

        mean = _OfAngle(f, f, evaluate, SPREAD_TOLERANCE, ignores_side=f.integrand.parity > 0)
        result = self._by_angle(make_slope, mean, [q], one_minus_c, one_plus_c)
        is_scaled = mean.ignores_side | (one_minus_c <= one_plus_c)
        factor = np.where(is_scaled, angle_of(one_minus_c, one_plus_c) ** power, 1)
        return Ball(*np.where(factor == 0, 0, result * factor))

    def _by_angle(self, key: Hashable, mean: "_OfAngle", variances: list[Array], below: Array, above: Array) -> Array:
        """Look up a mean of variances and angle, in one table for each sign of c."""
        points, angle = [*variances, angle_of(below, above)], self.forecast.angle
        angle = angle if np.all(points[-1] == angle) else None  # The correlation may be another than c.
        is_foreseen = len(variances) == len(self.forecast.variances)
        spans = self.forecast.variances if is_foreseen else [self.forecast.span] * len(variances)
        # Without a kink the mean is an even function of the angle.
        spacing: Spacing = "linear" if mean.f.integrand.breaks or mean.g.integrand.breaks else "square"
        angles = Axis(0.0, math.pi / 2, spacing) if angle is None else Axis(angle, angle, "linear")
        axes = (*(Axis(*span, "log") for span in spans), angles)
        is_negative = (below > above) & (not mean.ignores_side)
        result = np.empty((2, len(is_negative)))
        for side, rows in ((1, np.flatnonzero(~is_negative)), (-1, np.flatnonzero(is_negative))):
            if len(rows) == len(is_negative):
                return self._look_up((key, side, len(axes)), mean.source(side), axes, points)
            if len(rows):
                part = [axis[rows] for axis in points]
                result[0][rows], result[1][rows] = self._look_up((key, side, len(axes)), mean.source(side), axes, part)
        return result

    def _look_up(self, key: Hashable, source: Source, axes: tuple[Axis, ...], points: list[Array]) -> Array:
        table = self._tables.setdefault((key, axes), Table(source, axes))
        tests = [(a.lo <= p) & (p <= a.hi) for a, p in zip(axes, points, strict=True) if a.spacing == "log"]
        if (is_inside := np.logical_and.reduce(tests) & self.uses_tables).all():
            return table(points, self.foresight)
        result = np.full((2, len(is_inside)), np.nan)
        positive = [p for a, p in zip(axes, points, strict=True) if a.spacing == "log"]
        is_usable = np.isfinite(points).all(axis=0) & (np.min(positive, axis=0) > 0)
        if (rows := ~is_inside & is_usable).any():
            result[:, rows] = checked(source.at_points([axis[rows] for axis in points]), source.tolerance)
        if is_inside.any():
            result[:, is_inside] = table([axis[is_inside] for axis in points], self.foresight)
        return result


def _jumps_at_zero(f: Integrand) -> bool:
    sides = [
        piece
        for place, *pair in zip(f.breaks, f.pieces, f.pieces[1:], strict=False)
        if Ball.of(place).mid == 0
        for piece in pair
    ]
    return len({float(np.ravel(Ball.of(piece.value(Ball(np.zeros(1)))).flat().mid)[0]) for piece in sides}) > 1


@dataclass(frozen=True)
class _OfAngle:
    """A two-point mean. `evaluate` takes variances, one angle, the sign of c, and whether to pair all with all."""

    f: Function
    g: Function
    evaluate: Callable[[Sequence[Array], float, int, bool], Array]
    tolerance: float
    ignores_side: bool

    def source(self, side: int) -> Source:
        def on_grid(nodes: Sequence[Array]) -> Array:
            return np.stack([self.evaluate(nodes[:-1], float(theta), side, True) for theta in nodes[-1]], axis=-1)

        return Source(partial(self._at_points, side), on_grid, _grid_cost, self.tolerance, self._blind_axis)

    def _at_points(self, side: int, points: Sequence[Array]) -> Array:
        *variances, angles = points
        result = np.empty((3, len(angles)))
        for batch in np.array_split(np.argsort(angles), 1 + len(angles) // _PAIR_BATCH):
            self.f.profiles(variances[0][batch])  # Many at once cost little more than one.
            self.g.profiles(variances[-1][batch])
            for rows in np.split(batch, np.flatnonzero(np.diff(angles[batch])) + 1):
                result[:, rows] = self.evaluate([axis[rows] for axis in variances], float(angles[rows[0]]), side, False)
        return result

    def _blind_axis(self, axes: Sequence[Axis], nodes: Sequence[Array]) -> int | None:
        """Where both functions have fine detail, the mean has ridges as narrow as that detail, or as the angle."""
        detail = max(min(p.detail for p in h.profiles(at)) for h, at in ((self.f, nodes[0]), (self.g, nodes[-2])))
        ridge = max(detail, axes[-1].lo)
        if nodes[-1].min() - axes[-1].lo > ridge:
            return len(axes) - 1
        gaps = [axis.width / len(own) for axis, own in zip(axes[:-1], nodes, strict=False)]
        return int(np.argmax(gaps)) if len(gaps) == 2 and max(gaps) > ridge else None


def _grid_cost(nodes: Sequence[Array]) -> float:
    pairs = math.prod(map(len, nodes[:-1]))
    total = sum(min(milliseconds(theta, len(nodes[0]) + len(nodes[-2]), pairs)) for theta in nodes[-1])
    return total / (1 if pairs == 1 else 3)
