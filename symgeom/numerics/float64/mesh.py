"""Resolve a function under a Gaussian weight into polynomials on panels, for many variances at once."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from symgeom.numerics.blueprint import Integrand, Piece
from symgeom.numerics.float64.ball import BALLS, Ball, times_power_of_two
from symgeom.numerics.float64.floats import EPS, Array, gauss_legendre

ORDER = 20
NODES, WEIGHTS = gauss_legendre(ORDER)
_ROOTS = 2 * NODES - 1
TO_LEGENDRE = np.linalg.inv(legendre.legvander(_ROOTS, ORDER - 1)).T
_TO_SLOPES = 2 * TO_LEGENDRE @ legendre.legval(_ROOTS, legendre.legder(np.eye(ORDER)))

# In standard deviations. The far panels only look for mass where there should be none.
_HALF_GRID = np.array([1, 2, 3, 4.5, 6, 8, 10, 12, 16, 24, 32, 48, 128, 1024, 16384])
_GRID = np.concatenate([-_HALF_GRID[::-1], [0], _HALF_GRID])
LEAST_EXPONENT = -1100
_MAX_PANELS = 40_000
_MAX_ROUNDS = 400


@dataclass
class Panels:
    """values·2^shift[owner] at the nodes of each panel. Edges are in standard deviations."""

    owner: Array
    lo: Array
    hi: Array
    width: Array
    values: Array
    shift: Array
    size: Array  # by owner, like the error: the L1 or L2 norm, without the shift
    error: Array


class Mesher:
    """Resolves one integrand."""

    def __init__(self, integrand: Integrand) -> None:
        self.integrand = integrand
        breaks = [Ball.of(place).flat() for place in integrand.breaks]
        self.breaks = np.array([float(place.mid) for place in breaks])
        self._break_errors = np.array([float(place.rad) for place in breaks])
        self._reach, self._features = 0.0, np.zeros(0)

    def features(self, reach: float) -> Array:
        """Cuts between which no inner argument changes much, so that no narrow feature hides between nodes."""
        if reach > self._reach:
            self._reach = 16.0 ** math.ceil(math.log(max(reach, 1), 16))
            ends = np.clip([-np.inf, *self.breaks, np.inf], -self._reach, self._reach)
            spans = zip(self.integrand.pieces, ends, ends[1:], strict=False)
            self._features = np.concatenate([self.breaks, *(_cuts(*span) for span in spans)])
        return self._features

    def resolve(self, deviations: Array, norm: int) -> Panels:
        """f(s·z)·exp(−z²/(2·norm)) for each s, accurate in the L1 norm (norm 1) or the L2 norm (norm 2)."""
        count = len(deviations)
        features = self.features(48 * deviations.max())
        ends = _GRID[-1] * deviations[:, None]
        edges = np.sort(np.hstack([_GRID * deviations[:, None], np.clip(features, -ends, ends)]), axis=1)
        owner, column = np.nonzero(np.diff(edges, axis=1) > 0)
        lo, hi = edges[owner, column], edges[owner, column + 1]
        kept: list[tuple[Array, ...]] = []
        kept_top, mass, work = np.full(count, -1e300), np.zeros(count), np.zeros(count)
        for round_number in range(_MAX_ROUNDS):
            s = deviations[owner]
            width = (hi - lo) / s
            values, noise, shift, is_rising = self._sample(lo, hi, s, norm)
            top = kept_top.copy()
            np.maximum.at(top, owner, shift)
            share = width * times_power_of_two(1.0, norm * (shift - top[owner]))
            own_mass = np.abs(values) ** norm @ WEIGHTS
            total = (times_power_of_two(mass, norm * (kept_top - top)) + np.bincount(owner, share * own_mass, count))[
                owner
            ]
            tail = np.abs(values @ TO_LEGENDRE[:, -2:]).sum(axis=1)
            work += np.bincount(owner, minlength=count)
            is_done = (share * tail**norm <= 1e-15**norm * total) | (tail <= 4 * noise.max(axis=1) + 30 * EPS)
            is_done |= top[owner] < LEAST_EXPONENT
            # However small it looks, a wide panel on which the integrand climbs outward may hide a distant peak.
            is_done = (is_done & ~(is_rising & (width > 8))) | ~np.isfinite(total)
            is_done |= (hi - lo < 1e-13 * np.abs(lo)) | (work[owner] > _MAX_PANELS) | (round_number == _MAX_ROUNDS - 1)
            previous = kept_top.copy()
            np.maximum.at(kept_top, owner[is_done], shift[is_done])
            added = width * own_mass * times_power_of_two(1.0, norm * np.minimum(shift - kept_top[owner], 0))
            mass = times_power_of_two(mass, norm * (previous - kept_top)) + np.bincount(
                owner[is_done], added[is_done], count
            )
            # Gauss's rule is exact to twice the degree, so a mean suffers far less from the tail than a value does.
            fault = (noise**norm @ WEIGHTS) ** (1 / norm) + tail * np.where((norm == 1) & (tail < 1e-10), 0.1, 0.5)
            kept.append(tuple(part[is_done] for part in (owner, lo, hi, values, shift, fault)))
            if is_done.all():
                break
            owner, lo, hi = owner[~is_done], lo[~is_done], hi[~is_done]
            middle = (lo + hi) / 2
            owner, lo, hi = np.tile(owner, 2), np.concatenate([lo, middle]), np.concatenate([middle, hi])
        return self._gathered([np.concatenate(parts) for parts in zip(*kept, strict=True)], deviations, kept_top, norm)

    def _gathered(self, parts: list[Array], deviations: Array, top: Array, norm: int) -> Panels:
        order = np.lexsort((parts[1], parts[0]))
        owner, lo, hi, values, shift, fault = (part[order] for part in parts)
        s, count = deviations[owner], len(deviations)
        scale = times_power_of_two(1.0, shift - top[owner])
        values, width = values * scale[:, None], (hi - lo) / s
        masses = width * (np.abs(values) ** norm @ WEIGHTS)
        faults = width * np.where(scale == 0, np.where(np.isfinite(fault), 0, np.inf), fault * scale) ** norm
        is_last = np.maximum(-lo, hi) >= _GRID[-1] * s
        is_open = is_last & (masses > 0)
        faults[is_open] = np.inf
        is_climbing = np.bincount(owner, is_open & (width < 1000), count) > 0  # It was followed to the very end.
        if norm == 1:  # A rounded breakpoint moves a sliver from one piece to the next.
            for place, rounding in zip(self.breaks, self._break_errors, strict=True):
                faults += (
                    (np.abs(values[:, 0]) * (lo == place) + np.abs(values[:, -1]) * (hi == place)) * rounding / s / 4
                )
        size, error = (np.bincount(owner, part, count) ** (1 / norm) for part in (masses, faults))
        error = np.where((top < LEAST_EXPONENT) & np.isfinite(fault.max()) & ~is_climbing, 0, error + 4 * EPS * size)
        return Panels(owner, lo / s, hi / s, width, values, np.maximum(top, 3 * LEAST_EXPONENT), size, error)

    def _sample(self, lo: Array, hi: Array, s: Array, norm: int) -> tuple[Array, ...]:
        """Values and their error bounds, each panel scaled by its own power of two; and whether they climb steeply."""
        offsets = (hi - lo)[:, None] * NODES
        u = lo[:, None] + offsets
        mid, rad, shift = np.empty_like(u), np.empty_like(u), np.zeros_like(u)
        piece_of = np.searchsorted(self.breaks, lo, side="right")
        for index in np.unique(piece_of):
            rows = piece_of == index
            ball = Ball.of(self.integrand.pieces[index].value(Ball(u[rows])))
            mid[rows], rad[rows], shift[rows] = ball.mid, ball.rad, 0 if ball.shift is None else ball.shift
        exponent = (u / s[:, None]) ** 2 / (-2 * norm)
        ball = (Ball(mid, rad, shift) * BALLS.exp(Ball(exponent, -EPS * exponent))).normalised()
        top = ball.shift.max(axis=1)
        scale = times_power_of_two(1.0, ball.shift - top[:, None])
        values, noise = ball.mid * scale, ball.rad * scale
        # A node is rounded; under a sharp feature away from 0 that matters, so move each value back along its slope.
        values -= (values @ _TO_SLOPES) * ((u - lo[:, None] - offsets) / (hi - lo)[:, None])
        climbs = np.diff(ball.shift, axis=1) * np.sign(hi)[:, None]
        return values, noise, top, ((climbs > 30) & (climbs < 1e250)).any(axis=1)


def _cuts(piece: Piece, start: float, end: float) -> Array:
    edges = np.unique(np.clip([start, 0, end], start, end))
    found, lo, hi = [edges[:0]], edges[:-1], edges[1:]
    for _ in range(60):
        if not 0 < len(lo) < _MAX_PANELS:
            break
        u = Ball(lo[:, None] + (hi - lo)[:, None] * NODES)
        is_fast = np.zeros(len(lo), bool)
        for inner in piece.inner(u):
            levels = Ball.of(inner).flat().mid
            is_fast |= np.ptp(levels, axis=1) > 3 + np.abs(levels).min(axis=1) / 15
        is_fast &= hi - lo > 1e-13 * np.abs(lo)
        points = np.linspace(lo[is_fast], hi[is_fast], 5)
        found.append(points[1:-1].ravel())
        lo, hi = points[:-1].ravel(), points[1:].ravel()
    return np.concatenate(found)
