"""A page of headings, prose, equations and tables, as terminal text, Markdown or LaTeX."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import sympy as sp

from symgeom.display.blocks import Block, Equation, Heading, Paragraph, Span, Table
from symgeom.display.formats import Latex, Markdown, Text
from symgeom.display.notation import AMARI, Notation

PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath}
\setlength{\textwidth}{165mm}
\setlength{\oddsidemargin}{-2mm}
\setlength{\textheight}{230mm}
\setlength{\topmargin}{-15mm}
\setlength{\parindent}{0pt}
\raggedright
"""


@dataclass
class Document:
    """`prefix` starts its LaTeX labels, and keeps them apart from those of another fragment."""

    blocks: list[Block] = field(default_factory=list)
    notation: Notation = AMARI
    prefix: str = "symgeom"

    def heading(self, level: int, *spans: Span) -> None:
        self.blocks.append(Heading(level, spans))

    def say(self, *spans: Span) -> None:
        self.blocks.append(Paragraph(spans))

    def equation(self, left: sp.Expr, right: sp.Expr) -> None:
        self.blocks.append(Equation((left, right)))

    def table(self, *rows: tuple[str, ...]) -> None:
        self.blocks.append(Table(rows))

    def text(self) -> str:
        return "\n".join(Text(self.blocks, self.notation).parts()).strip("\n") + "\n"

    def markdown(self, fenced: bool = True) -> str:
        """For GitHub; or, unless `fenced`, for Jupyter."""
        return "\n\n".join(Markdown(self.blocks, self.notation, fenced).parts()) + "\n"

    def latex(self, fragment: bool = False) -> str:
        """A whole document; or a fragment, for any document that loads amsmath."""
        body = "\n".join(Latex(self.blocks, self.notation, self.prefix).parts()).strip("\n")
        body = f"\\begingroup\\allowdisplaybreaks\n{body}\n\\endgroup\n" if r"\begin{align" in body else body + "\n"
        return body if fragment else f"{PREAMBLE}\\begin{{document}}\n{body}\\end{{document}}\n"

    def _repr_markdown_(self) -> str:
        return self.markdown(fenced=False)

    def __str__(self) -> str:
        return self.text()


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
