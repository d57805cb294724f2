"""Size limits on an activation, checked on each part before SymPy is allowed to work on it."""

import inspect
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import FrameType

import sympy as sp

from symgeom.errors import ReadingError, UndefinedError

MAX_LENGTH = 4000
MAX_NESTING = 50
MAX_SIZE = 3000
MAX_DEGREE = 64
MAX_MAGNITUDE = 100
MAX_DIGITS = 1000
MAX_KINKS = 100
MAX_CASES = 200
_MAX_CALLS = 1_500_000


def past_limit(what: str) -> ReadingError:
    return ReadingError(f"past the size limit: {what}")


class _Exhausted(BaseException):
    """Not an `Exception`, which SymPy would catch and carry on from."""


@contextmanager
def bounded_effort(task: str) -> Iterator[None]:
    """SymPy's limits and series may never return. Calls are counted, since a clock would vary with the machine."""
    calls, tracer = iter(range(_MAX_CALLS)), sys.gettrace()

    def count(frame: FrameType, *_: object) -> None:
        # A generator that is being discarded would swallow the exception.
        if next(calls, None) is None and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            raise _Exhausted

    sys.settrace(tracer or count)  # A debugger keeps its place.
    try:
        yield
    except _Exhausted:
        raise UndefinedError(f"{task} is too hard to find") from None
    finally:
        sys.settrace(tracer)


def checked_power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    if exponent.is_number and abs(exponent) > MAX_DEGREE and base != sp.E and (base != 10 or abs(exponent) > 100):
        raise past_limit(f"an exponent may be at most {MAX_DEGREE}")
    return base**exponent


def check_size(expr: sp.Basic) -> sp.Basic:
    _measure(expr)
    return expr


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
