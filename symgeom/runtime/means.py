"""Ball arithmetic with Gaussian means: by quadrature for a few points, from tables for many."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgeom.blueprint import Integrand
from symgeom.runtime.ball import BALLS, Ball, Balls
from symgeom.runtime.floats import Array
from symgeom.runtime.pair import correlate, milliseconds
from symgeom.runtime.quadrature import SPREAD_TOLERANCE, Function, spread
from symgeom.runtime.table import Axis, Source, Table, checked

Maker = Callable[..., Integrand]
_TOLERANCE = 1e-12
_BATCH = 32


@dataclass(frozen=True)
class Forecast:
    """What is known of the points to come: the range of q (or of q1 and q2), their one angle if so, their number."""

    variances: tuple[tuple[float, float], ...]
    angle: float | None = None
    count: int = 0

    @property
    def span(self) -> tuple[float, float]:
        return min(lo for lo, _ in self.variances), max(hi for _, hi in self.variances)


def angle_of(one_minus_c: Any, one_plus_c: Any) -> Array:
    """arccos |c|."""
    return 2 * np.arcsin(np.sqrt(np.minimum(one_minus_c, one_plus_c) / 2))


class Means(Balls):
    """For one value of each parameter."""

    def __init__(self, forecast: Forecast, parameters: Sequence[float]) -> None:
        self.forecast, self.foresight = forecast, 1.0
        self._parameters = [Ball(np.float64(value)) for value in parameters]
        self._functions: dict[Maker, Function] = {}
        self._tables: dict[Hashable, Table] = {}

    def function(self, make: Maker) -> Function:
        if make not in self._functions:
            self._functions[make] = Function(make(BALLS, *self._parameters))
        return self._functions[make]

    def mean(self, make: Maker, q: Ball) -> Ball:
        """E[f(u)]."""
        f = self.function(make)
        source = Source(lambda at: f.mean(at[0]), lambda at: f.mean(at[0]), lambda at: 8, _TOLERANCE)
        return Ball(*self._look_up(make, source, [self.forecast.span], [q.mid]))

    def pair(self, make_f: Maker, make_g: Maker, q1: Ball, q2: Ball, one_minus_c: Ball, one_plus_c: Ball) -> Ball:
        """E[f(u)·g(v)]."""
        f, g = self.function(make_f), self.function(make_g)
        is_shared = q1 is q2
        spans = [self.forecast.span] if is_shared else self.forecast.variances

        def evaluate(variances: Sequence[Array], theta: float, side: int, outer: bool) -> Array:
            return correlate(f.profiles(variances[0]), g.profiles(variances[-1], side), theta, outer and not is_shared)

        parity = g.integrand.parity
        variances = [q1.mid] if is_shared else [q1.mid, q2.mid]
        result = self._by_angle(
            (make_f, make_g), evaluate, spans, variances, one_minus_c, one_plus_c, bool(parity), _TOLERANCE
        )
        return Ball(
            np.where(one_minus_c.mid > one_plus_c.mid, -result[0], result[0]) if parity < 0 else result[0], result[1]
        )

    def spread(self, make: Maker, make_slope: Maker, q: Ball, one_minus_c: Ball, one_plus_c: Ball) -> Ball:
        """E[(f(u) − f(v))²]. Tables hold it divided by the power of the angle with which it vanishes."""
        f, slope = self.function(make), self.function(make_slope)
        power = 1 if any(Ball.of(weight).mid for _, _, weight in slope.integrand.deltas) else 2
        is_even = f.integrand.parity > 0

        def evaluate(variances: Sequence[Array], theta: float, side: int, outer: bool) -> Array:
            if side < 0:
                return spread(f, slope, variances[0], theta, side)
            theta = max(theta, 1e-30)
            result = spread(f, slope, variances[0], theta, side)
            return np.where(np.abs(result) < 1e-305, 0, result) / theta**power

        result = self._by_angle(
            make_slope, evaluate, [self.forecast.span], [q.mid], one_minus_c, one_plus_c, is_even, SPREAD_TOLERANCE
        )
        is_scaled = is_even | (one_minus_c.mid <= one_plus_c.mid)
        factor = np.where(is_scaled, angle_of(one_minus_c.mid, one_plus_c.mid) ** power, 1)
        return Ball(*np.where(factor == 0, 0, result * factor))

    def _by_angle(
        self,
        key: Hashable,
        evaluate: Callable[[Sequence[Array], float, int, bool], Array],
        spans: Sequence[tuple[float, float]],
        variances: list[Array],
        one_minus_c: Ball,
        one_plus_c: Ball,
        ignores_side: bool,
        tolerance: float,
    ) -> Array:
        """Look up a mean of variances and angle, in one table for each sign of c."""
        points = [*variances, angle_of(one_minus_c.mid, one_plus_c.mid)]
        is_negative = (one_minus_c.mid > one_plus_c.mid) & (not ignores_side)
        result = np.empty((2, len(is_negative)))
        for side, rows in ((1, np.flatnonzero(~is_negative)), (-1, np.flatnonzero(is_negative))):
            if len(rows):
                source = _angle_source(evaluate, side, tolerance)
                part = points if len(rows) == len(is_negative) else [axis[rows] for axis in points]
                result[0][rows], result[1][rows] = self._look_up((key, side, len(spans)), source, spans, part)
        return result

    def _look_up(
        self, key: Hashable, source: Source, spans: Sequence[tuple[float, float]], points: list[Array]
    ) -> Array:
        is_inside = np.logical_and.reduce(
            [(lo <= axis) & (axis <= hi) for (lo, hi), axis in zip(spans, points, strict=False)]
        )
        if not is_inside.all():
            result = np.empty((2, len(is_inside)))
            result[:, ~is_inside] = checked(source.at_points([axis[~is_inside] for axis in points]), source.tolerance)
            if is_inside.any():
                result[:, is_inside] = self._look_up(key, source, spans, [axis[is_inside] for axis in points])
            return result
        if key not in self._tables:
            angle = self.forecast.angle
            angles = Axis(0.0, math.pi / 2, True) if angle is None else Axis(angle, angle, True)
            self._tables[key] = Table(source, (*(Axis(*span, False) for span in spans), angles)[: len(points)])
        return self._tables[key](points, self.foresight)


def _angle_source(
    evaluate: Callable[[Sequence[Array], float, int, bool], Array], side: int, tolerance: float
) -> Source:
    def at_points(points: Sequence[Array]) -> Array:
        *variances, angles = points
        result = np.empty((3, len(angles)))
        order = np.argsort(angles)
        for group in np.split(order, np.flatnonzero(np.diff(angles[order])) + 1):
            for rows in np.array_split(group, 1 + len(group) // _BATCH):
                result[:, rows] = evaluate([axis[rows] for axis in variances], float(angles[rows[0]]), side, False)
        return result

    def on_grid(nodes: Sequence[Array]) -> Array:
        return np.stack([evaluate(nodes[:-1], float(theta), side, True) for theta in nodes[-1]], axis=-1)

    def grid_cost(nodes: Sequence[Array]) -> float:
        pairs = math.prod(map(len, nodes[:-1]))
        total = sum(min(milliseconds(theta, len(nodes[0]) + len(nodes[-2]), pairs)) for theta in nodes[-1])
        return total / (1 if pairs == 1 else 4)

    return Source(at_points, on_grid, grid_cost, tolerance)
