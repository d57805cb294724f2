"""A law at given coordinates: the closed form where its rounding error allows, quadrature elsewhere, or an error."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgeom.arguments import VARIANCES
from symgeom.blueprint import VANISHING, Branch, Law
from symgeom.errors import AccuracyError, SymgeomError, UndefinedError
from symgeom.runtime.ball import BALLS, Ball
from symgeom.runtime.floats import EPS, FLOATS, Array
from symgeom.runtime.means import Forecast, Means

Point = Mapping[str, Any]
_UNDERFLOW = 1e-300
_WORTH_SURVEYING = 3000
_SURVEY_EDGES = np.array([1, 0.7, 0.3, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-11, 1e-14, 1e-16, 0])


@dataclass(frozen=True)
class SafeRegion:
    """Variances, and least distance of c from ±1, at which the closed form is accurate in plain float64."""

    lo: float
    hi: float
    edge: float

    def covers(self, forecast: Forecast) -> bool:
        lo, hi = forecast.span
        return forecast.edge is not None and self.edge <= forecast.edge and self.lo <= lo and hi <= self.hi


class Evaluator:
    """One law, for points that the forecast describes. It keeps its tables from one call to the next."""

    def __init__(self, law: Law, forecast: Forecast, strict: bool = True) -> None:
        """Unless `strict`, a point that has no checked value gives NaN, and one that overflows gives ±∞."""
        self.law, self.forecast, self.strict = law, forecast, strict
        self._means: dict[tuple[float, ...], Means] = {}
        self._regions: dict[tuple[float, ...], SafeRegion | None] = {}
        self._foresight = 1.0

    def __call__(self, at: Point) -> Array:
        shape = np.broadcast(*at.values()).shape
        self._foresight = max(1, self.forecast.count / max(1, math.prod(shape)))
        if self.law.symmetric:
            at = {**at, "q1": np.minimum(at["q1"], at["q2"]), "q2": np.maximum(at["q1"], at["q2"])}
        with np.errstate(all="ignore"):
            region = self.safe_region(at) if max(self.forecast.count, math.prod(shape)) >= _WORTH_SURVEYING else None
            if region is None:
                return self._careful({name: _spread_out(value, shape) for name, value in at.items()}).reshape(shape)
            values = np.broadcast_to(self._closed_form(at)(FLOATS, **at), shape)
            is_outside = not region.covers(self.forecast) and _outside(region, at)
            if np.any(is_outside) or not np.isfinite(values.sum()):
                values, is_unsafe = values.astype(float), is_outside | ~np.isfinite(values)
                rows = np.flatnonzero(is_unsafe)
                values.flat[rows] = self._careful({n: np.broadcast_to(v, shape).flat[rows] for n, v in at.items()})
            return np.asarray(values, float)

    def _closed_form(self, at: Point) -> Any:
        return next(b.closed for b in self.law.branches if b.when is None or np.all(b.when(FLOATS, **at)))

    def safe_region(self, at: Point) -> SafeRegion | None:
        """For the parameters in `at`."""
        if any(np.ndim(at[name]) for name in self.law.parameters) or set(self.law.needs) - {"weight_var"}:
            return None
        key = tuple(float(at[name]) for name in self.law.parameters)
        if key not in self._regions:
            self._regions[key] = self._survey(dict(zip(self.law.parameters, key, strict=True)))
        return self._regions[key]

    def _survey(self, parameters: dict[str, float]) -> SafeRegion | None:
        """Bound the error on a grid, with a margin, and trim the grid's faces until no failure is left."""
        lo, hi = self.forecast.span
        variances = np.geomspace(lo, hi, 1 if lo == hi else min(16, 6 + int(np.log(hi) - np.log(lo))))
        has_angle, is_pair = self.law.kind != "one point", self.law.kind == "two points"
        edges = _SURVEY_EDGES if has_angle else _SURVEY_EDGES[:1]
        q1, q2, edge, sign = np.meshgrid(
            variances, variances if is_pair else [1], edges, [1, -1][: 1 + has_angle], indexing="ij"
        )
        if self.forecast.c_is_exact:
            edge = 1 - (1 - edge)
        at: dict[str, Any] = {"q1": q1, "q2": q2} if is_pair else {"q": q1}
        at |= {"c": sign * (1 - edge), "one_minus_c": np.where(sign > 0, edge, 2 - edge)}
        at |= {"one_plus_c": np.where(sign > 0, 2 - edge, edge), "weight_var": 1.0, **parameters}
        at = {name: _spread_out(value, q1.shape) for name, value in at.items()}
        branches = [(b, np.broadcast_to(b.when is None or b.when(FLOATS, **at), q1.size)) for b in self.law.branches]
        branch, applies = next(((b, applies) for b, applies in branches if applies.any()), (Branch(), q1 < 0))
        if branch.closed is None or not applies.all():
            return None
        exact, plain = self._attempt(branch.closed, BALLS, at), branch.closed(FLOATS, **at)
        plain, allowed = _spread_out(plain, (q1.size,)), self._allowed(branch, exact, at, None) / 2
        is_bad = (~((exact[1] <= allowed) & (np.abs(plain - exact[0]) <= allowed)) & np.isfinite(plain)).reshape(
            q1.shape
        )
        is_bad |= (~np.isfinite(plain)).reshape(q1.shape) & (edge > 0)
        first, last, count = 0, len(variances), len(edges)
        while first < last and count:
            box = is_bad[first:last, slice(first, last) if is_pair else slice(None), :count]
            if not box.any():
                return SafeRegion(variances[first], variances[last - 1], edges[count - 1] if has_angle else 0)
            face = np.argmax([box[0].mean(), box[-1].mean(), box[:, :, -1].mean() * 1.01 * has_angle])
            first, last, count = first + (face == 0), last - (face == 1), count - (face == 2)
        return None

    def _careful(self, at: Point) -> Array:
        size = len(next(iter(at.values())))
        values = np.full(size, np.nan)
        is_open = ~np.logical_or.reduce([np.isnan(value) for value in at.values()])
        for branch in self.law.branches:
            applies = is_open if branch.when is None else is_open & branch.when(FLOATS, **at)
            if applies.any():
                values[applies] = self._in_branch(branch, at if applies.all() else _subset(at, applies))
            is_open = is_open & ~applies
        if is_open.any():
            self._refuse(UndefinedError, "has no value: the activation is not defined", at, is_open)
        return values

    def _in_branch(self, branch: Branch, at: Point) -> Array | float:
        if branch.infinite:
            return branch.infinite * np.inf
        if branch.undefined:
            self._refuse(UndefinedError, f"has no value: {branch.undefined}", at, True)
            return np.nan
        result, is_good = self._estimate(branch, at)
        if not is_good.all() and (is_limit := ~is_good & _has_zero_variance(at)).any():
            result[0][is_limit], is_good[is_limit] = self._limit(branch, _subset(at, is_limit))
        if not is_good.all():
            if (is_huge := ~is_good & np.isinf(result[0])).any():
                self._refuse(AccuracyError, "is beyond the range of float64 (evalf can give it)", at, is_huge)
            reason = "the integrand oscillates, cancels or is singular"
            self._refuse(AccuracyError, f"cannot be computed to {self.law.tolerance:g} ({reason})", at, ~is_good)
            result[0][~is_good & ~(is_huge & (result[0] > 0) & (self.law.kind == "one point"))] = np.nan
        return result[0]

    def _estimate(self, branch: Branch, at: Point) -> tuple[Array, Array]:
        """Value and error by the best route, and whether that is good enough."""
        size = len(next(iter(at.values())))
        result, is_good = np.array([[np.nan], [np.inf]]).repeat(size, axis=1), np.zeros(size, bool)
        if branch.closed is not None:
            result = self._attempt(branch.closed, BALLS, at)
            is_good = (result[1] <= self._allowed(branch, result, at, result[1])) & np.isfinite(result[0])
        if is_good.all():
            return result, is_good
        is_open = ~is_good & ~_has_zero_variance(at)
        for route in branch.integrals:
            if not is_open.any():
                break
            rows: Any = slice(None) if is_open.all() else np.flatnonzero(is_open)
            part = _subset(at, rows)
            found = self._by_parameters(route, part)
            is_checked = np.isfinite(found[1]) & (np.isfinite(found[0]) | (found[1] == 0))
            if not self.law.signed:
                is_checked &= found[1] <= self._allowed(branch, found, part, found[1])
            result[:, rows] = np.where(
                is_checked & ~(result[1, rows] < found[1]) | ~(is_good[rows] | is_checked), found, result[:, rows]
            )
            is_good[rows] |= is_checked
            is_open[rows] = ~(is_checked & (found[1] <= self.law.tolerance * np.abs(found[0])))
        return result, is_good

    def _allowed(self, branch: Branch, result: Array, at: Point, error: Array | None) -> Array:
        """The promised error. The scale costs time, so it is left out where the value alone covers `error`."""
        allowed = self.law.tolerance * np.abs(result[0]) + _UNDERFLOW
        rows = np.ones(len(allowed), bool) if error is None else error > allowed
        if branch.scale is not None and rows.any():
            scale, fault = self._attempt(branch.scale, BALLS, _subset(at, rows))
            allowed[rows] = np.fmax(allowed[rows], np.where(scale < np.inf, self.law.tolerance * (scale - fault), 0))
        return allowed

    def _by_parameters(self, route: Callable[..., Any], at: Point) -> Array:
        columns = [at[name] for name in self.law.parameters]
        groups: list[Any] = [slice(None)]
        if any(np.ptp(column) for column in columns):
            order = np.lexsort(columns)
            groups = np.split(order, np.flatnonzero(np.diff(np.array(columns)[:, order]).any(axis=0)) + 1)
        result = np.empty((2, len(next(iter(at.values())))))
        for rows in groups:
            part = _subset(at, rows)
            key = tuple(float(part[name][0]) for name in self.law.parameters)
            means = self._means.get(key) or Means(self.forecast, key)
            if len(self._means) < 256:
                self._means[key] = means
            means.foresight = self._foresight
            result[:, rows] = self._attempt(route, means, part)
        return result

    def _attempt(self, route: Callable[..., Any], arithmetic: Any, at: Point) -> Array:
        balls = {name: Ball(value) for name, value in at.items()}
        if "one_minus_c" in at:
            for name in ("one_minus_c", "one_plus_c"):
                balls[name].rad = 3 * EPS * at[name]
            if not self.forecast.c_is_exact:
                edge = np.minimum(at["one_minus_c"], at["one_plus_c"])
                balls["c"].rad = np.abs(1 - np.abs(at["c"]) - edge) + 4 * EPS * edge
        ball = Ball.of(route(arithmetic, **balls)).flat()
        result = np.empty((2, len(next(iter(at.values())))))
        result[0], result[1] = ball.mid, ball.rad
        return result

    def _limit(self, branch: Branch, at: Point) -> tuple[Array, Array]:
        """A value that settles is the limit; one that keeps falling is 0, and one that keeps growing is infinite."""
        estimates = [
            self._estimate(branch, {n: np.where(v == 0, small, v) if n in VARIANCES else v for n, v in at.items()})
            for small in VANISHING
        ]
        ((near, near_error), near_is_good), ((nearer, error), is_good) = estimates
        is_zero = (np.abs(nearer) <= np.maximum(error, 1e-3 * np.abs(near))) & (error <= 2 * near_error)
        is_settled = (np.abs(nearer - near) <= error + near_error + 1e-14 * np.abs(near)) & (error <= 2 * near_error)
        is_infinite = np.abs(nearer) - error > 1e3 * (np.abs(near) + near_error)
        trends = [np.isinf(nearer) | is_infinite, is_zero, is_settled]
        value = np.select(trends, [np.copysign(np.inf, nearer), 0, nearer], np.nan)
        return value, is_good & near_is_good & ~np.isnan(value)

    def _refuse(self, kind: type[SymgeomError], reason: str, at: Point, where: Any) -> None:
        if self.strict:
            row = int(np.argmax(where))
            shown = [name for name in (*VARIANCES, "c", *self.law.parameters) if name in at]
            raise kind(f"{self.law.name} at {', '.join(f'{n} = {at[n][row]:.15g}' for n in shown)} {reason}")


def _spread_out(value: Any, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.asarray(value, float), shape).reshape(-1)


def _subset(at: Point, rows: Any) -> Point:
    return {name: value[rows] for name, value in at.items()}


def _has_zero_variance(at: Point) -> Array:
    return np.logical_or.reduce([at[name] == 0 for name in VARIANCES if name in at])


def _outside(region: SafeRegion, at: Point) -> Any:
    """A reduction is cheaper than a mask, and nearly always settles it. NaN counts as outside."""
    bounds = [(at[name], region.lo, region.hi) for name in VARIANCES if name in at]
    bounds += [(at[name], region.edge, 3) for name in ("one_minus_c", "one_plus_c") if name in at]
    bounds += [(at[name], 0, np.inf) for name in ("weight_var",) if name in at]
    outside: Any = np.False_
    for value, lo, hi in bounds:
        if not (np.min(value) >= lo and np.max(value) <= hi):
            outside = outside | ~((value >= lo) & (value <= hi))
    return outside
