"""E[f(u)] and E[f(u)·g(v)] as expressions: the family by rule, the rest as an unevaluated expectation."""

import itertools
import math
from functools import cached_property, lru_cache

import sympy as sp

from symgeom.activation.distribution import Distribution
from symgeom.gaussian import terms as family
from symgeom.gaussian.fractions import Field, Fraction
from symgeom.gaussian.moments import Atom, Moments
from symgeom.gaussian.terms import Shape
from symgeom.gaussian.tidy import Writer, r
from symgeom.special import Density
from symgeom.symbols import c, u, v, x

_LINE = (-sp.oo, sp.oo)
# One term of each function: its shape, and the polynomial that multiplies it.
Choice = tuple[tuple[Shape, dict[int, sp.Expr]], ...]


def expectation(integrands: tuple[sp.Expr, ...], variances: tuple[sp.Expr, ...], whole: bool = False) -> sp.Expr:
    """The unevaluated mean of a product of functions of x, one for each variable; if `whole`, constants stay inside."""
    names = (u, v)[: len(integrands)]
    product = sp.Mul(*(f.xreplace({x: name}) for f, name in zip(integrands, names, strict=True)))
    density = Density(u, variances[0]) if len(names) == 1 else Density(u, v, *variances, c)
    constant, product = (sp.S.One, product) if whole else product.as_independent(*names, as_Add=False)
    return constant * sp.Integral(product * density, *((name, *_LINE) for name in names)) if constant != 0 else constant


class Integration:
    """The mean of f(u), or of f(u)·g(v)."""

    def __init__(self, functions: tuple[Distribution, ...], variances: tuple[sp.Symbol, ...]) -> None:
        self.functions, self.variances = functions, variances
        self._parts = [family.split(f, 2 // len(functions)) for f in functions]

    @cached_property
    def field(self) -> Field:
        constants = [sp.pi, *self.variances, *([r] * (len(self.functions) - 1))]
        for terms, _ in self._parts:
            for shape, polynomial in terms.items():
                gate_constants = [part for gate in shape.gates for part in (gate.slope, gate.offset, gate.noise)]
                constants += [*shape.exponent, *gate_constants, *polynomial.values()]
        return Field(constants)

    @cached_property
    def writer(self) -> Writer:
        return Writer(self.field, self.variances)

    @property
    def size(self) -> float:
        """Roughly, the number of terms in the closed form."""
        return math.prod(
            sum((1 + max(p)) ** (1.5 if s.gates else 1) for s, p in terms.items()) for terms, _ in self._parts
        )

    @cached_property
    def integrands(self) -> tuple[sp.Expr, ...]:
        """Each function as its terms, plus the rest."""
        return tuple(family.as_expr(terms) + rest.as_expr() for terms, rest in self._parts)

    @cached_property
    def choices(self) -> list[Choice]:
        """Every choice of one term from each function, except those that stay unevaluated."""
        choices = itertools.product(*(terms.items() for terms, _ in self._parts))
        return [choice for choice in choices if not _is_gated_wave(tuple(shape for shape, _ in choice))]

    def moments(self, shapes: tuple[Shape, ...]) -> Moments:
        axes = range(len(self.variances))
        return Moments(
            self.field, [[self.field(self.variances[i] if i == k else r) for k in axes] for i in axes], shapes
        )

    @cached_property
    def outside(self) -> sp.Expr:
        """The means for which there is no rule."""
        if len(self._parts) == 1:
            return _by_pieces(self._parts[0][1], self.variances[0])
        (f, f_rest), (g, g_rest) = self._parts
        pairs = [(f_rest.as_expr(), g_rest.as_expr())]
        for flip, terms, other, rest in ((1, f, g, g_rest), (-1, g, f, f_rest)):
            waves = {shape: p for shape, p in terms.items() if shape.oscillates}
            gated = {shape: p for shape, p in other.items() if shape.gates}
            curved = {shape: p for shape, p in terms.items() if shape != Shape()}
            if waves and gated:
                pairs.append((family.as_expr(waves), family.as_expr(gated))[::flip])
            if not rest.is_zero:
                pairs.append((family.as_expr(curved), rest.as_expr())[::flip])
        return sp.Add(*(expectation(pair, self.variances) for pair in pairs if 0 not in pair))

    @cached_property
    def regressions(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """The mean of one function's polynomial and the other's rest, and the same in one variable."""
        found = []
        for flip in (1, -1) if len(self._parts) == 2 else ():
            (terms, _), (_, rest) = self._parts[::flip]
            if Shape() in terms and not rest.is_zero:
                mean = expectation((family.as_expr({Shape(): terms[Shape()]}), rest.as_expr())[::flip], self.variances)
                found.append((mean, _against_polynomial(terms[Shape()], rest, self.variances[::flip])))
        return found

    @cached_property
    def leftover(self) -> sp.Expr:
        return sp.Add(self.outside, *(value for _, value in self.regressions))

    @cached_property
    def result(self) -> sp.Expr:
        atoms: list[tuple[Atom, Fraction]] = []
        for choice in self.choices:
            shapes, polynomials = zip(*choice, strict=True)
            atoms += self.moments(shapes).expectation(polynomials).items()
        closed = self.writer.total(atoms) if atoms else sp.S.Zero
        return closed + self.leftover if self.leftover != 0 else closed


@lru_cache(maxsize=256)
def integration(functions: tuple[Distribution, ...], variances: tuple[sp.Symbol, ...]) -> Integration:
    return Integration(functions, variances)


def _is_gated_wave(shapes: tuple[Shape, ...]) -> bool:
    return any(shape.oscillates for shape in shapes) and any(shape.gates for shape in shapes)


def _by_pieces(rest: Distribution, variance: sp.Symbol) -> sp.Expr:
    if len(set(rest.pieces)) == 1:
        return expectation(rest.pieces[:1], (variance,))
    parts = [(piece.xreplace({x: u}).as_independent(u, as_Add=False), lo, hi) for lo, hi, piece in rest.spans()]
    return sp.Add(*(k * sp.Integral(f * Density(u, variance), (u, lo, hi)) for (k, f), lo, hi in parts if k * f != 0))


def _against_polynomial(
    polynomial: dict[int, sp.Expr], rest: Distribution, variances: tuple[sp.Symbol, ...]
) -> sp.Expr:
    """E[p(u)·g(v)] needs one variable only: given v, u is Gaussian, and the mean of p(u) is a polynomial in v."""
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
