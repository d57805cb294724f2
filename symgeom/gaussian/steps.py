"""The record of a derivation."""

from dataclasses import dataclass

import sympy as sp


@dataclass(frozen=True)
class Step:
    """One move: its rule, a sentence on it, and the equations (left side, right side) that it gives."""

    rule: str
    text: str
    equations: tuple[tuple[sp.Expr, sp.Expr], ...] = ()

    def __str__(self) -> str:
        return "\n".join([f"{self.rule}: {self.text}", *(f"    {left} = {right}" for left, right in self.equations)])
