"""The record of a derivation: equations, each with the rule that gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache

import sympy as sp

from symgeom.special import Phi2, normal_pdf, plain_numbers
from symgeom.symbols import q1, q2, u, v


class By(StrEnum):
    """The rules. Those that are more than algebra are stated in `display.lemmas`."""

    PIECES = "writing the pieces with steps"
    DERIVATIVE = "differentiation"
    SUBSTITUTION = "substitution"
    DIFFERENTIATION = "differentiation under the mean"
    LINEARITY = "linearity"
    SYMMETRY = "linearity and symmetry"
    STEIN = "Stein's lemma"
    STEIN_AT_DELTA = "Stein's lemma at a delta"
    STEIN_WITH_WEIGHT = "Stein's lemma with a weight"
    PARTS = "integration by parts"
    SHIFT = "shift of the mean"
    SQUARE = "completing the square"
    CONDITIONING = "conditioning"
    REGRESSION = "regression"
    ORTHANT = "orthant probability"
    PRICE = "Price's theorem"
    DIAGONAL = "the diagonal"
    DIVERGENCE = "divergence"
    COLLECTION = "collection"
    EVERY_RULE = "the same rules, term by term"


class Named(sp.Expr):
    """Named(label, value) is printed as its label, such as φ(u) or K(q, q, c), and stands for its value."""

    is_commutative = True


class PhiPrime(sp.Function):
    """The normal density, kept whole so that it is printed as Φ′."""


@dataclass(frozen=True)
class Step:
    """lhs = rhs by one rule, wherever `condition` holds. Each side can be evaluated on its own.

    `shown` is the same equation as it is printed, and `uses` has the printed left sides of the steps that it draws on.
    """

    rule: str
    lhs: sp.Expr
    rhs: sp.Expr
    condition: sp.Basic = sp.true
    shown: tuple[sp.Expr, ...] = field(default=(), repr=False)
    uses: tuple[sp.Expr, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, rule: By, left: sp.Expr, right: sp.Expr, uses: tuple[sp.Expr, ...] = ()) -> "Step":
        return cls(rule, resolved(left), resolved(right), sp.true, (left, right), uses)

    @property
    def equations(self) -> tuple[tuple[sp.Expr, sp.Expr]]:
        return ((self.lhs, self.rhs),)

    def __str__(self) -> str:
        return f"{self.rule}: {self.lhs} = {self.rhs}" + ("" if self.condition == sp.true else f" if {self.condition}")


# A rule, the right side that it gives, and what it uses.
Link = tuple[By, sp.Expr, tuple[sp.Expr, ...]]


def chained(left: sp.Expr, links: Sequence[Link], at_least_one: bool = True) -> tuple[Step, ...]:
    """left = right = …, as steps.

    A link that changes only the spelling is no step: it is printed with the next one, or else with the last.
    """
    steps: list[Step] = []
    rule, sides = None, [left]
    for own, right, uses in links:
        if right != sides[-1]:
            rule, sides = rule or own, [*sides, right]
            if resolved(right) != resolved(sides[0]):
                steps.append(replace(Step.of(rule, sides[0], right, uses), shown=tuple(sides)))
                rule, sides = None, [right]
    if steps:
        return (*steps[:-1], replace(steps[-1], shown=(*steps[-1].shown, *sides[1:])))
    is_needed = at_least_one or len(sides) > 1
    return (replace(Step.of(links[0][0], left, sides[-1], links[0][2]), shown=tuple(sides)),) * is_needed


@lru_cache(maxsize=1024)
def resolved(expr: sp.Expr) -> sp.Expr:
    """With what each name stands for."""
    expr = expr.xreplace({name: resolved(name.args[1]) for name in expr.atoms(Named)})
    return plain_numbers(expr.xreplace({density: normal_pdf(density.args[0]) for density in expr.atoms(PhiPrime)}))


@lru_cache(maxsize=20_000)
def mirrored(expr: sp.Expr) -> sp.Expr:
    """1 ↔ 2: with (u, q1) and (v, q2) exchanged. Applied twice, it gives a form by which mirror images compare."""
    if isinstance(expr, sp.Integral) and len(expr.limits) == 2:
        *factors, density = sorted(sp.Mul.make_args(expr.function), key=lambda f: f.func.__name__ == "Density")
        _, _, first, second, correlation = map(mirrored, density.args)
        return sp.Integral(mirrored(sp.Mul(*factors)) * density.func(u, v, second, first, correlation), *expr.limits)
    if expr.is_Atom or expr.is_number:
        return {q1: q2, q2: q1, u: v, v: u}.get(expr, expr)
    arguments = [mirrored(argument) for argument in expr.args]
    if expr.func == Phi2:
        arguments[:2] = sorted(arguments[:2], key=sp.default_sort_key)
    return expr.func(*arguments)
