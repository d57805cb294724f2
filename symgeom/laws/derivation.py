"""From a definition to the parts of a law: one for each case of the parameters, and each region of divergence."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import sympy as sp

from symgeom import symbols
from symgeom.activation.cases import Case, explore
from symgeom.activation.distribution import Distribution, Unbounded
from symgeom.activation.pieces import decompose
from symgeom.codegen.plan import Part
from symgeom.errors import UndefinedError
from symgeom.gaussian.convergence import divergences
from symgeom.gaussian.means import Mean, Rule, differentiated, integrated, means_in, without_spreads
from symgeom.laws.definitions import Infinite, Quantity
from symgeom.symbols import activity, bias_var, c, distance, overlap, q, weight_var

_RULES: tuple[Rule, ...] = ("price", "scaling", "spread")


@dataclass(frozen=True)
class Solution:
    """The law in one case of the parameters. The last part is the ordinary one."""

    case: Case
    phi: Distribution
    parts: tuple[Part, ...]


def coordinate_definitions(kind: str) -> dict[sp.Symbol, sp.Expr]:
    correlation = {
        "overlap": (weight_var * activity * overlap + bias_var) / q,
        "distance": 1 - weight_var * distance / (2 * q),
    }
    variance = {} if kind == "two points" else {q: weight_var * activity + bias_var}
    return variance | ({c: correlation[kind].subs(variance)} if kind in correlation else {})


def solve(
    expr: sp.Expr,
    quantity: Quantity,
    variables: tuple[sp.Symbol, ...],
    finish: Callable[[tuple[Part, ...], Case], tuple[Part, ...]] = lambda parts, case: parts,
    max_size: float = math.inf,
) -> list[Solution]:
    """The quantity, differentiated in each of the variables. `finish` works on the result, and may split cases too.

    A closed form that would be larger than `max_size` is left unevaluated.
    """

    def in_case(special: sp.Expr, case: Case) -> Solution:
        poles = quantity.allows_poles
        phi = decompose(special, case, poles) if case.signs or case.values else _decomposed(special, poles)
        return Solution(case, phi, finish(_parts(phi, case, quantity, variables, max_size), case))

    solutions = [outcome.result for outcome in explore(expr, in_case)]
    if not any(_fixes(s.case, variables) for s in solutions):
        return solutions
    lower = solve(expr, quantity, variables[:-1], max_size=max_size)
    return [_across_boundary(s, solutions, lower) if _fixes(s.case, variables) else s for s in solutions]


@lru_cache(maxsize=64)
def _decomposed(expr: sp.Expr, allows_poles: bool) -> Distribution:
    return decompose(expr, Case(), allows_poles)


def _parts(
    phi: Distribution, case: Case, quantity: Quantity, variables: tuple[sp.Symbol, ...], max_size: float
) -> tuple[Part, ...]:
    try:
        definition = quantity.define(phi, case)
    except Infinite as infinite:
        reason = f"the law itself is infinite: {infinite}" if variables else str(infinite)
        return (Part(sp.true, sp.nan if variables else sp.oo, reason=reason),)
    if definition.means.has(sp.nan, sp.zoo):
        return (Part(sp.true, sp.nan, reason="χ0 is 0"),)
    guards = [Part(condition, sp.nan, reason="χ0 is 0") for condition in definition.undefined]
    for mean in means_in(without_spreads(definition.means)):
        is_whole = not variables and not (definition.means / mean).has(Mean)
        for found in divergences(mean, case):
            guards.append(Part(found.condition, found.sign * sp.oo if is_whole else sp.nan, reason=found.reason))
            if found.condition == sp.true:
                return tuple(guards)
    forms = []
    for rule in _RULES:
        with suppress(Unbounded):
            form = definition.means
            for variable in variables:
                form = _chain(form, variable, quantity.kind, rule)
            if not any(
                found.condition == sp.true
                for mean in means_in(without_spreads(form))
                for found in divergences(mean, case)
            ):
                forms.append(form)
    if not forms:
        raise UndefinedError("this derivative cannot be taken under the integral: the activation is too singular")
    squares = () if variables else tuple(integrated(square, max_size) for square in definition.squares)
    squares = () if any(square.has(sp.Integral) for square in squares) else squares
    return (*guards, Part(sp.true, integrated(forms[0], max_size), tuple(dict.fromkeys(forms)), squares))


def _chain(form: sp.Expr, variable: sp.Symbol, kind: str, rule: Rule) -> sp.Expr:
    """An argument acts through q and c, with the other arguments held fixed; q and c are varied each on its own."""
    total = differentiated(form, variable, rule)
    definitions = coordinate_definitions(kind)
    for coordinate, value in definitions.items():
        if (rate := sp.factor(value.diff(variable))) != 0:
            total += rate.subs(definitions[symbols.q], q) * differentiated(form, coordinate, rule)
    return total


def _fixes(case: Case, variables: tuple[sp.Symbol, ...]) -> bool:
    equalities = [*case.values, *case.values.values(), *(factor for factor, sign in case.signs.items() if sign == 0)]
    return bool(variables) and any(equality.has(*variables) for equality in equalities)


def _across_boundary(boundary: Solution, solutions: list[Solution], lower: list[Solution]) -> Solution:
    """Where a parameter is pinned, a derivative exists if its formulas meet there, and so do those that it is of."""

    def is_open(solution: Solution) -> bool:
        return not solution.case.values and 0 not in solution.case.signs.values()

    def meet(group: list[Solution]) -> bool:
        values = [s.parts[-1].expr.xreplace(boundary.case.values) for s in group]
        return bool(values) and not values[0].has(sp.nan, sp.zoo) and all(same(values[0], v) for v in values[1:])

    sides = [s for s in solutions if is_open(s)]
    if meet(sides) and meet([s for s in lower if is_open(s) or s.case.values == boundary.case.values]):
        return replace(boundary, parts=sides[0].parts)
    reason = "the activation changes shape at this value of the parameter"
    return replace(boundary, parts=(Part(sp.true, sp.nan, reason=reason),))


def same(a: sp.Expr, b: sp.Expr) -> bool:
    if a == b or a.is_infinite or b.is_infinite or sp.nan in (a, b):
        return a == b
    difference = (a - b).replace(sp.acos, lambda z: sp.pi / 2 - sp.asin(z))
    return sp.count_ops(difference) < 400 and sp.expand(difference) == 0


def merged(solutions: list[Solution]) -> sp.Expr:
    """One expression for all cases, with a condition only where they differ."""
    groups: list[tuple[sp.Expr, list[sp.Basic]]] = []
    for solution in sorted(solutions, key=lambda s: len(s.case.values)):
        shown = [(p.expr, p.condition) for p in solution.parts if not p.condition.has(sp.Eq) or p.expr is not sp.nan]
        expr = sp.Piecewise(*shown, evaluate=False) if len(shown) > 1 else shown[0][0]
        for known, conditions in groups:
            if same(known.xreplace(solution.case.values), expr):
                conditions.append(solution.case.condition)
                break
        else:
            groups.append((expr, [solution.case.condition]))
    if len(groups) == 1:
        return groups[0][0]
    *first, (last, _) = sorted(groups, key=lambda group: len(group[1]))
    return sp.Piecewise(*((expr, sp.Or(*conditions)) for expr, conditions in first), (last, True), evaluate=False)
