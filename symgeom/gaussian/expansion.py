"""Asymptotic series of a formula. Each mean is replaced by its own series in a small t, and the whole is expanded."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import sympy as sp

from symgeom.activation import taylor
from symgeom.activation.cases import Case
from symgeom.activation.distribution import Distribution, Unbounded
from symgeom.activation.taylor import NoSeries, t
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.gaussian.convergence import divergences
from symgeom.gaussian.expectation import (
    Expectation,
    Rule,
    differentiated,
    integrated,
    means_in,
    variables_in,
    without_spreads,
)
from symgeom.gaussian.integrands import piece_beside
from symgeom.gaussian.integrate import expectation
from symgeom.gaussian.near_parallel import near_parallel
from symgeom.gaussian.reduction import Reduction
from symgeom.gaussian.shorten import shortened
from symgeom.gaussian.tails import at_large_variance, half_moment
from symgeom.gaussian.tidy import product
from symgeom.symbols import ARGUMENTS, x

# Dividing by a small mean, or multiplying by a large variance, costs terms. So many more are tried.
_EXTRA_TERMS = (0, 2, 6, 14, 30)
_MOST_FACTORED = 120
# Gives a coefficient a name.
Namer = Callable[[sp.Expr], sp.Expr]
# Gives a mean's series, right below a given power of t.
Method = Callable[[Namer, Expectation, int], sp.Expr]


@dataclass(frozen=True)
class Approach:
    """A variable nears a point as `small` = t^`steps` nears 0 from above."""

    variable: sp.Symbol
    point: sp.Expr
    side: int
    steps: int

    @property
    def small(self) -> sp.Expr:
        return 1 / self.variable if self.point == sp.oo else self.side * (self.variable - self.point)

    @property
    def inside(self) -> sp.Expr:
        return t**-self.steps if self.point == sp.oo else self.point + self.side * t**self.steps

    def term(self, value: sp.Expr, power: sp.Rational, names: dict[sp.Dummy, sp.Expr]) -> sp.Expr:
        """value·t^power, in the variable, with what the names stand for."""
        factor = self.small ** (power / self.steps)
        if self.steps == 1 and self.side < 0 and power.is_Integer:  # As from the other side, so that the two can merge.
            value, factor = value * (-1) ** power, (-self.small) ** power
        return product(shortened(_short(value).xreplace(names)), factor)


def approach(variable: sp.Symbol, point: sp.Expr, case: Case) -> Approach | None:
    """None if this case of the parameters does not reach the point."""
    if variable.name in ("c", "overlap"):
        if point.is_infinite or abs(point) > 1:
            raise ArgumentError(f"a series in {variable} is about a point in [-1, 1]")
        return Approach(variable, point, -1 if point == 1 else 1, 2 if abs(point) == 1 else 1)
    if variable in ARGUMENTS.values():
        if point < 0:
            raise ArgumentError(f"a series in {variable} is about 0, oo or a point between them")
        return Approach(variable, point, 1, 2 if point in (0, sp.oo) else 1)
    if sp.Tuple(*case.values, *case.values.values()).has(variable):
        return None
    found = Approach(variable, point, case.sign(variable if point == sp.oo else variable - point), 1)
    for factor, sign in list(case.signs.items()):
        if factor.has(variable):
            powers = taylor.powers(factor.xreplace({variable: found.inside}), 4)
            if not powers or case.sign(powers[min(powers)]) != sign:
                return None
    return found


def expansion(form: sp.Expr, reduction: Reduction, near: Approach, order: int) -> sp.Expr:
    """`form` is an expression in means. Terms that fall faster than every power do not show."""
    form = without_spreads(form)
    means = [mean for mean in means_in(form) if near.variable in mean.variables]
    for method in _methods(means, reduction, near):
        with suppress(NoSeries, Unbounded):
            return _Composition(form, means, near, order, reduction.case).series(method)
    raise UndefinedError(f"no expansion in powers of {near.variable} about {near.point} could be found")


def _methods(means: list[Expectation], reduction: Reduction, near: Approach) -> Iterator[Method]:
    """Those that apply, the one with the shortest results first."""
    variable, case = near.variable, reduction.case
    is_inside = any(variable in f.free_symbols for mean in means for f in mean.functions)
    in_variances = any(variable in variables_in(variance) for mean in means for variance in mean.variances)
    is_variance = not is_inside and all(mean.is_plain for mean in means) and in_variances
    if is_variance and near.point == 0:
        yield partial(_at_small_variance, case, variable)
    if not (is_inside or in_variances) and near.point == 0 and all(mean.correlation == variable for mean in means):
        yield _mehler
    if not (is_inside or in_variances or near.point.is_infinite):
        yield partial(_near_parallel, reduction, near)
    yield _closed
    if is_variance and near.point == sp.oo and not any(mean.is_pair for mean in means):
        yield lambda named, mean, length: at_large_variance(mean.functions[0], case, variable, (length + 1) // 2)
    if near.steps == 1 and near.point.is_finite:
        yield partial(_by_derivatives, reduction, near)


class _Composition:
    """Coefficients go by a name while the whole is expanded, so that the result is as short as they are."""

    def __init__(self, form: sp.Expr, means: list[Expectation], near: Approach, order: int, case: Case) -> None:
        self._form, self._means, self._near, self._order, self._case = form, means, near, order, case
        self._names: dict[sp.Expr, sp.Dummy] = {}

    def _named(self, coefficient: sp.Expr) -> sp.Expr:
        """For an expression in means."""
        if any(found.condition == sp.true for mean in means_in(coefficient) for found in divergences(mean, self._case)):
            raise NoSeries
        value = integrated(coefficient.xreplace({mean: sp.S.Zero for mean in means_in(coefficient) if mean.is_odd}))
        if value.has(sp.nan, sp.zoo, sp.oo) and not value.has(sp.Integral):
            raise NoSeries
        factors = sp.sift(sp.Mul.make_args(value), lambda f: f.is_number or f.as_base_exp()[0].is_Symbol, binary=True)
        plain, rest = (sp.Mul(*part) for part in factors)
        return plain if rest == 1 else plain * self._names.setdefault(rest, sp.Dummy(real=True))

    def series(self, method: Method) -> sp.Expr:
        near, length = self._near, self._order * self._near.steps
        others = {mean: self._named(mean) for mean in means_in(self._form) if mean not in self._means}
        unknown = {mean: sp.Dummy(real=True) for mean in self._means if method is not _closed}
        for extra in _EXTRA_TERMS:
            local = {
                mean: integrated(method(self._named, mean, length + extra))
                + unknown.get(mean, 0) * t ** (length + extra)
                for mean in self._means
            }
            found = self._powers(self._form.xreplace(local | others), length)
            if not sp.Tuple(*found.values()).has(*unknown.values()):
                names = {name: value for value, name in self._names.items()}
                terms = (near.term(value, power, names) for power, value in found.items())
                error = near.small if near.point == sp.oo else near.variable - near.point
                return sp.Add(*terms) + sp.Order(error**self._order, (near.variable, near.point))
        raise NoSeries

    def _powers(self, expr: sp.Expr, length: int) -> dict[sp.Rational, sp.Expr]:
        variable = self._near.variable
        integrals = expr.atoms(sp.Integral)
        if expr.has(sp.nan, sp.zoo) or any(integral.has(variable) for integral in integrals):
            raise NoSeries
        logarithms = {sp.log(variable)} if self._near.point in (0, sp.oo) else set()
        opaque = {part: self._names.setdefault(part, sp.Dummy(real=True)) for part in integrals | logarithms}
        return taylor.powers(expr.xreplace(opaque).xreplace({variable: self._near.inside}), length)


def _short(value: sp.Expr) -> sp.Expr:
    common = sp.factor_terms(value)
    return min(common, sp.factor(value), key=sp.count_ops) if sp.count_ops(value) < _MOST_FACTORED else common


def _closed(named: Namer, mean: Expectation, length: int) -> sp.Expr:
    return integrated(mean)


def _by_derivatives(reduction: Reduction, near: Approach, named: Namer, mean: Expectation, length: int) -> sp.Expr:
    """Taylor's series, at a point where nothing is singular."""
    total, slope = sp.S.Zero, sp.S.One * mean
    for n in range(length):
        slope = differentiated(slope, near.variable, Rule.PRICE) if n else slope
        value = reduction.at(slope, {near.variable: near.point})
        parts = [part for inner in means_in(value) for f in inner.functions for part in (*f.breaks, *f.pieces)]
        if value.has(*reduction.infinite) or sp.Tuple(*parts).has(sp.nan, sp.zoo):
            raise NoSeries
        total += named(value) * (near.side * t) ** n / sp.factorial(n)
    return total


def _near_parallel(reduction: Reduction, near: Approach, named: Namer, mean: Expectation, length: int) -> sp.Expr:
    (f, g), (q1, q2) = mean.functions, mean.variances
    correlation = mean.correlation.xreplace({near.variable: near.inside})
    if (sign := sp.cancel(correlation.xreplace({t: 0}))) not in (1, -1):
        raise NoSeries
    # v is then close to a multiple of u, which g takes in.
    found = near_parallel(f, g.stretched(sign * sp.sqrt(q2 / q1)), q1, reduction.case, length)
    root = sp.sqrt(sp.factor(1 - sign * correlation))
    return sp.Add(*(named(value) * root**power for power, value in found.items()))


def _at_small_variance(case: Case, q: sp.Symbol, named: Namer, mean: Expectation, length: int) -> sp.Expr:
    """A narrow Gaussian sees each function as a polynomial on either side of 0."""
    length += sum(max((delta.order + 1 for delta in f.deltas), default=0) for f in mean.functions)
    if not mean.is_pair:
        [f] = mean.functions
        terms = [k * half_moment(p, q) for side in (-1, 1) for p, k in _taylor(f, side, case, length).items()]
        return sp.Add(*terms) + Expectation.of((_at_zero(f, (sp.S.Zero,), case),), (q,))
    functions = [
        _at_zero(f, tuple(_polynomial(f, side, case, length) for side in (-1, 1)), case) if variance == q else f
        for f, variance in zip(mean.functions, mean.variances, strict=True)
    ]
    return Expectation.of(tuple(functions), mean.variances)


def _taylor(f: Distribution, side: int, case: Case, length: int) -> dict[sp.Rational, sp.Expr]:
    """The coefficients of f(side·t)."""
    return taylor.powers(piece_beside(f, sp.S.Zero, side, case).xreplace({x: side * t}), length)


def _polynomial(f: Distribution, side: int, case: Case, length: int) -> sp.Expr:
    return sp.Add(*(value * (side * x) ** p for p, value in _taylor(f, side, case, length).items()))


def _at_zero(f: Distribution, pieces: tuple[sp.Expr, ...], case: Case) -> Distribution:
    """These pieces, with the deltas that f has at 0."""
    deltas = tuple(delta for delta in f.deltas if case.sign(delta.place) == 0)
    return Distribution((sp.S.Zero,) * (len(pieces) - 1), pieces, deltas)


def _mehler(named: Namer, mean: Expectation, length: int) -> sp.Expr:
    """E[f(u)·g(v)] = Σ cⁿ/n!·E[f(u)·Heₙ(u/√q1)]·E[g(v)·Heₙ(v/√q2)]."""
    sides = [_hermite_coefficients(f, q) for f, q in zip(mean.functions, mean.variances, strict=True)]
    terms = zip(range(length), *sides, strict=False)
    return sp.Add(*(named(a) * named(b) * t**n / sp.factorial(n) for n, a, b in terms))


def _hermite_coefficients(f: Distribution, q: sp.Expr) -> Iterator[sp.Expr]:
    """By Stein's lemma they are q^(n/2)·E[f⁽ⁿ⁾], which is the shorter form where the calculus can integrate it."""
    is_closed, slope, n = not integrated(Expectation.of((f,), (q,))).has(sp.Integral), f, 0
    while True:
        if f.parity == -((-1) ** n):
            yield sp.S.Zero
        elif is_closed:
            yield q ** sp.Rational(n, 2) * Expectation.of((slope,), (q,))
        else:
            yield expectation((f.as_expr() * sp.hermite_prob(n, x / sp.sqrt(q)),), (q,))
        slope, n = slope.diff() if is_closed else slope, n + 1
