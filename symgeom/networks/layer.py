"""The one-layer laws in the coordinates q and c, set up to be called again and again."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from symgeom.activation.distribution import Distribution
from symgeom.errors import AccuracyError
from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws
from symgeom.numerics.float64.evaluator import Evaluator
from symgeom.numerics.float64.floats import Array, composite_rule
from symgeom.numerics.float64.means import Forecast

PROMISED_VARIANCES = (1e-8, 1e8)
ANY_VARIANCES = (1e-150, 1e150)
NO_TABLES = (1e-300, 1e-300)
_GRADED_SIZES = ((2, 1), (3, 1), (8, 1), (14, 1), (14, 3), (14, 7), (18, 13), (24, 21), (36, 24))


class Layer:
    """All at weight_var = 1. A correlation is given by its gap 1 − c, which keeps its digits near c = 1."""

    def __init__(
        self,
        laws: Laws,
        span: tuple[float, float] = PROMISED_VARIANCES,
        count: int = 0,
        strict: bool = True,
        c_is_exact: bool = False,
        tolerance: float | None = None,
    ) -> None:
        """`tolerance` replaces that of the laws, for values that need fewer digits than they promise."""
        self.laws = laws
        self.evaluator = cache(
            partial(_evaluator, Forecast((span,), count=count, c_is_exact=c_is_exact), strict, tolerance)
        )

    @property
    def phi(self) -> Distribution:
        return self.laws.chi0.solutions[0].phi

    def one_point(self, formula: Formula, q: Any) -> Array:
        return self.evaluator(formula)({"q": np.asarray(q, float), "weight_var": 1.0})

    def two_points(self, formula: Formula, q1: Any, q2: Any, gap: Any, sign: Any = 1) -> Array:
        return self.evaluator(formula)({"q1": q1, "q2": q2, **correlation(gap, sign)})

    def activity(self, q: Any) -> Array:
        return self.one_point(self.laws.chi0, q)

    def activity_rate(self, q: Any) -> Array:
        return self.one_point(self.laws.chi0.diff("q"), q)

    def gain(self, q: Any) -> Array:
        return self.one_point(self.laws.chi1, q)

    def distance(self, q: Any, gap: Any) -> Array:
        q, gap = np.broadcast_arrays(q, gap)
        # A closed ξ cancels at small gaps, and a closed K̇ is then far quicker than quadrature.
        values, is_open = np.empty(q.shape), np.ones(q.shape, bool)
        if (rows := (gap < 1e-3) & (q > 0)).any() and self.laws.derivative_kernel.plan.is_closed:
            with suppress(AccuracyError):
                values[rows] = 2 * q[rows] * gap[rows] * self.mean_slope_kernel(q[rows], q[rows], gap[rows])
                is_open = ~rows
        if is_open.any():
            values[is_open] = self.evaluator(self.laws.xi)({"q": q[is_open], **correlation(gap[is_open])})
        return values

    def mean_slope_kernel(self, q1: Array, q2: Array, gap: Array) -> Array:
        """The mean of K̇ over c in [1 − gap, 1]. By Price's theorem it is K's slope, with nothing cancelled."""
        theta = 2 * np.arcsin(np.sqrt(np.maximum(gap, 1e-280) / 2))

        peak = self.two_points(self.laws.derivative_kernel, q1, q2, 0 * gap)

        def rule(size: tuple[int, int], rows: Array) -> Array:
            nodes, weights = graded_rule(*size)
            t = theta[rows, None] * nodes
            values = self.two_points(
                self.laws.derivative_kernel, q1[rows, None], q2[rows, None], 2 * np.sin(t / 2) ** 2
            )
            mean = (values * np.sin(t)) @ weights * theta[rows] / (2 * np.sin(theta[rows] / 2) ** 2)
            # A peak at c = 1 that is narrower than the first node must not pass for convergence.
            misses_peak = np.isfinite(peak[rows]) & (np.abs(values[:, 0] - peak[rows]) > np.abs(peak[rows]) / 2)
            return np.where(misses_peak & (nodes[0] > 1e-12), len(nodes) * mean, mean)

        return until_settled(rule, len(theta))


def _evaluator(forecast: Forecast, strict: bool, tolerance: float | None, formula: Formula) -> Evaluator:
    law = formula.compiled.law if tolerance is None else replace(formula.compiled.law, tolerance=tolerance)
    spans = forecast.variances * (2 if formula.quantity.kind == "two points" else 1)
    return Evaluator(law, replace(forecast, variances=spans), strict)


def correlation(gap: Any, sign: Any = 1) -> dict[str, Array]:
    """c = sign·(1 − gap)."""
    gap = np.clip(gap, 0, 2)
    return {"c": sign * (1 - gap), "one_minus_c": sign * gap + (1 - sign), "one_plus_c": (1 + sign) - sign * gap}


def span_of(variances: Array) -> tuple[float, float]:
    usable = variances[(variances > 0) & np.isfinite(variances)]
    return (float(usable.min()), float(usable.max())) if usable.size else (1.0, 1.0)


@cache
def graded_rule(order: int, panels: int) -> tuple[Array, Array]:
    """Gauss–Legendre on [0, 1], in panels that shrink toward 0."""
    return composite_rule(order, np.r_[0, 4.0 ** np.arange(1 - panels, 1)])


def until_settled(rule: Callable[[Any, Array], Array], count: int, sizes: Sequence[Any] = _GRADED_SIZES) -> Array:
    """Take ever larger quadrature rules, for the rows on which the result still changes."""
    values, rows = np.full(count, np.inf), np.arange(count)
    for size in sizes:
        better = rule(size, rows)
        is_moving = np.abs(better - values[rows]) > 1e-11 * np.abs(better)
        values[rows], rows = better, rows[is_moving]
        if not len(rows):
            return values
    raise AccuracyError("a small distance cannot be followed accurately: the activation has too sharp a feature")
