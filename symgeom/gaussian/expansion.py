"""Asymptotic series of a law: at small variance, at large variance, and in the correlation."""

from collections.abc import Iterator

import sympy as sp

from symgeom.activation import taylor
from symgeom.activation.cases import Case
from symgeom.activation.distribution import Distribution
from symgeom.activation.roots import compare
from symgeom.activation.taylor import NoSeries, t
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.gaussian.expectation import Expectation, integrated, means_in, without_spreads
from symgeom.gaussian.integrate import expectation
from symgeom.gaussian.tails import at_large_variance, half_moment
from symgeom.symbols import c, x


def expansion(form: sp.Expr, case: Case, variable: sp.Symbol, point: sp.Expr, order: int) -> sp.Expr:
    """`form` is an expression in means. Terms that fall faster than every power do not show."""
    form = without_spreads(form)
    if point not in ((0, 1, -1) if variable == c else (0, sp.oo)):
        raise ArgumentError(f"a series in {variable} is about {'0, 1 or -1' if variable == c else '0 or oo'}")
    try:
        if variable == c and point == 0:
            return _mehler(form, order)
        if variable == c:
            return _in_powers(_closed(form), c, point * (1 - t**2), 1 - point * c, order, point)
        if point == 0:
            return _at_small_variance(form, case, variable, order)
        return _at_large_variance(form, case, variable, order)
    except NoSeries:
        raise UndefinedError(f"no expansion in powers of {variable} about {point} could be found") from None


def _closed(form: sp.Expr) -> sp.Expr:
    if (expr := integrated(form)).has(sp.Integral):
        raise NoSeries
    return expr


def _in_powers(
    expr: sp.Expr, variable: sp.Symbol, inside: sp.Expr, small: sp.Expr, order: int, point: sp.Expr
) -> sp.Expr:
    """Expand with variable = inside(t), and write t² as `small`."""
    opaque = {part: sp.Dummy(real=True) for part in expr.atoms(sp.Integral) | {sp.log(variable)}}
    if any(isinstance(part, sp.Integral) and part.has(variable) for part in opaque):
        raise NoSeries
    found = taylor.powers(expr.xreplace(opaque).xreplace({variable: inside}), 2 * order)
    back = {slot: part for part, slot in opaque.items()}
    terms = [sp.factor_terms(value).xreplace(back) * small ** (power / 2) for power, value in found.items()]
    return sp.Add(*terms) + sp.Order(small**order, (variable, point))


def _at_small_variance(form: sp.Expr, case: Case, q: sp.Symbol, order: int) -> sp.Expr:
    means = [mean for mean in means_in(form) if q in mean.variances]
    # Dividing by a small mean, or by a power of q, costs terms.
    length = 2 * order + 1
    for power in form.atoms(sp.Pow):
        if power.exp.is_negative and power.base == q:
            length -= int(2 * power.exp)
        elif power.exp.is_negative and power.base in means:
            lowest = (p for side in (-1, 1) for p in _taylor(power.base.functions[0], side, case, 24))
            length += int((1 - power.exp) * min(lowest, default=0)) + 1
    local = {}
    for mean in means:
        if len(mean.functions) == 1:
            local[mean] = _one_point(mean.functions[0], case, q, length)
        else:
            functions = [
                _localised(f, case, length) if v == q else f
                for f, v in zip(mean.functions, mean.variances, strict=True)
            ]
            local[mean] = Expectation.of(tuple(functions), mean.variances)
    expr = integrated(form.xreplace(local))
    if expr.has(sp.nan, sp.zoo):
        raise NoSeries
    return _in_powers(expr, q, t**2, q, order, sp.S.Zero)


def _taylor(f: Distribution, side: int, case: Case, length: int) -> dict[sp.Rational, sp.Expr]:
    """The coefficients of f(side·t)."""
    index = sum(compare(place, sp.S.Zero, case) < (side > 0) for place in f.breaks)
    return taylor.powers(f.pieces[index].xreplace({x: side * t}), length)


def _one_point(f: Distribution, case: Case, q: sp.Symbol, length: int) -> sp.Expr:
    terms = [value * half_moment(p, q) for side in (-1, 1) for p, value in _taylor(f, side, case, length).items()]
    deltas = tuple(delta for delta in f.deltas if case.sign(delta.place) == 0)
    return sp.Add(*terms) + Expectation.of((Distribution((), (sp.S.Zero,), deltas),), (q,))


def _localised(f: Distribution, case: Case, length: int) -> Distribution:
    """f as a narrow Gaussian sees it: a polynomial on each side of 0."""
    sides = [(side, _taylor(f, side, case, length)) for side in (-1, 1)]
    pieces = tuple(sp.Add(*(value * (side * x) ** p for p, value in found.items())) for side, found in sides)
    deltas = tuple(delta for delta in f.deltas if case.sign(delta.place) == 0)
    return Distribution((sp.S.Zero,), pieces, deltas)


def _at_large_variance(form: sp.Expr, case: Case, q: sp.Symbol, order: int) -> sp.Expr:
    def expanded(expr: sp.Expr) -> sp.Expr:
        return _in_powers(expr, q, t**-2, 1 / q, order, sp.oo)

    try:
        return expanded(_closed(form))
    except NoSeries:
        means = means_in(form)
        if any(len(mean.functions) > 1 for mean in means):
            raise
        return expanded(
            integrated(form.xreplace({m: at_large_variance(m.functions[0], case, q, order) for m in means}))
        )


def _mehler(form: sp.Expr, order: int) -> sp.Expr:
    """E[f(u)·g(v)] = Σ cⁿ/n!·E[f(u)·Heₙ(u/√q1)]·E[g(v)·Heₙ(v/√q2)]."""
    slots: dict[sp.Dummy, sp.Expr] = {}
    series = {}
    for mean in (mean for mean in means_in(form) if len(mean.functions) == 2):
        sides = [_hermite_coefficients(f, q) for f, q in zip(mean.functions, mean.variances, strict=True)]
        products = {sp.Dummy(): a * b / sp.factorial(n) for n, a, b in zip(range(order), *sides, strict=False)}
        series[mean] = sp.Add(*(slot * c**n for n, slot in enumerate(products)))
        slots |= products
    polynomial = sp.expand(form.xreplace(series))
    terms = [integrated(polynomial.coeff(c, n)).xreplace(slots) * c**n for n in range(order)]
    return sp.Add(*terms, sp.Order(c**order))


def _hermite_coefficients(f: Distribution, q: sp.Symbol) -> Iterator[sp.Expr]:
    """By Stein's lemma they are q^(n/2)·E[f⁽ⁿ⁾], which is the shorter form where the calculus can integrate it."""
    is_closed, slope, n = not integrated(Expectation.of((f,), (q,))).has(sp.Integral), f, 0
    while True:
        if f.parity == -((-1) ** n):
            yield sp.S.Zero
        elif is_closed:
            yield q ** sp.Rational(n, 2) * integrated(Expectation.of((slope,), (q,)))
        else:
            yield expectation((f.as_expr() * sp.hermite_prob(n, x / sp.sqrt(q)),), (q,))
        slope, n = slope.diff() if is_closed else slope, n + 1
