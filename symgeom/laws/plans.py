"""From the solutions of a formula to the plan from which its code is written."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from symgeom.codegen.plan import Part, Plan
from symgeom.display import text
from symgeom.gaussian.expectation import all_means_in
from symgeom.laws.definitions import Definition
from symgeom.laws.derivation import Solution, solve
from symgeom.laws.zeros import vanishes
from symgeom.symbols import ARGUMENTS, c

# A closed form with more terms is slower to derive, and to evaluate in float64, than quadrature.
MAX_FLOAT_SIZE = 500


def plan_of(definition: Definition, solutions: list[Solution]) -> Plan:
    parts = [replace(part, condition=s.case.condition & part.condition) for s in solutions for part in s.parts]
    if (assumed := definition.assumed) != sp.true:
        reason = f"it is assumed that {text.inline(assumed)}"
        parts.insert(0, Part(sp.to_nnf(~assumed), sp.nan, reason=reason, is_refused=True))
    means = all_means_in(sp.Tuple(*(form for part in parts for form in part.integrals)))
    inside = [s for s in ARGUMENTS.values() if any(s in f.free_symbols for mean in means for f in mean.functions)]
    description = definition.description or f"{text.inline(definition.symbol)}."
    parameters = (*definition.parameters, *inside)
    return Plan(definition.name, description, definition.kind, tuple(parts), parameters, fixed=definition.fixed)


def with_margins(plan: Plan, definition: Definition, margins: Mapping[sp.Expr, str]) -> Plan:
    """One generator writes them all, so they share their parameters."""
    own = (replace(definition, expr=expr, description=reason, is_relative=True) for expr, reason in margins.items())
    plans = [plan_of(margin, solve(margin, max_size=MAX_FLOAT_SIZE)) for margin in own]
    shared = tuple(dict.fromkeys(symbol for each in (plan, *plans) for symbol in each.parameters))
    inner = (replace(each, name=f"{plan.name}_margin", parameters=shared) for each in plans)
    return replace(plan, parameters=shared, margins=tuple(inner))


def with_exact_zeros(plan: Plan, definition: Definition) -> Plan:
    """For a module, which cannot ask SymPy whether a value at c = 0 or ±1 is exactly 0. So that is settled now."""
    correlations = map(sp.Integer, (-1, 0, 1) if "c" in plan.kind.value else ())
    zeros = [sp.Eq(c, value, evaluate=False) for value in correlations if vanishes(definition, {c: value})]
    parts = []
    for part in plan.parts:
        parts += [*(Part(zero & part.condition, sp.S.Zero) for zero in zeros if part.integrals), part]
    return replace(plan, parts=tuple(parts))
