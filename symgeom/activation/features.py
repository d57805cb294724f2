"""What a quadrature must be told about a smooth piece, since sampling alone would miss it."""

import math
from collections.abc import Sequence

import sympy as sp

from symgeom.activation import taylor
from symgeom.activation.distribution import is_regular_at
from symgeom.special import Choice
from symgeom.symbols import x


def cancels_at_zero(near: sp.Expr) -> bool:
    """Whether some sum vanishes at 0 faster than its terms do, or a logarithm's argument nears 1."""
    sums = [total.args for total in near.atoms(sp.Add) if total.has(taylor.t) and not total.is_polynomial(taylor.t)]
    sums += [(log.args[0], -sp.S.One) for log in near.atoms(sp.log) if log.has(taylor.t)]
    for terms in sums:
        series = [taylor.powers(term, 3, exact=False) for term in terms]
        first = min((min(found) for found in series if found), default=None)
        leading = [found.get(first, sp.S.Zero) for found in series]
        leading = [value.xreplace(dict.fromkeys(value.free_symbols, sp.S.One)) for value in leading]
        if (
            first is None
            or not all(value.is_real for value in leading)
            or abs(sp.Add(*leading)) < sum(map(abs, leading)) / 100
        ):
            return True
    return False


def inner_arguments(piece: sp.Expr, ends: Sequence[sp.Expr]) -> list[sp.Expr]:
    """The arguments of functions, roots and denominators, on a scale where a change of a few units is a feature.

    One without x is a feature in the parameters.
    """
    found = {
        sp.asinh(call.args[0], evaluate=False)
        for call in piece.atoms(sp.Function)
        if call.free_symbols and not isinstance(call, Choice | sp.Heaviside)
    }
    for node in piece.atoms(sp.Pow, sp.log):
        base = node.args[0]
        if base.free_symbols and not (node.is_Pow and node.exp.is_Integer and node.exp > 0):
            vanishes = not all(is_regular_at(node, end) for end in ends if not end.is_infinite)
            is_plain = base.is_polynomial(x) and not vanishes
            degree = max(1, math.ceil(sp.degree(base, x) / 2)) if is_plain else 1
            found.add(
                sp.log(sp.Abs(base, evaluate=False), evaluate=False) / degree
                if is_plain
                else sp.asinh(base, evaluate=False)
            )
    return sorted(found, key=sp.default_sort_key)
