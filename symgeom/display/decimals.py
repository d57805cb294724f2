"""The numbers of one formula are all decimals or all fractions. Either way they are exact."""

from collections.abc import Iterator

import sympy as sp

from symgeom.display.style import Decimal, is_opaque, rebuilt
from symgeom.gaussian.decimals import are_decimals, is_decimal

# Nobody reads a fraction with a larger denominator, so it is a decimal even among thirds.
_LARGEST_DENOMINATOR = 10**9
# The calculus' own divisors, as in 1/(2π) and exp(−q/2), read the same among decimals.
_HALVINGS = [sp.Rational(1, n) for n in (2, 4, 8)]


def with_decimals(expr: sp.Basic) -> sp.Basic:
    """In decimals if all its numbers have them, and one of them is more than halves."""
    fractions = {number for number in _numbers(expr) if number.q > 1}
    chosen = set(filter(is_decimal, fractions))
    has_surd = any(power.base.is_Integer and power.base % 5 == 0 for power in expr.atoms(sp.Pow))  # 1/√10 is √10/10.
    if has_surd or not are_decimals(fractions):
        chosen = {number for number in chosen if number.q > _LARGEST_DENOMINATOR}
    return _written(expr, chosen) if chosen else expr


def _operands(expr: sp.Basic) -> tuple[sp.Basic, ...]:
    """Its arguments, without a power's number and a step's value at 0."""
    is_last_fixed = (expr.is_Pow and expr.exp.is_Rational) or isinstance(expr, sp.Heaviside)
    return () if is_opaque(expr) or expr.is_Order else expr.args[:1] if is_last_fixed else expr.args


def _numbers(expr: sp.Basic) -> Iterator[sp.Rational]:
    if expr.is_Rational:
        yield expr
    for operand in _operands(expr):
        yield from _numbers(operand)


def _with_operands(expr: sp.Basic, operands: list[sp.Basic]) -> sp.Basic:
    return rebuilt(expr, [*operands, *expr.args[len(operands) :]])


def _written(expr: sp.Basic, chosen: set[sp.Rational], is_exponent: bool = False) -> sp.Basic:
    if not (expr.is_Mul or expr.is_Rational):
        is_exponent = isinstance(expr, sp.exp) or (is_exponent and expr.is_Add)
        return _with_operands(expr, [_written(operand, chosen, is_exponent) for operand in _operands(expr)])
    number, factors = expr.as_coeff_mul()
    is_quotient = any(factor.is_Pow and factor.exp.is_negative for factor in factors)
    if number not in chosen or (abs(number) in _HALVINGS and (is_quotient or is_exponent)):
        return _with_operands(expr, [arg if arg.is_Rational else _written(arg, chosen) for arg in expr.args])
    half = sp.S.Half if is_quotient and sp.sqrt(2) in factors else sp.S.One  # As in 1/√(2π).
    size = abs(number) / half
    return sp.Mul(sp.sign(number) * half, Decimal(size), *(_written(factor, chosen) for factor in factors))
