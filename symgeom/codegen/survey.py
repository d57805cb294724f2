"""Find a way to write a closed form that needs no check at run time, by bounding its rounding error on a grid."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import sympy as sp

from symgeom.activation import taylor
from symgeom.arguments import COORDINATES, VARIANCES, Kind
from symgeom.codegen.generator import Choices, Generator
from symgeom.codegen.loader import run
from symgeom.codegen.plan import Part, Plan
from symgeom.codegen.stable import for_close_inputs, one_minus_c, one_plus_c
from symgeom.numerics.blueprint import ELEMENTARY
from symgeom.numerics.float64.ball import BALLS, Ball
from symgeom.numerics.float64.floats import EPS, Array
from symgeom.numerics.traced.for_numpy import SCIPY
from symgeom.special import Phi
from symgeom.symbols import ARGUMENTS, c

Point = dict[str, Array]
# Each reach, and the exponents of the variances that it adds to the grid.
REACHES = {1e2: (0.4, 1, 1.5, 2), 1e4: (3, 4), 1e8: (5, 6.5, 8), 1e50: (12, 20, 33, 50)}
WIDEST = max(REACHES)
# A formula may be 0/0 at a round variance, or where two are equal.
_ROUND = (0.25, 0.5, 1, 2)
_NEARLY_EQUAL = (1 + 1e-9, 1.001)
_GAPS = (1, 0.7, 0.3, 0.1, 1e-2, 1.01e-3, 0.99e-3, 1e-4, 1e-6, 1e-8, 1e-10, 1e-13, 2**-53)
_ENDS = ("one_minus_c", "one_plus_c")
_TINY_GAPS = (1e-20, 1e-40, 1e-80)  # A distance can give these, and c cannot.
# A value at 0 must continue the one here: equal it but for a trace, or be infinite where that is huge.
_NEAR_ZERO, _TRACE = 1e-120, 1e-12
# Within this of c = ±1, a form that cancels there gives way to so many terms of its series.
_SERIES_GAP, _SERIES_TERMS = sp.Float(1e-3), 8
_MOST_EXPANDED = 100
_COORDINATES = tuple(ARGUMENTS[name] for name in COORDINATES)
_erfc = type("erfc", (sp.Function,), {})


@dataclass(frozen=True)
class Form:
    """It holds for variances from 1/reach to reach. At a variance of 0 it holds too, or else gives NaN."""

    choices: Choices
    reach: float
    holds_at_zero: bool = True


def surveyed(plan: Plan, tolerance: float, equal: sp.Expr | None = None, enough: float = WIDEST) -> Form | None:
    """The form with the widest reach up to `enough`, of the plan's expression or of one `equal` to it."""
    *guards, part = plan.parts
    if part.condition != sp.true or plan.kind is Kind.INPUTS or plan.margins or not all(map(_is_point, guards)):
        return None
    ahead, best = tuple((guard.condition, guard.expr) for guard in guards), None
    exprs = sorted(filter(can_be_surveyed, {part.expr, part.expr if equal is None else equal}), key=sp.default_sort_key)
    exprs.sort(key=sp.count_ops)
    if exprs and not exprs[0].has(*_COORDINATES):
        return Form((*ahead, (sp.true, exprs[0])), enough)
    for choices in _candidates(exprs):
        found = _Survey(plan, choices, ahead, tolerance).form(enough)
        if found and (best is None or (found.reach, found.holds_at_zero) > (best.reach, best.holds_at_zero)):
            best = found
        if best and best.reach == enough and (best.holds_at_zero or equal is not None):
            break
    return best and replace(best, choices=tuple((when, _with_erfc(expr)) for when, expr in best.choices))


def _is_point(guard: Part) -> bool:
    return isinstance(guard.condition, sp.Eq) and guard.condition.lhs in _COORDINATES and guard.condition.rhs.is_number


def can_be_surveyed(expr: sp.Expr) -> bool:
    """A grid cannot try every value of a parameter, so any other symbol than a coordinate must be a plain factor."""
    factor, rest = expr.as_independent(*_COORDINATES, as_Add=False)
    others = expr.free_symbols - set(_COORDINATES)
    return (
        not expr.has(sp.Integral)
        and not rest.has(*others)
        and all(power.as_base_exp()[0].is_Symbol or power.is_number for power in sp.Mul.make_args(factor))
        and all(symbol.name in ARGUMENTS for symbol in others)
        and all(call.func in (Phi, sp.erf) or _is_elementary(call) for call in expr.atoms(sp.Function))
    )


def _is_elementary(call: sp.Function) -> bool:
    return call.is_number or call.func.__name__.lower() in ELEMENTARY


def _with_erfc(expr: sp.Expr) -> sp.Expr:
    """The frameworks agree on erfc, and not on Φ."""
    return expr.replace(
        lambda node: node.func == Phi and not node.is_number, lambda z: _erfc(-z.args[0] / sp.sqrt(2)) / 2
    )


def _candidates(exprs: list[sp.Expr]) -> Iterator[Choices]:
    """The plainest first."""
    for expr in dict.fromkeys([*exprs, *map(for_close_inputs, exprs)]):
        yield ((sp.true, expr),)
    for expr in (expr for expr in exprs[:1] if _is_expandable(expr)):
        ends = []
        for gap in (one_minus_c, one_plus_c):
            if near := _series(expr, gap):
                ends.append((gap < _SERIES_GAP, near))
                yield (*ends, (sp.true, expr))
                yield (*ends, (sp.true, for_close_inputs(expr)))


def _is_expandable(expr: sp.Expr) -> bool:
    """Where c meets a variance inside a function, the series is slow to find and holds for a narrow range."""
    inner = [*expr.atoms(sp.Function), *(power for power in expr.atoms(sp.Pow) if not power.exp.is_Integer)]
    is_apart = all(part.free_symbols == {c} for part in inner if part.has(c))
    return expr.has(c) and is_apart and sp.count_ops(expr) < _MOST_EXPANDED


def _series(expr: sp.Expr, gap: sp.Symbol) -> sp.Expr | None:
    """In powers of the root of 1 − c, or of 1 + c."""
    side, t = 1 if gap == one_minus_c else -1, taylor.t
    angle = side * (sp.pi / 2 - 2 * sp.asin(t / sp.sqrt(2)))
    inverses = {sp.asin(c): angle, sp.acos(c): sp.pi / 2 - angle, sp.acos(-c): sp.pi / 2 + angle}
    near = expr.xreplace({sp.Pow(1 - c**2, k): (t * sp.sqrt(2 - t**2)) ** (2 * k) for k in _powers_of(1 - c**2, expr)})
    near = near.xreplace(inverses | {c: side * (1 - t**2)})
    try:
        first = min(taylor.powers(near, _SERIES_TERMS), default=0)
        terms = taylor.powers(near, math.ceil(first) + _SERIES_TERMS)
    except taylor.NoSeries:
        return None
    return sp.factor_terms(sp.Add(*(sp.factor(value) * gap ** (power / 2) for power, value in terms.items())))


def _powers_of(base: sp.Expr, expr: sp.Expr) -> list[sp.Expr]:
    return [power.exp for power in expr.atoms(sp.Pow) if power.base == base]


class _Survey:
    def __init__(self, plan: Plan, choices: Choices, guards: Choices, tolerance: float) -> None:
        self.plan, self.choices, self.guards, self.tolerance = plan, choices, guards, tolerance
        self.names = ("q1", "q2") if plan.kind is Kind.TWO_POINTS else ("q",)
        generator = Generator((), exact=False)
        sides = [[generator.route("side", side) for side in choice] for choice in (*guards, *choices)]
        namespace = run(generator.source)
        functions = [[namespace[name] for name in pair] for pair in sides]
        self._guards, self._pieces = [when for when, _ in functions[: len(guards)]], functions[len(guards) :]

    def form(self, enough: float) -> Form | None:
        variances, reach = list(_ROUND), 0.0
        with np.errstate(all="ignore"):
            for ring, exponents in REACHES.items():
                wider = variances + [10.0 ** (side * exponent) for exponent in exponents for side in (1, -1)]
                if ring > enough or not self._holds(self._grid(wider, variances if reach else [])):
                    break
                variances, reach = wider, ring
            if not reach:
                return None
            at = self._grid([0.0, *variances], variances)
            is_right, is_open = self._continues(at, self.names), np.isnan(self._plain(at))
        if (is_right | is_open).all():
            return Form((*self.guards, *self.choices), reach, bool(is_right.all()))
        zeros = [(sp.Eq(ARGUMENTS[name], 0, evaluate=False), sp.nan) for name in self.names]
        return Form((*dict.fromkeys((*self.guards, *zeros)), *self.choices), reach, holds_at_zero=False)

    def _grid(self, variances: list[float], done: list[float]) -> Point:
        """Variances by rows and angles by columns. The first few angles are wide ones."""
        rows = [row for row in itertools.product(variances, repeat=len(self.names)) if not set(row) <= set(done)]
        if len(self.names) == 2:
            rows += [(q, q * ratio) for q in variances if q not in done for ratio in _NEARLY_EQUAL]
        at = dict(zip(self.names, np.array(rows, float).T[:, :, None], strict=True))
        if "c" in self.plan.kind.value:
            gaps = np.repeat([*_GAPS, *(_TINY_GAPS if len(self.names) == 1 else ()), 0], 2)
            sides = np.resize([1, -1], len(gaps))
            gaps = 1 - (1 - gaps) if len(self.names) == 2 else gaps
            at["c"] = sides * (1 - gaps)
            at["one_minus_c"], at["one_plus_c"] = np.where(sides > 0, [gaps, 2 - gaps], [2 - gaps, gaps])
        return dict(zip(at, np.broadcast_arrays(*at.values()), strict=True))

    def _holds(self, at: Point) -> bool:
        value, error = self._bounded(at)
        is_edge = at.get("one_minus_c", 1) * at.get("one_plus_c", 1) == 0
        allowed = self.tolerance * self._scale(at, value) + 1e-300
        if self.plan.can_cancel and np.nanmin(value) < 0 < np.nanmax(value):  # Near its zero it has no right digits.
            return False
        is_good = (error <= allowed) & (np.abs(self._plain(at) - value) <= allowed) & np.isfinite(value)
        if len(self._pieces) > 1:  # A series is at its worst where it ends.
            is_end = np.isclose(np.minimum(at[_ENDS[0]], at[_ENDS[1]]), float(_SERIES_GAP), rtol=0.02, atol=0)
            is_good &= ~is_end | (np.abs(self._plain(at) - self._pieces[-1][1](_FLOATS, **at, **_ONES)) <= 2 * allowed)
        is_good |= is_edge | self._is_guarded(at)
        return bool(is_good.all() and ("c" not in at or self._continues(at, _ENDS).all()))

    def _scale(self, at: Point, value: Array) -> Array:
        """Of the error: the value itself, or where that may pass through 0, the size of its neighbours."""
        if not self.plan.signed:
            return np.abs(value)
        beside = self._plain({name: 1.5 * array if name in VARIANCES else array for name, array in at.items()})
        size = np.fmax(np.abs(value), np.abs(beside))[:, :6].max(axis=1, keepdims=True)
        is_near = at["one_minus_c"] < 0.1 if self.plan.kind is Kind.DISTANCE else False  # There it may be tiny.
        return np.where(is_near, np.abs(value), np.fmax(size, np.abs(value)))

    def _continues(self, at: Point, names: tuple[str, ...]) -> Array:
        """Whether the values where one of these coordinates is 0 are the limits from above."""

        def moved(target: float) -> Point:
            return at | {name: np.where(at[name] == 0, target, at[name]) for name in names}

        value, near = self._plain(at), self._plain(moved(_NEAR_ZERO))
        size = np.abs(self._plain(moved(0.5)))[:, :6].max(axis=1, keepdims=True)
        is_same = (value == near) | (np.abs(value - near) <= self.tolerance * (np.abs(near) + _TRACE * size))
        is_same |= np.isinf(value) & (np.sign(value) * near > size / _TRACE)
        if self.plan.signed and self.plan.kind is not Kind.DISTANCE:
            is_same |= np.abs(value - near) <= self.tolerance * size * (names != self.names)
        return is_same | self._is_guarded(at)

    def _is_guarded(self, at: Point) -> Array:
        return sum(when(_FLOATS, **at) for when in self._guards) + np.zeros(at[self.names[0]].shape) > 0

    def _plain(self, at: Point) -> Array:
        return self._chosen(at, lambda piece: piece(_FLOATS, **at, **_ONES))

    def _bounded(self, at: Point) -> tuple[Array, Array]:
        """Unless it is given, c is only as good as 1 − c and 1 + c say."""
        balls = {name: Ball(array, 3 * EPS * array * (name not in COORDINATES)) for name, array in at.items()}
        if "c" in at and len(self.names) == 1:
            balls["c"].rad = 2 * EPS + 0 * at["c"]
        found = {piece: Ball.of(piece(BALLS, **balls, **_ONES)).flat() for _, piece in self._pieces}
        return self._chosen(at, lambda piece: found[piece].mid), self._chosen(at, lambda piece: found[piece].rad)

    def _chosen(self, at: Point, value: Callable[[Callable[..., Array]], Array]) -> Array:
        zeros = np.zeros(at[self.names[0]].shape)
        tests = [zeros + when(_FLOATS, **at) > 0 for when, _ in self._pieces]
        return np.select(tests, [zeros + value(piece) for _, piece in self._pieces])


_FLOATS = SimpleNamespace(**vars(SCIPY), Phi=lambda z: SCIPY.erfc(-z / math.sqrt(2)) / 2)
# Any other argument is only a factor.
_ONES: Mapping[str, float] = {name: 1.0 for name in ARGUMENTS if name not in COORDINATES}
