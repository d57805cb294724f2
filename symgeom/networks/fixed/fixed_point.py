"""Where activity and distance settle in (Dense, φ) repeated, for whole arrays of variances or to many digits."""

from fractions import Fraction

import numpy as np

from symgeom.errors import AccuracyError
from symgeom.laws.documents import title
from symgeom.laws.laws import Laws
from symgeom.networks.fixed.attractor import Attractors, plain_attractors
from symgeom.networks.fixed.crossings import solve_gap
from symgeom.networks.fixed.growth import far_beyond, growth
from symgeom.networks.fixed.record import OUT_OF_REACH, QUANTITIES, FixedPoint
from symgeom.networks.fixed.refinement import precise_variance, refine
from symgeom.networks.fixed.settled import CRITICAL, Settled, Value, phase_of
from symgeom.networks.fixed.survey import middle
from symgeom.networks.layer import NO_TABLES, Layer, span_of
from symgeom.numerics.float64.arrays import PROMISED_VARIANCES
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.precise.digits import Digits

# So few networks are computed point by point, which keeps two more digits than a table.
_FEW = 16


def in_floats(laws: Laws, weights: Array, biases: Array, start: float, dimension: int) -> FixedPoint:
    w, b = weights.ravel(), biases.ravel()
    with np.errstate(all="ignore"):
        layer = Layer(laws, PROMISED_VARIANCES if w.size > _FEW else NO_TABLES, strict=False)
        found = plain_attractors(layer, w, b, start)
        values = _at_attractors(laws, w, b, found, dimension)
    if not weights.ndim and found.status[0] == "inaccurate":
        raise AccuracyError(OUT_OF_REACH)
    # A nearly linear network leaves ξ(D)/D − 1 below the rounding errors of float64 at every distance.
    bend = np.where(np.isfinite(values["chi2"]), values["chi2"], 0) * np.nan_to_num(values["q"], posinf=0)
    is_delicate = (np.abs(values["chi1"] - 1) < 1e-5) & (bend > 0) & (bend < 1e-5 * w)
    for cell in np.flatnonzero(is_delicate):
        rough = {name: value[cell] for name, value in values.items()} | {"status": found.status[cell]}
        for name, value in refine(
            laws, Fraction(w[cell]), Fraction(b[cell]), Fraction(start), dimension, rough, 16
        ).items():
            values[name][cell] = value
    values |= {"status": found.status, "other_fixed_points": found.others}
    shaped: dict[str, Value] = {
        name: v.reshape(weights.shape) if weights.ndim else v.item() for name, v in values.items()
    }
    if not weights.ndim and found.status[0] == "unbounded":
        with np.errstate(all="ignore"):
            shaped["growth"], shaped["growth_rate"] = growth(
                lambda q: middle(layer, lambda read: w * read(laws.chi0, q) + b), far_beyond([*w, *b], [laws.chi0])
            )
    return FixedPoint(**shaped, phi=title(laws.activation))


def phases(laws: Laws, weights: Array, biases: Array, start: float) -> tuple[Array, Array]:
    """Only the phases, and the numbers of other fixed points: a picture can spare the search for the distance."""
    with np.errstate(all="ignore"):
        layer = Layer(laws, strict=False)
        found = plain_attractors(layer, weights.ravel(), biases.ravel(), start)
        chi1 = weights.ravel() * layer.gain(np.where(np.isfinite(found.q), found.q, np.nan))
    phase = np.where(
        np.isnan(chi1), np.where(np.isfinite(found.q), "inaccurate", found.status), phase_of(chi1, CRITICAL)
    )
    return phase.reshape(weights.shape), found.others.reshape(weights.shape)


def _at_attractors(laws: Laws, w: Array, b: Array, found: Attractors, dimension: int) -> dict[str, Array]:
    layer, q = (
        Layer(laws, span_of(found.q) if w.size > _FEW else NO_TABLES, strict=False),
        np.where(np.isfinite(found.q), found.q, np.nan),
    )
    slope = w * layer.activity_rate(q)
    for cell in np.flatnonzero((np.abs(slope - 1) < 1e-3) & (found.lo < found.hi) & (q > 0)):
        # So flat a map magnifies rounding errors, and float64 would misplace the point.
        q[cell] = precise_variance(
            laws, Fraction(w[cell]), Fraction(b[cell]), (q[cell], found.lo[cell], found.hi[cell]), 17
        )
        slope[cell] = w[cell] * layer.activity_rate(q[cell])
    activity = layer.activity(q)
    chi1, chi2 = (
        np.where(w == 0, 0 * q, w**k * layer.one_point(law, q)) for k, law in ((1, laws.chi1), (2, laws.chi2))
    )
    is_chaotic, gap, decay = (chi1 - 1 > CRITICAL) & (q > 0), 0 * q, chi1.copy()
    if len(rows := np.flatnonzero(is_chaotic)):
        gap[rows] = _gap(layer, w[rows], q[rows], chi1[rows])
        decay[rows] = w[rows] * layer.two_points(laws.derivative_kernel, q[rows], q[rows], gap[rows])
    found.status[np.isfinite(q) & np.isnan(activity + chi1 + gap + decay)] = "inaccurate"
    values = Settled.plain(w, b, q, activity, chi1, chi2, slope, gap, decay).fields(dimension, CRITICAL, np.log)
    values["phase"] = np.where(np.isnan(chi1), found.status, values["phase"])
    return values | {name: np.where(np.isinf(found.q), np.inf, values[name]) for name in ("activity", "q")}


def _gap(layer: Layer, w: Array, q: Array, chi1: Array) -> Array:
    """1 − c at the fixed point."""

    def excess_gain(gap: Array, cells: Array) -> Array:
        return w[cells] * layer.distance(q[cells], gap) / (2 * q[cells] * gap) - 1

    def careful_excess_gain(gap: Array, cells: Array) -> Array:
        return w[cells] * layer.mean_slope_kernel(q[cells], q[cells], gap) - 1

    cells, gap = np.arange(len(w)), np.ones(len(w))
    at_zero_correlation = excess_gain(gap, cells)
    gap[np.isnan(at_zero_correlation)] = np.nan
    # Near the edge ξ(D)/D − 1 is small, and needs more digits than ξ is promised to have.
    for function, is_mine in ((excess_gain, chi1 > 1.01), (careful_excess_gain, chi1 <= 1.01)):
        rows = np.flatnonzero(is_mine & (at_zero_correlation < -1e-14))
        gap[rows] = solve_gap(function, chi1[rows] - 1, gap[rows], rows)
    return gap


def in_digits(laws: Laws, w: Fraction, b: Fraction, start: Fraction, dimension: int, digits: int) -> FixedPoint:
    """Float64 says which fixed point it is, and mpmath then pins it down."""
    rough = in_floats(laws, np.array(float(w)), np.array(float(b)), float(start), dimension)
    values = vars(rough) | refine(laws, w, b, start, dimension, vars(rough), digits)
    return FixedPoint(**values | {name: Digits.of(values[name], digits) for name in QUANTITIES})
