"""A law as one elementwise operation, whose derivatives are laws too. `xp` is the framework."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from symgeom.arguments import VARIANCES, coordinates, violations

Tensor = Any  # an array of the framework
SHORT_SLACK = 1e-5  # In float32, rounding may put an argument this far outside its range.


@dataclass(frozen=True, eq=False)
class Traced:
    """Its `forms` hold for variances from 1/reach to reach, and at 0. `on_host` fills in what they leave open."""

    name: str
    variables: str
    reach: float
    forms: Mapping[str, Callable[..., Tensor]]
    signatures: Sequence[str]  # each set of arguments that it takes
    on_host: Callable[..., Tensor] | None = None
    is_symmetric: bool = False  # Then a derivative in q2 is one in q1, with the two swapped.


@dataclass(frozen=True)
class Derivative:
    """Of a law, in the variables of `order`. Of its inputs, `names`, the first `count` are the law's arguments."""

    law: Traced
    names: tuple[str, ...]
    count: int
    is_short: bool  # some argument has fewer digits than float64
    order: tuple[str, ...] = ()

    def __call__(self, xp: SimpleNamespace, arrays: Sequence[Tensor]) -> Tensor:
        law, given = self.law, dict(zip(self.names[: self.count], arrays, strict=False))
        for name in given.keys() & {"c", "overlap"} if self.is_short else ():
            given[name] = xp.where(abs(given[name]) < 1 + SHORT_SLACK, given[name].clip(-1, 1), given[name])
        is_valid = sum(broken for broken, _ in violations(given)) + sum(v != v for v in given.values()) == 0
        at, key = coordinates(given, xp.where), " ".join([law.name, *sorted(self.order)])
        reach = law.reach * (1 + SHORT_SLACK)
        is_far = sum((at[n] > reach) | (at[n] < 1 / reach) & (at[n] > 0) for n in VARIANCES if n in at)
        found = xp.zeros_like(arrays[0]) + (law.forms[key](xp, **at) if key in law.forms else math.nan)
        found = xp.where(is_valid & (is_far == 0), found, math.nan)
        return law.on_host(key, found, is_valid, given, self.is_short) if law.on_host else found

    def slope(self, xp: SimpleNamespace, arrays: Sequence[Tensor], index: int) -> Tensor | None:
        names = self.names
        if names[index] not in self.law.variables.split():  # It acts through q and c.
            return None
        if len(self.order) == 2:
            raise NotImplementedError("only first and second derivatives are exported: export a Formula.diff for more")
        if self.law.is_symmetric and names[index] == "q2" and "q1" not in self.order:
            names = tuple({"q1": "q2", "q2": "q1"}.get(name, name) for name in names)
        return xp.apply(replace(self, names=names, order=(*self.order, names[index])), *arrays)


@dataclass(frozen=True)
class Dot:
    """a·b + c·d + …, with 0·∞ = 0: a slope may be infinite in a direction in which nothing moves."""

    def __call__(self, xp: SimpleNamespace, arrays: Sequence[Tensor]) -> Tensor:
        return sum(xp.where((a == 0) | (b == 0), 0, a * b) for a, b in zip(arrays[::2], arrays[1::2], strict=True))

    def slope(self, xp: SimpleNamespace, arrays: Sequence[Tensor], index: int) -> Tensor:
        return arrays[index ^ 1]


def traced_value(xp: SimpleNamespace, law: Traced, arguments: Mapping[str, Tensor]) -> Tensor:
    given = {name: value for name, value in arguments.items() if value is not None}
    if not any(given.keys() == set(signature.split()) for signature in law.signatures):
        raise ValueError(f"{law.name} takes {' or '.join(f'({s})' for s in law.signatures)}, not ({' '.join(given)})")
    if any("complex" in str(getattr(value, "dtype", type(value))) for value in given.values()):
        raise TypeError(f"{law.name} takes real numbers")
    arrays, dtype, is_short = xp.widened(list(given.values()) or [0.0])  # A constant needs an input too.
    at, variables = dict(zip(given or "_", arrays, strict=True)), law.variables.split()
    if "q1" in variables and "q" in at:
        at["q1"] = at["q2"] = at.pop("q")
    count = len(at)  # What is added below only carries gradients to q and c. Their values are computed more exactly.
    if "q" in variables and "q" not in at:
        at["q"] = at["weight_var"] * at["activity"] + at["bias_var"]
    if "c" in variables and "distance" in at:
        at["c"] = xp.apply(Dot(), at["weight_var"] / at["q"], at["distance"] / -2)
    elif "c" in variables and "overlap" in at:  # Without a bias c is the overlap, and stays still to the last bit.
        signal, is_bare = at["weight_var"] * at["activity"], at["bias_var"] == 0
        bare = 1 - xp.apply(Dot(), at["bias_var"], 1 / xp.where(is_bare, at["q"], 1))
        at["c"] = xp.apply(Dot(), xp.where(is_bare, bare, signal / at["q"]), at["overlap"] - 1)
    return xp.cast(xp.apply(Derivative(law, tuple(at), count, is_short), *at.values()), dtype)


def batch_first(xp: SimpleNamespace, arrays: Sequence[Tensor], axes: Sequence[int | None]) -> list[Tensor]:
    """For `vmap`: the batch becomes a leading axis, over which the arrays broadcast."""
    moved = [a[None] if axis is None else xp.moveaxis(a, axis, 0) for a, axis in zip(arrays, axes, strict=True)]
    return [a[(slice(None), *[None] * (max(b.ndim for b in moved) - a.ndim))] for a in moved]


Operation = Derivative | Dot
