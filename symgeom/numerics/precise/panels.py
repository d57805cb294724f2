"""Resolve f(s·z)·exp(−γz²/2) into Chebyshev series on panels, to a given number of digits.

`mpmath.quad` is not used: its tolerance is absolute, it misses distant bumps, and it sums divergent integrals.
"""

import bisect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from operator import add, mul, sub

from mpmath import MPContext, mpf
from mpmath.libmp import MPZ

from symgeom.errors import AccuracyError
from symgeom.mpfunctions import context
from symgeom.numerics.blueprint import Integrand

Maker = Callable[[MPContext], Integrand]
Span = tuple[mpf, mpf]
_HALF_GRID = (2, 5, 9, 14, 20, 32, 56, 128, 1024, 16384)
_MAX_PANELS = 2500
_FOLLOWED = 3.5  # the change in an inner argument that the nodes of a panel can follow
_SATURATED = 700  # Beyond this an inner argument has left its function flat to 300 digits.
_INSET = 2.0**-20  # An end of a panel may be singular, so it is looked at from this share inside.
_SINGULAR = 2.0**-10  # A panel this narrow that fails at a break is singular there, and is cut at an eighth.
_WIDE = 1e-6  # for its place: on a narrower panel an inner argument may cancel beyond 25 digits


class Diverges(AccuracyError):
    """The integrand does not die away under the Gaussian."""


@dataclass(frozen=True)
class Panel:
    """unit·Σ coefficients[k]·T_k on [lo, hi], with integer coefficients."""

    lo: mpf
    hi: mpf
    unit: mpf
    coefficients: list[int]


@dataclass(frozen=True)
class Resolved:
    """Deltas are (z, order, weight), with the envelope multiplied in. `size` is the L1 or L2 norm of the panels."""

    panels: list[Panel]
    deltas: list[tuple[mpf, int, mpf]]
    size: mpf
    error: mpf


class Survey:
    """f(s·z)·exp(−γz²/2) at a precision that keeps the digits, and panels in z on which no feature of it can hide.

    If f is even or odd, they cover only z > 0.
    """

    def __init__(self, make: Maker, variance: mpf, gamma: mpf, digits: int) -> None:
        self.mp = mp = _context_for(make, variance, digits)
        self.f, self.s, self.gamma, self.digits = make(mp), mp.sqrt(variance), mp.mpf(gamma), digits
        self.breaks = [mp.mpf(place) / self.s for place in self.f.breaks]
        reach = max([_HALF_GRID[-1], *(2 * abs(z) for z in self.breaks)])
        edges = {mp.zero, *self.breaks, *(side * mp.mpf(z) for z in (*_HALF_GRID, reach) for side in (-1, 1))}
        uncut = list(pairwise(sorted(z for z in edges if z >= 0 or not self.f.parity)))
        self.panels = _initial_panels(make, mp, self.s, self.breaks, list(uncut))
        self.is_plain = not self.breaks and len(self.panels) == len(uncut)

    def sample(self, lo: mpf, hi: mpf, at: Iterable[mpf]) -> list[mpf]:
        piece, width, decay = self.f.pieces[bisect.bisect_right(self.breaks, lo)].value, hi - lo, -self.gamma / 2
        return [piece(self.s * z) * self.mp.exp(decay * z * z) for z in (lo + width * node for node in at)]


def order_for(digits: int) -> int:
    return 8 * math.ceil(digits / 5)


def resolve(survey: Survey, norm: int) -> Resolved:
    mp, s, breaks, sample, digits = survey.mp, survey.s, survey.breaks, survey.sample, survey.digits
    order, bits = order_for(digits), math.ceil(3.33 * digits) + 24
    nodes, transform = _chebyshev(order, bits)
    nodes, tolerance = [mp.mpf(node) for node in nodes], mp.mpf(10) ** -digits
    spacings, pending = [mp.sqrt(t * (1 - t)) for t in nodes[::2]], survey.panels
    panels, mass, fault, work = [], mp.zero, mp.zero, 0
    while pending:
        probes = [[abs(v) for v in sample(lo, hi, [*nodes[:: order // 4], nodes[-1]])] for lo, hi in pending]
        bounds = [(hi - lo) * max(probe) ** norm for (lo, hi), probe in zip(pending, probes, strict=True)]
        total = mass + max(bounds) / order**2
        fits = []
        for (lo, hi), bound in zip(pending, bounds, strict=True):
            if bound <= (tolerance / 1e6) ** norm * total:
                continue
            if max(-lo, hi) == _HALF_GRID[-1] and all(abs(z) < _HALF_GRID[-2] for z in breaks):
                raise Diverges("the integrand grows as fast as the Gaussian falls")
            values = sample(lo, hi, nodes)
            if not all(isinstance(value, mp.mpf) and mp.isfinite(value) for value in values):
                raise AccuracyError(f"the integrand is not real and finite near x = {mp.nstr(s * lo, 6)}")
            unit = mp.ldexp(1, mp.mag(max(map(abs, values))) - bits)
            whole = [MPZ(int(value / unit)) for value in values]
            # An even degree sees only the even part, and an odd one the odd part.
            parts = [list(map(fold, whole, reversed(whole))) for fold in (add, sub)]
            coefficients = [sum(map(mul, row, parts[k % 2])) >> bits for k, row in enumerate(transform)]
            weight = mp.fdot([abs(v) ** norm for v in values[::2]], spacings)
            fits.append((Panel(lo, hi, unit, coefficients), (hi - lo) * weight * 6 / order))
        total, pending, work = mass + mp.fsum(own for _, own in fits), [], work + len(fits)
        for panel, own in fits:
            width = panel.hi - panel.lo
            allowed = tolerance * (total / width) ** (mp.one / norm) / panel.unit
            kept, dropped = list(panel.coefficients), 0
            while kept and dropped + abs(kept[-1]) <= max(allowed, 2**12):
                dropped += abs(kept.pop())
            if len(kept) <= order - 4:
                panels.append(Panel(panel.lo, panel.hi, panel.unit, kept))
                mass, fault = mass + own, fault + width * ((2 * dropped + order) * panel.unit) ** norm
            elif work > _MAX_PANELS or width < abs(panel.lo) * mp.eps * 1e6:
                raise AccuracyError(f"the integrand oscillates or is singular near x = {mp.nstr(s * panel.lo, 6)}")
            else:
                side = ((panel.lo in breaks) - (panel.hi in breaks)) * (width < _SINGULAR)
                cut = panel.lo + width * (1 / 2 - side * 3 / 8)
                pending += [(panel.lo, cut), (cut, panel.hi)]
    if parity := survey.f.parity:
        signs = [parity * (-1) ** k for k in range(order)]
        panels += [Panel(-p.hi, -p.lo, p.unit, list(map(mul, signs, p.coefficients))) for p in panels]
        mass, fault = 2 * mass, 2 * fault
    deltas = _deltas(survey.f, mp, s, survey.gamma)
    size, error = (part ** (mp.one / norm) for part in (mass, fault))
    return Resolved(sorted(panels, key=lambda p: p.lo), deltas, size, error + tolerance * size / 100)


def _deltas(f: Integrand, mp: MPContext, s: mpf, gamma: mpf) -> list[tuple[mpf, int, mpf]]:
    deltas = []
    for place, order, weight in f.deltas:
        z = mp.mpf(place) / s
        for k in range(order + 1):  # Leibniz's rule moves k derivatives on to the envelope.
            slope = mp.sqrt(gamma / 2) ** k * (mp.hermite(k, z * mp.sqrt(gamma / 2)) if z or k % 2 == 0 else 0)
            deltas.append(
                (z, order - k, math.comb(order, k) * slope * weight * mp.exp(-gamma * z * z / 2) / s ** (order + 1))
            )
    return [delta for delta in deltas if delta[2]]


def _context_for(make: Maker, variance: mpf, digits: int) -> MPContext:
    """A precision at which the function itself, which may cancel, keeps the digits."""
    working = digits + 15 + max(0, -context(25).mag(variance) * 3 // 10)
    for _ in range(6):
        samples = []
        for mp in (context(working), context(2 * working + 40)):
            f, s = make(mp), mp.sqrt(variance)
            points = [(z * s, mp.exp(-z * z / 2)) for z in map(mp.mpf, (-9.1, -3.3, -0.9, -0.01, 0.01, 1.1, 3.7, 8.9))]
            samples.append([f.pieces[bisect.bisect_right(f.breaks, x)].value(x) * weight for x, weight in points])
        if max(abs(a - b) for a, b in zip(*samples, strict=True)) <= max(map(abs, samples[1])) * mp.mpf(10) ** -(
            digits + 6
        ):
            return context(working)
        working = 2 * working + 40
    raise AccuracyError("the integrand cancels beyond any reasonable precision")


def _initial_panels(make: Maker, mp: MPContext, s: mpf, breaks: list[mpf], pending: list[Span]) -> list[Span]:
    """Cut until no inner argument changes much on a panel, so that no bump is missed."""
    rough = context(25)
    nodes = [rough.mpf(t) for t in (1 - _INSET, *(math.cos(math.pi * k / 48) ** 2 for k in range(1, 24, 2)), _INSET)]
    pieces = {each: make(each).pieces for each in (rough, mp)}
    panels: list[Span] = []
    while pending:
        lo, hi = pending.pop()
        enough = rough if hi - lo > _WIDE * abs(lo) else mp
        inner = pieces[enough][bisect.bisect_right(breaks, lo)].inner
        start, length = enough.mpf(s * lo), enough.mpf(s * (hi - lo))
        is_near = min(abs(lo), abs(hi)) < 32 and hi - lo > abs(lo) * mp.eps * 1e8 and len(panels) < _MAX_PANELS
        columns = zip(*(inner(start + length * node) for node in nodes), strict=True) if is_near else ()
        if any(map(_may_hide_a_bump, columns)):
            pending += [(lo, (lo + hi) / 2), ((lo + hi) / 2, hi)]
        else:
            panels.append((lo, hi))
    return panels


def _may_hide_a_bump(levels: tuple[mpf, ...]) -> bool:
    """From an inner argument along a panel. Far from 0 it may change more; but a dip may reach 0 between the nodes."""
    ends, inside = levels[:: len(levels) - 1], levels[1:-1]
    sizes = [abs(level) for level in inside]
    least = min(sizes)
    if least < min(sizes[0], sizes[-1]):
        return max(inside) - min(inside) > _FOLLOWED
    change = min(max(inside), _SATURATED) - max(min(inside), -_SATURATED)
    return change > _FOLLOWED + least / 12 or min(map(abs, ends)) < least - _FOLLOWED


@lru_cache(maxsize=8)
def _chebyshev(order: int, bits: int) -> tuple[list[mpf], list[list[int]]]:
    """Nodes on [0, 1], and the first half of the matrix from values to coefficients in fixed point."""
    mp = context(bits // 3 + 15)
    cosines = [mp.cospi(mp.mpf(k) / (2 * order)) for k in range(4 * order)]
    scaled = [MPZ(int(mp.ldexp(cosine, bits + 1) / order)) for cosine in cosines]
    rows = [[scaled[k * (2 * j + 1) % (4 * order)] >> (k == 0) for j in range(order // 2)] for k in range(order)]
    return [(1 + cosines[2 * j + 1]) / 2 for j in range(order)], rows
