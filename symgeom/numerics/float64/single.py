"""E[f(u)] by quadrature, for many variances and parameters at once. Each result is value, error and scale, stacked."""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from symgeom.numerics.blueprint import Integrand
from symgeom.numerics.float64.ball import BALLS, TINY, Ball, times_power_of_two
from symgeom.numerics.float64.fit import Axis
from symgeom.numerics.float64.floats import EPS, FLOOR, Array, Reals
from symgeom.numerics.float64.mesh import (
    FEATURES_REACH,
    MAX_PANELS,
    NODES,
    WEIGHTS,
    Mesher,
    Panels,
    excess_change,
    inner_levels,
    misintegrated,
    tails_of,
)
from symgeom.numerics.float64.table import Source

Maker = Callable[..., Integrand]
TOLERANCE = 1e-12
ROUNDED = 8 * EPS  # The error of a mean covers an argument that is off by this much.
_LEAST_WEIGHT = math.log(FLOOR)  # Weights stop here, since arithmetic on denormal numbers is slow.
_BATCH = 64  # points whose panels fit in the cache together
_BORROWED = 3e-14  # A mean on the panels of a wider Gaussian is kept if its error is below this share of its scale.
# One set of panels serves a band of variances. Its width is so many powers of two, about a variance of 1.
_BAND_BITS, _BAND_PANELS = 20, 600
_CACHED_VALUES = 2**15  # so many fit in the cache
_GRID_COST = 4  # of a row of variances on shared panels, in points


class OnePoint:
    """The mean of one integrand. Its points are the parameters that are given as None, and then the variance."""

    def __init__(self, make: Maker, parameters: Sequence[float | None], most_panels: int = MAX_PANELS) -> None:
        self._make, self._parameters, self._most_panels = make, parameters, most_panels
        self._shared = None if None in parameters else fixed_mesher(make, *parameters)
        self.source = Source(self._at_points, self._on_grid, _row_costs, TOLERANCE, self._blind_axis)
        self.sharp_source = replace(self.source, at_points=partial(self._at_points, is_sharp=True))

    def _integrand(self, varying: Sequence[Array], rows: Array | slice = slice(None)) -> Integrand:
        columns = (Ball(values[rows]) for values in varying)
        return self._make(BALLS, *(next(columns) if p is None else Ball(np.float64(p)) for p in self._parameters))

    def _mesher(self, varying: Sequence[Array]) -> Mesher:
        return self._shared or Mesher(self._integrand(varying), partial(self._integrand, [v[:, None] for v in varying]))

    def at_zero(self, points: Sequence[Array]) -> Array:
        """Value and error at variance 0; NaN where only a limit can tell."""
        f, result = self._integrand(points[:-1]), np.zeros((2, len(points[-1])))
        breaks = [Ball.of(place).flat().mid for place in f.breaks]
        for side in (sum(place < 0 for place in breaks), sum(place <= 0 for place in breaks)):
            for index in np.unique(side):
                value = Ball.of(f.pieces[index].value(Ball(points[-1]))).flat()
                for row, part in zip(result, (value.mid, value.rad + EPS * np.abs(value.mid)), strict=True):
                    row += np.where(side == index, part / 2, 0)
        return np.where(sum(Ball.of(place).mid == 0 for place, _, _ in f.deltas), np.nan, result)

    def _at_points(self, points: Sequence[Array], is_sharp: bool = False) -> Array:
        """If `is_sharp`, each variance has panels of its own, on which its error is least."""
        if len(points[0]) > _BATCH:
            distinct, index = np.unique(points, axis=1, return_inverse=True)
            parts = np.array_split(distinct, 1 + distinct.shape[1] // _BATCH, axis=1)
            return np.hstack([self._at_points(list(part), is_sharp) for part in parts])[:, index.ravel()]
        if not is_sharp:
            result = self._on_bands(points[-1])
            if (rows := _is_poor(result)).any():
                result[:, rows] = self._at_points([axis[rows] for axis in points], is_sharp=True)
            return result
        mesher, deviations = self._mesher(points[:-1]), np.sqrt(points[-1])
        panels = mesher.resolve(deviations, norm=1, most_panels=self._most_panels)
        total = np.bincount(panels.owner, panels.width * (panels.values @ WEIGHTS), len(deviations))
        result = times_power_of_two(np.array([total, panels.error, panels.size]), panels.shift)
        return _with_deltas(result, mesher.integrand, deviations)

    def _on_bands(self, variances: Array) -> Array:
        """The bands are fixed, so keeping their panels changes no value. NaN where there is none."""
        result, bands = np.full((3, len(variances)), np.nan), np.rint(np.log2(variances) / _BAND_BITS)
        for band in set(bands[np.abs(bands) < sys.float_info.max_exp // _BAND_BITS].tolist()):
            widest, rows = 2 ** ((band + 0.5) * _BAND_BITS), bands == band
            if self._shared and (panels := _band(self._shared, widest)):
                result[:, rows] = _reweighted(self._shared.integrand, panels, widest, variances[rows])[:, 0]
        return result

    def _on_grid(self, nodes: Sequence[Array]) -> Array:
        if not _is_poor(result := self._on_bands(nodes[-1])).any():
            return result
        grid = [axis.reshape(-1, len(nodes[-1])) for axis in np.meshgrid(*nodes, indexing="ij")]
        batches = np.array_split(np.arange(len(grid[0])), 1 + len(grid[0]) // _BATCH)
        result = np.hstack([self._on_rows([axis[rows, 0] for axis in grid[:-1]], nodes[-1]) for rows in batches])
        is_poor = _is_poor(result)
        _, error, size = result[:, :, np.argmax(nodes[-1])]
        # Where the widest Gaussian fails on its own panels, or overflows, no fit will pass.
        if is_poor.any() and np.all((error <= TOLERANCE * size + FLOOR) & (size < np.inf)):
            result[:, is_poor] = self._at_points([axis[is_poor] for axis in grid], is_sharp=True)
        return result.reshape(3, *map(len, nodes))

    def _on_rows(self, varying: Sequence[Array], variances: Array) -> Array:
        """For each set of parameters the function is sampled once, under the widest Gaussian, and weighted anew."""
        mesher, widest = self._mesher(varying), variances.max()
        deviations = np.full(len(varying[0]) if varying else 1, math.sqrt(widest))
        panels = mesher.resolve(deviations, 1, math.sqrt(variances.min() / widest), self._most_panels)
        return _reweighted(mesher.integrand, panels, widest, variances)

    def _blind_axis(self, axes: Sequence[Axis], nodes: Sequence[Array]) -> int | None:
        """A parameter that moves a break or a feature by more than the Gaussian blurs it could hide a ridge."""
        if self._shared:
            return None
        deviation = math.sqrt(nodes[-1].max())
        *varying, u = np.meshgrid(*nodes[:-1], deviation * np.linspace(-6, 6, 7), indexing="ij")
        f = self._integrand(varying)
        places = [*f.breaks, *(place for place, _, _ in f.deltas)]
        levels = [np.arcsinh((u - Ball.of(place).flat().mid) / deviation) for place in places]
        levels += [level for piece in f.pieces for level in inner_levels(piece, Ball(u))]
        for axis, level in itertools.product(range(len(varying)), levels):
            if (excess_change(level, axis) > np.ptp(level, -1).min(axis)[..., None]).any():
                return axis
        return None


@lru_cache(maxsize=128)
def fixed_mesher(make: Maker, *parameters: float) -> Mesher:
    return Mesher(make(BALLS, *(Ball(np.float64(value)) for value in parameters)))


@lru_cache(maxsize=128)
def _band(mesher: Mesher, widest: float) -> Panels | None:
    """None if the features are too many: their search may then have stopped short of some near 0."""
    if len(mesher.features(FEATURES_REACH * math.sqrt(widest))) > _BAND_PANELS:
        return None
    return mesher.resolve(np.sqrt([widest]), 1, 2 ** (-_BAND_BITS / 2), _BAND_PANELS)


def _is_poor(result: Array) -> Array:
    return ~(result[1] <= _BORROWED * result[2]) | np.isinf(result[2])


def _reweighted(f: Integrand, panels: Panels, widest: float, variances: Array) -> Array:
    """Its means by owner and by variance, from panels under the Gaussian of the widest variance."""
    squares = (panels.lo[:, None] + panels.width[:, None] * NODES) ** 2
    inner, outer = squares.min(axis=1), squares.max(axis=1)
    rates = (variances - widest) / (2 * variances)
    sums, step = np.empty((3, len(variances), len(inner))), 1 + _CACHED_VALUES // squares.size
    for rows in (slice(start, start + step) for start in range(0, len(rates), step)):
        values = np.exp(np.maximum(rates[rows, None, None] * squares, _LEAST_WEIGHT)) * panels.values
        sums[:, rows] = values @ WEIGHTS, tails_of(values), np.abs(values) @ WEIGHTS
    ceiling = np.exp(np.maximum(np.outer(rates, inner), _LEAST_WEIGHT))
    rounding = EPS * (4 - 2 * np.outer(rates, inner + outer)) * sums[2] + FLOOR * np.abs(panels.values).max(axis=1)
    sums[1] = misintegrated(sums[1], sums[2]) + ceiling * panels.fault + rounding
    starts = np.searchsorted(panels.owner, np.arange(len(panels.shift)))
    result = np.add.reduceat(sums * panels.width, starts, axis=2) * np.sqrt(widest / variances)[:, None]
    result[1][:, np.isinf(panels.error)] = np.inf
    result = times_power_of_two(result, panels.shift)
    return _with_deltas(result, f, np.sqrt(variances)[:, None]).swapaxes(1, 2)


def _row_costs(nodes: Sequence[Array]) -> float:
    return _GRID_COST * math.prod(map(len, nodes[:-1]))


def _with_deltas(result: Array, f: Integrand, deviations: Reals) -> Array:
    """Add them to the integrals against exp(−z²/2), and normalise."""
    for place, order, weight in f.deltas:
        z, weight = Ball.of(place).flat().mid / deviations, Ball.of(weight).flat()
        density = np.exp(-z * z / 2) / deviations ** (order + 1)
        size = np.where(density == 0, 0, density * np.abs(hermite_e.hermeval(1j * z, [0] * order + [1])))
        result[0] += weight.mid * np.where(density == 0, 0, density * special.eval_hermitenorm(order, z))
        result[1] += size * (weight.rad + abs(weight.mid) * EPS * (4 + 3 * np.minimum(z * z, 2000)))
        result[2] += size * abs(weight.mid)
    result[1] += TINY
    return result / math.sqrt(2 * math.pi)
