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
from symgeom.gaussian.shorten import shortened, size
from symgeom.gaussian.tails import at_large_variance, degree_in_tails, from_afar, half_moment, in_tanh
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

    def power_of(self, expr: sp.Expr) -> sp.Expr:
        """The power of t with which it starts; 0 if that is not known."""
        if expr.has(Expectation):
            return sp.S.Zero
        return min(taylor.powers(expr.xreplace({self.variable: self.inside}), 3), default=sp.Integer(3))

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
    steps = 2 if variable.is_nonnegative and point in (0, sp.oo) else 1  # It may be the variance of a block.
    found = Approach(variable, point, case.sign(variable if point == sp.oo else variable - point), steps)
    for factor, sign in list(case.signs.items()):
        if factor.has(variable):
            powers = taylor.powers(factor.xreplace({variable: found.inside}), 4)
            if not powers or case.sign(powers[min(powers)]) != sign:
                return None
    return found


def expansion(form: sp.Expr, reduction: Reduction, near: Approach, order: int) -> sp.Expr:
    """`form` is an expression in means. Terms that fall faster than every power do not show."""
    form = without_spreads(form)
    for is_closed_tried in (True, False):
        with suppress(NoSeries, Unbounded):
            return _Composition(form, near, reduction, is_closed_tried).series(order)
    raise UndefinedError(f"no expansion in powers of {near.variable} about {near.point} could be found")


class _Composition:
    """Coefficients go by a name while the whole is expanded, so that the result is as short as they are."""

    def __init__(self, form: sp.Expr, near: Approach, reduction: Reduction, is_closed_tried: bool) -> None:
        self._form, self._near, self._reduction, self._case = form, near, reduction, reduction.case
        self._is_closed_tried = is_closed_tried
        self._names: dict[sp.Expr, sp.Dummy] = {}

    def _method(self, mean: Expectation) -> Method | None:
        """The one with the shortest result, among those that apply; None for its closed form."""
        near, case = self._near, self._case
        is_inside = any(near.variable in f.free_symbols for f in mean.functions)
        moving = {variance for variance in mean.variances if near.variable in variables_in(variance)}
        if not (is_inside or moving or near.point.is_infinite):
            if mean.correlation == near.variable and near.point == 0:
                return _mehler
            if sp.cancel(mean.correlation.xreplace({near.variable: near.point})) in (1, -1):
                return partial(_near_parallel, self._reduction, near)
        # The series in a variance count on one that falls as t² does, or grows as 1/t², or faster.
        is_alone = not is_inside and near.variable not in variables_in(mean.correlation)
        powers = [near.power_of(variance) if is_alone else 0 for variance in moving]
        if min(powers, default=0) >= 2:
            return partial(_at_small_variance, case, moving)
        if self._is_closed_tried and not integrated(mean).has(sp.Integral):
            return None
        if max(powers, default=0) <= -2 and not mean.is_pair:
            return lambda _, mean, n: at_large_variance(mean.functions[0], case, mean.variances[0], (n + 1) // 2)
        if max(powers, default=0) <= -2 and moving.issuperset(mean.variances) and abs(mean.correlation) != 1:
            return partial(_pair_at_large_variance, case)
        return partial(_by_derivatives, self._reduction, near)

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

    def series(self, order: int) -> sp.Expr:
        near, length, means = self._near, order * self._near.steps, means_in(self._form)
        methods = {mean: self._method(mean) for mean in means if near.variable in mean.variables}
        exact = {
            mean: integrated(mean) if mean in methods else self._named(mean) for mean in means if not methods.get(mean)
        }
        unknown = {mean: sp.Dummy(real=True) for mean in means if mean not in exact}
        for terms in (length + extra for extra in _EXTRA_TERMS):
            local = {
                mean: integrated(method(self._named, mean, terms)) + unknown[mean] * t**terms
                for mean, method in methods.items()
                if method is not None
            }
            whole = self._form.xreplace(local | exact)
            divisors = (p.base for p in whole.atoms(sp.Pow) if p.exp.is_negative and p.base.has(*unknown.values()))
            if any(self._leading(divisor, terms).has(*unknown.values()) for divisor in divisors):
                continue  # A remainder may be far smaller than its bound, so nothing can be divided by one.
            found = self._powers(whole, length)
            if not sp.Tuple(*found.values()).has(*unknown.values()):
                names = {name: value for value, name in self._names.items()}
                parts = (near.term(value, power, names) for power, value in found.items())
                error = near.small if near.point == sp.oo else near.variable - near.point
                return sp.Add(*parts) + sp.Order(error**order, (near.variable, near.point))
        raise NoSeries

    def _leading(self, expr: sp.Expr, terms: int) -> sp.Expr:
        """Its first coefficient; or itself, if none comes soon."""
        for length in (3, terms + 1, 4 * terms + 8):
            if found := self._powers(expr, length):
                return found[min(found)]
        return expr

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
    if any(
        power.base.is_Add and not power.exp.is_Integer for power in value.atoms(sp.Pow)
    ):  # `factor` splits √(1 − c²).
        return min(common, shortened(sp.expand_mul(value)), key=size)
    return min(common, sp.factor(value), key=sp.count_ops) if sp.count_ops(value) < _MOST_FACTORED else common


def _by_derivatives(reduction: Reduction, near: Approach, named: Namer, mean: Expectation, length: int) -> sp.Expr:
    """Taylor's series, at a point where nothing is singular."""
    limits = [reduction.at(argument, {near.variable: near.point}) for argument in mean.arguments]
    is_degenerate = 0 in limits[: len(mean.variances)] or (
        mean.is_pair and limits[2] != mean.correlation and abs(limits[2]) == 1
    )
    if near.point.is_infinite or is_degenerate:
        raise NoSeries
    total, slope = sp.S.Zero, sp.S.One * mean
    count = -(-length // near.steps)
    for n in range(count + 1):  # The remainder is as small as it is said to be only if the next derivative is finite.
        slope = differentiated(slope, near.variable, Rule.PRICE) if n else slope
        value = reduction.at(slope, {near.variable: near.point})
        parts = [part for inner in means_in(value) for f in inner.functions for part in (*f.breaks, *f.pieces)]
        if value.has(*reduction.infinite) or sp.Tuple(value, *parts, *limits).has(sp.nan, sp.zoo):
            raise NoSeries
        if n < count:
            total += named(value) * (near.inside - near.point) ** n / sp.factorial(n)
    return total


def _near_parallel(reduction: Reduction, near: Approach, named: Namer, mean: Expectation, length: int) -> sp.Expr:
    (f, g), (q1, q2) = mean.functions, mean.variances
    correlation = mean.correlation.xreplace({near.variable: near.inside})
    sign = sp.cancel(correlation.xreplace({t: 0}))
    # v is then close to a multiple of u, which g takes in.
    found = near_parallel(f, g.stretched(sign * sp.sqrt(q2 / q1)), q1, reduction.case, length)
    root = sp.sqrt(sp.factor(1 - sign * correlation))
    return sp.Add(*(named(value) * root**power for power, value in found.items()))


def _at_small_variance(case: Case, vanishing: set[sp.Expr], named: Namer, mean: Expectation, length: int) -> sp.Expr:
    """A narrow Gaussian sees each function as a polynomial on either side of 0."""
    length += sum(max((delta.order + 1 for delta in f.deltas), default=0) for f in mean.functions)
    if not mean.is_pair:
        [f], [q] = mean.functions, mean.variances
        terms = [k * half_moment(p, q) for side in (-1, 1) for p, k in _taylor(f, side, case, length).items()]
        return sp.Add(*terms) + Expectation.of((_at_zero(f, (sp.S.Zero,), case),), (q,))
    functions = [
        _at_zero(f, tuple(_polynomial(f, side, case, length) for side in (-1, 1)), case) if variance in vanishing else f
        for f, variance in zip(mean.functions, mean.variances, strict=True)
    ]
    return Expectation.of(tuple(functions), mean.variances, mean.correlation)


def _pair_at_large_variance(case: Case, named: Namer, mean: Expectation, length: int) -> sp.Expr:
    """At a fixed |c| < 1. Against the other function's power d, the moment n is of order n + 1 − d."""
    constants: dict[sp.Expr, sp.Dummy] = {}
    functions = []
    for f, other in zip(mean.functions, mean.functions[::-1], strict=True):
        far = from_afar(f, case, max(length - 1 + degree_in_tails(other), 0))
        for delta in far.deltas:
            constants |= {part: sp.Dummy(real=True) for part in delta.weight.atoms(sp.Integral) - constants.keys()}
        functions.append(far.subs(constants))
    value = integrated(Expectation.of(tuple(functions), mean.variances, mean.correlation))
    return value.xreplace({name: part for part, name in constants.items()})


def _taylor(f: Distribution, side: int, case: Case, length: int) -> dict[sp.Rational, sp.Expr]:
    """The coefficients of f(side·t)."""
    return taylor.powers(in_tanh(piece_beside(f, sp.S.Zero, side, case)).xreplace({x: side * t}), length)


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
