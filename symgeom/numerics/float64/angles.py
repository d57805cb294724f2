"""The integral of K̇ over c up to 1. By Price's theorem it is a difference of kernels, without cancellation."""

from collections.abc import Callable

import numpy as np

from symgeom.numerics.float64.floats import Array, gauss_legendre

# Gauss rules, tried in turn. At a small angle the integrand is often a low power, for which few nodes do.
_ORDERS_AT_ZERO, _ORDERS = (2, 3, 7, 10), (2, 3, 7, 10, 16)
_MOST_HALVINGS_OF_ANGLES = 6  # of a panel that is clear of angle 0
_LEAST_SHARE = 4.0**-24  # of θ, at which the panels stop closing in on angle 0


def slope_integral(
    kernel: Callable[[Array, Array], tuple[Array, Array | float]],
    theta: Array,
    tolerance: float,
    finest: float = np.inf,
    peak: Array | None = None,
) -> Array:
    """∫ K̇·sin t dt from 0 to θ, and its error, for each θ. `kernel(rows, t)` gives K̇ and its error.

    A narrow peak at angle 0 must not pass unseen. So give the `finest` angle over which K̇ can change, or its `peak`.
    """
    total = np.zeros((2, len(theta)))

    def add(rows: Array, lo: float, hi: float, is_last: bool) -> Array:
        """Add a panel, in shares of θ, for the rows on which it settles; and return the others."""
        previous = np.full(len(rows), np.inf)
        for order in (orders := _ORDERS if lo else _ORDERS_AT_ZERO):
            nodes, weights = gauss_legendre(order)
            t = theta[rows, None] * (lo + (hi - lo) * nodes)
            values, errors = kernel(rows, t)
            value, error = ((part * np.sin(t)) @ weights * theta[rows] * (hi - lo) for part in (values, errors))
            change = np.abs(value - previous)
            is_moving = change > tolerance * (np.abs(total[0, rows]) + np.abs(value)) + error
            if peak is not None and not lo:
                is_moving |= np.abs(values[:, 0] - peak[rows]) > np.abs(peak[rows]) / 2
            is_moving &= not (is_last and order == orders[-1])
            total[:, rows[~is_moving]] += np.array([value, error + change])[:, ~is_moving]
            rows, previous = rows[is_moving], value[is_moving]
            if not len(rows):
                break
        return rows

    def halving(rows: Array, lo: float, hi: float, halvings: int) -> None:
        if len(rows := add(rows, lo, hi, not halvings)):
            halving(rows, (lo + hi) / 2, hi, halvings - 1)
            halving(rows, lo, (lo + hi) / 2, halvings - 1)

    rows, hi = np.arange(len(theta)), 1.0
    while hi * theta.max(initial=0) > finest or len(rows := add(rows, 0, hi, hi <= _LEAST_SHARE)):
        halving(rows, hi / 4, hi, _MOST_HALVINGS_OF_ANGLES)
        hi /= 4
    return total
