"""The parameters and arguments at which some conditions on Gaussian means hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NoReturn

import mpmath
import numpy as np
import sympy as sp

from symgeom.activation.reading.reader import Activation, exact_number
from symgeom.design.exact import exact_values
from symgeom.design.problem import read_problem, symbol_for
from symgeom.design.refinement import FLOAT_DIGITS, Unsettled, described, multiple, refined
from symgeom.design.search import HOLDS, REACH, Candidate, Search
from symgeom.design.system import System
from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.laws.documents import title
from symgeom.laws.formula import Number
from symgeom.laws.laws import Laws, derive
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.precise.digits import Digits, check_digits

# A root on the edge of an inequality may miss it by this much.
_ROUNDING = 1e-15


class Root(Mapping[str, float]):
    """The value of each unknown, by name. It is also an activation: φ with these values."""

    def __init__(self, system: System, point: Sequence[mpmath.mpf], digits: int | None) -> None:
        self._system, self._point, self._digits = system, point, max(digits or 0, FLOAT_DIGITS)
        values = (float(value) if digits is None else Digits.of(value, digits) for value in point)
        self._values = dict(zip(system.problem.names, values, strict=True))

    def __getitem__(self, name: str) -> float:
        return self._values[symbol_for(name).name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Root({', '.join(f'{name}={value}' for name, value in self.items())})"

    @cached_property
    def laws(self) -> Laws:
        """The laws of φ, with its parameters bound to the decimals of the root."""
        laws = self._system.problem.laws
        return laws.bind({name: str(self[name]) for name in laws.parameters})

    @property
    def activation(self) -> Activation:
        return self.laws.activation

    @cached_property
    def exact(self) -> dict[str, sp.Expr]:
        """The SymPy value of each unknown for which one is found. It may be empty."""
        values = (sp.Float(value, self._digits + 5) for value in self._point)
        return exact_values(self._system, dict(zip(self._system.problem.unknowns, values, strict=True)), self._digits)


class Roots(Displayed, list[Root]):
    """A list of roots, in ascending order. `searched` says where they were looked for."""

    def __init__(self, roots: Iterable[Root], phi: str, searched: str) -> None:
        super().__init__(roots)
        self.phi, self.searched = phi, searched

    def document(self) -> Document:
        page = Document()
        page.heading(2, f"{len(self)} root{'s' * (len(self) > 1)} for {self.phi}")
        page.table(tuple(self[0]), *(tuple(map(str, root.values())) for root in self))
        for number, root in enumerate(self, 1):
            if root.exact:
                page.say(f"Exactly, root {number} is" if len(self) > 1 else "Exactly,")
            for name, value in root.exact.items():
                page.equation(symbol_for(name), value)
        page.say(f"Each is confirmed by independent quadrature. {self.searched}")
        return page


def solve(
    phi: object,
    conditions: str | Iterable[str],
    *,
    assume: str | None = None,
    start: Mapping[str, Number] | None = None,
    digits: int | None = None,
    **given: Number,
) -> Roots:
    """The roots of some equations in the language of `Laws.formula`: a list, each with `[name]`, `.laws` and `.exact`.

    The unknowns are the parameters and arguments that are not `given`. `assume` has inequalities in them, and `start`
    takes the place of the usual starts. The values are floats, or mpmath numbers of so many `digits`.

    >>> [root] = sg.solve("s*relu(x)^2 + b", ["E[phi(u)] = 0", "E[phi(u)^2] = 1"], q=1, assume="s > 0")
    >>> root["s"], root.exact["s"]
    (0.8944271909999159, 2*sqrt(5)/5)
    """
    return roots_of(derive(phi), conditions, given, assume, start, digits)


def roots_of(
    laws: Laws,
    conditions: str | Iterable[str],
    given: Mapping[str, Number],
    assume: str | None,
    start: Mapping[str, Number] | None,
    digits: int | None,
) -> Roots:
    """`solve`, for values under any names."""
    digits = None if digits is None else check_digits(digits)
    system = System(read_problem(laws, conditions, given, assume))
    system.need_finite_means()
    search = Search(system)
    starts, searched = _starts(search, {} if start is None else start)
    ends = search.from_all(starts)
    roots, doubts = [], []
    for end in (end for end in ends if end.miss < HOLDS and not _is_outside(system, end)):
        if (point := _settled(system, end, digits)) is None:
            doubts.append(end)
        elif _is_assumed(system, point):
            roots.append(Root(system, point, digits))
    if not roots:
        _refuse(system, ends, doubts, searched)
    if doubts:
        searched += f" Left out: {_doubt(system, doubts[0])}."
    roots.sort(key=lambda root: [float(f"{float(value):.9g}") for value in root.values()])
    return Roots(roots, title(system.problem.laws.activation), searched)


def _settled(system: System, end: Candidate, digits: int | None) -> list[mpmath.mpf] | None:
    for method in () if end.is_loose else (refined, multiple):
        with suppress(Unsettled):
            return method(system, end, digits)
    return None


def _starts(search: Search, chosen: Mapping[str, Number]) -> tuple[Array, str]:
    """And a sentence that says what they are."""
    problem, starts = search.system.problem, search.starts()
    if not isinstance(chosen, Mapping):
        raise ArgumentError(f'start is a mapping, such as {{"{problem.names[0]}": 1}}')
    spans = [f"{name} from {lo:.3g} to {hi:.3g}" for name, lo, hi in zip(problem.names, *search.box(), strict=True)]
    for name, value in chosen.items():
        if (symbol := symbol_for(name)) not in problem.unknowns:
            raise ArgumentError(f"{name} has a start, but the unknowns are {', '.join(problem.names)}")
        column = problem.unknowns.index(symbol)
        starts[:, column] = float(exact_number(value, f"the start of {name}"))
        spans[column] = f"{symbol} = {starts[0, column]:g}"
    starts = np.unique(starts[search.system.allows(starts)], axis=0)
    within = " and ".join(map(str, problem.inequalities))
    if not len(starts):
        raise ArgumentError(f"no start with {', '.join(spans)} is in range{within and ', with '}{within}; give a start")
    return starts, (
        f"The search had {len(starts)} start{'s' * (len(starts) > 1)}, with {', '.join(spans)}, and could go as far as "
        f"{REACH:g}{within and ' where '}{within}. It may have missed roots."
    )


def _is_outside(system: System, end: Candidate) -> bool:
    """Whether the search ran up against a strict inequality, on which the root may lie."""
    moves = np.diag(1e-7 * end.scales * (np.abs(end.point) < 1e-12 * end.scales) + 1e-7 * np.abs(end.point))
    return not system.allows(np.vstack([end.point + moves, end.point - moves])).all()


def _is_assumed(system: System, point: Sequence[mpmath.mpf]) -> bool:
    """The search keeps to the strict inequalities only."""
    at = {symbol: sp.Float(float(value)) for symbol, value in zip(system.problem.unknowns, point, strict=True)}
    return all(float((rule.gts - rule.lts).xreplace(at)) >= -_ROUNDING for rule in system.problem.inequalities)


def _doubt(system: System, end: Candidate) -> str:
    where = f"the conditions hold to rounding at {described(system, end.point)}"
    if free := [name for name, is_free in zip(system.problem.names, end.free, strict=True) if is_free]:
        return f"{where}, but {', '.join(free)} {'are' if free[1:] else 'is'} free there"
    return f"{where}, but more digits show a multiple root there, or a narrow miss"


def _refuse(system: System, ends: list[Candidate], doubts: list[Candidate], searched: str) -> NoReturn:
    if doubts and doubts[0].free.any():
        raise ArgumentError(f"too few independent conditions: {_doubt(system, doubts[0])}; add a condition or a value")
    if doubts:
        raise AccuracyError(f"no simple root was found: {_doubt(system, doubts[0])}")
    if not ends:
        raise UndefinedError(f"no root was found: the conditions have no finite value at any start. {searched}")
    nearest = min(ends, key=lambda end: end.miss)
    sides = system.sides(system.with_means(nearest.point[None])).reshape(-1, 2)
    misses = [
        f"{condition.text} has {left:.8g} against {right:.8g}"
        for condition, (left, right), share in zip(
            system.problem.conditions, sides, nearest.residual / nearest.size, strict=True
        )
        if abs(share) >= HOLDS
    ]
    reason = f"where {'; '.join(misses)}" if misses else "which is out of the range that was searched"
    raise UndefinedError(
        f"no root was found. The nearest miss is {described(system, nearest.point)}, {reason}. {searched}"
    )
