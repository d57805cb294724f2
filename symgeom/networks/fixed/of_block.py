"""Where a block, repeated, takes the activity and the overlap."""

import math
import textwrap
from dataclasses import dataclass, replace

import numpy as np

from symgeom.errors import AccuracyError, SymgeomError
from symgeom.networks import parts
from symgeom.networks.fixed.block_activity import BlockActivity
from symgeom.networks.fixed.crossings import solve_gap
from symgeom.networks.fixed.record import OUT_OF_REACH, QUANTITIES, FixedPoint
from symgeom.networks.fixed.settled import CRITICAL, Settled, Value
from symgeom.networks.fixed.survey import NOISE, Reading
from symgeom.networks.maps.compose import Maps
from symgeom.networks.maps.curve import Curve
from symgeom.networks.maps.linear import Map
from symgeom.networks.maps.state import Pairs, Points
from symgeom.numerics.float64.floats import Array

# What a map adds to an NTK that is so much larger than the activity is lost, and only its slope is left.
_OVERWHELMING = 1e40
# A map that moves no gap by more than this share has no fixed one that float64 can place.
_STILL = 1e-9
_PROBES = np.array([0.1, 0.5, 1])
_FADING = 1e-3  # Over ten decades; what settles as 1/√A has long done so.
_FIRST = np.zeros(1, int)


@dataclass(frozen=True)
class OverlapMap:
    """The gap 1 − C after some maps, summed with these weights, against the gap of their common input."""

    steps: list[tuple[float, Map]]
    top: float = 1.0  # the gap between inputs that share nothing but their means

    def __call__(self, gap: Array) -> Array:
        return np.sum([weight * _gap(step.pairs(_pairs(gap))) for weight, step in self.steps], axis=0)

    def slope(self, gap: float) -> float:
        """∂C⁺/∂C. The NTK passes through a map with the slope of the product."""
        total = 0.0
        for weight, step in self.steps:
            before, after = step.before.activity[0], step.after.activity[0]
            found = np.asarray(step.pairs(_pairs(np.array([gap]), _OVERWHELMING * before)).ntk)[0]
            total += weight * found / (_OVERWHELMING * after) if weight else 0
        return float(total)

    def fixed_gap(self) -> float:
        """NaN if every gap is kept."""

        def excess_gain(gap: Array, _: Array | None = None) -> Array:
            return self(gap) / gap - 1

        if not self.top or np.all(np.abs(probes := excess_gain(self.top * _PROBES)) < _STILL):
            return math.nan if self.top else 0.0
        if not (opened := self(np.zeros(1))) > 0 and not (opened := np.array([self.slope(0) - 1])) > CRITICAL:
            return 0.0
        return (
            self.top if probes[-1] > -NOISE else float(solve_gap(excess_gain, opened, np.array([self.top]), _FIRST)[0])
        )


def of_block(block: parts.Part, start: float, dimension: int) -> FixedPoint:
    """The fixed point that is reached from this activity."""
    with np.errstate(all="ignore"):
        search = BlockActivity(block)
        if not start:
            _step(block, start, 0)  # A norm refuses it.
        found = search.attractor(start)
        status, activity = str(found.status[0]), float(found.q[0])
        fields: dict[str, Value] = dict.fromkeys(QUANTITIES, math.nan) | {"phase": status}
        if status == "inaccurate":
            raise AccuracyError(OUT_OF_REACH)
        if status == "unbounded":
            fields |= _unbounded(search)
        elif status != "cycle":
            fields |= _settled(search, activity).fields(dimension, CRITICAL, np.log)
    fields = {name: np.asarray(value).item() for name, value in fields.items()}
    title = textwrap.shorten(repr(block), 200, placeholder=" …")
    return FixedPoint(**fields, status=status, other_fixed_points=int(found.others[0]), phi=title)


def next_overlap(block: parts.Part, activity: float, overlaps: Array) -> Array:
    """Of inputs with this activity, and the mean over their neurons that the block keeps."""
    with np.errstate(all="ignore"):
        search = BlockActivity(block)
        mean = np.asarray(search.kept_mean(Reading(search.layer), np.array([activity]))).item()
        # Inputs with a common mean cannot be less alike than it makes them.
        is_possible = overlaps >= 2 * mean**2 / activity - 1
        pairs = replace(_pairs(1 - np.abs(overlaps)), sign=np.where(overlaps < 0, -1.0, 1.0))
        return np.where(is_possible, 1 - _gap(_step(block, activity, mean).pairs(pairs)), np.nan)


def _settled(search: BlockActivity, activity: float) -> Settled:
    mean = np.asarray(search.kept_mean(Reading(search.layer), np.array([activity]))).item()
    step, slope = _step(search.block, activity, mean), search.slope(activity, mean)
    if mean and abs(slope) > 1 + _STILL:
        raise AccuracyError("the activity and the mean over the neurons do not settle together")
    curve = step.curve(Curve(), _FIRST)
    chi1 = np.exp(curve.log_metric).item()
    # A straight line gains the curvature 3·χ2/χ1².
    chi2 = (curve.h * np.exp(2 * curve.log_scale) / 3).item() if chi1 < math.inf else math.inf
    if not activity:
        return Settled(
            _first_unit(search.block, 0, 0, 0)[0], activity, chi1, chi2, slope, chi1, math.nan, math.nan, 0.0
        )
    overlap_map = OverlapMap([(1.0, step)], 1 - mean**2 / activity)
    gap = np.nan_to_num(overlap_map.fixed_gap(), nan=0.0) if chi2 == 0 else overlap_map.fixed_gap()
    if math.isnan(gap):
        raise AccuracyError("the block is so nearly linear that float64 cannot place its fixed overlap")
    q, correlation = _first_unit(search.block, activity, mean, gap)
    return Settled(q, activity, chi1, chi2, slope, overlap_map.slope(gap), correlation, 1 - gap, 2 * activity * gap)


def _unbounded(search: BlockActivity) -> dict[str, Value]:
    growth, rate = search.growth()
    fields: dict[str, Value] = {"activity": math.inf, "growth": growth, "growth_rate": rate}
    activities = (search.far, 1e10 * search.far)
    try:
        near, far = (_limit(search, activity, growth) for activity in activities)
        freezes = growth == "geometric" and _is_fading(search.block, activities)
    except SymgeomError as error:
        return fields | {"remark": f"The limit of the overlap cannot be computed: {error}."}
    if freezes or math.isnan(far["overlap"]):
        return fields | {"remark": "The overlap all but freezes, so no limit that is common to all inputs shows."}
    if abs(near["overlap"] - far["overlap"]) > CRITICAL:
        return fields | {"remark": "The overlap still changes at the largest activities, so its limit is not known."}
    fields["q"] = far["q"] if abs(far["q"] / near["q"] - 1) < CRITICAL else math.inf * far["q"]
    return far | fields | {"remark": "The overlap has a limit all the same."}


def _is_fading(block: parts.Part, activities: tuple[float, float]) -> bool:
    """Whether the block moves the overlap ever less as the activity grows. In geometric growth the moves then add up
    to a finite sum, and the overlap stops short of the point that they head for."""
    near, far = (np.abs(OverlapMap([(1.0, _step(block, a, 0))])(_PROBES) - _PROBES).max() for a in activities)
    return bool(far < _STILL or far < near * (1 - _FADING))


def _limit(search: BlockActivity, activity: float, growth: str) -> dict[str, float]:
    """The fixed overlap at this huge activity."""
    block = search.block
    if growth in ("geometric", "faster") or not search.stream:
        mean = np.asarray(search.kept_mean(search.rough, np.array([activity]))).item()
        overlap_map = OverlapMap([(1.0, _step(block, activity, mean))], 1 - mean**2 / activity)
        gap, decay = (gap := overlap_map.fixed_gap()), overlap_map.slope(np.nan_to_num(gap))
    elif search.has_drifting_mean:
        # The mean of the stream grows as a sum, and the rest only as a random walk.
        return {"overlap": 1.0, "q": math.nan, "correlation_depth": math.inf}
    else:
        mean, gap, decay = 0.0, _added_to_stream(search.stream, activity).fixed_gap(), 1.0
    q, correlation = _first_unit(block, activity, mean, np.nan_to_num(gap))
    depth = math.inf if abs(decay - 1) <= CRITICAL else -1 / np.log(decay)
    return {"overlap": 1 - gap, "q": q, "correlation": correlation, "correlation_depth": depth}


def _added_to_stream(stream: list[tuple[float, parts.Serial]], activity: float) -> OverlapMap:
    """A stream that keeps all it has ends with the overlap of what is added to it, however little that is."""
    steps, variance, entering = [], 0.0, activity
    for gain, branch in stream:  # Inside a Residual, the maps follow the mean of a branch.
        step, entering = _step(parts.Residual(branch, skip=0), entering, 0), gain * activity
        steps.append((step.after.activity[0] / gain, step))
        variance += (step.after.activity[0] - step.after.mean[0] ** 2) / gain
    return OverlapMap([(weight / variance, step) for weight, step in steps])


def _step(block: parts.Part, activity: float, mean: float) -> Map:
    return Maps(block).at(Points(np.array([activity], float), np.array([mean], float)))


def _first_unit(block: parts.Part, activity: float, mean: float, gap: float) -> tuple[float, float]:
    """The variance and the correlation at the block's first activation, or NaN if it has none."""
    if (before := _before_unit(block)) is None:
        return math.nan, math.nan
    step = _step(parts.Serial(parts.Dropout(0), *before), activity, mean)
    return step.after.activity[0], 1 - _gap(step.pairs(_pairs(np.array([gap], float))))[0]


def _before_unit(part: parts.Part) -> list[parts.Part] | None:
    if isinstance(part, parts.Residual):
        return _before_unit(part.branch)
    inners = part.parts if isinstance(part, parts.Serial) else ()
    for k, inner in enumerate(inners):
        if (before := _before_unit(inner)) is not None:
            return [*inners[:k], *before]
    return [] if isinstance(part, parts.Unit) else None


def _pairs(gap: Array, ntk: float | None = None) -> Pairs:
    """Two inputs of one activity."""
    same, zeros = np.zeros(len(gap), int), np.zeros(len(gap))
    return Pairs(same, same, zeros + 1, gap, zeros, zeros.copy(), None if ntk is None else zeros + ntk)


def _gap(pairs: Pairs) -> Array:
    return np.where(pairs.sign > 0, pairs.gap, 2 - pairs.gap)
