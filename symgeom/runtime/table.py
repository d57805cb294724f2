"""Pay for quadrature once: Chebyshev fits on boxes, each made when enough points have asked for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft

from symgeom.runtime.floats import Array

_CHUNK = 2048


@dataclass(frozen=True)
class Source:
    """A costly function of variances and perhaps, last, an angle. It returns value, error and scale, stacked."""

    at_points: Callable[[Sequence[Array]], Array]
    on_grid: Callable[[Sequence[Array]], Array]
    grid_cost: Callable[[Sequence[Array]], float]  # in points
    tolerance: float


@dataclass(frozen=True)
class Axis:
    """A range of variances, spaced by their logarithm, or of angles."""

    lo: float
    hi: float
    is_angle: bool

    @property
    def width(self) -> float:
        return self.hi - self.lo if self.is_angle else math.log(self.hi) - math.log(self.lo)

    def to_unit(self, points: Array) -> Array:
        return (points - self.lo if self.is_angle else np.log(points / self.lo)) * (2 / self.width) - 1

    def from_unit(self, unit: Any) -> Array:
        offset = (unit + 1) * (self.width / 2)
        return self.lo + offset if self.is_angle else self.lo * np.exp(offset)

    def nodes(self) -> Array:
        """Gaussian means are analytic for |Im log q| < π/2, which fixes how fast their coefficients fall."""
        count = 24 if self.is_angle else min(24, 3 + math.ceil(33 / math.asinh(4.5 / max(self.width, 1e-300))))
        return self.from_unit(-chebyshev.chebpts1(count if self.width > 0 else 1))

    def halves(self) -> tuple["Axis", "Axis"]:
        middle = float(self.from_unit(0))
        return Axis(self.lo, middle, self.is_angle), Axis(middle, self.hi, self.is_angle)


class Fit:
    """A tensor Chebyshev series, compressed along each axis to the few shapes that it really has."""

    def __init__(self, axes: Sequence[Axis], coefficients: Array, error: float, slack: float) -> None:
        self.axes, self.error, self.bases = axes, error, []
        for axis in range(coefficients.ndim):
            unfolded = np.moveaxis(coefficients, axis, 0).reshape(coefficients.shape[axis], -1)
            shapes, strengths, _ = np.linalg.svd(unfolded, full_matrices=False)
            shapes = shapes[:, : max(1, np.count_nonzero(strengths > slack))]
            degree = max(1, np.count_nonzero(np.cumsum(np.abs(unfolded).sum(axis=1)[::-1]) > slack))
            self.bases.append(shapes[:degree].T.copy())
            coefficients = np.moveaxis(np.tensordot(shapes.T, coefficients, (1, axis)), 0, axis)
        self.core = coefficients

    def shapes(self, axis: int, points: Array) -> Array:
        basis = self.bases[axis]
        if basis.shape[1] == 1:
            return basis
        return basis @ chebyshev.chebvander(self.axes[axis].to_unit(points), basis.shape[1] - 1).T

    def __call__(self, points: Sequence[Array]) -> Array:
        values = np.empty(len(points[0]))
        for start in range(0, len(values), _CHUNK):
            rows = slice(start, start + _CHUNK)
            partial = self.core.reshape(-1, self.core.shape[-1]) @ self.shapes(len(points) - 1, points[-1][rows])
            for axis in reversed(range(len(points) - 1)):
                partial = partial.reshape(-1, self.core.shape[axis], partial.shape[-1])
                partial = np.einsum("...kn,...kn->...n", partial, self.shapes(axis, points[axis][rows]))
            values[rows] = partial[0]
        return values


class Table:
    """The source on one box. A box whose fit fails is halved along its worst axis."""

    def __init__(self, source: Source, axes: tuple[Axis, ...]) -> None:
        self.source, self.axes = source, axes
        self.fit: Fit | None = None
        self.halves: tuple[int, Table, Table] | None = None
        self._demand = 0.0
        self._price = 0.0

    def __call__(self, points: Sequence[Array], foresight: float) -> Array:
        """Value and error. Each point stands for `foresight` points that are still to come."""
        if self.fit is None and self.halves is None:
            self._demand += len(points[0]) + 2
            self._consider(max(self._demand, len(points[0]) * foresight))
        if self.fit is not None:
            return np.stack([self.fit(points), np.full(len(points[0]), self.fit.error)])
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
            return
        if max(widths) > 3:
            return self._halve(int(np.argmax(widths)))
        nodes = [axis.nodes() for axis in self.axes]
        self._price = 3 * self.source.grid_cost(nodes)
        if demand >= self._price:
            self._build(nodes)

    def _build(self, nodes: list[Array]) -> None:
        values, errors, scales = self.source.on_grid(nodes)
        allowed = self.source.tolerance * scales.min() + 1e-305
        coefficients, tails = values, []
        for axis, size in enumerate(values.shape):
            coefficients = _chebyshev_transform(coefficients, axis)
            last = np.abs(_chebyshev_transform(values, axis).take([-1, -2] if size > 1 else [], axis))
            tails.append(last.sum(axis).max())
        error = 2 * errors.max() + sum(tails) + allowed / 20
        if error <= allowed * 0.4 and np.isfinite(error):
            self.fit = Fit(self.axes, coefficients, error, allowed / 400)
        elif max(tails) > allowed / 20:
            self._halve(int(np.argmax(tails)))
        elif scales.max() > 2 * scales.min():
            self._halve(int(np.argmax([np.ptp(scales, axis).max() for axis in range(scales.ndim)])))
        else:  # The values themselves are too rough, and no smaller box will mend that.
            self._price = math.inf

    def _halve(self, axis: int) -> None:
        lower, upper = ((*self.axes[:axis], half, *self.axes[axis + 1 :]) for half in self.axes[axis].halves())
        if self.axes[axis].width < 1e-9:
            self._price = math.inf
        else:
            self.halves = axis, Table(self.source, lower), Table(self.source, upper)


def checked(result: Array, tolerance: float) -> Array:
    """Value and error, with an infinite error where it is too large for the scale."""
    value, error, scale = result
    return np.stack([value, np.where(error <= tolerance * scale + 1e-305, error, np.inf)])


def _chebyshev_transform(values: Array, axis: int) -> Array:
    coefficients = fft.dct(values, axis=axis, norm="forward") * 2
    np.moveaxis(coefficients, axis, 0)[0] /= 2
    return coefficients
