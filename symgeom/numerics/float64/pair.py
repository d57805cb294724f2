"""E[f(u)·g(v)] from two profiles, for a correlation cos θ with θ in [0, π/2].

On profiles the Gaussian acts as Mehler's kernel, an operator of norm 1. So the L2 errors of the profiles bound the
error of the mean relative to √(E f²·E g²), which is the accuracy that the kernels promise.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from symgeom.numerics.float64.ball import TINY, times_power_of_two
from symgeom.numerics.float64.floats import EPS, FLOOR, Array
from symgeom.numerics.float64.mesh import NODES, TO_LEGENDRE, WEIGHTS
from symgeom.numerics.float64.profile import SLIVER, Profile, convolved

_MAX_CELLS = 150_000  # which take some 25 MB for each array
_MAX_BLURRED = 500_000  # panels, which take 80 MB
_PANELS_TOGETHER = 1024
_HOPELESS = 1e-9  # Profiles this far off are not worth correlating.
_HARMLESS = 1e-14  # Along the diagonal, rounding z under a narrow feature may cost more than this.
_DEAD = 40  # Past exp(−this), the kernel adds nothing to a float.
_NO_BLUR = 1e-18  # A narrower kernel moves no node.


class Angle:
    def __init__(self, theta: float) -> None:
        self.theta = max(theta, 1e5 * FLOOR)
        self.is_zero = theta == 0
        self.cos, self.sin = math.cos(self.theta), math.sin(self.theta)
        # Given z1, Mehler's kernel is a Gaussian in z2 with mean gain·z1, deviation blur, and this total weight.
        self.blur = self.sin * math.sqrt(2 / (1 + self.cos**2))
        self.gain = 1 - (2 * math.sin(self.theta / 2) ** 2) ** 2 / (1 + self.cos**2)
        self.cell = 2.0 ** math.floor(math.log2(2.4 * self.blur))

    def weight(self, z: Array | float) -> Array:
        return np.exp(-((self.blur * z) ** 2) / 8) / math.sqrt(math.pi * (1 + self.cos**2))


def milliseconds(theta: float, profiles: int, pairs: int, edges: int = 30) -> tuple[float, float]:
    """The rough cost of the rule on cells and of the rule along the diagonal."""
    cells = profiles * 24 / Angle(theta).cell
    on_cells = 0.2 + 0.15 * profiles + 0.0007 * cells if cells < _MAX_CELLS else math.inf
    return on_cells, profiles * (0.3 + edges / 340) + pairs * edges / 500


def correlate(fs: list[Profile], gs: list[Profile], theta: float, outer: bool) -> Array:
    """Value, error and scale, for every f with every g if `outer`, else for each f with its own g."""
    angle = Angle(theta)
    left, right = np.indices((len(fs), len(gs))) if outer else [np.arange(len(fs))] * 2
    f_norm, f_error, f_shift, f_blur = np.array([(f.norm, f.error, f.shift, f.blur) for f in fs]).T[:, left]
    g_norm, g_error, g_shift, g_blur = np.array([(g.norm, g.error, g.shift, g.blur) for g in gs]).T[:, right]
    scale, rounding = f_norm * g_norm, np.sqrt(f_blur * g_blur)
    error = f_norm * g_error + g_norm * f_error + 8 * EPS * scale
    # What a sliver has lost has no mean, so only a kernel about as narrow feels it.
    f_lost, g_lost = (np.array([p.flattened for p in side])[rows] for side, rows in ((fs, left), (gs, right)))
    error = error + 2 * f_lost * g_lost * min(1, SLIVER / angle.blur) ** 2
    on_cells, on_diagonal = milliseconds(theta, len(fs) + len(gs), left.size, len(gs[0].edges))
    if not np.any(error <= _HOPELESS * scale):
        value = np.full(left.shape, np.nan)
    elif on_cells < (on_diagonal if rounding.max() < _HARMLESS else math.inf):
        value = _on_cells(fs, gs, angle, outer)
    else:
        groups = [(fs, gs)] if outer else [([f], [g]) for f, g in zip(fs, gs, strict=True)]
        value = np.reshape([_along_diagonal(*group, angle) for group in groups], left.shape)
        error = error + scale * rounding
    result = times_power_of_two(np.array([value, error, scale]), f_shift + g_shift)
    if fs[0].deltas or gs[0].deltas:  # The norm is infinite, so each delta adds the size of its own terms to the scale.
        spikes = _spikes(fs, gs, left.ravel(), right.ravel(), angle).reshape(result.shape)
        result += spikes
        result[1] = np.where(np.isinf(spikes[0]), -TINY, result[1])  # Deltas that meet are infinite exactly.
    result[1] += TINY
    return result


def _on_cells(fs: list[Profile], gs: list[Profile], angle: Angle, outer: bool) -> Array:
    """The kernel is envelope(z1)·envelope(z2)·exp(−κ(z1 − z2)²), so on equal cells it is a banded convolution."""
    h = angle.cell
    parts = {id(p): p.cells(h) for p in (*fs, *gs)}
    first = min(start for start, _ in parts.values())
    count = max(start + len(weights) for start, weights in parts.values()) - first
    envelope = np.exp(-((math.tan(angle.theta / 2) * h * (first + np.arange(count)[:, None] + NODES)) ** 2) / 4)
    kappa = angle.cos * (h / angle.sin) ** 2 / 2
    band = min(count - 1, math.ceil(math.sqrt(_DEAD / max(kappa, EPS))))

    def stacked(side: list[Profile]) -> Array:
        """With empty cells after each, which keep it from the next."""
        stack = np.zeros((len(side), count + band, len(NODES)))
        for row, (start, weights) in zip(stack, (parts[id(profile)] for profile in side), strict=True):
            cells = slice(start - first, start - first + len(weights))
            np.multiply(weights, envelope[cells], out=row[cells])
        return stack.reshape(len(side), -1)

    a, b = stacked(fs), convolved(stacked(gs), kappa, band).reshape(len(gs), -1)
    return (a @ b.T if outer else (a * b).sum(axis=1)) / (2 * math.pi * angle.sin)


def _along_diagonal(fs: list[Profile], gs: list[Profile], angle: Angle) -> Array:
    """For a narrow kernel: integrate each f against each blurred g, between the edges of them all."""
    cuts, blurred = [], []
    for edges, function in (_blurred(g, angle) for g in gs):
        cuts.append(edges)
        blurred.append(function)
        if sum(map(len, cuts)) > _MAX_BLURRED:
            return np.full((len(fs), len(gs)), np.nan)
    own, total = np.concatenate([f.edges for f in fs]), np.zeros((len(fs), len(gs)))
    edges = np.union1d(own, np.clip(np.concatenate(cuts) / angle.gain, own.min(), own.max()))
    for part in (edges[start : start + _PANELS_TOGETHER + 1] for start in range(0, len(edges) - 1, _PANELS_TOGETHER)):
        length = np.diff(part)[:, None]
        z = part[:-1, None] + length * NODES
        outer = np.array([f(z) for f in fs]) * (angle.weight(z) * length * WEIGHTS)
        total += np.tensordot(outer, [g(angle.gain * z) for g in blurred], ((1, 2), (1, 2)))
    return total


def _blurred(g: Profile, angle: Angle) -> tuple[Array, Callable[[Array], Array]]:
    """Its edges, and its values on rows that each lie between two of them."""
    if angle.blur <= _NO_BLUR:
        return g.edges, g
    edges, values = g.blurred(angle.blur, angle.cell)
    series, width = (values @ TO_LEGENDRE).T, np.diff(edges)

    def interpolated(z: Array) -> Array:
        panel = np.searchsorted(edges, z[:, len(NODES) // 2]).clip(1, len(width)) - 1
        unit = 2 * (np.ascontiguousarray(z.T) - edges[panel]) / width[panel] - 1
        is_inside = np.abs(unit[len(NODES) // 2]) <= 1
        return legendre.legval(unit.clip(-1, 1), series[:, panel] * is_inside, tensor=False).T

    return edges, interpolated


def _spikes(fs: list[Profile], gs: list[Profile], left: Array, right: Array, angle: Angle) -> Array:
    """Value, error and scale of the terms with a delta, for each pair of these indices."""
    # Each has the axes: delta; its z, order and weight; pair.
    a, b = (
        np.reshape([profile.deltas for profile in side], (len(side), len(side[0].deltas), 3))[rows].transpose(1, 2, 0)
        for side, rows in ((fs, left), (gs, right))
    )
    result = sum((_two_spikes(one, other, angle) for one in a for other in b), np.zeros((3, len(left))))
    for deltas, others, owners in ((a, gs, right), (b, fs, left)):
        for index, other in enumerate(others if len(deltas) else ()):
            z, order, weight = deltas[..., owners == index].swapaxes(0, 1)
            result[:, owners == index] += _one_spike(z, order, weight, other, angle).sum(axis=1)
    return result


def _one_spike(z: Array, order: Array, weight: Array, other: Profile, angle: Angle) -> Array:
    row, nodes, masses = other.window(angle.gain * z.ravel(), angle.blur)
    residual = z.flat[row][:, None] * angle.sin / (1 + angle.cos**2) - angle.cos * angle.blur / angle.sin * nodes
    panels = (masses * special.eval_hermitenorm(order.flat[row][:, None].astype(int), residual)).sum(axis=1)
    size = weight * angle.weight(z) * np.exp(-z * z / 4)
    factor = size / angle.sin**order
    value = factor * np.bincount(row, panels, z.size).reshape(z.shape)
    error = abs(factor) * (other.error + 4 * EPS * other.peak) * (2 + abs(z) * angle.sin) ** order
    error = np.where(angle.is_zero & (order > 0), np.inf, error)  # On a jump it has no limit.
    # The scale leaves out the powers of the angle, which cancel where the other function is smooth.
    scale = abs(value) + abs(size) * other.peak
    return times_power_of_two(np.array([value, error + EPS * z * z * abs(value), scale]), other.shift)


def _two_spikes(a: Array, b: Array, angle: Angle) -> Array:
    """A derivative of the density at one point."""
    (z1, _, w1), (z2, _, w2), m, n = a, b, int(a[1, 0]), int(b[1, 0])
    if angle.is_zero:
        value = np.where(z1 == z2, np.copysign(np.inf, w1 * w2) if m == n == 0 else np.nan, 0)
        return np.array([value, np.zeros_like(value), abs(value)])
    sin, cos, gap = np.float64(angle.sin), angle.cos, 2 * math.sin(angle.theta / 2) ** 2
    exponent = ((z1 - z2) / sin) ** 2 / 2 + z1 * z2 / (1 + cos)
    density = w1 * w2 * np.exp(-exponent) / (2 * math.pi * sin)
    r1, r2 = (z1 - z2 + gap * z2) / sin, (z2 - z1 + gap * z1) / sin

    @cache
    def hermite(i: int, k: int, sign: int) -> Array | float:
        """With sign 1, the sum of the sizes of the terms."""
        if min(i, k) < 0 or i == k == 0:
            return float(i == k == 0)
        lead, (i1, k1) = (r1, (i - 1, k)) if i else (r2, (i, k - 1))
        own, cross = (
            (i1 * hermite(i1 - 1, k1, sign), k1 * hermite(i1, k1 - 1, sign))
            if i
            else (k1 * hermite(0, k1 - 1, sign), 0)
        )
        return (abs(lead) if sign > 0 else lead) * hermite(i1, k1, sign) + sign * own + cos * cross

    roundings = 8 + 2 * abs(exponent) + abs(z1 - z2) * (abs(z1) + abs(z2)) / sin**2
    value, size = (density / sin ** (m + n) * hermite(m, n, sign) for sign in (-1, 1))
    return np.where(density == 0, 0, [value, abs(size) * EPS * roundings, abs(size)])
