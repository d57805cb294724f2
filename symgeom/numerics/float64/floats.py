"""Plain float64 arithmetic, under the names that generated code uses."""

import math
import re
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy import special

from symgeom.numerics.blueprint import ELEMENTARY

Array = NDArray[Any]
Reals = Array | np.float64 | float
EPS = 2.0**-53
FLOOR = 1e-305  # An error this small is underflow; and a divisor is kept from 0 by it.
# How many nodes Owen's T needs up to a given h·a, or a. Past the last value, its integrand has died away.
_OWEN_NODES = ((1e-8, 1), (2.25, 11), (3.5, 12), (4.25, 13), (5.0, 14), (6.5, 16), (8.6, 20))
_TWO_SCALES = 0.9  # Past this ρ, an orthant's integrand has them, unless it lies far out.
_OWEN_CHUNK = 4096  # Times the nodes, that stays in the cache; and NumPy would copy shorter rows to a buffer.


@cache
def gauss_legendre(order: int) -> tuple[Array, Array]:
    """On [0, 1]. One Newton step and the textbook weights: the library's are a few roundings off."""
    top, rough = legendre.Legendre.basis(order), legendre.leggauss(order)[0]
    roots = rough - top(rough) / top.deriv()(rough)
    masses = 1 / ((1 - roots**2) * top.deriv()(roots) ** 2)
    return (roots + 1) / 2, masses / masses.sum()


def composite_rule(order: int, edges: Array) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights on the panels between these edges."""
    nodes, weights = gauss_legendre(order)
    return (edges[:-1, None] + np.diff(edges)[:, None] * nodes).ravel(), np.outer(np.diff(edges), weights).ravel()


def _owens_t(far: Array, near: Array) -> Array:
    """T(far, near/far) for 0 ≤ near ≤ far, as a sum of positive terms. SciPy's can be 400 roundings off."""
    near = np.minimum(near, _OWEN_NODES[-1][0])
    slope = near / np.maximum(far, FLOOR)
    most = np.fmax.reduce(np.maximum(near, slope), axis=None)
    squares, weights = _owen_rule(next((count for reach, count in _OWEN_NODES if not most > reach), 1))
    rates, bends, total = near * near * -0.5, slope * slope, np.empty(slope.size)
    space = np.empty((2, len(weights), min(slope.size, _OWEN_CHUNK)))
    for start in range(0, slope.size, _OWEN_CHUNK):
        rows = slice(start, start + _OWEN_CHUNK)
        terms, below = space[..., : len(total[rows])]
        np.exp(np.multiply(squares, rates[rows], out=terms), out=terms)
        terms /= np.add(1 / squares, bends[rows], out=below)
        total[rows] = weights @ terms
    return total * slope * np.exp(far * far * -0.5)


@cache
def _owen_rule(count: int) -> tuple[Array, Array]:
    """Half of a Gauss rule, since the integrand is even: the squares of its nodes, and its weights over those."""
    nodes, weights = (part[count:] for part in gauss_legendre(2 * count))
    squares = (2 * nodes - 1) ** 2
    return squares[:, None], weights / (math.pi * squares)


def _wedge(height: Array, start: Array, tail: Array, bounded: bool) -> tuple[Array, Reals]:
    """P(X > height, Y > X·start/height) for independent X and Y, given P(X > height); and its error, if `bounded`."""
    length = np.abs(start)
    far, steep = np.maximum(height, length), np.flatnonzero(length > height)
    owen = _owens_t(far, np.minimum(height, length))
    value = 0.5 * tail - np.copysign(owen, start)
    level, own = start[steep], tail[steep]
    beyond = special.ndtr(-np.abs(level))
    value[steep] = own * (level < 0) + np.copysign(owen[steep] - beyond * (0.5 - own), level)
    if not bounded:
        return value, 0.0
    own = tail * (8 + 2 * np.minimum(height, 40) ** 2)
    own[steep] *= level < 0
    owen[steep] += beyond / 2
    return value, EPS * (own + owen * (12 + 2 * np.minimum(far, 40) ** 2))


def _flat(value: Reals, shape: tuple[int, ...]) -> Array:
    return np.ravel(value if np.shape(value) == shape else np.broadcast_to(value, shape))


def orthant_probability(
    h: Reals, k: Reals, below: Reals, above: Reals, *tails: Reals, bounded: bool = False
) -> tuple[Array, Reals]:
    """P(X < h, Y < k) by Owen's formula, given 1 − ρ and 1 + ρ, and perhaps Φ(−|h|) and Φ(−|k|); and its rounding
    error, if `bounded`."""
    spread, turn = np.sqrt(below * above), np.copysign(1.0, below - above)
    gap, value = turn * np.minimum(below, above), np.asarray((h >= 0) & (k >= 0), float)
    error: Reals = 0.0
    for index, (own, other) in enumerate(((h, k), (k, h))):
        offset = gap * own - (other + turn * own)  # ρh − k, without the cancellation that it has near ρ = ±1
        height, start = np.abs(own), offset / np.maximum(spread, FLOOR)
        tail, shape = tails[index] if tails else special.ndtr(-height), start.shape
        mass, fault = _wedge(_flat(height, shape), _flat(start, shape), _flat(tail, shape), bounded)
        value = value + (2.0 * (own < 0) - 1) * mass.reshape(shape)
        error = error + np.reshape(fault, shape) if bounded else 0.0
    if np.any(is_centred := (h == 0) & (k == 0)):
        value = np.where(is_centred, np.arctan2(spread, (below - above) / 2) / (2 * math.pi), value)
        error = np.where(is_centred, 0, error)
    return value, error + 4 * EPS * np.abs(value) if bounded else 0.0


def orthant_tail(h: Array, k: Array, rho: Array) -> Array:
    """The same probability and its error for h ≤ 0 and h ≤ k, where it is too small for Owen's T: the integral over
    X < h of a positive function, which falls from there at a known rate. Where it does not, the error is infinite."""
    is_flipped = (k > rho * h) & (rho > 0)  # Then Y < k is the rule, so its exceptions are integrated.
    k, rho = np.where(is_flipped, -k, k), np.where(is_flipped, -rho, rho)
    spread = np.sqrt((1 - rho) * (1 + rho))
    given = (k - rho * h) / spread
    length = 1 / (1 / spread - h + rho * given / spread)
    rows, total = (given <= 0) & ((rho < _TWO_SCALES) | (h * spread < -2)), np.full(len(h), np.inf)
    nodes, weights = composite_rule(20, np.array([0, 5, 18, 64]))
    steps = length[rows, None] * nodes
    values = special.ndtr(given[rows, None] + (rho / spread)[rows, None] * steps)
    total[rows] = values * np.exp(-((h[rows, None] - steps) ** 2) / 2) @ weights * length[rows] / math.sqrt(2 * math.pi)
    whole = special.ndtr(h) * is_flipped
    roundings = total * (100 + 2 * h * h + 3 * np.abs(given) * (np.abs(k) + np.abs(h)) / spread)
    return np.array([np.abs(whole - total), EPS * (roundings + whole * (8 + 2 * h * h)) + FLOOR])


def _sech(z: Reals) -> Array:
    decay = np.exp(-np.abs(z))
    return 2 * decay / (1 + decay * decay)


FLOATS = SimpleNamespace(
    # Exported code also runs beside old frameworks, whose NumPy knows asin only as arcsin.
    **{name: getattr(np, re.sub("^a(?=sin|cos|tan)", "arc", name)) for name in ELEMENTARY},
    erf=special.erf,
    Phi=special.ndtr,
    Phi2=lambda h, k, rho, *tails: orthant_probability(h, k, 1 - rho, 1 + rho, *tails)[0],
    sigmoid=special.expit,
    softplus=lambda z: np.logaddexp(0, z),
    sech=_sech,
    near_zero=lambda x, direct, coefficients: direct,
)
