"""The NNGP and NTK matrices of a data set: each block of entries goes through all layers while it is in the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from symgeom.compiler.loader import load_together
from symgeom.errors import ArgumentError
from symgeom.laws.laws import Laws
from symgeom.networks.layer import Layer, span_of
from symgeom.networks.propagation import activities
from symgeom.runtime.arrays import real_array
from symgeom.runtime.floats import EPS, FLOATS, Array

# Closed forms want blocks that fit the cache; tables want larger ones, to spread their overhead.
_BLOCKS = {True: (64, 256), False: (256, 512)}
# A correlation this close to ±1 is ±1 with its rounding errors: the rows are equal or parallel.
_ROUNDING = 24 * EPS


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
        start = np.einsum("ij,ij->i", both, both) / x.shape[1]
        q = (
            weights[:, None] * activities(Layer(laws, count=len(both)), weights[:-1, None], biases[:-1, None], start)
            + biases[:, None]
        )
        if not np.isfinite(q).all():
            raise ArgumentError("the data are too large: their squares overflow")
        step = _Step(Layer(laws, span_of(q[:-1]), result.nngp.size * len(q) // 2))
        height, width = _BLOCKS[laws.kernel.closed_form and laws.derivative_kernel.closed_form]
        inverse, offset, labels = np.where(q > 0, q**-0.5, 0), len(both) - len(y), _labels(both)
        for top in range(0, len(x), height):
            rows, begin = slice(top, min(top + height, len(x))), top if second is None else 0
            products = x[rows] @ y[begin:].T * (weights[0] / x.shape[1]) + biases[0]
            for left in range(begin, len(y), width):
                columns, others = slice(left, left + width), slice(offset + left, offset + left + width)
                same = np.nonzero(labels[rows, None] == labels[others])
                nngp = products[:, left - begin : left - begin + width]
                ntk = nngp
                for t in range(len(q) - 1):
                    c = nngp * inverse[t, rows, None]
                    c *= inverse[t, others]
                    kernel, slope = step(q[t, rows, None], q[t, others], c, same)
                    nngp = kernel * weights[t + 1] + biases[t + 1]
                    ntk = _product(ntk, slope, step.has_jumps) * weights[t + 1] + nngp
                nngp[same] = q[-1, rows][same[0]]
                result.nngp[rows, columns], result.ntk[rows, columns] = nngp, ntk
            for matrix in (result.nngp, result.ntk) if second is None else ():
                matrix[rows, rows] = np.triu(matrix[rows, rows]) + np.triu(matrix[rows, rows], 1).T
                matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T
    return result


def _labels(data: Array) -> Array:
    """Equal rows get equal labels."""
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault((row + 0.0).tobytes(), len(seen)) for row in data])


def _product(ntk: Array, slope: Any, has_jumps: bool) -> Array:
    return np.where(ntk == 0, 0, ntk * slope) if has_jumps else ntk * slope


@lru_cache(maxsize=32)
def _both_kernels(laws: Laws) -> Callable[..., Any]:
    return load_together([laws.kernel.plan, laws.derivative_kernel.plan])


class _Step:
    """Both kernels of a block: by one shared closed form where both are safe, else each by its own checked route."""

    def __init__(self, layer: Layer) -> None:
        formulas = layer.laws.kernel, layer.laws.derivative_kernel
        self.has_jumps = any(solution.phi.diff().deltas for solution in layer.laws.kernel.solutions)
        self._evaluators = [layer.evaluator(formula) for formula in formulas]
        regions = [evaluator.safe_region({}) for evaluator in self._evaluators]
        lo, hi = self._evaluators[0].forecast.span
        is_safe = all(r is not None and r.lo <= lo and r.hi >= hi for r in regions) and all(
            len(f.plan.parts) == 1 for f in formulas
        )
        self._edge = max(region.edge for region in regions if region) if is_safe else np.inf
        self._together = _both_kernels(layer.laws) if is_safe else None

    def __call__(self, q1: Array, q2: Array, c: Array, same: tuple[Array, ...]) -> Any:
        c[same] = 1
        edge = 1 - max(c.max(), -c.min())
        if edge < _ROUNDING:
            np.copysign(1, c, out=c, where=np.abs(c) > 1 - _ROUNDING)
        at = {"q1": q1, "q2": q2, "c": c}
        if self._together is not None and max(edge, 0) >= self._edge and q1.all() and q2.all():
            kernel, slope = self._together(FLOATS, **at)
            if edge > 0 or np.isfinite(np.sum(kernel) + np.sum(slope)):
                return np.broadcast_to(kernel, c.shape), slope
        at |= {"one_minus_c": 1 - c, "one_plus_c": 1 + c}
        return [evaluator(at) for evaluator in self._evaluators]
