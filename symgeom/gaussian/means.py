"""A Gaussian mean as a symbol, so that a law is an ordinary expression in its means."""

import hashlib
import math
from typing import Literal

import sympy as sp

from symgeom.activation.distribution import Distribution, Unbounded
from symgeom.gaussian.integrate import expectation, integration
from symgeom.gaussian.tidy import collected
from symgeom.symbols import c

Rule = Literal["price", "scaling", "spread"]


class Mean(sp.Symbol):
    """E[f(u)] or E[f(u)·g(v)] at these variances; or, as a spread, E[(f(u) − f(v))²] with f′ as second function."""

    functions: tuple[Distribution, ...]
    variances: tuple[sp.Symbol, ...]
    is_spread: bool

    @classmethod
    def of(
        cls, functions: tuple[Distribution, ...], variances: tuple[sp.Symbol, ...], is_spread: bool = False
    ) -> sp.Expr:
        if any(f.is_zero for f in functions):
            return sp.S.Zero
        name = hashlib.sha256(repr((functions, variances, is_spread)).encode()).hexdigest()[:24]
        mean = sp.Symbol.__xnew__(cls, f"mean_{name}", real=True)
        mean.functions, mean.variances, mean.is_spread = functions, variances, is_spread
        return mean

    def without_spread(self) -> sp.Expr:
        if not self.is_spread:
            return self
        f = self.functions[0]
        return 2 * (Mean.of((f.regular(lambda piece: piece**2),), self.variances[:1]) - Mean.of((f, f), self.variances))

    def integrated(self) -> sp.Expr:
        return integration(self.functions, self.variances).result

    def unevaluated(self) -> sp.Expr:
        return expectation(tuple(f.as_expr() for f in self.functions), self.variances)

    def derivative(self, symbol: sp.Symbol, rule: Rule) -> sp.Expr:
        """In a variance there are two equal forms: Price's keeps its digits at small q, the other at large q."""

        def changed(index: int, f: Distribution) -> sp.Expr:
            return Mean.of((*self.functions[:index], f, *self.functions[index + 1 :]), self.variances)

        def slopes() -> sp.Expr:
            return sp.sqrt(sp.Mul(*self.variances)) * Mean.of(tuple(f.diff() for f in self.functions), self.variances)

        if self.is_spread:
            return self._spread_derivative(symbol)
        is_pair = len(self.functions) == 2
        total = slopes() if symbol == c and is_pair else sp.S.Zero
        for index, (f, variance) in enumerate(zip(self.functions, self.variances, strict=True)):
            if symbol in f.free_symbols:
                total += changed(index, f.diff(symbol))
            elif symbol == variance and rule != "price":
                total += changed(index, f.dilated()) / (2 * variance)
            elif symbol == variance:
                total += changed(index, f.diff().diff()) / 2 + (c * slopes() / (2 * variance) if is_pair else 0)
        return total

    def _spread_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        """In spreads again, which keep their digits at a small distance: 4·Δf·Δg = Δ(f + g)² − Δ(f − g)²."""
        (f, slope), q = self.functions, self.variances[0]
        if symbol == c:
            return -2 * q * Mean.of((slope, slope), self.variances)
        g, factor = (f.dilated(), 1 / (4 * q)) if symbol == q else (f.diff(symbol), sp.S.Half)
        if g.deltas:
            raise Unbounded("a delta has no spread")
        sums = {
            sign: Distribution(f.breaks, tuple(a + sign * b for a, b in zip(f.pieces, g.pieces, strict=True)))
            for sign in (1, -1)
        }
        return factor * sp.Add(*(sign * Mean.of((h, h.diff()), self.variances, True) for sign, h in sums.items()))


def means_in(expr: sp.Expr) -> list[Mean]:
    return sorted(expr.atoms(Mean), key=str)


def without_spreads(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({mean: mean.without_spread() for mean in means_in(expr)})


def integrated(expr: sp.Expr, max_size: float = math.inf) -> sp.Expr:
    expr = without_spreads(expr)
    means = means_in(expr)
    if any(integration(mean.functions, mean.variances).size > max_size for mean in means):
        return expr.xreplace({mean: mean.unevaluated() for mean in means})
    if isinstance(expr, Mean):
        return expr.integrated()
    result = expr.xreplace({mean: mean.integrated() for mean in means})
    return min(result, collected(result), key=sp.count_ops) if len(means) > 1 and sp.count_ops(result) < 300 else result


def differentiated(expr: sp.Expr, symbol: sp.Symbol, rule: Rule) -> sp.Expr:
    expr = expr if rule == "spread" else without_spreads(expr)
    return expr.diff(symbol) + sp.Add(*(expr.diff(mean) * mean.derivative(symbol, rule) for mean in means_in(expr)))
