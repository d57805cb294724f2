"""Where something happens: the scales of the functions under a mean, and the places where a claim switches."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np
import sympy as sp
from scipy.optimize import brentq, minimize_scalar

from symgeom.checks.reference.functions import splits_of
from symgeom.checks.reference.values import Evaluation, Point
from symgeom.errors import SymgeomError
from symgeom.gaussian.language import Mean, outermost
from symgeom.symbols import u, v, x, x1, x2

# A longer sum is the body of a closed form, whose zeros mean nothing.
_SHORT_SUM = 12
# A zero is given to so many digits, so that one at a short decimal is hit exactly.
_ZERO_DIGITS = 13
# Of a wave, only the first few troughs are looked into.
_MOST_DIPS = 4


def scales(expr: sp.Expr, at: Point) -> set[Fraction]:
    """The variances at which a Gaussian reaches a kink, or at which the argument of a function is of size 1."""
    lengths: list[float] = []
    for f in _functions_in(expr):
        f = f.xreplace({s: sp.Rational(at.get(s.name, 1)) for s in f.free_symbols - {x}})
        with suppress(SymgeomError):
            lengths += map(float, splits_of(f))
        for inner in _inner_parts(f):
            if inner.has(x) and inner.is_polynomial(x):
                coefficients = [float(k) for k in sp.Poly(inner, x).all_coeffs()]
                lengths += [*np.roots(coefficients).real, abs(coefficients[0]) ** (-1 / max(len(coefficients) - 1, 1))]
    return {Fraction(f"{length**2:.2g}") for length in lengths if 1e-30 < abs(length) < 1e30}


def oscillates(expr: sp.Expr) -> bool:
    return any(f.has(sp.sin, sp.cos) for f in _functions_in(expr))


def _functions_in(expr: sp.Expr) -> set[sp.Expr]:
    """The activations, and the factors under a mean that hold none, each along its axes and written in x."""
    found = {f.expr for f in expr.atoms(sp.Lambda)}
    for mean in expr.atoms(Mean):
        found |= {f for f in sp.Mul.make_args(mean.integrand) if not f.has(sp.Lambda, Mean)}
    lines = [{u: x, v: sp.S.One, x1: x, x2: sp.S.One}, {u: sp.S.One, v: x, x1: sp.S.One, x2: x}]
    return {f.xreplace(line) for f in found for line in (lines if x not in f.free_symbols else [{}])}


def _inner_parts(expr: sp.Basic) -> Iterator[sp.Expr]:
    """The arguments of functions, roots and denominators."""
    for node in expr.atoms(sp.Function, sp.Pow):
        if isinstance(node, sp.Pow):
            yield from [node.exp] if node.exp.is_Integer and node.exp > 0 else node.args
        elif not isinstance(node, sp.Piecewise):
            yield from node.args


def switches(expr: sp.Basic) -> list[sp.Expr]:
    """Expressions at whose zeros this one may switch, or have a narrow bump."""
    expr = expr.xreplace({mean: sp.Dummy() for mean in outermost(expr, Mean, sp.Integral)})
    found = {node.args[0] for node in expr.atoms(sp.Abs, sp.sign, sp.Heaviside)}
    found |= {a - b for node in expr.atoms(sp.Max, sp.Min) for a, b in itertools.combinations(node.args, 2)}
    found |= {relation.lhs - relation.rhs for relation in expr.atoms(sp.core.relational.Relational)}
    for inner in _inner_parts(expr):
        found |= {s for s in inner.atoms(sp.Add) if s.is_polynomial() and sp.count_ops(s) <= _SHORT_SUM}
        found |= {p.base for p in inner.atoms(sp.Pow) if p.exp.is_even and sp.count_ops(p.base) <= _SHORT_SUM}
    return sorted((g for g in found if not g.has(sp.Dummy)), key=sp.default_sort_key)


def crossings(g: sp.Expr, name: str, at: Point, grid: Sequence[Fraction]) -> list[Fraction]:
    """The values of one variable at which g is 0 or comes near 0, with the others as in `at`."""
    symbols = {symbol.name: symbol for symbol in g.free_symbols}
    if name not in symbols:
        return []
    zeros: list[float] = []
    if g.is_rational_function(symbols[name]):
        line = g.xreplace({s: sp.Rational(at[n]) for n, s in symbols.items() if n != name})
        with suppress(TypeError, sp.PolynomialError, np.linalg.LinAlgError):  # It has no real value on this line.
            coefficients = sp.Poly(sp.numer(sp.together(line)), symbols[name]).all_coeffs()
            if len(coefficients) == 2 and (zero := -coefficients[1] / coefficients[0]).is_Rational:
                return [Fraction(zero.p, zero.q)]
            zeros += [*np.roots([float(k) for k in coefficients]).real]
    else:

        def along(value: float) -> float:
            with suppress(SymgeomError, ZeroDivisionError):
                found = Evaluation({**at, name: Fraction(value)}, _ZERO_DIGITS)(g).value.real
                return float(found / (1 + abs(found)))
            return math.nan

        samples = [(float(value), along(float(value))) for value in grid]
        for (lo, first), (hi, last) in itertools.pairwise(samples):
            with suppress(ValueError):
                zeros += [brentq(along, lo, hi, xtol=1e-300, disp=False)] if first * last < 0 else []
        zeros += [value for value, height in samples if height == 0][:_MOST_DIPS]
        dips = [
            (before[0], after[0])
            for before, here, after in zip(samples, samples[1:], samples[2:], strict=False)
            if min(before[1] / (here[1] or math.nan), after[1] / (here[1] or math.nan)) > 1
        ]
        for lo, hi in sorted(dips, key=lambda dip: abs(math.log(abs(dip[0]) or 1)))[:_MOST_DIPS]:
            side = math.copysign(1, along(lo))  # It may touch 0 between two samples.
            lowest = minimize_scalar(
                lambda z, side=side: side * along(z), bounds=(lo, hi), options={"xatol": (hi - lo) * 1e-9}
            )
            zeros.append(lowest.x)
    return [Fraction(f"{zero:.{_ZERO_DIGITS}g}") for zero in zeros if math.isfinite(zero)]
