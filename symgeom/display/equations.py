"""Equations broken into lines, with their named parts defined below them: for a terminal, and for amsmath."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from symgeom.display import latex, style, text
from symgeom.display.layout import GAP, LINE, width
from symgeom.display.naming import Definitions, Namer
from symgeom.display.notation import AMARI, Notation

_COLUMNS = 100
# The room that the word "where" or a short left side takes, and that of a number over an equals sign.
_WHERE, _MARK = 40, 12
# For one term. It does not depend on the other equations of a display, so that the terms can be named first.
_ROOM = LINE - _WHERE - _MARK
# A page cannot break inside a brace, so cases of more lines than this follow each other as equations.
_MOST_BRACED = 12


@dataclass(frozen=True)
class Chain:
    """sides[0] = sides[1] = …, with a mark for each equals sign that says why it holds."""

    sides: tuple[sp.Expr, ...]
    marks: tuple[str, ...]
    definitions: Definitions
    asides: Definitions
    stop: str = ""  # the punctuation after it, where it is typeset

    @classmethod
    def of(cls, sides: Sequence[sp.Expr], namer: Namer, asides: Sequence[sp.Eq] = ()) -> "Chain":
        shown, definitions = namer.shortened([*sides, *(side for aside in asides for side in aside.args)], _ROOM)
        shown, rest = shown[: len(sides)], shown[len(sides) :]
        return cls(tuple(shown), ("",) * (len(sides) - 1), definitions, list(zip(rest[::2], rest[1::2], strict=True)))


def in_text(chain: Chain, notation: Notation = AMARI) -> str:
    printer = text.Printer(notation)
    head = printer.doprint(chain.sides[0])
    lines: list[str] = []
    indent = " " * min(len(head), 8)
    for side, mark in zip(chain.sides[1:], chain.marks, strict=True):
        for value, when in style.branches(side):
            words = [word for word, _ in printer.pieces(value, _ROOM)]
            words += ([] if when is None else [f"  {printer.condition(when)}"]) + ([f"  [{mark}]"] if mark else [])
            lines += _wrapped((indent if lines else head) + " =", words)
    for letter, value in chain.asides:
        lines[-1] += f" with {printer.doprint(letter)} = {printer.doprint(value)}"
    for index, (name, value) in enumerate(chain.definitions):
        words = [word for word, _ in printer.pieces(value, _ROOM)]
        lines[-1] += "," * bool(index)
        lines += _wrapped(f"    {'     ' if index else 'where'} {printer.doprint(name)} =", words)
    return "\n".join(lines)


def _wrapped(head: str, words: list[str]) -> list[str]:
    lines = [f"{head} {words[0]}"]
    for word in words[1:]:
        if len(lines[-1]) + len(word) >= _COLUMNS:
            lines.append(" " * min(len(head), 16))
        lines[-1] += f" {word}"
    return lines


def in_rows(chains: Sequence[Chain], notation: Notation = AMARI) -> list[tuple[list[str], list[str]]]:
    """The rows of one aligned display: for each chain its own, and those that define its names."""
    printer = latex.Printer(notation)
    margin = max(width(chain.sides[0]) for chain in chains)
    rights = [side for chain in chains for side in (*chain.sides[1:], *(value for _, value in chain.definitions))]
    # Beside a wide left side, the equals signs are aligned only if no line has to break for it.
    is_aligned = margin <= _WHERE or margin + max(map(width, rights)) + _MARK + GAP <= LINE
    length, result = LINE - margin * is_aligned, []
    for chain in chains:
        rows = _Rows(printer, length)
        rows.start(chain.sides[0], is_aligned)
        for side, mark in zip(chain.sides[1:], chain.marks, strict=True):
            rows.equals(side, mark)
        for letter, value in chain.asides:
            rows.aside(letter, value)
        named = _Rows(printer, length)
        for index, (name, value) in enumerate(chain.definitions):
            named.define(name, value, is_first=not index)
        if chain.stop and named.rows:
            rows.rows[-1] += ","
        (named.rows or rows.rows)[-1] += chain.stop
        result.append((rows.rows, named.rows))
    return result


class _Rows:
    """Fills rows that are `length` long after their alignment point."""

    def __init__(self, printer: latex.Printer, length: float) -> None:
        self.printer, self.length = printer, length
        self.rows: list[str] = []
        self._used, self._is_fresh, self._indent = 0.0, True, ""

    def start(self, left: sp.Expr, is_aligned: bool) -> None:
        if is_aligned:
            self._new_row(f"{self.printer.doprint(left)} &")
        else:
            self._new_row("&")
            self._indent = r"\quad "
            self._add(self.printer.pieces(left, _ROOM))

    def define(self, name: sp.Expr, value: sp.Expr, is_first: bool) -> None:
        shown = self.printer.doprint(name)
        if is_first or self._used + width(name) + width(value) + 3 * GAP > self.length:
            self.rows[-1:] = [row + "," for row in self.rows[-1:]]
            self._new_row(r"&\quad " + r"\text{where } " * is_first + shown, _WHERE + width(name))
        else:
            self.rows[-1] += rf", \quad {shown}"
            self._used += width(name) + 2 * GAP
        self._is_fresh, self._indent = True, r"\qquad "
        self.equals(value, "")

    def aside(self, letter: sp.Expr, value: sp.Expr) -> None:
        shown = f"{self.printer.doprint(letter)} = {self.printer.doprint(value)}"
        self._add([(rf"\quad \text{{with }} {shown}", _WHERE + GAP + width(value))])

    def equals(self, side: sp.Expr, mark: str) -> None:
        sign, cases = rf"\overset{{\text{{{mark}}}}}{{=}}" if mark else "=", style.branches(side)
        # A mark is set small, and as wide as its numbers are.
        lead = GAP + _MARK * len(re.findall(r"\{[^}]*\}|\d+", mark))
        if len(cases) > 1 and (braced := self._braced(cases)):
            if self._used > _WHERE:
                self._new_row("&" + self._indent, GAP)
            self._put(f"{sign} {braced}", self.length)
            return
        for index, (value, when) in enumerate(cases):
            (first, size), *rest = self.printer.pieces(value, _ROOM)
            needed = size + (0 if self._is_fresh else sum(more for _, more in rest))
            is_named = self._is_fresh and self._used < _WHERE + 2 * GAP  # A short name is not left alone on a row.
            if index or (self._used + lead + needed > self.length and self._used > _WHERE and not is_named):
                self._new_row("&" + self._indent, GAP)
            self._put(f"{sign} {first}", size + lead)
            self._add(rest)
            for k, option in enumerate(sp.Or.make_args(when) if when is not None else ()):
                self._add([(rf"\qquad {self._condition(option, 'or' if k else 'if')}", width(option) + 4 * GAP)])
        self._is_fresh = False

    def _braced(self, cases: list[tuple[sp.Expr, sp.Basic | None]]) -> str | None:
        """As `cases`, if they fit beside their conditions, and in one piece on a page."""
        room = _ROOM - max(width(when) for _, when in cases) - 5 * GAP
        lines, count = [], 0
        for value, when in cases:
            pieces, branch = self.printer.pieces(value, room), _Rows(self.printer, room + GAP)
            branch._new_row("&")
            branch._add(pieces)
            count += len(branch.rows)
            if count > _MOST_BRACED or max(size for _, size in pieces) > room + GAP:
                return None
            lines.append(rf"\displaystyle {_aligned(branch.rows)} & {self._condition(when)}")
        return "\\begin{cases} " + r" \\[1ex] ".join(lines) + " \\end{cases}"

    def _condition(self, when: sp.Basic, word: str = "if") -> str:
        return r"\text{otherwise}" if when == sp.true else rf"\text{{{word} }} {self.printer.doprint(when)}"

    def _new_row(self, start: str, used: float = 0) -> None:
        self.rows.append(start)
        self._used = used

    def _put(self, piece: str, size: float) -> None:
        self.rows[-1] += piece if self.rows[-1].endswith(("&", " ")) else f" {piece}"
        self._used += size

    def _add(self, pieces: list[tuple[str, float]]) -> None:
        for piece, size in pieces:
            if self._used and self._used + size > self.length:
                self._new_row(rf"&{self._indent}\quad ", 2 * GAP)
            self._put(piece, size)


def in_math_mode(chain: Chain, notation: Notation = AMARI) -> str:
    [(rows, named)] = in_rows([chain], notation)
    return _aligned(rows + named)


def _aligned(rows: list[str]) -> str:
    if len(rows) == 1:
        return rows[0].replace("&", "", 1)
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
