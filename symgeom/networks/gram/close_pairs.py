"""Pairs of inputs that are nearly parallel or opposite, carried by quantities that keep their digits.

A chaotic network magnifies the rounding of their correlation until nothing else is left, and across a kink K̇ moves with
its square root.
"""

from dataclasses import dataclass

import numpy as np

from symgeom.errors import AccuracyError
from symgeom.networks.depth.distances import LEAST_SHARE, next_excess, split_distance
from symgeom.networks.layer import Layer
from symgeom.numerics.float64.floats import EPS, Array

# Below this, the rounding of c is more than 1e-13 of 1 − |c|.
CLOSE = 1e-3
_HARMFUL_GROWTH = 1e5


@dataclass(frozen=True)
class Offsets:
    """c = sign·(1 − gap), and excess = q1 − q2."""

    sign: Array
    gap: Array
    excess: Array


def first_offsets(x: Array, y: Array, sign: Array, weight: float, bias: float) -> Offsets:
    """For rows of data, whose covariance is weight·x·y + bias."""
    x, y = (np.c_[rows, np.full(len(rows), np.sqrt(bias / weight) if weight else 0)] for rows in (x, y))
    x, y = (x, y) if weight else np.ones((2, len(x), 1))
    squares, other_squares = _dots(x, x), _dots(y, y)
    ratio = np.sqrt(other_squares) / np.sqrt(squares)
    # Rows of like length subtract exactly. Others are parallel if a multiple of one rounds to the other.
    factor = np.where(np.abs(ratio - 1) < 0.01, 1, ratio)[:, None]
    across = y - sign[:, None] * factor * x
    rounding = 4 * EPS * np.abs(np.where(factor == 1, across, y))
    for _ in range(2):
        across = across - x * (_dots(across, x) / squares)[:, None]
    across[np.all(np.abs(across) <= rounding, axis=1)] = 0
    across /= np.sqrt(other_squares)[:, None]
    sine_squared = _dots(across, across)
    return Offsets(sign, sine_squared / (1 + np.sqrt(1 - sine_squared)), weight * _dots(x - y, x + y))


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


def next_offsets(
    layer: Layer, old: Offsets, q: Array, activities: Array, kernel: Array, weight: float, bias: float, growth: float
) -> Offsets:
    """One layer on. `q` and `activities` have a row for each of the two inputs, and `kernel` is their K. The layers
    after this one may magnify the gap by `growth`."""
    roots = np.sqrt(activities)
    change = next_excess(layer, q[0], q[1], old.excess, activities[0] - activities[1])
    step = np.where(change == 0, 0, change / (roots[0] + roots[1]))
    sign = np.where(weight * kernel + bias < 0, -1, 1)
    # First the outputs of φ: by how much ±K falls short of √(A1·A2).
    shortfall = np.maximum(roots[0] * roots[1] - sign * kernel, 0)
    is_mirrored = (old.sign < 0) & (layer.phi.parity != 0)
    is_followed = (np.where(is_mirrored, layer.phi.parity, 1) == sign) & (shortfall < CLOSE * roots[0] * roots[1])
    shortfall[is_followed] = 0
    is_apart = ((old.gap > 0) | (old.excess != 0) | (old.sign < 0) & ~is_mirrored) & q.any(axis=0)
    if len(rows := np.flatnonzero(is_followed & is_apart)):
        gap, total = np.where((old.sign > 0) | is_mirrored, old.gap, 2 - old.gap)[rows], activities.sum(axis=0)[rows]
        q1, q2 = q[:, rows]
        stride = old.excess[rows] / (np.sqrt(q1) + np.sqrt(q2))
        # With a kink away from 0 the integral along a long stride is dear, so a difference must do for longer.
        share = np.where((stride**2 > 1e-3 * q1) & any(layer.phi.breaks), 1e-5, LEAST_SHARE)
        radial, angular = split_distance(layer, q1, q2, stride, gap, total, share)
        # A homogeneous φ keeps parallel inputs parallel, and then only rounding errors are left over.
        leftover, rounding = radial - step[rows] ** 2, np.where(radial < share * total, 1e-12 * radial, 4e-15 * total)
        shortfall[rows] = (angular + np.where(leftover > rounding, leftover, 0)) / 2
    # Then the bias, which is one more coordinate that both share.
    scale, product = np.sqrt(weight * activities + bias).prod(axis=0), weight * roots[0] * roots[1]
    apart = np.where(sign > 0, step, roots[0] + roots[1])
    turn = bias / scale * (weight * apart**2 / (scale + product + sign * bias))
    gap = weight * shortfall / scale + turn
    if growth > _HARMFUL_GROWTH and np.any(~is_followed & (gap * _HARMFUL_GROWTH < product / scale)):
        raise AccuracyError(
            "the network is chaotic, and would magnify the rounding errors of two rows that it makes nearly parallel "
            "or opposite; is the activation nearly odd, or odd but not plainly so?"
        )
    return Offsets(sign, gap, weight * change)
