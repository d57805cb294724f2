"""The angle that an activation opens between parallel inputs of different length.

From the kernel it would have half the digits, since 1 − cos θ is θ²/2. So the two outputs are sampled as functions of
one normal z, φ(s·z) and φ((s + step)·z), and subtracted before anything is squared.
"""

import numpy as np

from symgeom.activation.distribution import Distribution
from symgeom.errors import AccuracyError
from symgeom.networks.layer import Sampled, sampled
from symgeom.networks.maps.state import ROUNDING, quotient
from symgeom.numerics.float64.floats import Array, composite_rule

_UNIT = np.array([0.0, 1.0])
# Below this share of s, the difference across a step is an integral of the slope, by a rule that is exact enough there.
_SHORT_STEP = 1e-3
_ALONG_STEP = composite_rule(3, _UNIT)
# The panels resolve a factor to degree 20, and Gauss's rule is exact to twice its order.
_ACROSS_PANEL = composite_rule(16, _UNIT)
_BATCH = 128
_AGREEMENT = 1e-9


def radial_gap(terms: list[tuple[Distribution, ...]], s: Array, step: Array, activity: Array) -> Array:
    """1 − cos θ. `terms` is φ as a sum of products, step > 0, and `activity` is χ0 at the deviation s + step."""
    axes = [[sampled(factor) for factor in factors] for factors in zip(*terms, strict=True)]
    _, first, index = np.unique(s + 1j * step, return_index=True, return_inverse=True)
    s, step, activity = s[first], step[first], activity[first]
    octaves = np.round(np.log2([np.where(s > 0, s, step), s + step]))
    kinds, gaps = octaves[0] + 1j * octaves[1] + 0.5 * (step < _SHORT_STEP * s), np.empty(len(s))
    for kind in np.unique(kinds):
        same = np.flatnonzero(kinds == kind)
        for rows in np.array_split(same, 1 + len(same) // _BATCH):
            columns = [_columns(factors, s[rows, None], step[rows, None], octaves[:, rows[0]]) for factors in axes]
            gaps[rows] = _gap(*(vector / np.sqrt(activity[rows, None]) for vector in _combined(columns)))
    return gaps[index]


def _columns(factors: list[Sampled], s: Array, step: Array, octaves: Array) -> Array:
    """Each factor at s·z, and its change along the step, times the root of the weight of the node z."""
    is_short, far = step[0, 0] < _SHORT_STEP * s[0, 0], s + step
    near_edges = [f.breaks if is_short else f.edges(octaves[0]) for f in factors]
    outer = np.concatenate([f.edges(octaves[1]) for f in factors]) / far
    edges = np.sort(np.hstack([outer, quotient(np.concatenate(near_edges), s)]), axis=1)
    widths = np.diff(edges)[:, :, None]
    z = (edges[:, :-1, None] + widths * _ACROSS_PANEL[0]).reshape(len(s), -1)
    roots = np.sqrt(widths * _ACROSS_PANEL[1] / np.sqrt(2 * np.pi)).reshape(z.shape) * np.exp(-z * z / 4)
    columns = np.empty((2, len(factors), *z.shape))
    for f, values, changes in zip(factors, *columns, strict=True):
        # An input of 0 is the limit of small ones, which a jump at 0 tells apart.
        values[...] = f(np.maximum(s, 1e-200) * z)
        rows = f.piece(s * z) != f.piece(far * z) if is_short else np.ones(z.shape, bool)
        if is_short:
            slopes = (weight * f((s + node * step) * z, 1) for node, weight in zip(*_ALONG_STEP, strict=True))
            changes[...] = step * z * sum(slopes)
        changes[rows] = f((far * z)[rows]) - values[rows]
    return np.where(roots > 0, columns * roots, 0)


def _combined(columns: list[Array]) -> tuple[Array, Array]:
    """The first output and the change to the second, as vectors. For two inputs, in a basis of the few factors."""
    if len(columns) == 1:
        return columns[0][0, 0], columns[0][1, 0]
    triangles = (np.linalg.qr(np.concatenate(part).transpose(1, 2, 0), mode="r") for part in columns)
    (f, df), (g, dg) = (np.split(triangle, 2, axis=2) for triangle in triangles)
    return (f @ g.mT).reshape(len(f), -1), (df @ g.mT + (f + df) @ dg.mT).reshape(len(f), -1)


def _gap(start: Array, change: Array) -> Array:
    """For a second vector that should have length 1."""
    end = start + change
    if not np.all(np.abs(np.vecdot(end, end) - 1) < _AGREEMENT):
        raise AccuracyError("two parallel inputs cannot be followed accurately: the activation has too sharp a feature")
    largest = np.abs(start).max(axis=1, keepdims=True)
    along = quotient(start, largest)
    along, across = quotient(along, np.linalg.norm(along, axis=1, keepdims=True)), change
    for _ in range(2):
        across = across - along * np.vecdot(across, along)[:, None]
    square, cosine = np.vecdot(across, across), np.vecdot(end, along)
    square[square <= ROUNDING**2 * np.vecdot(change, change)] = 0
    return np.where(cosine > 0, square / (1 + cosine), 1 - cosine)
