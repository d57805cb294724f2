"""Size limits on an activation, checked on each part before SymPy is allowed to work on it."""

import inspect
import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from types import FrameType
from typing import TypeVar

import sympy as sp

from symgeom.errors import ReadingError, UndefinedError
from symgeom.special import Choice

MAX_LENGTH = 4000
MAX_NESTING = 50
MAX_SIZE = 3000
MAX_DEGREE = 64
MAX_TERMS = 500
MAX_MAGNITUDE = 100
MAX_DIGITS = 1000
MAX_KINKS = 100
MAX_CASES = 200
_MAX_CALLS = 1_500_000
T = TypeVar("T")


def past_limit(what: str) -> ReadingError:
    return ReadingError(f"past the size limit: {what}")


class _Exhausted(BaseException):
    """Not an `Exception`, which SymPy would catch and carry on from."""


def bounded_effort(task: str, work: Callable[[], T]) -> T:
    """The result of SymPy's work, which may never return. Calls are counted, since a clock varies with the machine.

    The work has a thread of its own, whose profile hook is free whatever debugger or profiler watches the caller.
    """
    calls = iter(range(_MAX_CALLS))

    def count(frame: FrameType, event: str, _: object) -> None:
        # A generator that is being discarded would swallow the exception.
        if event == "call" and next(calls, None) is None and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            raise _Exhausted

    def counted() -> T:
        sys.setprofile(count)
        try:
            return work()
        finally:
            sys.setprofile(None)

    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(counted).result()
    except _Exhausted:
        raise UndefinedError(f"{task} is too hard to find") from None


def checked_power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    if exponent.is_number and abs(exponent) > MAX_DEGREE and base != sp.E and (base != 10 or abs(exponent) > 100):
        raise past_limit(f"an exponent may be at most {MAX_DEGREE}")
    return base**exponent


def check_size(expr: sp.Basic) -> sp.Basic:
    _measure(expr)
    _multiplied_out(expr)
    return expr


@lru_cache(maxsize=4096)
def _multiplied_out(expr: sp.Basic) -> tuple[int, int, frozenset[sp.Basic]]:
    """Bounds on the number of terms and on their degree, and the factors that they are made of."""
    parts = [_multiplied_out(argument) for argument in expr.args]
    if expr.is_Number or isinstance(expr, sp.sign | sp.Heaviside):
        return 1, 0, frozenset()
    counts, degrees = [part[0] for part in parts], [part[1] for part in parts]
    if expr.is_Add:
        count, degree = sum(counts), max(degrees)
    elif expr.is_Mul:
        count, degree = math.prod(counts), sum(degrees)
    elif expr.is_Pow and (power := int(abs(expr.exp.as_coeff_Add()[0]))) > (expr.exp == -1):
        count, degree = math.comb(counts[0] + power - 1, power), degrees[0] * power
    elif isinstance(expr, sp.Max | sp.Min | sp.Abs | Choice):  # Each piece is one of the arguments.
        count, degree = max(counts), max(degrees)
    else:
        return 1, 1, frozenset([expr])
    factors = frozenset().union(*(part[2] for part in parts))
    count = min(count, math.comb(len(factors) + degree, degree))
    if count > max(MAX_TERMS, _measure(expr)[0]):
        raise past_limit(f"the formula may have at most {MAX_TERMS} terms when multiplied out")
    return count, degree, factors


@lru_cache(maxsize=4096)
def _measure(expr: sp.Basic) -> tuple[int, int, float]:
    """Size, depth and degree. Children come first, so a huge constant is refused before its parent is evaluated."""
    parts = [_measure(argument) for argument in expr.args]
    size = 1 + sum(part[0] for part in parts)
    depth = 1 + max((part[1] for part in parts), default=0)
    degrees = [part[2] for part in parts] or [float(expr.is_Symbol)]
    degree = sum(degrees) if expr.is_Mul else max(degrees)
    if expr.is_Pow and expr.exp.is_Number:
        degree *= abs(float(expr.exp))
    if size > MAX_SIZE:
        raise past_limit(f"the formula may have at most {MAX_SIZE} parts when written out")
    if depth > 2 * MAX_NESTING:
        raise past_limit(f"nesting may be at most {MAX_NESTING} deep")
    if degree > MAX_DEGREE:
        raise past_limit(f"the degree may be at most {MAX_DEGREE}")
    if isinstance(expr, sp.Expr) and expr.is_number:
        _check_constant(expr)
    return size, depth, degree


def _check_constant(number: sp.Expr) -> None:
    if number.is_Rational and max(abs(number.p), number.q).bit_length() > MAX_DIGITS * math.log2(10):
        raise past_limit(f"a number may have at most {MAX_DIGITS} digits")
    value = number.evalf(15)
    if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        raise ReadingError("the formula divides by zero, or has a constant that is not finite")
    if not value.is_Number:
        raise ReadingError("the formula has a constant that is not real")
    if abs(value) > 1.01 * 10**MAX_MAGNITUDE or (value.is_comparable and 0 < abs(value) < 0.99 / 10**MAX_MAGNITUDE):
        raise past_limit(f"a constant must lie between 1e-{MAX_MAGNITUDE} and 1e{MAX_MAGNITUDE} in size")
