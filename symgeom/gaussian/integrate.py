"""E[f(u)] and E[f(u)·g(v)] as expressions: the family by rule, the rest as an unevaluated expectation."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property, lru_cache

import sympy as sp

from symgeom.activation.distribution import Distribution
from symgeom.gaussian import terms as family
from symgeom.gaussian.fractions import Field
from symgeom.gaussian.moments import Moments
from symgeom.gaussian.steps import Step
from symgeom.gaussian.terms import Shape, Terms
from symgeom.gaussian.tidy import Writer, r
from symgeom.special import Density
from symgeom.symbols import c, u, v, x

_LINE = (-sp.oo, sp.oo)


def expectation(integrands: tuple[sp.Expr, ...], variances: tuple[sp.Expr, ...]) -> sp.Expr:
    """The unevaluated mean of a product of functions of x, one for each Gaussian variable."""
    names = (u, v)[: len(integrands)]
    product = sp.Mul(*(f.xreplace({x: name}) for f, name in zip(integrands, names, strict=True)))
    density = Density(u, variances[0]) if len(names) == 1 else Density(u, v, *variances, c)
    constant, product = product.as_independent(*names, as_Add=False)
    return constant * sp.Integral(product * density, *((name, *_LINE) for name in names)) if constant != 0 else constant


class Integration:
    """The mean of f(u), or of f(u)·g(v), with the steps that lead to it."""

    def __init__(self, functions: tuple[Distribution, ...], variances: tuple[sp.Symbol, ...]) -> None:
        self.functions, self.variances = functions, variances
        self._parts = [family.split(f, 2 // len(functions)) for f in functions]
        constants = [sp.pi, *variances, *([r] * (len(functions) - 1))]
        for terms, _ in self._parts:
            for shape, polynomial in terms.items():
                gate_constants = [part for gate in shape.gates for part in (gate.slope, gate.offset, gate.noise)]
                constants += [*shape.exponent, *gate_constants, *polynomial.values()]
        self._field = Field(constants)
        self._writer = Writer(self._field, variances)

    @property
    def size(self) -> float:
        """Roughly, the number of terms in the closed form."""
        return math.prod(
            sum((1 + max(p)) ** (1.5 if s.gates else 1) for s, p in terms.items()) for terms, _ in self._parts
        )

    @cached_property
    def _products(self) -> list[tuple[list[tuple[Shape, dict[int, sp.Expr]]], Moments]]:
        """Every choice of one term from each function, except those that stay unevaluated."""
        axes = range(len(self.variances))
        covariance = [[self._field(self.variances[i] if i == k else r) for k in axes] for i in axes]
        choices = map(list, itertools.product(*(terms.items() for terms, _ in self._parts)))
        return [
            (choice, Moments(self._field, covariance, shapes))
            for choice in choices
            if not _is_gated_wave(shapes := tuple(shape for shape, _ in choice))
        ]

    def _written(self, products: list[tuple[list[tuple[Shape, dict[int, sp.Expr]]], Moments]]) -> sp.Expr:
        means = [moments.expectation([polynomial for _, polynomial in choice]) for choice, moments in products]
        return self._writer.total([atom for mean in means for atom in mean.items()])

    @cached_property
    def leftover(self) -> sp.Expr:
        if len(self._parts) == 1:
            return _by_pieces(self._parts[0][1], self.variances[0])
        (f, f_rest), (g, g_rest) = self._parts
        pairs = [(f_rest.as_expr(), g_rest.as_expr())]
        total = []
        for flip, terms, other, rest in ((1, f, g, g_rest), (-1, g, f, f_rest)):
            waves = {shape: p for shape, p in terms.items() if shape.oscillates}
            gated = {shape: p for shape, p in other.items() if shape.gates}
            curved = {shape: p for shape, p in terms.items() if shape != Shape()}
            pairs.append((family.as_expr(waves), family.as_expr(gated))[::flip])
            pairs.append((family.as_expr(curved), rest.as_expr())[::flip])
            total.append(_against_polynomial(terms.get(Shape(), {}), rest, self.variances[::flip]))
        return sp.Add(*total, *(expectation(pair, self.variances) for pair in pairs if 0 not in pair))

    @cached_property
    def result(self) -> sp.Expr:
        closed = self._written(self._products)
        return closed + self.leftover if self.leftover != 0 else closed

    def steps(self) -> Iterator[Step]:
        sums = [family.as_expr(terms) + rest.as_expr() for terms, rest in self._parts]
        whole = expectation(tuple(sums), self.variances)
        given = expectation(tuple(f.as_expr() for f in self.functions), self.variances)
        if self._products and given != whole:
            yield Step(
                "Terms",
                "Each term is a polynomial times an exponential times gates (a step, a delta or the normal CDF).",
                ((given, whole),),
            )
        groups: dict[sp.Expr, list[tuple[list[tuple[Shape, dict[int, sp.Expr]]], Moments]]] = {}
        for choice, moments in self._products:
            groups.setdefault(self._with_conjugates(choice), []).append((choice, moments))
        for mean, products in groups.items():
            yield self._term_step(mean, products)
        if self.leftover != 0:
            yield Step("Outside the family", "No rule integrates what remains, so it stays an expectation.")

    def _with_conjugates(self, choice: list[tuple[Shape, dict[int, sp.Expr]]]) -> sp.Expr:
        """The real integrand that this choice of terms is part of."""
        groups: list[Terms] = [
            {other: p for other, p in terms.items() if other == shape or _conjugates(shape, other)}
            for (shape, _), (terms, _) in zip(choice, self._parts, strict=True)
        ]
        return expectation(tuple(map(family.as_expr, groups)), self.variances)

    def _term_step(self, mean: sp.Expr, products: list[tuple[list[tuple[Shape, dict[int, sp.Expr]]], Moments]]) -> Step:
        choice, moments = products[0]
        write = self._writer.rational
        rules: list[tuple[str, str]] = []
        equations = []
        if any(shape.exponent[1:] != (0, 0) for shape, _ in choice):
            rules.append(("complete the square", "The exponential tilts the Gaussian to mean m and covariance S."))
            names = "uv"[: len(choice)]
            equations += [(sp.Symbol(f"m_{name}"), write(m)) for name, m in zip(names, moments.mean, strict=True)]
            for i, k in itertools.combinations_with_replacement(range(len(choice)), 2):
                equations.append((sp.Symbol(f"S_{names[i]}{names[k]}"), write(moments.covariance[i][k])))
        if any(gate.noise != 0 for shape, _ in choice for gate in shape.gates):
            rules.append(
                ("soft gate", "The normal CDF at z is the chance that z exceeds one more standard normal variable.")
            )
        if any(max(polynomial) > 0 for _, polynomial in choice):
            rules.append(
                ("Stein's lemma", "Each power comes off by E[uF] = E[u] E[F] + Var(u) E[dF/du] + Cov(u, v) E[dF/dv].")
            )
        if moments.is_gated:
            rules.append(
                (
                    "orthant",
                    "Gate j is open when a Gaussian level, of mean l(j) and covariance V, is positive. P is the chance "
                    "that all are open, and the derivative of a gate leaves a derivative of P in l(j).",
                )
            )
            means, covariance = moments.levels
            equations += [(sp.Symbol(f"l_{j}"), write(mean)) for j, mean in enumerate(means, start=1)]
            for i, k in itertools.combinations_with_replacement(range(len(means)), 2):
                equations.append((sp.Symbol(f"V_{i + 1}{k + 1}"), write(covariance[i][k])))
            equations.append((sp.Symbol("P"), self._writer.probability(moments.atom((0,) * len(means)))))
        title = ", ".join(rule for rule, _ in rules) or "constant"
        text = " ".join(sentence for _, sentence in rules) or "The density integrates to 1."
        return Step(title[0].upper() + title[1:], text, (*equations, (mean, self._written(products))))


@lru_cache(maxsize=256)
def integration(functions: tuple[Distribution, ...], variances: tuple[sp.Symbol, ...]) -> Integration:
    return Integration(functions, variances)


def _is_gated_wave(shapes: tuple[Shape, ...]) -> bool:
    return any(shape.oscillates for shape in shapes) and any(shape.gates for shape in shapes)


def _conjugates(a: Shape, b: Shape) -> bool:
    return a.oscillates and tuple(part.subs(sp.I, -sp.I) for part in a.exponent) == b.exponent


def _by_pieces(rest: Distribution, variance: sp.Symbol) -> sp.Expr:
    if len(set(rest.pieces)) == 1:
        return expectation(rest.pieces[:1], (variance,))
    parts = [(piece.xreplace({x: u}).as_independent(u, as_Add=False), lo, hi) for lo, hi, piece in rest.spans()]
    return sp.Add(*(k * sp.Integral(f * Density(u, variance), (u, lo, hi)) for (k, f), lo, hi in parts if k * f != 0))


def _against_polynomial(
    polynomial: dict[int, sp.Expr], rest: Distribution, variances: tuple[sp.Symbol, ...]
) -> sp.Expr:
    """E[p(u)·g(v)] needs one variable only: given v, u is Gaussian, and the mean of p(u) is a polynomial in v."""
    if rest.is_zero:
        return sp.S.Zero
    own, other = variances
    gain, spread = c * sp.sqrt(own) / sp.sqrt(other), own * (1 - c**2)
    return sp.Add(
        *(
            value
            * sp.binomial(n, k)
            * sp.factorial2(k - 1)
            * spread ** (k // 2)
            * gain ** (n - k)
            * _by_pieces(rest.regular(lambda piece, power=n - k: x**power * piece), other)  # type: ignore[misc]
            for n, value in polynomial.items()
            for k in range(0, n + 1, 2)
        )
    )
