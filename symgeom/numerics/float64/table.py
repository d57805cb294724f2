"""Pay for quadrature once: Chebyshev fits on boxes, each made when enough points have asked for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from symgeom.numerics.float64.fit import Axis, Fit, chebyshev_transform
from symgeom.numerics.float64.floats import Array


@dataclass(frozen=True)
class Source:
    """A costly function of variances and perhaps, last, an angle. It returns value, error and scale, stacked."""

    at_points: Callable[[Sequence[Array]], Array]
    on_grid: Callable[[Sequence[Array]], Array]
    grid_cost: Callable[[Sequence[Array]], float]  # in points
    tolerance: float
    # The axis on which a ridge could lie unseen between these nodes, if any.
    blind_axis: Callable[[Sequence[Axis], Sequence[Array]], int | None] = lambda axes, nodes: None


class Table:
    """The source on one box. A box whose fit fails is halved along its worst axis."""

    def __init__(self, source: Source, axes: tuple[Axis, ...], misfit: float = math.inf) -> None:
        """`misfit` is by how much the fit failed on the box of twice the angle; 0 if that showed a singularity."""
        self.source, self.axes, self._misfit = source, axes, misfit
        self.fit: Fit | None = None
        self.halves: tuple[int, Table, Table] | None = None
        self._demand = self._price = self._error = 0.0

    def __call__(self, points: Sequence[Array], foresight: float) -> Array:
        """Value and error. Each point stands for `foresight` points that are still to come."""
        if self.fit is None and self.halves is None:
            self._demand += len(points[0]) + 2
            self._consider(max(self._demand, len(points[0]) * foresight))
        if self.fit is not None:
            return np.stack([self.fit(points), np.full(len(points[0]), self._error)])
        if self.halves is None:
            return checked(self.source.at_points(points), self.source.tolerance)
        axis, *halves = self.halves
        is_upper = points[axis] > halves[0].axes[axis].hi
        result = np.empty((2, len(is_upper)))
        for half, rows in zip(halves, map(np.flatnonzero, (~is_upper, is_upper)), strict=True):
            if len(rows) == len(is_upper):
                return half(points, foresight)
            if len(rows):
                result[0][rows], result[1][rows] = half([axis_points[rows] for axis_points in points], foresight)
        return result

    def _consider(self, demand: float) -> None:
        widths = [axis.width for axis in self.axes]
        if demand < max(self._price, 8):
            return None
        if max(widths) > 3:
            return self._halve(int(np.argmax(widths)))
        if self._misfit == 0:  # No fit reaches angle 0, so peel off the half that is clear of it.
            return self._halve(len(widths) - 1, 0)
        nodes = [axis.nodes() for axis in self.axes]
        self._price = 2 * self.source.grid_cost(nodes)
        if demand < self._price:
            return None
        if (blind := self.source.blind_axis(self.axes, nodes)) is not None:
            return self._halve(blind)
        return self._build(nodes)

    def _build(self, nodes: list[Array]) -> None:
        values, errors, scales = self.source.on_grid(nodes)
        allowed = self.source.tolerance * scales.min() + 1e-305
        coefficients, tails = values, []
        for axis, size in enumerate(values.shape):
            coefficients = chebyshev_transform(coefficients, axis)
            last = np.abs(chebyshev_transform(values, axis).take([-1, -2] if size > 1 else [], axis))
            tails.append(last.sum(axis).max())
        self._error = 2 * errors.max() + sum(tails) + allowed / 20
        if self._error <= allowed * 0.4 and np.isfinite(self._error):
            self.fit = Fit(self.axes, coefficients, 2e-15 * scales.min() + 1e-308)
        elif self.axes[-1].lo == 0 and tails[-1] > allowed / 20:
            misfit = max(tails) / allowed
            self._halve(len(tails) - 1, misfit if misfit < self._misfit / 30 else 0)
        elif max(tails) > allowed / 20:
            self._halve(int(np.argmax(tails)))
        elif scales.max() > 2 * scales.min():
            self._halve(int(np.argmax([np.ptp(scales, axis).max() for axis in range(scales.ndim)])))
        else:  # The values themselves are too rough, and no smaller box will mend that.
            self._price = math.inf

    def _halve(self, axis: int, misfit: float = math.inf) -> None:
        lower, upper = ((*self.axes[:axis], half, *self.axes[axis + 1 :]) for half in self.axes[axis].halves())
        if self.axes[axis].width < 1e-12:
            self._price = math.inf
        else:
            # A box much smaller than those that failed may be smooth after all.
            misfit = misfit if self.axes[axis].hi > 1e-2 else math.inf
            self.halves = axis, Table(self.source, lower, misfit), Table(self.source, upper)


def checked(result: Array, tolerance: float) -> Array:
    """Value and error, with an infinite error where it is too large for the scale."""
    value, error, scale = result
    return np.stack([value, np.where(error <= tolerance * scale + 1e-305, error, np.inf)])
