"""Where a formula is exactly 0, which no number of digits can show."""

from collections.abc import Mapping
from contextlib import suppress

import sympy as sp

from symgeom.activation.distribution import Distribution
from symgeom.codegen.plan import Part
from symgeom.errors import UndefinedError
from symgeom.gaussian.convergence import divergences
from symgeom.gaussian.expectation import Expectation, Spread, integrated, means_in, without_spreads
from symgeom.gaussian.reduction import Reduction
from symgeom.laws.definitions import Definition
from symgeom.laws.derivation import same, solve


def vanishes(definition: Definition, values: Mapping[sp.Symbol, sp.Expr]) -> bool:
    """Whether the formula is shown to be exactly 0 at these values: by symmetry, by supports that do not meet, or by
    its closed form."""
    parameters = {symbol: value for symbol, value in values.items() if symbol in definition.parameters}

    if definition.expr.xreplace(parameters).has(sp.nan, sp.zoo):
        return False

    def at_values(parts: tuple[Part, ...], reduction: Reduction) -> tuple[Part, ...]:
        if reduction.case.condition.xreplace(parameters) == sp.false:
            return ()
        for form in parts[-1].integrals:
            with suppress(UndefinedError):
                placed = _placed(form, values, reduction)
                if placed == 0 or same(reduction.at(without_spreads(placed), {}), sp.S.Zero):
                    return ()
                if same(integrated(placed), sp.S.Zero):
                    return ()
        return parts

    return not any(solution.parts for solution in solve(definition, at_values))


def _placed(form: sp.Expr, values: Mapping[sp.Symbol, sp.Expr], reduction: Reduction) -> sp.Expr:
    """NaN if a factor of 0 would hide a mean that may be infinite there."""
    means = {mean: reduction.at(mean, values) for mean in means_in(form)}
    zeros = {mean: sp.S.Zero for mean in means_in(sp.Tuple(*means.values())) if mean.is_odd or _lie_apart(mean)}
    means = {mean: value.xreplace(zeros) for mean, value in means.items()}
    doubts = {mean: sp.Dummy() for mean, value in means.items() if _may_be_infinite(value, reduction)}
    is_hidden = not form.xreplace({**values, **means, **doubts}).free_symbols.issuperset(doubts.values())
    return sp.nan if is_hidden else form.xreplace({**values, **means})


def _may_be_infinite(value: sp.Expr, reduction: Reduction) -> bool:
    return bool(value.free_symbols & reduction.infinite.keys()) or any(
        (mean.has_deltas and (0 in mean.variances or (mean.is_pair and mean.correlation in (1, -1))))
        or any(found.condition == sp.true for found in divergences(mean, reduction.case))
        for mean in means_in(without_spreads(value))
    )


def _lie_apart(mean: Expectation) -> bool:
    """Whether, at a correlation of ±1 and any variances, one of its two functions is 0 on each side of the origin."""

    def is_zero(f: Distribution, side: int) -> bool:
        is_smooth = all((side * delta.place).is_negative for delta in f.deltas)
        return is_smooth and all(p == 0 or (-lo if side < 0 else hi).is_nonpositive for lo, hi, p in f.spans())

    if isinstance(mean, Spread) or not (mean.is_pair and mean.correlation in (1, -1)):
        return False
    f, g = mean.functions
    return any(is_zero(f, side) and is_zero(g, -side * int(mean.correlation)) for side in (-1, 1))
