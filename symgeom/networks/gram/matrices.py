"""The NNGP and NTK matrices of a data set, block by block, so that memory stays small."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import psutil
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.networks import parts
from symgeom.networks.gram import data
from symgeom.networks.gram.deep_fit import DeepFit, deep_fit
from symgeom.networks.gram.entries import entries
from symgeom.networks.gram.lazy import is_lazy, lazily
from symgeom.networks.maps.compose import Maps, Values
from symgeom.networks.maps.curve import Curve
from symgeom.networks.maps.linear import DenseMap, ResidualMap, SerialMap
from symgeom.networks.maps.state import ROUNDING, Products
from symgeom.networks.maps.unit import UnitMap
from symgeom.numerics.float64.arrays import WORKERS
from symgeom.numerics.float64.floats import EPS, Array

# Smaller blocks fit the cache better, but keep threads waiting for the interpreter.
_HEIGHT, _WIDTH = 112, 1024
_SAMPLED_ROWS = 96
_MOSTLY_ALIVE = 0.8
_USUAL_NODES = 10_000
_FIT_COSTS_LAYERS = 3  # of a closed form
# Every part keeps a few numbers for each row. So many rows times parts take about 40 MB.
_MOST_POINTS = 2**20
_blas, _BLAS_LOCK = cache(ThreadpoolController), threading.Lock()

# Rows, columns and inner products of some entries.
Scattered = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Gram:
    """Two matrices: NumPy arrays, or lazy Dask arrays if the data were."""

    nngp: Array
    ntk: Array


def gram(network: parts.Serial, first: ArrayLike, second: ArrayLike | None, values: Values | None = None) -> Gram:
    """`values` gives the numbers of named variances."""
    if is_lazy(first) or is_lazy(second):
        return Gram(*lazily(partial(_matrices, network, values or {}), first, second))
    return Gram(*_matrices(network, values or {}, first, second))


def _matrices(network: parts.Serial, values: Values, first: ArrayLike, second: ArrayLike | None) -> Array:
    x = data.as_array(first, "X")
    y = x if second is None else data.as_array(second, "X2")
    data.check_shapes(x.shape, y.shape)
    matrices = _allocated(len(x), len(y))
    # A long, narrow matrix is made in pieces, so that what is kept of the rows does not outgrow it.
    most = max(max(_MOST_POINTS, matrices.size // 8) // network.size, min(len(x), len(y)), 1)
    for top, left in itertools.product(range(0, len(x), most), range(0, len(y), most)):
        rows, columns = slice(top, top + most), slice(left, left + most)
        with np.errstate(all="ignore"):
            both = x if second is None else np.vstack([x[rows], y[columns]])
            _Filler(network, values, both, matrices[:, rows, columns]).fill()
    return matrices


def _allocated(height: int, width: int) -> Array:
    size, memory = 16 * height * width, psutil.virtual_memory().total
    try:
        if size > memory:  # The system may promise more than it has, and stop the process later.
            raise MemoryError
        return np.empty((2, height, width))
    except MemoryError:
        raise ArgumentError(
            f"two matrices of {height} × {width} need {size / 1e9:.3g} GB, which is more memory than there is: "
            "take X2 a part at a time, or pass a Dask array, which gives lazy matrices"
        ) from None


class _Filler:
    """The rows of the matrices are the first rows of the data, and their columns are the last."""

    def __init__(self, network: parts.Serial, values: Values, rows: Array, matrices: Array) -> None:
        self._like_this = partial(_Filler, network, values)
        self._matrices, self._offset = matrices, len(rows) - matrices.shape[2]
        self._entries, start = matrices[0].size // (1 if self._offset else 2), network.parts[0]
        # A narrow matrix gets taller blocks.
        self._height = _HEIGHT * min(max(_WIDTH // matrices.shape[2], 1), 32) if self._offset else _HEIGHT
        self._rows = data.recentred(rows) if isinstance(start, parts.LayerNorm) else rows
        maps = Maps(network, len(rows), is_repeated=False)
        has_bias = isinstance(start, parts.Dense) and values.get(start.bias_var, start.bias_var) != 0
        self._step = step = maps.at(data.as_points(self._rows, has_bias, maps.uses_mean), values)
        self._diagonal = np.array([step.after.activity, step.after.ntk])
        maps.expect(step, min(self._entries, _USUAL_NODES))
        self._is_closed = all(kernels.by_c.closed_form for kernels in maps.kernels.values())
        # The head ends with the first Dense. What follows knows a pair by q1, q2 and c alone.
        kinds = [type(part) for part in step.maps] + [UnitMap]
        stop = min(index for index, kind in enumerate(kinds) if kind in (DenseMap, UnitMap, ResidualMap))
        self._has_dense = kinds[stop] is DenseMap
        self._head = SerialMap(step.makers[: stop + self._has_dense], step.before)
        self._body = partial(SerialMap, step.makers[stop + self._has_dense :])
        self._has_dropout = any(isinstance(part, parts.Dropout) and part.rate != 0 for part in network.walk())
        self._labels = np.arange(len(rows)) if self._has_dropout else data.labels(self._rows, step.before.activity)

    def fill(self) -> None:
        is_alive = self._diagonal.max(axis=0) > 0
        if is_alive.mean() < _MOSTLY_ALIVE:
            return self._fill_without_the_dead(is_alive)
        if self._forgets():
            self._matrices[...] = self._diagonal[:, :1, None]
            return
        # Idle BLAS threads spin, and would take the cores from ours. The limit is global, hence the lock.
        with _BLAS_LOCK, _blas().limit(limits=1), ThreadPoolExecutor(WORKERS) as pool:
            fit, tops = self._fit(), range(0, self._matrices.shape[1], self._height)
            # Tables are built one at a time, so threads would gain nothing there, and could not be interrupted.
            each = pool.map if min(len(tops), WORKERS) > 1 and (fit or self._is_closed) else map
            missed: list[Scattered] = []
            for stripe in each(partial(self._stripe, fit), tops):
                missed = self._scatter(missed + stripe, _HEIGHT * _WIDTH)
            self._scatter(missed, 1)
        if not self._offset:  # With dropout, a row and itself are not a pair of equal rows.
            for matrix, diagonal in zip(self._matrices, self._diagonal, strict=True):
                np.fill_diagonal(matrix, diagonal)

    def _fill_without_the_dead(self, is_alive: Array) -> None:
        """A row that dies passes through far tails, which are dear, only to leave zeros."""
        rows, columns = np.flatnonzero(is_alive[: self._matrices.shape[1]]), np.flatnonzero(is_alive[self._offset :])
        living, self._matrices[...] = np.empty((2, len(rows), len(columns))), 0
        if living.size:
            self._like_this(self._rows[is_alive], living).fill()
        self._matrices[:, rows[:, None], columns] = living

    def _forgets(self) -> bool:
        """Whether all rows end as one: the network shrinks every angle between them past rounding."""
        start, end = self._step.before, self._step.after
        if any(not np.ptp(values) <= ROUNDING * values[0] for values in self._diagonal):
            return False
        if self._has_dropout:
            return False
        try:  # By Poincaré's inequality, no distance grows by more than the metric does.
            metric = np.exp(self._step.curve(Curve(), np.arange(len(self._rows))).log_metric)
        except AccuracyError:  # That is χ2, which the matrices do not need.
            return False
        return bool(np.all(metric * start.activity.max() <= EPS**2 * end.activity))

    def _fit(self) -> DeepFit | None:
        depth = sum(isinstance(part, UnitMap) for part in self._step.walk())
        if depth <= _FIT_COSTS_LAYERS * self._is_closed or self._head.after.mean.any():
            return None
        rng, (_, height, width) = np.random.default_rng(0), self._matrices.shape
        i, k = rng.integers(height, size=_SAMPLED_ROWS), self._offset + rng.integers(width, size=_SAMPLED_ROWS)
        c = self._correlations(i[:, None], k, self._products(i, k)).ravel()
        ends = self._head.after.activity, self._step.after.activity
        return deep_fit(self._body, self._has_dense, depth, *ends, c, self._entries / 3)

    def _products(self, rows: slice | Array, columns: slice | Array) -> Array:
        return (self._rows[rows] / self._rows.shape[1]) @ self._rows[columns].T

    def _correlations(self, i: Array, k: Array, product: Array) -> Array:
        """After the head."""
        c = self._head.products(Products(i, k, product, 0.0, np.zeros(1, bool))).product * self._head.after.inverse[i]
        c *= self._head.after.inverse[k]
        return c

    def _stripe(self, fit: DeepFit | None, top: int) -> list[Scattered]:
        """Fill some rows, and return those entries that the fit does not cover, unless they are many."""
        matrices, missed, indices = self._matrices, list[Scattered](), np.arange(len(self._rows))
        rows = slice(top, min(top + self._height, matrices.shape[1]))
        for left in range(0 if self._offset else top, matrices.shape[2], _WIDTH):
            columns = slice(self._offset + left, self._offset + left + _WIDTH)
            product, block = self._products(rows, columns), matrices[:, rows, left : left + _WIDTH]
            at = indices[rows, None], indices[columns], product
            if fit is None:
                self._through_layers(*at, block)
                continue
            i, k = np.divmod(np.flatnonzero(~fit(rows, columns, self._correlations(*at), block)), product.shape[1])
            is_needed = i + top <= k + columns.start
            missed.append((i[is_needed] + top, k[is_needed] + columns.start, product[i, k][is_needed]))
        if not self._offset:
            corner = matrices[:, rows, rows]
            np.copyto(corner, corner.mT, where=np.tri(rows.stop - top, dtype=bool))
            matrices[:, rows.stop :, rows] = matrices[:, rows, rows.stop :].mT
        return self._scatter(missed, _HEIGHT * _WIDTH)

    def _scatter(self, missed: list[Scattered], least: int) -> list[Scattered]:
        """Fill these entries if there are at least so many; else give them back."""
        if sum(len(part[0]) for part in missed) < least:
            return missed
        i, k, product = map(np.concatenate, zip(*missed, strict=True))
        for part in np.array_split(np.arange(len(i)), 1 + len(i) // (_HEIGHT * _WIDTH)):
            values = np.empty((2, len(part)))
            self._through_layers(i[part], k[part], product[part], values)
            self._matrices[:, i[part], k[part] - self._offset] = values
            if not self._offset:
                self._matrices[:, k[part], i[part]] = values
        return []

    def _through_layers(self, i: Array, k: Array, product: Array, out: Array) -> None:
        step, same = self._step, np.nonzero(self._labels[i] == self._labels[k])
        rows = np.broadcast_to(i, product.shape)[same]
        product[same] = step.before.mean[rows] ** 2  # Any harmless value: the diagonal replaces what comes of it.
        with np.errstate(all="ignore"):
            out[0], out[1] = entries(step, i, k, product, 0.0, partial(data.as_pairs, self._rows, step.before))
        out[0][same], out[1][same] = self._diagonal[:, rows]
        if np.isnan(out[1].min()):
            raise UndefinedError("the NTK of two parallel or opposite rows is a sum of infinite terms of both signs")
