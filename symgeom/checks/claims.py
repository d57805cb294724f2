"""A formula that someone claims for a law."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import sympy as sp

from symgeom import symbols
from symgeom.activation.reading.parser import parse
from symgeom.activation.reading.reader import rebuilt
from symgeom.errors import AccuracyError, ArgumentError
from symgeom.laws.formula import Formula
from symgeom.mpfunctions import context
from symgeom.special import numeric

_named = symbols.parameter
_PAPER_NAMES = {
    "sigma": sp.sqrt(_named("weight_var")),
    "sigma_w": sp.sqrt(_named("weight_var")),
    "sigma_b": sp.sqrt(_named("bias_var")),
    "sigma_A": sp.sqrt(_named("q")),
    "A": _named("activity"),
    "C": _named("overlap"),
    "D": _named("distance"),
    "q_1": _named("q1"),
    "q_2": _named("q2"),
}


def read_claim(claim: Any, formula: Formula) -> sp.Expr:
    """In our names or the paper's (sigma, sigma_b, sigma_A, A, C, D)."""
    parameters = [parameter.name for parameter in formula.activation.parameters]
    if str(claim).strip().lower() in ("oo", "inf", "infinity", "∞", r"\infty"):
        return sp.oo
    scope = {name: value for name, value in _PAPER_NAMES.items() if name not in parameters}
    expr = rebuilt(claim, {}) if isinstance(claim, sp.Basic) else parse(str(claim), scope)
    allowed = [*formula.kind.value, *parameters]
    if unknown := sorted(symbol.name for symbol in expr.free_symbols if symbol.name not in allowed):
        raise ArgumentError(f"the claim for {formula.name} uses {unknown[0]}; it may use {', '.join(allowed)}")
    return expr


def claimed_value(claim: sp.Expr, at: Mapping[str, Fraction], digits: int) -> Any:
    """NaN where the claim is not a real number."""
    if claim is sp.oo:
        return context(digits).inf
    variables, previous = tuple(claim.free_symbols), None
    for working in (digits + 30, 2 * digits + 60, 4 * digits + 200, 8 * digits + 500):
        mp = context(working)
        try:
            value = mp.mpmathify(
                numeric(claim, variables, mp)(
                    *(mp.mpf(at[s.name].numerator) / at[s.name].denominator for s in variables)
                )
            )
        except (ZeroDivisionError, TypeError):
            return mp.nan
        if mp.im(value):
            return mp.nan
        if previous is not None and abs(value - previous) <= abs(value) * mp.mpf(10) ** -(digits + 5):
            return value
        previous = value
    if abs(value) < mp.mpf(10) ** -(4 * digits + 200):
        return mp.zero
    raise AccuracyError("the claimed formula cancels too much to be evaluated")
