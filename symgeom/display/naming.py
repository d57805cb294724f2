"""Name the parts of a long formula that repeat, or that would not fit on a line. A name keeps its meaning."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom.display.decimals import with_decimals
from symgeom.display.layout import GAP, LINE, opened, width
from symgeom.display.notation import AMARI, Notation, is_parameter, tex_name
from symgeom.display.style import Call, Letter, Verbatim, as_expectation, branches, is_opaque, rebuilt
from symgeom.gaussian.steps import Named
from symgeom.special import Choice, LongDecimal, Root, with_piecewise
from symgeom.symbols import u, v, x

# A formula of this width is read more easily whole than with names in it.
_SHORT = 1.5 * LINE
# Letters for a helper whose own is a parameter's.
_SPARE = ("lambda", "mu", "nu", "eta", "tau", "omega", "Lambda", "Gamma", "Omega", *"BHJLMNPQRTUWXYZ")
Definitions = list[tuple[sp.Expr, sp.Expr]]


def replaced(expr: sp.Basic, names: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    """`xreplace`, but SymPy does not get to rework the formula."""
    if expr in names:
        return names[expr]
    return (
        expr
        if not expr.args or is_opaque(expr)
        else rebuilt(expr, [replaced(argument, names) for argument in expr.args])
    )


def labelled(expr: sp.Basic) -> sp.Basic:
    """With the label of each `Named` part in its place."""
    return replaced(expr, {name: labelled(name.args[0]) for name in expr.atoms(Named)})


class Namer:
    """For one document. Its letters are none of the notation's, nor of the symbols that the document holds."""

    def __init__(self, symbols: Collection[sp.Symbol], notation: Notation = AMARI) -> None:
        self._taken = {re.sub(r"_.*|\d+$", "", symbol.name) for symbol in symbols if not isinstance(symbol, Letter)}
        looks = Counter(tex_name(symbol.name) for symbol in symbols if is_parameter(symbol))
        self._twins = {s: Verbatim(s.name) for s in symbols if looks[tex_name(s.name)] > 1 and "_" not in s.name}
        self._notation = notation
        self._letters: dict[str, str] = {}
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self._names: dict[sp.Expr, sp.Dummy] = {}
        # The names that the reader has been given.
        self.stated: set[sp.Dummy] = set()

    def reserve(self, expr: sp.Expr) -> None:
        """Its long constants get their names now, whichever of them is printed later."""
        for number in sorted(expr.atoms(LongDecimal, Root), key=float):
            self._symbol("kappa", number)

    def lettered(self, expr: sp.Basic) -> sp.Basic:
        """With a free letter for each `Letter`."""
        letters = {old: old.name.partition("_") for old in sorted(expr.atoms(Letter), key=str)}
        free = {old: Letter(self._letter(stem) + "".join(rest)) for old, (stem, *rest) in letters.items()}
        return replaced(expr, free | self._twins)

    def shortened(self, exprs: list[sp.Expr], room: float = LINE) -> tuple[list[sp.Expr], Definitions]:
        """The expressions with no term wider than `room`, and the definitions of the names that are new in them."""
        count, names = len(exprs), []
        work = [with_decimals(self.lettered(expr)) for expr in exprs]

        def name(parts: list[sp.Expr], role: str) -> None:
            """All in one pass, since a long formula has hundreds."""
            labels: dict[sp.Basic, sp.Basic] = {}
            fresh = []
            for part in parts:
                variables = sorted(part.free_symbols & {u, v, x}, key=str)
                general = replaced(part, {variables[0]: x}) if len(variables) == 1 else part
                symbol = self._symbol(role, general)
                label = Call(symbol, *([x] if len(variables) == 1 else variables)) if variables else symbol
                copies = [{x: z} for z in (x, u, v)] if len(variables) == 1 else [{}]
                labels |= {replaced(general, z): label.xreplace(z) for z in copies}
                if symbol not in self.stated:
                    self.stated.add(symbol)
                    names.append(label)
                    fresh.append(with_piecewise(general) if isinstance(general, Choice) else general)
            work[:] = [replaced(expr, labels) for expr in work] if labels else work
            work.extend(e if is_opaque(e) else rebuilt(e, [replaced(a, labels) for a in e.args]) for e in fresh)

        name(sorted(sp.Tuple(*work).atoms(LongDecimal, Root), key=float), "kappa")
        constants = (i for i in sp.Tuple(*work).atoms(sp.Integral) if not (i.free_symbols or as_expectation(i)))
        name(sorted(constants, key=sp.default_sort_key), "kappa")
        while choice := next((p for p in sp.preorder_traversal(sp.Tuple(*work)) if p.func == Choice), None):
            name([choice], "g")
        for index in itertools.count():  # A definition that is added may need names of its own.
            if index == len(work):
                break
            if width(work[index]) > _SHORT or _too_wide(work[index], room):
                for role, find in (("Delta", _repeated_sums), ("h", _arguments)):
                    name(find(work[index]), role)
            while parts := _too_wide(work[index], room):
                name(parts, "S")
        return work[:count], list(zip(names, work[count:], strict=True))

    def _symbol(self, role: str, part: sp.Expr) -> sp.Dummy:
        if part not in self._names:
            self._names[part] = sp.Dummy(f"{self._letter(role)}_{next(self._counters[role])}")
        return self._names[part]

    def _letter(self, role: str) -> str:
        if role not in self._letters:
            options = itertools.chain((role, *_SPARE), (role * n for n in itertools.count(2)))
            free = (o for o in options if o not in self._taken and not any(map(self._notation.is_taken, (o, f"{o}1"))))
            self._letters[role] = next(free)
            self._taken.add(self._letters[role])
        return self._letters[role]


def _parts(expr: sp.Basic) -> Iterator[sp.Basic]:
    """Every subexpression outside the integrals, with repeats."""
    yield expr
    if not (isinstance(expr, sp.Integral) or is_opaque(expr)):
        for argument in expr.args:
            yield from _parts(argument)


def _repeated_sums(expr: sp.Expr) -> list[sp.Expr]:
    counts = Counter(p for p in _parts(expr) if p.is_Add and not p.has(sp.Function, Call))
    return sorted(
        (p for p, n in counts.items() if n > 1 and width(p) > 7 * GAP), key=lambda p: (width(p), sp.default_sort_key(p))
    )


def _arguments(expr: sp.Expr) -> list[sp.Expr]:
    """Arguments of functions that are long or repeat."""
    calls = [p for p in _parts(expr) if p.is_Function and not isinstance(p, sp.Piecewise)]
    counts = Counter(a for call in calls for a in call.args if not a.has(sp.Function, sp.Rel))
    chosen = [a for a, n in counts.items() if width(a) > (5 if n > 1 else 9) * GAP]
    return sorted(chosen, key=lambda p: (width(p), sp.default_sort_key(p)))


def _too_wide(expr: sp.Expr, room: float) -> list[sp.Expr]:
    """A part to name, of each term that is too wide. A sum can be broken over lines once it stands alone."""
    found: list[sp.Expr | None] = []
    for term in (term for value, _ in branches(expr) for term in sp.Add.make_args(value)):
        if width(term) > room and not is_opaque(term):
            parts = opened(term, room)
            found += _too_wide(parts[1], room - GAP) if parts else [_widest_part(term, room)]
    return [part for part in dict.fromkeys(found) if part is not None]


def _widest_part(term: sp.Expr, room: float) -> sp.Expr | None:
    mean = as_expectation(term) if isinstance(term, sp.Integral) else None
    if mean:
        inside = (*sp.Mul.make_args(mean[0]), *mean[1].args)
    elif isinstance(term, sp.Piecewise):
        inside = tuple(value for value, _ in term.args)
    elif isinstance(term, sp.Subs):
        inside = (term.expr, *term.point)
    else:
        inside = (term.function,) if isinstance(term, sp.Integral) else term.args
    options = [p for p in inside if isinstance(p, sp.Expr) and p.args and width(p) > 3 * GAP and not _is_name(p)]
    part = max(options, key=width, default=None)
    if part is not None and part.is_Pow and part.base.is_Add:  # Not its reciprocal, nor its root.
        return part.base
    if part is None or part.is_Add or width(part) < room * 0.6:
        return part
    return _widest_part(part, room) or part


def _is_name(expr: sp.Expr) -> bool:
    return isinstance(expr.expr if isinstance(expr, sp.Derivative) else expr, AppliedUndef | Call)
