"""The profiles of an integrand, and its spread by quadrature: value, error and scale, stacked."""

import math

import numpy as np

from symgeom.numerics.float64.angles import slope_integral
from symgeom.numerics.float64.ball import TINY, times_power_of_two
from symgeom.numerics.float64.floats import EPS, FLOOR, Array
from symgeom.numerics.float64.mesh import Mesher
from symgeom.numerics.float64.pair import correlate
from symgeom.numerics.float64.profile import Profile, profiles

SPREAD_TOLERANCE = 8e-11  # a little inside what ξ promises
_SPREAD_TARGET = 5.5e-12  # what leaves room for a table's own error
_ALL_CANCELS = 1e-6  # At a smaller angle, a difference of kernels has no digits worth trying for.
_FINEST_DETAIL = 1e-9  # Narrower panels come from a singular point, and are no scale of the function.
_MOST_PROFILES = 256  # that a function remembers
_MAX_SLOPE_PANELS = 2000  # With more, one spread would take many seconds.


class Function:
    """An integrand at fixed parameters, which remembers the profiles that it was last asked for."""

    def __init__(self, mesher: Mesher) -> None:
        self.integrand, self._mesher = mesher.integrand, mesher
        self._profiles: dict[tuple[float, int], Profile] = {}

    def profiles(self, variances: Array, side: int = 1) -> list[Profile]:
        wanted = variances.tolist()
        if len(self._profiles) > _MOST_PROFILES and any((q, 1) not in self._profiles for q in wanted):
            self._profiles.clear()
        if missing := sorted({q for q in wanted if (q, 1) not in self._profiles}):
            for q, profile in zip(missing, profiles(self._mesher, np.sqrt(missing)), strict=True):
                self._profiles[q, 1], self._profiles[q, -1] = profile, profile.mirrored()
        return [self._profiles[q, side] for q in wanted]


def spread(f: Function, slope: Function, variances: Array, theta: float, side: int, for_table: bool) -> Array:
    """E[(f(u) − f(v))²] at equal variances and correlation side·cos θ, on its own scale."""
    if theta == 0 and side > 0:
        return np.zeros((3, len(variances)))
    own = f.profiles(variances)
    norm, fault = times_power_of_two([[p.norm for p in own], [p.error for p in own]], [p.shift for p in own])
    norm, fault = norm / (2 * math.pi) ** 0.25, fault / (2 * math.pi) ** 0.25
    value, error = np.zeros(len(own)), np.full(len(own), np.inf)
    if side < 0 or theta > _ALL_CANCELS:
        value = 2 * (norm**2 - correlate(own, f.profiles(variances, side), theta, outer=False)[0])
        # An error in f moves both terms alike. Only the rounding of the two sums does not cancel.
        error = 4 * fault * (np.sqrt(np.abs(value)) + fault) + 30 * EPS * norm**2 + TINY
    is_lost = ~(error <= _SPREAD_TARGET * value + FLOOR) & np.isfinite(fault)
    if is_lost.any() and not for_table and _finest(slope, variances[is_lost]) == _FINEST_DETAIL:
        # At a singular point slopes cost seconds, so there the difference stands as long as it keeps the promise.
        is_lost &= ~(error <= SPREAD_TOLERANCE * value)
    if is_lost.any():
        value[is_lost], error[is_lost] = _by_slopes(slope, variances[is_lost], theta if side > 0 else math.pi - theta)
    return np.array([value, error, value])


def _finest(f: Function, variances: Array) -> float:
    return max(_FINEST_DETAIL, min(np.diff(profile.edges).min() for profile in f.profiles(variances)))


def _by_slopes(slope: Function, variances: Array, angle: float) -> Array:
    """The spread is 2q times the integral of E[f′(u)·f′(v)] over c."""

    def kernel(rows: Array, angles: Array) -> tuple[Array, Array]:
        found = np.empty((3, *angles.shape))
        for column, t in enumerate(angles[0].tolist()):
            own, other = (slope.profiles(variances[rows], side) for side in (1, 1 if t <= math.pi / 2 else -1))
            found[..., column] = correlate(own, other, min(t, math.pi - t), outer=False)
        return found[0], found[1]

    if max(len(profile.edges) for profile in slope.profiles(variances)) > _MAX_SLOPE_PANELS:
        return np.full((2, len(variances)), np.nan)
    total = slope_integral(kernel, np.full(len(variances), angle), _SPREAD_TARGET, _finest(slope, variances))
    return 2 * variances * total + [[0], [TINY]]
