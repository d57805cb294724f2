"""The numbers and SymPy expressions that are given to a Formula, or that stand beside one."""

import numbers
from typing import TypeAlias

import sympy as sp

from symgeom.activation.reading.reader import exact_number
from symgeom.errors import ArgumentError
from symgeom.laws.definitions import Definition
from symgeom.numerics.blueprint import ELEMENTARY
from symgeom.numerics.precise import digits as precise
from symgeom.symbols import ARGUMENTS, parameter

Number: TypeAlias = numbers.Real | float | str | sp.Expr


def definition_of(value: Number) -> Definition:
    if isinstance(value, sp.Expr) and value.free_symbols:
        if others := {type(call).__name__.lower() for call in value.atoms(sp.Function)} - {*ELEMENTARY, "erf", "phi"}:
            raise ArgumentError(
                f"beside a Formula, an expression may hold only elementary functions, not {min(others)}"
            )
        names = {s: ARGUMENTS.get(s.name) or (s if s.is_real else parameter(s.name)) for s in value.free_symbols}
        decimals = {number: exact_number(number, "a number") for number in value.atoms(sp.Float)}
        return Definition.of(value.xreplace(names | decimals))
    return Definition.of(exact_number(value, "a number beside a Formula"))


def rational(value: Number, name: str, digits: int) -> Number:
    """Constants such as `sqrt(2)` and `pi/4` are taken far beyond the digits asked for."""
    try:
        return (
            value if value is None else precise.fraction(value if not isinstance(value, sp.Basic) else str(value), name)
        )
    except ArgumentError:
        if not isinstance(value, str | sp.Basic):
            raise
    return str(exact_number(value, name).evalf(3 * digits + 50))
