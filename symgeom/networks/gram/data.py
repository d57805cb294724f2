"""Rows of data as the states that enter a network."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from symgeom.errors import ArgumentError
from symgeom.networks.maps.kernels import CLOSE
from symgeom.networks.maps.state import Pairs, Points, quotient
from symgeom.numerics.float64.arrays import real_array
from symgeom.numerics.float64.floats import EPS, Array

_SMALLEST_SQUARE = 1e-280
_BATCH_ENTRIES = 2**17


def check_shapes(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    for name, shape in (("X", first), ("X2", second)):
        if len(shape) != 2 or not shape[1]:
            raise ArgumentError(f"{name} must be a matrix with one input in each row, not of shape {shape}")
    if first[1] != second[1]:
        raise ArgumentError(f"X has {first[1]} columns but X2 has {second[1]}")


def as_array(values: ArrayLike, name: str) -> Array:
    """A PyTorch tensor counts by its values: no gradient passes through a Gram matrix."""
    if hasattr(values, "requires_grad"):
        values = values.detach().cpu()  # type: ignore[union-attr]
        values = values.double() if values.is_floating_point() else values  # type: ignore[union-attr]
    array = real_array(values, name).astype(float, copy=False)
    if array.ndim == 2 and not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise ArgumentError(f"{name} has values that are not finite, first in row {row}")
    return array


def recentred(rows: Array) -> Array:
    """For LayerNorm: a row that lies far from 0, less its first value. That subtraction is exact."""
    start = rows[:, :1]
    return rows - start * (np.ptp(rows, axis=1, keepdims=True) <= np.abs(start) / 2)


def as_points(rows: Array, has_bias: bool, keeps_mean: bool) -> Points:
    """`has_bias` says whether one is added at once, beside which a tiny row is as good as 0."""
    activity = np.vecdot(rows, rows) / rows.shape[1]
    if not np.isfinite(activity).all():
        raise ArgumentError("the data are too large: their squares overflow")
    if not has_bias and rows[activity < _SMALLEST_SQUARE].any():
        raise ArgumentError("the data are too small: their squares underflow")
    zeros = np.zeros_like(activity)
    return Points(activity, rows.mean(axis=1) if keeps_mean else zeros, zeros)


def labels(rows: Array, activity: Array) -> Array:
    """Equal rows share a label. Only rows of one length need to be compared."""
    _, length, counts = np.unique(activity, return_inverse=True, return_counts=True)
    found, seen = np.arange(len(rows)), dict[bytes, int]()
    for row in np.flatnonzero(counts[length] > 1).tolist():
        found[row] = seen.setdefault((rows[row] + 0.0).tobytes(), row)
    return found


def as_pairs(rows: Array, points: Points, i: Array, k: Array, product: Array) -> Pairs:
    """Those that are close are measured again, from the differences of the rows."""
    c = product * points.inverse[i] * points.inverse[k]
    sign, gap = np.where(c < 0, -1.0, 1.0), 1 - np.abs(c)
    excess, drift = points.activity[i] - points.activity[k], points.mean[i] - points.mean[k]
    for part in _batches(np.flatnonzero(gap < CLOSE), rows.shape[1]):
        x, y = rows[i[part]], sign[part, None] * rows[k[part]]
        gap[part], excess[part] = _gap(x, y), np.vecdot(x - y, x + y) / rows.shape[1]
        drift[part] = (x - rows[k[part]]).mean(axis=1) * points.mean.any()
    return Pairs(i, k, sign, gap, excess, drift, np.zeros_like(gap))


def _batches(places: Array, width: int) -> Iterator[Array]:
    size = max(1, _BATCH_ENTRIES // width)
    return (places[start : start + size] for start in range(0, len(places), size))


def _gap(x: Array, y: Array) -> Array:
    """1 − cos θ of nearly parallel rows."""
    squares, other_squares = np.vecdot(x, x), np.vecdot(y, y)
    ratio = np.sqrt(other_squares) / np.sqrt(squares)
    # Rows of like length subtract exactly. Others are parallel if a multiple of one rounds to the other.
    factor = np.where(np.abs(ratio - 1) < 0.01, 1, ratio)[:, None]
    across = y - factor * x
    rounding = 4 * EPS * np.abs(np.where(factor == 1, across, y))
    for _ in range(2):
        across = across - x * (np.vecdot(across, x) / squares)[:, None]
    across[np.all(np.abs(across) <= rounding, axis=1)] = 0
    across = quotient(across, np.sqrt(other_squares)[:, None])
    sine_squared = np.vecdot(across, across)
    return sine_squared / (1 + np.sqrt(1 - sine_squared))
