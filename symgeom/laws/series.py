"""The series of a formula, in each case of the parameters that reaches the point."""

from dataclasses import replace

import sympy as sp

from symgeom.arguments import COORDINATES, Kind
from symgeom.codegen.plan import Part
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.gaussian.expansion import approach, expansion
from symgeom.gaussian.reduction import Reduction
from symgeom.laws.definitions import Definition, coordinate_definitions
from symgeom.laws.derivation import merged, solve
from symgeom.special import plain_numbers
from symgeom.symbols import q


def series_of(definition: Definition, variable: sp.Symbol, point: sp.Expr, order: int) -> sp.Expr:
    name, kind = definition.name, definition.kind
    if any(value.has(variable) for value in coordinate_definitions(kind).values()):
        names = [*(name for name in kind.value if name in COORDINATES), *map(str, definition.parameters)]
        raise ArgumentError(f"{name} expands in {' or '.join(names)}, not in {variable}")

    def expanded(parts: tuple[Part, ...], reduction: Reduction) -> tuple[Part, ...]:
        *guards, part = parts
        if (near := approach(variable, point, reduction.case)) is None:
            return ()
        if point == sp.oo and any(not guard.condition.has(sp.Eq) for guard in guards):
            raise UndefinedError(f"{name} has no expansion at large {variable}: {guards[-1].reason}")
        if not part.integrals:
            return (part,)
        # At a small variance every mean converges; elsewhere the series holds only where the formula does.
        kept = [] if variable.is_positive and point == 0 else guards
        return (*kept, replace(part, expr=expansion(part.integrals[0], reduction, near, order)))

    is_equal = kind is Kind.TWO_POINTS and variable == q
    solutions = [s for s in solve(definition.at_equal_variances() if is_equal else definition, expanded) if s.parts]
    if not solutions:
        raise ArgumentError(f"{name} is not defined near {variable} = {point}")
    return plain_numbers(merged(solutions))
