"""The variances and correlations that a formula computes for itself, and which may therefore leave their range."""

from collections.abc import Iterator

import sympy as sp

from symgeom.arguments import SLACK
from symgeom.errors import UndefinedError
from symgeom.gaussian.language import At, Mean, outermost, substituted
from symgeom.symbols import c

_OUTSIDE = "the value that is put in for c lies outside [-1, 1]"
_NEGATIVE = "the value that is put in for a variance is negative"


def margins(expr: sp.Expr) -> dict[sp.Expr, str]:
    """What must not be negative and is not plainly so, and what it means if it is. A constant is checked at once."""
    found = {}
    for value, is_correlation in dict.fromkeys(_coordinates(expr)):
        if value == c if is_correlation else value.is_nonnegative:
            continue
        margin, reason = (1 + sp.Rational(str(SLACK)) - abs(value), _OUTSIDE) if is_correlation else (value, _NEGATIVE)
        if value.is_number and margin < 0:
            raise UndefinedError(reason)
        if not (value.is_number or _is_plain(value, is_correlation)):
            found[margin] = reason
    return found


def _is_plain(value: sp.Expr, is_correlation: bool) -> bool:
    """A variance made of squares; or a mean over the bound that Cauchy and Schwarz give it, as ψ is."""
    if is_correlation:
        means = [mean for mean in sp.Mul.make_args(value) if isinstance(mean, Mean) and mean.squares()]
        return any((value / mean) ** 2 * sp.Mul(*mean.squares()) == 1 for mean in means)
    squares = {mean: sp.Dummy(nonnegative=True) for mean in outermost(value, Mean) if mean.integrand.is_nonnegative}
    return bool(value.xreplace(squares).is_nonnegative)


def _coordinates(expr: sp.Basic) -> Iterator[tuple[sp.Expr, bool]]:
    """Each, and whether it is a correlation. Inner ones come first."""
    for node in outermost(expr, Mean, At):
        yield from _coordinates(sp.Tuple(*node.args[isinstance(node, At) :]))
        if isinstance(node, At):
            yield from ((substituted(value, node.values), kind) for value, kind in _coordinates(node.args[0]))
        else:
            yield from zip(node.args[1:], (False, False, True), strict=False)
