"""The profiles of an integrand, and its spread by quadrature: value, error and scale, stacked."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from symgeom.numerics.blueprint import Integrand
from symgeom.numerics.float64.ball import TINY, times_power_of_two
from symgeom.numerics.float64.floats import EPS, FLOOR, Array, gauss_legendre
from symgeom.numerics.float64.mesh import Mesher
from symgeom.numerics.float64.pair import correlate
from symgeom.numerics.float64.profile import Profile, profiles

SPREAD_TOLERANCE = 8e-11  # a little inside what ξ promises
_SPREAD_TARGET = 5.5e-12  # what leaves room for a table's own error
_ALL_CANCELS = 1e-6  # At a smaller angle, a difference of kernels has no digits worth trying for.
_FINEST_DETAIL = 1e-9  # Narrower panels come from a singular point, and are no scale of the function.
# The Gauss rules to try, by the angle as a share of the finest detail: far below that, the integrand is a low power.
_ORDERS = ((1e-11, (1, 2)), (1e-2, (2, 3, 5)), (math.inf, (7, 10, 16)))
_MOST_PROFILES = 256  # that a function remembers
_MAX_SLOPE_PANELS = 2000  # With more, one spread would take many seconds.


class Function:
    """An integrand at fixed parameters, which remembers the profiles that it was last asked for."""

    def __init__(self, integrand: Integrand) -> None:
        self.integrand = integrand
        self._mesher = Mesher(integrand)
        self._profiles: dict[tuple[float, int], Profile] = {}

    def profiles(self, variances: Array, side: int = 1) -> list[Profile]:
        wanted = variances.tolist()
        if len(self._profiles) > _MOST_PROFILES and any((q, 1) not in self._profiles for q in wanted):
            self._profiles.clear()
        if missing := sorted({q for q in wanted if (q, 1) not in self._profiles}):
            for q, profile in zip(missing, profiles(self._mesher, np.sqrt(missing)), strict=True):
                self._profiles[q, 1], self._profiles[q, -1] = profile, profile.mirrored()
        return [self._profiles[q, side] for q in wanted]


def spread(f: Function, slope: Function, variances: Array, theta: float, side: int) -> Array:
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
    if np.any(is_lost := ~(error <= _SPREAD_TARGET * value + FLOOR) & np.isfinite(fault)):
        value[is_lost], error[is_lost] = _by_slopes(slope, variances[is_lost], theta if side > 0 else math.pi - theta)
    return np.array([value, error, value])


def _by_slopes(slope: Function, variances: Array, angle: float) -> Array:
    """Price's theorem: the spread is 2q·∫ E[f′(u)·f′(v)]·sin t dt over the angle, in which nothing cancels."""

    def integrand(t: float) -> Array:
        side = 1 if t <= math.pi / 2 else -1
        mirror = slope.profiles(variances, side)
        return correlate(slope.profiles(variances), mirror, min(t, math.pi - t), outer=False)[:2] * math.sin(t)

    if max(len(profile.edges) for profile in slope.profiles(variances)) > _MAX_SLOPE_PANELS:
        return np.full((2, len(variances)), np.nan)
    finest = max(_FINEST_DETAIL, min(np.diff(profile.edges).min() for profile in slope.profiles(variances)))
    cuts = [angle / 4**k for k in range(max(0, math.ceil(math.log(angle / finest, 4))) + 1)] + [0.0]
    total = np.zeros((2, len(variances)))
    for hi, lo in itertools.pairwise(cuts):
        orders = next(orders for share, orders in _ORDERS if hi < share * finest)
        total += _adaptive(integrand, lo, hi, np.abs(total[0]), orders, depth=6)
    return 2 * variances * total + [[0], [TINY]]


def _adaptive(
    integrand: Callable[[float], Array], lo: float, hi: float, scale: Array, orders: tuple[int, ...], depth: int
) -> Array:
    previous = np.inf
    for order in orders:
        nodes, weights = gauss_legendre(order)
        result = (hi - lo) * np.tensordot(weights, [integrand(lo + (hi - lo) * node) for node in nodes], 1)
        change, previous = np.abs(result[0] - previous), result[0].copy()
        if (
            np.all(change <= _SPREAD_TARGET * np.maximum(scale, np.abs(result[0])) + result[1])
            or not np.isfinite(result).all()
        ):
            break
    else:
        if depth:
            middle, scale = (lo + hi) / 2, np.maximum(scale, np.abs(result[0]))
            return np.add(
                *(_adaptive(integrand, *half, scale, (7, 10), depth - 1) for half in ((lo, middle), (middle, hi)))
            )
    result[1] += change
    return result
