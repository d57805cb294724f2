"""Gram matrices of Dask arrays, as Dask arrays. Each chunk is a small Gram matrix of its own."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from symgeom.errors import ArgumentError
from symgeom.networks.gram import data
from symgeom.numerics.float64.floats import Array

# A chunk of each matrix is then at most 128 MiB, which is Dask's own default.
_MOST_ROWS = 4096

# Both matrices, stacked: between two sets of rows, or among the first if the second is None.
Matrices = Callable[[Array, Array | None], Array]


def is_lazy(values: object) -> bool:
    return hasattr(values, "dask") and hasattr(values, "numblocks")


def lazily(matrices: Matrices, first: ArrayLike, second: ArrayLike | None) -> tuple[Array, Array]:
    import dask.array as da

    x, y = (
        da.asarray(values if is_lazy(values) else data.as_array(values, name))
        for values, name in ((first, "X"), (first if second is None else second, "X2"))
    )
    if np.isnan([*x.shape, *y.shape]).any():
        raise ArgumentError("the chunks of the Dask array have unknown sizes: call .compute_chunk_sizes() first")
    data.check_shapes(x.shape, y.shape)
    x, y = (rows.rechunk((_MOST_ROWS if max(rows.chunks[0]) > _MOST_ROWS else rows.chunks[0], -1)) for rows in (x, y))
    places = [da.arange(len(rows), chunks=(rows.chunks[0],)) for rows in (x, y)]
    arguments = matrices, None, second is None, None, x, "if", y, "jf", places[0], "i", places[1], "j"
    both = da.blockwise(
        _chunk, "mij", *arguments, new_axes={"m": 2}, concatenate=True, align_arrays=False, meta=np.empty((0, 0, 0))
    )
    return both[0], both[1]


def _chunk(matrices: Matrices, is_symmetric: bool, x: Array, y: Array, i: Array, k: Array) -> Array:
    if not (is_symmetric and len(i) and len(k)) or i[0] < k[0]:
        return matrices(x, y)
    # The lower half is computed just as the upper, so that it mirrors it to the last bit.
    return matrices(x, None) if i[0] == k[0] else matrices(y, x).mT
