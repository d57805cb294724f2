"""What the terminal and LaTeX printers share: the order of terms, merged roots, decimals and expectations."""

import decimal
from typing import Any

import sympy as sp

from symgeom.special import Density, LongDecimal, Root


class Surd(sp.Function):
    """The square root of the product of its arguments, which SymPy would split up."""


def as_decimal(number: sp.Rational) -> str | None:
    """A long fraction that was typed as a decimal is printed as one."""
    places = next((n for n in range(1100) if 10**n % number.q == 0), None) if number.q > 100 else None
    if places is None or number.q % 25:
        return None
    return format(decimal.Decimal(f"{number.p * 10**places // number.q}e-{places}"), "f" if places < 60 else "e")


def ordered_terms(total: sp.Expr) -> list[sp.Expr]:
    """Added before subtracted, and simple before complicated."""
    return sorted(
        total.args, key=lambda t: (t.is_Order, t.could_extract_minus_sign(), _weight(t), sp.default_sort_key(t))
    )


def _weight(expr: sp.Expr) -> tuple[bool, float]:
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(expr) if not factor.is_number]
    return any(not base.is_Symbol for base, _ in powers), sum(abs(float(e)) if e.is_Number else 1 for _, e in powers)


def as_fraction(product: sp.Expr, unmerged: tuple[sp.Expr, ...] = ()) -> tuple[bool, list[sp.Expr], list[sp.Expr]]:
    """Whether it is negative, and the factors above and below the line, with the square roots of each merged."""
    number, factors = product.as_coeff_mul()
    sides: list[list[sp.Expr]] = [[], []]
    for factor in factors:
        base, exponent = factor.as_base_exp()
        is_below = factor.is_Pow and exponent.is_negative
        sides[bool(is_below)].append(base**-exponent if is_below else factor)
    top, bottom = sp.Integer(abs(number.p)), sp.Integer(number.q)
    surd = next((f for f in sides[0] if f.is_Pow and f.base.is_Integer and f.exp == sp.S.Half), None)
    if surd is not None and bottom % surd.base == 0:  # √2/(2√π) is 1/√(2π).
        sides, bottom = [[f for f in sides[0] if f != surd], [surd, *sides[1]]], bottom // surd.base
    if as_decimal(top / bottom):
        top, bottom = top / bottom, sp.S.One
    above, below = (
        [whole] * (whole != 1) + _merged(side, unmerged) for whole, side in zip((top, bottom), sides, strict=True)
    )
    return bool(number < 0), above or [sp.S.One], below


def _merged(factors: list[sp.Expr], unmerged: tuple[sp.Expr, ...]) -> list[sp.Expr]:
    roots = [f for f in factors if f.is_Pow and f.exp == sp.S.Half and f.base not in unmerged]
    rest = [f for f in factors if f not in roots]
    bases = sorted(
        (root.base for root in roots),
        key=lambda base: (not base.is_number, not base.is_Atom, sp.default_sort_key(base)),
    )

    def rank(factor: sp.Expr) -> tuple[Any, ...]:
        is_call = factor.has(sp.Integral) or (factor.as_base_exp()[0].is_Function or factor.func == sp.exp)
        return (
            not factor.is_number,
            2 if is_call and not isinstance(factor, Surd) else 1 - factor.as_base_exp()[0].is_Symbol,
            factor.func != sp.exp,
        )

    return sorted([*sorted(rest, key=sp.default_sort_key), *([Surd(*bases)] if bases else [])], key=rank)


def as_expectation(integral: sp.Integral) -> tuple[sp.Expr, Density, tuple[sp.Expr, ...]] | None:
    """Integrand, density and (variable, lower, upper) if the integral is a Gaussian mean."""
    density = next((f for f in sp.Mul.make_args(integral.function) if isinstance(f, Density)), None)
    return None if density is None else (integral.function / density, density, tuple(integral.limits[0]))


def long_decimal(number: LongDecimal | Root) -> str:
    if isinstance(number, Root):
        return str(number.evalf(16))
    return as_decimal(number.args[0]) or str(number.args[0])


def branches(expr: sp.Expr, within: sp.Basic | None = None) -> list[tuple[sp.Expr, sp.Basic | None]]:
    """An expression as lines with conditions, the first that holds deciding. True is 'otherwise'."""
    if not isinstance(expr, sp.Piecewise):
        return [(expr, within)]
    return [
        line
        for value, when in expr.args
        for line in branches(value, when if within in (None, sp.true) else sp.And(within, when))
    ]
