"""Rows of data as the states that enter a network."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from symgeom.errors import ArgumentError
from symgeom.networks.maps.kernels import CLOSE
from symgeom.networks.maps.state import Angle, Pairs, Points, quotient
from symgeom.numerics.float64.arrays import real_array
from symgeom.numerics.float64.floats import EPS, Array

_SMALLEST_SQUARE = 1e-280
_BATCH_ENTRIES = 2**17
Projection = Callable[[Array], Array]


def check_shapes(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    for name, shape in (("X", first), ("X2", second)):
        if len(shape) != 2 or not shape[1]:
            raise ArgumentError(f"{name} must be a matrix with one input in each row, not of shape {shape}")
    if first[1] != second[1]:
        raise ArgumentError(f"X has {first[1]} columns but X2 has {second[1]}")


def as_array(values: ArrayLike, name: str) -> Array:
    """A PyTorch tensor counts by its values: no gradient passes through a Gram matrix."""
    if hasattr(values, "requires_grad"):
        tensor = values.detach().cpu()  # type: ignore[union-attr]
        values = tensor.double() if tensor.is_floating_point() else tensor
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
    """Those that are close, with their means or without, are measured again from the differences of the rows."""
    activity, mean = points.activity, points.mean
    whole, centred, drift = _angle(rows, i, k, activity, product, lambda x: x), None, mean[i] - mean[k]
    if mean.any():
        variance = np.maximum(activity - mean**2, 0)
        centred = _angle(rows, i, k, variance, product - mean[i] * mean[k], lambda x: x - x.mean(axis=1, keepdims=True))
        for part in _batches(whole.gap < CLOSE, rows):
            drift[part] = (rows[i[part]] - rows[k[part]]).mean(axis=1)
    return Pairs(i, k, whole.sign, whole.gap, whole.excess, drift, np.zeros_like(drift), centred)


def _angle(rows: Array, i: Array, k: Array, squares: Array, product: Array, project: Projection) -> Angle:
    c = quotient(product, np.sqrt(squares[i]) * np.sqrt(squares[k]))
    sign, gap, excess = np.where(c < 0, -1.0, 1.0), 1 - np.abs(c), squares[i] - squares[k]
    for part in _batches(gap < CLOSE, rows):
        x, y = rows[i[part]], sign[part, None] * rows[k[part]]
        gap[part], excess[part] = _gap(x, y, project), np.vecdot(project(x - y), project(x + y)) / rows.shape[1]
    return Angle(squares[i], squares[k], excess, sign, gap)


def _batches(is_wanted: Array, rows: Array) -> Iterator[Array]:
    places, size = np.flatnonzero(is_wanted), max(1, _BATCH_ENTRIES // rows.shape[1])
    return (places[start : start + size] for start in range(0, len(places), size))


def _leading_bits(values: Array) -> Array:
    """Veltkamp's split."""
    scaled = (2**27 + 1) * values
    return scaled - (scaled - values)


def _gap(x: Array, y: Array, project: Projection) -> Array:
    """1 − cos θ of rows that are nearly parallel once projected."""
    along = project(x)
    length, other_length = (np.linalg.norm(rows, axis=1, keepdims=True) for rows in (along, project(y)))
    # y − factor·x without rounding: numbers of 26 bits multiply exactly, and Knuth's sum gives what a subtraction lost.
    factor, along = _leading_bits(other_length / length), along / length
    multiple, rest = factor * _leading_bits(x), factor * (x - _leading_bits(x))
    rough = y - multiple
    lost = (y - (rough - (rough - y))) - (multiple + (rough - y))
    across = project(rough) - rest + lost
    # Rows of different length are parallel if a multiple of one rounds to the other.
    rounding = 4 * EPS * np.abs(np.where(np.abs(factor - 1) < 0.01, rough - rest, y))
    for _ in range(2):
        across = project(across)
        across -= along * np.vecdot(across, along)[:, None]
    across[np.all(np.abs(across) <= rounding, axis=1)] = 0
    sine_squared = np.sum((across / other_length) ** 2, axis=1)
    return sine_squared / (1 + np.sqrt(1 - sine_squared))
