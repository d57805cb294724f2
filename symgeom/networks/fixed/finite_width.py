"""Corrections at finite width n, to first order in 1/n, as rates at the fixed point of the activity."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, UndefinedError
from symgeom.laws.laws import Laws
from symgeom.networks.fixed.record import FixedPoint
from symgeom.networks.fixed.settled import CRITICAL, phase_of
from symgeom.symbols import q

# How one neuron's share of the metric scatters; of the activity; and the two together.
_BETA = "3*E[phi'(u)^4]/E[phi'(u)^2]^2 - 1"
_VARIANCE = "Var[phi(u)^2]"
_MIXED = "E[phi(u)^2*phi'(u)^2]/E[phi'(u)^2]"
# The same for two inputs needs these.
_FOURTH_MOMENTS = ("E[phi(u)^3*phi(v)]", "E[phi(u)^2*phi(v)^2]")
# The scatter of the distance is a difference of fourth moments, and below this share of them it is their error.
_LEAST_SCATTER = 1e-9


@dataclass(frozen=True)
class FiniteWidth(Displayed):
    """To first order in 1/n, at depths t far beyond the activity's depth scale:

    E log g = t·(log χ̄1 + drift/n),  Var log g = t·log_metric_variance/n,  Var D = distance_variance/n.
    A chaotic network narrower than `collapse_width` loses its metric all the same.
    The last two fields are 0 outside the chaotic phase; D has no variance where the activity is unbounded.
    """

    drift: float
    log_metric_variance: float
    distance_variance: float
    collapse_width: float

    def document(self) -> Document:
        page = Document()
        page.heading(2, "Finite width n, to first order in 1/n")
        page.table(
            ("quantity", "value", "meaning"),
            ("drift", f"{self.drift:.10g}", "E log g = t (log chi1 + drift/n)"),
            ("log_metric_variance", f"{self.log_metric_variance:.10g}", "Var log g = t log_metric_variance/n"),
            ("distance_variance", f"{self.distance_variance:.6g}", "Var D = distance_variance/n"),
            ("collapse_width", f"{self.collapse_width:.6g}", "a chaotic network narrower than this collapses"),
        )
        return page


def finite_width(laws: Laws, weight_var: float, bias_var: float, point: FixedPoint) -> FiniteWidth:
    if laws.activation.is_gated:
        raise UndefinedError("the finite-width laws are not known for an activation of two inputs")
    if laws.chi1.expr.is_infinite or not weight_var or laws.chi1.expr == 0:
        raise UndefinedError(f"the finite-width laws need a positive, finite χ1, but {laws.chi1.note or 'it is 0'}")
    if (beta := laws.formula(_BETA)).expr.is_number and not laws.chi1.expr.has(q):
        # The gain and its scatter do not depend on the activity, so it need not settle.
        drift, spread = -float(beta.expr) / 2, float(beta.expr)
    else:
        drift, spread = _log_metric(laws, weight_var, bias_var, point)
    if not math.isfinite(spread):
        raise UndefinedError("the finite-width laws need finite means of φ⁴ and φ′⁴")
    chi1 = float(laws.chi1(weight_var=weight_var, q=point.q if 0 < point.q < math.inf else 1))
    width = max(0.0, -drift / math.log(chi1)) if phase_of(chi1, CRITICAL) == "chaotic" else 0.0
    scatter = _distance_variance(laws, weight_var, bias_var, point) if point.phase == "chaotic" else 0.0
    return FiniteWidth(drift, spread, math.nan if point.phase == "unbounded" else scatter, width)


def _log_metric(laws: Laws, weight_var: float, bias_var: float, point: FixedPoint) -> tuple[float, float]:
    """The drift of log g and its variance, a layer."""
    slope, chi1 = point.activity_slope, point.chi1
    if not 0 < point.q < math.inf:
        raise UndefinedError(f"the finite-width laws need a positive fixed point of the activity. {point.note}")
    if not abs(slope) < 1:
        raise UndefinedError(f"the finite-width laws need |χ0′| < 1, but the activity slope χ0′ is {slope:.6g}")
    if not slope**2 < chi1:
        raise UndefinedError(f"the finite-width laws need χ0′² < χ1, but χ0′² = {slope**2:.6g} and χ1 = {chi1:.6g}")
    at = {"weight_var": weight_var, "bias_var": bias_var, "activity": point.activity}
    beta, variance, mixed = (float(laws.formula(text)(**at)) for text in (_BETA, _VARIANCE, _MIXED))
    log_slope = laws.chi1.diff("activity")(**at) / chi1
    log_bend = laws.chi1.diff("activity", 2)(**at) / chi1 - log_slope**2
    response = log_slope / (1 - slope)
    drift = -beta / 2 + (response * laws.chi0.diff("activity", 2)(**at) + log_bend) * variance / (1 - slope**2) / 2
    drift += 2 * log_slope * mixed / (1 - slope**2 / chi1)
    return float(drift), float(beta + 2 * response * (mixed - point.activity) + response**2 * variance)


def _distance_variance(laws: Laws, weight_var: float, bias_var: float, point: FixedPoint) -> float:
    """The stationary covariance of (mean activity, D) under the linearised map, driven by one neuron's scatter."""
    at = {"weight_var": weight_var, "bias_var": bias_var, "activity": point.activity, "distance": point.distance}
    jacobian = [[point.activity_slope, 0], [laws.xi.diff(name)(**at) for name in ("activity", "distance")]]
    a, d, m4 = point.activity, point.distance, laws.formula(_VARIANCE)(q=point.q) + point.activity**2
    m31, m22 = (laws.formula(text)(q=point.q, c=point.correlation) for text in _FOURTH_MOMENTS)
    mixed, scatter = m4 + m22 - 2 * m31 - a * d, 2 * m4 - 8 * m31 + 6 * m22 - d * d
    noise = np.array([[(m4 + m22) / 2 - a * a, mixed], [mixed, scatter]])
    if scatter < _LEAST_SCATTER * m4:
        raise AccuracyError("the network is too close to the edge of chaos for the spread of D to be computed")
    return float(linalg.solve_discrete_lyapunov(np.array(jacobian), noise)[1, 1])
