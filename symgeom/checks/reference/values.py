"""The value of any expression in the language of means, or of a closed form, with its error."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache, reduce
from operator import add, mul

import mpmath
import sympy as sp

from symgeom.arguments import SLACK, with_both_variances
from symgeom.checks.reference.differences import derivative
from symgeom.checks.reference.estimates import Estimate, Number, propagated, total
from symgeom.checks.reference.functions import written_out
from symgeom.checks.reference.means import SPARE, mean
from symgeom.errors import AccuracyError, ArgumentError, SymgeomError, UndefinedError
from symgeom.gaussian.language import Applied, At, Mean, Rate, outermost
from symgeom.laws.formula import Formula
from symgeom.mpfunctions import context
from symgeom.numerics.precise.digits import exact_coordinates, fraction
from symgeom.special import Choice, Phi2
from symgeom.symbols import u, v, x

# The value of every symbol, by name.
Point = Mapping[str, Fraction]
GUARD = 5
# A value that cancels is given this many more digits, and is then taken to vanish.
MEAN_LOSS = 25
# Exact powers beyond this would be long, to no gain.
_MAX_EXACT_POWER = 64
_OTHER_NAMES: dict[str, Callable[..., Number]] = {"Max": max, "Min": min, "Pow": pow}


class NoNumbers(SymgeomError):
    """It says nothing about the point at which it was met."""

    def __init__(self, node: sp.Basic) -> None:
        super().__init__(f"{str(node)[:60]} cannot be evaluated; a claim may also be a function of mpmath numbers")


def integrated(formula: Formula, arguments: Mapping[str, object], digits: int = 30) -> Estimate:
    """A Formula's definition by quadrature, apart from the calculus.

    `arguments` has its arguments and parameters, as for `evalf`. The result's `.error` is below 10^−digits of its
    `.value`, unless that cancels to nothing. An `AccuracyError` says that quadrature cannot give it.

    >>> from symgeom.checks.reference.values import integrated
    >>> float(integrated(sg.derive("max(x, a*x)").chi0, {"q": 2, "a": "1/2"}).value)
    1.25
    """
    given = {name: fraction(value, name) for name, value in arguments.items()}
    return settled(formula.definition.expr, exact_coordinates(with_both_variances(formula.kind, given)), digits)


def settled(expr: sp.Expr, at: Point, digits: int, most_lost: int = MEAN_LOSS) -> Estimate:
    """With the precision raised until so many digits are certain, or `most_lost` more have not helped."""
    working, ceiling = digits + GUARD, digits + GUARD + most_lost
    while True:
        try:
            found = Evaluation(at, working)(expr)
        except ZeroDivisionError:
            raise UndefinedError("it divides by 0") from None
        if mpmath.isnan(found.value):
            raise UndefinedError("it is a difference or a ratio of infinite terms")
        if found.has_digits(digits + 1) or working == ceiling:
            return found
        kept = int(mpmath.log10(abs(found.value) / found.error)) if found.has_digits(1) else -working
        working = min(ceiling, working + digits + GUARD - kept)


class Evaluation:
    """At one point, with each quadrature to so many digits of the size of its integrand."""

    def __init__(self, at: Point, digits: int) -> None:
        self._at, self._digits, self._mp = at, digits, context(digits + SPARE)
        self._value, self._exact = cache(self._evaluated), cache(self._rational)

    def __call__(self, expr: sp.Expr) -> Estimate:
        return self._value(expr)

    def holds(self, condition: sp.Basic) -> bool:
        """Two sides that cannot be told apart are equal."""
        if condition.is_Relational:
            gap = self(sp.Add(condition.lhs, -condition.rhs, evaluate=False))
            return bool(condition.func(int(mpmath.sign(gap.value.real)) * bool(abs(gap.value) > gap.error), 0))
        return bool(condition.func(*map(self.holds, condition.args)) if condition.args else condition)

    def _rational(self, node: sp.Expr) -> Fraction | None:
        if node.is_Symbol and node.name not in self._at:
            raise ArgumentError(f"missing argument: {node.name}")
        if node.is_Symbol or node.is_Rational:
            return self._at[node.name] if node.is_Symbol else Fraction(node.p, node.q)
        is_power = node.is_Pow and node.exp.is_Integer and abs(node.exp) <= _MAX_EXACT_POWER
        if not (node.is_Add or node.is_Mul or is_power):
            return None
        parts = [part for part in map(self._exact, node.args) if part is not None]
        if len(parts) < len(node.args):
            return None
        return parts[0] ** int(node.exp) if is_power else reduce(add if node.is_Add else mul, parts)

    def _evaluated(self, node: sp.Expr) -> Estimate:
        mp = self._mp
        if (exact := self._exact(node)) is not None:
            return Estimate(mp.convert(exact)) if exact in (-1, 0, 1) else Estimate.rounded(mp.convert(exact))
        if node.is_Add or node.is_Mul:
            return total(mp, map(self, node.args)) if node.is_Add else reduce(mul, map(self, node.args))
        if isinstance(node, Mean):
            return self._mean(node)
        if isinstance(node, Rate):
            return self._rate(node)
        if isinstance(node, At):
            names = [symbol.name for symbol in node.values]
            return self._placed(
                lambda *new: Evaluation({**self._at, **dict(zip(names, new, strict=True))}, self._digits)(node.args[0]),
                list(node.values.values()),
            )
        if isinstance(node, Applied):
            smooth = written_out(Applied(node.function, node.args[1], x))
            return self(At(smooth, sp.Tuple(x, node.argument)))
        if isinstance(node, Choice):
            return self(node.args[1 if self(node.args[0]).value else 2])
        if isinstance(node, sp.Piecewise):
            return self(next((branch for branch, condition in node.args if self.holds(condition)), sp.nan))
        if not (node.is_Function or node.is_Pow or isinstance(node, sp.Max | sp.Min)):
            if not node.is_number:
                raise NoNumbers(node)
            special = {sp.oo: mp.inf, -sp.oo: -mp.inf, sp.zoo: mp.nan, sp.nan: mp.nan}
            return Estimate.rounded(special[node] if node in special else mp.convert(node.evalf(mp.dps)))
        return propagated(lambda *values: self._function(node, values), list(map(self, node.args)))

    def _function(self, node: sp.Expr, values: Sequence[Number]) -> Estimate:
        mp, name = self._mp, type(node).__name__
        if isinstance(node, sp.Heaviside):
            return Estimate(mp.mpf(values[0] > 0) if values[0] else values[1])
        if isinstance(node, sp.DiracDelta):
            return Estimate(mp.zero if values[0] else mp.nan)
        if (function := _OTHER_NAMES.get(name) or getattr(mp, name, None)) is None:
            raise NoNumbers(node)
        value = mp.convert(function(*map(mp.convert, values)))
        return Estimate.rounded(value, mp.Phi(max(values[:2])) * mp.eps * 1000 if isinstance(node, Phi2) else mp.zero)

    def _placed(self, function: Callable[..., Estimate], nodes: Sequence[sp.Expr]) -> Estimate:
        """A function of exact numbers, at these expressions. Only a mean's error is worth a second quadrature."""
        fine = Evaluation(self._at, 3 * self._digits)
        arguments = [self(node) if node.has(Mean) else Estimate(fine(node).value) for node in nodes]

        def exactly(*values: Number) -> Estimate:
            if not all(mpmath.isfinite(value) and not value.imag for value in values):
                raise UndefinedError("an argument of a mean is not real and finite")
            known = map(self._exact, nodes)
            return function(*(_fraction(v) if k is None else k for k, v in zip(known, values, strict=True)))

        return propagated(exactly, arguments)

    def _mean(self, node: Mean) -> Estimate:
        inner = list(dict.fromkeys(outermost(node.integrand, Mean, Rate, At)))
        inner += sorted(node.integrand.free_symbols - {u, v}, key=str)
        is_computed = len(node.args) > 2 and self._exact(node.args[3]) is None

        def at(*values: Fraction) -> Estimate:
            integrand = node.integrand.xreplace(dict(zip(inner, map(sp.Rational, values), strict=False)))
            if integrand.has(sp.nan, sp.zoo):
                raise ZeroDivisionError
            where = values[len(inner) :]
            if is_computed and 1 < abs(where[2]) < 1 + SLACK:
                where = (*where[:2], where[2] / abs(where[2]))
            return mean(integrand, where, self._digits)

        return self._placed(at, [*inner, *node.args[1:]])

    def _rate(self, node: Rate) -> Estimate:
        """Derivatives along one straight line are taken as one, of higher order."""
        (body, *moves), order = node.args, 1
        is_straight = not any(rate.has(*(name for name, _ in moves)) for _, rate in moves)
        while is_straight and isinstance(body, Rate) and list(body.args[1:]) == moves:
            body, order = body.args[0], order + 1
        rates = {name.name: _fraction(Evaluation(self._at, 3 * self._digits)(rate).value) for name, rate in moves}
        rates = {name: rate for name, rate in rates.items() if name in self._at and rate}
        rates |= {name.name: exact for name, rate in moves if name.name in rates and (exact := self._exact(rate))}

        def moved(move: Fraction, digits: int) -> Estimate:
            return Evaluation({**self._at, **{n: self._at[n] + move * r for n, r in rates.items()}}, digits)(body)

        if not rates:
            return Estimate(self._mp.zero)
        return derivative(moved, order, min(room(n, self._at[n]) / abs(r) for n, r in rates.items()), self._digits)


def room(name: str, value: Fraction) -> Fraction:
    """How far a variable is from where a mean may be singular in it."""
    return (1 - abs(value) if name in ("c", "overlap") else abs(value)) or Fraction(1)


def _fraction(value: mpmath.mpf) -> Fraction:
    try:
        return fraction(value, "an argument of a mean")
    except ArgumentError:
        raise AccuracyError("an argument of a mean is too small or too large for quadrature") from None
