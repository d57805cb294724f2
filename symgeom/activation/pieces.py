"""Cut an activation at its kinks and jumps, and refuse it where it is not a real function."""

from contextlib import suppress

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom.activation import forms
from symgeom.activation.cases import Case, NeedsValues
from symgeom.activation.distribution import Distribution, Unbounded, is_regular_at, limit
from symgeom.activation.isolation import EndlessZeros
from symgeom.activation.limits import MAX_KINKS, past_limit
from symgeom.activation.roots import sign_spans
from symgeom.errors import ReadingError
from symgeom.special import Choice, Unspecified, brief
from symgeom.symbols import x

Span = tuple[sp.Expr, sp.Expr, sp.Expr]
_SWITCHES = (sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, Choice)


def decompose(expr: sp.Expr, case: Case, allows_poles: bool = False) -> Distribution:
    spans = _spans(expr, -sp.oo, sp.oo, case)
    breaks, pieces = [], [forms.canonical(spans[0][2])]
    for lo, _, raw in spans[1:]:
        piece = forms.canonical(raw)
        if piece != pieces[-1] or not is_regular_at(piece, lo):
            breaks.append(lo)
            pieces.append(piece)
    distribution = Distribution(tuple(breaks), tuple(pieces))
    for lo, hi, piece in distribution.spans():
        if piece.has(Unspecified):
            raise ReadingError(f"the formula gives no value {_stretch(lo, hi)}")
        for place, side in ((lo, 1), (hi, -1)):
            try:
                if not (allows_poles or place.is_infinite or piece.has(AppliedUndef)):
                    limit(piece, place, side)
            except Unbounded:
                raise ReadingError(f"the function has a pole at x = {brief(place)}") from None
    return distribution


def _spans(expr: sp.Expr, lo: sp.Expr, hi: sp.Expr, case: Case) -> list[Span]:
    """(lo, hi) cut into parts, each with a smooth expression that equals expr there."""
    if expr.is_Atom or expr.is_number:
        return [(lo, hi, expr)]
    if isinstance(expr, Choice):
        return [
            span
            for a, b, test in _spans(expr.args[0], lo, hi, case)
            for start, end, sign in sign_spans(test, a, b, case)
            for span in _spans(expr.args[1 if sign else 2], start, end, case)
        ]
    rows: list[tuple[sp.Expr, sp.Expr, tuple[sp.Expr, ...]]] = [(lo, hi, ())]
    for argument in expr.args:
        rows = [(a, b, (*done, part)) for start, end, done in rows for a, b, part in _spans(argument, start, end, case)]
        if len(rows) > MAX_KINKS + 1:
            raise past_limit(f"there may be at most {MAX_KINKS} kinks")
    return [span for a, b, arguments in rows for span in _applied(expr.func, arguments, a, b, case)]


def _applied(function: type, arguments: tuple[sp.Expr, ...], lo: sp.Expr, hi: sp.Expr, case: Case) -> list[Span]:
    first = arguments[0]
    if function in (sp.Max, sp.Min) and len(arguments) > 1:
        wins = 1 if function == sp.Max else -1
        return [
            span
            for a, b, sign in sign_spans(first - arguments[1], lo, hi, case)
            for span in _applied(function, (first if sign == wins else arguments[1], *arguments[2:]), a, b, case)
        ]
    if function in (sp.Max, sp.Min):
        return [(lo, hi, first)]
    if function in _SWITCHES:
        low, high = {sp.Abs: (-first, first), sp.sign: (-1, 1), sp.Heaviside: (0, 1)}[function]
        values = {-1: low, 0: arguments[-1] if function == sp.Heaviside else 0, 1: high}
        return [(a, b, sp.S(values[sign])) for a, b, sign in sign_spans(first, lo, hi, case)]
    spans = _where_defined(function, arguments, lo, hi, case)
    value = function(*arguments)
    if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        raise ReadingError(f"the function has no finite value {_stretch(lo, hi)}")
    if value.has(*_SWITCHES):  # SymPy wrote one itself, as in sqrt(x²).
        return [span for a, b in spans for span in _spans(value, a, b, case)]
    return [(a, b, value) for a, b in spans]


def _where_defined(
    function: type, arguments: tuple[sp.Expr, ...], lo: sp.Expr, hi: sp.Expr, case: Case
) -> list[tuple[sp.Expr, sp.Expr]]:
    """Cut where a denominator, root or logarithm vanishes, and refuse a stretch on which it is not real."""
    z = arguments[0]
    if function == sp.Pow and not (arguments[1].is_Integer and arguments[1] >= 0):
        guard, may_be_negative = z, arguments[1].is_Integer
    elif function in (sp.asin, sp.acos, sp.atanh):
        guard, may_be_negative = (1 - z) * (1 + z), False
    elif function in (sp.log, sp.acosh, sp.tan):
        guard, may_be_negative = {sp.log: z, sp.acosh: z - 1, sp.tan: sp.cos(z)}[function], function == sp.tan
    else:
        return [(lo, hi)]
    if may_be_negative and not guard.has(x):
        return [(lo, hi)]
    # Where the parameters hide the zeros, bad values show when the numbers are computed.
    with suppress(NeedsValues):
        try:
            spans = sign_spans(guard, lo, hi, case)
        except EndlessZeros:
            raise ReadingError(f"the function has infinitely many poles or gaps, where {guard} = 0") from None
        for a, b, sign in spans:
            if (sign < 0 and not may_be_negative) or (sign == 0 and function == sp.Pow and arguments[1].has(x)):
                raise ReadingError(f"{function(*arguments)} is not real {_stretch(a, b, function == sp.log)}")
        return [(a, b) for a, b, _ in spans]
    return [(lo, hi)]


def _stretch(lo: sp.Expr, hi: sp.Expr, closed: bool = False) -> str:
    less, lo, hi = "<=" if closed else "<", brief(lo), brief(hi)
    if lo.is_infinite:
        return "anywhere" if hi.is_infinite else f"for x {less} {hi}"
    return f"for x {less.replace('<', '>')} {lo}" if hi.is_infinite else f"for {lo} {less} x {less} {hi}"
