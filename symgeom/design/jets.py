"""An expression's value with its slopes, by the chain rule: on float64 arrays, or on mpmath's numbers."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import mpmath
import numpy as np
import sympy as sp
from scipy import special

from symgeom.numerics.float64.floats import Array
from symgeom.special import numeric

Value: TypeAlias = "Array | mpmath.mpf"


class Jet(NamedTuple):
    """`slope` has a row for each unknown. `size` is what the value would be if nothing had cancelled."""

    value: Value
    slope: Value = 0
    size: Value = 0


def chained(value: Value, partials: Iterable[tuple[Value, Jet]]) -> Jet:
    """From a function's value, and its derivative in each argument."""
    slope, size = 0, abs(value)
    for rate, inner in partials:
        slope, size = inner.slope * rate + slope, size + abs(rate) * inner.size
    return Jet(value, slope, size)


class Jets(dict[sp.Expr, Jet]):
    """It is given the jets of some leaves, and finds that of any expression in them. Without `mp` they are arrays."""

    def __init__(self, leaves: Iterable[tuple[sp.Expr, Jet]], mp: mpmath.MPContext | None = None) -> None:
        super().__init__(leaves)
        self.mp = mp

    def __missing__(self, node: sp.Expr) -> Jet:
        return self.setdefault(node, self._found(node))

    def _found(self, node: sp.Expr) -> Jet:
        if node.is_number:
            return Jet(_constant(node, self.mp))
        first, *others = parts = [self[argument] for argument in node.args]
        if node.is_Add:
            value, slope, size = (sum(column[1:], column[0]) for column in zip(*parts, strict=True))
            return Jet(value, slope, size + abs(value))
        if node.is_Mul:
            for other in others:
                first = chained(first.value * other.value, [(other.value, first), (first.value, other)])
            return first
        if node.is_Pow and node.exp.is_number:
            power = others[0].value
            return chained(first.value**power, [(power * first.value ** (power - 1), first)])
        value, *rates = _rule(node.func, len(parts), self.mp)(*(part.value for part in parts))
        return chained(value, zip(rates, parts, strict=True))


@lru_cache(maxsize=1024)
def _constant(number: sp.Expr, mp: mpmath.MPContext | None) -> Value:
    return mp.convert(number.evalf(mp.dps + 5)) if mp else np.float64(number.evalf(17))


@lru_cache(maxsize=64)
def _rule(function: type[sp.Function], count: int, mp: mpmath.MPContext | None) -> Callable[..., list[Value]]:
    """A function, and its derivative in each argument."""
    slots = sp.symbols(f"x:{count}", real=True)
    call = function(*slots)
    exprs = [call, *(call.diff(slot) if call.is_Pow else call.fdiff(k) for k, slot in enumerate(slots, 1))]
    if mp:
        return lambda *values: [numeric(expr, slots, mp)(*values) for expr in exprs]
    return sp.lambdify(slots, exprs, [{"erf": special.erf, "erfc": special.erfc}, np], docstring_limit=0)
