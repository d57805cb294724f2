"""The values of an expression at points, to compare it with another form of the same function."""

import random
from collections.abc import Iterable, Sequence

import mpmath
import sympy as sp

from symgeom import mpfunctions, special
from symgeom.activation.reading.spelling import PAIR, VARIABLES
from symgeom.errors import ReadingError

_POINTS = 40
# Equal forms agree to the digits of their constants, and no one prints a constant of an identity to fewer.
_SAME = 1e-9


def values(
    expr: sp.Expr, variables: Sequence[sp.Symbol], points: Iterable[Iterable[float]], digits: int
) -> list[mpmath.mpf]:
    """NaN where the expression has no real value."""
    mp = mpfunctions.context(digits)
    gap = sp.Dummy()
    function = special.numeric(expr.xreplace({special.Unspecified(0): gap}), (*variables, gap), mp)

    def at(point: Iterable[float]) -> mpmath.mpf:
        try:
            value = mp.mpmathify(function(*map(mp.mpf, point), mp.nan))
        except (ZeroDivisionError, TypeError, OverflowError):
            return mp.nan
        return mp.nan if mp.im(value) else mp.re(value)

    return [at(point) for point in points]


def common(first: sp.Expr, *others: sp.Expr) -> sp.Expr:
    """The first of a chain of equal forms, once they are found to be equal. Parameters are tried in (0, 1)."""
    variables = sorted(sp.Tuple(first, *others).free_symbols, key=str)
    draw = random.Random(0)

    def drawn(symbol: sp.Symbol) -> float:
        is_input = symbol.name in (*VARIABLES, *PAIR)
        return draw.gauss(0, draw.choice((1, 4, 20))) if is_input else draw.uniform(0.1, 0.9)

    points = [[drawn(symbol) for symbol in variables] for _ in range(_POINTS)]
    expected = values(first, variables, points, 60)
    for index, other in enumerate(others):
        for point, a, b in zip(points, expected, values(other, variables, points, 60), strict=True):
            if abs(a - b) > _SAME * (abs(a) + _SAME) or (a != a) != (b != b):
                place = ", ".join(f"{symbol} = {value:.3g}" for symbol, value in zip(variables, point, strict=True))
                raise ReadingError(
                    f"forms 1 and {index + 2} of the chain are not equal: at {place or 'any x'} they are "
                    f"{float(a):.10g} and {float(b):.10g}; keep the one that you mean"
                )
    return first
