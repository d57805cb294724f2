"""What a block does to two inputs of equal activity, in any arithmetic: Formulas, floats, or bounds on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import sympy as sp

from symgeom.networks import parts

# Whatever has the four operations and powers: Formulas with SymPy's expressions, or real or complex arrays.
Value: TypeAlias = Any


@dataclass(frozen=True)
class Moments:
    """Per neuron. `slope` and `bend` are the first two derivatives of the product in that of the block's inputs,
    where those are equal and share their dropout masks. What a caller does not follow, it leaves at 0."""

    activity: Value
    mean: Value = 0
    product: Value = 0
    distance: Value = 0
    slope: Value = 0
    bend: Value = 0

    def scaled(self, factor: Value, mean: Value) -> "Moments":
        sizes = {name: factor * value for name, value in vars(self).items() if not is_nil(value)}
        return replace(self, **sizes | {"mean": mean})


def is_nil(value: object) -> bool:
    return isinstance(value, int | sp.Number) and value == 0


@dataclass(frozen=True)
class Arithmetic:
    """The number for a variance, the map of an activation, and the square root."""

    number: Callable[[sp.Expr], Value]
    unit: Callable[[parts.Unit, Moments], Moments]
    sqrt: Callable[[Value], Value]

    def after(self, part: parts.Part, now: Moments) -> Moments:
        match part:
            case parts.Serial():
                for inner in part.parts:
                    now = self.after(inner, now)
                return now
            case parts.Unit():
                return self.unit(part, now)
            case parts.Dense():
                bias = self.number(part.bias_var)
                now = Moments(0) if part.weight_var == 0 else now.scaled(self.number(part.weight_var), 0)
                return replace(now, activity=now.activity + bias, product=now.product + bias)
            case parts.Dropout():
                scaled = now.scaled(self.number(1 / (1 - part.rate)), now.mean)
                distance = now.distance + self.number(2 * part.rate) * scaled.activity
                return replace(scaled, product=now.product, distance=distance)
            case parts.Residual():
                skip, added = self.number(part.skip), self.after(part.branch, now)
                kept = now.scaled(skip**2, skip * now.mean)
                total = Moments(*(a + b for a, b in zip(vars(kept).values(), vars(added).values(), strict=True)))
                shared = 2 * kept.mean * added.mean
                return replace(total, activity=total.activity + shared, product=total.product + shared)
            case parts.LayerNorm():
                now = replace(now, activity=now.activity - now.mean**2, product=now.product - now.mean**2, mean=0)
        mean = 0 if is_nil(now.mean) else now.mean / self.sqrt(now.activity)
        return replace(now.scaled(1 / now.activity, mean), activity=1)
