"""The NNGP and NTK of a whole network as one Chebyshev series in the first layer's q1, q2 and c.

The layers are then paid for at the nodes alone, and a block of entries costs a few small matrix products. The series is
in the logarithms of q and of the odds (1 + c)/(1 − c), which puts the singularities at c = ±1 infinitely far away.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import solve_triangular

from symgeom.errors import SymgeomError
from symgeom.networks.gram.entries import entries
from symgeom.networks.maps.linear import Maker, Map
from symgeom.networks.maps.state import Numbers, Pairs, Points
from symgeom.numerics.float64.fit import Axis, chebyshev_transform, principal_shapes
from symgeom.numerics.float64.floats import Array

_TOLERANCE = 1e-13
_SLACK = 2e-15
_SINGLE_PRECISION = 2e-8
_MAX_NODES = 100
# A wide range needs many terms, so outliers stay outside.
_LARGEST_C = 0.9995
_OUTLIERS = 2e-3
_VARIANCE_REACH = 10


def _odds(c: Array) -> Array:
    return (1 + c) / (1 - c)


def _correlation(odds: Numbers) -> Numbers:
    return (odds - 1) / (odds + 1)


@cache
def _newton_basis(count: int) -> tuple[Array, Array]:
    """The products (2t − r0)…(2t − rk), which are as stable as Chebyshev's polynomials if the roots are in Leja's
    order, and take half the work. Gives the roots, and the matrix from Chebyshev's coefficients to theirs."""
    roots = 2 * np.cos(np.pi * np.r_[1, [int(f"{k:08b}"[::-1], 2) / 256 for k in range(count - 1)]])
    basis = np.eye(count)
    for k in range(1, count):
        basis[: k + 1, k] = chebyshev.chebmul(basis[:k, k - 1], [-roots[k - 1], 2])
    return roots, solve_triangular(basis, np.eye(count))


class DeepFit:
    """`coefficients` is by kernel, degree in q1, degree in q2, and degree in the odds."""

    def __init__(self, variances: Axis, odds: Axis, coefficients: Array, first_q: Array, last_q: Array) -> None:
        self._odds, self._sizes = odds, np.sqrt(last_q)
        self._has_point = (variances.lo <= first_q) & (first_q <= variances.hi)
        unit = variances.to_unit(np.where(self._has_point, first_q, variances.lo)) if variances.width else 0 * first_q
        terms = chebyshev.chebvander(unit, coefficients.shape[1] - 1)
        # A few shapes in q span them all, and the higher the degree in the odds, the fewer of them matter.
        self._units = np.abs(coefficients).max(axis=(1, 2, 3)).clip(1e-300)[:, None, None]
        weights = coefficients / self._units[..., None]
        shapes = principal_shapes(weights, 1)[0]
        sizes = np.abs(shapes.T @ np.moveaxis(weights, 3, 0) @ shapes).max(axis=(1, 2))
        ranks = np.maximum.accumulate(((sizes > _SLACK) * np.arange(1, len(shapes) + 1)).max(axis=1)[::-1])
        ranks = np.maximum(ranks, 1)[-max(int(np.count_nonzero(ranks)), 2) :]  # From the highest degree down.
        shapes, (roots, to_newton) = shapes[:, : ranks[-1]], _newton_basis(len(ranks))
        core = np.tensordot(to_newton, (shapes.T @ np.moveaxis(weights, 3, 0) @ shapes)[: len(ranks)], 1)[::-1]
        # Single precision is twice as quick, and enough for the terms that are so small.
        small = np.count_nonzero(np.cumsum(np.abs(core).max(axis=(1, 2, 3))) < _SINGLE_PRECISION)
        self._runs = [
            (core[run].astype(kind), ranks[run], roots[::-1][run].astype(kind))
            for run, kind in ((slice(small), np.float32), (slice(small, None), np.float64))
        ]
        self._shapes = shapes.T @ terms.T

    def __call__(self, rows: slice, columns: slice, c: Array, out: Array) -> Array:
        """Write both kernels to `out`, and say where they hold."""
        clipped = np.clip(c, _correlation(self._odds.lo), _correlation(self._odds.hi))
        is_inside = (clipped == c) & self._has_point[rows, None] & self._has_point[columns]
        twice = self._odds.to_unit(_odds(clipped))
        twice *= 2
        total = np.zeros((2, *c.shape), np.float32)
        for core, ranks, roots in self._runs:  # Horner's rule.
            shapes, at, total = (
                array.astype(core.dtype, copy=False) for array in (self._shapes[:, columns], twice, total)
            )
            left = (self._shapes[:, rows].T.astype(core.dtype) @ core).reshape(len(core), 2 * len(c), len(shapes))
            term = np.empty_like(total)
            for terms, rank, root in zip(left, ranks, roots, strict=True):
                total *= np.subtract(at, root, out=term[0])
                np.matmul(terms[:, :rank], shapes[:rank], out=term.reshape(-1, c.shape[1]))
                total += term
        np.multiply(total, self._sizes[rows, None] * self._sizes[columns], out=total)
        np.multiply(total, self._units, out=out)
        return is_inside


def deep_fit(
    body: Maker, after_dense: bool, depth: int, first_q: Array, last_q: Array, sampled_c: Array, budget: float
) -> DeepFit | None:
    """A fit for the bulk of the data, if at most `budget` nodes resolve the kernels there.

    The body has `depth` activations, and takes the rows' activities from `first_q` to `last_q`.
    """
    middle = np.median(first_q)
    usual = first_q[(first_q > middle / _VARIANCE_REACH) & (first_q < middle * _VARIANCE_REACH)]
    sampled = _odds(sampled_c[np.abs(sampled_c) < _LARGEST_C])
    if (len(usual) / len(first_q)) ** 2 * len(sampled) <= len(sampled_c) / 2:
        return None
    lo, hi = np.quantile(sampled, [_OUTLIERS, 1 - _OUTLIERS])
    variances, odds = Axis(usual.min(), usual.max(), "log"), Axis(lo / 1.01, hi * 1.01, "log")
    counts, is_probe = [len(variances.nodes()), 28], False
    steps = cache(lambda count: body(Points(variances.from_unit(-chebyshev.chebpts1(count)), np.zeros(count))))
    while max(counts) <= _MAX_NODES and budget > (pairs := counts[0] * (counts[0] + 1) / 2) * counts[1]:
        ratios = odds.from_unit(-chebyshev.chebpts1(counts[1]))[:: counts[1] - 1 if is_probe else 1]
        budget -= pairs * len(ratios)
        try:
            values = _at_nodes(steps(counts[0]), after_dense, ratios)
        except SymgeomError:  # The data themselves may avoid the trouble.
            return None
        if not np.isfinite(values).all():
            return None
        scales = np.abs(values).max(axis=3).min(axis=(1, 2))[:, None, None, None] + 1e-300
        tails = [_tail(values / scales, 1, depth), 0 if is_probe else _tail(values / scales, 3, depth)]
        if max(tails) <= _TOLERANCE and not is_probe:
            for axis in (1, 2, 3):
                values = chebyshev_transform(values, axis)
            return DeepFit(variances, odds, values, first_q, last_q)
        counts = [n * 3 // 2 if tail > _TOLERANCE else n for n, tail in zip(counts, tails, strict=True)]
        # If half as many nodes again will hardly do for q, they are tried at the two ends of the odds alone.
        is_probe = tails[0] ** 1.5 > _TOLERANCE
    return None


def _tail(values: Array, axis: int, depth: int) -> float:
    """0 if it has stopped falling at the rounding errors of the layers, which grow with the depth."""
    if (count := values.shape[axis]) == 1:
        return 0
    series = np.abs(chebyshev_transform(values, axis))
    earlier, last = (series.take([end - 1, end - 2], axis).max() for end in (count * 2 // 3, count))
    return 0 if earlier / 3 < last <= _TOLERANCE * (1 + (depth / 10) ** 2) else last


def _at_nodes(step: Map, after_dense: bool, ratios: Array) -> Array:
    """Relative to the size of each output, which takes most of the change with q out of them."""
    q = step.before.activity
    (i, k), root = np.triu_indices(len(q)), np.sqrt(q)

    def measure(i: Array, k: Array, product: Array) -> Pairs:
        c = product / (root[i] * root[k])
        return Pairs(i, k, np.where(c < 0, -1.0, 1.0), 1 - np.abs(c), q[i] - q[k], 0 * c, product * after_dense)

    product = (root[i] * root[k])[:, None] * _correlation(ratios)
    found = entries(step, i[:, None], k[:, None], product, product * after_dense, measure)
    values, sizes = np.empty((2, len(q), len(q), len(ratios))), np.sqrt(step.after.activity)
    values[:, i, k] = values[:, k, i] = np.array(found) / (sizes[i] * sizes[k])[:, None]
    return values
