"""Pay for quadrature once: Chebyshev fits on boxes, each made when enough points have asked for it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from symgeom.numerics.float64.fit import Axis, Envelope, Fit, chebyshev_transform
from symgeom.numerics.float64.floats import FLOOR, Array

_MOST_HALVINGS = 8  # that one point waits for
_LEAST_DEMAND = 8  # points, below which no fit is considered
WIDEST_BOX = 3  # in the logarithm: on a wider box of variances, 24 nodes do not reach the last digit
_NARROWEST_BOX = 1e-12
# Shares of the tolerance: all that a fit may use, and what the tail of its series may.
_FIT_SHARE, _TAIL_SHARE = 0.4, 0.05
_SLACK = 2e-15  # what compressing a fit may cost along each axis, as a share of the scale
# Unless halving the angles shrinks a misfit by this much, angle 0 counts as singular until the box is this small.
_CONVERGING, _SMALL_ANGLE = 30, 1e-2


@dataclass(frozen=True)
class Source:
    """A costly function of parameters, variances and perhaps, last, an angle: value, error and scale, stacked."""

    at_points: Callable[[Sequence[Array]], Array]
    on_grid: Callable[[Sequence[Array]], Array]
    grid_cost: Callable[[Sequence[Array]], float]  # in points
    tolerance: float
    # The axis on which a ridge could lie unseen between these nodes, if any.
    blind_axis: Callable[[Sequence[Axis], Sequence[Array]], int | None] = lambda axes, nodes: None


class Table:
    """The source on one box. A box whose fit fails is halved along its worst axis."""

    def __init__(self, source: Source, axes: tuple[Axis, ...], misfit: float = math.inf, thrifty: bool = True) -> None:
        """`misfit` is by how much the fit failed on the box of twice the angle; 0 if that showed a singularity."""
        self.source, self.axes, self._misfit = source, axes, misfit
        self._thrifty = thrifty  # A narrow box gets fewer nodes, until that has failed.
        self.fit: Fit | None = None
        self.halves: tuple[int, Table, Table] | None = None
        self._demand = self._price = self._error = 0.0
        self._envelope: Envelope | None = None

    def __call__(self, points: Sequence[Array], foresight: float) -> Array:
        """Value and error. Each point stands for `foresight` points that are still to come."""
        if self.fit is None and self.halves is None:
            self._demand += len(points[0]) + 2
            self._consider(max(self._demand, len(points[0]) * foresight))
        if self.fit is not None:
            result = np.empty((2, len(points[0])))
            result[0], result[1] = self.fit(points), self._error
            return result if self._envelope is None else np.multiply(result, self._envelope(points), out=result)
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

    def at(self, point: Sequence[float], halvings: int = _MOST_HALVINGS) -> tuple[float, float] | None:
        """Value and error, wherever a fit can be made at all: so the answer does not depend on earlier calls."""
        if self.fit is None and self.halves is None and self._price < math.inf:
            with np.errstate(all="ignore"):
                self._consider(math.inf)
        if self.halves is not None and halvings:
            axis, lower, upper = self.halves
            return (upper if point[axis] > lower.axes[axis].hi else lower).at(point, halvings - 1)
        if self.fit is None:
            return None
        size = 1.0 if self._envelope is None else float(self._envelope(point))
        return size * self.fit.at(point), size * self._error

    def _consider(self, demand: float) -> None:
        widths = [axis.width * (axis.spacing == "log") for axis in self.axes]
        if demand < max(self._price, _LEAST_DEMAND):
            return None
        if max(widths) > WIDEST_BOX:
            return self._halve(int(np.argmax(widths)))
        if self._misfit == 0:  # No fit reaches angle 0, so peel off the half that is clear of it.
            return self._halve(len(widths) - 1, 0)
        nodes = [axis.nodes(thrifty=self._thrifty) for axis in self.axes]
        self._price = 2 * self.source.grid_cost(nodes)
        if demand < self._price:
            return None
        if (blind := self.source.blind_axis(self.axes, nodes)) is not None:
            return self._halve(blind)
        return self._build(nodes)

    def _build(self, nodes: list[Array]) -> None:
        found = self.source.on_grid(nodes)
        error, tails, allowed = _appraised(found, self.source.tolerance)
        envelope, scales = None, found[2]
        # The error is the same all over a box, so a function that grows much is fitted relative to its growth.
        if error > _FIT_SHARE * allowed and FLOOR / self.source.tolerance < 2 * scales.min() < scales.max() < math.inf:
            envelope = Envelope(self.axes, scales)
            found = found / envelope(np.meshgrid(*nodes, indexing="ij", sparse=True))
            found[1] += envelope.rounding * np.abs(found[0])
            (error, tails, allowed), scales = _appraised(found, self.source.tolerance), found[2]
        if error <= _FIT_SHARE * allowed and np.isfinite(error):
            coefficients = functools.reduce(chebyshev_transform, range(len(nodes)), found[0])
            self._error, self._envelope = float(error), envelope
            self.fit = Fit(self.axes, coefficients, _SLACK * scales.min() + FLOOR / 1000)
        elif self.axes[-1].lo == 0 and tails[-1] > _TAIL_SHARE * allowed:
            misfit = max(tails) / allowed
            self._halve(len(tails) - 1, misfit if misfit < self._misfit / _CONVERGING else 0)
        elif max(tails) > max(_TAIL_SHARE * allowed, found[1].max()):
            self._thrifty = False
            self._halve(int(np.argmax(tails)))
        elif scales.max() > 2 * scales.min() and (found[1] <= self.source.tolerance * scales + FLOOR).any():
            self._halve(int(np.argmax([np.ptp(scales, axis).max() for axis in range(scales.ndim)])))
        else:  # The values themselves are too rough, and no smaller box will mend that.
            self._price = math.inf

    def _halve(self, axis: int, misfit: float = math.inf) -> None:
        lower, upper = ((*self.axes[:axis], half, *self.axes[axis + 1 :]) for half in self.axes[axis].halves())
        if self.axes[axis].width < _NARROWEST_BOX:
            self._price = math.inf
        else:
            # A box much smaller than those that failed may be smooth after all.
            misfit = misfit if self.axes[axis].hi > _SMALL_ANGLE else math.inf
            half = functools.partial(Table, self.source, thrifty=self._thrifty)
            self.halves = axis, half(lower, misfit), half(upper)


def _appraised(found: Array, tolerance: float) -> tuple[float, list[float], float]:
    """The error that a fit of these values would have, the tail of its series on each axis, and the error allowed."""
    values, errors, scales = found
    allowed = tolerance * scales.min() + FLOOR
    lasts = (
        chebyshev_transform(values, axis).take([-1, -2][: 2 * (n > 1)], axis) for axis, n in enumerate(values.shape)
    )
    tails = [np.abs(last).sum(axis).max() for axis, last in enumerate(lasts)]
    return 2 * errors.max() + sum(tails) + _TAIL_SHARE * allowed, tails, allowed


def checked(result: Array, tolerance: float) -> Array:
    """Value and error, with an infinite error where it is too large for the scale."""
    value, error, scale = result
    return np.stack([value, np.where(error <= tolerance * scale + FLOOR, error, np.inf)])
