"""The NNGP and NTK of pairs of inputs, carried through every part."""

from collections.abc import Callable

import numpy as np

from symgeom.networks.maps.linear import Map
from symgeom.networks.maps.state import Angle, Numbers, Pairs, Products
from symgeom.numerics.float64.floats import Array

# The pairs with these indices and inner products.
Measure = Callable[[Array, Array, Array], Pairs]
# Careful pairs have a long trail of temporary arrays.
_BATCH = 2**15


def entries(step: Map, i: Array, k: Array, product: Array, ntk: Numbers, measure: Measure) -> tuple[Array, Array]:
    """By their products first; then again, with care, those that came too near to parallel or opposite."""
    quick = step.products(Products(i, k, product, ntk, np.zeros(product.shape, bool)))
    if not quick.is_close.any():
        return quick.product, np.broadcast_to(quick.ntk, product.shape)
    found, close = np.array(np.broadcast_arrays(quick.product, quick.ntk)), np.flatnonzero(quick.is_close)
    for part in np.array_split(close, 1 + len(close) // _BATCH):
        pairs = step.pairs(measure(*(np.broadcast_to(values, product.shape).flat[part] for values in (i, k, product))))
        found.reshape(2, -1)[:, part] = Angle.of(step.after, pairs).product, pairs.ntk
    return found[0], found[1]
