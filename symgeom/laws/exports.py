"""Formulas as source code, with the derivatives that a framework will ask for."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy as sp

from symgeom.arguments import COORDINATES, Kind
from symgeom.codegen.export import TARGETS, TRACED, Family, module
from symgeom.codegen.plan import Part, Plan
from symgeom.codegen.python import python_name
from symgeom.codegen.targets import target_name
from symgeom.errors import SymgeomError
from symgeom.gaussian.language import Rate
from symgeom.laws.plans import with_exact_zeros
from symgeom.symbols import ARGUMENTS, q

if TYPE_CHECKING:
    from symgeom.laws.formula import Formula


def code(formulas: Sequence["Formula"], title: str, target: str) -> str:
    target = target_name(target, TARGETS)
    return module([_family(formula, target) for formula in formulas], title, target)


def _plan(formula: "Formula", target: str) -> Plan:
    can_be_unresolved = target == "mpmath" or formula.plan.can_cancel
    return with_exact_zeros(formula.plan, formula.definition) if can_be_unresolved else formula.plan


def _family(formula: "Formula", target: str) -> Family:
    plan = _plan(formula, target)
    family: dict[tuple[str, ...], Plan] = {(): plan}
    if target not in TRACED:
        return family
    names = [*(name for name in plan.kind.value if name in COORDINATES), *plan.needs]
    symbols = {python_name(s.name): s for s in (*(ARGUMENTS[name] for name in names), *plan.parameters)}
    if plan.kind is Kind.TWO_POINTS:
        del symbols[q.name]
    for count in (1, 2):
        for order in itertools.combinations_with_replacement(sorted(symbols), count):
            expr = formula.definition.expr
            # Each variable on its own, since the framework follows an argument into q and c. Deltas come last.
            for name in sorted(order, key=lambda name: name == "c"):
                expr = Rate(expr, sp.Tuple(symbols[name], 1))
            try:
                derived = _plan(type(formula)(replace(formula.definition, expr=expr)), target)
            except SymgeomError as error:
                derived = replace(plan, parts=(Part(sp.true, sp.nan, reason=str(error)),))
            family[order] = replace(derived, parameters=plan.parameters)
    return family
