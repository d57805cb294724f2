"""From a definition in the language of means to an expression in `Expectation`s."""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.distribution import Distribution, Unbounded
from symgeom.activation.gated import Entangled, products, separated
from symgeom.gaussian.channels import by_channel
from symgeom.gaussian.expectation import Expectation, Rule, Spread, differentiated, means_in
from symgeom.gaussian.integrands import InfiniteSquare, Integrands, multiplied, one_sided
from symgeom.gaussian.language import Applied, At, Mean, Outside, Rate, outermost
from symgeom.gaussian.linear_forms import LinearForm, linear_form
from symgeom.symbols import ARGUMENTS, c, u, v, x

# q; or q1, q2 and c.
Where = tuple[sp.Expr, ...]
_undone = sp.Function("rate", real=True)


class Reduction:
    """In one case of the parameters. A mean that is +∞ becomes a symbol, with its reason in `infinite`."""

    def __init__(self, case: Case) -> None:
        self.case, self._integrands = case, Integrands(case)
        self.infinite: dict[sp.Dummy, str] = {}
        # Whether some mean was written as a sum of others, which may cancel.
        self.has_split = False
        # Why a result is NaN.
        self.no_value = "it divides by a mean that is 0"
        self._node, self._mean = cache(self._reduced_node), cache(self._reduced_mean)

    def __call__(self, expr: sp.Expr, rule: Rule | None) -> sp.Expr:
        """Without a rule, a derivative is left undone, around the means that it is of."""
        return expr.xreplace({node: self._node(node, rule) for node in outermost(expr, Mean, Rate, At, Applied)})

    def _reduced_node(self, node: sp.Expr, rule: Rule | None) -> sp.Expr:
        if isinstance(node, Applied):
            return self._integrands.value(node)
        if isinstance(node, Mean):
            inner = {part: self._node(part, rule) for part in outermost(node.integrand, Mean, Rate, At)}
            try:
                inner |= {
                    part: self._node(part, rule)
                    for part in outermost(node.integrand, Mean, Applied)
                    if not part.free_symbols & {u, v}
                }
            except Outside as error:  # As for φ′(a·u) at a = 0, which leaves the other cases their values.
                self.no_value = str(error)
                return sp.nan
            return self._mean(node.integrand.xreplace(inner), tuple(self(part, rule) for part in node.args[1:]))
        form = self(node.args[0], rule)
        if isinstance(node, At):
            return self.at(form, {symbol: self(value, rule) for symbol, value in node.values.items()})
        if rule is None:
            return _undone(form)
        # A case that pins the variable has put a number in its place; the cases around it then decide.
        return sp.Add(*(rate * differentiated(form, name, rule) for name, rate in node.args[1:] if name.is_Symbol))

    def at(self, form: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
        """An expression in means, with values put in."""
        return form.xreplace({**values, **{mean: self._mean_at(mean, values) for mean in means_in(form)}})

    def _mean_at(self, mean: Expectation, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
        own = {symbol: values[symbol] for f in mean.functions for symbol in f.free_symbols & values.keys()}
        if any(value.has(Expectation) for value in own.values()):
            raise Outside("a mean may be a factor inside another, but no more than that")
        if any(value.has(c) for value in own.values()):
            raise Outside("a correlation inside an integrand cannot be replaced")
        functions = tuple(f.subs(own) if own else f for f in mean.functions)
        where = tuple(self.at(argument, values) for argument in mean.arguments)
        return Spread.between(functions[0], *where) if isinstance(mean, Spread) else self._of(functions, where)

    def _of(self, functions: tuple[Distribution, ...], where: Where) -> sp.Expr:
        """`Expectation.of`, and the degenerate Gaussians, for which the case must order the breakpoints."""
        if len(functions) == 1:
            [f] = functions
            if where[0] == 0 and all(self.case.sign(delta.place) for delta in f.deltas):
                return sp.Add(*one_sided(f, sp.S.Zero, self.case)) / 2
            return Expectation.of(functions, where[:1])
        (f, g), (q1, q2, c) = functions, where
        c = sp.cancel(c) if c.is_rational_function() and sp.cancel(c).is_Number else c
        if c in (1, -1) and 0 not in (q1, q2):
            if f.deltas and (f, q1, c) == (g, q2, 1):
                return self._infinity("the activation is not smooth enough: a derivative holds a delta, and is squared")
            ratio = c * sp.sqrt(q2 / q1)
            is_rigid = ratio.is_number or not (g.deltas or any((*f.breaks, *g.breaks)))
            if is_rigid and (product := multiplied(f, g.stretched(ratio), self.case)) is not None:
                return Expectation.of((product,), (q1,))
        return Expectation.of(functions, (q1, q2), c)

    def _infinity(self, reason: str) -> sp.Dummy:
        symbol = sp.Dummy(positive=True)
        self.infinite[symbol] = reason
        return symbol

    def _reduced_mean(self, integrand: sp.Expr, where: Where) -> sp.Expr:
        if len(where) == 3 and where[0] == where[1] and (f := _differenced(integrand)) is not None:
            with suppress(Unbounded):
                return self._spread(f, where)
        if any(node.is_gated for node in integrand.atoms(Applied)):
            return self._gated(integrand, where)
        if {u, v} <= integrand.free_symbols and (form := linear_form(integrand)) is not None:
            return self._of_linear_form(form, where)
        try:
            terms = _terms(integrand)
        except Entangled as error:
            if integrand.is_Add:
                self.has_split = True
                return sp.Add(*(self._mean(term, where) for term in integrand.args))
            what = "a mean may be a factor inside another, but no more than that"
            if not error.part.has(Expectation):
                what = "an integrand is a sum of products f(u)·g(v), or of polynomials times a function of a·u + b·v"
            raise Outside(what) from None
        self.has_split |= len(terms) > 1
        return sp.Add(*(factor * self._product(f, g, where) for f, g, factor in terms))

    def _product(self, f: sp.Expr, g: sp.Expr, where: Where) -> sp.Expr:
        """E[f(u)·g(v)]."""
        sides = [(h.xreplace({name: x}), name) for h, name in ((f, u), (g, v)) if h != 1]
        if len(sides) == 2:
            return self._of(tuple(self._integrands(h) for h, _ in sides), where)
        try:
            return sp.Mul(*(self._of((self._integrands(h),), (where[name == v],)) for h, name in sides))
        except InfiniteSquare as infinite:
            return self._infinity(infinite.reason)

    def _gated(self, integrand: sp.Expr, where: Where) -> sp.Expr:
        if integrand.is_Pow and integrand.exp.is_even and isinstance(node := integrand.base, Applied) and node.order:
            for channel in itertools.chain(*by_channel(integrand)):  # One infinite square outweighs the cross terms.
                with suppress(Outside):
                    if reasons := [self.infinite[s] for s in self._mean(channel, where).atoms() & self.infinite.keys()]:
                        return self._infinity(reasons[0])
        has_split = self.has_split
        total = sp.Add(
            *(self._mean(first, where) * self._mean(second, where) for first, second in by_channel(integrand))
        )
        # The terms that one product f·g gives are no larger than the scale of the whole.
        is_sum = any(len(products(node.function.expr)) > 1 for node in integrand.atoms(Applied) if node.is_gated)
        self.has_split = has_split or is_sum
        return total

    def _spread(self, f: sp.Expr, where: Where) -> sp.Expr:
        """E[(f(u) − f(v))²]."""

        def cross(a: sp.Expr, b: sp.Expr) -> sp.Expr:
            return self._spread(a, where) if a == b else (self._spread(a + b, where) - self._spread(a - b, where)) / 4

        if not any(node.is_gated for node in f.atoms(Applied)):
            return Spread.between(self._integrands(f.xreplace({u: x})), *where[1:])
        # For f = Σ a·b in independent inputs, each term has a spread in it, so none cancels at a small distance.
        return sp.Add(
            *(
                self._mean(a * a2, where[:1]) * cross(b, b2) + self._mean(b * b2.xreplace({u: v}), where) * cross(a, a2)
                for (a, b), (a2, b2) in itertools.product(by_channel(f), repeat=2)
            )
        )

    def _of_linear_form(self, form: LinearForm, where: Where) -> sp.Expr:
        """By Stein's lemma, E[vⁿ·f(w)] = Σ C(n, k)·E[vⁿ⁻ᵏ]·Cov(v, w)ᵏ·E[f⁽ᵏ⁾(w)]."""
        self.case.sign(form.a)  # A coefficient of 0 is a case of its own.
        (variance, covariance), total = form.moments(*where), sp.S.Zero
        for f, n in form.terms:
            for factor, _, constant in _terms(f):
                slope = self._integrands(factor.xreplace({u: x}))
                for k in range(n + 1):
                    slope = slope.diff() if k else slope
                    moment = 0 if (n - k) % 2 else sp.factorial2(n - k - 1) * where[1] ** ((n - k) // 2)
                    total += constant * sp.binomial(n, k) * moment * covariance**k * self._of((slope,), (variance,))
        return total


def _terms(integrand: sp.Expr) -> list[tuple[sp.Expr, sp.Expr, sp.Expr]]:
    """(f(u), g(v), factor). Means come out into the factor; so do q and the other arguments, where they can."""
    means = tuple(means_in(integrand))
    try:
        terms = separated(integrand, ((u,), (v,), (*means, *ARGUMENTS.values())))
    except Entangled:
        terms = separated(integrand, ((u,), (v,), means))
    parts = [(f.as_independent(u, as_Add=False), g, factor) for f, g, factor in terms]
    return [(f, g, constant * factor) for (constant, f), g, factor in parts]


def _differenced(integrand: sp.Expr) -> sp.Expr | None:
    """f(u), if the integrand is (f(u) − f(v))²."""
    if not (integrand.is_Pow and integrand.exp == 2) or integrand.has(Expectation):
        return None
    f, rest = integrand.base.as_independent(v, as_Add=True)
    return f if f.xreplace({u: v}) + rest == 0 else None
