"""The NNGP and NTK matrices of a data set. Each block of entries goes through all layers, so memory stays small."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from symgeom.compiler.loader import load_together
from symgeom.errors import ArgumentError
from symgeom.laws.laws import Laws
from symgeom.networks.distances import radial_kernel
from symgeom.networks.layer import Layer, span_of
from symgeom.networks.propagation import activities
from symgeom.runtime.arrays import real_array
from symgeom.runtime.floats import EPS, FLOATS, Array

# By whether both kernels are closed. Smaller blocks fit the cache better, but keep threads waiting for the interpreter.
_BLOCKS = {True: (96, 1024), False: (256, 512)}
# A correlation this close to ±1 is ±1 with its rounding errors: the rows are equal or parallel.
_ROUNDING = 24 * EPS
_CLOSE = 1e-9


@dataclass(frozen=True)
class Gram:
    nngp: Array
    ntk: Array


def _data(values: Any, name: str) -> Array:
    array = real_array(values, name).astype(float, copy=False)
    if array.ndim != 2 or not array.shape[1]:
        raise ArgumentError(f"{name} must be a matrix with one input in each row, not of shape {array.shape}")
    if not np.isfinite(array).all():
        raise ArgumentError(
            f"{name} has values that are not finite, first in row {np.argwhere(~np.isfinite(array))[0, 0]}"
        )
    return array


def gram(laws: Laws, weights: Array, biases: Array, first: Any, second: Any) -> Gram:
    """The variances are those of the dense layers, the read-out last."""
    x = _data(first, "X")
    y = x if second is None else _data(second, "X2")
    if x.shape[1] != y.shape[1]:
        raise ArgumentError(f"X has {x.shape[1]} columns but X2 has {y.shape[1]}")
    result = Gram(np.empty((len(x), len(y))), np.empty((len(x), len(y))))
    if not result.nngp.size:
        return result
    both = x if second is None else np.vstack([x, y])
    with np.errstate(all="ignore"):
        run = _Run(laws, weights, biases, both, result.nngp.size)
    height, width = _BLOCKS[run.closed_form is not None]
    offset = len(both) - len(y)

    def fill(top: int) -> None:
        rows, begin = slice(top, min(top + height, len(x))), top if second is None else 0
        for left in range(begin, len(y), width):
            with np.errstate(all="ignore"):
                block = run.block(rows, slice(offset + left, offset + left + width))
            result.nngp[rows, left : left + width], result.ntk[rows, left : left + width] = block
        for matrix in (result.nngp, result.ntk) if second is None else ():
            matrix[rows, rows] = np.triu(matrix[rows, rows]) + np.triu(matrix[rows, rows], 1).T
            matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T

    # Tables are built by whoever asks first, so only closed forms run side by side.
    workers = min(os.cpu_count() or 1, 4) if run.closed_form else 1
    # Idle BLAS threads spin, and would take the cores from ours.
    with threadpool_limits(1 if workers > 1 else None), ThreadPoolExecutor(workers) as pool:
        list((pool.map if workers > 1 else map)(fill, range(0, len(x), height)))
    return result


@lru_cache(maxsize=32)
def _both_kernels(laws: Laws) -> Callable[..., Any]:
    return load_together([laws.kernel.plan, laws.derivative_kernel.plan])


class _Run:
    """The data and their variances at every layer."""

    def __init__(self, laws: Laws, weights: Array, biases: Array, data: Array, size: int) -> None:
        self._data, self._weights, self._biases = data, weights, biases
        start = np.einsum("ij,ij->i", data, data) / data.shape[1]
        one_point = Layer(laws, count=len(data) * len(weights))
        through = activities(one_point, weights[:-1, None], biases[:-1, None], start)
        self._q = q = weights[:, None] * through + biases[:, None]
        if not np.isfinite(q).all():
            raise ArgumentError("the data are too large: their squares overflow")
        self._diagonals = through[1:], one_point.gain(q[:-1])
        self._inverse, self._lock = np.where(q > 0, q**-0.5, 0), threading.Lock()
        seen: dict[bytes, int] = {}
        self._labels = np.array([seen.setdefault((row + 0.0).tobytes(), len(seen)) for row in data])
        (lo, hi), formulas = span_of(q[:-1]), (laws.kernel, laws.derivative_kernel)
        self._layer, exact = Layer(laws, (lo, hi)), Layer(laws, (lo, hi), size * len(q) // 2, c_is_exact=True)
        self._evaluators = [exact.evaluator(formula) for formula in formulas]
        regions = [evaluator.safe_region({}) for evaluator in self._evaluators]
        is_safe = all(r and r.lo <= lo and r.hi >= hi for r in regions) and all(
            len(f.plan.parts) == 1 for f in formulas
        )
        self.closed_form = _both_kernels(laws) if is_safe else None
        self._safe_edge = max((region.edge for region in regions if region), default=0)
        self._is_kinked, self._has_jumps = (law.expr.is_infinite for law in (laws.chi2, laws.chi1))

    def block(self, rows: slice, columns: slice) -> tuple[Array, Array]:
        q, weights, biases = self._q, self._weights, self._biases
        same = np.nonzero(self._labels[rows, None] == self._labels[columns])
        nngp = ntk = self._data[rows] @ self._data[columns].T * (weights[0] / self._data.shape[1]) + biases[0]
        before = None
        for t in range(len(q) - 1):
            c = nngp * self._inverse[t, rows, None]
            c *= self._inverse[t, columns]
            c[same] = 0
            edge = 1 - max(c.max(), -c.min())
            close = np.nonzero(c > 1 - _CLOSE) if edge < _CLOSE and self._is_kinked else None
            if edge < _ROUNDING:
                np.copysign(1, c, out=c, where=np.abs(c) > 1 - _ROUNDING)
            kernel, slope = self._kernels(q[t, rows, None], q[t, columns], c, max(edge, 0))
            if len(same[0]):  # Equal rows need only the one-point laws.
                kernel, slope = np.array(kernel), np.array(slope)
                kernel[same], slope[same] = (values[t, rows][same[0]] for values in self._diagonals)
            gaps = None
            if close is not None and len(close[0]):
                i, k, gaps, slope = close[0] + rows.start, close[1] + columns.start, 1 - c, np.array(slope)
                with self._lock:
                    gaps[close] = self._small_gaps(t, i, k, gaps[close], [part[close] for part in _unpacked(before)])
                    slope[close] = self._layer.two_points(
                        self._layer.laws.derivative_kernel, q[t, i], q[t, k], gaps[close]
                    )
            before = (c, slope, gaps)
            nngp = kernel * weights[t + 1]
            nngp += biases[t + 1]
            ntk = np.where(ntk == 0, 0, ntk * slope) if self._has_jumps else ntk * slope
            ntk *= weights[t + 1]
            ntk += nngp
        return nngp, ntk

    def _kernels(self, q1: Array, q2: Array, c: Array, edge: float) -> list[Array]:
        """By one shared closed form where both are safe, else each by its own checked route."""
        if self.closed_form is not None and edge >= self._safe_edge and q1.all() and q2.all():
            both = [np.broadcast_to(values, c.shape) for values in self.closed_form(FLOATS, q1, q2, c)]
            if edge > 0 or np.isfinite(both[0].sum() + both[1].sum()):
                return both
        with self._lock:
            at = {"q1": q1, "q2": q2, "c": c, "one_minus_c": 1 - c, "one_plus_c": 1 + c}
            return [evaluator(at) for evaluator in self._evaluators]

    def _small_gaps(self, t: int, i: Array, k: Array, rounded: Array, before: list[Array]) -> Array:
        """1 − c for close pairs. Across a kink K̇ moves with √(1 − c), so the rounding of c would cost eight digits."""
        q, w, layer = self._q, self._weights[t], self._layer
        if t == 0:
            lifted = np.c_[
                self._data * np.sqrt(w / self._data.shape[1]), np.full(len(self._data), self._biases[0] ** 0.5)
            ]
            units = lifted * self._inverse[0, :, None]
            parts = np.array_split(np.arange(len(i)), 1 + len(i) * units.shape[1] // 10**6)
            return np.concatenate([np.sum((units[i[part]] - units[k[part]]) ** 2, axis=1) / 2 for part in parts])
        (gap, slope), (distinct, index) = before, np.unique(i, return_inverse=True)
        old, new = q[t - 1, distinct], q[t, distinct]
        # To first order the gap shrinks by K̇, and unequal variances add to it what the new variances leave over.
        stretch = w * layer.two_points(radial_kernel(layer.laws), old, old, 0 * old) / old
        leftover = stretch - (w * layer.activity_rate(old)) ** 2 * old / new
        leftover = np.where(leftover > 1e-11 * stretch, leftover / (2 * new), 0)[index]
        s1, s2 = np.sqrt(q[t - 1, i]), np.sqrt(q[t - 1, k])
        tracked = gap * slope * w * s1 * s2 * self._inverse[t, i] * self._inverse[t, k] + leftover * (s1 - s2) ** 2
        return np.where(np.abs(tracked - rounded) < 4 * _ROUNDING, tracked, rounded)


def _unpacked(before: tuple[Array, Array, Array | None] | None) -> list[Array]:
    """The gaps and slopes of the layer before."""
    if before is None:
        return []
    c, slope, gaps = before
    return [1 - c if gaps is None else gaps, slope]
