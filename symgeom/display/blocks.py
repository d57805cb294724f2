"""What a page is made of."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeAlias

import sympy as sp


@dataclass(frozen=True)
class Cite:
    """The number of the lemma or equation that has this key."""

    key: Hashable


Span: TypeAlias = str | sp.Basic | Cite


def sentence(words: str, *parts: Span) -> tuple[Span, ...]:
    """The words, with the next part in the place of each {}."""
    first, *others = words.split("{}")
    return first, *(span for pair in zip(parts, others, strict=True) for span in pair)


def equals(left: sp.Expr, right: sp.Expr) -> sp.Eq:
    return sp.Eq(left, right, evaluate=False)


@dataclass(frozen=True)
class Heading:
    level: int
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Paragraph:
    """Text, with SymPy objects for the mathematics in it."""

    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Statement:
    """The first paragraph of a numbered lemma."""

    key: Hashable
    title: str
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class Equation:
    """sides[0] = sides[1] = …. Over each equals sign stand the numbers of the lemma or equations that it `cites`.

    With `keys`, by which others cite it, it has a number, and in LaTeX a label, which ends in `name` if it has one.
    Its `asides` say what a lemma's letters stand for in it.
    """

    sides: tuple[sp.Expr, ...]
    cites: tuple[tuple[Hashable, ...], ...] = ()
    keys: tuple[Hashable, ...] = ()
    name: str = ""
    is_halved: bool = False
    asides: tuple[sp.Eq, ...] = ()


@dataclass(frozen=True)
class Table:
    """Plain text; the first row is the header."""

    rows: tuple[tuple[str, ...], ...]


Block = Heading | Paragraph | Statement | Equation | Table
