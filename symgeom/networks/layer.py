"""The one-layer laws in the coordinates q and c, set up to be called again and again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial

import numpy as np

from symgeom.activation.distribution import Distribution
from symgeom.activation.forms import derivative
from symgeom.arguments import Kind
from symgeom.codegen.loader import load_integrand, load_together
from symgeom.errors import AccuracyError
from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws, expect
from symgeom.numerics.float64.angles import slope_integral
from symgeom.numerics.float64.arrays import PROMISED_VARIANCES
from symgeom.numerics.float64.ball import BALLS, Ball
from symgeom.numerics.float64.bounds import SafeRegion, closed_form, safe_region, with_error
from symgeom.numerics.float64.evaluator import Evaluator
from symgeom.numerics.float64.floats import FLOATS, Array, composite_rule
from symgeom.numerics.float64.means import Forecast
from symgeom.numerics.float64.mesh import WEIGHTS, Mesher

ANY_VARIANCES = (1e-150, 1e150)
NO_TABLES = (1e-300, 1e-300)
# Variances that differ by less than this share are too near to subtract their laws, and near enough for this rule.
_NEAR, _ACROSS_NEAR = 1e-2, composite_rule(8, np.array([0.0, 1.0]))
_SETTLED = 1e-11  # a tenth of what ξ promises

# One number for all the points, or one for each.
Numbers = float | Array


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
        self.laws, self._span = laws, span
        self.evaluator = cache(
            partial(_evaluator, Forecast((span,), count=count, c_is_exact=c_is_exact), strict, tolerance)
        )

    def one_point(self, formula: Formula, q: Numbers) -> Array:
        return self.evaluator(formula)({"q": np.asarray(q, float), "weight_var": 1.0})

    def two_points(self, formula: Formula, q1: Numbers, q2: Numbers, gap: Numbers, sign: Numbers = 1) -> Array:
        return self.evaluator(formula)({"q1": q1, "q2": q2, **correlation(gap, sign)})

    def activity(self, q: Numbers) -> Array:
        return self.one_point(self.laws.chi0, q)

    def activity_rate(self, q: Numbers) -> Array:
        return self.one_point(self.laws.chi0.diff("q"), q)

    def gain(self, q: Numbers) -> Array:
        return self.one_point(self.laws.chi1, q)

    @property
    def mean(self) -> Formula:
        """E[φ(u)]."""
        return _mean(self.laws)

    def change(self, formula: Formula, q: Array, excess: Array, difference: Array) -> Array:
        """formula(q + excess) − formula(q), which is `difference` unless that has cancelled."""
        difference = np.where(excess == 0, 0, difference)
        if len(rows := np.flatnonzero((excess != 0) & (np.abs(excess) < _NEAR * q))):
            nodes, weights = _ACROSS_NEAR
            slopes = self.one_point(formula.diff("q"), q[rows, None] + excess[rows, None] * nodes)
            difference[rows] = excess[rows] * (slopes @ weights)
        return difference

    @cached_property
    def closed_form(self) -> list[SafeRegion]:
        """Where K and K̇ are safe in plain float64, if they are so throughout the span for c well inside; else empty."""
        formulas = self.laws.kernel, self.laws.derivative_kernel
        regions = [safe_region(f.compiled.law, self._span, True, {}) for f in formulas if len(f.plan.parts) == 1]
        safe = [region for region in regions if region and region.covers(self._span, 1)]
        return safe if len(safe) == len(formulas) else []

    def closed_kernels(self, q1: Array, q2: Array, c: Array, edge: float) -> list[Array] | None:
        """K and K̇ by one closed form that shares their work, if that is safe where c is at least `edge` from ±1."""
        span = min(q1.min(), q2.min()), max(q1.max(), q2.max())
        if not self.closed_form or not all(region.covers(span, edge) for region in self.closed_form):
            return None
        both = [np.broadcast_to(values, c.shape) for values in _both_kernels(self.laws)(FLOATS, q1, q2, c)]
        return both if edge > 0 or np.isfinite(both[0].sum() + both[1].sum()) else None

    def closed_cosine(self, q1: Array, q2: Array, gap: Array, sign: Array) -> tuple[Array, Array]:
        """K over its norm by the closed form, and a bound on the error of that; NaN without a closed form."""
        branch, at = self.laws.kernel.compiled.law.branches[0], {"q1": q1, "q2": q2, **correlation(gap, sign)}
        if branch.when or not (branch.closed and branch.scale and self.laws.kernel.plan.is_closed):
            return np.nan * gap, np.nan * gap
        (value, error), (norm, fault) = closed_form(branch, at, False), with_error(branch.scale, BALLS, at, False)
        return value / norm, (error + fault) / norm

    def overlap(self, q: Array, gap: Array, sign: Array) -> Array:
        return self.evaluator(self.laws.psi)({"q": q, **correlation(gap, sign)})

    def distance(self, q: Numbers, gap: Numbers) -> Array:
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
        kernel = partial(self.two_points, self.laws.derivative_kernel)
        total, error = slope_integral(
            lambda rows, t: (kernel(q1[rows, None], q2[rows, None], 2 * np.sin(t / 2) ** 2), 0.0),
            theta,
            _SETTLED,
            peak=kernel(q1, q2, 0 * gap),
        )
        if (error > 10 * _SETTLED * np.abs(total)).any():
            raise AccuracyError(
                "a small distance cannot be followed accurately: the activation has too sharp a feature"
            )
        return total / (2 * np.sin(theta / 2) ** 2)


class Sampled:
    """A function and its slope, point by point, and panels on which Gauss's rule resolves it."""

    def __init__(self, f: Distribution) -> None:
        makers = load_integrand(f), load_integrand(f.regular(derivative))
        self._plain, self._careful = ([make(xp) for make in makers] for xp in (FLOATS, BALLS))
        self.breaks = np.array(self._plain[0].breaks, float)
        self.mesher = Mesher(self._careful[0])

    def piece(self, u: Array) -> Array:
        return np.searchsorted(self.breaks, u)

    def __call__(self, u: Array, order: int = 0) -> Array:
        values, index = np.empty(u.shape), self.piece(u)
        for k, (plain, careful) in enumerate(zip(self._plain[order].pieces, self._careful[order].pieces, strict=True)):
            rows = index == k
            values[rows] = plain.value(u[rows])
            if (rows := rows & ~np.isfinite(values)).any():  # Some part overflowed on the way to a finite value.
                values[rows] = Ball.of(careful.value(Ball(u[rows]))).flat().mid
        return values

    @lru_cache(maxsize=1024)  # noqa: B019
    def edges(self, octave: float) -> Array:
        """For a Gaussian whose deviation is near 2^octave: the bulk, and any panel beyond it that has mass."""
        panels = self.mesher.resolve(np.array([2**octave]), norm=2)
        masses = panels.width * (panels.values**2 @ WEIGHTS)
        is_kept = (masses > 1e-40 * masses.sum()) | (np.maximum(-panels.lo, panels.hi) <= 16)
        return 2**octave * np.union1d(panels.lo[is_kept], panels.hi[is_kept])


sampled = lru_cache(maxsize=64)(Sampled)


@lru_cache(maxsize=32)
def _mean(laws: Laws) -> Formula:
    # `expect` is content with an error that is small beside E|φ|, which suits a mean that passes through 0.
    return laws.formula("E[phi(u)]") if laws.activation.is_gated else expect(laws)


@lru_cache(maxsize=32)
def _both_kernels(laws: Laws) -> Callable[..., list[Array]]:
    return load_together([laws.kernel.plan, laws.derivative_kernel.plan])


def _evaluator(forecast: Forecast, strict: bool, tolerance: float | None, formula: Formula) -> Evaluator:
    law = formula.compiled.law if tolerance is None else replace(formula.compiled.law, tolerance=tolerance)
    spans = forecast.variances * (2 if formula.kind is Kind.TWO_POINTS else 1)
    return Evaluator(law, replace(forecast, variances=spans), strict)


def correlation(gap: Numbers, sign: Numbers = 1) -> dict[str, Array]:
    """c = sign·(1 − gap)."""
    gap = np.clip(gap, 0, 2)
    return {"c": sign * (1 - gap), "one_minus_c": sign * gap + (1 - sign), "one_plus_c": (1 + sign) - sign * gap}


def span_of(variances: Array) -> tuple[float, float]:
    usable = variances[(variances > 0) & np.isfinite(variances)]
    return (float(usable.min()), float(usable.max())) if usable.size else (1.0, 1.0)
