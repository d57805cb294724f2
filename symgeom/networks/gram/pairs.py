"""The NNGP and NTK of pairs of inputs, carried through every layer."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from symgeom.codegen.loader import load_together
from symgeom.laws.laws import Laws
from symgeom.networks.depth.propagation import activities
from symgeom.networks.gram.close_pairs import CLOSE, Offsets, next_offsets
from symgeom.networks.layer import ANY_VARIANCES, Layer, span_of
from symgeom.numerics.float64.bounds import safe_region
from symgeom.numerics.float64.floats import EPS, FLOATS, Array

# A correlation this close to ±1 is ±1 with its rounding errors.
_ROUNDING = 24 * EPS
# Nearer to ±1 than this, the rounding of c shows in K̇ across a kink.
_CLOSE_AT_A_KINK = 1e-8
_HARMLESS_GROWTH = 100

# For the points with these indices, and this sign of c.
FirstOffsets = Callable[[Array, Array, Array], Offsets]


@dataclass(frozen=True)
class Points:
    """Single inputs, a row for each layer. A pair within `reach` of c = ±1 is carried by its offsets."""

    q: Array
    inverse: Array  # 1/√q
    activities: Array
    gains: Array
    growth: Array  # by how much the layers from here on may magnify a small 1 − |c|
    reach: Array


@dataclass(frozen=True)
class _Before:
    """The previous layer: c and K of every entry, and the offsets of those at the flat places `close`."""

    c: Array
    kernel: Array
    close: Array
    offsets: Offsets | None


@lru_cache(maxsize=32)
def _both_kernels(laws: Laws) -> Callable[..., Any]:
    return load_together([laws.kernel.plan, laws.derivative_kernel.plan])


class Stack:
    """Dense layers with φ between them, set up for about `pair_count` pairs of inputs like those of `first_q`."""

    def __init__(self, laws: Laws, weights: Array, biases: Array, first_q: Array, pair_count: int) -> None:
        self._weights, self._biases, self._lock = weights, biases, threading.Lock()
        self._has_jumps, self._lenient = laws.chi1.expr is sp.oo, Layer(laws, strict=False)
        self._one_point = Layer(laws, ANY_VARIANCES, len(first_q) * len(weights))
        self.data = self.points(first_q)
        span, formulas = span_of(self.data.q[:-1]), (laws.kernel, laws.derivative_kernel)
        self._by_gap = Layer(laws, span)
        # With a kink away from 0 closed forms cancel, and at 12 digits would leave most slopes to quadrature.
        self._slopes = Layer(laws, span, tolerance=1e-10) if any(self._by_gap.phi.breaks) else self._by_gap
        by_c = Layer(laws, span, pair_count * len(weights), c_is_exact=True)
        self._evaluators = [by_c.evaluator(formula) for formula in formulas]
        regions = [safe_region(f.compiled.law, span, True, {}) if len(f.plan.parts) == 1 else None for f in formulas]
        self._regions = [region for region in regions if region and region.covers(span, 1)]
        self.is_closed = len(self._regions) == len(formulas)
        self._closed_form = _both_kernels(laws) if self.is_closed else None

    @property
    def depth(self) -> int:
        return len(self._weights) - 1

    def points(self, first_q: Array) -> Points:
        weights, biases = np.r_[1, self._weights[1:]][:, None], np.r_[0, self._biases[1:]][:, None]
        outputs = activities(self._one_point, weights[:-1], biases[:-1], first_q)
        q = weights * outputs + biases
        gains = self._one_point.gain(q[:-1])
        rates = np.nan_to_num(np.log(weights[1:] * gains * (q[:-1] / q[1:]))).clip(-1000, 1000)
        reached = np.cumsum(rates, axis=0)
        growth = np.exp(np.maximum.accumulate(reached[::-1], axis=0)[::-1] - reached + rates).max(axis=1)
        # K̇ moves with c at the rate q·χ2, and at a large variance a smooth bend is as sharp as a kink.
        top = np.arange(len(gains)), q[:-1].argmax(axis=1)
        bend = q[top] * self._lenient.one_point(self._lenient.laws.chi2, q[top])
        meets_kink = np.logical_or.accumulate(~(bend <= _HARMLESS_GROWTH * gains[top])[::-1])[::-1]
        reach = np.where(growth > _HARMLESS_GROWTH, CLOSE, _CLOSE_AT_A_KINK * meets_kink)
        return Points(q, np.where(q > 0, q**-0.5, 0), outputs[1:], gains, growth, reach)

    def diagonal(self, points: Points) -> tuple[Array, Array]:
        """Each point with itself, which needs only the one-point laws."""
        ntk = points.q[0]
        for t, gain in enumerate(points.gains):
            ntk = self._next_ntk(t, ntk, gain, points.q[t + 1])
        return points.q[-1], ntk

    def between(
        self, points: Points, i: Array, k: Array, product: Array, first_offsets: FirstOffsets | None = None
    ) -> tuple[Array, Array]:
        """For the points with indices i and k, which broadcast against their covariance at the first layer."""
        nngp = ntk = product
        before: _Before | None = None
        for t in range(self.depth):
            c = nngp * points.inverse[t, i]
            c *= points.inverse[t, k]
            edge, close, offsets = 1 - max(c.max(), -c.min()), np.zeros(0, int), None
            if points.reach[t] > max(edge, 0):
                close = np.flatnonzero(np.abs(c) > 1 - points.reach[t])
                pair = np.array([np.broadcast_to(index, c.shape).flat[close] for index in (i, k)])
                with self._lock:
                    offsets = self._offsets(points, t, pair, close, c, before, first_offsets)
                    exact = self._by_offsets(points, t, pair, offsets)
                c.flat[close] = 0
                edge = 1 - max(c.max(), -c.min())
            elif edge < _ROUNDING:
                np.copysign(1, c, out=c, where=np.abs(c) > 1 - _ROUNDING)
            if len(close) == c.size:
                kernel, slope = exact.reshape(2, *c.shape)
            else:
                kernel, slope = self._kernels(points.q[t, i], points.q[t, k], c, max(edge, 0))
                if len(close):
                    kernel, slope = both = np.array([kernel, slope])
                    both.reshape(2, -1)[:, close] = exact
            before = _Before(c, kernel, close, offsets)
            nngp = kernel * self._weights[t + 1]
            nngp += self._biases[t + 1]
            ntk = self._next_ntk(t, ntk, slope, nngp)
        return nngp, ntk

    def _offsets(
        self,
        points: Points,
        t: int,
        pair: Array,
        close: Array,
        c: Array,
        before: _Before | None,
        first: FirstOffsets | None,
    ) -> Offsets:
        """Of the entries at these flat places."""
        if before is None:
            rounded = _rounded_offsets(c.flat[close], points.q[0, pair])
            return rounded if first is None else first(pair[0], pair[1], rounded.sign)
        q = points.q[t - 1, pair]
        old = _rounded_offsets(before.c.flat[close], q)
        if before.offsets is not None:
            _, here, there = np.intersect1d(close, before.close, assume_unique=True, return_indices=True)
            for name, values in vars(old).items():
                values[here] = getattr(before.offsets, name)[there]
        layer = self._weights[t], self._biases[t], points.growth[t]
        new = next_offsets(self._slopes, old, q, points.activities[t - 1, pair], before.kernel.flat[close], *layer)
        if points.reach[t] < CLOSE:  # No layer magnifies them any more, so these pairs have merged for good.
            is_merged = (new.gap < EPS**2) & (np.abs(new.excess) < EPS * points.q[t, pair[0]])
            new.gap[is_merged] = new.excess[is_merged] = 0
        return new

    def _by_offsets(self, points: Points, t: int, pair: Array, offsets: Offsets) -> Array:
        """K and K̇, stacked. Equal inputs need only the one-point laws, as do opposite ones if φ is even or odd."""
        laws, parity = self._by_gap.laws, self._by_gap.phi.parity
        signs = np.where(offsets.sign > 0, 1, [[parity], [-parity]])
        values = signs * np.array([points.activities[t, pair[0]], points.gains[t, pair[0]]])
        if len(rows := np.flatnonzero((offsets.gap > 0) | (offsets.excess != 0) | (signs[0] == 0))):
            at = *points.q[t, pair[:, rows]], offsets.gap[rows], offsets.sign[rows]
            values[0, rows] = self._by_gap.two_points(laws.kernel, *at)
            values[1, rows] = self._slopes.two_points(laws.derivative_kernel, *at)
        return values

    def _next_ntk(self, t: int, ntk: Array, slope: Array, nngp: Array) -> Array:
        weight = self._weights[t + 1]
        ntk = np.where((ntk == 0) | (weight == 0), 0, ntk * slope) if self._has_jumps else ntk * slope
        ntk *= weight
        ntk += nngp
        return ntk

    def _kernels(self, q1: Array, q2: Array, c: Array, edge: float) -> list[Array]:
        """By one shared closed form where both are safe, else each by its own checked route."""
        span = min(q1.min(), q2.min()), max(q1.max(), q2.max())
        if self._closed_form is not None and all(region.covers(span, edge) for region in self._regions):
            both = [np.broadcast_to(values, c.shape) for values in self._closed_form(FLOATS, q1, q2, c)]
            if edge > 0 or np.isfinite(both[0].sum() + both[1].sum()):
                return both
        with self._lock:
            at = {"q1": q1, "q2": q2, "c": c, "one_minus_c": 1 - c, "one_plus_c": 1 + c}
            return [evaluator(at) for evaluator in self._evaluators]


def _rounded_offsets(c: Array, q: Array) -> Offsets:
    return Offsets(np.where(c < 0, -1, 1), np.maximum(1 - np.abs(c), 0), q[0] - q[1])
