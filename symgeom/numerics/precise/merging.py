"""A Gaussian kernel is a polynomial across a few of its deviations, so it sees only the first moments there."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from operator import mul

from mpmath import mpf
from mpmath.libmp import MPZ

from symgeom.mpfunctions import context
from symgeom.numerics.precise.panels import Panel, order_for

# Digits beyond those of the quadrature, for the constants that the bound leaves out.
_SPARE = 6


def merged(panels: list[Panel], deviation: mpf, sharpness: int, digits: int) -> Iterator[Panel]:
    """With each run of narrow panels as one. Deltas that they meet take up to `sharpness` more derivatives.

    Across w deviations, n moments leave out (w/4)ⁿ/√n! of the product of the two functions' norms.
    """
    widths = [
        4 * deviation * math.exp((math.lgamma(n + 1) / 2 - sharpness * math.log(n + sharpness) - budget) / n)
        for budget in [(digits + _SPARE) * math.log(10)]
        for n in range(1, order_for(digits) + 1)
    ]
    runs: list[list[Panel]] = []
    for panel in panels:
        if not runs or panel.hi - runs[-1][0].lo > widths[-1]:
            runs.append([])
        runs[-1].append(panel)
    for run in runs:
        width = run[-1].hi - run[0].lo
        count = next((n for n, most in enumerate(widths, start=1) if width <= most), len(widths))
        yield _projected(run, count, digits) if run[1:] or count < len(run[0].coefficients) else run[0]


def _projected(run: list[Panel], count: int, digits: int) -> Panel:
    """The polynomial with the same first moments. Going from powers to Legendre's series costs 1.3 bits a degree."""
    order, lo, hi = order_for(digits), run[0].lo, run[-1].hi
    bits = 4 * (digits + _SPARE) + 2 * order
    mp, integrals = context(bits // 3), _power_integrals(order, bits)
    width, masses = mp.fsub(hi, lo), [mp.fsub(p.hi, p.lo) * p.unit for p in run]
    moments, largest = [0] * count, max(masses)
    for p, mass in zip(run, masses, strict=True):
        shares = mp.fsum([p.lo, p.hi, -lo, -hi]) / width, mp.fsub(p.hi, p.lo) / width, mass / largest
        middle, half, weight = (MPZ(int(mp.ldexp(share, bits))) for share in shares)
        own = [sum(map(mul, row, p.coefficients)) * weight >> bits for row in integrals[:count]]
        for k in range(count):
            moments[k] += own[0]
            own = [middle * a + half * b >> bits for a, b in pairwise(own)]
    coefficients, central = [0] * count, [math.comb(2 * j, j) for j in range(count)]
    for k in range(count):
        terms = (
            (-1) ** j * math.comb(k, j) * math.comb(2 * (k - j), k) * moments[k - 2 * j] for j in range(k // 2 + 1)
        )
        legendre = (2 * k + 1) * sum(terms) >> k + 1
        for j in range(k + 1):
            coefficients[abs(k - 2 * j)] += legendre * central[j] * central[k - j] >> 2 * k
    return Panel(lo, hi, largest / width, [coefficient >> bits for coefficient in coefficients])


@lru_cache(maxsize=8)
def _power_integrals(order: int, bits: int) -> list[list[int]]:
    """Row k holds ∫ tᵏ·T_j(t) dt over [−1, 1], in fixed point."""
    rows = [[0 if j % 2 else (MPZ(2) << bits) // (1 - j * j) for j in range(2 * order)]]
    while len(rows) < order:
        rows.append([rows[-1][abs(j - 1)] + rows[-1][j + 1] >> 1 for j in range(len(rows[-1]) - 1)])
    return rows
