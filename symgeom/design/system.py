"""The conditions as numbers. Each mean is a Formula of its own, so none is asked for a value that cancels."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import mpmath
import numpy as np
import sympy as sp
from scipy import special

from symgeom.arguments import coordinates
from symgeom.codegen.python import python_name
from symgeom.design.problem import Problem, is_strict
from symgeom.errors import UndefinedError
from symgeom.gaussian.language import Applied, Mean, outermost
from symgeom.laws.definitions import Definition
from symgeom.laws.formula import Formula
from symgeom.networks.layer import NO_TABLES
from symgeom.numerics.blueprint import Law
from symgeom.numerics.float64.evaluator import Evaluator
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.float64.means import Forecast
from symgeom.numerics.precise.digits import Unresolved
from symgeom.special import numeric
from symgeom.symbols import ARGUMENTS, c, overlap, q, q1, q2

# Inside a mean the other arguments are parameters, so that they may stand beside q.
_AS_PARAMETERS = {s: sp.Symbol(f"{s}_value", **s.assumptions0) for s in set(ARGUMENTS.values()) - {q, q1, q2, c}}
_FUNCTIONS = {"Phi": special.ndtr, "sigmoid": special.expit, "softplus": lambda z: np.logaddexp(0, z)}
_formula = lru_cache(maxsize=256)(Formula)


@dataclass(frozen=True)
class Linearised:
    """At some points, along the first axis. `size` is what a residual would be if nothing cancelled."""

    residual: Array
    size: Array
    jacobian: Array


class System:
    """A point is an array of the unknowns, and a residual is the left side of a condition less the right."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.values = problem, problem.values
        residuals = [condition.residual for condition in problem.conditions]
        nodes = dict.fromkeys(node for residual in residuals for node in outermost(residual, Mean, Applied))
        self.slots = {node: sp.Symbol(f"mean {k}", real=True) for k, node in enumerate(nodes)}
        self.means = {
            slot: _formula(
                Definition.of(node.xreplace(_AS_PARAMETERS), sp.Symbol("mean")).for_activation(problem.activation)
            )
            for node, slot in self.slots.items()
        }
        # The residuals, in the unknowns and a slot for each mean.
        self.outer = [self._in_slots(residual) for residual in residuals]
        self._variables = (*problem.unknowns, *self.means)
        self.inputs = self.values | {new: self.values[old] for old, new in _AS_PARAMETERS.items() if old in self.values}
        self._coordinates = vectorised(problem.unknowns, list(self.inputs.values()))
        self._margins = vectorised(problem.unknowns, [r.gts - r.lts for r in problem.inequalities if is_strict(r)])
        self._residuals = vectorised(self._variables, self.outer)

    def _in_slots(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.slots).xreplace(self.problem.known)

    def allows(self, points: Array) -> Array:
        at = dict(zip(self.inputs, self._coordinates(points).T, strict=True))
        tests = [at[s] > 0 for s in self.values if s.is_positive and not self.values[s].is_number]
        tests += [np.abs(at[s]) <= 1 for s in (c, overlap) if s in at]
        return np.all([*tests, *(self._margins(points).T > 0), np.isfinite(list(at.values())).all(axis=0)], axis=0)

    def _evaluated(self, formulas: Sequence[Formula], points: Array) -> Array:
        """NaN where a mean has no value."""
        found, rows = np.full((len(points), len(formulas)), np.nan), self.allows(points)
        if rows.any():
            at = dict(zip(self.inputs, self._coordinates(points[rows]).T, strict=True))
            for k, formula in enumerate(formulas):
                found[rows, k] = _in_floats(formula, at)
        return found

    def mean_values(self, points: Array) -> Array:
        return self._evaluated(list(self.means.values()), points)

    def rate_values(self, points: Array) -> Array:
        """A column for each of the `partials`."""
        return self._evaluated(list(self._rates.values()), points)

    def with_means(self, points: Array) -> Array:
        """The points, with a further column for each mean."""
        return np.hstack([points, self.mean_values(points)])

    def residuals(self, with_means: Array) -> Array:
        return self._residuals(with_means)

    def sides(self, with_means: Array) -> Array:
        """Left and right, for each condition in turn."""
        both = [self._in_slots(side) for one in self.problem.conditions for side in (one.left, one.right)]
        return vectorised(self._variables, both)(with_means)

    def linearised(self, with_means: Array) -> Linearised:
        count, n = len(with_means), len(self.problem.unknowns)
        rates = self.rate_values(with_means[:, :n])
        slopes = self._slopes(with_means).reshape(count, len(self.outer), -1)
        moves = self._moves(np.hstack([with_means[:, :n], rates])).reshape(count, -1, n)
        jacobian = slopes[..., :n] + slopes[..., n:] @ moves
        # A mean that vanishes at the root has no size of its own there, but it changes with the unknowns.
        sizes = np.abs(with_means) + np.hstack([np.zeros((count, n)), np.abs(moves * with_means[:, None, :n]).sum(-1)])
        size = self._term_sizes(with_means) + (np.abs(slopes) * sizes[:, None]).sum(-1)
        return Linearised(self.residuals(with_means), np.where(size == 0, 1, size), jacobian)

    @cached_property
    def partials(self) -> dict[tuple[sp.Symbol, sp.Symbol], sp.Symbol]:
        """A slot for the derivative of each mean in each of its symbols that is not a fixed number."""
        return {
            (slot, symbol): sp.Symbol(f"{slot} in {symbol}", real=True)
            for slot, mean in self.means.items()
            for symbol in sorted(mean.definition.expr.free_symbols, key=str)
            if not self.inputs[symbol].is_number
        }

    @cached_property
    def _rates(self) -> dict[sp.Symbol, Formula]:
        return {rate: self.means[slot].diff(symbol) for (slot, symbol), rate in self.partials.items()}

    @cached_property
    def _outer_slopes(self) -> sp.Matrix:
        return sp.Matrix([_gradient(residual, self._variables) for residual in self.outer])

    @cached_property
    def _mean_slopes(self) -> sp.Matrix:
        """Of each mean in each unknown, by the chain rule."""
        slopes, rows = sp.zeros(len(self.means), len(self.problem.unknowns)), list(self.means)
        for (slot, symbol), rate in self.partials.items():
            slopes[rows.index(slot), :] += rate * sp.Matrix([_gradient(self.inputs[symbol], self.problem.unknowns)])
        return slopes

    @cached_property
    def _slopes(self) -> Callable[[Array], Array]:
        return vectorised(self._variables, list(self._outer_slopes))

    @cached_property
    def _moves(self) -> Callable[[Array], Array]:
        return vectorised((*self.problem.unknowns, *self.partials.values()), list(self._mean_slopes))

    @cached_property
    def _term_sizes(self) -> Callable[[Array], Array]:
        terms = [[sp.Abs(term, evaluate=False) for term in sp.Add.make_args(residual)] for residual in self.outer]
        return vectorised(self._variables, [sp.Add(*row, evaluate=False) for row in terms])

    def placed(self, point: Sequence[mpmath.mpf], mp: mpmath.MPContext) -> dict[sp.Symbol, mpmath.mpf | sp.Rational]:
        """The value of every symbol. A rational stays exact."""
        return {
            symbol: value if value.is_Rational else mp.convert(numeric(value, self.problem.unknowns, mp)(*point))
            for symbol, value in self.inputs.items()
        }

    def precise(self, point: Sequence[mpmath.mpf], mp: mpmath.MPContext, slopes: bool = False) -> mpmath.matrix:
        """The residuals or their Jacobian, from means of so many digits as `mp` has."""
        at, n = self.placed(point, mp), len(point)
        formulas = self.means | (self._rates if slopes else {})
        values = [*point, *(mp.convert(_in_digits(formula, at, mp.dps)) for formula in formulas.values())]
        outer = sp.Matrix(self.outer)
        if slopes:
            outer = self._outer_slopes[:, :n] + self._outer_slopes[:, n:] * self._mean_slopes
        variables = (*self.problem.unknowns, *formulas)
        return mp.matrix([[numeric(entry, variables, mp)(*values) for entry in row] for row in outer.tolist()])

    def need_finite_means(self) -> None:
        for node, slot in self.slots.items():
            if all(not part.integrals and part.reason for part in self.means[slot].plan.parts):
                text = next(one.text for one in self.problem.conditions if one.residual.has(node))
                raise UndefinedError(f"{text} cannot hold: {self.means[slot].note}")


def _given(formula: Formula, at: Mapping[sp.Symbol, object]) -> dict[str, object]:
    """The keywords of its call. A mean of one of two points still takes the other, which has no effect."""
    definition = formula.definition
    idle = {"q1": 1.0, "q2": 1.0, "c": 0.0} if "q1" in definition.kind.value else {}
    return idle | {symbol.name: at[symbol] for symbol in (*definition.expr.free_symbols, *definition.parameters)}


def _in_floats(formula: Formula, at: Mapping[sp.Symbol, Array]) -> Array:
    """A search never returns to a point, so no table would pay."""
    given = _given(formula, at)
    names = [python_name(name) if name in formula.parameters else name for name in given]
    point = dict(zip(names, np.broadcast_arrays(*given.values(), next(iter(at.values()))), strict=False))
    forecast = Forecast((NO_TABLES,) * (1 + ("q1" in given)), c_is_exact=True)
    return Evaluator(_on_its_scale(formula), forecast, strict=False).carefully(coordinates(point, np.where))


def _in_digits(formula: Formula, at: Mapping[sp.Symbol, object], digits: int) -> mpmath.mpf:
    with suppress(Unresolved):  # It is 0 to twice the digits.
        return formula.evalf(digits, **_given(formula, at))
    return mpmath.mp.zero


@lru_cache(maxsize=256)
def _on_its_scale(formula: Formula) -> Law:
    """Its error is judged against its terms and not its value, which a search drives to 0."""
    return replace(formula.compiled.law, signed=True, can_cancel=False, rescue=None)


@lru_cache(maxsize=256)
def _gradient(expr: sp.Expr, variables: tuple[sp.Symbol, ...]) -> list[sp.Expr]:
    return [expr.diff(variable) for variable in variables]


def vectorised(variables: Sequence[sp.Symbol], exprs: Sequence[sp.Expr]) -> Callable[[Array], Array]:
    """From rows of the variables to rows of the expressions."""

    def function(rows: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array(np.broadcast_arrays(rows[:, 0], *compiled(*rows.T)), float)[1:].T

    compiled = _compiled(tuple(variables), tuple(exprs))
    return function


@lru_cache(maxsize=256)
def _compiled(variables: tuple[sp.Symbol, ...], exprs: tuple[sp.Expr, ...]) -> Callable[..., list[Array]]:
    """No name that the user chose gets into the source."""
    plain = {variable: sp.Symbol(f"x{k}", real=True) for k, variable in enumerate(variables)}
    constants = {part: part.evalf(17) for expr in exprs for part in _constants(expr)}
    written = [expr.xreplace(constants | plain) for expr in exprs]
    return sp.lambdify(list(plain.values()), written, [_FUNCTIONS, "scipy", "numpy"], cse=True, docstring_limit=0)


def _constants(expr: sp.Expr) -> list[sp.Expr]:
    """Those that NumPy might not take as they are."""
    if expr.is_number:
        return [] if expr.is_Rational else [expr]
    return [part for argument in expr.args for part in _constants(argument)]
