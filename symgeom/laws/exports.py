"""Formulas as source code."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from symgeom.codegen.export import TARGETS, TRACED, Family, module
from symgeom.codegen.targets import target_name
from symgeom.laws.gradients import derivative_plans
from symgeom.laws.plans import with_exact_zeros

if TYPE_CHECKING:
    from symgeom.laws.formula import Formula


def code(formulas: Sequence["Formula"], title: str, target: str) -> str:
    target = target_name(target, TARGETS)
    return module([_family(formula, target) for formula in formulas], title, target)


def _family(formula: "Formula", target: str) -> Family:
    plan, can_be_unresolved = formula.plan, target == "mpmath" or formula.plan.can_cancel
    family = derivative_plans(formula.definition, plan) if target in TRACED else {}
    return family | {(): with_exact_zeros(plan, formula.definition) if can_be_unresolved else plan}
