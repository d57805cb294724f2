"""K and K̇ of one activation, with the angle between two outputs kept to its digits however near 0 or π it is.

A chaotic network magnifies the rounding of a correlation near ±1 until nothing else is left, and across a kink K̇ moves
with its square root.
"""

import math
import threading
from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np

from symgeom.laws.laws import Laws
from symgeom.networks.layer import ANY_VARIANCES, Layer
from symgeom.networks.maps.radial import radial_gap
from symgeom.networks.maps.state import Angle, at, quotient
from symgeom.networks.maps.traits import traits
from symgeom.numerics.float64.arrays import PROMISED_VARIANCES
from symgeom.numerics.float64.floats import EPS, Array
from symgeom.numerics.precise.digits import fraction

# Below this, the rounding of c is more than 1e-13 of 1 − |c|.
CLOSE = 1e-3
# At equal variances ξ takes the place of K. With a kink its tables are dear, so then only up to this gap.
_FAR = 0.1
# Deviations nearer than this share count as equal where only the angle is asked for.
_LEVEL = 1e-12
# A step opens an angle of at most this many times its share of the deviation: z is below 40 wherever there is mass.
_MOST_LEVERAGE = 40
_GAP_TOLERANCE = 1e-10  # as of ξ
_NEGLIGIBLE = 1e-14
_UNDERFLOWING = 1e-280

# How many digits K may lack, for each pair. Only the slow routes ask.
Spare = Callable[[], Array]


class Kernels:
    """Shared by all the layers that have this activation, since tables are dear."""

    def __init__(self, laws: Laws, point_count: int) -> None:
        self.traits, self._laws, self._lock = traits(laws.activation), laws, threading.RLock()
        self.of_points = Layer(laws, ANY_VARIANCES if point_count else PROMISED_VARIANCES, point_count)
        self.most_expanded = 0  # A layer with no more inputs than this takes Mehler's series.
        self.expect(PROMISED_VARIANCES, 0, CLOSE)

    def expect(self, span: tuple[float, float], count: int, reach: float) -> None:
        """About `count` pairs will come, with variances in this span. Those within `reach` of c = ±1 need care."""
        self.reach, self._span, self._parts = reach, span, dict[int, Layer]()
        self.by_c, self._by_gap = Layer(self._laws, span, count, c_is_exact=True), Layer(self._laws, span)
        self._rough = cache(
            lambda digits: Layer(self._laws, span, count, c_is_exact=True, tolerance=10.0 ** (digits - 12))
        )
        # With a kink away from 0 closed forms cancel, and at 12 digits would leave most slopes to quadrature.
        self._slopes = Layer(self._laws, span, tolerance=1e-10) if self.traits.breaks_off_centre else self._by_gap

    def by_correlation(self, q1: Array, q2: Array, c: Array, edge: float, spare: Spare) -> list[Array]:
        """K and K̇, where c is at least `edge` from ±1. K may lack its `spare` digits."""
        if (both := self.by_c.closed_kernels(q1, q2, c, edge)) is not None:
            return both
        with self._lock:
            point = {"q1": q1, "q2": q2, "c": c, "one_minus_c": 1 - c, "one_plus_c": 1 + c}
            # That lets a closed form pass which cancels. Tables would only be made twice.
            kernel, digits = np.empty(c.shape), np.broadcast_to(spare() * self._laws.kernel.plan.is_closed, c.shape)
            for count in range(int(digits.min()), int(digits.max()) + 1):
                if (rows := digits == count).any():
                    part = {name: np.broadcast_to(values, c.shape)[rows] for name, values in point.items()}
                    kernel[rows] = self._rough(count).evaluator(self._laws.kernel)(part)
            return [kernel, self.by_c.evaluator(self._laws.derivative_kernel)(point)]

    def between(self, old: Angle, new: Angle, gain: Array | None, spare: Spare) -> tuple[Array, Array, Array]:
        """The sign and the gap of two outputs, whose lengths are `new`; and K̇, if the first one's `gain` is given."""
        parity, wants_slope = self.traits.parity, gain is not None
        sign, gap, slope = np.where(old.sign > 0, 1.0, parity), np.zeros(len(old.gap)), np.zeros(len(old.gap))
        is_level = (old.excess == 0) & ((old.gap < _FAR) | (not self.traits.has_breaks)) & (not wants_slope)
        is_close = (sign != 0) & (is_level | (old.gap + quotient(old.step**2, old.size) < self.reach) & (old.size > 0))
        is_near_edge = wants_slope & (old.gap < self.reach) | is_close
        if len(rows := np.flatnonzero(~is_close)):
            cosine, slope[rows] = self._plainly(
                old[rows], new.size[rows], ~is_near_edge[rows] & wants_slope, lambda: at(spare(), rows)
            )
            sign[rows], gap[rows] = np.where(cosine < 0, -1, 1), 1 - np.abs(cosine)
            is_close[rows] = (gap[rows] < self.reach) & ((sign[rows] > 0) | (old.sign[rows] < 0))
        if self.traits.jumps_off_centre and len(rows := np.flatnonzero(is_close)):
            # A jump opens the angle to about its root, which a subtraction often gives well; and K̇ has a ridge there.
            cosine, error = self._by_gap.closed_cosine(old.first[rows], old.second[rows], old.gap[rows], old.sign[rows])
            gap[rows] = 1 - sign[rows] * cosine
            is_close[rows] = ~((error <= _GAP_TOLERANCE * gap[rows]) & (gap[rows] < 1))
        if len(rows := np.flatnonzero(is_close & (new.size > 0))):
            gap[rows] = self._close_gap(old[rows], new[rows], sign[rows])
        if gain is not None:
            # Equal inputs need only the one-point laws, as do opposite ones if φ is even or odd.
            is_same = (old.gap == 0) & (old.excess == 0) & (old.size > 0) & ((old.sign > 0) | (parity != 0))
            slope[is_same] = (np.where(old.sign > 0, 1, -parity) * gain)[is_same]
            if len(rows := np.flatnonzero(is_near_edge & ~is_same)):
                slope[rows] = self._two_points(self._slopes, "derivative_kernel", old[rows])
        if self.traits.jumps_off_centre:
            # The chance that a jump lies between two inputs turns on q1 − q2, which the two floats round.
            step = np.abs(quotient(old.step, old.lengths[0]))
            for row in np.flatnonzero((old.gap < CLOSE) & (EPS * step > _LEVEL * (2 * old.gap + step**2))).tolist():
                sign[row], gap[row], slope[row] = self._in_digits(old[row], step[row], wants_slope)
        return sign, np.where(new.size > 0, gap.clip(0, 1), 0), slope

    def _plainly(self, old: Angle, size: Array, with_slope: Array, spare: Spare) -> Array:
        """The cosine of outputs whose lengths multiply to `size`; and K̇ in the rows `with_slope`, far from c = ±1."""
        found, is_level = np.zeros((2, len(size))), ~with_slope & (old.excess == 0) & (size > _UNDERFLOWING)
        if len(rows := np.flatnonzero(with_slope)):
            point = old.first[rows], old.second[rows], (old.sign * (1 - old.gap))[rows], old.gap[rows].min()
            found[:, rows] = self.by_correlation(*point, lambda: at(spare(), rows))
        if len(rows := np.flatnonzero(~with_slope & ~is_level)):
            found[0, rows] = self._two_points(self._by_gap, "kernel", old[rows])
        found[0] = quotient(found[0], size)
        if len(rows := np.flatnonzero(is_level)):  # The tables of ψ have one axis fewer.
            with self._lock:
                found[0, rows] = self._by_gap.overlap(old.first[rows], old.gap[rows], old.sign[rows])
        return found

    def _close_gap(self, old: Angle, new: Angle, sign: Array) -> Array:
        """The sum of what the angle opens, what the difference in length opens, and what breaks the symmetry."""
        # Far from opposite inputs, K is simply followed from c = 1 down.
        is_mirrored = (old.sign < 0) & ((self.traits.parity != 0) | (sign < 0) | (old.gap < CLOSE))
        old_gap = np.where((old.sign > 0) | is_mirrored, old.gap, 2 - old.gap)
        is_level = np.abs(old.step) <= _LEVEL * old.lengths[0] * (not self.traits.jumps_off_centre)
        shortfall, is_open = np.zeros(len(sign)), (old_gap > 0) & (old.size > 0)
        with self._lock:
            if len(rows := np.flatnonzero(is_open & is_level)):
                shortfall[rows] = self._slopes.distance(old.first[rows], old_gap[rows]) / 2
            if len(rows := np.flatnonzero(is_open & ~is_level)):
                slopes = self._slopes.mean_slope_kernel(old.first[rows], old.second[rows], old_gap[rows])
                shortfall[rows] = (old.size * old_gap)[rows] * slopes
            for side in (1, -1) if not self.traits.parity else ():
                if len(rows := np.flatnonzero(is_mirrored & (sign == side))):
                    if side not in self._parts:
                        self._parts[side] = Layer(self.traits.part_of_parity(-side), self._span)
                    shortfall[rows] += 2 * self._two_points(self._parts[side], "kernel", old[rows], 1)
        gap, step = shortfall / new.size, np.abs(old.step)
        if self.traits.is_homogeneous and old.size.all():
            return gap
        most = (_MOST_LEVERAGE * step) ** 2 + self.traits.jumps_off_centre * step * old.lengths[0]
        if len(rows := np.flatnonzero(most > _NEGLIGIBLE * old_gap * old.size)):
            shorter, activity = np.minimum(*old.lengths), np.where(old.excess > 0, new.first, new.second)
            gap[rows] += radial_gap(self.traits.terms, shorter[rows], step[rows], activity[rows])
        return gap

    def _two_points(self, layer: Layer, law: str, old: Angle, sign: int = 0) -> Array:
        with self._lock:
            return layer.two_points(layer.laws[law], old.first, old.second, old.gap, sign or old.sign)

    def _in_digits(self, old: Angle, step: float, wants_slope: bool) -> tuple[float, float, float]:
        q2, digits = Fraction(float(old.second)), 20 - int(math.log10(step))
        point = {"q1": q2 + Fraction(float(old.excess)), "q2": q2, "c": int(old.sign) * (1 - Fraction(float(old.gap)))}
        values = (
            *(self._laws.chi0.evalf(digits, q=point[name]) for name in ("q1", "q2")),
            self._laws.kernel.evalf(digits, **point),
        )
        first, second, kernel = (fraction(value, "a law") for value in values)
        square = kernel**2 / (first * second) if kernel else 0
        gap = (1 - square) / (1 + math.sqrt(square))
        slope = float(self._laws.derivative_kernel.evalf(17, **point)) if wants_slope else 0.0
        return -1.0 if kernel < 0 else 1.0, float(gap), slope
