"""The calculus clears denominators. For whoever typed 1.3, its 100 + 169q is put back as 100·(1 + 1.69q)."""

import decimal
import itertools
from collections.abc import Collection

import sympy as sp

from symgeom.gaussian.tidy import product
from symgeom.special import LongDecimal, Root

# More places than this are written with an exponent.
_MOST_PLACES = 60
# A decimal this short goes into a long bracket, whose terms can then be read as they stand.
_FEW_FIGURES = 3


def is_decimal(number: sp.Rational) -> bool:
    return pow(10, number.q.bit_length(), number.q) == 0


def are_decimals(numbers: Collection[sp.Rational]) -> bool:
    """Halves alone are left as fractions."""
    return all(map(is_decimal, numbers)) and any(number.q % 5 == 0 for number in numbers)


def has_decimals(expr: sp.Basic) -> bool:
    """Apart from long ones, which go by a name."""
    return are_decimals(expr.xreplace(dict.fromkeys(expr.atoms(LongDecimal, Root), sp.Dummy())).atoms(sp.Rational))


def digits(number: sp.Rational) -> str:
    places = next(n for n in itertools.count() if 10**n % number.q == 0)
    whole = number.p * 10**places // number.q
    return format(decimal.Decimal(f"{whole}e-{places}"), "f" if places < _MOST_PLACES else "e")


def for_decimals(expr: sp.Expr) -> sp.Expr:
    """An equal expression, with each sum scaled so that its numbers are short as decimals, if they all have them."""
    return _scaled(expr) if all(map(is_decimal, expr.atoms(sp.Rational))) else expr


def _scaled(expr: sp.Expr) -> sp.Expr:
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((_scaled(value), when) for value, when in expr.args), evaluate=False)
    if expr.is_number or not (expr.is_Add or expr.is_Mul or expr.is_Pow or expr.is_Function):
        return expr
    if expr.is_Add or expr.is_Function:
        arguments = tuple(map(_scaled, expr.args))
        return expr if arguments == expr.args else expr.func(*arguments)
    number, factors = expr.as_coeff_mul()
    powers = [factor.args if factor.is_Pow else (factor, sp.S.One) for factor in factors]
    scaled: list[sp.Expr] = []
    for base, power in sorted(
        powers, key=lambda pair: pair[1] == 1
    ):  # A plain bracket may take in what the others leave.
        base = _scaled(base)
        if base.is_Add and power.is_Rational and (unit := _unit(base, abs(number) if power == 1 else sp.S.One)) != 1:
            number, surd = (number * unit**power).as_coeff_Mul()
            scaled.append(surd)
            base = sp.Add(*(product(1 / unit, term) for term in base.args))
        scaled.append(base**power)
    return expr if set(scaled) == set(factors) else product(number, *scaled)


def _figures(number: sp.Rational) -> int:
    return len(digits(number).replace(".", "").lstrip("0"))


def _unit(total: sp.Expr, outside: sp.Rational) -> sp.Rational:
    """What comes out of a sum that stands beside `outside`: a cleared denominator, or what leaves fewest digits."""
    constant, numbers = abs(total.as_coeff_Add()[0]), [abs(term.as_coeff_mul()[0]) for term in total.args]
    if constant > 1 and are_decimals([1 / constant]) and not total.has(sp.Function):
        return constant
    if len(numbers) > 2 and are_decimals([outside, *numbers]) and outside.q > 1 and _figures(outside) <= _FEW_FIGURES:
        return 1 / outside
    if cleared := [number for number in numbers if number.p % 25 == 0 and is_decimal(1 / number)]:
        return max(cleared)

    def length(unit: sp.Rational) -> int:
        printed = (outside * unit, *(number / unit for number in numbers))
        return sum(_figures(number) for number in printed if number != 1)

    options = [1 / outside] * (outside.q % 5 == 0) + [sp.S.One, min(numbers)]
    return min((unit for unit in options if is_decimal(1 / unit)), key=length)
