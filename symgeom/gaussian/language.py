"""The language in which a formula is defined: SymPy, with four more nodes. Nothing is computed here."""

from collections.abc import Iterable, Iterator, Mapping

import sympy as sp

from symgeom.errors import UndefinedError
from symgeom.special import Density
from symgeom.symbols import u, v, x

# Stands for the activation, until a `Lambda` takes its place.
PHI = sp.Symbol("phi")
phi = sp.Function("phi")


class Outside(UndefinedError):
    """The mean is outside the language, for the reason given."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"this is outside the language of means: {reason}")


class _Node(sp.Expr):
    is_real = True
    is_number = False
    is_commutative = True


class Applied(_Node):
    """Applied(f, n, z): the n-th derivative of the `Lambda` f at z, as a distribution.

    If f takes two inputs, z is u or v and stands for two independent copies, and a derivative is a tensor.
    """

    @property
    def function(self) -> sp.Lambda:
        return self.args[0]

    @property
    def order(self) -> int:
        return int(self.args[1])

    @property
    def argument(self) -> sp.Expr:
        return self.args[2]

    @property
    def is_gated(self) -> bool:
        return len(self.function.variables) == 2

    def with_order(self, order: int) -> "Applied":
        return Applied(self.function, sp.Integer(order), self.argument)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.with_order(self.order + 1) * self.argument.diff(symbol)


class Mean(_Node):
    """Mean(f, q) for u ~ N(0, q); or Mean(f, q1, q2, c) for u and v of these variances and this correlation."""

    @property
    def integrand(self) -> sp.Expr:
        return self.args[0]

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return (self.integrand.free_symbols - {u, v}) | sp.Tuple(*self.args[1:]).free_symbols

    def squares(self) -> tuple["Mean", ...]:
        """For E[f(u)·g(v)], E[f²] and E[g²]. The product of their roots bounds it, and is the scale of its error."""
        f, g = self.integrand.as_independent(v, as_Add=False)
        if len(self.args) == 2 or u in g.free_symbols or u not in f.free_symbols or g.has(Mean):
            return ()
        return Mean(f**2, self.args[1]), Mean(g.xreplace({v: u}) ** 2, self.args[2])


class Rate(_Node):
    """Rate(f, (a, 1), (b, rate), …) is ∂f/∂a + rate·∂f/∂b + …: the derivative in a, where a also moves b."""

    @property
    def variable(self) -> sp.Symbol:
        return self.args[1][0]


class At(_Node):
    """At(f, (a, value), …): f with the values put in after its derivatives are taken."""

    @property
    def values(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(map(tuple, self.args[1:]))

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set().union(*(self.values.get(symbol, symbol).free_symbols for symbol in self.args[0].free_symbols))


class WrittenAt(sp.Subs):
    """f|_{a = value} as it is written. SymPy's own would take χ0 at 2 and χ0 at 3 for equal, as χ0 is a mere symbol."""

    def __new__(cls, expr: sp.Expr, variables: Iterable[sp.Symbol], point: Iterable[sp.Expr]) -> "WrittenAt":
        return sp.Expr.__new__(cls, expr, sp.Tuple(*variables), sp.Tuple(*point))

    is_number = False
    __eq__, __hash__, _hashable_content = sp.Expr.__eq__, sp.Expr.__hash__, sp.Expr._hashable_content

    def _xreplace(self, rule: Mapping[sp.Basic, sp.Basic]) -> tuple[sp.Basic, bool]:
        if self in rule:
            return rule[self], True
        unbound = {old: new for old, new in rule.items() if old not in self.variables}
        changed = WrittenAt(self.expr.xreplace(unbound), self.variables, self.point.xreplace(rule))
        return changed, changed != self


def outermost(expr: sp.Basic, *kinds: type) -> Iterator[sp.Expr]:
    """The parts of these kinds that lie inside no other such part."""
    if isinstance(expr, kinds):
        yield expr
    else:
        for argument in expr.args:
            yield from outermost(argument, *kinds)


def substituted(expr: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """All the values at once."""
    pairs = [sp.Tuple(*pair) for pair in values.items() if pair[0] in expr.free_symbols]
    return expr.xreplace({**values, **{node: At(node, *pairs) for node in outermost(expr, Rate, At) if pairs}})


def in_sympy(expr: sp.Expr, activation: sp.Basic = PHI) -> sp.Expr:
    """In SymPy's own notation, for display: integrals against a `Density`, with `phi` for this activation."""
    if not expr.has(_Node):
        return expr
    if isinstance(expr, Applied):
        z, function = in_sympy(expr.argument, activation), phi if expr.function == activation else expr.function
        value = function(z) if function is phi or not expr.is_gated else function(*function.variables)
        if not expr.order:
            return value
        if z.is_Symbol:
            return sp.Derivative(value, (z, expr.order))
        return sp.Subs(sp.Derivative(function(x), (x, expr.order)), x, z)
    first, *others = (in_sympy(argument, activation) for argument in expr.args)
    if isinstance(expr, Mean):
        names = (u, v) if len(others) > 1 else (u,)
        return sp.Integral(first * Density(*names, *others), *((name, -sp.oo, sp.oo) for name in names))
    if isinstance(expr, Rate):
        return sp.Derivative(first, expr.variable)
    if isinstance(expr, At):
        return WrittenAt(first, *zip(*others, strict=True))
    return expr.func(first, *others)
