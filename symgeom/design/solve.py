"""The parameters and arguments at which some conditions on Gaussian means hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import mpmath
import numpy as np
import sympy as sp

from symgeom.activation.reading.reader import Activation, exact_number
from symgeom.design.exact import exact_values
from symgeom.design.problem import read_problem, symbol_for
from symgeom.design.refinement import FLOAT_DIGITS, described, settled
from symgeom.design.search import FAR, HOLDS, Place, Search, holding
from symgeom.design.system import System
from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, ArgumentError, SymgeomError, UndefinedError
from symgeom.laws.documents import title
from symgeom.laws.laws import Laws, derive
from symgeom.laws.operands import Number
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.precise.digits import Digits, check_digits

# A root on the edge of an inequality may miss it by this much.
_ROUNDING = 1e-15
# For each unknown; but where each point needs a derivation of its own, a few in all.
_STARTS_EACH, _FEW_STARTS = 32, 6
# A periodic activation has no end of them.
_MOST_ROOTS = 16


class Root(Mapping[str, float]):
    """The value of each unknown, by name. It is also an activation: φ with these values."""

    def __init__(self, system: System, point: Sequence[mpmath.mpf], digits: int | None) -> None:
        self._system, self._digits = system, max(digits or 0, FLOAT_DIGITS)
        self._point = dict(zip(system.problem.unknowns, (sp.Float(v, self._digits + 5) for v in point), strict=True))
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
        return exact_values(self._system, self._point, self._digits)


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
    search = Search(system)
    for reaches_far in (False, True)[not system.has_open_waves :]:
        starts, searched = _starts(search, {} if start is None else start, reaches_far)
        ends = search.walked(starts)
        if (found := [end for end in holding(ends) if _is_inside(system, end)]) or start:
            break
    simple = [end for end in found if not end.free.any()]
    if not start and not system.needs_values and 0 < len(simple) <= _MOST_ROOTS:
        more = holding(search.walked(np.vstack([search.beside(end) for end in simple])))
        found += [end for end in more if _is_inside(system, end) and not any(map(end.is_same, found))]
    points: dict[tuple[float, ...], list[mpmath.mpf]] = {}
    doubts: list[SymgeomError] = []
    for end in sorted(found, key=lambda end: (end.free.any(), end.remoteness)):
        if len(points) == _MOST_ROOTS:
            searched += " Left out: more roots, further away; `assume` or `start` can pick them."
            break
        try:
            point = settled(system, end if end.free.any() else search.finished(end), digits)
        except (AccuracyError, ArgumentError) as doubt:
            doubts.append(doubt)
            continue
        if system.allows(np.array([point], float), strictly=False, slack=_ROUNDING)[0]:
            points.setdefault(tuple(float(f"{float(value):.12g}") for value in point), point)
    if not points:
        raise type(doubts[0])(f"{doubts[0]}. {searched}") if doubts else _nearest_miss(search, ends, searched)
    searched += f" Left out: {doubts[0]}." if doubts else ""
    return Roots(
        (Root(system, points[key], digits) for key in sorted(points)), title(system.problem.laws.activation), searched
    )


def _starts(search: Search, chosen: Mapping[str, Number], reaches_far: bool) -> tuple[Array, str]:
    """And a sentence that says what they are."""
    system, problem = search.system, search.system.problem
    if not isinstance(chosen, Mapping):
        raise ArgumentError(f'start is a mapping, such as {{"{problem.names[0]}": 1}}')
    count = _FEW_STARTS if system.needs_values else _STARTS_EACH * min(max(len(problem.names), 2), 4)
    far = count if reaches_far and not (chosen or system.needs_values) else 0
    starts = np.vstack([search.starts(count), search.starts(far, is_far=True)])
    spans = [f"{name} from {lo:.3g} to {hi:.3g}" for name, lo, hi in zip(problem.names, *search.box(), strict=True)]
    for name, value in chosen.items():
        if (symbol := symbol_for(name)) not in problem.unknowns:
            raise ArgumentError(f"{name} has a start, but the unknowns are {', '.join(problem.names)}")
        column = problem.unknowns.index(symbol)
        starts[:, column] = float(exact_number(value, f"the start of {name}"))
        spans[column] = f"{symbol} = {starts[0, column]:g}"
    starts = np.unique(starts[system.allows(starts)], axis=0)
    within = " and ".join(map(str, problem.inequalities))
    if not len(starts):
        raise ArgumentError(f"no start with {', '.join(spans)} is in range{within and ', with '}{within}; give a start")
    return starts, (
        f"The search had {len(starts)} start{'s' * (len(starts) > 1)}, with {', '.join(spans)}"
        + f" and, more thinly, sizes from {1 / FAR:g} to {FAR:g}" * bool(far)
        + f"{within and '; it kept to '}{within}. It may have missed roots."
    )


def _is_inside(system: System, end: Place) -> bool:
    """Not if the search ran up against a strict inequality, on which the root may lie."""
    around = end.point + np.vstack([np.diag(end.blur), -np.diag(end.blur)])
    return bool(system.allows(around).all() and system.allows(around, strictly=False).any())


def _nearest_miss(search: Search, ends: Place, searched: str) -> UndefinedError:
    if not len(ends.point):
        return UndefinedError(f"no root was found: the conditions have no finite value at any start. {searched}")
    system = search.system
    # The size of a condition varies from place to place, so all ends are put on one scale.
    gaps = np.abs(ends.residual / np.median(ends.size, axis=0)).max(axis=1)
    nearest = search.finished(ends[int(np.argmin(gaps * (1 + HOLDS * ends.remoteness)))])
    jets = system.at(nearest.point[None])
    misses = [
        f"{one.text} has {np.ravel(jets[one.left].value)[0]:.8g} against {np.ravel(jets[one.right].value)[0]:.8g}"
        for one, share in zip(system.problem.conditions, nearest.residual / nearest.size, strict=True)
        if abs(share) >= HOLDS
    ]
    reason = f"where {'; '.join(misses)}" if misses else "which is not inside the range"
    where = described(system, nearest.point)
    return UndefinedError(f"no root was found. The nearest miss is {where}, {reason}. {searched}")
