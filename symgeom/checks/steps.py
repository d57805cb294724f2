"""Every step of a derivation: both of its sides by quadrature, at points where its condition holds."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, partial

import sympy as sp

from symgeom.checks.comparison import Comparison, Pair
from symgeom.checks.points import Place, Site, Space, extent, settings
from symgeom.checks.reference.integrals import in_means
from symgeom.checks.reference.values import Evaluation, settled
from symgeom.checks.report import Check, Job
from symgeom.display import text
from symgeom.display.naming import labelled
from symgeom.gaussian.language import Mean
from symgeom.gaussian.steps import Step
from symgeom.laws.formula import Formula
from symgeom.symbols import x

_NAMES = "q q1 q2 c weight_var bias_var activity overlap distance".split()
_POINTS = [
    dict(zip(_NAMES, map(Fraction, row.split()), strict=True))
    for row in ("1.3 1.5 0.7 0.6 4 0.1 0.3 17/30 0.26", "0.5 0.2 5 -0.85 0.4 0.02 1.2 -89/96 4.625")
]
# If the condition holds at neither point, their variances are tried at these multiples.
_RESCALINGS = (1, Fraction(1, 128), Fraction(1, 10**6), 128)
# A side without a mean costs nothing, so an identity in x is tried on every scale.
_XS = [side * Fraction(size) for size in "0.013 0.17 0.41 0.73 1.37 2.3 3.7 7.1 29 1301".split() for side in (-1, 1)]
_LONGEST_SHOWN = 60


def step_jobs(steps: Sequence[Step], formula: Formula, digits: int, word: str = "step") -> list[Job]:
    """One check for each step that does not pass, and one for the rest. `formula` tells the parameters."""
    usual = Space(formula).settings
    passed: list[list[Site]] = []

    @cache
    def in_case(condition: sp.Basic) -> list[Place]:
        def may_hold(values: Place) -> bool:
            known = {s: sp.Rational(values[s.name]) for s in condition.free_symbols if s.name in values}
            return condition.xreplace(known) != sp.false

        return list(filter(may_hold, usual)) or list(settings([condition], formula))

    def one(number: int, step: Step) -> Iterator[Check]:
        left, right = in_means(step.lhs), in_means(step.rhs)
        sites = _sites(sp.Tuple(left, right), step.condition, in_case(step.condition))
        check = _check(f"{word} {number} ({step.rule})", left, right, sites, digits)
        if check.status == "pass":
            passed.append(sites)
        else:
            shown = text.inline(labelled(step.shown[0]) if step.shown else step.lhs)
            shown = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:_LONGEST_SHOWN]}…"
            yield Check(check.name, check.status, check.digits, f"{shown}: {check.detail}")

    def rest() -> Iterator[Check]:
        if passed:
            count = f"all {len(steps)}" if len(passed) == len(steps) else f"{len(passed)} of {len(steps)}"
            where = extent([site for sites in passed for site in sites])
            yield Check(f"{word}s", "pass", digits, f"both sides of {count} by quadrature{where and ': '}{where}")

    return [*(partial(one, *numbered) for numbered in enumerate(steps, start=1)), rest]


def _check(name: str, left: sp.Expr, right: sp.Expr, sites: list[Site], digits: int) -> Check:
    def trial(site: Site) -> Pair:
        expected, found = (settled(side, site.at, digits) for side in (left, right))
        pair, other = Pair.of(found.value, expected, digits), Pair.of(expected.value, found, digits)
        return Pair(found.value, expected.value, max(abs(pair.scale), abs(other.scale)))

    comparison = Comparison(name, digits, wording="the right side is {} and the left {} at {}")
    comparison.run("quadrature", trial, sites)
    return comparison.check(if_nothing="inconclusive")


def _sites(sides: sp.Tuple, condition: sp.Basic, parameters: list[Place]) -> list[Site]:
    """Both points with the first values of the parameters, and one with each of the others."""
    used = {symbol.name for symbol in sides.free_symbols | condition.free_symbols}
    places = []
    for index, values in enumerate(parameters):
        for point in _POINTS[: 1 if index else None]:
            scaled = (
                {n: z * (1 if n in ("c", "overlap", "weight_var") else k) for n, z in point.items()}
                for k in _RESCALINGS
            )
            places += [at for at in (p | values for p in scaled) if Evaluation(at, 15).holds(condition)][:1]
    if x in sides.free_symbols:
        places = [place | {x.name: value} for place in places for value in _XS[:: 7 if sides.has(Mean) else 1]]
    sites = (Site({name: place[name] for name in place if name in used}, place) for place in places)
    return list({str(site): site for site in sites}.values())
