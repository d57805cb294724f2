"""Tensor Chebyshev series on a box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft

from symgeom.numerics.float64.floats import Array

_WORTH_NARROWING = 30_000


@dataclass(frozen=True)
class Axis:
    """A range of variances, spaced by their logarithm; or of angles, spaced evenly or by their square."""

    lo: float
    hi: float
    spacing: Literal["log", "linear", "square"]

    def _stretched(self, points: Any) -> Any:
        if self.spacing == "log":
            return np.log(points / self.lo)
        return points - self.lo if self.spacing == "linear" else (points - self.lo) * (points + self.lo)

    @property
    def width(self) -> float:
        return float(self._stretched(np.float64(self.hi)))

    def to_unit(self, points: Array) -> Array:
        return self._stretched(points) * (2 / self.width) - 1

    def from_unit(self, unit: Any) -> Array:
        offset = (unit + 1) * (self.width / 2)
        if self.spacing == "log":
            return self.lo * np.exp(offset)
        return self.lo + offset if self.spacing == "linear" else np.sqrt(self.lo**2 + offset)

    def nodes(self, count: int = 24) -> Array:
        """Gaussian means are analytic for |Im log q| < π/2, which fixes how fast their coefficients fall."""
        if self.spacing == "log":
            count = min(count, 3 + math.ceil(33 / math.asinh(4.5 / max(self.width, 1e-300))))
        return self.from_unit(-chebyshev.chebpts1(count if self.width > 0 else 1))

    def halves(self) -> tuple["Axis", "Axis"]:
        middle = math.sqrt(self.lo) * math.sqrt(self.hi) if self.spacing == "log" else (self.lo + self.hi) / 2
        return replace(self, hi=middle), replace(self, lo=middle)


def chebyshev_transform(values: Array, axis: int) -> Array:
    coefficients = fft.dct(values, axis=axis, norm="forward") * 2
    np.moveaxis(coefficients, axis, 0)[0] /= 2
    return coefficients


def _along(matrix: Array, tensor: Array, axis: int) -> Array:
    return np.moveaxis(np.tensordot(matrix, tensor, (1, axis)), 0, axis)


class Fit:
    """Compressed along each axis to the few shapes that it really has, at an error of `slack` for each."""

    def __init__(self, axes: Sequence[Axis], coefficients: Array, slack: float) -> None:
        self._axes, self._slack, self._bases = axes, slack, []
        for axis in range(coefficients.ndim):
            unfolded = np.moveaxis(coefficients, axis, 0).reshape(coefficients.shape[axis], -1)
            shapes, strengths, _ = np.linalg.svd(unfolded, full_matrices=False)
            shapes = shapes[:, : max(1, np.count_nonzero(strengths > slack))]
            degree = max(1, np.count_nonzero(np.cumsum(np.abs(unfolded).sum(axis=1)[::-1]) > slack))
            self._bases.append(shapes[:degree].T.copy())
            coefficients = _along(shapes.T, coefficients, axis)
        self._core = np.ascontiguousarray(coefficients)

    def __call__(self, points: Sequence[Array]) -> Array:
        fit = self._narrowed(points) if len(points[0]) > _WORTH_NARROWING else self
        values, chunk = (
            np.empty(len(points[0])),
            int(np.clip(2**17 * fit._core.shape[-1] // fit._core.size, 2048, 8192)),
        )
        for start in range(0, len(values), chunk):
            values[start : start + chunk] = fit._sum([axis[start : start + chunk] for axis in points])
        return values

    def _narrowed(self, points: Sequence[Array]) -> "Fit":
        """The same function on the box that the points really fill, where it needs fewer terms."""
        axes, coefficients = [], self._core
        for index, (axis, values) in enumerate(zip(self._axes, points, strict=True)):
            axes.append(replace(axis, lo=float(values.min()), hi=float(values.max())))
            nodes = axes[-1].nodes(self._bases[index].shape[1])
            coefficients = _along(chebyshev_transform(self._shapes(index, nodes).T, 0), coefficients, index)
        return Fit(axes, coefficients, self._slack)

    def _shapes(self, axis: int, points: Array) -> Array:
        basis = self._bases[axis]
        if basis.shape[1] == 1:
            return basis
        return basis @ chebyshev.chebvander(self._axes[axis].to_unit(points), basis.shape[1] - 1).T

    def _sum(self, points: Sequence[Array]) -> Array:
        partial = self._core.reshape(-1, self._core.shape[-1]) @ self._shapes(len(points) - 1, points[-1])
        for axis in reversed(range(len(points) - 1)):
            partial = partial.reshape(-1, self._core.shape[axis], partial.shape[-1])
            partial = np.einsum("...kn,...kn->...n", partial, self._shapes(axis, points[axis]))
        return partial[0]
