"""The rounding error of a closed form: at given points, and over a region that is surveyed once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symgeom.arguments import VARIANCES, Kind
from symgeom.numerics.blueprint import Branch, Law, trend
from symgeom.numerics.float64.ball import BALLS, FLOAT_ERRORS, Ball, BallLike, Balls
from symgeom.numerics.float64.floats import EPS, FLOATS, Array, Reals

Point = Mapping[str, Any]  # each an array or a number
Route = Callable[..., BallLike]
UNDERFLOW = 1e-300  # An error this small is always allowed.
CLOSE = 0.99  # Past this |c|, the form for close inputs is used.
_JUST_INSIDE = (1e-100, 1e-140)  # gaps from c = ±1 whose squares are still floats
_SURVEY_EDGES = np.array([1, 0.7, 0.3, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-11, 1e-14, 1e-16, 0])


def point_count(at: Point) -> int:
    return len(next(iter(at.values())))


def spread_out(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.asarray(value, float), shape).reshape(-1)


def subset(at: Point, rows: Array | slice) -> Point:
    return {name: value[rows] for name, value in at.items()}


def picked(at: Point, shape: tuple[int, ...], rows: Array) -> Point:
    """Some flat rows of arrays that broadcast to this shape."""
    return {name: np.broadcast_to(value, shape).flat[rows] for name, value in at.items()}


def with_error(route: Route, arithmetic: Balls, at: Point, c_is_exact: bool) -> Array:
    """Value and error bound, stacked. Unless c is exact, it is only as good as 1 − c and 1 + c say."""
    balls = {name: Ball(value) for name, value in at.items()}
    if "one_minus_c" in at:
        for name in ("one_minus_c", "one_plus_c"):
            balls[name].rad = 3 * EPS * at[name]
        if not c_is_exact:
            edge = np.minimum(at["one_minus_c"], at["one_plus_c"])
            balls["c"].rad = np.abs(1 - np.abs(at["c"]) - edge) + 4 * EPS * edge
    ball = Ball.of(route(arithmetic, **balls)).flat()
    result = np.empty((2, point_count(at)))
    result[0], result[1] = ball.mid, ball.rad
    return result


def closed_form(branch: Branch, at: Point, c_is_exact: bool) -> Array:
    """Value and error, by the form for close inputs wherever that applies. Only a true infinity has a finite error."""
    assert branch.closed is not None
    result = np.full((2, point_count(at)), np.nan)
    if branch.close is not None and (is_close := np.abs(at["c"]) > CLOSE).any():
        result[:, is_close] = _up_to_the_edge(branch.close, subset(at, is_close), c_is_exact, branch.scale is not None)
    # At c = ±1 itself the usual form may be exact.
    if (rows := ~np.isfinite(result[1]) | (at.get("one_minus_c", 1) * at.get("one_plus_c", 1) == 0)).any():
        usual = _finite(with_error(branch.closed, BALLS, subset(at, rows), c_is_exact))
        result[:, rows] = np.where(result[1, rows] < np.nan_to_num(usual[1], nan=np.inf), result[:, rows], usual)
    return result


def _finite(result: Array) -> Array:
    result[1, ~np.isfinite(result[0])] = np.inf
    return result


def _up_to_the_edge(close: Route, at: Point, c_is_exact: bool, has_scale: bool) -> Array:
    """At c = ±1 a formula may be 0/0, so it is read just inside. A trend shows whether it is infinite."""

    def inside(part: Point, gap: float) -> Array:
        moved = {name: np.where(part[name] == 0, gap, part[name]) for name in ("one_minus_c", "one_plus_c")}
        return _finite(with_error(close, BALLS, {**part, **moved}, c_is_exact))

    result = inside(at, _JUST_INSIDE[0])
    if (rows := (at["one_minus_c"] == 0) | (at["one_plus_c"] == 0)).any():
        (near, error), (nearer, nearer_error) = result[:, rows], inside(subset(at, rows), _JUST_INSIDE[1])
        grows = trend(near, error, nearer, nearer_error, 0)[0]
        if not has_scale:  # With one, what is left of the trend is far below it.
            near, error = nearer, error + nearer_error + np.abs(nearer - near)
        result[:, rows] = np.where(grows, np.copysign(np.inf, nearer), near), np.where(grows, 0, error)
    return result


def promised_error(
    law: Law, branch: Branch, at: Point, value: Array, error: Reals = np.inf, run: Callable[..., Array] | None = None
) -> Array:
    """The scale costs time, so it is left out where the value alone covers `error`. `run` evaluates one in means."""
    allowed = law.tolerance * np.abs(value) + UNDERFLOW
    if branch.scale is not None and (rows := error > allowed).any():
        part = subset(at, rows)
        scale, fault = run(branch.scale, part) if run else with_error(branch.scale, BALLS, part, c_is_exact=True)
        allowed[rows] = np.fmax(allowed[rows], np.where(scale < np.inf, law.tolerance * (scale - fault), 0))
    return allowed


@dataclass(frozen=True)
class SafeRegion:
    """Variances, and least distance of c from ±1, at which this closed form is accurate in plain float64."""

    closed: Callable[..., Array]
    lo: float
    hi: float
    edge: float

    def covers(self, span: tuple[float, float], edge: float) -> bool:
        return self.edge <= edge and self.lo <= span[0] and span[1] <= self.hi

    def excludes(self, at: Point) -> Array:
        """NaN counts as outside."""
        bounds = [(at[name], self.lo, self.hi) for name in VARIANCES if name in at]
        bounds += [(at[name], self.edge, 3) for name in ("one_minus_c", "one_plus_c") if name in at]
        bounds += [(at[name], 0, np.inf) for name in ("weight_var",) if name in at]
        inside = np.array(True)
        for value, lo, hi in bounds:
            inside = inside & (value >= lo) & (value <= hi)
        return ~inside


def safe_region(law: Law, span: tuple[float, float], c_is_exact: bool, parameters: Point) -> SafeRegion | None:
    """Within the span, which is widened to powers of 4 so that later calls find it surveyed."""
    if not any(branch.closed for branch in law.branches) or set(law.needs) - {"weight_var"}:
        return None
    if law.can_cancel and not all(branch.scale for branch in law.branches if branch.closed):
        return None  # It may cross 0 between the points of any grid, and has no right digits there.
    first, last = math.floor(math.log2(span[0]) / 2), math.floor(math.log2(span[1]) / 2) + 1
    return _survey(law, first, min(last, 511), c_is_exact, tuple(float(parameters[name]) for name in law.parameters))


@lru_cache(maxsize=256)
def _survey(law: Law, first: int, last: int, c_is_exact: bool, parameters: tuple[float, ...]) -> SafeRegion | None:
    """Bound the error on a grid, with a margin, and trim the grid's faces until no failure is left."""
    has_angle, is_pair = law.kind is not Kind.ONE_POINT, law.kind is Kind.TWO_POINTS
    variances = 4.0 ** np.linspace(first, last, min(16 if is_pair else 64, 1 + 4 * (last - first)))
    edges = _SURVEY_EDGES if has_angle else _SURVEY_EDGES[:1]
    q1, q2, edge, sign = np.meshgrid(
        variances, variances if is_pair else [1], edges, [1, -1][: 1 + has_angle], indexing="ij"
    )
    if c_is_exact:
        edge = 1 - (1 - edge)
    at: dict[str, Any] = {"q1": q1, "q2": q2} if is_pair else {"q": q1}
    at |= {"c": sign * (1 - edge), "one_minus_c": np.where(sign > 0, edge, 2 - edge)}
    at |= {"one_plus_c": np.where(sign > 0, 2 - edge, edge), "weight_var": 1.0}
    at |= zip(law.parameters, parameters, strict=True)
    at = {name: spread_out(value, q1.shape) for name, value in at.items()}
    branches = [(b, np.broadcast_to(b.when is None or b.when(FLOATS, **at), q1.size)) for b in law.branches]
    branch, applies = next(((b, applies) for b, applies in branches if applies.any()), (Branch(), q1 < 0))
    if branch.closed is None or not applies.all():
        return None
    value, error = with_error(branch.closed, FLOAT_ERRORS, at, c_is_exact)
    plain, allowed = spread_out(branch.closed(FLOATS, **at), (q1.size,)), promised_error(law, branch, at, value) / 2
    is_good = (error <= allowed) & (np.abs(plain - value) <= allowed)
    if branch.close is not None:  # Deep networks magnify the error of close inputs, so there the sharper form is due.
        is_good &= error <= np.fmax(allowed / 100, 8 * closed_form(branch, at, c_is_exact)[1])
    # At c = ±1 itself a value that is not finite does no harm: it shows, and that point is done again.
    is_bad = ~np.where(np.isfinite(plain), is_good, edge.ravel() == 0).reshape(q1.shape)
    lo, hi, count = 0, len(variances), len(edges)
    while lo < hi and count:
        box = is_bad[lo:hi, slice(lo, hi) if is_pair else slice(None), :count]
        if not box.any():
            return SafeRegion(branch.closed, variances[lo], variances[hi - 1], edges[count - 1] if has_angle else 0)
        face = np.argmax([box[0].mean(), box[-1].mean(), box[:, :, -1].mean() * 1.01 * has_angle])
        lo, hi, count = lo + (face == 0), hi - (face == 1), count - (face == 2)
    return None
