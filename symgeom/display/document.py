"""A page of headings, prose, equations and tables, as terminal text, Markdown or LaTeX."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import sympy as sp

from symgeom.display import latex, text

PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath}
\setlength{\textwidth}{165mm}
\setlength{\oddsidemargin}{-2mm}
\setlength{\textheight}{230mm}
\setlength{\topmargin}{-15mm}
\setlength{\parindent}{0pt}
\raggedright
\allowdisplaybreaks
"""
Span: TypeAlias = str | sp.Basic


@dataclass(frozen=True)
class Heading:
    level: int
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Paragraph:
    """Text, with SymPy objects for the mathematics in it."""

    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Equation:
    left: sp.Expr
    right: sp.Expr


@dataclass(frozen=True)
class Table:
    """Plain text; the first row is the header."""

    rows: tuple[tuple[str, ...], ...]


@dataclass
class Document:
    blocks: list[Heading | Paragraph | Equation | Table] = field(default_factory=list)

    def heading(self, level: int, *spans: Span) -> None:
        self.blocks.append(Heading(level, spans))

    def say(self, *spans: Span) -> None:
        self.blocks.append(Paragraph(spans))

    def equation(self, left: sp.Expr, right: sp.Expr) -> None:
        self.blocks.append(Equation(left, right))

    def table(self, *rows: tuple[str, ...]) -> None:
        self.blocks.append(Table(rows))

    def text(self) -> str:
        lines = []
        for block in self.blocks:
            match block:
                case Heading(level, spans):
                    lines += ["", ("" if level < 3 else "· ") + _joined(spans, str, text.inline)]
                case Paragraph(spans):
                    lines.append(
                        textwrap.fill(
                            _joined(spans, str, text.inline), 100, initial_indent="  ", subsequent_indent="  "
                        )
                    )
                case Equation(left, right):
                    lines.append(textwrap.indent(text.equation(left, right), "    "))
                case Table(rows):
                    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
                    lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines).strip("\n") + "\n"

    def markdown(self, fenced: bool = True) -> str:
        """GitHub takes TeX safely only in its code-like delimiters; Jupyter wants dollars."""
        around, display = ("$`{}`$", "```math\n{}\n```") if fenced else ("${}$", "$$\n{}\n$$")

        def math(expr: sp.Basic) -> str:
            return around.format(_portable(latex.inline(expr)))

        parts = []
        for block in self.blocks:
            match block:
                case Heading(level, spans):
                    parts.append("#" * level + " " + _joined(spans, _markdown_text, math))
                case Paragraph(spans):
                    parts.append(_joined(spans, _markdown_text, math))
                case Equation(left, right):
                    parts.append(display.format(_portable(latex.fragment(left, right))))
                case Table(rows):
                    cells = [
                        [*map(_markdown_text, rows[0])],
                        ["---"] * len(rows[0]),
                        *([*map(_markdown_text, r)] for r in rows[1:]),
                    ]
                    parts.append("\n".join(f"| {' | '.join(row)} |" for row in cells))
        return "\n\n".join(parts) + "\n"

    def latex(self, fragment: bool = False) -> str:
        def math(expr: sp.Basic) -> str:
            return f"${latex.inline(expr)}$"

        parts = []
        for block in self.blocks:
            match block:
                case Heading(level, spans):
                    parts.append(f"\n\\{'sub' * (level - 1)}section*{{{_joined(spans, latex.escaped, math)}}}")
                case Paragraph(spans):
                    parts.append(_joined(spans, latex.escaped, math))
                case Equation(left, right):
                    parts.append("\\begin{align*}\n" + " \\\\\n".join(latex.rows(left, right)) + "\n\\end{align*}")
                case Table(rows):
                    body = " \\\\\n".join(" & ".join(map(latex.escaped, row)) for row in rows)
                    *widths, last = (max(map(len, column)) for column in zip(*rows, strict=True))
                    room = 160 - sum(1.9 * width + 4.3 for width in widths)  # In millimetres; the last column wraps.
                    columns = "l" * len(widths) + ("l" if 1.9 * last < room else f"p{{{max(room, 30):.0f}mm}}")
                    parts.append(f"\n\\begin{{tabular}}{{{columns}}}\n{body}\n\\end{{tabular}}\n")
        body = "\n".join(parts).strip("\n") + "\n"
        return body if fragment else f"{PREAMBLE}\\begin{{document}}\n{body}\\end{{document}}\n"


class Displayed(ABC):
    """A result that shows itself through its document: in a terminal, in Jupyter and in LaTeX."""

    @abstractmethod
    def document(self) -> Document: ...

    def latex(self, fragment: bool = True) -> str:
        return self.document().latex(fragment)

    def _repr_markdown_(self) -> str:
        return self.document().markdown(fenced=False)

    def __str__(self) -> str:
        return self.document().text()


def _joined(spans: tuple[Span, ...], prose: Callable[[str], str], math: Callable[[sp.Basic], str]) -> str:
    return "".join(prose(span) if isinstance(span, str) else math(span) for span in spans)


def _markdown_text(words: str) -> str:
    return re.sub(r"([\\`*\[\]<>|$~]|(?<!\w)_|_(?!\w))", r"\\\1", words)


def _portable(tex: str) -> str:
    """GitHub refuses \\operatorname."""
    return tex.replace(r"\operatorname", r"\mathrm")
