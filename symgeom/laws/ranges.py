"""The variances and correlations that a formula computes for itself, and which may therefore leave their range."""

from collections.abc import Iterator

import sympy as sp

from symgeom.arguments import SLACK, Real
from symgeom.errors import UndefinedError
from symgeom.gaussian.language import At, Mean, outermost, substituted
from symgeom.symbols import c

# An expression, and whether it is a correlation.
Coordinate = tuple[sp.Expr, bool]


def in_doubt(expr: sp.Expr) -> list[Coordinate]:
    """A constant is checked at once."""
    found = []
    for value, is_correlation in dict.fromkeys(_coordinates(expr)):
        squares = {mean: sp.Dummy(nonnegative=True) for mean in outermost(value, Mean) if mean.integrand.is_nonnegative}
        if value.is_number:
            check(value, is_correlation)
        elif value != c if is_correlation else not value.xreplace(squares).is_nonnegative:
            found.append((value, is_correlation))
    return found


def check(values: Real, is_correlation: bool) -> None:
    is_outside = abs(values) > 1 + SLACK if is_correlation else values < 0
    if is_outside.any() if hasattr(is_outside, "any") else is_outside:
        raise UndefinedError(
            "the value that is put in for " + ("c lies outside [-1, 1]" if is_correlation else "a variance is negative")
        )


def _coordinates(expr: sp.Basic) -> Iterator[Coordinate]:
    """Inner ones first."""
    for node in outermost(expr, Mean, At):
        yield from _coordinates(sp.Tuple(*node.args[isinstance(node, At) :]))
        if isinstance(node, At):
            yield from ((substituted(value, node.values), kind) for value, kind in _coordinates(node.args[0]))
        else:
            yield from zip(node.args[1:], (False, False, True), strict=False)
