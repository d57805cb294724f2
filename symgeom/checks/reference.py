"""The defining integrals of the user's own expression, by mpmath quadrature.

Nothing here comes from the calculus but the places at which to split the integrals. Which branch of a kink applies is
decided anew at every node, and jumps are found from one-sided limits.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import sympy as sp

from symgeom.activation.features import inner_arguments
from symgeom.errors import UndefinedError
from symgeom.mpfunctions import context
from symgeom.numerics.blueprint import Integrand, Piece
from symgeom.numerics.precise import gaussian
from symgeom.numerics.precise.digits import exact
from symgeom.numerics.precise.panels import Diverges
from symgeom.special import Choice, numeric
from symgeom.symbols import x


class Reference:
    """Each value comes with a bound on its error."""

    def __init__(self, expr: sp.Expr, splits: Sequence[sp.Expr], digits: int) -> None:
        self._splits, self._digits, self.mp = splits, digits, context(digits + 10)
        self._derivatives = [_as_choices(expr)]
        for _ in range(2):
            self._derivatives.append(self._derivatives[-1].diff(x))
        self._maker, self._mean, self._pair = cache(self._make), cache(self._mean_square), cache(self._kernel)
        self.jumps = cache(self._jumps)

    def law(self, name: str, at: dict[str, Fraction]) -> tuple[Any, Any]:
        """At the coordinates q, or q1 and q2, and c."""
        if name.startswith("chi"):
            order = int(name[-1])
            value, error = self._mean(order, at["q"])
            return value * exact(self.mp, at["weight_var"]) ** order, error * exact(self.mp, at["weight_var"]) ** order
        if name.endswith("kernel"):
            return self._pair(int(name != "kernel"), at["q1"], at["q2"], at["c"])
        (norm, norm_error), (value, error) = self._mean(0, at["q"]), self._pair(0, at["q"], at["q"], at["c"])
        if name == "xi":
            return 2 * (norm - value), 2 * (error + norm_error)
        if not norm:
            raise UndefinedError("psi has no value: χ0 is 0")
        return value / norm, (error + norm_error) / norm

    def _mean_square(self, order: int, q: Fraction) -> tuple[Any, Any]:
        if any(self.jumps(lower) for lower in range(order)) or self._is_singular(order):
            return self.mp.inf, 0
        try:
            value, error = gaussian.mean(self._maker(order, 2), exact(self.mp, q), self._digits)
        except Diverges:
            return self.mp.inf, 0
        return self.mp.mpf(value), self.mp.mpf(error)

    def _kernel(self, order: int, q1: Fraction, q2: Fraction, c: Fraction) -> tuple[Any, Any]:
        make = self._maker(order, 1)
        first, second, below, above = (exact(self.mp, part) for part in (q1, q2, 1 - c, 1 + c))
        value, error = gaussian.pair(make, make, first, second, below, above, self._digits)
        return self.mp.mpf(value), self.mp.mpf(error)

    def _beside(self, order: int, power: int) -> list[tuple[Any, Any]]:
        """The derivative at 10^−power to the left and to the right of each split point."""
        mp = context(5 * power + self._digits)
        f, step = numeric(self._derivatives[order], (x,), mp), mp.mpf(10) ** -power
        places = [numeric(split, (), mp)() for split in self._splits]
        return [(mp.mpf(f(place - step)), mp.mpf(f(place + step))) for place in places]

    def _jumps(self, order: int) -> list[tuple[sp.Expr, Any]]:
        """A jump keeps its size as the two sides close in; a continuous change does not."""
        sides = zip(
            self._splits,
            self._beside(order, self._digits + 10),
            self._beside(order, 2 * self._digits + 20),
            strict=True,
        )
        rounding = self.mp.mpf(10) ** -(6 * self._digits + 60)
        return [
            (split, right - left)
            for split, far, (left, right) in sides
            if abs(right - left) > abs(far[1] - far[0]) / 2 + abs(right) * rounding
        ]

    def _is_singular(self, order: int) -> bool:
        """Whether the square grows as fast as 1/distance toward a split point."""
        sides = zip(self._beside(order, 20), self._beside(order, 40), strict=True)
        return any(abs(b) > 0.99e10 * abs(a) > 0 for far, near in sides for a, b in zip(far, near, strict=True))

    def _make(self, order: int, power: int) -> Callable[[Any], Integrand]:
        expr = self._derivatives[order]
        jumps = self.jumps(0) if (order, power) == (1, 1) else []
        hints = inner_arguments(self._derivatives[0], self._splits)

        def make(mp: Any) -> Integrand:
            value, inner = numeric(expr, (x,), mp), [numeric(hint, (x,), mp) for hint in hints]
            piece = Piece(lambda at: value(at) ** power, lambda at: [mp.re(hint(at)) for hint in inner])
            breaks = [numeric(split, (), mp)() for split in self._splits]
            deltas = [(numeric(split, (), mp)(), 0, mp.mpf(size)) for split, size in jumps]
            return Integrand([piece] * (len(breaks) + 1), breaks, deltas)

        return make


def _as_choices(expr: sp.Expr) -> sp.Expr:
    """Every kink and step as a choice between branches, whose derivative is that of the branch taken."""
    if not expr.has(x) or expr.is_Atom:
        return expr.doit() if expr.has(sp.Max, sp.Min, sp.Abs) else expr
    first, *others = map(_as_choices, expr.args)
    if isinstance(expr, sp.Max | sp.Min):
        for other in others:
            first = Choice(
                sp.Heaviside(first - other if isinstance(expr, sp.Max) else other - first, 0, evaluate=False),
                first,
                other,
            )
        return first
    if not isinstance(expr, sp.Abs | sp.sign | sp.Heaviside):
        return expr.func(first, *others)
    above, level, below = {sp.Abs: (first, 0, -first), sp.sign: (1, 0, -1), sp.Heaviside: (1, expr.args[-1], 0)}[
        expr.func
    ]
    return Choice(
        sp.Heaviside(first, 0, evaluate=False), above, Choice(sp.Heaviside(-first, 0, evaluate=False), below, level)
    )
