"""Name the parts of a long formula that repeat, or that would not fit on a line."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom.activation.reading.spelling import GREEK
from symgeom.display.style import Surd, as_decimal, as_expectation, as_fraction, branches
from symgeom.special import Choice, LongDecimal, Root, with_piecewise
from symgeom.symbols import ARGUMENTS, u, v, x

# In the units of `width`, for a page of the article class with 25 mm margins.
LINE = 104
_SHORT = 80
_ONE_LETTER = {*ARGUMENTS, *GREEK, "chi0", "chi1", "chi2", "kernel", "derivative_kernel"}


@lru_cache(maxsize=20_000)
def width(expr: sp.Basic) -> float:
    """An estimate, on the generous side, of the typeset width."""
    if expr.is_Rational:
        return len(as_decimal(expr) or max(str(expr.p), str(expr.q), key=len)) + 0.5
    if expr.is_Symbol:
        return (
            2.2 if len(expr.name) < 4 or expr.name in _ONE_LETTER else len(expr.name) * (0.5 if expr.is_Dummy else 1.6)
        )
    if isinstance(expr, sp.Heaviside):
        return width(expr.args[0]) + 5
    if isinstance(expr, LongDecimal | Root):
        return 40
    if expr.is_Add:
        return sum(map(width, expr.args)) + 2.5 * (len(expr.args) - 1)
    if expr.is_Mul:
        negative, *sides = as_fraction(expr)
        return (
            1.5 * negative
            + 0.5
            + max(sum(width(f) + (2.5 if f.is_Add and len(side) > 1 else 0.3) for f in side) for side in sides)
        )
    if expr.is_Pow:
        return width(expr.base) + (0 if expr.base.is_Atom else 2.5) + (2 if expr.exp.is_Number else width(expr.exp))
    if isinstance(expr, sp.Integral):
        mean = as_expectation(expr)
        return (
            (width(mean[0]) if mean else width(expr.function))
            + 10
            + sum(width(e) + 3 for e in expr.limits[0][1:] if e.is_finite)
        )
    if isinstance(expr, sp.Derivative):
        return width(expr.expr) + 1 if expr.expr.is_Function else 4.0 * expr.derivative_count
    if isinstance(expr, sp.Piecewise):
        return max(width(value) for value, _ in expr.args) + max(width(when) for _, when in expr.args) + 9
    name = (
        2
        if isinstance(expr, Surd)
        else 1
        if type(expr).__name__ in ("Phi", "Heaviside", "DiracDelta")
        else len(type(expr).__name__)
    )
    return (min(name, 8) + 3 if expr.args else 1.3) + sum(width(argument) + 1 for argument in expr.args)


def replaced(expr: sp.Basic, names: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    """`xreplace`, but SymPy does not get to rework the formula."""
    if expr in names:
        return names[expr]
    arguments = (
        [replaced(argument, names) for argument in expr.args] if not isinstance(expr, LongDecimal | Root) else []
    )
    if all(new is old for new, old in zip(arguments, expr.args, strict=False)):
        return expr
    keeps_form = (expr.is_Mul and len(arguments) == 2 and arguments[1].is_Add) or isinstance(
        expr, sp.Piecewise | sp.Max | sp.Min
    )
    return expr.func(*arguments, evaluate=False) if keeps_form or expr.is_Relational else expr.func(*arguments)


class Namer:
    """Hands out names that no parameter has, and keeps their definitions."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._counters: dict[str, Iterator[int]] = {}
        self.definitions: list[tuple[sp.Expr, sp.Expr]] = []

    def shortened(self, exprs: list[sp.Expr], room: float = LINE) -> list[sp.Expr]:
        """The expressions, and in `definitions` the parts that they now name, with no term wider than `room`."""
        count, names = len(exprs), []
        work = list(exprs)

        def name(part: sp.Expr, letter: str) -> None:
            symbol = self._symbol(letter, part)
            work[:] = [replaced(expr, {part: symbol}) for expr in work]
            work.append(part)
            names.append(symbol)

        for number in sorted(sp.Tuple(*work).atoms(LongDecimal, Root), key=float):
            name(number, "kappa")
        while (
            choice := next((p for p in sp.preorder_traversal(sp.Tuple(*work)) if p.func == Choice), None)
        ) is not None:
            general = choice.xreplace({u: x, v: x})
            symbol = self._symbol("g", general)
            work[:] = [
                replaced(e, {general.xreplace({x: z}): symbol.xreplace({x: z}) for z in (x, u, v)}) for e in work
            ]
            work.append(with_piecewise(general))
            names.append(symbol)
        if max(map(width, exprs)) > _SHORT:
            for letter, find in (("Delta", _repeated_sums), ("h", _arguments)):
                for part in find(work[:count]):
                    name(part, letter)
        for index in itertools.count():
            if index == len(work):
                break
            while (part := _too_wide(work[index], room)) is not None:
                name(part, "S")
        self.definitions += zip(names, work[count:], strict=True)
        return work[:count]

    def _symbol(self, letter: str, part: sp.Expr) -> sp.Expr:
        counter = self._counters.setdefault(letter, itertools.count(1))
        index = next(n for n in counter if not {f"{letter}_{n}", f"{letter}{n}"} & self._taken)
        variables = sorted((s for s in part.free_symbols if s in (u, v, x)), key=str)
        return sp.Function(f"{letter}_{index}")(*variables) if variables else sp.Dummy(f"{letter}_{index}")


def _parts(expr: sp.Basic) -> Iterator[sp.Basic]:
    """Every subexpression outside the integrals, with repeats."""
    yield expr
    if not isinstance(expr, sp.Integral | LongDecimal | Root):
        for argument in expr.args:
            yield from _parts(argument)


def _repeated_sums(exprs: list[sp.Expr]) -> list[sp.Expr]:
    counts = Counter(p for expr in exprs for p in _parts(expr) if p.is_Add and not p.has(sp.Function))
    return sorted(
        (p for p, n in counts.items() if n > 1 and width(p) > 20), key=lambda p: (width(p), sp.default_sort_key(p))
    )


def _arguments(exprs: list[sp.Expr]) -> list[sp.Expr]:
    """Arguments of functions that are long or repeat, up to their sign."""
    calls = [p for expr in exprs for p in _parts(expr) if p.is_Function and not isinstance(p, sp.Piecewise)]
    counts = Counter(a for call in calls for a in call.args if not a.has(sp.Function))
    chosen = [a for a, n in counts.items() if width(a) > (11 if n > 1 else 22)]
    return sorted(chosen, key=lambda p: (width(p), sp.default_sort_key(p)))


def _too_wide(expr: sp.Expr, room: float) -> sp.Expr | None:
    """A part to name, if some term is too wide. A sum can be broken over lines once it stands alone."""
    for term in (term for value, _ in branches(expr) for term in sp.Add.make_args(value)):
        if width(term) > room and not isinstance(term, LongDecimal | Root):
            return _widest_part(term, room)
    return None


def _widest_part(term: sp.Expr, room: float) -> sp.Expr | None:
    mean = as_expectation(term) if isinstance(term, sp.Integral) else None
    if mean:
        inside = sp.Mul.make_args(mean[0])
    elif isinstance(term, sp.Piecewise):
        inside = tuple(value for value, _ in term.args)
    else:
        inside = (term.function,) if isinstance(term, sp.Integral) else term.args
    part = max(
        (
            p
            for p in inside
            if isinstance(p, sp.Expr) and not isinstance(p, AppliedUndef | sp.Derivative) and p.args and width(p) > 9
        ),
        key=width,
        default=None,
    )
    if part is None or part.is_Add or width(part) < room * 0.6:
        return part
    return _widest_part(part, room) or part
