"""A law as the generator needs it: what to compute, under which conditions, and how accurately."""

from dataclasses import dataclass, replace

import sympy as sp


@dataclass(frozen=True)
class Part:
    """The law where `condition` holds: its expression and equal forms in means, or why it is not finite."""

    condition: sp.Basic
    expr: sp.Expr
    integrals: tuple[sp.Expr, ...] = ()
    squares: tuple[sp.Expr, ...] = ()  # the product of their roots is the scale of the error
    reason: str = ""

    @property
    def is_closed(self) -> bool:
        return not self.expr.has(sp.Integral)


@dataclass(frozen=True)
class Plan:
    """The first part whose condition holds decides."""

    name: str
    description: str
    kind: str
    parts: tuple[Part, ...]
    parameters: tuple[sp.Symbol, ...]
    tolerance: float = 1e-12
    signed: bool = False
    symmetric: bool = False

    @property
    def is_closed(self) -> bool:
        return all(part.is_closed for part in self.parts)

    def renamed(self, name: str) -> "Plan":
        return replace(self, name=name)
