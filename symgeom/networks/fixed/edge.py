"""The edge of chaos: the variances at which χ1 = 1 at a fixed point of the activity."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from symgeom import symbols
from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, UndefinedError
from symgeom.laws.laws import bound, derive
from symgeom.mpfunctions import context
from symgeom.networks.fixed.crossings import NOISE, Crossings, Family, crossings, polish, variance_grid
from symgeom.networks.inputs import nonnegative, scalar
from symgeom.networks.layer import Layer
from symgeom.numerics.float64.floats import Array


@dataclass(frozen=True)
class CriticalPoint:
    """`q` is NaN where every activity is fixed. `stable` says that no small change of the activity grows."""

    weight_var: float
    bias_var: float
    q: float
    activity_slope: float
    stable: bool

    @property
    def gain(self) -> float:
        """Weights have standard deviation gain/√fan_in."""
        return math.sqrt(self.weight_var)

    @property
    def bias_std(self) -> float:
        return math.sqrt(self.bias_var)

    def weight_std(self, fan_in: int) -> float:
        return self.gain / math.sqrt(fan_in)


class CriticalCurve(Displayed):
    """The whole edge, parametrised by q: weight_var = 1/E[φ′²] and bias_var = q − E[φ²]/E[φ′²].

    The points with a negative bias variance belong to no network.
    """

    def __init__(self, phi: Any) -> None:
        self.laws = derive(phi)
        gain = self.laws.chi1.expr.xreplace({symbols.weight_var: sp.S.One})
        if gain in (sp.oo, sp.S.Zero):
            raise UndefinedError(f"there is no edge of chaos: χ1 is {'infinite' if gain else '0'} at every variance")
        self.weight_var = 1 / gain
        self.bias_var = symbols.q - self.laws.chi0.expr / gain

    def __call__(self, q: Any) -> tuple[Array, Array]:
        """weight_var and bias_var at these q."""
        q = nonnegative(q, "q")
        weight_var, bias_var, _ = map(np.array, self.trace(q, strict=True))
        for index in np.argwhere((np.abs(bias_var) < 1e-4 * q) & (self.bias_var != 0)):
            bias_var[tuple(index)] = self.precise_bias(q[tuple(index)])
        return weight_var[()], bias_var[()]

    def trace(self, q: Array, strict: bool = False) -> tuple[Array, Array, Array]:
        """weight_var, bias_var to 1e-12 of q, and the activity slope: enough for a picture."""
        layer = Layer(bound(self.laws), strict=strict)
        with np.errstate(all="ignore"):
            weight_var = 1 / layer.gain(q)
            return weight_var, q - weight_var * layer.activity(q), weight_var * layer.activity_rate(q)

    def precise_bias(self, q: Any) -> Any:
        """At small q its two terms cancel to third order."""
        digits = 25 + 2 * int(abs(math.log10(q)))
        return q - context(digits).mpf(self.laws.chi0.evalf(digits, q=q)) / self.laws.chi1.evalf(
            digits, weight_var=1, q=q
        )

    @property
    def marginal_points(self) -> list[CriticalPoint]:
        """The points with q > 0 at which the activity slope is 1 as well."""
        layer = Layer(bound(self.laws), strict=False)

        def excess_slope(q: Array, _: Any = None) -> Array:
            return np.tanh(layer.activity_rate(q) / layer.gain(q) - 1) / 100

        with np.errstate(all="ignore"):
            grid = variance_grid(False)
            zeros = crossings(excess_slope, excess_slope, grid, excess_slope(grid)[None], np.zeros((1, len(grid))))
        return [
            CriticalPoint(float(w), float(b), float(q), 1.0, False) for q in zeros.q for w, b in [self(q)] if b >= 0
        ]

    def document(self) -> Document:
        page = Document()
        page.heading(2, "The edge of chaos, parametrised by ", symbols.q)
        page.equation(symbols.weight_var, self.weight_var)
        page.equation(symbols.bias_var, self.bias_var)
        return page


def tabulate(page: Document, points: list[CriticalPoint], if_none: str) -> None:
    if not points:
        return page.say(if_none)
    rows = [
        (
            *(f"{v:.13g}".replace("nan", "any") for v in (p.weight_var, p.bias_var, p.q, p.activity_slope)),
            "yes" if p.stable else "no",
        )
        for p in points
    ]
    page.table(("weight_var", "bias_var", "q", "activity slope", "stable"), *rows)


def critical_curve(phi: Any) -> CriticalCurve:
    """The edge of chaos at every bias variance."""
    return CriticalCurve(phi)


def edge_of_chaos(phi: Any, bias_var: Any = 0) -> list[CriticalPoint]:
    """Every point with χ̄1 = 1 at this bias variance, by q. The list is empty if there is none."""
    laws, bias = bound(phi), scalar(nonnegative(bias_var, "bias_var"), "bias_var")
    if laws.chi1.expr in (sp.oo, sp.S.Zero):
        return []
    layer, curve = Layer(laws, strict=False), CriticalCurve(laws)

    def drift(q: Array, _: Any = None) -> Array:
        following = layer.activity(q) / layer.gain(q) + bias
        return (following - q) / (following + q)

    def slope(q: Array, _: Any = None) -> Array:
        gain = layer.gain(q)
        return (layer.activity_rate(q) - layer.activity(q) * layer.one_point(laws.chi1.diff("q"), q) / gain) / gain - 1

    with np.errstate(all="ignore"):
        grid = variance_grid(laws.chi0.closed_form)
        values = drift(grid)
        if np.all(np.abs(values[(grid > 1e-4) & (grid < 1e4)]) <= NOISE):
            return [CriticalPoint(float(1 / layer.gain(1.0)), bias, math.nan, 1.0, True)]
        if np.any(np.isnan(layer.activity(grid) + layer.gain(grid)) & (grid >= 1e-8) & (grid <= 1e4)):
            raise AccuracyError("the edge of chaos cannot be searched: χ0 or χ1 cannot be computed at some variances")
        zeros = crossings(drift, slope, grid, values[None], slope(grid)[None])
        variances = _polished(curve, bias, zeros, slope)
        if bias == 0 and layer.activity(0.0) == 0 and 0 < layer.gain(0.0) < np.inf:
            variances.insert(0, 0.0)
        return [_point(layer, bias, q, grid) for q in variances]


def _polished(curve: CriticalCurve, bias: float, zeros: Crossings, slope: Family) -> list[float]:
    """Where the curve is nearly level, float64 would misplace the crossing."""
    return [
        float(polish(lambda q: (curve.precise_bias(q) - bias) / (bias or q), q, lo, hi, 16))
        if lo < hi and abs(slope(np.array(q), zeros.member)) < 1e-3
        else float(q)
        for q, lo, hi in zip(zeros.q, zeros.lo, zeros.hi, strict=True)
    ]


def _point(layer: Layer, bias: float, q: float, grid: Array) -> CriticalPoint:
    weight_var = float(1 / layer.gain(q))
    slope = float(weight_var * layer.activity_rate(q))
    is_stable = abs(slope) < 1
    if q == 0 and abs(slope - 1) < 1e-12:  # To first order nothing moves, so the next order decides.
        drifts = weight_var * layer.activity(grid) / grid - 1
        is_stable = bool(next(iter(drifts[np.abs(drifts) > 1e-12]), 0) <= 0)
    return CriticalPoint(weight_var, bias, q, slope, is_stable)
