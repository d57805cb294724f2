"""The edge of chaos: the variances at which χ1 = 1 at a fixed point of the activity."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from symgeom import symbols
from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.laws.laws import Laws, bound, derive
from symgeom.mpfunctions import context
from symgeom.networks.fixed.attractor import plain_attractors
from symgeom.networks.fixed.crossings import Crossings, crossings, past_a_tie
from symgeom.networks.fixed.refinement import polish
from symgeom.networks.fixed.settled import CRITICAL
from symgeom.networks.fixed.survey import Reading, middle, search_grid, survey
from symgeom.networks.inputs import nonnegative, scalar
from symgeom.networks.layer import NO_TABLES, Layer
from symgeom.numerics.float64.arrays import PROMISED_VARIANCES
from symgeom.numerics.float64.fit import Axis, chebyshev_transform
from symgeom.numerics.float64.floats import Array

# Where a difference is a smaller share of its terms than this, float64 leaves it too few digits.
_LEAST_SHARE = 1e-3
_ALL_BUT_ZERO = 1e-280
_EVERY_VARIANCE = (0.0, math.inf)
_NEARBY = 1.0  # in log q
_RATE_TOLERANCE = 1e-13
_SLOPES = np.array([1, -1, 0])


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


@dataclass(frozen=True)
class Stretch:
    """A piece of the edge, from `start` to `end` by q, inside which every point is stable or none is.

    An end is None where the piece runs off: to q = ∞, or to an infinite weight variance at q = 0.
    """

    start: CriticalPoint | None
    end: CriticalPoint | None
    stable: bool

    @property
    def q(self) -> tuple[float, float]:
        return self.start.q if self.start else 0.0, self.end.q if self.end else math.inf


class CriticalCurve(Displayed):
    """The whole edge, parametrised by q: weight_var = 1/E[φ′²] and bias_var = q − E[φ²]/E[φ′²].

    The points with a negative bias variance belong to no network.
    """

    def __init__(self, laws: Laws) -> None:
        self.laws = laws
        gain = laws.chi1.expr.xreplace({symbols.weight_var: sp.S.One})
        if gain in (sp.oo, sp.S.Zero):
            raise UndefinedError(f"there is no edge of chaos: χ1 is {'infinite' if gain else '0'} at every variance")
        self.weight_var = 1 / gain
        self.bias_var = symbols.q - laws.chi0.expr / gain

    def __call__(self, q: ArrayLike) -> tuple[Array, Array]:
        """weight_var and bias_var at these q."""
        q = nonnegative(q, "q")
        weight_var, bias_var, _ = map(np.array, self.trace(q, strict=True))
        for index in np.argwhere((np.abs(bias_var) < _LEAST_SHARE * q) & (self.bias_var != 0)):
            bias_var[tuple(index)] = _precise_bias(self.laws, q[tuple(index)])
        return weight_var[()], bias_var[()]

    def trace(self, q: Array, strict: bool = False) -> tuple[Array, Array, Array]:
        """weight_var, bias_var to 1e-12 of q, and the activity slope: enough for a picture."""
        layer = Layer(bound(self.laws), strict=strict)
        with np.errstate(all="ignore"):
            weight_var = 1 / layer.gain(q)
            return weight_var, q - weight_var * layer.activity(q), weight_var * layer.activity_rate(q)

    def point(self, q: float) -> CriticalPoint:
        """The point of the edge whose fixed variance is q.

        >>> sg.critical_curve("erf").point(1).stable
        True
        """
        if not scalar(q, "q") > 0:
            raise ArgumentError("q must be positive; edge_of_chaos gives the point at q = 0, if there is one")
        if (bias := float(self(q)[1])) < 0:
            raise UndefinedError(f"no network is on the edge at q = {q:g}: it would need a negative bias variance")
        return _point(_layer(self.laws), bias, float(q))

    @property
    def marginal_points(self) -> list[CriticalPoint]:
        """The points with q > 0 at which the activity slope is ±1, so that stability changes there."""
        zeros, _ = _regimes(bound(self.laws))
        cuts = (self._cut(zeros, k) for k in np.argsort(zeros.q) if _SLOPES[zeros.member[k]])
        return [point for point in cuts if point]

    @property
    def stretches(self) -> list[Stretch]:
        """The whole edge by q, cut where stability changes, and without what would need a negative bias variance.

        >>> [(stretch.stable, round(stretch.q[0], 4)) for stretch in sg.critical_curve("gelu").stretches]
        [(False, 0.0), (True, 3.5616)]
        """
        (zeros, signs), layer = _regimes(bound(self.laws)), _layer(self.laws)
        if signs[0][-1] == 0:
            return [Stretch(only := _point(layer, 0.0, math.nan), only, True)]
        cuts = [_at_zero(layer), *(self._cut(zeros, k) for k in np.argsort(zeros.q)), None]
        spans = zip(itertools.pairwise(cuts), signs, strict=True)
        return [Stretch(*ends, bool(sign.max() < 0)) for ends, sign in spans if sign[-1] < 0]

    def _cut(self, zeros: Crossings, k: int) -> CriticalPoint | None:
        q, slope = float(zeros.q[k]), float(_SLOPES[zeros.member[k]])
        if not slope:
            return _point(_layer(self.laws), 0.0, q)
        weight_var, bias_var = map(float, self(q))
        return CriticalPoint(weight_var, bias_var, q, slope, False) if bias_var >= 0 else None

    def document(self) -> Document:
        page = Document()
        page.heading(2, "The edge of chaos, parametrised by ", symbols.q)
        page.equation(symbols.weight_var, self.weight_var)
        page.equation(symbols.bias_var, self.bias_var)
        return page


def critical_curve(phi: object) -> CriticalCurve:
    """The edge of chaos of an activation at every bias variance: its formulas, and where it is stable.

    >>> [round(point.bias_var, 6) for point in sg.critical_curve("gelu").marginal_points]
    [0.172922]
    """
    return CriticalCurve(derive(phi))


def edge_of_chaos(phi: object, bias_var: float | str = 0) -> list[CriticalPoint]:
    """Every point with χ̄1 = 1 at this bias variance, by q. The list is empty if there is none.

    >>> [round(point.weight_var, 6) for point in sg.edge_of_chaos("tanh", bias_var=0.05)]
    [1.760955]
    """
    laws, bias = bound(phi), scalar(nonnegative(bias_var, "bias_var"), "bias_var")
    if laws.chi1.plan.parts[-1].expr in (sp.oo, sp.S.Zero):
        return []
    layer = _layer(laws)

    def drift(read: Reading, q: Array, _: Array | None = None) -> Array:
        value = np.log((read(laws.chi0, q) / read(laws.chi1, q, -1) + bias) / q)
        (linear, rest, error), (gain, more, its_error) = survey(laws.chi0).split(q, 1), survey(laws.chi1).split(q, 0)
        terms = [rest / q / gain, -more / gain, bias / q]
        return past_a_tie(value, linear / gain, terms, (error / q + its_error) / gain, read.side)

    def placed(q: float, lo: float, hi: float) -> float:
        """Where the curve is nearly level, float64 would misplace the crossing."""
        if lo == hi or np.ptp(drift(Reading(layer), q * np.array([0.99, 1.01]))) > 0.02 * _LEAST_SHARE:
            return float(q)
        return float(polish(partial(_bias_excess, laws, bias), q, lo, hi, 16))

    with np.errstate(all="ignore"):
        zeros = crossings(drift, layer, search_grid(laws.chi0, laws.chi1), 1)
        _need_all(zeros, PROMISED_VARIANCES if len(zeros.q) else _EVERY_VARIANCE)  # No edge is a verdict on all.
        if zeros.end_signs[0, 0] == 0:
            return [_point(layer, bias, math.nan)]
        points = [_point(layer, bias, q) for q in map(placed, zeros.q, zeros.lo, zeros.hi)]
        return [first, *points] if bias == 0 and (first := _at_zero(layer)) else points


@lru_cache(maxsize=32)
def _regimes(laws: Laws) -> tuple[Crossings, list[Array]]:
    """Along the edge: where the activity slope passes 1 and −1 and the bias variance 0, and their signs between."""

    def excess(read: Reading, q: Array, member: Array) -> Array:
        """Positive where the slope is above 1, where it is below −1, and where the bias variance is negative."""
        side = _SLOPES[member]
        top = np.where(side == 0, read(laws.chi0, q) / q, side * read(laws.chi0.diff("q"), q, side))
        return np.where(top <= 0, -np.inf, np.log(top / read(laws.chi1, q, -1)))

    with np.errstate(all="ignore"):
        zeros = crossings(excess, _layer(laws), search_grid(laws.chi0, laws.chi1), len(_SLOPES))
    _need_all(zeros)
    signs = [zeros.end_signs[:, 0]]
    for k in np.argsort(zeros.q):
        signs.append(np.where(np.arange(len(_SLOPES)) == zeros.member[k], zeros.after[k], signs[-1]))
    return zeros, signs


def _layer(laws: Laws) -> Layer:
    return Layer(bound(laws), NO_TABLES, strict=False)


def _need_all(zeros: Crossings, span: tuple[float, float] = _EVERY_VARIANCE) -> None:
    if len(failed := zeros.grid[zeros.failures.any(axis=0) & (span[0] <= zeros.grid) & (zeros.grid <= span[1])]):
        q = failed[0]
        raise AccuracyError(f"the edge of chaos cannot be searched: χ0 or χ1 cannot be computed at q = {q:.3g}")
    if np.isnan(zeros.q).any() or zeros.is_open.any():
        raise AccuracyError("a point of the edge of chaos has a q or a weight variance beyond the range of float64")


def _precise_bias(laws: Laws, q: float) -> float:
    """Its two terms cancel: at small q to third order."""
    digits = 25 + 2 * int(abs(math.log10(q)))
    return q - context(digits).mpf(laws.chi0.evalf(digits, q=q)) / laws.chi1.evalf(digits, weight_var=1, q=q)


def _bias_excess(laws: Laws, bias: float, q: float) -> float:
    return (_precise_bias(laws, q) - bias) / (bias or q)


def _at_zero(layer: Layer) -> CriticalPoint | None:
    """Without a bias, the point at which the activity dies away. Its slope is 1, so the next order decides."""
    if not (layer.activity(0.0) == 0 and 0 < layer.gain(0.0) < np.inf):
        return None
    with np.errstate(all="ignore"):
        weight_var = 1 / middle(layer, lambda read: read(layer.laws.chi1, np.array([_ALL_BUT_ZERO])))
        fate = plain_attractors(layer, weight_var, np.zeros(1), _ALL_BUT_ZERO / weight_var[0])
    return CriticalPoint(float(weight_var[0]), 0.0, 0.0, 1.0, bool(fate.status[0] == "zero"))


def _point(layer: Layer, bias: float, q: float) -> CriticalPoint:
    with np.errstate(all="ignore"):
        weight_var = float(1 / layer.gain(1.0 if math.isnan(q) else q))
    if not 0 < weight_var < math.inf:
        raise AccuracyError(f"the edge of chaos at q = {q:.6g} has a weight variance beyond the range of float64")
    if math.isnan(q):
        return CriticalPoint(weight_var, bias, q, 1.0, True)
    slope = weight_var * _activity_rate(layer, q)
    if abs(slope - 1) > CRITICAL:
        return CriticalPoint(weight_var, bias, q, slope, abs(slope) < 1)
    zeros, signs = _regimes(layer.laws)  # Rounding hides on which side of 1 the slope is, but its neighbours tell.
    return CriticalPoint(weight_var, bias, q, slope, bool(signs[np.count_nonzero(zeros.q < q)][0] < 0))


@np.errstate(all="ignore")
def _activity_rate(layer: Layer, q: float) -> float:
    """From χ0 nearby, if its series shows that to be as accurate: to derive χ0′ takes as long as the whole search."""
    nearby = Axis(q * math.exp(-_NEARBY / 2), q * math.exp(_NEARBY / 2), "log")
    series = chebyshev_transform(layer.activity(nearby.nodes()), 0)
    rate, error = chebyshev.chebval(0, chebyshev.chebder(series)), len(series) * np.abs(series[-3:]).sum()
    return float(rate * 2 / nearby.width / q if error < _RATE_TOLERANCE * abs(rate) else layer.activity_rate(q))
