"""Exact numbers from decimals as they are typed, and from floats as programs hold them."""

import functools
import math
import re
from fractions import Fraction

import numpy as np
import sympy as sp

from symgeom.activation.limits import MAX_DIGITS, MAX_MAGNITUDE, check_size, past_limit
from symgeom.activation.reading.catalogue import CATALOGUE
from symgeom.errors import ReadingError
from symgeom.special import LongDecimal

DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
# A decimal with more digits is kept whole, so that formulas name it and do not multiply it out.
_SHORT = 12
# Every decimal of this many digits survives float32, so a float32 that has no more was typed that way.
_SHORT_IN_FLOAT32 = 6
# For each format: its rounding after an operation or two, and the largest p·q of a fraction that counts as simple.
# With these, about one arbitrary float32 in 10,000 is taken for a constant, and one float64 in 1e9.
_FLOAT64, _FLOAT32 = (4.5e-16, 10_000), (1.2e-7, 12)


def exact_decimal(text: str) -> sp.Expr:
    """The number that an unsigned decimal shows."""
    mantissa, _, exponent = text.lower().partition("e")
    if len(mantissa) > MAX_DIGITS or len(exponent) > 5 or abs(int(exponent or 0)) > MAX_DIGITS + MAX_MAGNITUDE:
        raise past_limit(f"a number may have at most {MAX_DIGITS} digits")
    number = sp.Rational(text)
    return LongDecimal(number) if _digits(text) > _SHORT else number


def _digits(decimal: str) -> int:
    return len(decimal.lower().partition("e")[0].replace(".", "").strip("0"))


@functools.lru_cache(maxsize=1024)
def recognised(value: float) -> sp.Expr:
    """The constant that a program's float stands for, such as 1/√2 or a float32 0.2; else the decimal that it shows."""
    if math.isnan(value):
        raise ReadingError("the function has a constant that is NaN")
    if value < 0:
        return -recognised(-value)
    if math.isinf(value):
        return sp.oo
    shown = check_size(exact_decimal(repr(value)))
    is_float32 = value < 1e38 and float(np.float32(value)) == value
    if is_float32 and _digits(single := np.format_float_scientific(np.float32(value))) <= _SHORT_IN_FLOAT32:
        return exact_decimal(single)
    if shown.is_Rational:
        return shown
    rounding, height = _FLOAT32 if is_float32 else _FLOAT64
    for unit, size in _units():
        ratio = value / size
        simple = Fraction(ratio).limit_denominator(height)
        if simple.numerator * simple.denominator <= height and math.isclose(simple, ratio, rel_tol=rounding):
            return unit * sp.Rational(simple)
        if not is_float32 and math.isclose(float(short := f"{ratio:.{_SHORT_IN_FLOAT32}g}"), ratio, rel_tol=rounding):
            return unit * exact_decimal(short)
    return shown


@functools.cache
def _units() -> list[tuple[sp.Expr, float]]:
    roots = [sp.sqrt(n * sp.pi**k) for n in (1, 2, 3, 5, 6) for k in (0, 1, -1)]
    published = map(exact_decimal, re.findall(r"[0-9]\.[0-9]{17,}", " ".join(CATALOGUE.values())))
    units = [*roots, sp.pi, 1 / sp.pi, sp.E, 1 / sp.E, sp.log(2), 1 / sp.log(2), *published]
    return [(unit, float(unit)) for unit in units]
