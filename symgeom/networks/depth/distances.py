"""The distance between two outputs, with its digits kept however small it is, at equal or unequal activities."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import special

from symgeom.activation.distribution import Distribution
from symgeom.laws.definitions import QUANTITIES, kernel_of
from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws
from symgeom.networks.layer import Layer, until_settled
from symgeom.numerics.float64.floats import Array

# A difference of means that is a smaller share of them than this has lost too many digits.
LEAST_SHARE = 1e-3


@lru_cache(maxsize=32)
def radial_kernel(laws: Laws) -> Formula:
    """E[u·φ′(u)·v·φ′(v)]."""
    return Formula(
        laws.activation, QUANTITIES["kernel"].like("radial_kernel", partial(kernel_of, Distribution.dilated))
    )


def next_distance(layer: Layer, q1: Array, q2: Array, excess: Array, spread: Array, activities: Array) -> Array:
    """E[(φ(u) − φ(v))²], given q1 − q2 and Var(u − v) each to full precision, and the sum of the next activities."""
    s1, s2 = np.sqrt(q1), np.sqrt(q2)
    step = np.where(excess == 0, 0, excess / (s1 + s2))
    gap = np.where(s1 * s2 == 0, 0, np.clip((spread - step**2) / (2 * s1 * s2), 0, 2))
    is_level = excess == 0
    if is_level.all():
        return layer.distance(q1, gap)
    distance = activities - 2 * layer.two_points(layer.laws.kernel, q1, q2, gap)
    if is_level.any():
        distance[is_level] = layer.distance(q1[is_level], gap[is_level])
    if len(rows := np.flatnonzero(~is_level & (distance < LEAST_SHARE * activities))):
        radial, angular = split_distance(layer, q1[rows], q2[rows], step[rows], gap[rows], activities[rows])
        distance[rows] = radial + angular
    return distance


def split_distance(
    layer: Layer, q1: Array, q2: Array, step: Array, gap: Array, activities: Array, share: Any = LEAST_SHARE
) -> tuple[Array, Array]:
    """The distance at c = 1, and what the angle adds to it. `step` is √q1 − √q2.

    The first is a difference of means, unless it is less than this share of them.
    """
    s1, s2 = np.sqrt(q1), np.sqrt(q2)
    angular, is_level = np.zeros_like(gap), np.abs(step) <= 1e-12 * s1
    if is_level.any():
        angular[is_level] = layer.distance(q1[is_level], gap[is_level])
    if len(rows := np.flatnonzero(~is_level & (gap > 0))):
        angular[rows] = (2 * s1 * s2 * gap)[rows] * layer.mean_slope_kernel(q1[rows], q2[rows], gap[rows])
    radial = (
        np.zeros_like(gap) if is_level.all() else activities - 2 * layer.two_points(layer.laws.kernel, q1, q2, 0 * gap)
    )
    lost = np.flatnonzero(is_level | (radial < share * activities))
    # The radius is stepped evenly in its arsinh, which suits a start at 0 and a large ratio alike.
    span = np.arcsinh(step * ((s1 + s2) / (s1 * np.hypot(1, s2) + s2 * np.hypot(1, s1))))

    def rule(order: int, rows: Array) -> Array:
        """The difference is an integral of slopes along the radius; its square is one over a triangle."""
        (outer, outer_weights), (inner, inner_weights) = (
            special.roots_sh_jacobi(order, 2, 2),
            special.roots_sh_legendre(order),
        )
        start, length = np.arcsinh(s2)[lost[rows], None, None], span[lost[rows], None, None]
        a, b = np.broadcast_arrays(
            np.sinh(start + length * outer[:, None]), np.sinh(start + length * outer[:, None] * inner)
        )
        values = layer.two_points(radial_kernel(layer.laws), a**2, b**2, np.zeros(a.shape))
        values = values * (length * np.hypot(1, a) / a) * (length * np.hypot(1, b) / b)
        return 2 * (values @ inner_weights) @ outer_weights

    radial[lost] = _across_jumps(layer.phi, s2[lost], step[lost])
    # A jump adds a term of first order in the step. Beside that the rest is lost before the variances round alike.
    least = 1e-12 * s2[lost] * (radial[lost] > 0)
    if len(lost := lost[np.abs(step[lost]) > least]):
        radial[lost] += until_settled(rule, len(lost), (1, 2, 4, 6, 10, 20, 40))
    return radial, angular


def _across_jumps(phi: Distribution, start: Array, step: Array) -> Array:
    """Each jump squared, times the chance that it lies between start·z and (start + step)·z."""
    nodes, weights = special.roots_sh_legendre(20)
    s, total = start[:, None] + step[:, None] * nodes, np.zeros(len(start))
    for place, size in _jumps(phi):
        total += size**2 * np.abs(place * step) * ((np.exp(-((place / s) ** 2) / 2) / s**2) @ weights)
    return total / math.sqrt(2 * math.pi)


@lru_cache(maxsize=32)
def _jumps(phi: Distribution) -> list[tuple[float, float]]:
    return [(float(d.place), float(d.weight)) for d in phi.diff().deltas if d.place != 0]


def next_excess(layer: Layer, q1: Array, q2: Array, excess: Array, difference: Array) -> Array:
    """χ0(q1) − χ0(q2), which is `difference` unless that has cancelled."""
    rows = np.flatnonzero((excess != 0) & (np.abs(excess) < 1e-2 * q1))
    difference = np.where(excess == 0, 0, difference)
    if len(rows):
        nodes, weights = special.roots_sh_legendre(10)
        difference[rows] = excess[rows] * (layer.activity_rate(q2[rows, None] + excess[rows, None] * nodes) @ weights)
    return difference
