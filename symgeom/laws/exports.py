"""Formulas as source code, with the derivatives that a framework will ask for."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import sympy as sp

from symgeom.arguments import COORDINATES, Kind
from symgeom.codegen.export import TARGETS, TRACED, Family, module
from symgeom.codegen.plan import Part, Plan
from symgeom.codegen.python import python_name
from symgeom.codegen.targets import target_name
from symgeom.errors import SymgeomError
from symgeom.gaussian.expectation import Spread, all_means_in
from symgeom.gaussian.language import Rate
from symgeom.laws.definitions import Definition
from symgeom.laws.derivation import solve
from symgeom.laws.plans import plan_of, with_exact_zeros
from symgeom.symbols import ARGUMENTS, q

if TYPE_CHECKING:
    from symgeom.laws.formula import Formula


def code(formulas: Sequence["Formula"], title: str, target: str) -> str:
    target = target_name(target, TARGETS)
    return module([_family(formula, target) for formula in formulas], title, target)


def _plan(definition: Definition, plan: Plan, target: str) -> Plan:
    return with_exact_zeros(plan, definition) if target == "mpmath" or plan.can_cancel else plan


def _family(formula: "Formula", target: str) -> Family:
    plan = _plan(formula.definition, formula.plan, target)
    family: dict[tuple[str, ...], Plan] = {(): plan}
    if target not in TRACED:
        return family
    names = [*(name for name in plan.kind.value if name in COORDINATES), *plan.needs]
    symbols = {python_name(s.name): s for s in (*(ARGUMENTS[name] for name in names), *plan.parameters)}
    if plan.kind is Kind.TWO_POINTS:
        del symbols[q.name]
    for count in (1, 2):
        for order in itertools.combinations_with_replacement(sorted(symbols), count):
            if plan.symmetric and "q2" in order and "q1" not in order:  # The module swaps the inputs.
                continue
            # Each variable on its own, since the framework follows an argument into q and c. Deltas come last.
            variables = [symbols[name] for name in sorted(order, key=lambda name: name == "c")]
            derived = _derivative(formula, variables, target)
            parts = tuple(map(_without_deltas, derived.parts)) if count == 1 else derived.parts
            family[order] = replace(derived, parts=parts, parameters=plan.parameters)
    return family


def _derivative(formula: "Formula", variables: Sequence[sp.Symbol], target: str) -> Plan:
    expr = reduce(lambda expr, variable: Rate(expr, sp.Tuple(variable, 1)), variables, formula.definition.expr)
    definition = replace(formula.definition, expr=expr)
    # The calculus is slow, and has little to give where the formula is open. It does tell whether two cases meet.
    is_open = not any(part.is_closed and part.integrals for part in formula.plan.parts)
    try:
        if is_open and not {*variables} & {*definition.parameters}:
            return _plan(definition, plan_of(definition, solve(definition, max_size=-1)), target)
        return _plan(definition, type(formula)(definition).plan, target)
    except SymgeomError as error:
        return replace(formula.plan, parts=(Part(sp.true, sp.nan, reason=str(error)),))


def _without_deltas(part: Part) -> Part:
    """A pair with a delta takes far more tables than one without, so the gradient of a matrix uses other forms."""

    def has_delta(form: sp.Expr) -> bool:
        pairs = (mean for mean in all_means_in(form) if mean.is_pair and not isinstance(mean, Spread))
        return any(f.deltas for mean in pairs for f in mean.functions)

    return replace(part, integrals=tuple(itertools.filterfalse(has_delta, part.integrals)) or part.integrals)
