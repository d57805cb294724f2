"""The exact values of a root, where its conditions have closed forms that SymPy can solve."""

from collections.abc import Mapping
from contextlib import suppress

import sympy as sp

from symgeom.activation.limits import bounded_effort
from symgeom.design.system import System
from symgeom.errors import UndefinedError
from symgeom.special import plain_numbers


def exact_values(system: System, root: Mapping[sp.Symbol, sp.Float], digits: int) -> dict[str, sp.Expr]:
    """Of the unknowns that have one. SymPy's solutions are not trusted: one counts if it has the digits of the root."""

    def agrees(value: sp.Expr, symbol: sp.Symbol) -> bool:
        gap = abs((value.xreplace(root) - root[symbol]).evalf(digits + 10))
        return bool(gap.is_comparable and gap <= (abs(root[symbol]) or 1) / 10 ** (digits - 1))

    if system.needs_values:
        return {}
    forms = {node: _in_case(mean.expr.xreplace(system.inputs), root) for node, mean in system.formulas.items()}
    equations = [plain_numbers(residual.xreplace(forms | system.inputs)) for residual in system.residuals]
    equations = [equation for equation in equations if not equation.has(sp.Integral, sp.nan)]
    # SymPy solves far sooner when each constant such as Φ(−1) is a letter.
    letters = {part: sp.Dummy() for e in equations for part in e.atoms(sp.Function, sp.NumberSymbol) if part.is_number}
    unknowns = [symbol for symbol in root if sp.Tuple(*equations).has(symbol)]
    with suppress(UndefinedError, NotImplementedError):
        for solution in bounded_effort("an exact root", lambda: _solutions(equations, unknowns, letters)):
            if all(agrees(value, symbol) for symbol, value in solution.items()):
                return {
                    symbol.name: _tidied(solution[symbol]) for symbol in root if solution.get(symbol, symbol).is_number
                }
    return {}


def _in_case(expr: sp.Expr, root: Mapping[sp.Symbol, sp.Float]) -> sp.Expr:
    """The branch that holds at the root."""
    expr = expr.replace(
        sp.Piecewise, lambda *pairs: next((form for form, when in pairs if when.xreplace(root) == sp.true), sp.nan)
    )
    return expr.replace(sp.Abs, lambda z: -z if z.xreplace(root).is_negative else z)


def _solutions(
    equations: list[sp.Expr], unknowns: list[sp.Symbol], letters: Mapping[sp.Expr, sp.Dummy]
) -> list[dict[sp.Symbol, sp.Expr]]:
    back = {letter: constant for constant, letter in letters.items()}
    lettered = [equation.xreplace(letters) for equation in equations]
    found = sp.solve(lettered, unknowns, dict=True, check=False, simplify=False) if unknowns else []
    return [{symbol: sp.factor(value).xreplace(back) for symbol, value in one.items()} for one in found]


def _tidied(value: sp.Expr) -> sp.Expr:
    with suppress(UndefinedError):
        return min(value, bounded_effort("a shorter form", lambda: sp.simplify(value)), key=sp.count_ops)
    return value
