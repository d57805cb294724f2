"""One mean at exact arguments, as a sum of quadratures in one and in two variables."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from operator import mul

import sympy as sp

from symgeom.activation.gated import Entangled, Group, Product, separated
from symgeom.checks.reference.estimates import Estimate, total, weighted, weights_for
from symgeom.checks.reference.functions import Function, function, written_out
from symgeom.errors import AccuracyError, UndefinedError
from symgeom.gaussian.language import Applied, outermost
from symgeom.gaussian.linear_forms import linear_form
from symgeom.mpfunctions import context
from symgeom.numerics.precise import gaussian
from symgeom.numerics.precise.digits import fraction
from symgeom.numerics.precise.panels import Diverges
from symgeom.special import numeric
from symgeom.symbols import u, v, x, x1, x2

# q; or q1, q2 and c.
Where = tuple[Fraction, ...]
# Digits that sums and products of quadratures carry beyond those of the quadratures.
SPARE = 15
# The second inputs of a gated activation.
_SECOND = {u: sp.Dummy("u2", real=True), v: sp.Dummy("v2", real=True)}


class OutOfRange(UndefinedError):
    """No Gaussian has these arguments."""


@lru_cache(maxsize=4096)
def mean(integrand: sp.Expr, where: Where, digits: int) -> Estimate:
    """Of a function of u and v alone, to so many digits of its size."""
    mp = context(digits + SPARE)
    if min(where[:2]) < 0 or (len(where) == 3 and abs(where[2]) > 1):
        raise OutOfRange("a variance is negative, or a correlation lies outside [−1, 1]")
    if any(node.is_gated for node in integrand.atoms(Applied)):
        back = {second: first for first, second in _SECOND.items()}
        terms = _multiplied_out(_in_components(integrand), ((u, v), tuple(back)))
        return total(mp, (mean(f, where, digits) * mean(g.xreplace(back), where, digits) for f, g in terms))
    try:
        terms = _multiplied_out(integrand, ((u,), (v,)))
    except Entangled:
        if form := linear_form(integrand):
            degree = max(power for _, power in form.terms)
            return _along(integrand, _rounded(form.a, digits), _rounded(form.b, digits), degree, where, digits)
        if not integrand.is_Add:
            raise AccuracyError("the quadrature cannot separate u from v in this integrand") from None
        return total(mp, (mean(term, where, digits) for term in integrand.args))
    if where[1:] == (where[0], 1) and integrand.xreplace({v: u}) == 0:
        return Estimate(mp.zero)  # No number of digits would show that it cancels exactly.
    return total(mp, (_product(f, g, where, digits) for f, g in terms))


def _product(f: sp.Expr, g: sp.Expr, where: Where, digits: int) -> Estimate:
    """E[f(u)·g(v)]. Constants come out, so that equal integrals are known for such."""
    mp, constant, sides = context(digits + SPARE), sp.S.One, []
    for h, name, variance in zip((f, g), (u, v), (*where, *where), strict=False):
        factor, rest = h.as_independent(name, as_Add=False)
        constant *= factor
        if rest.has(name):
            sides.append((function(rest.xreplace({name: x}), digits), variance))
    factors = [Estimate.rounded(mp.convert(numeric(written_out(constant), (), mp)()))]
    if len(sides) == 2 and all(where):
        (first, q1), (second, q2) = sides
        if q1 != q2 or abs(where[2]) != 1 or first.deltas or second.deltas:
            return factors[0] * _pair(first, second, where, digits)
        return _product(f * g.xreplace({v: int(where[2]) * u}), sp.S.One, (q1,), digits)
    return reduce(mul, factors + [_single(h, variance, digits) for h, variance in sides])


@lru_cache(maxsize=1024)
def _single(f: Function, variance: Fraction, digits: int) -> Estimate:
    mp = context(digits + SPARE)
    if f.infinite:
        return Estimate(mp.convert(f.infinite))
    if not variance and f.jumps_at_zero and not any(place == 0 for place, _, _ in f.deltas):
        return _single(f, Fraction(1, 10 ** (2 * (digits + SPARE))), digits)  # The limit from above.
    try:
        parts = [(unit, gaussian.mean(f.maker(part), mp.convert(variance), digits)) for part, unit in _parts(f)]
    except Diverges:
        if infinite := f.outgrows(variance):
            return Estimate(mp.convert(infinite))
        raise AccuracyError("the bulk of the integrand lies too far out for quadrature") from None
    except ZeroDivisionError:
        raise AccuracyError("at variance 0 the mean is a limit, which quadrature does not give") from None
    return total(mp, (Estimate(unit * mp.convert(value), mp.convert(error)) for unit, (value, error) in parts))


@lru_cache(maxsize=1024)
def _pair(f: Function, g: Function, where: Where, digits: int) -> Estimate:
    mp, (q1, q2, c), terms = context(digits + SPARE), where, []
    if f.infinite or g.infinite:
        raise AccuracyError("a factor is too singular for a two-point quadrature")
    for (first, unit), (second, other) in itertools.product(_parts(f), _parts(g)):
        at = mp.convert(q1), mp.convert(q2), mp.convert(1 - c), mp.convert(1 + c)
        value, error = gaussian.pair(f.maker(first), g.maker(second), *at, digits)
        terms.append(Estimate(unit * other * mp.convert(value), mp.convert(error)))
    return total(mp, terms)


def _parts(f: Function) -> list[tuple[str, complex]]:
    return [("re", 1), ("im", 1j)] if f.expr.has(sp.I) else [("re", 1)]


def _along(integrand: sp.Expr, a: Fraction, b: Fraction, degree: int, where: Where, digits: int) -> Estimate:
    """At fixed w = a·u + b·v the integrand is a polynomial in t = v − slope·w, which is independent of w. So its mean
    over t is a weighted sum of its values at a few t, and each of those is a function of w."""
    (q1, q2, c), mp = where, context(digits + SPARE)
    covariance = c * _rounded(sp.sqrt(sp.Rational(q1 * q2)), digits)
    variance = max(a * a * q1 + 2 * a * b * covariance + b * b * q2, Fraction(0))
    slope = (a * covariance + b * q2) / variance if variance else Fraction(0)
    rest = q2 - slope**2 * variance
    unit = Fraction(2) ** (mp.mag(mp.convert(rest)) // 2 if rest else 0)
    nodes = tuple(range(-(degree // 2), degree - degree // 2 + 1))
    moments = (0 if j % 2 else math.prod(range(1, j, 2)) * (rest / unit**2) ** (j // 2) for j in range(degree + 1))

    def at(t: Fraction) -> Estimate:
        second = sp.Rational(slope) * u + sp.Rational(t)
        line = integrand.xreplace({u: (u - sp.Rational(b) * second) / sp.Rational(a), v: second})
        return mean(line, (variance,), digits)

    return weighted(mp, weights_for(nodes, tuple(moments)), (at(node * unit) for node in nodes))


def _rounded(number: sp.Expr, digits: int) -> Fraction:
    """Far beyond the digits of a quadrature, since a difference of such numbers may be a variance."""
    return Fraction(number) if number.is_Rational else fraction(number.evalf(3 * digits), "a constant")


def _in_components(expr: sp.Expr) -> sp.Expr:
    """With gated activations in u, v and their second inputs. Two derivatives of one order are summed over a common
    list of indices; equal ones pair first."""
    if not (tensors := [node for node in dict.fromkeys(outermost(expr, Applied)) if node.is_gated and node.order]):
        return expr.xreplace({node: _component(node, ()) for node in outermost(expr, Applied) if node.is_gated})
    slots, terms = [sp.Dummy() for _ in tensors], []
    for powers, factor in sp.Poly(expr.xreplace(dict(zip(tensors, slots, strict=True))), *slots).terms():
        counted = list(zip(tensors, powers, strict=True))
        row = [n for n, power in counted for _ in range(power // 2 * 2)] + [n for n, power in counted if power % 2]
        products = (
            sum(_component(a, index) * _component(b, index) for index in itertools.product((0, 1), repeat=a.order))
            for a, b in zip(row[::2], row[1::2], strict=True)
        )
        terms.append(_in_components(factor) * sp.Mul(*products))
    return sp.Add(*terms)


def _component(node: Applied, index: tuple[int, ...]) -> sp.Expr:
    def factor(f: sp.Expr, which: int) -> sp.Expr:
        name, order = (node.argument, _SECOND[node.argument])[which], index.count(which)
        f = f.xreplace({x1: x, x2: x})
        return f.diff(x, order).subs(x, name) if f.is_polynomial(x) else Applied(sp.Lambda(x, f), sp.S(order), name)

    return sp.Add(*(factor(f, 0) * factor(g, 1) for f, g in _multiplied_out(node.function.expr, ((x1,), (x2,)))))


@lru_cache(maxsize=256)
def _multiplied_out(expr: sp.Expr, groups: Sequence[Group]) -> list[Product]:
    """The calculus multiplies out in the same way, so the result is tried at a few points."""
    terms, mp, names = separated(expr, groups), context(60), tuple(itertools.chain(*groups))
    if len(terms) > 1:
        whole, *parts = (numeric(written_out(e), names, mp) for e in (expr, *(sp.Mul(*term) for term in terms)))
        for turn in range(1, 5):
            at = [2 * mp.sin(turn * k * k) for k in range(2, len(names) + 2)]
            values = [-whole(*at), *(part(*at) for part in parts)]
            if abs(mp.fsum(values)) > mp.fsum(values, absolute=True) * mp.sqrt(mp.eps):
                raise AccuracyError("the integrand is not the sum of products that it was multiplied out to")
    return terms
