"""A law at given coordinates: the closed form where its rounding error allows, quadrature elsewhere, or an error."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from symgeom.arguments import VARIANCES, Kind
from symgeom.errors import AccuracyError, ArgumentError, SymgeomError, UndefinedError
from symgeom.numerics.blueprint import VANISHING, Branch, Law
from symgeom.numerics.float64.bounds import (
    Point,
    SafeRegion,
    closed_form,
    point_count,
    promised_error,
    safe_region,
    spread_out,
    subset,
    with_error,
)
from symgeom.numerics.float64.floats import FLOATS, Array
from symgeom.numerics.float64.means import Forecast, Means

_WORTH_SURVEYING = 3000
_WIDEST_SURVEY = 1e20
# Each rescued point costs as much as an `evalf`.
_MOST_RESCUED = 2000


class Evaluator:
    """One law, for points that the forecast describes. It keeps its tables from one call to the next."""

    def __init__(self, law: Law, forecast: Forecast, strict: bool = True) -> None:
        """Unless `strict`, a point that has no checked value gives NaN, and one that overflows gives ±∞."""
        self.law, self.forecast, self.strict = law, forecast, strict
        self._means: dict[tuple[float, ...], Means] = {}
        self._foresight = 1.0

    def __call__(self, at: Point) -> Array:
        shape = np.broadcast(*at.values()).shape
        self._foresight = max(1, self.forecast.count / max(1, math.prod(shape)))
        with np.errstate(all="ignore"):
            region = self._region(at, max(self.forecast.count, math.prod(shape)))
            if region is None:
                return self._careful({name: spread_out(value, shape) for name, value in at.items()}).reshape(shape)
            values = np.asarray(region.closed(FLOATS, **at), float)
            values = values if values.shape == shape else np.full(shape, values)
            is_covered = self.forecast.edge is not None and region.covers(self.forecast.span, self.forecast.edge)
            is_outside = np.False_ if is_covered else region.excludes(at)
            if is_outside.any() or not math.isfinite(values.sum()):
                values, rows = values.copy(), np.flatnonzero(is_outside | ~np.isfinite(values))
                values.flat[rows] = self._careful({n: np.broadcast_to(v, shape).flat[rows] for n, v in at.items()})
            return values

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

    def _careful(self, at: Point) -> Array:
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
            reason = "its terms cancel" if self.law.can_cancel else "the integrand oscillates, cancels or is singular"
            self._refuse(AccuracyError, f"cannot be computed to {self.law.tolerance:g} ({reason})", at, ~is_good)
            result[0][~is_good & ~(is_huge & (result[0] > 0) & (self.law.kind is Kind.ONE_POINT))] = np.nan
        return result[0]

    def _estimate(self, branch: Branch, at: Point) -> tuple[Array, Array]:
        """Value and error by the best route, and whether that is good enough."""
        size = point_count(at)
        result, is_good = np.array([[np.nan], [np.inf]]).repeat(size, axis=1), np.zeros(size, bool)
        if branch.closed is not None:
            result = closed_form(branch, at, self.forecast.c_is_exact)
            is_good = (result[1] <= promised_error(self.law, branch, at, *result)) & np.isfinite(result[1])
        if is_good.all():
            return result, is_good
        is_open = ~is_good & (~_has_zero_variance(at) | (self.law.kind is Kind.ONE_POINT))
        # A table has a few digits fewer than the quadrature behind it, and terms that cancel may need them.
        for by_table, route in itertools.product((True, False)[: 1 + self.law.can_cancel], branch.integrals):
            if not is_open.any():
                break
            rows: Any = slice(None) if is_open.all() else np.flatnonzero(is_open)
            part = subset(at, rows)
            found = self._by_parameters(route, part, by_table)
            is_checked = np.isfinite(found[1]) & (np.isfinite(found[0]) | (found[1] == 0))
            if not self.law.signed:
                is_checked &= found[1] <= promised_error(self.law, branch, part, *found, self._by_parameters)
            result[:, rows] = np.where(
                is_checked & ~(result[1, rows] < found[1]) | ~(is_good[rows] | is_checked), found, result[:, rows]
            )
            is_good[rows] |= is_checked
            is_open[rows] = ~is_checked | self.law.signed & (found[1] > self.law.tolerance * np.abs(found[0]))
        return result, is_good

    def _by_parameters(self, route: Callable[..., Any], at: Point, by_table: bool = True) -> Array:
        columns = [at[name] for name in self.law.parameters]
        groups: list[Any] = [slice(None)]
        if any(np.ptp(column) for column in columns):
            order = np.lexsort(columns)
            groups = np.split(order, np.flatnonzero(np.diff(np.array(columns)[:, order]).any(axis=0)) + 1)
        result = np.empty((2, point_count(at)))
        for rows in groups:
            part = subset(at, rows)
            key = tuple(float(part[name][0]) for name in self.law.parameters)
            means = self._means.get(key) or Means(self.forecast, key)
            if len(self._means) < 256:
                self._means[key] = means
            means.foresight, means.uses_tables = self._foresight, by_table
            result[:, rows] = with_error(route, means, part, self.forecast.c_is_exact)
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
            shown = [
                name for name in dict.fromkeys((*VARIANCES, "c", *self.law.needs, *self.law.parameters)) if name in at
            ]
            raise kind(f"{self.law.name} at {', '.join(f'{n} = {at[n][row]:.15g}' for n in shown)} {reason}")


def _has_zero_variance(at: Point) -> Array:
    return np.logical_or.reduce([np.zeros(point_count(at), bool), *(at[name] == 0 for name in VARIANCES if name in at)])


def _given(at: Point) -> list[str]:
    """The arguments, without the coordinates that were rounded from them."""
    derived = {"one_minus_c", "one_plus_c"}
    derived |= ({"q"} if "activity" in at else set()) | ({"c"} if "overlap" in at or "distance" in at else set())
    return [name for name in at if name not in derived]
