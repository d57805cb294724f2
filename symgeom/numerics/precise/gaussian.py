"""Gaussian means in one and two variables, each with a bound on its error."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from operator import mul

from mpmath import MPContext, mpf
from mpmath.libmp import MPZ

from symgeom.errors import AccuracyError
from symgeom.mpfunctions import context
from symgeom.numerics.blueprint import Integrand
from symgeom.numerics.precise.merging import merged
from symgeom.numerics.precise.panels import Maker, Resolved, Survey, resolve
from symgeom.numerics.precise.trapezoid import whole_line

_MAX_EDGE_PAIRS = 40_000
# Decades from c = ±1 at which a mean that diverges there is seen to grow.
_APPROACH = 20


def mean(make: Maker, q: mpf, digits: int) -> tuple[mpf, mpf]:
    """E[f(u)], to so many digits of E|f(u)|."""
    mp = context(digits + 15)
    if not q:
        sides = _beside_zero(make(mp), mp)
        return mp.fsum(sides) / 2, mp.fsum(sides, absolute=True) * mp.eps
    if found := whole_line(survey := Survey(make, q, 1, digits)):
        return mp.mpf(found[0]) / mp.sqrt(2 * mp.pi), mp.mpf(found[1])
    f = resolve(survey, 1)
    spikes = [mp.mpf(weight) for _, order, weight in f.deltas if order == 0]
    parts = [
        (p.hi - p.lo) * p.unit * mp.fsum(mp.mpf(c) / (1 - 4 * k * k) for k, c in enumerate(p.coefficients[::2]))
        for p in f.panels
    ]
    error = f.error + mp.fsum(spikes, absolute=True) * mp.mpf(10) ** -(digits + 5)
    return mp.fsum(parts + spikes) / mp.sqrt(2 * mp.pi), mp.mpf(error)


def _beside_zero(f: Integrand, mp: MPContext) -> list[mpf]:
    """Its values to the left and right of 0. A `ZeroDivisionError` says that only a limit can tell."""
    if any(place == 0 for place, _, _ in f.deltas):
        raise ZeroDivisionError
    sides = [f.pieces[bisect(f.breaks, 0)].value(mp.zero) for bisect in (bisect_left, bisect_right)]
    if not all(map(mp.isfinite, sides)):
        raise ZeroDivisionError
    return sides


def pair(
    make_f: Maker, make_g: Maker, q1: mpf, q2: mpf, one_minus_c: mpf, one_plus_c: mpf, digits: int
) -> tuple[mpf, mpf]:
    """E[f(u)·g(v)], to so many digits of √(E f²·E g²).

    For c > 0 the density is envelope(z1)·envelope(z2)·N(z1 − z2; σ²). The enveloped functions are piecewise
    polynomials, so integration by parts leaves only the jumps of their derivatives at the panels' edges, against
    repeated integrals of N. The cost does not grow as c nears ±1.
    """
    mp = context(digits + 15)
    for make, q in ((make_f, q1), (make_g, q2)):
        if not q and len(set(_beside_zero(make(mp), mp))) > 1:
            raise ZeroDivisionError  # At a jump, even a vanishing u tells which side v is likely to be on.
    side = 1 if one_minus_c <= one_plus_c else -1
    gap = mp.mpf(min(one_minus_c, one_plus_c))
    if not (q1 and q2) or 1 - gap < mp.mpf(10) ** -(digits + 3):  # The correlation is below the error.
        (a, a_error), (b, b_error) = mean(make_f, q1, digits), mean(make_g, q2, digits)
        return a * b, (abs(a) + a_error) * b_error + abs(b) * a_error
    f = resolve(Survey(make_f, q1, 1 / (2 - gap), digits), 2)
    g = f if make_f is make_g and q1 == q2 else resolve(Survey(make_g, q2, 1 / (2 - gap), digits), 2)
    variance, lowest = gap * (2 - gap) / (1 - gap), max((n + 1 for h in (f, g) for _, n, _ in h.deltas), default=0)
    f, g = (replace(h, panels=list(merged(h.panels, mp.sqrt(variance), lowest, digits))) for h in (f, g))
    if len(f.panels) * len(g.panels) > _MAX_EDGE_PAIRS:
        raise AccuracyError("the integrand oscillates too fast, or is too singular, for a two-point quadrature")
    if not (f.panels or f.deltas) or not (g.panels or g.deltas):
        return mp.zero, mp.zero
    if not gap and (order := max(_sharpest_on_edge(f, g, side), _sharpest_on_edge(g, f, side))):
        # Whether a jump lies under this derivative of a delta, only the approach to c = ±1 shows.
        (near, _), (nearer, error) = (
            pair(make_f, make_g, q1, q2, one_minus_c or step, one_plus_c or step, _APPROACH * (order + 2))
            for step in (mp.mpf(10) ** -_APPROACH, mp.mpf(10) ** (-2 * _APPROACH))
        )
        if abs(nearer) > 1000 * (abs(near) + error):
            return mp.sign(nearer) * mp.inf, mp.zero
    sharpness = 1 / mp.sqrt(min(variance, 1)) if variance else 1
    f_size, g_size = (h.size + mp.fsum(abs(w) * sharpness ** (n + 0.5) for _, n, w in h.deltas) for h in (f, g))
    total = _edge_sum(f, g, side, variance, mp.mpf(f_size), mp.mpf(g_size), digits + 3)
    error = f_size * g.error + g_size * f.error + f_size * g_size * mp.mpf(10) ** -(digits + 2)
    return mp.mpf(total) / mp.sqrt(2 * mp.pi * (1 - gap)), mp.mpf(error) * min(1 / mp.sqrt(1 - gap), 50)


def _sharpest_on_edge(f: Resolved, g: Resolved, side: int) -> int:
    """The highest order of a delta of f at which g may jump."""
    edges = {*(z for z, _, _ in g.deltas), *(z for p in g.panels for z in (p.lo, p.hi))}
    return max((order for z, order, _ in f.deltas if side * z in edges), default=0)


def _edge_sum(f: Resolved, g: Resolved, side: int, variance: mpf, f_size: mpf, g_size: mpf, digits: int) -> mpf:
    """Σ ±(jump of F^(m) at a)·(jump of G^(n) at b)·N_(m+n+2)(a − b), in integers wide enough for its cancellation."""
    rough = context(15)
    edges = [
        abs(z) for h in (f, g) for z in (*(z for z, _, _ in h.deltas), *(e for p in h.panels for e in (p.lo, p.hi)))
    ]
    degree = max((len(p.coefficients) for h in (f, g) for p in h.panels), default=0)
    length = 2 * max(edges) + rough.sqrt(variance * (degree + 1)) + 1
    lowest = max((order + 1 for h in (f, g) for _, order, _ in h.deltas), default=0)
    # In this unit of length the repeated integrals, of size t^n/n!, stay below exp(length/unit).
    exponent = rough.mag(4 * length / (degree + 4))
    growth = [_growth(h, size, rough.ldexp(1, exponent)) for h, size in ((f, f_size), (g, g_size))]
    bits = math.ceil(3.33 * digits + sum(growth)) + degree + 30
    mp = context(math.ceil(bits / 3.32 / 20) * 20 + 20)
    unit = mp.ldexp(1, exponent)
    variance = mp.mpf(variance) / unit**2
    left = _jumps(f, mp, -1, unit, f_size, lowest, bits - growth[0])
    right = _jumps(g, mp, side, unit, g_size, lowest, bits - growth[1])
    count = max(map(len, left.values())) + max(map(len, right.values()))
    # Each row is packed into one integer, so that a single product convolves two rows.
    size = sum(max(abs(jump) for row in h.values() for jump in row).bit_length() for h in (left, right)) // 8 + 6
    rows, columns = ({z: _packed(row, size) for z, row in h.items()} for h in (left, right))
    for a, row in left.items():  # Mirroring f supplies the signs of integration by parts.
        if not variance and any(row[:lowest]) and any(right.get(-a, [])[:lowest]):
            if lowest > 1:
                raise AccuracyError("derivatives of deltas meet at c = ±1")
            return mp.inf * row[0] * right[-a][0]
    total, by_distance = 0, defaultdict(list)
    for a, b in itertools.product(rows, columns):
        by_distance[-a - b].append((a, b))
    for t, pairs in by_distance.items():
        if integrals := _repeated_integrals(mp, t, variance, 2 - 2 * lowest, count, bits):
            total += sum(map(mul, _unpacked(sum(rows[a] * columns[b] for a, b in pairs), size, count), integrals))
    return mp.ldexp(total, sum(growth) - 3 * bits) * unit * f_size * g_size


def _packed(values: list[int], size: int) -> int:
    """Signed numbers as the digits of one number, `size` bytes to a digit."""
    half = 1 << (8 * size - 1)
    digits = b"".join(int(value + half).to_bytes(size, "little") for value in values)
    return MPZ(int.from_bytes(digits, "little") - _halves(size, len(values)))


def _unpacked(number: int, size: int, count: int) -> list[int]:
    digits, half = (int(number) + _halves(size, count)).to_bytes(size * count, "little"), 1 << (8 * size - 1)
    return [int.from_bytes(digits[k * size : (k + 1) * size], "little") - half for k in range(count)]


def _halves(size: int, count: int) -> int:
    return int.from_bytes((bytes(size - 1) + b"\x80") * count, "little")


def _growth(h: Resolved, size: mpf, unit: mpf) -> int:
    """Bits by which a derivative of a panel's polynomial can exceed the function."""
    rough, most = context(15), 0.0
    for p in h.panels:
        start, step = rough.mag(p.unit / size), float(rough.log(4 * unit / (p.hi - p.lo), 2))
        for k, coefficient in enumerate(p.coefficients):
            most = max(most, abs(coefficient).bit_length() + start + k * max(step, 0) + math.log2(math.factorial(k)))
    return math.ceil(most) + 8


def _jumps(h: Resolved, mp: MPContext, side: int, unit: mpf, size: mpf, lowest: int, bits: int) -> dict[mpf, list[int]]:
    """At each edge of h(side·z), the jumps of its derivatives from order −lowest up; deltas are the negative orders."""
    jumps: dict[mpf, dict[int, mpf]] = defaultdict(lambda: defaultdict(int))
    for z, order, weight in h.deltas:
        jumps[side * mp.mpf(z) / unit][-1 - order] += side**order * mp.mpf(weight) / unit ** (order + 1)
    for p in h.panels:
        lo, hi, factor = mp.mpf(p.lo) / unit, mp.mpf(p.hi) / unit, mp.mpf(p.unit)
        for m, row in enumerate(_end_derivatives(len(p.coefficients))):
            even, odd = (sum(map(mul, row[k::2], p.coefficients[k::2])) for k in (0, 1))
            jumps[side * lo][m] += side ** (m + 1) * (-1) ** m * (even - odd) * factor
            jumps[side * hi][m] -= side ** (m + 1) * (even + odd) * factor
            factor *= 2 / (hi - lo)
    scale = mp.ldexp(1, bits) / size
    return {z: [int(row[m] * scale) for m in range(-lowest, max(row) + 1)] for z, row in jumps.items()} or {
        mp.zero: [0]
    }


@lru_cache(maxsize=64)
def _end_derivatives(count: int) -> list[list[int]]:
    """Row m holds the m-th derivatives of the Chebyshev polynomials at 1."""
    rows = [[MPZ(1)] * count]
    for m in range(count - 1):
        rows.append([value * (k * k - m * m) // (2 * m + 1) for k, value in enumerate(rows[-1])])
    return rows[:count]


def _repeated_integrals(mp: MPContext, t: mpf, variance: mpf, first: int, count: int, bits: int) -> list[int]:
    """N_first(t), … in fixed point. N_0 is the density, N_1 the CDF, and n·N_(n+1) = t·N_n + σ²·N_(n−1)."""
    below = [mp.zero] * (1 - first) + [mp.mpf(1 + mp.sign(t)) / 2]
    if variance and t * t < 3 * bits * variance:
        deviation = mp.sqrt(variance)
        below = [mp.npdf(t, 0, deviation), (1 + mp.erf(t / deviation / mp.sqrt(2))) / 2]
        for n in range(0, first, -1):
            below.insert(0, (n * below[1] - t * below[0]) / variance)
    elif t < 0:
        return []
    values = [0] * (2 - len(below)) + [MPZ(int(mp.ldexp(value, bits))) for value in below]
    step, spread = int(mp.ldexp(t, bits)), int(mp.ldexp(variance, bits))
    start = 2 - len(values)
    for n in range(1, count + first):
        values.append(((step * values[-1] + spread * values[-2]) >> bits) // n)
    return values[first - start :]
