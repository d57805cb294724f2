"""The activity map of a block, for the search; and how an activity that has no bound grows."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.optimize import elementwise

from symgeom.laws.formula import Formula
from symgeom.networks import parts
from symgeom.networks.fixed.asymptotes import LARGE
from symgeom.networks.fixed.attractor import ActivityMaps, Attractors, attractors, never_falls
from symgeom.networks.fixed.survey import LAST_DECADE, NOISE, Reading, lattice, middle, survey
from symgeom.networks.layer import NO_TABLES, Layer
from symgeom.networks.maps.compose import Maps
from symgeom.networks.moments import Arithmetic, Moments
from symgeom.numerics.float64.floats import Array

Read = Callable[[Formula, Array], Array]
# A relative gain a block that is smaller than this is too near rounding to show how it varies.
_LEAST_DRIFT = 1e-9
# Decades past every scale of the block. What the asymptotes leave out falls as 1/√A, so it is then below rounding.
_FAR = 30
_FOLLOWED_STEPS = 200


class BlockActivity:
    """The mean μ over the neurons may pass from block to block and add to the activity A. A fixed point keeps the
    share μ/√A too, so the map is taken at the share that it keeps, and is then a function of A alone."""

    def __init__(self, block: parts.Part) -> None:
        self.block, self.layer = block, Layer(None, NO_TABLES, strict=False)
        units = {part for part in block.walk() if isinstance(part, parts.Unit)}
        self.uses_mean = Maps(block).uses_mean
        self._means = {unit: Layer(unit.laws).mean for unit in units} if self.uses_mean else {}
        settings = [
            float(value) for part in block.walk() for value in vars(part).values() if hasattr(value, "is_number")
        ]
        decades = sum(abs(math.log10(abs(value))) for value in set(settings) if value)
        decades += sum(survey(unit.laws.chi0).decades[LARGE] for unit in units)
        self.far = 10.0 ** min(decades + _FAR, LAST_DECADE / 2)

    def after(self, read: Read, activity: Array, mean: Array | int) -> Moments[Array]:
        def unit(part: parts.Unit, now: Moments[Array]) -> Moments[Array]:
            output = read(part.laws.chi0, now.activity)
            if not self.uses_mean:
                return Moments(output)
            mean = read(self._means[part], now.activity)
            return Moments(output, np.where(np.abs(mean) ** 2 <= NOISE**2 * np.abs(output), 0, mean))

        found = Arithmetic(np.float64, unit, np.sqrt).after(self.block, Moments(activity, mean))
        return Moments(*np.broadcast_arrays(1.0 * found.activity, 1.0 * found.mean, activity)[:2])

    def kept_mean(self, read: Read, activity: Array) -> Array | int:
        if not self.uses_mean or not (start := self.after(read, activity, 0).mean).any():
            return 0

        def gain(share: Array, activity: Array, sign: Array) -> Array:
            found = self.after(read, activity, sign * share * np.sqrt(activity))
            return sign * np.nan_to_num(found.mean / np.sqrt(found.activity)) - share

        found = elementwise.find_root(gain, (0.0, 1.0), args=(activity, np.sign(start)), tolerances={"xatol": 1e-16})
        return np.sign(start) * np.where(found.success, found.x, 1) * np.sqrt(activity)

    def following(self, read: Read, activity: Array, _: Array | None = None) -> Array:
        return self.after(read, activity, self.kept_mean(read, activity)).activity

    @cached_property
    def _search(self) -> tuple[ActivityMaps, bool]:
        # Only the few activities at which some activation is within its scales cost a quadrature.
        maps = ActivityMaps(self.following, self.layer, lattice(-LAST_DECADE, LAST_DECADE))
        return maps, never_falls(*(self.following(Reading(self.layer, side), maps.grid) for side in (-1, 1)))

    def attractor(self, start: float) -> Attractors:
        (maps, is_monotone), activity, mean = self._search, np.array([start]), 0
        found = attractors(maps, activity, is_monotone)
        if not (found.others[0] or found.status[0] == "several") or not np.any(self.kept_mean(self.rough, activity)):
            return found
        for _ in range(_FOLLOWED_STEPS):  # The way to the kept share may decide which of them is reached.
            if maps.grid[0] < activity[0] < self.far:
                now = self.after(self.rough, activity, mean)
                activity, mean = now.activity, now.mean
        return attractors(maps, activity, is_monotone)

    def rough(self, formula: Formula, q: Array) -> Array:
        return middle(self.layer, lambda read: read(formula, q))

    def slope(self, activity: float, mean: float) -> float:
        """The factor by which a small change of the activity, or of the mean with it, goes on in the end."""

        def read(formula: Formula, q: Array) -> Array:
            """The imaginary part carries a derivative, in which nothing cancels."""
            value, rate = (self.layer.one_point(law, np.real(q)) for law in (formula, formula.diff("q")))
            return value + 1j * np.where(np.imag(q) == 0, 0, rate * np.imag(q))

        steps = 1e-20 * np.array([activity or 1, math.sqrt(activity) or 1])
        found = self.after(read, activity + 1j * steps * [1, 0], mean + 1j * steps * [0, 1])
        jacobian = np.imag([found.activity, found.mean]) / steps
        if not mean or not np.isfinite(jacobian).all():
            return float(jacobian[0, 0])
        largest = max(np.linalg.eigvals(jacobian), key=abs)
        return float(math.copysign(abs(largest), largest.real))

    def growth(self) -> tuple[str, float]:
        """The law by which the activity grows in the end, and its factor a block, or its power of the depth."""
        activity = 10.0 ** np.arange(-LAST_DECADE // 2, math.log10(self.far) + 1)
        drift = self.following(self.rough, activity) / activity - 1
        if not drift[-1] < drift[-2] * (1 + _LEAST_DRIFT) + _LEAST_DRIFT:
            return "faster", math.inf
        if drift[-1] > _LEAST_DRIFT and drift[-1] > drift[-2] * (1 - _LEAST_DRIFT) - 1e-14:
            return "geometric", float(1 + drift[-1])
        # A drift of A^(−1/p) a block makes A grow as the power p of the depth. It must be the same over two decades.
        powers = -1 / np.diff(np.log10(drift[drift > _LEAST_DRIFT][-3:]))
        if len(powers) < 2 or abs(powers[1] / powers[0] - 1) > 1e-2:
            return "slower", math.nan
        power = round(float(powers[1]), 2)
        return "linear" if power == 1 else "power", power
