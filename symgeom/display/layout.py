"""How wide an expression is, where its lines may break, and which half of a symmetric sum need not be printed."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Container
from functools import lru_cache

import sympy as sp
from sympy.printing.printer import Printer

from symgeom.display import style
from symgeom.display.notation import AMARI, Notation, is_parameter, tex_name
from symgeom.display.style import IMAGE, Bracket, Call, Surd, as_expectation, as_fraction
from symgeom.gaussian.steps import mirrored
from symgeom.gaussian.tidy import product
from symgeom.special import KeptNumber, Root
from symgeom.symbols import q1, q2

# Widths are in points, at 10 point type. A line of 165 mm, less an equation's number and a margin for the estimate.
LINE = 425
# The sign between two terms, and a pair of brackets.
GAP = 12
_LETTER, _DIGIT, _SPACE, _ROOT = 6.5, 5, 2, 10
# Of an index or an exponent, against the same on the line.
_SMALL = 0.8
_ONE_LETTER_FUNCTIONS = ("Phi", "Phi2", "PhiPrime", "Heaviside", "DiracDelta", "phi")
# A narrower half is quicker to read than "(1 ↔ 2)".
_WORTH_HALVING = 80


@lru_cache(maxsize=20_000)
def width(expr: sp.Basic) -> float:
    """An estimate of the typeset width, in the paper's notation, which is the wider one."""
    if expr.is_Rational:
        return _DIGIT * len(max(str(expr.p), str(expr.q), key=len)) + _SPACE * (expr.q > 1)
    if expr.is_Symbol:
        return 6 * _LETTER if expr == IMAGE else _symbol_width(expr)
    if style.is_opaque(expr):
        return _DIGIT * (len(style.in_digits(expr)) + 3 * isinstance(expr, Root))
    if expr.is_Add:
        minuses = sum(map(style.is_negative, expr.args))  # One that stands in a gap takes no more room.
        gaps = len(expr.args) - 1
        return math.fsum(map(width, expr.args)) + GAP * gaps - _LETTER * min(minuses, gaps)
    if expr.is_Mul or (expr.is_Pow and (expr.exp.is_negative or expr.exp == sp.S.Half)):
        negative, above, below, beside = style.as_stacked(*as_fraction(expr))
        return _LETTER * negative + max(_across(above), _across(below)) + _across(beside, 0) + 2 * _SPACE * bool(below)
    if expr.is_Pow:
        power = _DIGIT * len(str(expr.exp)) if expr.exp.is_Number else width(expr.exp)
        return width(expr.base) + GAP * (expr.base.is_Add or expr.base.is_Mul) + _SMALL * power
    if isinstance(expr, sp.Integral):
        limits = sum(width(end) + 2 * GAP for end in expr.limits[0][1:] if not end.is_infinite)
        if (mean := as_expectation(expr)) is None:
            return width(expr.function) + limits + 4 * GAP
        return _LETTER + GAP + width(mean[0]) + limits + _SMALL * sum(map(width, style.indices(mean[1])))
    if isinstance(expr, sp.Derivative):
        order = int(expr.derivative_count)
        return width(expr.expr) + (3 * order if style.primes(expr) else GAP * (order + 1))
    if isinstance(expr, sp.Piecewise):
        return max(width(value) for value, _ in expr.args) + max(width(when) for _, when in expr.args) + 4 * GAP
    return _call_width(expr) if expr.args else _LETTER


def _symbol_width(symbol: sp.Symbol) -> float:
    marked = is_parameter(symbol) and AMARI.is_taken(symbol.name)
    tex = AMARI.tex.get(symbol.name) or tex_name(symbol.name, "p" * marked)
    stem, _, index = re.sub(r"\\mathit|\\dot |[{}]", "", tex).replace("\\_", "x").partition("_")
    stem, index = (re.sub(r"\\[A-Za-z]+", "x", part) for part in (stem, index.partition("^")[0]))
    return _LETTER * len(stem.replace("^", "")) + _SMALL * _DIGIT * len(index)


def _call_width(call: sp.Basic) -> float:
    if isinstance(call, Surd):
        return _ROOT + _across(list(call.args))
    if isinstance(call, sp.exp) and (superscript := style.as_superscript(call)):
        above, below = superscript
        return _LETTER + _SMALL * (width(above) + (2 * _DIGIT + GAP * above.is_Add) * (below != 1))
    name, arguments = type(call).__name__, call.args[:1] if isinstance(call, sp.Heaviside) else call.args
    head = (
        0
        if isinstance(call, Call | Bracket) or not call.is_Function
        else 1.5
        if name in _ONE_LETTER_FUNCTIONS
        else len(name)
    )
    head += 2 * (call.func in (sp.asin, sp.acos, sp.atan))
    return (
        _DIGIT * head + GAP + sum(map(width, arguments)) + (_DIGIT if call.is_Function else GAP) * (len(arguments) - 1)
    )


def _across(factors: list[sp.Expr], most_bare: int = 1) -> float:
    brackets = GAP * sum(factor.is_Add for factor in factors) * (len(factors) > most_bare)
    return sum(map(width, factors)) + brackets + _SPACE * max(len(factors) - most_bare, 0)


def opened(term: sp.Expr, room: float) -> tuple[sp.Expr, sp.Expr] | None:
    """A term that is too wide as a short factor and a sum, if it is that: a line may break inside the brackets."""
    sums = [factor for factor in sp.Mul.make_args(term) if factor.is_Add or isinstance(factor, Bracket)]
    if width(term) <= room or not sums:
        return None
    total = max(sums, key=width)
    factor = product(*(other for other in sp.Mul.make_args(term) if other is not total))
    return (factor, total if total.is_Add else total.args[0]) if width(factor) < room / 2 else None


class Breaking(Printer, ABC):
    """What the printers of text and LaTeX share: a notation, and sums that can be broken into lines."""

    MINUS: str
    # Brackets that may close on another line: ordinary ones, and those of a `Bracket`.
    PARENTHESES: tuple[str, str]
    BRACES: tuple[str, str]

    def __init__(self, notation: Notation = AMARI) -> None:
        super().__init__()
        self.notation = notation

    def _print_Add(self, total: sp.Expr, order: str | None = None) -> str:
        return self._sum(style.ordered_terms(total))

    def _print_KeptNumber(self, number: KeptNumber) -> str:
        return style.in_digits(number)

    def _sum(self, terms: list[sp.Expr]) -> str:
        return " ".join(self.signed([self._print(term) for term in terms]))

    @abstractmethod
    def times(self, factor: sp.Expr) -> str:
        """A factor that stands before a bracket."""

    def signed(self, terms: list[str]) -> list[str]:
        first, *rest = terms
        return [first, *(f"{self.MINUS} {t[1:].lstrip()}" if t.startswith(self.MINUS) else f"+ {t}" for t in rest)]

    def pieces(self, total: sp.Expr, room: float) -> list[tuple[str, float]]:
        """The parts between which a line may break, with their widths."""
        groups = [self._pieces_of_term(term, room) for term in style.ordered_terms(total)]
        heads = self.signed([group[0][0] for group in groups])
        pieces = [part for head, group in zip(heads, groups, strict=True) for part in ((head, group[0][1]), *group[1:])]
        if total.is_Add and IMAGE in total.args and pieces[-2][1] + pieces[-1][1] <= room:  # Not alone on a line.
            pieces[-2:] = [(f"{pieces[-2][0]} {pieces[-1][0]}", pieces[-2][1] + pieces[-1][1])]
        return pieces

    def _pieces_of_term(self, term: sp.Expr, room: float) -> list[tuple[str, float]]:
        if (parts := opened(term, room)) is None:
            return [(self._print(term), width(term) + GAP)]
        factor, total = parts
        opening, closing = self.BRACES if isinstance(term, Bracket) else self.PARENTHESES
        head = "" if factor == 1 else self.MINUS if factor == -1 else self.times(factor)
        pieces = [(head + opening, width(factor) + GAP), *self.pieces(total, room - GAP)]
        if pieces[0][1] + pieces[1][1] <= room:
            pieces[:2] = [(pieces[0][0] + pieces[1][0], pieces[0][1] + pieces[1][1])]
        pieces[-1] = (pieces[-1][0] + closing, pieces[-1][1] + GAP)
        return pieces


def halved(expr: sp.Expr, known: Container[object] = (), earlier: sp.Expr = sp.S.Zero) -> sp.Expr:
    """Where the terms of a sum are each other's images under 1 ↔ 2, one of each pair and then that sign.

    The one that is kept has the `known` means in it; or else comes from the half that is kept in the `earlier` side;
    or else has more of the first input.
    """
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((halved(value, known, earlier), when) for value, when in expr.args), evaluate=False)
    if expr.is_Mul and any(factor.is_Add for factor in expr.args):
        return product(*(halved(factor, known, earlier) for factor in expr.args))
    if not expr.is_Add:
        return expr
    terms = {mirrored(mirrored(term)): term for term in style.ordered_terms(expr)}
    place = {term: index for index, term in enumerate(terms)}
    pairs = [(term, image) for term in terms if place.get(image := mirrored(term), -1) > place[term]]
    kept = {_outline(term) for total in earlier.atoms(sp.Add) if IMAGE in total.args for term in total.args}

    def lateness(term: sp.Expr) -> tuple[bool, bool, int]:
        is_unknown = not all(mean in known for mean in term.atoms(sp.Integral))
        return is_unknown, bool(kept) and _outline(term) not in kept, _second_less_first(term)

    half = [min(terms[first], terms[second], key=lateness) for first, second in pairs]
    if sum(map(width, half)) < _WORTH_HALVING:
        return sp.Add(*(halved(term, known, earlier) for term in expr.args))
    paired = {key for pair in pairs for key in pair}
    rest = [halved(term, known, earlier) for key, term in terms.items() if key not in paired]
    return sp.Add(*rest, Bracket(sp.Add(*half, IMAGE))) if rest else sp.Add(*half, IMAGE)


@lru_cache(maxsize=20_000)
def _second_less_first(expr: sp.Basic) -> int:
    """How much more often q2 stands in it than q1."""
    return (expr == q2) - (expr == q1) + sum(map(_second_less_first, expr.args))


def _outline(term: sp.Expr) -> frozenset[tuple[type, frozenset[sp.Symbol]]]:
    """What rewriting a term leaves as it is: its functions with the symbols of their first arguments, or its own."""
    calls = {(call.func, frozenset(call.args[0].free_symbols)) for call in term.atoms(sp.Function)}
    return frozenset(calls or {(sp.Mul, frozenset(term.free_symbols & {q1, q2}))})
