"""Resolve a function under a Gaussian weight into polynomials on panels, for many variances at once."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from symgeom.numerics.blueprint import Integrand, Piece
from symgeom.numerics.float64.ball import BALLS, NO_SIZE, Ball, times_power_of_two
from symgeom.numerics.float64.floats import EPS, Array, gauss_legendre

ORDER = 20
NODES, WEIGHTS = gauss_legendre(ORDER)
_ROOTS = 2 * NODES - 1
TO_LEGENDRE = np.linalg.inv(legendre.legvander(_ROOTS, ORDER - 1)).T
TO_POWERS = np.array(
    [[(-1) ** (n + k) * math.comb(n, k) * math.comb(n + k, k) for k in range(ORDER)] for n in range(ORDER)], float
)
_TO_SLOPES = 2 * TO_LEGENDRE @ legendre.legval(_ROOTS, legendre.legder(np.eye(ORDER)))

# In standard deviations. The far panels only look for mass where there should be none.
_HALF_GRID = np.array([1, 2, 3, 4.5, 6, 8, 10, 12, 16, 24, 32, 48, 128, 1024, 16384])
_GRID = np.concatenate([-_HALF_GRID[::-1], [0], _HALF_GRID])
_BULK = _GRID[np.abs(_GRID) <= 16]
_STEP = 1.5  # from edge to edge, where the panels serve Gaussians of many widths
FEATURES_REACH = 48  # Further out, the weight is below the least float.
LEAST_EXPONENT = -1100  # of 2, below which a value underflows
MAX_PANELS = 40_000  # for one variance: a tenth of a second
_MAX_ROUNDS = 400  # of halving, which a singular end may need
# The search for features cuts a panel in four. By eight decades at a time, this many rounds span all floats.
_MAX_QUARTERINGS = 100
_SHARES_OF_CUTS = np.array([[0, 2**-27, 0.5, 1 - 2**-27, 1], [0, 0.25, 0.5, 0.75, 1]]).T  # toward the ends, or even
_FOLLOWED = 3  # the change in an inner argument that the nodes of a panel can follow
_STEEP = 30  # bits gained from one node to the next
_SATURATED = -(2.0**980)  # An exponent below this comes from a saturated argument, and its changes mean nothing.
_CONVERGED = 1e-10  # A tail this small shows that the series falls quickly.
_TARGET = 1e-15  # the share of the whole that one panel may get wrong
_NARROWEST = 1e-13  # for its place: the nodes of a narrower panel would run together


@dataclass
class Panels:
    """values·2^shift[owner] at the nodes of each panel, which may be off by `fault`. Edges are in deviations."""

    owner: Array
    lo: Array
    hi: Array
    width: Array
    values: Array
    fault: Array
    shift: Array
    size: Array  # by owner, like the error: the L1 or L2 norm, without the shift
    error: Array


class Mesher:
    """Resolves one integrand. Each variance owns some panels."""

    def __init__(self, integrand: Integrand, of_owners: Callable[[Array], Integrand] | None = None) -> None:
        """If each owner has parameters of its own, `of_owners` gives the integrand with those as a column."""
        self.integrand, self._of_owners = integrand, of_owners
        self._breaks = [Ball.of(place).flat() for place in integrand.breaks]
        self.breaks = np.array(np.broadcast_arrays(*(place.mid for place in self._breaks)), float)
        self._features: dict[float, Array] = {}

    def features(self, reach: float) -> Array:
        """Cuts between which no inner argument changes much, so that no narrow feature hides between nodes."""
        reach = 16.0 ** math.ceil(math.log(max(reach, 1), 16))
        if reach not in self._features:
            self._features[reach] = self._cuts(np.array([reach]))[0]
        return self._features[reach]

    def resolve(self, deviations: Array, norm: int, narrowest: float = 1, most_panels: int = MAX_PANELS) -> Panels:
        """f(s·z)·exp(−z²/(2·norm)) for each s, accurate in the L1 norm (norm 1) or the L2 norm (norm 2).

        The panels also suit a Gaussian of `narrowest` times that deviation.
        """
        count, reach = len(deviations), FEATURES_REACH * deviations
        features = self._cuts(reach) if self._of_owners else self.features(reach.max())
        between = _BULK[-1] * narrowest * _STEP ** np.arange(1, -math.log(_BULK[-1] * narrowest, _STEP))
        ends, grid = _GRID[-1] * deviations[:, None], np.concatenate([_GRID, narrowest * _BULK, between, -between])
        edges = np.sort(np.hstack([grid * deviations[:, None], np.minimum(np.maximum(features, -ends), ends)]), axis=1)
        owner, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
        lo, hi = edges[owner, column], edges[owner, column + 1]
        kept: list[tuple[Array, ...]] = []
        kept_top, mass, work = np.full(count, NO_SIZE), np.zeros(count), np.zeros(count)
        for round_number in range(_MAX_ROUNDS):
            s = deviations[owner]
            width = (hi - lo) / s
            values, noise, shift, is_rising = self._sample(owner, lo, hi, s, norm)
            top = kept_top.copy()
            np.maximum.at(top, owner, shift)
            share = width * times_power_of_two(1.0, norm * (shift - top[owner]))
            own_mass = np.abs(values) ** norm @ WEIGHTS
            total = times_power_of_two(mass, norm * (kept_top - top)) + np.bincount(owner, share * own_mass, count)
            tail = tails_of(values)
            work += np.bincount(owner, minlength=count)
            is_done = (share * tail**norm <= _TARGET**norm * total[owner]) | (tail <= 4 * noise.max(axis=1) + 30 * EPS)
            if norm == 2:  # These panels are kept in powers, which cancel on a steep one.
                lost = EPS * np.abs(values @ TO_LEGENDRE @ TO_POWERS).sum(axis=1)
                is_done &= (share * lost**2 <= (4 * _TARGET) ** 2 * total[owner]) | (lost <= noise.max(axis=1))
            is_done |= top[owner] < LEAST_EXPONENT
            # However small it looks, a wide panel on which the integrand climbs outward may hide a distant peak.
            is_done = (is_done & ~(is_rising & (width > 8))) | ~np.isfinite(total)[owner]
            is_done |= (hi - lo < _NARROWEST * np.abs(lo)) | (work[owner] > most_panels)
            is_done |= round_number == _MAX_ROUNDS - 1
            previous = kept_top.copy()
            np.maximum.at(kept_top, owner[is_done], shift[is_done])
            fault = (noise**norm @ WEIGHTS) ** (1 / norm) + (misintegrated(tail, 1) if norm == 1 else tail / 2)
            kept.append(tuple(part[is_done] for part in (owner, lo, hi, values, shift, fault)))
            if is_done.all():
                break
            added = width * own_mass * times_power_of_two(1.0, norm * np.minimum(shift - kept_top[owner], 0))
            mass = times_power_of_two(mass, norm * (previous - kept_top))
            mass += np.bincount(owner[is_done], added[is_done], count)
            owner, lo, hi = owner[~is_done], lo[~is_done], hi[~is_done]
            middle = (lo + hi) / 2
            owner, lo, hi = (np.concatenate(pair) for pair in ((owner, owner), (lo, middle), (middle, hi)))
        return self._gathered([np.concatenate(parts) for parts in zip(*kept, strict=True)], deviations, kept_top, norm)

    def _gathered(self, parts: list[Array], deviations: Array, top: Array, norm: int) -> Panels:
        order = np.lexsort((parts[1], parts[0]))
        owner, lo, hi, values, shift, fault = (part[order] for part in parts)
        s, count = deviations[owner], len(deviations)
        scale = times_power_of_two(1.0, shift - top[owner])
        values, width = values * scale[:, None], (hi - lo) / s
        masses = width * (np.abs(values) ** norm @ WEIGHTS)
        faults = np.where(scale == 0, np.where(np.isfinite(fault), 0, np.inf), fault * scale)
        is_open = (np.maximum(-lo, hi) >= _GRID[-1] * s) & (masses > 0)
        faults[is_open] = np.inf
        is_climbing = np.bincount(owner, is_open & (width < 1000), count) > 0  # It was followed to the very end.
        # A rounded breakpoint moves a sliver from one piece to the next.
        for place in self._breaks if norm == 1 else ():
            at, rounding = _owned(place.mid, owner), _owned(place.rad, owner)
            sliver = np.abs(values[:, 0]) * (lo == at) + np.abs(values[:, -1]) * (hi == at)
            faults += sliver * rounding / (hi - lo) / 4
        size, error = (np.bincount(owner, part, count) ** (1 / norm) for part in (masses, width * faults**norm))
        error = np.where((top < LEAST_EXPONENT) & np.isfinite(fault.max()) & ~is_climbing, 0, error + 4 * EPS * size)
        if self._of_owners:  # A table's nodes may stray from the case in which the breaks are so ordered.
            error = np.where((np.diff(self.breaks, axis=0, prepend=-np.inf) >= 0).all(axis=0), error, np.inf)
        return Panels(owner, lo / s, hi / s, width, values, faults, np.maximum(top, 3 * LEAST_EXPONENT), size, error)

    def _sample(self, owner: Array, lo: Array, hi: Array, s: Array, norm: int) -> tuple[Array, ...]:
        """Values and their error bounds, each panel scaled by its own power of two; and whether they climb steeply."""
        offsets = (hi - lo)[:, None] * NODES
        u = lo[:, None] + offsets
        mid, rad, shift = np.empty_like(u), np.empty_like(u), np.zeros_like(u)
        piece_of = sum((lo >= _owned(place.mid, owner) for place in self._breaks), np.zeros(len(lo), int))
        for index in np.flatnonzero(np.bincount(piece_of)).tolist():
            rows = piece_of == index if self._breaks else slice(None)
            ball = Ball.of(self._integrand(owner[rows]).pieces[index].value(Ball(u[rows])))
            mid[rows], rad[rows], shift[rows] = ball.mid, ball.rad, 0 if ball.shift is None else ball.shift
        exponent = (u / s[:, None]) ** 2 / (-2 * norm)
        weighted = (Ball(mid, rad, shift) * BALLS.exp(Ball(exponent, -EPS * exponent))).normalised()
        top = weighted.shift.max(axis=1)
        scale = times_power_of_two(1.0, weighted.shift - top[:, None])
        values, noise = weighted.mid * scale, weighted.rad * scale
        # A node is rounded; under a sharp feature away from 0 that matters, so move each value back along its slope.
        values -= (values @ _TO_SLOPES) * ((u - lo[:, None] - offsets) / (hi - lo)[:, None])
        climbs = (weighted.shift[:, 1:] - weighted.shift[:, :-1]) * np.sign(hi)[:, None]
        return values, noise, top, ((climbs > _STEEP) & (climbs < -NO_SIZE / 2)).any(axis=1) & (top > _SATURATED)

    def _integrand(self, owner: Array) -> Integrand:
        return self._of_owners(owner) if self._of_owners else self.integrand

    def _cuts(self, reach: Array) -> Array:
        """The breaks and features of each owner within its reach, in rows that are filled up with zeros."""
        owners = np.arange(len(reach))
        breaks = [np.broadcast_to(place.mid, reach.shape) for place in self._breaks]
        ends = [-reach, *(np.clip(place, -reach, reach) for place in breaks), reach]
        found = [(owners, 0 * reach), *((owners, place) for place in breaks)]
        for index, (start, end) in enumerate(itertools.pairwise(ends)):
            zero = np.minimum(np.maximum(start, 0), end)
            owner, lo, hi = (np.concatenate(pair) for pair in ((owners, owners), (start, zero), (zero, end)))
            for _ in range(_MAX_QUARTERINGS):
                if not 0 < len(lo) < MAX_PANELS * min(len(reach), 4):
                    break
                is_fast, is_hidden = np.zeros((2, len(lo)), bool)
                u = Ball(np.column_stack([lo, lo[:, None] + (hi - lo)[:, None] * NODES, hi]))
                for levels in inner_levels(self._integrand(owner).pieces[index], u):
                    is_fast |= excess_change(levels[:, 1:-1], axis=1) > 0
                    # Saturated at every node, but far less so at an end.
                    sizes = np.abs(levels)
                    is_hidden |= np.fmin(sizes[:, 0], sizes[:, -1]) < sizes[:, 1:-1].min(axis=1) / 2 - _FOLLOWED
                rows = (is_fast | is_hidden) & (hi - lo > _NARROWEST * np.abs(lo))
                shares = _SHARES_OF_CUTS[:, is_fast[rows].astype(int)]
                points = lo[rows] * (1 - shares) + hi[rows] * shares
                owner, lo, hi = np.concatenate([owner[rows]] * 4), points[:-1].ravel(), points[1:].ravel()
                found.append((owner[points.shape[1] :], points[1:-1].ravel()))
        owner, places = (np.concatenate(parts) for parts in zip(*found, strict=True))
        counts = np.bincount(owner)
        cuts = np.zeros((len(reach), counts.max()))
        cuts[np.arange(counts.max()) < counts[:, None]] = places[np.argsort(owner, kind="stable")]
        return cuts


def _owned(value: Array, owner: Array) -> Array:
    return value[owner] if np.ndim(value) else value


def inner_levels(piece: Piece, u: Ball) -> list[Array]:
    return [np.broadcast_to(Ball.of(inner).flat().mid, np.shape(u.mid)) for inner in piece.inner(u)]


def excess_change(levels: Array, axis: int) -> Array:
    """By how much an inner argument changes more than nodes can follow.

    Far from 0 it may change more, since its function has saturated; but not in a dip, which may reach 0 unseen.
    """
    sizes = np.abs(levels)
    least = sizes.min(axis)
    is_dip = least < np.minimum(sizes.take(0, axis), sizes.take(-1, axis))
    return levels.max(axis) - levels.min(axis) - _FOLLOWED - np.where(is_dip, 0, least / 15)


def tails_of(values: Array) -> Array:
    """The size of the last two Legendre coefficients on each panel."""
    last = np.abs(values @ TO_LEGENDRE[:, -2:])
    return last[..., 0] + last[..., 1]


def misintegrated(tail: Array, size: Array | float) -> Array:
    """Gauss's rule is exact to twice the degree, so a mean suffers far less from a small tail than a value does."""
    return tail * np.where(tail < _CONVERGED * size, 0.1, 0.5)
