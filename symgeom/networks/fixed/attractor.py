"""Which fixed point of the activity a network reaches, if any."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from symgeom.laws.laws import Laws
from symgeom.networks.fixed.crossings import NOISE, crossings, variance_grid
from symgeom.networks.layer import NO_TABLES, Layer
from symgeom.numerics.float64.floats import Array

_BATCH = 4096
_SETTLING_STEPS = 400


@dataclass
class Attractors:
    """For each network: q at the fixed point, a bracket round it, how it came out, and the network's other zeros."""

    q: Array
    lo: Array
    hi: Array
    status: Array
    others: Array


def attractors(layer: Layer, weights: Array, biases: Array, start: float) -> Attractors:
    batches = np.array_split(np.arange(len(weights)), 1 + len(weights) // _BATCH)
    parts = [vars(_attractors(layer, weights[rows], biases[rows], start, *_on_grid(layer.laws))) for rows in batches]
    return Attractors(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


@lru_cache(maxsize=32)
def _on_grid(laws: Laws) -> tuple[Array, Array, Array]:
    """Variances, with χ0 and its rate there. An oscillation makes the largest of them cost seconds."""
    layer, grid = Layer(laws, NO_TABLES, strict=False), variance_grid(laws.chi0.closed_form)
    return grid, layer.activity(grid), layer.activity_rate(grid)


def _attractors(layer: Layer, w: Array, b: Array, start: float, grid: Array, values: Array, rates: Array) -> Attractors:
    def drift(q: Array, cells: Array) -> Array:
        return _drift(w[cells] * layer.activity(q) + b[cells], q)

    def excess_slope(q: Array, cells: Array) -> Array:
        return w[cells] * layer.activity_rate(q) - 1

    cells, q = np.arange(len(w)), w * start + b
    is_monotone = not np.any((rates * grid < -1e-9 * values) & np.isfinite(values))
    for _ in range(0 if is_monotone else _SETTLING_STEPS):  # A falling map overshoots, so follow it for real.
        following = w * layer.activity(np.minimum(q, grid[-1])) + b
        q, is_still = following, np.abs(following - q) <= 1e-9 * q
        if is_still.all():
            break
    on_grid = _drift(w[:, None] * values + b[:, None], grid)
    zeros = crossings(drift, excess_slope, grid, on_grid, w[:, None] * rates - 1)
    here = drift(np.clip(q, grid[0], grid[-1]), cells)
    direction = np.where(np.abs(here) > NOISE, np.sign(here), 0)
    # The map is monotone on the way, so the orbit ends at the first zero that it meets.
    offset = np.log(zeros.q / np.maximum(q, 1e-300)[zeros.member])
    is_ahead = np.where(
        direction[zeros.member] == 0,
        (zeros.lo <= q[zeros.member] * (1 + 1e-6)) & (q[zeros.member] <= zeros.hi * (1 + 1e-6)),
        offset * direction[zeros.member] >= -1e-12,
    )
    order = np.flatnonzero(is_ahead)[np.argsort(-np.abs(offset[is_ahead]))]
    chosen = np.full(len(w), -1)
    chosen[zeros.member[order]] = order
    is_found = chosen >= 0
    result, lo, hi = (np.append(part, np.nan)[chosen] for part in (zeros.q, zeros.lo, zeros.hi))
    others = np.bincount(zeros.member, minlength=len(w)) - is_found
    is_flat = np.all(np.abs(on_grid[:, (grid > 1e-4) & (grid < 1e4)]) <= NOISE, axis=1)
    rests_at_zero = (b == 0) & ((w == 0) | (layer.activity(0.0) == 0))
    is_dead = rests_at_zero & ((q == 0) | (~is_found & (direction <= 0) & ~is_flat))
    is_seen = ~np.any(np.isnan(on_grid) & (grid < 1e7), axis=1) & ~np.isnan(here)
    status = np.select(
        [is_flat, is_dead, is_found & np.isfinite(result), ~is_found & (direction > 0) & is_seen],
        [
            "line",
            "zero",
            np.where(others + (rests_at_zero & (on_grid[:, 0] < 0)) > 0, "several", "unique"),
            "unbounded",
        ],
        "inaccurate",
    )
    result = np.select([status == "line", status == "zero", status == "unbounded"], [q, 0, np.inf], result)
    if not is_monotone and len(rows := np.flatnonzero(is_found & ~is_dead & np.isfinite(result))):
        slope, miss = excess_slope(result[rows], rows) + 1, np.abs(q[rows] / result[rows] - 1)
        is_cycling = (miss > 1e-6) & ((slope < -1) | ((slope < 0) & (np.abs(slope) ** _SETTLING_STEPS < 1e-9)))
        status[rows[is_cycling]], result[rows[is_cycling]] = "cycle", np.nan
    return Attractors(result, lo, hi, status, others)


def _drift(following: Array, q: Array) -> Array:
    """The relative change of q, between −1 and 1."""
    return np.where(np.isinf(following), 1, (following - q) / (following + q))
