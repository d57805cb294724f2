"""From a definition to the parts of a formula: one for each case of the parameters, and each region of divergence."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom.activation.cases import Case, explore
from symgeom.activation.distribution import Distribution, Unbounded
from symgeom.activation.gated import products
from symgeom.codegen.plan import Part
from symgeom.errors import UndefinedError
from symgeom.gaussian.convergence import Divergence, divergences
from symgeom.gaussian.expectation import Expectation, Rule, all_means_in, integrated, means_in, without_spreads
from symgeom.gaussian.integrands import pieces_of
from symgeom.gaussian.language import At, Mean, Rate, outermost
from symgeom.gaussian.reduction import Reduction
from symgeom.laws.definitions import Definition
from symgeom.symbols import ARGUMENTS, q, x

Finish = Callable[[tuple[Part, ...], Reduction], tuple[Part, ...]]
# Expanding a longer difference, to see whether it is 0, takes too long.
_MOST_EXPANDED = 400


@dataclass(frozen=True)
class Solution:
    """The formula in one case of the parameters. The last part is the ordinary one. `phi` is None unless the formula is
    about one activation of one input."""

    case: Case
    phi: Distribution | None
    parts: tuple[Part, ...]


def solve(
    definition: Definition, finish: Finish = lambda parts, reduction: parts, max_size: float = math.inf
) -> list[Solution]:
    """`finish` works on the result, and may split cases too. A closed form larger than `max_size` stays unevaluated."""
    activation = definition.activation

    def in_case(special: sp.Tuple, case: Case) -> Solution:
        expr, phi = special
        is_gated = activation is not None and activation.is_gated
        # An activation has no poles, so a case in which it would is left out.
        pieces = [pieces_of(f, case, False) for term in (products(phi) if is_gated else [(phi,)]) for f in term]
        reduction = Reduction(case)
        parts = finish(_parts(expr, reduction, max_size, definition.is_relative), reduction)
        return Solution(case, pieces[0] if activation and not is_gated else None, parts)

    whole = sp.Tuple(definition.expr, activation.expr if activation else 0)
    solutions = [outcome.result for outcome in explore(whole, in_case, definition.assumed)]
    variables = {rate.variable for rate in definition.expr.atoms(Rate)}
    if not any(_fixes(s.case, variables) for s in solutions):
        return solutions
    undone = definition.expr.xreplace({rate: rate.args[0] for rate in outermost(definition.expr, Rate)})
    lower = solve(replace(definition, expr=undone), max_size=max_size)
    return [_across_boundary(s, solutions, lower) if s.parts and _fixes(s.case, variables) else s for s in solutions]


def _parts(expr: sp.Expr, reduction: Reduction, max_size: float, is_relative: bool) -> tuple[Part, ...]:
    base, has_rates = reduction(expr, None), expr.has(Rate)
    if base.has(sp.nan, sp.zoo):
        return (Part(sp.true, sp.nan, reason=reduction.no_value),)
    if infinite := _infinite(base, reduction):
        return (infinite,)
    guards = list(_guards(base, reduction))
    if guards and guards[-1].condition == sp.true:
        return tuple(guards)
    forms = []
    for rule in Rule if has_rates else [Rule.PRICE]:
        with suppress(Unbounded):
            form = reduction(expr, rule)
            if infinite := _infinite(form, reduction):
                return (*guards, infinite)
            if not any(found.condition == sp.true for _, found in _divergences(form, reduction.case)):
                forms.append(form.xreplace({mean: sp.S.Zero for mean in means_in(form) if mean.is_odd}))
    if not forms:
        raise UndefinedError("this derivative cannot be taken under the integral: the activation is too singular")
    if forms[0].has(sp.nan, sp.zoo):
        return (Part(sp.true, sp.nan, reason="it divides by a mean that is 0"),)
    is_product, means = not is_relative and _is_product(expr, reduction), means_in(base)
    is_simple = is_product and not reduction.has_split and all(mean.is_plain for mean in means)
    is_signed = is_simple and (has_rates or not all(mean.is_definite for mean in means))
    can_cancel = not is_simple or not (is_signed or len(means) < 2 or _is_definite(base))
    part = Part(sp.true, integrated(forms[0], max_size), tuple(dict.fromkeys(forms)), (), is_signed, can_cancel)
    if part.is_closed and part.expr.has(sp.I):
        return (*guards, Part(sp.true, sp.nan, reason="it is not real"))
    if not has_rates and any(mean.is_pair and mean.has_deltas for mean in means):  # Its norm is infinite: no scale.
        part = replace(part, signed=False, can_cancel=can_cancel or not part.is_closed)
    squares = _squares(expr, reduction) if is_product else ()
    closed = tuple(integrated(square, max_size) for square in squares)
    if not any(square.has(sp.Integral) for square in closed):
        return (*guards, replace(part, squares=closed))
    # Where nothing cancels, each quadrature judges its own error on this scale.
    return (*guards, replace(part, squares=squares) if can_cancel and not part.is_closed else part)


def _is_product(expr: sp.Expr, reduction: Reduction) -> bool:
    """Whether it is a product of means, or a derivative of one: then it is as accurate as they are, on their scale."""
    base, exponent = expr.as_base_exp()
    if isinstance(expr, Mean) or expr.is_number or (base.is_Symbol and exponent.is_Number):
        return True
    if isinstance(expr, Rate | At):
        return _is_product(expr.args[0], reduction) and not sp.Tuple(*expr.args[1:]).has(Mean)
    if isinstance(base, Mean):
        return exponent.is_Number and (bool(base.integrand.is_nonnegative) or _is_definite(reduction(base, None)))
    return expr.is_Mul and all(_is_product(factor, reduction) for factor in expr.args)


def _is_definite(form: sp.Expr) -> bool:
    """Whether it only adds and multiplies what is never negative, so that nothing in it can cancel."""
    return bool(form.xreplace(_positive(form)).is_nonnegative)


def _positive(form: sp.Expr) -> dict[Expectation, sp.Dummy]:
    return {mean: sp.Dummy(positive=True) for mean in means_in(form) if mean.is_definite}


def _squares(expr: sp.Expr, reduction: Reduction) -> tuple[sp.Expr, ...]:
    """Of a product with a two-point mean in it. The product of their roots is the scale of its error."""
    factors = {factor: factor.squares() if isinstance(factor, Mean) else () for factor in sp.Mul.make_args(expr)}
    if not any(factors.values()) or expr.has(Rate):
        return ()
    squares = [square for factor, own in factors.items() for square in own or [factor**2]]
    if sp.Mul(*squares).is_number:
        return (sp.Mul(*squares),)
    with suppress(UndefinedError):
        reduced = sp.Tuple(*(reduction(square, None) for square in squares))
        if not (
            reduced.has(*reduction.infinite)
            or any(d.condition == sp.true for _, d in _divergences(reduced, reduction.case))
        ):
            return tuple(reduced)
    return ()


def _infinite(form: sp.Expr, reduction: Reduction) -> Part | None:
    if not (symbols := sorted(form.free_symbols & reduction.infinite.keys(), key=reduction.infinite.__getitem__)):
        return None
    value, reason = _with_infinite(form, symbols, reduction.case), reduction.infinite[symbols[0]]
    return Part(sp.true, value, reason=reason if value.is_infinite else f"a mean in it is infinite: {reason}")


def _with_infinite(form: sp.Expr, symbols: Collection[sp.Symbol], case: Case) -> sp.Expr:
    """±∞ if the form grows with these symbols, plainly in one direction; else NaN."""
    if (polynomial := form.as_poly(*symbols)) is None:
        return sp.nan
    positive, signs = _positive(form), set()
    for factor in (sp.factor(factor.xreplace(positive)) for powers, factor in polynomial.terms() if any(powers)):
        constant, rest = factor.as_independent(*ARGUMENTS.values(), *factor.atoms(sp.Dummy, Expectation), as_Add=False)
        signs.add(0 if factor.has(AppliedUndef) else case.sign(constant) * bool(rest.is_nonnegative))
    return signs.pop() * sp.oo if len(signs) == 1 else sp.nan


def _divergences(form: sp.Expr, case: Case) -> list[tuple[Expectation, Divergence]]:
    return [(mean, found) for mean in all_means_in(without_spreads(form)) for found in divergences(mean, case)]


def _guards(base: sp.Expr, reduction: Reduction) -> Iterator[Part]:
    """Where it divides by zero, and where a mean diverges."""
    for condition in _vanishing_divisors(base, reduction):
        yield Part(condition, sp.nan, reason="it divides by a mean that is 0")
    diverging = _divergences(base, reduction.case)
    for mean, found in diverging:
        is_alone = all(other == mean for other, _ in diverging) and base.has(mean)
        value = found.sign * _with_infinite(base, [mean], reduction.case) if is_alone else sp.nan
        condition = found.condition.xreplace({inner: integrated(inner) for inner in means_in(found.condition)})
        if condition.has(sp.Integral):
            raise UndefinedError(f"it cannot be told where the formula is finite: {found.reason}")
        yield Part(condition, value, reason=found.reason)
        if condition == sp.true:
            return


def _vanishing_divisors(form: sp.Expr, reduction: Reduction) -> Iterator[sp.Basic]:
    powers = sorted(form.atoms(sp.Pow), key=sp.default_sort_key)
    for divisor in (power.base for power in powers if power.exp.is_negative and power.base.has(Expectation)):
        means = means_in(divisor)
        if all(mean.variances == (q,) and all(k.is_number for k in mean.functions[0].breaks) for mean in means):
            with suppress(Unbounded):
                if reduction.at(divisor, {q: sp.S.Zero}) == 0:
                    yield sp.Eq(q, 0, evaluate=False)
        if isinstance(divisor, Expectation):
            pieces = [sp.factor_terms(piece) for piece in divisor.functions[0].pieces if piece != 0]
            sizes = {piece.as_independent(x, as_Add=False)[0] for piece in pieces}
            if sizes and all(size.is_zero is None for size in sizes):
                yield sp.And(*(sp.Eq(size, 0) for size in sizes))


def _fixes(case: Case, variables: Collection[sp.Symbol]) -> bool:
    equalities = [*case.values, *case.values.values(), *(factor for factor, sign in case.signs.items() if sign == 0)]
    return bool(variables) and any(equality.has(*variables) for equality in equalities)


def _across_boundary(boundary: Solution, solutions: list[Solution], lower: list[Solution]) -> Solution:
    """Where a parameter is pinned, a derivative exists if its formulas meet there, and so do those that it is of."""

    def is_open(solution: Solution) -> bool:
        return bool(solution.parts) and not solution.case.values and 0 not in solution.case.signs.values()

    def meet(group: list[Solution]) -> bool:
        values = [s.parts[-1].expr.xreplace(boundary.case.values) for s in group]
        return bool(values) and not values[0].has(sp.nan, sp.zoo) and all(same(values[0], v) for v in values[1:])

    sides = [s for s in solutions if is_open(s)]
    if meet(sides) and meet([s for s in lower if is_open(s) or s.case.values == boundary.case.values]):
        return replace(boundary, parts=sides[0].parts)
    reason = "the activation changes shape at this value of the parameter"
    return replace(boundary, parts=(Part(sp.true, sp.nan, reason=reason),))


def same(a: sp.Expr, b: sp.Expr) -> bool:
    if a == b or a.is_infinite or b.is_infinite or sp.nan in (a, b):
        return a == b
    difference = (a - b).replace(sp.acos, lambda z: sp.pi / 2 - sp.asin(z))
    return sp.count_ops(difference) < _MOST_EXPANDED and ((rest := sp.expand(difference)) == 0 or rest.is_Order)


def merged(solutions: list[Solution]) -> sp.Expr:
    """One expression for all cases, with a condition only where they differ."""
    groups: list[tuple[sp.Expr, list[sp.Basic]]] = []
    for solution in sorted(solutions, key=lambda s: len(s.case.values)):
        shown = [(p.expr, p.condition) for p in solution.parts if not p.condition.has(sp.Eq) or p.expr is not sp.nan]
        expr = sp.Piecewise(*shown, evaluate=False) if len(shown) > 1 else shown[0][0]
        for known, conditions in groups:
            divisors = sp.Tuple(*(power.base for power in known.atoms(sp.Pow) if power.exp.is_negative))
            if 0 not in divisors.xreplace(solution.case.values) and same(known.xreplace(solution.case.values), expr):
                conditions.append(solution.case.condition)
                break
        else:
            groups.append((expr, [solution.case.condition]))
    if len(groups) == 1:
        return groups[0][0]
    *first, (last, _) = sorted(groups, key=lambda group: len(group[1]))
    return sp.Piecewise(*((expr, sp.Or(*conditions)) for expr, conditions in first), (last, True), evaluate=False)
