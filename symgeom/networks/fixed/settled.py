"""What follows from the laws at a fixed point: its phase, overlap, curvature and depth scales."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgeom.networks.depth.propagation import curvature_limit

# χ1 is promised to 1e-12, so float64 cannot tell a network closer to the edge than this from one on it.
CRITICAL = 1e-12


@dataclass(frozen=True)
class Settled:
    """Arrays of floats, or mpmath numbers. `gap` is 1 − c, and `decay` the slope of the correlation map there."""

    weight_var: Any
    bias_var: Any
    q: Any
    activity: Any
    chi1: Any
    chi2: Any
    slope: Any
    gap: Any
    decay: Any

    def fields(self, dimension: int, tolerance: Any, log: Callable[[Any], Any]) -> dict[str, Any]:
        """Those of a `FixedPoint`. A factor within `tolerance` of 1 counts as 1."""

        def depth(factor: Any) -> Any:
            is_marginal = abs(abs(factor) - 1) <= tolerance
            return _where(is_marginal, np.inf, 0 - 1 / log(_where(is_marginal, 2, abs(factor))))

        q, chi1, chi2, gap = self.q, self.chi1, self.chi2, self.gap
        is_chaotic, is_critical = chi1 - 1 > tolerance, abs(chi1 - 1) <= tolerance
        activity = _where(self.activity == 0, np.nan, self.activity)
        distance = 2 * q * gap / _where(is_chaotic, self.weight_var, 1)
        is_curved, is_straight = is_chaotic & (chi2 < np.inf), is_critical & (chi2 == 0) & (q > 0)
        limit = curvature_limit(_where(is_curved, chi1, 2), _where(is_curved, chi2, 0), dimension)
        dead = _where(self.weight_var == 0, 0, np.nan)
        return {
            "activity": self.activity,
            "q": q,
            "chi1": chi1,
            "chi2": chi2,
            "overlap": _where((gap == 1) & (self.bias_var == 0), 0, 1 - distance / (2 * activity)),
            "correlation": _where(q == 0, np.nan, 1 - gap),
            "distance": distance,
            "activity_slope": self.slope,
            "curvature": _where(is_curved, limit, _where(is_straight, dimension / activity, np.inf + 0 * q)),
            "activity_depth": depth(self.slope),
            # An activity that dies by the factor χ1 takes the distance with it, and leaves the overlap no rate.
            "correlation_depth": _where(q == 0, _where(chi1 > 0, np.inf, dead), depth(self.decay)),
            "phase": _where(is_chaotic, "chaotic", _where(is_critical, "critical", "ordered")),
        }


def _where(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition, yes, no) if np.ndim(condition) else yes if condition else no
