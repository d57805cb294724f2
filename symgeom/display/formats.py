"""The blocks of a page as terminal text, as Markdown and as LaTeX."""

import itertools
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import sympy as sp

from symgeom.display import equations, latex, text
from symgeom.display.blocks import Block, Cite, Equation, Heading, Paragraph, Span, Statement, Table
from symgeom.display.equations import Chain
from symgeom.display.layout import halved
from symgeom.display.naming import Namer
from symgeom.display.notation import Notation

# Over an equals sign, more numbers or runs of numbers than this are given as one range.
_MOST_LISTED = 4
# An equation of no more rows than this stays on one page.
_MOST_UNBROKEN = 3
# Two fragments in one document number their lemmas on from each other.
_COUNTER = r"\ifcsname thesymgeomlemma\endcsname\else\newcounter{symgeomlemma}\fi"


class Format(ABC):
    """One pass over a page. It numbers the lemmas and equations, and names the helper symbols."""

    def __init__(self, blocks: Sequence[Block], notation: Notation) -> None:
        self.blocks, self.notation = blocks, notation
        self.namer = Namer(sp.Tuple(*_mathematics(blocks)).atoms(sp.Symbol), notation)
        self.lemmas = {b.key: n for n, b in enumerate((b for b in blocks if isinstance(b, Statement)), start=1)}
        numbered = [b for b in blocks if isinstance(b, Equation) and b.keys]
        self.numbers = {id(block): n for n, block in enumerate(numbered, start=1)}
        self.equations = {key: block for block in reversed(numbered) for key in block.keys}
        self._values = {key: block.sides[-1] for key, block in self.equations.items() if isinstance(key, sp.Integral)}
        # Plain text needs no numbers unless something refers to them.
        self.is_cited = any(any(block.cites) for block in numbered)

    def parts(self) -> Iterator[str]:
        groups = [list(group) for _, group in itertools.groupby(self.blocks, lambda block: isinstance(block, Equation))]
        for blocks, after in itertools.pairwise([*groups, []]):
            if shown := [block for block in blocks if isinstance(block, Equation)]:
                stops = [*"," * (len(shown) - 1), "," if _goes_on(after) else "."]
                yield from self.display([(b, self._chain(b, stop)) for b, stop in zip(shown, stops, strict=True)])
            for block in blocks:
                match block:
                    case Heading(level, spans):
                        if level == 1:  # A reader may start here.
                            self.namer.stated.clear()
                        yield self.heading(level, self.joined(spans))
                    case Paragraph(spans):
                        yield self.paragraph(self.joined(spans))
                    case Statement(key, title, spans):
                        yield self.statement(key, self.prose(title), self.joined(spans))
                    case Table(rows):
                        yield self.table([[*map(self.prose, row)] for row in rows], rows)

    def joined(self, spans: Sequence[Span]) -> str:
        def shown(span: Span) -> str:
            if isinstance(span, Cite):
                return f"Lemma {self.lemma(span.key)}" if span.key in self.lemmas else self.number(span.key)
            # A line break in a user's words would end a heading.
            return (
                self.prose(re.sub(r"\s+", " ", span)) if isinstance(span, str) else self.math(self.namer.lettered(span))
            )

        return "".join(map(shown, spans))

    def _chain(self, equation: Equation, stop: str) -> Chain:
        sides: list[sp.Expr] = []
        for side in equation.sides:
            earlier = sides[-1].xreplace(self._values) if sides and equation.is_halved else sp.S.Zero
            sides.append(halved(side, self.equations, earlier) if equation.is_halved else side)
        chain = Chain.of(sides, self.namer, equation.asides)
        return replace(chain, marks=tuple(map(self._mark, equation.cites)) or chain.marks, stop=stop * self.is_cited)

    def _mark(self, keys: tuple[Hashable, ...]) -> str:
        cited = {self.numbers[id(self.equations[key])]: self.number(key) for key in keys if key in self.equations}
        runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(sorted(cited)), lambda p: p[1] - p[0])]
        runs = [part for run in runs for part in ([run] if len(run) > 2 else [[n] for n in run])]
        runs = [sorted(cited)] if len(runs) > _MOST_LISTED else runs
        numbers = [self.prose("–").join(dict.fromkeys((cited[run[0]], cited[run[-1]]))) for run in runs]
        return ",".join([*(f"L{self.lemma(key)}" for key in keys if key in self.lemmas), *numbers])

    def lemma(self, key: Hashable) -> str:
        return str(self.lemmas[key])

    def number(self, key: Hashable) -> str:
        return f"({self.numbers[id(self.equations[key])]})"

    def tag(self, equation: Equation) -> str:
        return f"({self.numbers[id(equation)]})" if self.is_cited and equation.keys else ""

    def paragraph(self, words: str) -> str:
        return words

    @abstractmethod
    def prose(self, words: str) -> str: ...

    @abstractmethod
    def math(self, expr: sp.Basic) -> str: ...

    @abstractmethod
    def heading(self, level: int, words: str) -> str: ...

    @abstractmethod
    def statement(self, key: Hashable, title: str, words: str) -> str: ...

    @abstractmethod
    def display(self, chains: list[tuple[Equation, Chain]]) -> list[str]: ...

    @abstractmethod
    def table(self, cells: list[list[str]], rows: Sequence[Sequence[str]]) -> str: ...


class Text(Format):
    def prose(self, words: str) -> str:
        return words

    def math(self, expr: sp.Basic) -> str:
        return text.inline(expr, self.notation)

    def heading(self, level: int, words: str) -> str:
        return "\n" + ("" if level < 3 else "· ") + words

    def paragraph(self, words: str) -> str:
        return textwrap.fill(words, 100, initial_indent="  ", subsequent_indent="  ")

    def statement(self, key: Hashable, title: str, words: str) -> str:
        return self.paragraph(f"Lemma {self.lemma(key)} ({title}). {words}")

    def display(self, chains: list[tuple[Equation, Chain]]) -> list[str]:
        margin = 7 if self.is_cited else 4
        shown = [textwrap.indent(equations.in_text(chain, self.notation), " " * margin) for _, chain in chains]
        return [f"{self.tag(e):>{margin - 1}} {lines[margin:]}" for (e, _), lines in zip(chains, shown, strict=True)]

    def table(self, cells: list[list[str]], rows: Sequence[Sequence[str]]) -> str:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class Markdown(Format):
    """GitHub takes TeX safely only in its code-like delimiters; Jupyter wants dollars."""

    def __init__(self, blocks: Sequence[Block], notation: Notation, fenced: bool) -> None:
        super().__init__(blocks, notation)
        self._inline, self._display = ("$`{}`$", "```math\n{}\n```") if fenced else ("${}$", "$$\n{}\n$$")

    def prose(self, words: str) -> str:
        return re.sub(r"([\\`*\[\]<>|$~#]|&(?=#?\w+;)|(?<!\w)_|_(?!\w))", r"\\\1", words)

    def math(self, expr: sp.Basic) -> str:
        return self._inline.format(_portable(latex.inline(expr, self.notation)))

    def heading(self, level: int, words: str) -> str:
        return f"{'#' * level} {words}"

    def statement(self, key: Hashable, title: str, words: str) -> str:
        return f"**Lemma {self.lemma(key)} ({title}).** {words}"

    def display(self, chains: list[tuple[Equation, Chain]]) -> list[str]:
        tags = [rf" \qquad {tag}" if (tag := self.tag(equation)) else "" for equation, _ in chains]
        shown = [_portable(equations.in_math_mode(chain, self.notation)) for _, chain in chains]
        return [self._display.format(tex + tag) for tex, tag in zip(shown, tags, strict=True)]

    def table(self, cells: list[list[str]], rows: Sequence[Sequence[str]]) -> str:
        return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], ["---"] * len(cells[0]), *cells[1:]))


class Latex(Format):
    """Every label starts with `prefix`."""

    def __init__(self, blocks: Sequence[Block], notation: Notation, prefix: str) -> None:
        super().__init__(blocks, notation)
        self._prefix = prefix

    def prose(self, words: str) -> str:
        return latex.escaped(words)

    def math(self, expr: sp.Basic) -> str:
        return f"${latex.inline(expr, self.notation)}$"

    def joined(self, spans: Sequence[Span]) -> str:
        return super().joined(spans).replace("Lemma \\ref", "Lemma~\\ref")

    def lemma(self, key: Hashable) -> str:
        return rf"\ref{{lem:{self._prefix}:{self.lemmas[key]}}}"

    def number(self, key: Hashable) -> str:
        return rf"\eqref{{{self._label(self.equations[key])}}}"

    def _label(self, equation: Equation) -> str:
        return f"eq:{self._prefix}:{equation.name or self.numbers[id(equation)]}"

    def heading(self, level: int, words: str) -> str:
        return f"\n\\{'sub' * (level - 1)}section*{{{words}}}"

    def statement(self, key: Hashable, title: str, words: str) -> str:
        count = rf"\refstepcounter{{symgeomlemma}}\label{{lem:{self._prefix}:{self.lemmas[key]}}}"
        start = _COUNTER * (self.lemmas[key] == 1) + r"\medskip"
        return f"\n{start}\n\\noindent{count}\\textbf{{Lemma~\\thesymgeomlemma}} ({title}). {words}"

    def display(self, chains: list[tuple[Equation, Chain]]) -> list[str]:
        is_numbered, lines = any(equation.keys for equation, _ in chains), []
        blank = r" \notag" * is_numbered
        for (equation, _), (rows, named) in zip(
            chains, equations.in_rows([c for _, c in chains], self.notation), strict=True
        ):
            label = blank if not equation.keys else rf" \label{{{self._label(equation)}}}"
            own = [*(row + blank for row in rows[:-1]), rows[-1] + label, *(row + blank for row in named)]
            lines += [" \\\\*\n".join(own)] if len(own) <= _MOST_UNBROKEN else own
        name = "align" if is_numbered else "align*"
        return [f"\\begin{{{name}}}\n" + " \\\\\n".join(lines) + f"\n\\end{{{name}}}"]

    def table(self, cells: list[list[str]], rows: Sequence[Sequence[str]]) -> str:
        body = " \\\\\n".join(map(" & ".join, cells))
        *widths, last = (max(map(len, column)) for column in zip(*rows, strict=True))
        room = 160 - sum(1.9 * width + 4.3 for width in widths)  # In millimetres; the last column wraps.
        columns = "l" * len(widths) + ("l" if 1.9 * last < room else f"p{{{max(room, 30):.0f}mm}}")
        return f"\n\\begin{{tabular}}{{{columns}}}\n{body}\n\\end{{tabular}}\n"


def _mathematics(blocks: Sequence[Block]) -> Iterator[sp.Basic]:
    for block in blocks:
        if not isinstance(block, Table):
            yield from (
                p for p in (block.sides if isinstance(block, Equation) else block.spans) if isinstance(p, sp.Basic)
            )


def _goes_on(blocks: Sequence[Block]) -> bool:
    """Whether they finish the sentence that a display is in."""
    return bool(blocks) and isinstance(blocks[0], Paragraph) and str(blocks[0].spans[0])[:1].islower()


def _portable(tex: str) -> str:
    """GitHub refuses \\operatorname."""
    return tex.replace(r"\operatorname", r"\mathrm")
