"""A polynomial in u and v times a function of one linear form w = a·u + b·v, such as max(u, v)."""

from contextlib import suppress
from dataclasses import dataclass

import sympy as sp

from symgeom.activation.gated import Entangled, separated
from symgeom.special import Choice
from symgeom.symbols import u, v, x

_W = sp.Dummy("w", real=True)


@dataclass(frozen=True)
class LinearForm:
    """The integrand is Σ f(w)·vⁿ over the `terms` (f, n), with f written in u."""

    a: sp.Expr
    b: sp.Expr
    terms: list[tuple[sp.Expr, int]]

    def moments(self, q1: sp.Expr, q2: sp.Expr, c: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Var w and Cov(w, v)."""
        covariance = c * sp.sqrt(q1) * sp.sqrt(q2)
        variance = self.a**2 * q1 + self.b**2 * q2 + 2 * self.a * self.b * covariance
        return sp.factor_terms(variance), self.a * covariance + self.b * q2


def linear_form(integrand: sp.Expr) -> LinearForm | None:
    integrand = integrand.replace(
        lambda node: node.func in (sp.Max, sp.Min, Choice) and _is_mixed(node), _by_difference
    )
    sums = [sp.expand(total) for total in integrand.atoms(sp.Add) if _is_mixed(total) and _is_linear(total)]
    for total in sorted(sums, key=sp.default_sort_key):
        a, b = total.coeff(u), total.coeff(v)
        moved = integrand.xreplace({u: (_W - b * v) / a})
        moved = moved.replace(lambda node: node.is_Add and _is_linear(node), sp.expand)
        with suppress(Entangled):
            terms = separated(moved, ((_W,), (v,)))
            if all(g.is_polynomial(v) for _, g in terms):
                powers = [(f * k, n) for f, g in terms for (n,), k in sp.Poly(g, v).terms()]
                return LinearForm(a, b, [(f.xreplace({_W: u}), n) for f, n in powers])
    return None


def _is_mixed(expr: sp.Expr) -> bool:
    return {u, v} <= expr.free_symbols


def _is_linear(expr: sp.Expr) -> bool:
    variables = (u, v, _W)
    return not expr.has(x) and bool(expr.is_polynomial(*variables)) and sp.total_degree(expr, *variables) <= 1


def _by_difference(node: sp.Expr) -> sp.Expr:
    """max(a, b) is b + max(a − b, 0)."""
    if isinstance(node, Choice):
        test, yes, no = node.args
        return test * yes + (1 - test) * no
    *others, last = node.args
    return last + node.func(*(other - last for other in others), sp.S.Zero, evaluate=False)
