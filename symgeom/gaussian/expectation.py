"""A Gaussian mean as a value. It is a SymPy symbol, so that a formula is an ordinary expression in its means."""

import hashlib
import math
from enum import Enum, auto
from functools import lru_cache
from typing import Self

import sympy as sp

from symgeom.activation.distribution import Distribution, Unbounded
from symgeom.activation.forms import chain_rule
from symgeom.gaussian.integrate import Integration, expectation, integration
from symgeom.gaussian.tidy import collected
from symgeom.special import ConstantIntegral
from symgeom.symbols import c, q, q1, q2, x

# Collecting a longer result takes more time than its shorter form is worth.
_MOST_COLLECTED = 300


class Rule(Enum):
    """Equal forms of a derivative in a variance, each of which keeps its digits where another loses them."""

    PRICE = auto()  # at small variances
    SCALING = auto()  # at large variances
    SPREAD = auto()  # at small distances


class Expectation(sp.Symbol):
    """E[f(u)], or E[f(u)·g(v)], for centred Gaussians. Variances and correlation are expressions, even in means."""

    functions: tuple[Distribution, ...]
    variances: tuple[sp.Expr, ...]
    correlation: sp.Expr

    @classmethod
    def of(
        cls, functions: tuple[Distribution, ...], variances: tuple[sp.Expr, ...], correlation: sp.Expr = c
    ) -> sp.Expr:
        """The mean, or what it plainly reduces to."""
        if any(f.is_zero for f in functions):
            return sp.S.Zero
        if len(functions) == 1:
            return functions[0].pieces[0] if functions[0].is_constant else cls._named(functions, variances, sp.S.One)
        sides = sorted(zip(functions, variances, strict=True), key=lambda side: sp.default_sort_key(side[1]))
        if correlation == 0 or any(f.is_constant for f in functions):
            return sp.Mul(*(Expectation.of((f,), (variance,)) for f, variance in sides))
        (f, first), (g, second) = sides
        return cls._named((f, g), (first, second), correlation)

    @classmethod
    def _named(cls, functions: tuple[Distribution, ...], variances: tuple[sp.Expr, ...], correlation: sp.Expr) -> Self:
        parts = tuple((f.breaks, f.pieces, tuple((d.place, d.order, d.weight) for d in f.deltas)) for f in functions)
        name = _digest((cls.__name__, parts, variances, correlation))
        mean = sp.Symbol.__xnew__(cls, f"mean_{name}", real=True)
        mean.functions, mean.variances, mean.correlation = functions, variances, correlation
        return mean

    @property
    def is_pair(self) -> bool:
        return len(self.functions) == 2

    @property
    def has_deltas(self) -> bool:
        return any(f.deltas for f in self.functions)

    @property
    def arguments(self) -> tuple[sp.Expr, ...]:
        return (*self.variances, self.correlation) if self.is_pair else self.variances

    @property
    def is_plain(self) -> bool:
        """Whether it is taken at the coordinates themselves, and not at something computed from them."""
        return {q, q1, q2}.issuperset(self.variances) and self.correlation in (c, 1) and 1 not in self.arguments

    @property
    def variables(self) -> set[sp.Symbol]:
        """Every argument and parameter on which it depends."""
        return set().union(*(f.free_symbols for f in self.functions), *map(variables_in, self.arguments))

    @property
    def is_definite(self) -> bool:
        """Whether the integrand is plainly never negative, so that the value is its own scale of error."""
        return not self.is_pair and self.functions[0].is_nonnegative

    @property
    def is_odd(self) -> bool:
        """Then it is 0, if it exists: (u, v) and (−u, −v) are equally likely."""
        return math.prod(f.parity for f in self.functions) < 0

    def expanded(self) -> sp.Expr:
        """In means of products."""
        return self

    @property
    def integration(self) -> Integration:
        """Its calculus, in plain coordinates."""
        return integration(self.functions, tuple(self._slots[variance] for variance in self.variances))

    @property
    def _slots(self) -> dict[sp.Expr, sp.Symbol]:
        distinct = list(dict.fromkeys(self.variances))
        if self.is_plain:
            return dict(zip(distinct, distinct, strict=True))
        taken = set().union(*(f.free_symbols for f in self.functions))
        names = (q,) if len(distinct) == 1 else (q1, q2)
        return {
            variance: sp.Symbol(f"{name}_", positive=True) if name in taken else name
            for variance, name in zip(distinct, names, strict=True)
        }

    def placed(self, expr: sp.Expr) -> sp.Expr:
        """An expression in plain coordinates, at this mean's own."""
        if self.is_plain:
            return expr
        values = {slot: variance for variance, slot in self._slots.items()}
        expr = expr if self.variables else expr.replace(sp.Integral, ConstantIntegral)
        return expr.xreplace(values | ({c: self.correlation} if self.is_pair else {}))

    def closed_form(self) -> sp.Expr:
        """As far as the calculus goes: what it has no rule for stays an `Integral`."""
        result = self.placed(self.integration.result)
        return self.unevaluated() if result.has(sp.nan, sp.zoo) else result

    def unevaluated(self) -> sp.Expr:
        slots = tuple(self._slots[variance] for variance in self.variances)
        return self.placed(expectation(tuple(f.as_expr() for f in self.functions), slots))

    def derivative(self, symbol: sp.Symbol, rule: Rule) -> sp.Expr:
        """By the chain rule through its arguments, and under the integral in a parameter."""
        moves = [differentiated(argument, symbol, rule) for argument in self.arguments]
        total = sp.Add(*(move * self._partial(index, rule) for index, move in enumerate(moves) if move != 0))
        return total + self._in_parameter(symbol)

    def _partial(self, index: int, rule: Rule) -> sp.Expr:
        """In one of its arguments. That in the correlation is Price's theorem."""
        if index == len(self.variances):
            roots = sp.Mul(*map(sp.sqrt, self.variances))
            return roots * Expectation.of(tuple(f.diff() for f in self.functions), self.variances, self.correlation)
        f, variance = self.functions[index], self.variances[index]
        if rule is not Rule.PRICE:
            return self._with(index, f.dilated()) / (2 * variance)
        turning = self.correlation * self._partial(2, rule) / (2 * variance) if self.is_pair else 0
        return self._with(index, f.diff().diff()) / 2 + turning

    def _in_parameter(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.Add(
            *(self._with(i, f.diff(symbol)) for i, f in enumerate(self.functions) if symbol in f.free_symbols)
        )

    def _with(self, index: int, f: Distribution) -> sp.Expr:
        functions = (*self.functions[:index], f, *self.functions[index + 1 :])
        return Expectation.of(functions, self.variances, self.correlation)


class Spread(Expectation):
    """E[(f(u) − f(v))²] at equal variances, which as a difference of two means would cancel. It holds f and f′."""

    is_definite = True
    is_odd = has_deltas = False

    @classmethod
    def between(cls, f: Distribution, variance: sp.Expr, correlation: sp.Expr = c) -> sp.Expr:
        if f.deltas:
            raise Unbounded("a delta has no spread")
        slope = f.diff()
        return sp.S.Zero if slope.is_zero or correlation == 1 else cls._named((f, slope), (variance,) * 2, correlation)

    @property
    def arguments(self) -> tuple[sp.Expr, ...]:
        return self.variances[0], self.correlation

    def expanded(self) -> sp.Expr:
        f = self.functions[0]
        square = Expectation.of((f.regular(lambda piece: piece**2),), self.variances[:1])
        return 2 * (square - Expectation.of((f, f), self.variances, self.correlation))

    def _partial(self, index: int, rule: Rule) -> sp.Expr:
        (f, slope), variance = self.functions, self.variances[0]
        if index:
            return -2 * variance * Expectation.of((slope, slope), self.variances, self.correlation)
        return self._against(f.dilated()) / variance

    def _in_parameter(self, symbol: sp.Symbol) -> sp.Expr:
        f = self.functions[0]
        return 2 * self._against(f.diff(symbol)) if symbol in f.free_symbols else sp.S.Zero

    def _against(self, g: Distribution) -> sp.Expr:
        """E[Δf·Δg], in spreads again: 4·Δf·Δg = Δ(f + g)² − Δ(f − g)²."""
        f, total = self.functions[0], sp.S.Zero
        for sign in (1, -1):
            pieces = tuple(a + sign * b for a, b in zip(f.pieces, g.pieces, strict=True))
            total += sign * Spread.between(Distribution(f.breaks, pieces, g.deltas), *self.arguments) / 4
        return total


@lru_cache(maxsize=8192, typed=True)
def _digest(part: object) -> str:
    """Of an expression or a tuple of them, the same in every run. To print it would take far longer."""
    inner = part if isinstance(part, tuple) else getattr(part, "args", ())
    text = " ".join([type(part).__name__, *map(_digest, inner)]) if inner else repr(part)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def means_in(expr: sp.Basic) -> list[Expectation]:
    """Those that stand in it, without the ones in their arguments."""
    return sorted(expr.atoms(Expectation), key=lambda mean: mean.name)


def all_means_in(expr: sp.Basic) -> list[Expectation]:
    """Each after the ones in its arguments."""
    found = [inner for mean in means_in(expr) for inner in (*all_means_in(sp.Tuple(*mean.arguments)), mean)]
    return list(dict.fromkeys(found))


def variables_in(expr: sp.Basic) -> set[sp.Symbol]:
    return set().union(*(s.variables if isinstance(s, Expectation) else {s} for s in expr.free_symbols)) - {x}


def without_spreads(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({mean: mean.expanded() for mean in means_in(expr)})


def integrated(expr: sp.Expr, max_size: float = math.inf) -> sp.Expr:
    """With each mean in closed form; or with none, if one would have more terms than `max_size`."""
    expr = without_spreads(expr)
    means = means_in(expr)
    is_long = any(mean.integration.size > max_size for mean in means)
    values = {mean: mean.unevaluated() if is_long else mean.closed_form() for mean in means}
    held = [part for mean in means for f in mean.functions for part in (*mean.arguments, *f.free_symbols)]
    inner = {other: integrated(other, max_size) for other in means_in(sp.Tuple(*held))}
    result = expr.xreplace({mean: value.xreplace(inner) if inner else value for mean, value in values.items()})
    is_short = not is_long and all(mean.integration.size < _MOST_COLLECTED for mean in means)
    if len(means) > 1 and is_short and sp.count_ops(result) < _MOST_COLLECTED:
        return min(result, collected(result), key=sp.count_ops)
    return result


def differentiated(expr: sp.Expr, symbol: sp.Symbol, rule: Rule) -> sp.Expr:
    expr = expr if rule is Rule.SPREAD else without_spreads(expr)
    moves = (chain_rule(expr, mean) * mean.derivative(symbol, rule) for mean in means_in(expr))
    total = chain_rule(expr, symbol) + sp.Add(*moves)
    return total.replace(sp.sign, lambda z: z / abs(z))  # At a corner of |z| there is no derivative.
