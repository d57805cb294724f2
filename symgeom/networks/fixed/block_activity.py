"""The activity map of a block, as the search needs it."""

import itertools
import math
import operator
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.optimize import elementwise

from symgeom.laws.formula import Formula
from symgeom.networks import parts
from symgeom.networks.fixed.attractor import ActivityMaps, Attractors, attractors, never_falls
from symgeom.networks.fixed.growth import far_beyond, growth
from symgeom.networks.fixed.survey import LAST_DECADE, NOISE, Reading, lattice, middle, point_by_point
from symgeom.networks.layer import Layer
from symgeom.networks.maps.compose import Maps, reads_means
from symgeom.networks.moments import Arithmetic, Moments
from symgeom.numerics.float64.floats import Array

Read = Callable[[Formula, Array], Array]
_FOLLOWED_STEPS = 200


class BlockActivity:
    """The mean μ over the neurons may pass from block to block and add to the activity A. A fixed point keeps the
    share μ/√A too, so the map is taken at the share that it keeps, and is then a function of A alone."""

    def __init__(self, block: parts.Part) -> None:
        self.block, self.layer = block, point_by_point()
        units = {part for part in block.walk() if isinstance(part, parts.Unit)}
        self._residuals = [part for part in parts.Serial(block).parts if isinstance(part, parts.Residual)]
        self.uses_mean = Maps(block).uses_mean
        self._means = {unit: Layer(unit.laws).mean for unit in units} if reads_means(block) else {}
        self.far = far_beyond(map(float, block.settings()), (unit.laws.chi0 for unit in units))

    @cached_property
    def stream(self) -> list[tuple[float, parts.Serial]]:
        """If the block only adds to what it is given, its branches, each after the factor that the activity has
        gained where it joins. Else empty."""
        if len(residuals := self._residuals) < len(parts.Serial(self.block).parts):
            return []
        gains = list(itertools.accumulate((part.skip**2 for part in residuals), operator.mul))
        return (
            [(float(gain), part.branch) for gain, part in zip(gains, residuals, strict=True)] if gains[-1] == 1 else []
        )

    @cached_property
    def has_drifting_mean(self) -> bool:
        """Of a stream: whether its mean over the neurons adds up."""
        is_kept = math.prod(part.skip for part in self._residuals) == 1
        return is_kept and bool(self.after(self.rough, np.array([self.far]), 0).mean.any())

    def after(self, read: Read, activity: Array, mean: Array | int, part: parts.Part | None = None) -> Moments:
        """The block, or one part of it."""

        def unit(part: parts.Unit, now: Moments) -> Moments:
            output = read(part.laws.chi0, now.activity)
            if not self._means:
                return Moments(output)
            mean = read(self._means[part], now.activity)
            return Moments(output, np.where(np.abs(mean) ** 2 <= NOISE**2 * np.abs(output), 0, mean))

        found = Arithmetic(np.float64, unit, np.sqrt).after(part or self.block, Moments(activity, mean))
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
        (maps, is_monotone), activity, mean = self._search, np.array([start]), np.zeros(1)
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
        def added(activity: Array) -> Array:
            branches = ((gain, self.after(self.rough, activity, 0, branch)) for gain, branch in self.stream)
            return np.sum([(found.activity - found.mean**2) / gain for gain, found in branches], axis=0)

        is_sum = self.stream and not self.has_drifting_mean
        return growth(partial(self.following, self.rough), self.far, added if is_sum else None)
