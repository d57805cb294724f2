"""The conditions as numbers. Each mean is a Formula of its own, so none is asked for a value that cancels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

import mpmath
import numpy as np
import sympy as sp

from symgeom.activation.cases import NeedsValues
from symgeom.activation.reading.reader import exact_number
from symgeom.arguments import coordinates
from symgeom.checks.landmarks import oscillates
from symgeom.codegen.python import python_name
from symgeom.design.jets import Jet, Jets, Value, chained
from symgeom.design.problem import Problem, is_strict
from symgeom.errors import SymgeomError, UndefinedError
from symgeom.gaussian.language import Applied, Mean, outermost
from symgeom.laws.definitions import Definition
from symgeom.laws.formula import Formula
from symgeom.networks.layer import NO_TABLES
from symgeom.numerics.blueprint import Law
from symgeom.numerics.float64.evaluator import Evaluator
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.float64.means import Forecast
from symgeom.numerics.precise.digits import Unresolved
from symgeom.symbols import ARGUMENTS, c, overlap, q, q1, q2

# Inside a mean the other arguments are parameters, so that they may stand beside q.
_AS_PARAMETERS = {s: sp.Symbol(f"{s}_value", **s.assumptions0) for s in set(ARGUMENTS.values()) - {q, q1, q2, c}}
_formula = lru_cache(maxsize=256)(Formula)


class System:
    """Points are rows of the unknowns, and a residual is the left side of a condition less the right."""

    def __init__(self, problem: Problem) -> None:
        self.problem, values = problem, problem.values
        self.inputs = values | {new: values[old] for old, new in _AS_PARAMETERS.items() if old in values}
        self.residuals = [condition.residual for condition in problem.conditions]
        self.nodes = list(dict.fromkeys(outermost(sp.Tuple(*self.residuals), Mean, Applied)))

    @cached_property
    def formulas(self) -> dict[sp.Expr, Formula]:
        means = (Definition.of(node.xreplace(_AS_PARAMETERS), sp.Symbol("mean")) for node in self.nodes)
        formulas = (_formula(mean.for_activation(self.problem.activation)) for mean in means)
        return dict(zip(self.nodes, formulas, strict=True))

    @cached_property
    def needs_values(self) -> bool:
        """Whether the means must be derived anew at each point, as where a kink has no formula in the unknowns."""
        try:
            for node, formula in self.formulas.items():
                if all(not part.integrals and part.reason for part in formula.plan.parts):
                    text = next(one.text for one in self.problem.conditions if one.residual.has(node))
                    raise UndefinedError(f"{text} cannot hold: {formula.note}")
                _ = [formula.diff(symbol).plan for symbol in self._moving(formula)]
        except NeedsValues:
            return True
        return False

    @property
    def has_open_waves(self) -> bool:
        """Then a mean takes ever more panels as the variance grows, so the far starts are a last resort."""
        waves = (formula for formula in self.formulas.values() if oscillates(formula.definition.expr))
        return not self.needs_values and not all(formula.plan.is_closed for formula in waves)

    def _moving(self, formula: Formula) -> list[sp.Symbol]:
        return sorted((s for s in formula.definition.expr.free_symbols if not self.inputs[s].is_number), key=str)

    def placed(self, columns: Sequence[Value], mp: mpmath.MPContext | None = None) -> Jets:
        """The jets of every symbol."""
        units = np.eye(len(columns), dtype=object) if mp else np.eye(len(columns))[..., None]
        jets = Jets(zip(self.problem.unknowns, map(Jet, columns, units, map(abs, columns)), strict=True), mp)
        jets.update({symbol: jets[value] for symbol, value in self.inputs.items()})
        return jets

    @np.errstate(all="ignore")
    def allows(self, points: Array, strictly: bool = True, slack: float = 0) -> Array:
        """A search keeps to the strict inequalities only, since a root may lie on one of the others."""
        jets, rules = self.placed(list(points.T)), self.problem.inequalities
        tests = [np.isfinite(points).all(axis=1), *(np.isfinite(jets[s].value) for s in self.inputs)]
        tests += [jets[s].value > 0 for s, value in self.inputs.items() if s.is_positive and not value.is_number]
        tests += [np.abs(jets[s].value) <= 1 for s in (c, overlap) if s in self.inputs]
        tests += [jets[rule.gts].value > jets[rule.lts].value for rule in rules if is_strict(rule)]
        for high, low in ((jets[rule.gts], jets[rule.lts]) for rule in rules if not strictly):
            tests.append(high.value >= low.value - slack * (high.size + low.size))
        return np.all(np.broadcast_arrays(*tests), axis=0)

    @np.errstate(all="ignore")
    def at(self, points: Array) -> Jets:
        """With the jets of the means too, which are NaN where they have no value."""
        jets = self.placed(list(np.where(self.allows(points), points.T, np.nan)))
        jets.update(self.means(jets))
        return jets

    def precise(self, point: Sequence[mpmath.mpf], mp: mpmath.MPContext, slopes: bool = False) -> mpmath.matrix:
        """The residuals or their Jacobian, from means of so many digits as `mp` has."""
        jets = self.placed(point, mp)
        jets.update(System.means(self, jets, slopes))
        rows = [jets[residual] for residual in self.residuals]
        return mp.matrix([list(row.slope + np.zeros(len(point), int)) if slopes else row.value for row in rows])

    def arguments(self, jets: Jets) -> dict[sp.Symbol, Value]:
        """The value of every symbol. Beside mpmath's numbers, a rational stays exact."""
        if jets.mp:
            return {s: value if value.is_Rational else jets[s].value for s, value in self.inputs.items()}
        return dict(zip(self.inputs, np.broadcast_arrays(*(jets[s].value for s in self.inputs)), strict=True))

    def means(self, jets: Jets, slopes: bool = True) -> dict[sp.Expr, Jet]:
        at, found = self.arguments(jets), {}
        evaluate = _one_by_one if self.needs_values else _evaluated
        for node, formula in self.formulas.items():
            value, partials = evaluate(formula, at, jets.mp), []
            for symbol in self._moving(formula) if slopes else ():
                if self.needs_values:
                    step = (abs(at[symbol]) + (not symbol.is_positive)) * (jets.mp or np.finfo(float)).eps ** 0.4
                    rate = (evaluate(formula, at | {symbol: at[symbol] + step}, jets.mp) - value) / step
                else:
                    rate = evaluate(formula.diff(symbol), at, jets.mp)
                partials.append((rate, jets[symbol]))
            found[node] = chained(value, partials)
        return found


def _evaluated(formula: Formula, at: Mapping[sp.Symbol, Value], mp: mpmath.MPContext | None) -> Value:
    definition = formula.definition
    # A mean of one of two points still takes the other, which has no effect.
    given = {"q1": 1.0, "q2": 1.0, "c": 0.0} if "q1" in definition.kind.value else {}
    given |= {symbol.name: at[symbol] for symbol in (*definition.expr.free_symbols, *definition.parameters)}
    if mp:
        with suppress(Unresolved):  # It is 0 to twice the digits.
            return mp.convert(formula.evalf(mp.dps, **given))
        return mp.zero
    names = [python_name(name) if name in formula.parameters else name for name in given]
    point = dict(zip(names, np.broadcast_arrays(*given.values(), next(iter(at.values()))), strict=False))
    # A search never returns to a point, so no table would pay.
    forecast = Forecast((NO_TABLES,) * (1 + ("q1" in given)), c_is_exact=True)
    return Evaluator(_on_its_scale(formula), forecast, strict=False).carefully(coordinates(point, np.where))


def _one_by_one(formula: Formula, at: Mapping[sp.Symbol, Value], mp: mpmath.MPContext | None) -> Value:
    """Each point has a Formula of its own, with numbers for the parameters."""

    def bound(point: Mapping[sp.Symbol, Value]) -> Formula:
        values = {s: exact_number(str(point[s]), s.name) for s in formula.definition.parameters}
        return Formula(Definition.of(formula.definition.expr.xreplace(values), formula.symbol))

    if mp:
        return _evaluated(bound(at), at, mp)
    table = np.array(list(at.values()))
    values = np.full(table.shape[1], np.nan)
    for k in np.flatnonzero(np.isfinite(table).all(axis=0)):
        with suppress(SymgeomError):
            single = bound(dict(zip(at, table[:, k], strict=True)))
            [values[k]] = _evaluated(single, dict(zip(at, table[:, k, None], strict=True)), None)
    return values


@lru_cache(maxsize=256)
def _on_its_scale(formula: Formula) -> Law:
    """Its error is judged against its terms and not its value, which a search drives to 0."""
    return replace(formula.compiled.law, signed=True, can_cancel=False, rescue=None)
