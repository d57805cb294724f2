"""One side of a two-point mean: f(s·z)·exp(−z²/4) as a piecewise polynomial in z, whose L2 norm is that of f."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy.interpolate import PPoly

from symgeom.numerics.float64.ball import Ball
from symgeom.numerics.float64.floats import EPS, Array
from symgeom.numerics.float64.mesh import LEAST_EXPONENT, NODES, ORDER, TO_LEGENDRE, TO_POWERS, WEIGHTS, Mesher

_HERMITE_NODES, _HERMITE_WEIGHTS = hermite_e.hermegauss(ORDER // 2)
# A Gaussian is negligible beyond this many deviations, and the rule integrates it between these cuts.
REACH = 8.6
_WINDOW = np.linspace(-REACH, REACH, 5)
# These bound the memory of one profile.
_KEPT_WIDTHS, _KEPT_WEIGHTS, _WINDOWS_TOGETHER = 12, 50_000, 200_000
# From the weights on two cells to those on their union.
_FROM_HALVES = legendre.legvander(np.r_[NODES - 1, NODES], ORDER - 1) @ TO_LEGENDRE.T
_FELT = 1e-33  # A panel with less of the squared norm changes no digit of a mean.
_SLIVER = 1e-15  # A narrower panel is taken as constant, or its powers would overflow.
_UNSEEN, _CROWD = 1024, 8  # A Gaussian is a cubic on such a part of its width; and so many panels are worth merging.
_DETAIL_DEGREE, _DETAIL = 12, 1e-14  # The function really changes where that coefficient is above this rounding noise.


@dataclass
class Profile:
    """The function is curve(side·z)·2^shift. Deltas are (z, order, weight), in terms of z and without the shift."""

    curve: PPoly
    kinks: Array
    deltas: list[tuple[float, int, float]]
    shift: float
    norm: float
    error: float
    peak: float
    blur: float  # the relative error that rounding z causes at narrow features
    detail: float  # the width of the narrowest panel on which the function really changes
    side: int = 1
    _cells: dict[float, tuple[int, Array]] = field(default_factory=dict)  # of the curve, which both sides share

    def __call__(self, z: Array) -> Array:
        values = self.curve(self.side * z)
        values[np.isnan(values)] = 0
        return values

    @property
    def edges(self) -> Array:
        return self.side * self.curve.x[:: self.side]

    def mirrored(self) -> "Profile":
        deltas = [(-z, order, weight * (-1) ** order) for z, order, weight in self.deltas]
        return replace(self, kinks=-self.kinks, deltas=deltas, side=-self.side)

    def coarsened(self, blur: float) -> "Profile":
        """As a Gaussian of this width sees it: a crowd of far narrower panels is one cubic with the same moments."""
        x, cell = self.curve.x, 2.0 ** math.floor(math.log2(blur / _UNSEEN))
        is_kept = np.r_[True, np.floor(x[:-2] / cell) != np.ceil(x[2:] / cell) - 1, True]
        if is_kept.sum() > len(x) - _CROWD:
            return self
        edges, owner = x[is_kept], np.cumsum(is_kept)[:-1] - 1
        is_merged, width = np.bincount(owner) > 1, np.diff(edges)
        own, length = owner[is_merged[owner]], np.diff(x)[is_merged[owner], None]
        z = x[:-1][is_merged[owner], None] + length * NODES
        basis = legendre.legvander(2 * (z - edges[own, None]) / width[own, None] - 1, 3) * np.arange(1, 8, 2)
        series = np.zeros((len(width), 4))
        np.add.at(series, own, np.einsum("pn,pnk->pk", self.curve(z) * length * WEIGHTS, basis) / width[own, None])
        series[width < _SLIVER, 1:] = 0
        powers = self.curve.c[:, is_kept[:-1]] * ~is_merged
        powers[-4:] += (series @ TO_POWERS[:4, :4] / np.maximum(width, _SLIVER)[:, None] ** np.arange(4)).T[::-1]
        return replace(self, curve=PPoly.construct_fast(np.ascontiguousarray(powers), edges, False), _cells={})

    def sharp_edges(self, blur: float) -> Array:
        """The edges that a Gaussian of this width cannot take for smooth."""
        edges = self.edges
        is_narrow = np.diff(edges) < 2.5 * REACH * blur
        return np.unique(np.concatenate([self.kinks, edges[:-1][is_narrow], edges[1:][is_narrow]]))

    def cells(self, width: float) -> tuple[int, Array]:
        """Weights at the nodes of equal cells that integrate the function against anything smooth on a cell.

        Returns the number of the first cell too. Kinks, spikes and oscillations inside a cell all drop out here.
        """
        if self.side < 0:
            first, weights = replace(self, side=1).cells(width)
            return -first - len(weights), weights[::-1, ::-1]
        if width in self._cells:
            return self._cells[width]
        first, weights = _merged(*self._cells[width / 2]) if width / 2 in self._cells else self._sampled(width)
        if len(self._cells) <= _KEPT_WIDTHS and weights.size <= _KEPT_WEIGHTS:
            self._cells[width] = first, weights
        return first, weights

    def _sampled(self, width: float) -> tuple[int, Array]:
        edges = self.edges / width
        first, last = math.floor(edges[0]), math.ceil(edges[-1])
        weights = self((np.arange(first, last)[:, None] + NODES) * width) * WEIGHTS
        is_cut = np.zeros(last - first, bool)
        is_cut[np.floor(edges[edges % 1 != 0]).astype(int) - first] = True
        cut = np.flatnonzero(is_cut) + first
        points = np.unique(np.concatenate([edges, cut, cut + 1]))
        cell = np.floor(points[:-1]).astype(int)
        is_inside = is_cut[np.minimum(cell, last - 1) - first]
        lo, length, cell = points[:-1][is_inside], np.diff(points)[is_inside, None], cell[is_inside]
        masses = self((lo[:, None] + length * NODES) * width) * length * WEIGHTS
        basis = legendre.legvander(2 * ((lo - cell)[:, None] + length * NODES) - 1, ORDER - 1)
        weights[is_cut] = 0
        np.add.at(weights, cell - first, np.einsum("pn,pnk->pk", masses, basis) @ TO_LEGENDRE.T)
        return first, weights * width

    def blurred(self, centres: Array, blur: float) -> Array:
        """The mean of the function at centre + blur·ε, for a narrow Gaussian."""
        sharp = self.sharp_edges(blur)
        is_near = np.searchsorted(sharp, centres + REACH * blur) > np.searchsorted(sharp, centres - REACH * blur)
        means = self(centres[:, None] + blur * _HERMITE_NODES) @ (_HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum())
        near = np.flatnonzero(is_near)
        for rows in np.array_split(near, 1 + len(near) * (4 + len(sharp)) // _WINDOWS_TOGETHER) if len(near) else []:
            row, _, masses = self.window(centres[rows], blur)
            means[rows] = np.bincount(row, masses.sum(axis=1), len(rows))
        return means

    def window(self, centres: Array, blur: float) -> tuple[Array, Array, Array]:
        """A rule in ε for the function at centre + blur·ε, cut at every edge: each panel's row, nodes and masses."""
        edges = self.edges
        start, stop = (
            np.searchsorted(edges, centres - REACH * blur),
            np.searchsorted(edges, centres + REACH * blur, "right"),
        )
        nearby = edges[np.minimum(start[:, None] + np.arange((stop - start).max()), len(edges) - 1)]
        cuts = np.clip((nearby - centres[:, None]) / blur, -REACH, REACH)
        cuts = np.sort(np.hstack([cuts, np.broadcast_to(_WINDOW, (len(centres), len(_WINDOW)))]), axis=1)
        row, column = np.nonzero(np.diff(cuts, axis=1) > 0)
        length = (cuts[row, column + 1] - cuts[row, column])[:, None]
        nodes, centre = cuts[row, column][:, None] + length * NODES, centres[row, None]
        z = centre + blur * nodes
        z = np.where(z == centre, np.nextafter(z, nodes * np.inf), z)  # Stay on the right side of an edge.
        return row, nodes, self(z) * np.exp(-(nodes**2) / 2) * length * WEIGHTS / math.sqrt(2 * math.pi)


def _merged(first: int, weights: Array) -> tuple[int, Array]:
    """For cells of twice the width."""
    padded = np.zeros((len(weights) + first % 2 + (first + len(weights)) % 2, ORDER))
    padded[first % 2 :][: len(weights)] = weights
    return first // 2, padded.reshape(-1, 2 * ORDER) @ _FROM_HALVES


def profiles(mesher: Mesher, deviations: Array) -> list[Profile]:
    panels = mesher.resolve(deviations, norm=2)
    deltas = [(float(Ball.of(k).flat().mid), n, float(Ball.of(w).flat().mid)) for k, n, w in mesher.integrand.deltas]
    starts = np.searchsorted(panels.owner, np.arange(len(deviations) + 1))
    result = []
    for index, s in enumerate(deviations):
        rows = np.arange(starts[index], starts[index + 1])
        norm, error = float(panels.size[index]), float(panels.error[index])
        masses = panels.width[rows] * (panels.values[rows] ** 2 @ WEIGHTS)
        felt = np.flatnonzero((masses > _FELT * norm**2) & (panels.shift[index] > LEAST_EXPONENT))
        rows = rows[felt[0] : felt[-1] + 1] if len(felt) else rows[len(rows) // 2 :][:1]
        values, width = panels.values[rows] * bool(len(felt)), panels.width[rows]
        # Two steps, since the powers are well conditioned only once the coefficients decay.
        series = values @ TO_LEGENDRE
        series[width < _SLIVER, 1:] = 0
        powers = series @ TO_POWERS
        error += EPS * math.sqrt(width @ np.abs(powers).sum(axis=1) ** 2)
        powers /= np.maximum(width, _SLIVER)[:, None] ** np.arange(ORDER)
        edges = np.append(panels.lo[rows], panels.hi[rows[-1]])
        curve = PPoly.construct_fast(np.ascontiguousarray(powers.T[::-1]), edges, extrapolate=False)
        blur = EPS * float(np.abs(edges[1:]) @ np.ptp(values, axis=1) ** 2) / norm**2 if norm else 0.0
        scaled = [(place / s, order, weight / s ** (order + 1)) for place, order, weight in deltas if weight]
        peak = float(np.abs(values).max())
        detail = float(width[np.abs(series[:, _DETAIL_DEGREE]) > _DETAIL * peak].min(initial=0 if scaled else 1))
        result.append(
            Profile(curve, mesher.breaks / s, scaled, float(panels.shift[index]), norm, error, peak, blur, detail)
        )
    return result
