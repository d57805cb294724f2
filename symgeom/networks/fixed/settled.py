"""What follows from the laws at a fixed point: its phase, overlap, curvature and depth scales."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgeom.networks.depth.propagation import curvature_limit

# χ1 is promised to 1e-12, so float64 cannot tell a network closer to the edge than this from one on it.
CRITICAL = 1e-12


# An array of floats, or one mpmath number.
Value = Any


@dataclass(frozen=True)
class Settled:
    """`slope` is that of the activity map at the fixed point, and `decay` that of the correlation map."""

    q: Value
    activity: Value
    chi1: Value
    chi2: Value
    slope: Value
    decay: Value
    correlation: Value
    overlap: Value
    distance: Value

    @classmethod
    def plain(cls, weight_var: Value, bias_var: Value, q: Value, activity: Value, *rest: Value) -> "Settled":
        """Of (Dense, φ) repeated. The rest are χ1, χ2, the slope, the gap 1 − c, and the decay."""
        chi1, chi2, slope, gap, decay = rest
        distance = 2 * q * gap / _where(gap > 0, weight_var, 1)
        overlap = _where((gap == 1) & (bias_var == 0), 0, 1 - distance / (2 * _where(activity == 0, np.nan, activity)))
        return cls(q, activity, chi1, chi2, slope, decay, _where(q == 0, np.nan, 1 - gap), overlap, distance)

    def fields(self, dimension: int, tolerance: Value, log: Callable[[Value], Value]) -> dict[str, Value]:
        """Those of a `FixedPoint`. A factor within `tolerance` of 1 counts as 1."""

        def depth(factor: Value) -> Value:
            is_marginal = abs(abs(factor) - 1) <= tolerance
            return _where(is_marginal, np.inf, 0 - 1 / log(_where(is_marginal, 2, abs(factor))))

        chi1, chi2, is_dead = self.chi1, self.chi2, self.activity == 0
        phase = phase_of(chi1, tolerance)
        is_chaotic, is_critical = phase == "chaotic", phase == "critical"
        # A linear network on the edge keeps every overlap, so that none is the limit.
        is_curved, is_straight = is_chaotic & (chi2 < np.inf), is_critical & (chi2 == 0) & (self.activity > 0)
        is_kept = is_straight & (self.distance == 0)
        limit = curvature_limit(_where(is_curved, chi1, 2), _where(is_curved, chi2, 0), dimension)
        straight = dimension / _where(is_dead, np.nan, self.activity)
        return {name: getattr(self, name) for name in ("activity", "q", "chi1", "chi2")} | {
            **{name: _where(is_kept, np.nan, getattr(self, name)) for name in ("overlap", "correlation", "distance")},
            "activity_slope": self.slope,
            "curvature": _where(is_curved, limit, _where(is_straight, straight, np.inf + 0 * self.activity)),
            "activity_depth": depth(self.slope),
            # An activity that dies by the factor χ1 takes the distance with it, and leaves the overlap no rate.
            "correlation_depth": _where(is_dead, _where(chi1 > 0, np.inf, np.nan), depth(self.decay)),
            "phase": phase,
        }


def phase_of(chi1: Value, tolerance: Value) -> Value:
    return _where(chi1 - 1 > tolerance, "chaotic", _where(abs(chi1 - 1) <= tolerance, "critical", "ordered"))


def _where(condition: Value, yes: Value, no: Value) -> Value:
    return np.where(condition, yes, no) if np.ndim(condition) else yes if condition else no
