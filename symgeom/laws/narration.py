"""The steps from the definitions of some formulas to their closed forms. Nothing is derived twice."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import sympy as sp

from symgeom.activation.distribution import Distribution, Unbounded
from symgeom.display.naming import labelled
from symgeom.display.style import Call
from symgeom.gaussian.expectation import Expectation, all_means_in, integrated, means_in, without_spreads
from symgeom.gaussian.integrate import Integration, expectation, integration
from symgeom.gaussian.language import Applied, At, Mean, Rate, outermost, phi
from symgeom.gaussian.shorten import factor_out, shortened, size
from symgeom.gaussian.steps import By, Link, Named, Step, chained
from symgeom.gaussian.worksheet import Working, Worksheet
from symgeom.laws.derivation import Solution
from symgeom.symbols import ARGUMENTS, c, q, q1, q2, u, v, x

if TYPE_CHECKING:
    from symgeom.laws.formula import Formula

# A longer kernel is too hard to differentiate by hand. The kernel of the derivative then shares its means.
_LONGEST_DIFFERENTIATED = 80
# The steps to a closed form with more terms would fill some twenty pages.
_MOST_TERMS_SHOWN = 800


@dataclass(frozen=True)
class Passage:
    """Steps that belong together. They hold in one case of the parameters, or in all."""

    steps: tuple[Step, ...]
    case: sp.Basic = sp.true
    is_reference: bool = False  # whether it only puts in other formulas


def derivations(formulas: Sequence["Formula"]) -> list[tuple["Formula", list[Passage]]]:
    """Those of two variances come first, since the others may follow from them."""
    narrator = _Narrator()
    ordered = sorted(formulas, key=lambda formula: q1 not in formula.definition.expr.free_symbols)
    return [(formula, narrator.passages(formula)) for formula in ordered]


def steps(formulas: Sequence["Formula"]) -> tuple[Step, ...]:
    return tuple(step for _, passages in derivations(formulas) for passage in passages for step in passage.steps)


class _Narrator:
    def __init__(self) -> None:
        self._sheet = Worksheet()
        # The formulas that are one mean, by its integrand.
        self._known: dict[sp.Expr, Formula] = {}
        self._worked: dict[Integration, sp.Expr] = {}
        self._written: set[tuple[sp.Basic, sp.Expr, Distribution]] = set()

    def passages(self, formula: "Formula") -> list[Passage]:
        finite = [solution for solution in formula.solutions if solution.parts[-1].integrals]
        region = sp.Or(*map(_region, finite)) & formula.definition.assumed
        passages = self._by_reference(formula, finite) or self._by_cases(formula, finite)
        expr = formula.definition.expr
        is_plain_mean = isinstance(expr, Mean) and expr.args[1:] in ((q1, q2, c), (q,))
        is_known = formula.symbol.is_Symbol and len(finite) == len(formula.solutions)
        if is_plain_mean and is_known and not expr.integrand.has(*ARGUMENTS.values()):
            self._known[expr.integrand] = formula
        if not finite:
            return passages
        return [replace(p, steps=tuple(replace(s, condition=region & p.case) for s in p.steps)) for p in passages]

    def _by_reference(self, formula: "Formula", finite: list[Solution]) -> list[Passage]:
        expr = formula.definition.expr
        if expr.has(Rate, At) or len(finite) < len(formula.solutions) or not (means := list(outermost(expr, Mean))):
            return []
        found = [self._spelled(mean, formula.closed_form) for mean in means]
        if not all(found):
            return []
        rules = [rule for terms in found for rule, _ in terms if rule != By.SUBSTITUTION]
        spelled = expr.xreplace({m: sp.Add(*(t for _, t in terms)) for m, terms in zip(means, found, strict=True)})
        if spelled.has(Applied):
            return []
        value = _by_case([(_unevaluated(solution), solution) for solution in finite])
        # A closed form may be 0/0 on the diagonal, so there the mean itself stands for its limit.
        middle = Named(_factored(spelled), value if By.DIAGONAL in rules else spelled)
        links = [(rules[0] if rules else By.SUBSTITUTION, middle, ()), (By.COLLECTION, formula.shown, ())]
        return [Passage(chained(Named(formula.definition.general, value), links), is_reference=not rules)]

    def _spelled(self, mean: Mean, is_closed: bool) -> list[tuple[By, sp.Expr]]:
        """Its terms in known formulas, each with the rule that gives it; or nothing."""
        is_square = mean.integrand.is_Pow and mean.integrand.exp == 2
        terms = sp.Add.make_args(sp.expand_multinomial(mean.integrand, deep=False) if is_square else mean.integrand)
        found = []
        for number, integrand in (term.as_coeff_Mul() for term in terms):
            where = mean.args[1:]
            if len(where) == 3 and not {u, v} <= integrand.free_symbols:
                where, integrand = (where[v in integrand.free_symbols],), integrand.xreplace({v: u})
            if sp.Tuple(*where).has(Mean) or (known := self._recognised(integrand, where, is_closed)) is None:
                return []
            found.append((known[0], number * known[1]))
        return found

    def _recognised(self, integrand: sp.Expr, where: tuple[sp.Expr, ...], is_closed: bool) -> tuple[By, sp.Expr] | None:
        if (formula := self._known.get(integrand)) is not None:
            own = formula.definition.expr.args[1:]
            label = formula.symbol if where == own else Call(formula.symbol, *where)
            return By.SUBSTITUTION, Named(label, formula.shown.xreplace(dict(zip(own, where, strict=True))))
        for other, formula in self._known.items():
            if not (is_closed and formula.closed_form and other.has(v)):
                continue
            if len(where) == 1 and other.xreplace({v: u}) == integrand:
                return By.DIAGONAL, Call(formula.symbol, *where, *where, sp.S.One)
            is_short = size(formula.shown) < _LONGEST_DIFFERENTIATED and not formula.shown.has(sp.Piecewise)
            if where == (q1, q2, c) and is_short and other.has(Applied) and other.diff(u).diff(v) == integrand:
                slope = Named(sp.Derivative(formula.symbol, c), sp.Derivative(formula.shown, c))
                return By.PRICE, slope / (sp.sqrt(q1) * sp.sqrt(q2))
        return None

    def _by_cases(self, formula: "Formula", finite: list[Solution]) -> list[Passage]:
        general, shown = formula.definition.general, formula.shown
        if not any(solution.parts[-1].integrals[0].has(Expectation) for solution in finite):
            rule = By.SUBSTITUTION if finite else By.DIVERGENCE
            return [] if shown is sp.nan else [Passage((Step.of(rule, Named(general, shown), shown),))]
        passages, values, uses = [], [], []
        # Cases that only the search for divergence told apart have one derivation.
        groups = sp.sift(finite, lambda solution: (solution.phi, solution.parts[-1].integrals)).values()
        is_split = len(groups) > 1 or len(finite) < len(formula.solutions) or isinstance(shown, sp.Piecewise)
        for group in groups:
            steps, value, cited = self._in_case(formula, group[0])
            region = sp.Or(*(_region(solution, is_shown=True) for solution in group))
            passages.append(Passage(tuple(steps), region if is_split else sp.true))
            values += [(value, solution) for solution in group]
            uses += cited
        last = passages[-1].steps[-1]
        is_unbroken = any(a.shown[-1] == values[0][0] == b.shown[0] for a, b in itertools.pairwise(passages[0].steps))
        if not is_split and is_unbroken and last.shown[-1] == shown:
            return passages
        is_running = not is_split and last.shown[-1] == values[0][0]
        left = last.shown[-1] if is_running else Named(formula.symbol, _by_case(values))
        return [*passages, Passage(chained(left, [(By.COLLECTION, shown, tuple(uses))], at_least_one=False))]

    def _in_case(self, formula: "Formula", solution: Solution) -> tuple[list[Step], sp.Expr, list[sp.Expr]]:
        """The steps, the value that they reach, and the equations that then give the closed form."""
        form, start = without_spreads(solution.parts[-1].integrals[0]), _unevaluated(solution)
        means, definition = all_means_in(form), Named(formula.definition.general, start)
        first = By.DIFFERENTIATION if formula.definition.expr.has(Rate) else By.SUBSTITUTION
        derivatives = _derivatives(formula, solution) if any(mean.integration.choices for mean in means) else {}
        steps = list(self._pieces(formula, solution, derivatives))
        if len(means) != 1 or not means[0].is_plain or not _is_worked(means[0].integration):
            value = _written(form)
            steps += chained(definition, [(first, value, ())])
            steps += [step for mean in means for step in self._mean(mean.integration)]
            return steps, value, [self._worked[m.integration] for m in means if m.integration in self._worked]
        [mean] = means
        working = self._sheet.work(mean.integration)
        is_evident = bool(derivatives) and (not mean.is_pair or {*derivatives.values()}.issuperset(mean.functions))
        opening = [] if is_evident and first == By.SUBSTITUTION else [(first, _written(form), ())]
        steps += _worked_out(definition, opening, formula.symbol, working, lambda value: form.xreplace({mean: value}))
        return steps, form.xreplace({mean: working.reduced}), list(working.evaluations)

    def _mean(self, calculus: Integration) -> list[Step]:
        """One of several means, to its own closed form."""
        if calculus in self._worked or not (calculus.choices or calculus.regressions):
            return []
        given, closed = _given(calculus), shortened(calculus.result)
        if _is_worked(calculus):
            working = self._sheet.work(calculus)
            steps = _worked_out(given, [], given, working, lambda value: value)
            last = steps[-1].shown[-1] if steps else given
            is_on_the_sheet = not steps and working.reduced == given
            if last != closed and not is_on_the_sheet:
                is_running = last == working.reduced
                left, cited = (last, ()) if is_running else (Named(given, working.reduced), (given,))
                steps += chained(left, [(By.COLLECTION, closed, (*cited, *working.evaluations))])
        else:
            steps = [Step.of(By.EVERY_RULE, given, closed)]
        own = [step.shown[0] for step in steps if labelled(step.shown[0]) == given]
        self._worked[calculus] = own[-1] if own else given
        return steps

    def _pieces(self, formula: "Formula", solution: Solution, derivatives: dict[int, Distribution]) -> Iterator[Step]:
        """φ and those of its derivatives that are needed, as the terms that the rules take."""
        for order, f in derivatives.items():
            key, [terms, _] = (solution.case.condition, sp.Integer(order), f), integration((f, f), (q1, q2)).integrands
            if formula.activation and key not in self._written and (order or terms != formula.activation.shown):
                self._written.add(key)
                label, value = phi(x), formula.activation.expr.xreplace(solution.case.values)
                left = Named(*(sp.Derivative(side, (x, order)) if order else side for side in (label, value)))
                yield Step.of(
                    By.DERIVATIVE if order else By.PIECES, left, sp.Add(*map(factor_out, sp.Add.make_args(terms)))
                )


def _worked_out(
    start: sp.Expr, opening: list[Link], name: sp.Expr, working: Working, whole: Callable[[sp.Expr], sp.Expr]
) -> list[Step]:
    """Multiply out, list the means, and put them in. `whole` gives the formula at a value of its mean."""
    expanded, reduced = whole(working.expanded), whole(working.reduced)
    head = chained(start, [*opening, (working.rule, expanded, ())], at_least_one=isinstance(start, Named))
    steps = [*head, *working.steps]
    if not working.reductions or any(step.shown == (expanded, reduced) for step in steps):
        return steps
    left, cited = (Named(name, expanded), (start,)) if working.steps else (expanded, ())
    return [*steps, *chained(left, [(By.COLLECTION, reduced, (*cited, *working.reductions))], at_least_one=False)]


def _factored(expr: sp.Expr) -> sp.Expr:
    """Its common factor comes out. What its names stand for may be long, and is not looked at."""
    slots = {name: sp.Dummy() for name in outermost(expr, Named)}
    return sp.factor_terms(expr.xreplace(slots)).xreplace({slot: name for name, slot in slots.items()})


def _written(form: sp.Expr) -> sp.Expr:
    """With the integrand of each mean as the terms that the rules take."""
    values = {mean: mean.placed(_given(mean.integration)) for mean in means_in(form)}
    return form.xreplace({mean: _written(value) for mean, value in values.items()})


def _derivatives(formula: "Formula", solution: Solution) -> dict[int, Distribution]:
    orders = {node.order for node in formula.definition.expr.atoms(Applied)}
    found = [] if solution.phi is None else [solution.phi]
    try:
        while found and len(found) <= max(orders, default=0):
            found.append(found[-1].diff())
    except Unbounded:
        return {}
    return {order: f for order, f in enumerate(found) if order in orders}


def _is_worked(calculus: Integration) -> bool:
    return bool(calculus.choices or calculus.regressions) and calculus.size <= _MOST_TERMS_SHOWN


def _given(calculus: Integration) -> sp.Expr:
    if not (calculus.choices or calculus.regressions):
        return calculus.outside
    return expectation(calculus.integrands, calculus.variances, whole=True)


def _unevaluated(solution: Solution) -> sp.Expr:
    return integrated(solution.parts[-1].integrals[0], max_size=-1)


def _region(solution: Solution, is_shown: bool = False) -> sp.Basic:
    """Where its ordinary part decides. A reader is not told of the single points at which it is 0/0."""
    guards = [guard.condition for guard in solution.parts[:-1] if not (is_shown and guard.condition.has(sp.Eq))]
    return sp.And(
        solution.case.condition,
        *(sp.Not(guard).to_nnf() if isinstance(guard, sp.And | sp.Or) else sp.Not(guard) for guard in guards),
    )


def _by_case(values: list[tuple[sp.Expr, Solution]]) -> sp.Expr:
    if len({value for value, _ in values}) == 1:
        return values[0][0]
    return sp.Piecewise(*((value, solution.case.condition) for value, solution in values), evaluate=False)
