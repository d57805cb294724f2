"""How a one-point law behaves as its variance tends to 0 or to ∞, from the activation's own expansion there."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import sympy as sp

from symgeom import symbols
from symgeom.activation import taylor
from symgeom.activation.distribution import Distribution
from symgeom.activation.taylor import NoSeries, t
from symgeom.gaussian.expectation import Expectation, means_in
from symgeom.special import elementary
from symgeom.symbols import x

SMALL, LARGE = -1, 1
# At ∞ whatever is integrable in the tails adds to one term, of order 1/√q. At 0 the choice is free.
_ORDERS = {SMALL: 6, LARGE: 1}
# A wave is averaged under a Gaussian window, at two spacings so that a slow beat or a resonance shows.
_WINDOW = np.linspace(-8.5, 8.5, 2001)
_WINDOW_WIDTHS = (83.7, 1331.3)
_WINDOWS_AGREE = 1e-10


@dataclass(frozen=True)
class Asymptote:
    """Σ terms[p]·t^p + O(t^order), where t is √q at the small end and 1/√q at the large one."""

    terms: dict[float, float]
    order: float

    def __add__(self, other: "Asymptote") -> "Asymptote":
        return _collected([*self.terms.items(), *other.terms.items()], min(self.order, other.order))

    def __mul__(self, other: "Asymptote") -> "Asymptote":
        order = min(a.order + min(b.terms, default=b.order) for a, b in ((self, other), (other, self)))
        return _collected([(p + r, a * b) for p, a in self.terms.items() for r, b in other.terms.items()], order)


def _collected(terms: Iterable[tuple[float, float]], order: float) -> Asymptote:
    sizes: dict[float, float] = defaultdict(float)
    for power, size in terms:
        sizes[power] += size
    return Asymptote({power: size for power, size in sizes.items() if power < order and size}, order)


def asymptote(form: sp.Expr, end: int) -> Asymptote | None:
    """Of an expression in means, at weight_var = 1. None if the activation has no expansion in powers there."""

    def of(part: sp.Expr) -> Asymptote:
        base, power = part.as_base_exp()
        if isinstance(part, Expectation):
            return _collected(_of_mean(part.functions[0], end), _ORDERS[end])
        if part.is_number or base == symbols.weight_var:
            return _collected([(0, float(part) if part.is_number else 1)], math.inf)
        if base == symbols.q:
            return Asymptote({-2 * end * float(power): 1}, math.inf)
        if part.is_Add or part.is_Mul:
            return reduce(operator.add if part.is_Add else operator.mul, map(of, part.args))
        if part.is_Pow and power.is_Integer and power > 0:
            return reduce(operator.mul, [of(base)] * power)
        raise NoSeries

    try:
        found = of(form)
    except NoSeries:
        return None
    return Asymptote(found.terms, min(found.order, _ORDERS[SMALL]))


def _of_mean(f: Distribution, end: int) -> Iterator[tuple[float, float]]:
    """Each power of |u| in the integrand gives the same power of √q."""
    for side in (1,) if f.parity > 0 else (-1, 1):
        inner = sum(bool(place < 0) or (place == 0 and side > 0) for place in f.breaks)
        piece = f.pieces[inner] if end == SMALL else f.pieces[0 if side < 0 else -1]
        for power, size in _powers(piece, side, end).items():
            p = -end * float(power)
            half_moment = 2 ** (p / 2 - 1) * (math.gamma((p + 1) / 2) / math.gamma(0.5))
            yield float(power), size * half_moment * (1 + (f.parity > 0))


def _powers(piece: sp.Expr, side: int, end: int) -> dict[sp.Rational, float]:
    """On one side of 0. Far out a wave is no power, but a wide Gaussian sees only its average."""
    waves = {wave: sp.Dummy() for wave in piece.atoms(sp.sin, sp.cos) if end == LARGE and _is_linear(wave.args[0])}
    nodes = piece.atoms(sp.Function, sp.Pow) if waves else ()
    slots = {node: sp.Dummy(real=True) for node in nodes if node.has(x) and not node.xreplace(waves).has(x)}
    found = taylor.powers(piece.xreplace(slots).xreplace({x: side * t**-end}), _ORDERS[end], exact=False)
    return {power: _average(size, slots) for power, size in found.items()}


def _is_linear(argument: sp.Expr) -> bool:
    return bool(argument.has(x) and argument.diff(x).is_number)


def _average(size: sp.Expr, slots: dict[sp.Expr, sp.Dummy]) -> float:
    if size.is_number:
        return float(size)
    function = sp.lambdify(x, elementary(size.xreplace({slot: wave for wave, slot in slots.items()})), "scipy")
    slowest = min(
        abs(float(wave.args[0].diff(x))) for wave in sp.Tuple(*slots).atoms(sp.sin, sp.cos) if _is_linear(wave.args[0])
    )
    with np.errstate(all="ignore"):
        # SymPy writes sech through a complex cosine.
        values = np.real_if_close([function(_WINDOW * width / slowest) for width in _WINDOW_WIDTHS])
    first, second = np.average(values, axis=1, weights=np.exp(-(_WINDOW**2) / 2))
    noise = _WINDOWS_AGREE * np.abs(values).max()
    if not abs(first - second) <= noise:
        raise NoSeries
    return float(first) if abs(first) > noise else 0.0


def scales(form: sp.Expr) -> tuple[float, float]:
    """Bounds on log10 |x| for the places where the integrands change their behaviour: no asymptote holds between."""
    found = [0.0]
    for f in (mean.functions[0] for mean in means_in(form)):
        found += [_log10(place) for place in f.breaks if place != 0]
        pieces = sp.Tuple(*f.pieces)
        roots = {node for node in pieces.atoms(sp.Pow) if not (node.exp.is_Integer and node.exp > 0)}
        for argument in {node.args[0] for node in pieces.atoms(sp.Function) | roots if node.args[0].has(x)}:
            factor, rest = argument.as_independent(x, as_Add=False)
            # However the constants of an argument combine, they move a feature by no more than their product.
            spread = sum(abs(_log10(number)) for number in argument.atoms(sp.Number) if number != 0)
            found += [-_log10(factor)] if rest == x else [-spread, spread]
    return min(found), max(found)


def _log10(number: sp.Expr) -> float:
    return math.log10(abs(float(number)))
