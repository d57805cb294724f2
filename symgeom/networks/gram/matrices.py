"""The NNGP and NTK matrices of a data set, block by block, so that memory stays small."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from symgeom.errors import ArgumentError
from symgeom.laws.laws import Laws
from symgeom.networks.gram.close_pairs import Offsets, first_offsets
from symgeom.networks.gram.deep_fit import DeepFit, deep_fit
from symgeom.networks.gram.pairs import Stack
from symgeom.numerics.float64.arrays import WORKERS, real_array
from symgeom.numerics.float64.floats import Array

# Smaller blocks fit the cache better, but keep threads waiting for the interpreter.
_HEIGHT, _WIDTH = 112, 1024
_SAMPLED_ROWS = 96
_USUAL_NODES = 10_000
_FIT_COSTS_LAYERS = 3  # of a closed form
_blas, _BLAS_LOCK = cache(ThreadpoolController), threading.Lock()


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
    matrices = np.empty((2, len(x), len(y)))
    if matrices.size:
        with np.errstate(all="ignore"):
            _Filler(laws, weights, biases, x if second is None else np.vstack([x, y]), matrices).fill()
    return Gram(*matrices)


class _Filler:
    """The rows of the matrices are the first points of the data, and their columns are the last."""

    def __init__(self, laws: Laws, weights: Array, biases: Array, data: Array, matrices: Array) -> None:
        self._matrices, self._offset = matrices, len(data) - matrices.shape[2]
        self._data, self._weight, self._bias = data, weights[0] / data.shape[1], biases[0]
        self._entries = matrices[0].size // (1 if self._offset else 2)
        squares = np.einsum("ij,ij->i", data, data)
        first_q = squares * self._weight + self._bias
        if not np.isfinite(first_q).all():
            raise ArgumentError("the data are too large: their squares overflow")
        if not self._bias and data[squares < 1e-280].any():
            raise ArgumentError("the data are too small: their squares underflow")
        self._stack = Stack(laws, weights, biases, first_q, min(self._entries, _USUAL_NODES))
        self._inverse = self._stack.data.inverse[0]
        self._diagonal = np.array(self._stack.diagonal(self._stack.data))
        # Equal rows share a label. Only rows of one length need to be compared.
        _, length, counts = np.unique(squares, return_inverse=True, return_counts=True)
        self._labels, seen = np.arange(len(data)), dict[bytes, int]()
        for row in np.flatnonzero(counts[length] > 1).tolist():
            self._labels[row] = seen.setdefault((data[row] + 0.0).tobytes(), row)

    def fill(self) -> None:
        # Idle BLAS threads spin, and would take the cores from ours. The limit is global, hence the lock.
        with _BLAS_LOCK, _blas().limit(limits=1), ThreadPoolExecutor(WORKERS) as pool:
            fit = self._fit()
            tops = range(0, self._matrices.shape[1], _HEIGHT)
            # Tables are built one at a time, so threads would gain nothing there, and could not be interrupted.
            each: Any = pool.map if len(tops) > 1 and (fit or self._stack.is_closed) else map
            stripes = each(lambda top: self._stripe(top, fit), tops)
            if missed := [part for stripe in stripes for part in stripe]:
                i, k, product = map(np.concatenate, zip(*missed, strict=True))
                for part in (slice(start, start + _HEIGHT * _WIDTH) for start in range(0, len(i), _HEIGHT * _WIDTH)):
                    self._scatter(i[part], k[part], product[part])

    def _fit(self) -> DeepFit | None:
        if self._stack.depth <= _FIT_COSTS_LAYERS * self._stack.is_closed:
            return None
        rng, (_, height, width) = np.random.default_rng(0), self._matrices.shape
        i, k = rng.integers(height, size=_SAMPLED_ROWS), self._offset + rng.integers(width, size=_SAMPLED_ROWS)
        c = self._products(i, k) * self._inverse[i, None] * self._inverse[k]
        return deep_fit(self._stack, c.ravel(), self._entries / 3)

    def _products(self, rows: Any, columns: Any) -> Array:
        return (self._data[rows] * self._weight) @ self._data[columns].T + self._bias

    def _stripe(self, top: int, fit: DeepFit | None) -> list[tuple[Array, Array, Array]]:
        """Fill some rows, and return the entries that the fit does not cover."""
        matrices, missed, indices = self._matrices, [], np.arange(len(self._data))
        rows = slice(top, min(top + _HEIGHT, matrices.shape[1]))
        for left in range(0 if self._offset else top, matrices.shape[2], _WIDTH):
            columns = slice(self._offset + left, self._offset + left + _WIDTH)
            product, block = self._products(rows, columns), matrices[:, rows, left : left + _WIDTH]
            if fit is None:
                block[...] = self._through_layers(indices[rows, None], indices[columns], product)
                continue
            c = product * self._inverse[rows, None]
            c *= self._inverse[columns]
            is_done = fit(rows, columns, c, block)
            i, k = np.divmod(np.flatnonzero(~is_done), is_done.shape[1])
            is_needed = i + top <= k + columns.start
            missed.append((i[is_needed] + top, k[is_needed] + columns.start, product[i, k][is_needed]))
        if not self._offset:
            corner = matrices[:, rows, rows]
            np.copyto(corner, corner.mT, where=np.tri(rows.stop - top, dtype=bool))
            matrices[:, rows.stop :, rows] = matrices[:, rows, rows.stop :].mT
        return missed

    def _scatter(self, i: Array, k: Array, product: Array) -> None:
        self._matrices[:, i, k - self._offset] = values = self._through_layers(i, k, product)
        if not self._offset:
            self._matrices[:, k, i] = values

    def _through_layers(self, i: Array, k: Array, product: Array) -> Array:
        is_same = self._labels[i] == self._labels[k]
        product[is_same] = 0  # Any harmless value: the diagonal replaces what comes of it.
        with np.errstate(all="ignore"):
            values = np.array(self._stack.between(self._stack.data, i, k, product, self._first_offsets))
        values[:, is_same] = self._diagonal[:, np.broadcast_to(i, is_same.shape)[is_same]]
        return values

    def _first_offsets(self, i: Array, k: Array, signs: Array) -> Offsets:
        parts = np.array_split(np.arange(len(i)), 1 + len(i) * self._data.shape[1] // 10**6)
        found = [first_offsets(self._data[i[p]], self._data[k[p]], signs[p], self._weight, self._bias) for p in parts]
        return Offsets(signs, np.concatenate([f.gap for f in found]), np.concatenate([f.excess for f in found]))
