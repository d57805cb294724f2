"""Derivatives of any order, from the polynomial through a few values."""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

import mpmath

from symgeom.checks.reference.estimates import Estimate, weighted, weights_for
from symgeom.checks.reference.means import SPARE, OutOfRange
from symgeom.mpfunctions import context

# The error falls as this power of the step. A higher one takes more quadratures, each with fewer digits.
_ORDER = 4
# A coefficient is shown not to be 0 when it is this many times its error.
_CLEAR = 1000
# f(move, digits)
Moved = Callable[[Fraction, int], Estimate]


def derivative(f: Moved, order: int, room: Fraction, digits: int) -> Estimate:
    """At move 0. `room` is a move over which f may change altogether.

    At the end of its range a mean is a series in the root of the move, and an early odd term makes this infinite.
    """
    mp, decades = context(digits + SPARE), math.ceil(digits / _ORDER) + 1
    step, reach = Fraction(1, 10**decades), (order + _ORDER + 1) // 2

    def scaled(found: Estimate, unit: Fraction) -> Estimate:
        return Estimate.rounded(mp.convert(math.factorial(order) / unit**order)) * found

    with suppress(OutOfRange):
        nodes, working = sorted(range(-reach, reach + 1), key=abs), digits + order * decades
        values = {k: f(k * step * room, working) for k in nodes[1 if order % 2 else 0 :]}
        return scaled(_coefficient(values, order, 2, context(working + SPARE)), step * room)
    for side in (-1, 1):
        with suppress(OutOfRange):
            unit, working = side * step**2 * room, digits + 2 * order * decades
            values = {k: f(k * k * unit, working) for k in range(2 * order + _ORDER + 1)}
            for power in range(1, 2 * order, 2):
                early = _coefficient(values, power, 1, context(working + SPARE))
                if abs(early.value) > _CLEAR * early.error:
                    falling = math.prod(power / 2 - k for k in range(order))
                    return Estimate(mp.sign(early.value * falling * side**order) * mp.inf)
            return scaled(_coefficient(values, 2 * order, 1, context(working + SPARE)), unit)
    raise OutOfRange("the formula has no value on either side of this point")


def _coefficient(values: dict[int, Estimate], power: int, fewer: int, mp: mpmath.MPContext) -> Estimate:
    """Of node^power. Its error includes the change when the last `fewer` nodes are left out."""
    best, rough = (
        weighted(
            mp, weights_for(nodes, tuple(int(j == power) for j in range(len(nodes)))), map(values.__getitem__, nodes)
        )
        for nodes in (tuple(values), tuple(values)[:-fewer])
    )
    return Estimate(best.value, best.error + abs(best.value - rough.value))
