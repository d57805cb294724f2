"""The laws, as means of the activation and its derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.distribution import Distribution, Unbounded, limit
from symgeom.activation.roots import compare
from symgeom.gaussian.integrate import expectation
from symgeom.gaussian.means import Mean
from symgeom.special import Density, brief
from symgeom.symbols import c, q, q1, q2, u, v, weight_var, x

phi = sp.Function("phi")


class Infinite(Exception):
    """The law is +∞ everywhere, for the reason given."""


@dataclass(frozen=True)
class Definition:
    """Where the value itself may vanish, the error is measured against the product of the roots of `squares`."""

    means: sp.Expr
    squares: tuple[sp.Expr, ...] = ()
    undefined: tuple[sp.Basic, ...] = ()  # equalities under which it divides by zero


@dataclass(frozen=True)
class Quantity:
    name: str
    description: str
    kind: str
    general: sp.Expr
    define: Callable[[Distribution, Case], Definition]
    tolerance: float = 1e-12
    signed: bool = False
    allows_poles: bool = False

    def __reduce__(self) -> tuple[Callable[[str], "Quantity"], tuple[str]]:
        """By name, since older SymPy cannot pickle the undefined function in `general`."""
        return _named, (self.name,)

    def like(self, name: str, define: Callable[[Distribution, Case], Definition]) -> "Quantity":
        """Another mean with the same arguments."""
        return replace(self, name=name, define=define, description="")


def _mean_square(f: Distribution, variance: sp.Symbol = q) -> sp.Expr:
    return Mean.of((f.regular(lambda piece: piece**2),), (variance,))


def _chi(order: int, f: Distribution, case: Case) -> Definition:
    for done in range(order):
        names = ["φ" + "′″"[k - 1] if k else "φ" for k in (done, done + 1, order)]
        try:
            f = f.diff()
        except Unbounded:
            raise Infinite(f"{names[0]} is unbounded, so the square of {names[2]} has no finite mean") from None
        for delta in f.deltas:
            if case.sign(delta.weight):
                raise Infinite(
                    f"{names[0]} jumps at x = {brief(delta.place)}, so {names[1]} holds a delta, "
                    f"and the square of {names[2]} has no finite mean"
                )
        f = f.regular()
    return Definition(weight_var**order * _mean_square(f))


def kernel_of(change: Callable[[Distribution], Distribution], f: Distribution, case: Case) -> Definition:
    f = change(f)
    squares = () if f.deltas else (_mean_square(f, q1), _mean_square(f, q2))
    return Definition(Mean.of((f, f), (q1, q2)), squares)


def _psi(f: Distribution, case: Case) -> Definition:
    at_zero = [
        limit(piece, sp.S.Zero, side)
        for lo, hi, piece in (f.spans() if all(place.is_number for place in f.breaks) else ())
        for side in (-1, 1)
        if compare(lo, sp.S.Zero, case) < (side > 0) and compare(hi, sp.S.Zero, case) > -(side < 0)
    ]
    undefined = [sp.Eq(q, 0, evaluate=False)] if at_zero and not any(at_zero) else []
    sizes = {sp.factor_terms(piece).as_independent(x, as_Add=False)[0] for piece in f.pieces} - {sp.S.Zero}
    if sizes and all(size.is_zero is None for size in sizes):
        undefined.append(sp.And(*(sp.Eq(size, 0) for size in sizes)))
    return Definition(Mean.of((f, f), (q, q)) / _mean_square(f), (sp.S.One,), tuple(undefined))


def _xi(f: Distribution, case: Case) -> Definition:
    return Definition(Mean.of((f, f.diff()), (q, q), is_spread=True))


def _expectation(f: Distribution, case: Case) -> Definition:
    return Definition(Mean.of((f,), (q,)))


def _general(order: int, variances: tuple[sp.Symbol, ...]) -> sp.Expr:
    slope = phi(x).diff(x, order)
    return expectation((slope**2,) if len(variances) == 1 else (slope, slope), variances)


_LINE = (-sp.oo, sp.oo)
QUANTITIES = {
    quantity.name: quantity
    for quantity in (
        Quantity("chi0", "The activity of a layer's output.", "one point", _general(0, (q,)), partial(_chi, 0)),
        Quantity("chi1", "The gain of the metric.", "one point", weight_var * _general(1, (q,)), partial(_chi, 1)),
        Quantity(
            "chi2",
            "The curvature that a layer creates.",
            "one point",
            weight_var**2 * _general(2, (q,)),
            partial(_chi, 2),
        ),
        Quantity(
            "psi", "The overlap of two outputs.", "overlap", _general(0, (q, q)) / _general(0, (q,)), _psi, signed=True
        ),
        Quantity(
            "xi",
            "The distance between two outputs.",
            "distance",
            sp.Integral((phi(u) - phi(v)) ** 2 * Density(u, v, q, q, c), (u, *_LINE), (v, *_LINE)),
            _xi,
            tolerance=1e-10,
        ),
        Quantity(
            "kernel",
            "The kernel at unequal variances.",
            "two points",
            _general(0, (q1, q2)),
            partial(kernel_of, Distribution.regular),
            signed=True,
        ),
        Quantity(
            "derivative_kernel",
            "The kernel of the derivative.",
            "two points",
            _general(1, (q1, q2)),
            partial(kernel_of, Distribution.diff),
            signed=True,
        ),
    )
}
EXPECTATION = Quantity(
    "expectation",
    "The Gaussian mean.",
    "one point",
    expectation((sp.Function("f")(x),), (q,)),
    _expectation,
    signed=True,
    allows_poles=True,
)


def _named(name: str) -> Quantity:
    return {**QUANTITIES, EXPECTATION.name: EXPECTATION}[name]
