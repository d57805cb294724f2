"""Tensor Chebyshev series on a box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft

from symgeom.numerics.float64.floats import EPS, FLOOR, Array, Reals

Spacing = Literal["log", "linear", "square"]
_WORTH_NARROWING = 30_000  # points, which then repay a new fit on the box that they fill
_CHUNK = 4096  # points, whose polynomials fit in the cache
_ENVELOPE_TERMS = 8  # enough to take out the growth, and far too few to follow noise


@dataclass(frozen=True)
class Axis:
    """A range, spaced evenly, by its logarithm (as variances are), or by its square (as angles may be)."""

    lo: float
    hi: float
    spacing: Spacing

    def _stretched(self, points: Array) -> Array:
        if self.spacing == "log":
            return np.log(points / self.lo)
        return points - self.lo if self.spacing == "linear" else (points - self.lo) * (points + self.lo)

    @cached_property
    def width(self) -> float:
        return float(self._stretched(np.asarray(self.hi)))

    def to_unit(self, points: Reals) -> Array:
        return self._stretched(cast(Array, points)) * (2 / self.width) - 1

    def from_unit(self, unit: Array) -> Array:
        offset = (unit + 1) * (self.width / 2)
        if self.spacing == "log":
            return self.lo * np.exp(offset)
        return self.lo + offset if self.spacing == "linear" else np.sqrt(self.lo**2 + offset)

    def nodes(self, count: int = 24, thrifty: bool = True) -> Array:
        """Gaussian means are analytic for |Im log q| < π/2, which mostly fixes how fast their coefficients fall."""
        if self.spacing == "log" and thrifty:
            count = min(count, 3 + math.ceil(33 / math.asinh(4.5 / max(self.width, FLOOR))))
        return self.from_unit(-chebyshev.chebpts1(count if self.width > 0 else 1))

    def halves(self) -> tuple["Axis", "Axis"]:
        middle = math.sqrt(self.lo) * math.sqrt(self.hi) if self.spacing == "log" else (self.lo + self.hi) / 2
        return replace(self, hi=middle), replace(self, lo=middle)


def chebyshev_transform(values: Array, axis: int) -> Array:
    coefficients = fft.dct(values, axis=axis, norm="forward") * 2
    np.moveaxis(coefficients, axis, 0)[0] /= 2
    return coefficients


def chebyshev_sum(coefficients: Sequence[float], unit: Reals) -> Reals:
    """By Clenshaw's recurrence. On one float it is ten times as quick as NumPy's."""
    twice, total, last = 2 * unit, 0.0, 0.0
    for coefficient in coefficients[:0:-1]:
        total, last = twice * total - last + coefficient, total
    return unit * total - last + coefficients[0]


def principal_shapes(tensor: Array, axis: int) -> tuple[Array, Array]:
    """Orthonormal columns that span the tensor along one axis, strongest first, and their strengths."""
    unfolded = np.moveaxis(tensor, axis, -1).reshape(-1, tensor.shape[axis])
    _, strengths, shapes = np.linalg.svd(np.linalg.qr(unfolded, mode="r"), full_matrices=False)
    return shapes.T, strengths


class Envelope:
    """A product of one smooth function for each axis, which follows some positive values on the nodes roughly."""

    def __init__(self, axes: Sequence[Axis], values: Array) -> None:
        self._factors: list[tuple[int, Axis, list[float]]] = []
        for index, axis in enumerate(axes):
            logs = np.moveaxis(np.log(values), index, 0).reshape(values.shape[index], -1).mean(axis=1)
            if np.ptp(logs) > 0.1:
                self._factors.append((index, axis, [0.0, *chebyshev_transform(logs, 0)[1:_ENVELOPE_TERMS].tolist()]))
        self.rounding = 4 * EPS * (1 + sum(np.abs(coefficients).sum() for *_, coefficients in self._factors))

    def __call__(self, points: Sequence[Reals]) -> Reals:
        return np.exp(sum(chebyshev_sum(terms, axis.to_unit(points[index])) for index, axis, terms in self._factors))


def _along(matrix: Array, tensor: Array, axis: int) -> Array:
    return np.moveaxis(np.tensordot(matrix, tensor, (1, axis)), 0, axis)


class Fit:
    """Compressed along each axis to the few shapes that it really has, at an error of `slack` for each."""

    def __init__(self, axes: Sequence[Axis], coefficients: Array, slack: float) -> None:
        self._axes, self._coefficients, self._slack = axes, coefficients, slack

    @cached_property
    def _compressed(self) -> tuple[list[Array], Array]:
        """The shapes of each axis, and the weights of their products."""
        bases, coefficients, slack = [], self._coefficients, self._slack
        for axis in range(coefficients.ndim):
            unfolded = np.moveaxis(coefficients, axis, 0).reshape(coefficients.shape[axis], -1)
            shapes, strengths = principal_shapes(coefficients, axis)
            shapes = shapes[:, : max(1, np.count_nonzero(strengths > slack))]
            degree = max(1, np.count_nonzero(np.cumsum(np.abs(unfolded).sum(axis=1)[::-1]) > slack))
            bases.append(shapes[:degree].T.copy())
            coefficients = _along(shapes.T, coefficients, axis)
        return bases, np.ascontiguousarray(coefficients)

    def __call__(self, points: Sequence[Array]) -> Array:
        fit = self._narrowed(points) if len(points[0]) > _WORTH_NARROWING else self
        values, chunk = np.empty(len(points[0])), _CHUNK // (1 + (fit._compressed[1][..., 0].size > 32))
        for start in range(0, len(values), chunk):
            values[start : start + chunk] = fit._sum([axis[start : start + chunk] for axis in points])
        return values

    def at(self, point: Sequence[float]) -> float:
        """Without the compression."""
        series = self._coefficients
        for axis, value in zip(self._axes[:-1], point, strict=False):
            angle = math.acos(min(max(float(axis.to_unit(value)), -1), 1))
            series = (series.T @ np.cos(angle * np.arange(len(series)))).T
        return float(chebyshev_sum(series.tolist(), float(self._axes[-1].to_unit(point[-1]))))

    def _narrowed(self, points: Sequence[Array]) -> "Fit":
        """The same function on the box that the points really fill, where it needs fewer terms."""
        axes = [replace(a, lo=float(p.min()), hi=float(p.max())) for a, p in zip(self._axes, points, strict=True)]
        if all(narrow.width >= 0.8 * axis.width for narrow, axis in zip(axes, self._axes, strict=True)):
            return self
        bases, coefficients = self._compressed
        for index, axis in enumerate(axes):
            nodes = axis.nodes(bases[index].shape[1], thrifty=False)
            coefficients = _along(chebyshev_transform(self._shapes(index, nodes).T, 0), coefficients, index)
        return Fit(axes, coefficients, self._slack)

    def _shapes(self, axis: int, points: Array) -> Array:
        basis = self._compressed[0][axis]
        if basis.shape[1] == 1:
            return basis
        polynomials = np.empty((basis.shape[1], len(points)))  # In place, which halves the time of `chebvander`.
        polynomials[0], polynomials[1] = 1, self._axes[axis].to_unit(points)
        twice = 2 * polynomials[1]
        for before, last, row in zip(polynomials, polynomials[1:], polynomials[2:], strict=False):
            np.multiply(twice, last, out=row)
            row -= before
        return basis @ polynomials

    def _sum(self, points: Sequence[Array]) -> Array:
        core = self._compressed[1]
        partial = core.reshape(-1, core.shape[-1]) @ self._shapes(len(points) - 1, points[-1])
        for axis in reversed(range(len(points) - 1)):
            partial = partial.reshape(-1, core.shape[axis], partial.shape[-1])
            partial = np.einsum("...kn,...kn->...n", partial, self._shapes(axis, points[axis]))
        return partial[0]
