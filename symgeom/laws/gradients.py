"""The plans of a formula's first and second derivatives, for a framework that differentiates."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import sympy as sp

from symgeom.arguments import COORDINATES, VARIANCES, Kind
from symgeom.codegen.plan import Part, Plan
from symgeom.codegen.python import python_name
from symgeom.errors import SymgeomError
from symgeom.gaussian.expectation import Expectation, Rule, all_means_in, differentiated, means_in, without_spreads
from symgeom.gaussian.language import Rate
from symgeom.laws.definitions import Definition
from symgeom.laws.derivation import solve
from symgeom.laws.plans import MAX_FLOAT_SIZE, plan_of
from symgeom.symbols import ARGUMENTS, c, q, x

# A derivative's scale is the formula over its variables. Near 0 that would allow any error, so 1 is added to each;
# or less to a variance, since a law changes with its logarithm.
_LEAST_UNITS = dict.fromkeys([*VARIANCES, "activity"], sp.Rational(1, 1000))


def derivative_plans(definition: Definition, plan: Plan) -> dict[tuple[str, ...], Plan]:
    """Under their sorted variables. Those are the coordinates, since the framework follows an argument into q and c."""
    names = [*(name for name in plan.kind.value if name in COORDINATES), *plan.needs]
    if any(part.reason for part in plan.parts):  # An infinite value no longer shows what it depends on.
        names += [name for name, symbol in ARGUMENTS.items() if symbol in definition.expr.free_symbols]
    symbols = {python_name(s.name): s for s in (*(ARGUMENTS[name] for name in names), *plan.parameters)}
    if plan.kind is Kind.TWO_POINTS:
        del symbols[q.name]
    plans: dict[tuple[str, ...], Plan] = {(): plan}
    for order in itertools.chain(*(itertools.combinations_with_replacement(sorted(symbols), n) for n in (1, 2))):
        if not (plan.symmetric and "q2" in order and "q1" not in order):  # For those, the module swaps the inputs.
            variables = sorted((symbols[name] for name in order), key=lambda symbol: symbol == c)  # Deltas come last.
            lower = plans[tuple(name for name in order if name != c.name)] if c in variables else None
            parts = (_mended(part, plan, lower, variables) for part in _parts(definition, plan, variables))
            plans[order] = replace(plan, parts=tuple(parts))
    return plans


def _parts(definition: Definition, plan: Plan, variables: Sequence[sp.Symbol]) -> tuple[Part, ...]:
    expr = reduce(lambda expr, variable: Rate(expr, sp.Tuple(variable, 1)), variables, definition.expr)
    # The calculus is slow, and has little to give where the formula is open. It does tell whether two cases meet.
    is_worth = any(part.is_closed and part.integrals for part in plan.parts) or {*variables} & {*definition.parameters}
    try:
        solutions = solve(replace(definition, expr=expr), max_size=MAX_FLOAT_SIZE if is_worth else -1)
    except SymgeomError as error:
        return (Part(sp.true, sp.nan, reason=str(error)),)
    return plan_of(definition, solutions).parts


def _mended(part: Part, plan: Plan, lower: Plan | None, variables: Sequence[sp.Symbol]) -> Part:
    """The integrands of a derivative may be far larger than it is, so its error is judged on the formula's own scale.

    `lower` lacks the derivatives in c.
    """
    own = _matching(part, plan)
    if own is None or not part.integrals or not (part.can_cancel or _pairs(part.integrals[0])):
        return part
    forms = sorted(part.integrals, key=_delta_count)  # Pairs with deltas take many more tables.
    start = lower and _matching(part, lower)
    for form in [form for form in start.integrals if not _delta_count(form)][-1:] if start else ():
        forms.append(reduce(lambda form, _: _in_c_by_score(form), range(variables.count(c)), form))
    unit = sp.Mul(*(_LEAST_UNITS.get(variable.name, 1) + abs(variable) for variable in variables if variable != c))
    if not part.is_closed:
        squares = own.squares or (_size(own.integrals[0]) if own.signed else abs(own.integrals[0]),) * 2
    elif own.is_closed:
        squares = own.squares or (abs(own.expr),) * 2
    else:
        squares = ()
    squares = (*squares, unit**-2) if squares else ()
    return replace(part, integrals=tuple(dict.fromkeys(forms)), squares=squares)


def _matching(part: Part, plan: Plan) -> Part | None:
    return next((other for other in plan.parts if other.condition == part.condition and other.integrals), None)


def _pairs(form: sp.Expr) -> list[Expectation]:
    return [mean for mean in all_means_in(form) if mean.is_pair]


def _delta_count(form: sp.Expr) -> int:
    return sum(mean.has_deltas for mean in _pairs(form))


def _size(form: sp.Expr) -> sp.Expr:
    """Its terms without their signs, and each mean as large as the norms of its functions allow."""

    def bound(mean: Expectation) -> sp.Expr:
        sides = zip(mean.functions, mean.variances, strict=True)
        return sp.Mul(*(sp.sqrt(Expectation.of((f.regular(lambda piece: piece**2),), (v,))) for f, v in sides))

    bounds = {mean: bound(mean) for mean in means_in(form) if not mean.is_definite}
    return sp.Add(*(abs(term.xreplace(bounds)) for term in sp.Add.make_args(form)))


def _in_c_by_score(form: sp.Expr) -> sp.Expr:
    """The density is differentiated, and not the functions. That keeps the digits where they are narrow spikes."""
    form = without_spreads(form)
    total = form.diff(c)
    for mean in means_in(form):
        if mean.is_plain and mean.correlation == c and not any(c in f.free_symbols for f in mean.functions):
            score = {(0, 0): c * (1 - c**2), (1, 1): 1 + c**2, (2, 0): -c, (0, 2): -c}
            slope = sp.Add(*(weight * _moment(mean, powers) for powers, weight in score.items())) / (1 - c**2) ** 2
        else:
            slope = differentiated(mean, c, Rule.PRICE)
        total += form.diff(mean) * slope
    return total


def _moment(mean: Expectation, powers: tuple[int, int]) -> sp.Expr:
    """With these powers of the two standard variables under it."""
    functions = tuple(f.regular((x**n).__mul__) for f, n in zip(mean.functions, powers, strict=True))
    scale = sp.Mul(*(sp.sqrt(variance) ** n for variance, n in zip(mean.variances, powers, strict=True)))
    return Expectation.of(functions, mean.variances) / scale
