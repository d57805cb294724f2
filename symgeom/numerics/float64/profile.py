"""One side of a two-point mean: f(s·z)·exp(−z²/4) as a piecewise polynomial in z, whose L2 norm is that of f."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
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
_KEPT_WIDTHS, _KEPT_WEIGHTS = 12, 50_000
_WINDOWS_TOGETHER = 256  # which fit the cache
_MOST_CELLS = 2.0**50  # from 0. Further out, a cell is lost in the rounding of its place, and so is the blur.
_BARYCENTRIC, _OFF_A_NODE = 1 / (NODES[:, None] - NODES + np.eye(ORDER)).prod(axis=1), 1e-100
# From the weights on two cells to those on their union.
_FROM_HALVES = legendre.legvander(np.r_[NODES - 1, NODES], ORDER - 1) @ TO_LEGENDRE.T
_FELT = 1e-33  # A panel with less of the squared norm changes no digit of a mean.
SLIVER = 1e-15  # A narrower panel is taken as constant, or its powers would overflow.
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
    flattened: float  # the norm of what is lost by taking slivers as constant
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

    def cells(self, width: float) -> tuple[int, Array]:
        """Weights at the nodes of equal cells that integrate the function against anything smooth on a cell.

        Returns the number of the first cell too. Kinks, spikes and oscillations inside a cell all drop out here.
        """
        if self.side < 0:
            first, weights = replace(self, side=1).cells(width)
            return -first - len(weights), weights[::-1, ::-1]
        if width in self._cells:
            return self._cells[width]
        first, weights = _merged(*self._cells[width / 2]) if width / 2 in self._cells else self._all_cells(width)
        if len(self._cells) <= _KEPT_WIDTHS and weights.size <= _KEPT_WEIGHTS:
            self._cells[width] = first, weights
        return first, weights

    def _all_cells(self, width: float) -> tuple[int, Array]:
        first, last = math.floor(self.edges[0] / width), math.ceil(self.edges[-1] / width)
        return first, self._weights(np.arange(first, last), width)

    def _weights(self, cells: Array, width: float) -> Array:
        """Of the cells with these ascending numbers."""
        edges = self.edges / width
        weights = self((cells[:, None] + NODES) * width) * WEIGHTS
        cut = np.floor(edges[edges % 1 != 0])
        cut = cut[_is_among(cut, cells)]
        points = np.unique(np.concatenate([edges, cut, cut + 1]))
        is_inside = _is_among(cell := np.floor(points[:-1]), cut)
        lo, length, cell = points[:-1][is_inside], np.diff(points)[is_inside, None], cell[is_inside]
        masses = self((lo[:, None] + length * NODES) * width) * length * WEIGHTS
        # Each mass is shared among the nodes of its cell by Lagrange's polynomials, in barycentric form.
        inverses = 1 / (((lo - cell)[:, None] + length * NODES)[..., None] - NODES + _OFF_A_NODE)
        shares = (masses / (inverses @ _BARYCENTRIC))[:, None] @ inverses * _BARYCENTRIC
        weights[rows := np.searchsorted(cells, cell)] = 0
        np.add.at(weights, rows, shares[:, 0])
        return weights * width

    def blurred(self, blur: float, width: float) -> tuple[Array, Array]:
        """The mean of the function at z + blur·ε, for a narrow Gaussian: edges, and values at the nodes between them.

        Kinks and narrow panels give way to cells of this width, so a crowd at a singular point is no more than a kink.
        """
        edges, band = self.edges, math.ceil(REACH * blur / width)
        is_narrow, near = np.diff(edges) < 2.5 * REACH * blur, np.arange(-band, band + 1)
        sharp = np.r_[self.kinks, edges[[0, -1]], edges[:-1][is_narrow], edges[1:][is_narrow]] / width
        cells = np.unique(np.unique(np.floor(sharp[np.abs(sharp) < _MOST_CELLS]))[:, None] + near)
        plain = edges[~_is_among(np.floor(edges / width), cells)]
        edges = np.unique(np.r_[cells * width, (cells + 1) * width, plain])
        values, is_cell = np.empty((len(edges) - 1, ORDER)), _is_among(edges[:-1] / width, cells)
        centres = (edges[:-1, None] + np.diff(edges)[:, None] * NODES)[~is_cell]
        values[~is_cell] = self(centres[..., None] + blur * _HERMITE_NODES) @ _HERMITE_WEIGHTS
        if len(cells):
            around = np.unique(cells[:, None] + near)
            smooth = convolved(self._weights(around, width), (width / blur) ** 2 / 2, band)
            values[is_cell] = smooth[np.searchsorted(around, cells)] / blur
        return edges, values / math.sqrt(2 * math.pi)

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


def convolved(weights: Array, rate: float, band: int) -> Array:
    """At each node of consecutive cells, the sum of weight·exp(−rate·distance²) over the cells within `band` of it."""
    kernel = np.exp(-rate * ((np.arange(-band, band + 1)[:, None] + NODES).reshape(-1, 1) - NODES) ** 2)
    padding = np.zeros(band * ORDER)
    windows = sliding_window_view(np.concatenate([padding, weights.ravel(), padding]), len(kernel))[::ORDER]
    parts = (windows[start : start + _WINDOWS_TOGETHER] for start in range(0, len(windows), _WINDOWS_TOGETHER))
    return np.vstack([np.ascontiguousarray(part) @ kernel for part in parts])


def _is_among(values: Array, ascending: Array) -> Array:
    return np.searchsorted(ascending, values, "right") > np.searchsorted(ascending, values)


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
        is_sliver = width < SLIVER
        flattened = math.sqrt(width[is_sliver] @ (values[is_sliver] - series[is_sliver, :1]) ** 2 @ WEIGHTS)
        series[is_sliver, 1:] = 0
        powers = series @ TO_POWERS
        error += EPS * math.sqrt(width @ np.abs(powers).sum(axis=1) ** 2)
        powers /= np.maximum(width, SLIVER)[:, None] ** np.arange(ORDER)
        edges = np.append(panels.lo[rows], panels.hi[rows[-1]])
        curve = PPoly.construct_fast(np.ascontiguousarray(powers.T[::-1]), edges, extrapolate=False)
        blur = EPS * float(np.abs(edges[1:]) @ np.ptp(values, axis=1) ** 2) / norm**2 if norm else 0.0
        scaled = [(place / s, order, weight / s ** (order + 1)) for place, order, weight in deltas if weight]
        peak = float(np.abs(values).max())
        detail = float(width[np.abs(series[:, _DETAIL_DEGREE]) > _DETAIL * peak].min(initial=0 if scaled else 1))
        shift = float(panels.shift[index])
        result.append(Profile(curve, mesher.breaks / s, scaled, shift, norm, error, peak, blur, detail, flattened))
    return result
