"""What someone claims a formula to be: text, LaTeX, SymPy, another Formula, or a function of mpmath numbers."""

import inspect
import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeAlias

import mpmath
import sympy as sp

from symgeom import symbols
from symgeom.activation.reading.reader import parameter_name, rebuilt
from symgeom.arguments import Kind
from symgeom.checks.claim_text import paper_names, read_text
from symgeom.checks.reference.estimates import Estimate
from symgeom.checks.reference.integrals import in_means
from symgeom.checks.reference.values import MEAN_LOSS, Point, settled
from symgeom.errors import AccuracyError, ArgumentError, SymgeomError, UndefinedError
from symgeom.gaussian.language import Mean
from symgeom.laws.formula import Formula
from symgeom.special import plain_numbers

Claimed: TypeAlias = str | float | numbers.Real | sp.Expr | Formula | Callable[..., object]
# Digits that a claim may lose to cancellation. Past them it is taken to vanish, if its terms are of ordinary size.
_MOST_LOST = 500


@dataclass
class Claim:
    """An expression; or else a function, and the expressions for its arguments."""

    expr: sp.Basic
    function: Callable[..., object] | None = None
    names: tuple[str, ...] = ()
    # Whether the function was seen to lose digits. No bound on that loss is known, as it is for an expression.
    cancels: bool = False

    def value(self, at: Point, digits: int, most_lost: int = _MOST_LOST) -> mpmath.mpf:
        """NaN where it is not real. An `UndefinedError` says that it divides by 0."""
        most_lost = MEAN_LOSS if self.expr.has(Mean) else most_lost
        found = self._called(self.function, at, digits) if self.function else settled(self.expr, at, digits, most_lost)
        if abs(found.value.imag) > found.error:
            return mpmath.nan
        if found.has_digits(digits):
            return found.value.real
        if found.error * 10**most_lost < 1:
            return mpmath.mpf(0)
        raise AccuracyError("the claimed formula cancels too much to be evaluated")

    def _called(self, function: Callable[..., object], at: Point, digits: int) -> Estimate:
        """The function computes at mpmath's global precision, so that is raised until two results agree."""
        previous = None
        for working in (digits + 30, 2 * digits + 60, 4 * digits + 200, 2 * digits + _MOST_LOST):
            with mpmath.workdps(working):
                values = [mpmath.mpf(settled(argument, at, working).value) for argument in self.expr]
                try:
                    value = mpmath.mpmathify(function(**dict(zip(self.names, values, strict=True))))
                except ZeroDivisionError:
                    raise UndefinedError("the claim divides by 0") from None
                except Exception as error:
                    raise BadFunction(f"the claimed function does not work on mpmath numbers: {error}") from error
                if previous is not None:
                    found = Estimate(value, abs(value - previous) if mpmath.isfinite(value) else mpmath.mpf(0))
                    if found.has_digits(digits + 5) or mpmath.isnan(value):
                        break
                    self.cancels = True
                previous = value
        return found


class BadFunction(SymgeomError):
    """A claimed function raised an error."""


def read_claim(claim: Claimed, formula: Formula) -> Claim:
    """In our names or the paper's (sigma, sigma_b, sigma_A, A, C, D)."""
    allowed = [*formula.kind.value, *formula.parameters]
    allowed += {Kind.OVERLAP: ["distance"], Kind.DISTANCE: ["overlap"]}.get(formula.kind, [])
    both = ["q1", "q2"] * ("q" in allowed)

    def checked(expr: sp.Basic, more: Collection[str] = ()) -> sp.Basic:
        if unknown := sorted({symbol.name for symbol in expr.free_symbols} - {*allowed, *more}):
            raise ArgumentError(f"the claim for {formula.name} uses {unknown[0]}; it may use {', '.join(allowed)}")
        return expr

    def named(name: str) -> sp.Expr:
        name = parameter_name(name.replace("{", "").replace("}", "").lstrip("\\"))
        return paper_names(formula).get(name, symbols.ARGUMENTS.get(name, symbols.parameter(name)))

    if isinstance(claim, Formula):
        return Claim(checked(claim.definition.expr, both))
    if isinstance(claim, sp.Expr):
        expr = in_means(claim)
        exact = {number: rebuilt(number, {}) for number in expr.atoms(sp.Float)}
        return Claim(checked(expr.xreplace(exact | {symbol: named(symbol.name) for symbol in expr.free_symbols})))
    if callable(claim):
        names = _argument_names(claim, allowed)
        return Claim(checked(sp.Tuple(*map(named, names))), claim, names)
    if not isinstance(claim, str | numbers.Real):
        raise ArgumentError(f"a claim is text, LaTeX, SymPy or a function, not {type(claim).__name__}")
    return Claim(checked(plain_numbers(read_text(str(claim), formula)), both))


def _argument_names(function: Callable[..., object], allowed: list[str]) -> tuple[str, ...]:
    """Those without a default, and those that we know."""
    try:
        own = inspect.signature(function).parameters.values()
    except ValueError:
        own = None
    if own is None or any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in own):
        raise ArgumentError(f"a claimed function must name its arguments, among {', '.join(allowed)}")
    names = [p.name for p in own if p.kind != p.VAR_KEYWORD and (p.default is p.empty or p.name in allowed)]
    if any(p.kind == p.VAR_KEYWORD for p in own):
        names += [name for name in allowed if name != "q" or "q1" not in allowed]
    return tuple(dict.fromkeys(names))
