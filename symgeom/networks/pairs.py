"""The NNGP and NTK of pairs of inputs, carried through every layer."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from symgeom.compiler.loader import load_together
from symgeom.errors import ArgumentError
from symgeom.laws.laws import Laws
from symgeom.networks.distances import radial_kernel
from symgeom.networks.layer import Layer, span_of
from symgeom.networks.propagation import activities
from symgeom.runtime.bounds import safe_region
from symgeom.runtime.floats import EPS, FLOATS, Array

# A correlation this close to ±1 is ±1 with its rounding errors: the inputs are parallel.
_ROUNDING = 24 * EPS
# Across a kink K̇ moves with √(1 − |c|), so nearer than this the rounding of c would show in the NTK.
_CLOSE = 1e-8

# 1 − |c| at the first layer to full precision, for the points with these indices and this sign of c.
FirstGaps = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class Points:
    """Single inputs. `q` and its inverse root have a row for each dense layer, the read-out last."""

    q: Array
    inverse: Array


@lru_cache(maxsize=32)
def _both_kernels(laws: Laws) -> Callable[..., Any]:
    return load_together([laws.kernel.plan, laws.derivative_kernel.plan])


class Stack:
    """Dense layers with φ between them, set up for about `pair_count` pairs of inputs like those of `first_q`."""

    def __init__(self, laws: Laws, weights: Array, biases: Array, first_q: Array, pair_count: int) -> None:
        self._weights, self._biases, self._lock = weights, biases, threading.Lock()
        self._one_point = Layer(laws, count=len(first_q) * len(weights))
        self.data = self.points(first_q)
        span, formulas = span_of(self.data.q[:-1]), (laws.kernel, laws.derivative_kernel)
        self._by_gap = Layer(laws, span)
        by_c = Layer(laws, span, pair_count * len(weights), c_is_exact=True)
        self._evaluators = [by_c.evaluator(formula) for formula in formulas]
        regions = [safe_region(f.compiled.law, span, True, {}) if len(f.plan.parts) == 1 else None for f in formulas]
        self._regions = [region for region in regions if region and region.covers(span, 1)]
        self.is_closed = len(self._regions) == len(formulas)
        self._closed_form = _both_kernels(laws) if self.is_closed else None
        self._is_kinked, self._has_jumps = (law.expr.is_infinite for law in (laws.chi2, laws.chi1))

    @property
    def depth(self) -> int:
        return len(self._weights) - 1

    def points(self, first_q: Array) -> Points:
        if not np.isfinite(first_q).all():
            raise ArgumentError("the data are too large: their squares overflow")
        weights, biases = np.r_[1, self._weights[1:]][:, None], np.r_[0, self._biases[1:]][:, None]
        q = weights * activities(self._one_point, weights[:-1], biases[:-1], first_q) + biases
        return Points(q, np.where(q > 0, q**-0.5, 0))

    def diagonal(self, points: Points) -> tuple[Array, Array]:
        """Each point with itself, which needs only the one-point laws."""
        ntk = points.q[0]
        for t, gain in enumerate(self._one_point.gain(points.q[:-1])):
            ntk = self._next_ntk(t, ntk, gain, points.q[t + 1])
        return points.q[-1], ntk

    def between(
        self, points: Points, i: Array, k: Array, product: Array, first_gaps: FirstGaps | None = None
    ) -> tuple[Array, Array]:
        """For the points with indices i and k, which broadcast against their covariance at the first layer."""
        nngp = ntk = product
        before: tuple[Array, Array | None] | None = None
        for t in range(self.depth):
            c = nngp * points.inverse[t, i]
            c *= points.inverse[t, k]
            edge = 1 - max(c.max(), -c.min())
            if edge < _ROUNDING:
                np.copysign(1, c, out=c, where=np.abs(c) > 1 - _ROUNDING)
            kernel, slope = self._kernels(points.q[t, i], points.q[t, k], c, max(edge, 0))
            gaps = None
            if edge < _CLOSE and self._is_kinked:
                gaps, slope, close = 1 - np.abs(c), np.array(slope), np.nonzero(np.abs(c) > 1 - _CLOSE)
                a, b = (np.broadcast_to(index, c.shape)[close] for index in (i, k))
                with self._lock:
                    if before is not None:
                        old_c = before[0][close]
                        old_gaps = 1 - np.abs(old_c) if before[1] is None else before[1][close]
                        gaps[close] = self._next_gaps(points, t, a, b, old_c, old_gaps, c[close])
                    elif first_gaps is not None:
                        gaps[close] = first_gaps(a, b, np.sign(c[close]))
                    slope[close] = self._slope(points.q[t, a], points.q[t, b], gaps[close], c[close])
            before = c, gaps
            nngp = kernel * self._weights[t + 1]
            nngp += self._biases[t + 1]
            ntk = self._next_ntk(t, ntk, slope, nngp)
        return nngp, ntk

    def _next_ntk(self, t: int, ntk: Array, slope: Array, nngp: Array) -> Array:
        ntk = np.where(ntk == 0, 0, ntk * slope) if self._has_jumps else ntk * slope
        ntk *= self._weights[t + 1]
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

    def _slope(self, q1: Array, q2: Array, gaps: Array, c: Array) -> Array:
        return self._by_gap.two_points(self._by_gap.laws.derivative_kernel, q1, q2, gaps, np.where(c < 0, -1, 1))

    def _next_gaps(self, points: Points, t: int, i: Array, k: Array, old_c: Array, old_gaps: Array, c: Array) -> Array:
        """1 − |c| from that of the layer before, where this agrees with what the rounded c says."""
        q, w, layer = points.q, self._weights[t], self._by_gap
        distinct, index = np.unique([i, k], return_inverse=True)
        old, new = q[t - 1, distinct], q[t, distinct]
        # Unequal variances open the gap by what the new variances leave over of the stretch along the radius.
        stretch = w * layer.two_points(radial_kernel(layer.laws), old, old, 0 * old) / old
        leftover = stretch - (w * layer.activity_rate(old)) ** 2 * old / new
        leftover = np.where(leftover > 1e-11 * stretch, leftover / (2 * new), 0)[index.reshape(2, -1)].mean(axis=0)
        s1, s2 = np.sqrt(q[t - 1, i]), np.sqrt(q[t - 1, k])
        # The gap shrinks by the mean of K̇ over it. K̇ is linear in the angle, so that is its value at 4/9 of the gap.
        shrunk = old_gaps * self._slope(q[t - 1, i], q[t - 1, k], old_gaps * (4 / 9), old_c) * np.sign(old_c * c)
        bias = 2 * self._biases[t] * (c < 0)
        tracked = (shrunk * w * s1 * s2 + bias) * points.inverse[t, i] * points.inverse[t, k] + leftover * (
            s1 - s2
        ) ** 2
        rounded = 1 - np.abs(c)
        return np.where((np.abs(tracked - rounded) < 4 * _ROUNDING) & (tracked >= 0), tracked, rounded)
