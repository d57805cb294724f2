"""A formula as the generator needs it: what to compute, under which conditions, and how accurately."""

from dataclasses import dataclass

import sympy as sp

from symgeom.arguments import COORDINATES, Kind
from symgeom.gaussian.expectation import Spread, all_means_in, variables_in
from symgeom.symbols import ARGUMENTS, q1, q2

TOLERANCE = 1e-12
SPREAD_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Part:
    """The formula where `condition` holds: its expression and equal forms in means, or why it is not finite.

    The error of a `signed` one is judged against the size of its integrands; that of any other, against its value.
    """

    condition: sp.Basic
    expr: sp.Expr
    integrals: tuple[sp.Expr, ...] = ()
    squares: tuple[sp.Expr, ...] = ()  # the product of their roots is that size
    signed: bool = False
    can_cancel: bool = False  # it may need more digits of its means than it has itself
    reason: str = ""
    is_refused: bool = False  # the arguments are at fault

    @property
    def is_closed(self) -> bool:
        return not self.expr.has(sp.Integral)


@dataclass(frozen=True)
class Plan:
    """The first part whose condition holds decides. `parameters` are what its integrands may depend on.

    It has no value where one of its `margins` is negative, for the reason that is their description. It does not
    take the arguments that are `fixed`.
    """

    name: str
    description: str
    kind: Kind
    parts: tuple[Part, ...]
    parameters: tuple[sp.Symbol, ...]
    margins: tuple["Plan", ...] = ()
    fixed: tuple[str, ...] = ()

    @property
    def is_closed(self) -> bool:
        return all(part.is_closed for part in self.parts)

    @property
    def has_values(self) -> bool:
        return any(part.expr is not sp.nan for part in self.parts)

    @property
    def needs(self) -> tuple[str, ...]:
        """The arguments that it uses itself, and not just through the coordinates."""
        parts = [part for plan in (self, *self.margins) for part in plan.parts]
        used = variables_in(sp.Tuple(*(e for part in parts for e in (part.condition, part.expr, *part.integrals))))
        return tuple(name for name, symbol in ARGUMENTS.items() if symbol in used and name not in COORDINATES)

    @property
    def signed(self) -> bool:
        return any(part.signed for part in self.parts) and not self.can_cancel

    @property
    def can_cancel(self) -> bool:
        return any(part.can_cancel for part in self.parts)

    @property
    def tolerance(self) -> float:
        return SPREAD_TOLERANCE if self._forms.has(Spread) else TOLERANCE

    @property
    def symmetric(self) -> bool:
        """Whether its two inputs may plainly be swapped."""
        means = all_means_in(self._forms)
        return (
            self.kind is Kind.TWO_POINTS
            and not self._forms.has(q1, q2)
            and all(mean.variances == (q1, q2) and mean.functions[0] == mean.functions[1] for mean in means)
            and not any(f.free_symbols & {q1, q2} for mean in means for f in mean.functions)
            and bool(means)
            and not self.margins
        )

    @property
    def _forms(self) -> sp.Tuple:
        return sp.Tuple(*(part.integrals[0] for part in self.parts if part.integrals))
