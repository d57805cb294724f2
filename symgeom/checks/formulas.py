"""A Formula against quadrature of its definition, and its float64 code against both."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

import mpmath
import sympy as sp

from symgeom.checks.comparison import Comparison, Pair
from symgeom.checks.points import Site, Space
from symgeom.checks.reference.functions import written_out
from symgeom.checks.reference.values import Point, room, settled
from symgeom.checks.report import Check
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.gaussian.language import Applied, At, Mean, Rate
from symgeom.laws.formula import Formula

FLOAT_DIGITS = 16
# The scale of an error needs no more.
_ROUGH = 3


def formula_checks(formula: Formula, digits: int, name: str) -> Iterator[Check]:
    space, expr = Space(formula), formula.definition.expr
    ordinary, far = space.ordinary(), space.far()

    def precise(site: Site) -> Pair:
        return Pair.of(formula.evalf(digits + 3, **site.given), settled(expr, site.at, digits), digits)

    def floats(site: Site) -> Pair:
        with suppress(UndefinedError, ArgumentError):  # What float64 cannot compute needs no quadrature.
            _float(formula, site)
        expected = settled(expr, site.at, max(digits, FLOAT_DIGITS) if formula.closed_form else FLOAT_DIGITS)
        pair = in_floats(formula, site, expected.value)
        return replace(pair, scale=max(pair.scale, abs(Pair.of(pair.found, expected, FLOAT_DIGITS).scale)))

    if formula.closed_form:
        is_infinite = all(solution.parts[-1].expr.is_infinite for solution in formula.solutions)
        comparison, method = Comparison(name, digits), "formula against quadrature"
        comparison.run("infinite, as one-sided limits confirm" if is_infinite else method, precise, ordinary, far)
        yield comparison.check()
    name, remark = (f"{name} float64", "") if formula.closed_form else (name, "no closed form: ")
    comparison = Comparison(name, promised_digits(formula), FLOAT_DIGITS)
    comparison.run(f"{remark}float64 code against quadrature", floats, ordinary, far)
    yield comparison.check()


def promised_digits(formula: Formula) -> int:
    return round(-math.log10(formula.plan.tolerance))


def in_floats(formula: Formula, site: Site, expected: mpmath.mpf) -> Pair:
    """The float64 value beside another, on the scale on which its accuracy is promised."""
    found = _float(formula, site)
    pair = Pair(found, expected, max(abs(expected), sys.float_info.min / formula.plan.tolerance))
    if not formula.plan.signed or pair.agreeing(FLOAT_DIGITS) >= promised_digits(formula):
        return pair
    return Pair(found, expected, max(pair.scale, _size(formula.definition.expr, site.at)))


@lru_cache(maxsize=1)
def _float(formula: Formula, site: Site) -> float:
    return float(formula(**{name: float(value) for name, value in site.given.items()}))


def _size(expr: sp.Expr, at: Point) -> mpmath.mpf:
    """Of a product of means, with each as large as the root mean square of its integrand, where that is finite."""
    size = partial(_size, at=at)
    if expr.is_Mul:
        return math.prod(map(size, expr.args))
    if isinstance(expr, Rate):
        moves = [
            abs(settled(rate, at, _ROUGH).value) / room(n.name, at[n.name]) for n, rate in expr.args[1:] if n.name in at
        ]
        return size(expr.args[0]) * max(moves, default=0)
    value = abs(settled(expr, at, _ROUGH).value)
    if isinstance(expr, Mean | At):
        with suppress(AccuracyError, UndefinedError):  # Then the value is its own scale.
            square: mpmath.mpf = abs(settled(_squared(expr), at, _ROUGH).value)
            if mpmath.isfinite(square):
                return max(value, mpmath.sqrt(square))
    return value


def _squared(expr: sp.Expr) -> sp.Expr:
    """In one variable, without the deltas, whose square is infinite."""
    if isinstance(expr, Mean):
        if len(expr.args) == 2 and not any(node.is_gated for node in expr.atoms(Applied)):
            return Mean(written_out(expr.integrand) ** 2, expr.args[1])
        return sp.Mul(*expr.squares() or [Mean(expr.integrand**2, *expr.args[1:])])
    return At(_squared(expr.args[0]), *expr.args[1:]) if isinstance(expr, At) else expr**2
