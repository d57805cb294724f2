"""Evidence for the audit: quadrature and real networks, for the paper's own activation Φ."""

import math
from dataclasses import dataclass
from typing import Any

from mpmath import mpf

from symgeom.checks.reference import values as reference
from symgeom.laws.laws import derive
from symgeom.networks.inputs import Geometry
from symgeom.networks.simulation.ensemble import simulate
from symgeom.numerics.float64.floats import Array

PHI = "normal_cdf"
WIDTH = 20_000
DIGITS = 30
# A sample mean may be off by this many standard errors, and by this multiple of 1/width for the finite width.
_STANDARD_ERRORS, _WIDTH_BIAS = 4.5, 50


@dataclass(frozen=True)
class Evidence:
    method: str
    value: mpf | float
    error: mpf | float
    tolerance: mpf | float

    def admits(self, value: mpf | float) -> bool:
        return bool(abs(self.value - value) <= self.tolerance)


def integrated(law: str, digits: int = DIGITS, /, **arguments: object) -> Evidence:
    found = reference.integrated(derive(PHI)[law], arguments, DIGITS)
    return Evidence("quadrature", found.value, found.error, abs(found.value) / 10**digits + found.error)


def networks(depth: int = 1, count: int = 100, /, *, widths: Any = (), **arguments: Any) -> Geometry:
    return simulate(
        PHI, widths=widths or [WIDTH] * depth, networks=count, seed=1808, **{k: _plain(v) for k, v in arguments.items()}
    )


def _plain(value: Any) -> Any:
    return value if isinstance(value, int | tuple) else float(value)


def sampled(values: Array, width: int = WIDTH) -> Evidence:
    mean, error = float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values))
    return Evidence("simulation", mean, error, _STANDARD_ERRORS * error + _WIDTH_BIAS / width * abs(mean))
