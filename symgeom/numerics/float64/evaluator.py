"""A law at given coordinates: the closed form where its rounding error allows, quadrature elsewhere, or an error."""

import itertools
import math
from contextlib import suppress

import numpy as np

from symgeom.arguments import VARIANCES, Kind
from symgeom.errors import AccuracyError, ArgumentError, SymgeomError, UndefinedError
from symgeom.numerics.blueprint import VANISHING, Branch, Law, trend
from symgeom.numerics.float64.bounds import (
    Point,
    Route,
    SafeRegion,
    closed_form,
    picked,
    point_count,
    promised_error,
    safe_region,
    spread_out,
    subset,
    with_error,
)
from symgeom.numerics.float64.floats import FLOATS, Array
from symgeom.numerics.float64.means import Forecast, Means, VaryingParameters
from symgeom.numerics.float64.one_value import one_value

_SETTLED = 1e-14  # Two values this near, beyond their errors, are one limit.
_FEW = 8  # points, which are quicker one by one than as an array
_WORTH_SURVEYING = 3000  # points, which cost as much as the survey's own grid
_WIDEST_SURVEY = 1e20  # over which that grid is still fine enough
_MOST_KEPT = 256  # values of the parameters whose tables are kept
_WORTH_A_GROUP = 200  # points with the same parameters, which then repay tables of their own
# Each rescued point costs as much as an `evalf`.
_MOST_RESCUED = 2000


class Evaluator:
    """One law, for points that the forecast describes. It keeps its tables from one call to the next."""

    def __init__(self, law: Law, forecast: Forecast, strict: bool = True) -> None:
        """Unless `strict`, a point that has no checked value gives NaN, and one that overflows gives ±∞."""
        self.law, self.forecast, self.strict = law, forecast, strict
        self._means: dict[tuple[float | None, ...], Means] = {}
        self._foresight = 1.0

    def __call__(self, at: Point) -> Array:
        values, rows = self.bulk(at)
        if len(rows):
            values.flat[rows] = self.carefully(picked(at, values.shape, rows))
        return values

    def bulk(self, at: Point) -> tuple[Array, Array]:
        """The values, but for some rows that lie outside the region where plain floats serve all the others."""
        shape, rows = np.broadcast(*at.values()).shape, np.zeros(0, int)
        if math.prod(shape) <= _FEW and (found := self._one_by_one(at, shape)) is not None:
            return found, rows
        self._foresight = max(1, self.forecast.count / max(1, math.prod(shape)))
        with np.errstate(all="ignore"):
            region = self._region(at, max(self.forecast.count, math.prod(shape)))
            if region is None:
                return self.carefully({n: spread_out(value, shape) for n, value in at.items()}).reshape(shape), rows
            values = np.asarray(region.closed(FLOATS, **at), float)
            values = values if values.shape == shape else np.full(shape, values)
            is_covered = self.forecast.edge is not None and region.covers(self.forecast.span, self.forecast.edge)
            is_outside = np.False_ if is_covered else region.excludes(at)
            if is_outside.any() or not math.isfinite(values.sum()):
                return values.copy(), np.flatnonzero(is_outside | ~np.isfinite(values))
            return values, rows

    def _one_by_one(self, at: Point, shape: tuple[int, ...]) -> Array | None:
        values = []
        for row in np.broadcast(*at.values(), 0.0):
            point = dict(zip(at, map(float, row), strict=False))
            values.append(one_value(self.law, point, self.forecast.c_is_exact))
            if values[-1] is None or not math.isfinite(sum(row)):
                return None
        return np.array(values, float).reshape(shape)

    def _region(self, at: Point, count: int) -> SafeRegion | None:
        """A survey pays for many points; or for a few of like variances, if it is small and later calls can use it."""
        if self.law.kind is Kind.INPUTS:
            return None
        is_many = count >= _WORTH_SURVEYING and not any(np.ndim(at[name]) for name in self.law.parameters)
        span = self.forecast.span
        if not is_many or span[1] > _WIDEST_SURVEY * span[0]:
            variances = np.concatenate([at[name] for name in VARIANCES if name in at], axis=None)
            span = variances.min(initial=np.inf), variances.max(initial=0)
            widest = _WIDEST_SURVEY if is_many else 64 * (self.law.kind is Kind.ONE_POINT and not self.law.parameters)
            if not 0 < span[1] < widest * span[0]:
                return None
        return safe_region(self.law, span, self.forecast.c_is_exact, at)

    @np.errstate(all="ignore")
    def carefully(self, at: Point) -> Array:
        """At flat arrays of one length, with a bound on the error of each point."""
        size = point_count(at)
        values = np.full(size, np.nan)
        is_open = ~np.logical_or.reduce([np.isnan(value) for value in at.values()])
        for branch in self.law.branches:
            applies = is_open if branch.when is None else is_open & branch.when(FLOATS, **at)
            if applies.any():
                values[applies] = self._in_branch(branch, at if applies.all() else subset(at, applies))
            is_open = is_open & ~applies
        if is_open.any():
            self._refuse(UndefinedError, "has no value: the activation is not defined", at, is_open)
        return values

    def _in_branch(self, branch: Branch, at: Point) -> Array | float:
        if branch.infinite:
            return branch.infinite * np.inf
        if branch.refused:
            self._refuse(ArgumentError, f"is not derived: {branch.refused}", at, True)
            return np.nan
        if branch.undefined:
            self._refuse(UndefinedError, f"has no value: {branch.undefined}", at, True)
            return np.nan
        result, is_good = self._estimate(branch, at)
        if self.law.rescue is not None and np.count_nonzero(~is_good) <= _MOST_RESCUED:
            for row in np.flatnonzero(~is_good):
                with suppress(AccuracyError, UndefinedError):
                    result[0, row] = self.law.rescue({name: float(at[name][row]) for name in _given(at)})
                    is_good[row] = np.isfinite(result[0, row])
        if not is_good.all() and (is_limit := ~is_good & _has_zero_variance(at)).any():
            result[0][is_limit], is_good[is_limit] = self._limit(branch, subset(at, is_limit))
        if not is_good.all():
            if (is_huge := ~is_good & np.isinf(result[0])).any():
                self._refuse(AccuracyError, "is beyond the range of float64 (evalf can give it)", at, is_huge)
            reason = "the integrand oscillates, cancels or is singular"
            reason = "its terms cancel, or it is not real" if self.law.can_cancel else reason
            self._refuse(AccuracyError, f"cannot be computed to {self.law.tolerance:g} ({reason})", at, ~is_good)
            result[0][~is_good & ~(is_huge & (result[0] > 0) & (self.law.kind is Kind.ONE_POINT))] = np.nan
        return result[0]

    def _estimate(self, branch: Branch, at: Point, is_sharp: bool = False) -> tuple[Array, Array]:
        """Value and error by the best route, and whether that is good enough."""
        size = point_count(at)
        result, is_good = np.array([[np.nan], [np.inf]]).repeat(size, axis=1), np.zeros(size, bool)
        if branch.closed is not None:
            result = closed_form(branch, at, self.forecast.c_is_exact)
            is_good = (result[1] <= promised_error(self.law, branch, at, *result)) & np.isfinite(result[1])
        if is_good.all():
            return result, is_good
        is_open = ~is_good & (~_has_zero_variance(at) | (self.law.kind is not Kind.DISTANCE))
        # A table has a few digits fewer than the quadrature behind it, and terms that cancel may need them.
        ways = (False,) if is_sharp else (True, False)[: 1 + self.law.can_cancel]
        for by_table, route in itertools.product(ways, branch.integrals):
            if not is_open.any():
                break
            rows: Array | slice = slice(None) if is_open.all() else np.flatnonzero(is_open)
            part = subset(at, rows)
            found = self._by_parameters(route, part, by_table)
            is_checked = np.isfinite(found[1]) & (np.isfinite(found[0]) | (found[1] == 0))
            if not self.law.signed:
                is_checked &= found[1] <= promised_error(
                    self.law, branch, part, found[0], found[1], self._by_parameters
                )
            result[:, rows] = np.where(
                is_checked & ~(result[1, rows] < found[1]) | ~(is_good[rows] | is_checked), found, result[:, rows]
            )
            is_good[rows] |= is_checked
            is_open[rows] = ~is_checked | self.law.signed & (found[1] > self.law.tolerance * np.abs(found[0]))
        return result, is_good

    def _by_parameters(self, route: Route, at: Point, by_table: bool = True) -> Array:
        """All points at once, unless they share a few values of the parameters or a two-point mean needs them apart."""
        varying = {name: at[name] for name in self.law.parameters if np.ptp(at[name])}
        columns = list(varying.values())
        if not varying or ("c" not in at and not _repeats(columns)):
            with suppress(VaryingParameters):
                return self._with_means(route, at, varying, by_table)
        order, result = np.lexsort(columns), np.empty((2, point_count(at)))
        for rows in np.split(order, np.flatnonzero(np.diff(np.array(columns)[:, order]).any(axis=0)) + 1):
            result[:, rows] = self._with_means(route, subset(at, rows), {}, by_table)
        return result

    def _with_means(self, route: Route, at: Point, varying: dict[str, Array], by_table: bool) -> Array:
        parameters = {name: None if name in varying else float(at[name][0]) for name in self.law.parameters}
        means = self._means.get(key := tuple(parameters.values())) or Means(self.forecast, parameters)
        if len(self._means) < _MOST_KEPT:
            self._means[key] = means
        means.foresight, means.uses_tables, means.varying = self._foresight, by_table, varying
        means.is_infinite = False
        result = with_error(route, means, at, self.forecast.c_is_exact)
        if np.any(means.is_infinite):
            result[1, means.is_infinite & np.isinf(result[0])] = 0
        return result

    def _limit(self, branch: Branch, at: Point) -> tuple[Array, Array]:
        """A value that settles is the limit; one that keeps falling is 0, and one that keeps growing is infinite."""
        moved = ({n: np.where(v == 0, small, v) if n in VARIANCES else v for n, v in at.items()} for small in VANISHING)
        estimates = [self._estimate(branch, point, is_sharp=True) for point in moved]
        ((near, near_error), near_is_good), ((nearer, error), is_good) = estimates
        grows, falls, is_settled = trend(near, near_error, nearer, error, _SETTLED)
        trends = [np.isinf(nearer) | grows, falls, is_settled]
        value = np.select(trends, [np.copysign(np.inf, nearer), 0, nearer], np.nan)
        return value, is_good & near_is_good & ~np.isnan(value)

    def _refuse(self, kind: type[SymgeomError], reason: str, at: Point, where: Array | bool) -> None:
        if self.strict:
            row = int(np.argmax(where))
            shown = [
                name for name in dict.fromkeys((*VARIANCES, "c", *self.law.needs, *self.law.parameters)) if name in at
            ]
            place = ", ".join(f"{name} = {at[name][row]:.15g}" for name in shown)
            raise kind(f"{self.law.name} {f'at {place} ' if place else ''}{reason}")


def _repeats(columns: list[Array]) -> bool:
    """Whether the points have few values of the parameters between them, as an even sample shows."""
    sample = np.array([column[:: 1 + len(column) // 251] for column in columns])
    distinct = len(set(map(tuple, sample.T.tolist())))
    return distinct * _WORTH_A_GROUP <= len(columns[0]) and 4 * distinct <= sample.shape[1]


def _has_zero_variance(at: Point) -> Array:
    return np.logical_or.reduce([np.zeros(point_count(at), bool), *(at[name] == 0 for name in VARIANCES if name in at)])


def _given(at: Point) -> list[str]:
    """The arguments, without the coordinates that were rounded from them."""
    derived = {"one_minus_c", "one_plus_c"}
    derived |= ({"q"} if "activity" in at else set()) | ({"c"} if "overlap" in at or "distance" in at else set())
    return [name for name in at if name not in derived]
