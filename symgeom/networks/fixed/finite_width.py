"""Corrections at finite width n, to first order in 1/n, as rates at the fixed point of the activity."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from scipy import linalg

from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, UndefinedError
from symgeom.laws.laws import Laws
from symgeom.networks.fixed.record import FixedPoint


@dataclass(frozen=True)
class FiniteWidth(Displayed):
    """To first order in 1/n, at depths t far beyond the activity's depth scale:

    E log g = t·(log χ̄1 + drift/n),  Var log g = t·log_metric_variance/n,  Var D = distance_variance/n.
    A chaotic network narrower than `collapse_width` loses its metric all the same.
    The last two fields are 0 outside the chaotic phase.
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


def _moment(laws: Laws, power: int, slope_power: int, variance: float) -> float:
    """E[φ^power·φ′^slope_power]."""
    return float(laws.formula(f"E[phi(u)^{power}*phi'(u)^{slope_power}]")(q=variance))


def _cross_moment(laws: Laws, left: int, right: int, point: FixedPoint) -> float:
    """E[φ(u)^left·φ(v)^right]."""
    formula = laws.formula(f"E[phi(u)^{left}*phi(v)^{right}]")
    return float(formula(q1=point.q, q2=point.q, c=point.correlation))


def finite_width(laws: Laws, weight_var: float, bias_var: float, point: FixedPoint) -> FiniteWidth:
    slope, chi1 = point.activity_slope, point.chi1
    if laws.chi2.expr is sp.oo:
        raise UndefinedError(f"the finite-width laws need a smooth activation, but {laws.chi2.note}")
    if not 0 < point.q < math.inf:
        raise UndefinedError(f"the finite-width laws need a positive fixed point of the activity. {point.note}")
    if not abs(slope) < 1:
        raise UndefinedError(f"the finite-width laws need |χ0′| < 1, but the activity slope χ0′ is {slope:.6g}")
    if not slope**2 < chi1:
        raise UndefinedError(f"the finite-width laws need χ0′² < χ1, but χ0′² = {slope**2:.6g} and χ1 = {chi1:.6g}")
    at: dict[str, Any] = {"weight_var": weight_var, "bias_var": bias_var, "activity": point.activity}
    gain, fourth = chi1 / weight_var, _moment(laws, 4, 0, point.q)
    beta = 3 * _moment(laws, 0, 4, point.q) / gain**2 - 1
    covariance, variance = _moment(laws, 2, 2, point.q) / gain - point.activity, fourth - point.activity**2
    log_slope = laws.chi1.diff("activity")(**at) / chi1
    log_bend = laws.chi1.diff("activity", 2)(**at) / chi1 - log_slope**2
    response = log_slope / (1 - slope)
    drift = -beta / 2 + (response * laws.chi0.diff("activity", 2)(**at) + log_bend) * variance / (1 - slope**2) / 2
    drift += 2 * log_slope * (covariance + point.activity) / (1 - slope**2 / chi1)
    spread = beta + 2 * response * covariance + response**2 * variance
    if point.phase != "chaotic":
        return FiniteWidth(float(drift), float(spread), 0.0, 0.0)
    width = max(0.0, -drift / math.log(chi1))
    return FiniteWidth(float(drift), float(spread), _distance_variance(laws, at, point, fourth), float(width))


def _distance_variance(laws: Laws, at: dict[str, Any], point: FixedPoint, fourth: float) -> float:
    """The stationary covariance of (mean activity, D) under the linearised map, driven by one neuron's scatter."""
    a, d = point.activity, point.distance
    m31, m22 = _cross_moment(laws, 3, 1, point), _cross_moment(laws, 2, 2, point)
    mixed, scatter = fourth + m22 - 2 * m31 - a * d, 2 * fourth - 8 * m31 + 6 * m22 - d * d
    if scatter < 1e-9 * fourth:
        raise AccuracyError("the network is too close to the edge of chaos for the spread of D to be computed")
    jacobian = [[point.activity_slope, 0], [laws.xi.diff(name)(**at, distance=d) for name in ("activity", "distance")]]
    noise = [[(fourth + m22) / 2 - a * a, mixed], [mixed, scatter]]
    return float(linalg.solve_discrete_lyapunov(np.array(jacobian), np.array(noise))[1, 1])
