"""The symbols in which the quantities are printed, and how a parameter is kept apart from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import sympy as sp
from sympy.printing.latex import greek_letters_set

from symgeom import symbols
from symgeom.errors import ArgumentError

# Our name, then LaTeX and terminal text in the paper's notation.
_PAPER = {
    "weight_var": (r"\sigma^{2}", "σ²"),
    "bias_var": (r"\sigma_b^{2}", "σ_b²"),
    "activity": ("A", "A"),
    "overlap": ("C", "C"),
    "distance": ("D", "D"),
    "q": (r"\sigma_A^{2}", "q"),
    "q1": ("q_{1}", "q1"),
    "q2": ("q_{2}", "q2"),
    **{name: (name, name) for name in "cuvx"},
    **{f"chi{k}": (rf"\chi_{{{k}}}", f"χ{k}") for k in range(3)},
    "psi": (r"\psi", "ψ"),
    "xi": (r"\xi", "ξ"),
    "kernel": ("K", "K"),
    "derivative_kernel": (r"\dot K", "K̇"),
    "phi": (r"\varphi", "φ"),
    "Phi": (r"\Phi", "Φ"),
    "Heaviside": (r"\Theta", "Θ"),
}
_STYLES = {"amari": {}, "poole": {"weight_var": (r"\sigma_w^{2}", "σ_w²"), "q": ("q", "q")}}
# What is printed alike in every notation: the delta, the mean, e, i, π, the order of a series, and Φ₂.
_FIXED = (r"\delta", "E", "e", "i", r"\pi", "O", r"\Phi_{2}", r"\phi", "x_{1}", "x_{2}")
_VARIABLES = {*symbols.ARGUMENTS.values(), symbols.x, symbols.x1, symbols.x2, symbols.u, symbols.v}
_CAPITALS = {"Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega"}
_SQUARE = re.compile(r"([^^]+)\^(?:2|\{2\})")
# One letter with its accents, fonts and indices: a sum or a product would need brackets, and has no one root.
_LETTER = r"(?:[A-Za-z]|\\[A-Za-z]+(?![A-Za-z]))"
_ACCENT = r"\\(?:bar|overline|(?:wide)?(?:hat|tilde)|d?dot|check|vec|math[a-z]+|text|operatorname|boldsymbol)\b *"
_INSIDE = r"[A-Za-z0-9_\\()*',+\- ]"
_INDEX = rf"[_^](?:[0-9*]|{_LETTER}|\{{(?:{_INSIDE}|\{{{_INSIDE}*\}})+\}})|'"
_SYMBOL = re.compile(
    rf"(?=.{{1,60}}$)(?:(?:{_ACCENT})*{_LETTER}|(?:{_ACCENT}\{{ *)+(?:[A-Za-z]+|{_LETTER}) *\}}+)(?:{_INDEX}){{0,4}}"
)


@dataclass(frozen=True)
class Notation:
    """Each of our names with its LaTeX and its text."""

    names: tuple[tuple[str, tuple[str, str]], ...]

    @classmethod
    def of(cls, choice: "NotationChoice") -> "Notation":
        """By name, or from LaTeX for some of our names; the others are then as in the paper."""
        if isinstance(choice, Notation):
            return choice
        if isinstance(choice, Mapping):
            notation = cls(tuple((_PAPER | dict(map(_checked, choice.items()))).items()))
            notation._refuse_twins()
            return notation
        if (changes := _STYLES.get(str(choice).strip().lower())) is None:
            raise ArgumentError(
                f"unknown notation {choice!r}: give {' or '.join(_STYLES)}, or a mapping from our names to LaTeX"
            )
        return cls(tuple((_PAPER | changes).items()))

    @cached_property
    def tex(self) -> dict[str, str]:
        return {name: tex for name, (tex, _) in self.names}

    @cached_property
    def text(self) -> dict[str, str]:
        return {name: text for name, (_, text) in self.names}

    @cached_property
    def roots(self) -> dict[sp.Symbol, str]:
        """The variances that are printed as the square of a deviation."""
        squares = {symbol: _SQUARE.fullmatch(self.tex[name]) for name, symbol in symbols.ARGUMENTS.items()}
        return {symbol: match[1] for symbol, match in squares.items() if match and symbol.is_nonnegative}

    @cached_property
    def _reserved(self) -> set[str]:
        return set(map(_look, (*self.tex.values(), *_FIXED)))

    def is_taken(self, name: str) -> bool:
        """Whether this name, printed as it is, would look like one of our symbols."""
        return _look(tex_name(name)) in self._reserved or name in self.text.values()

    def _refuse_twins(self) -> None:
        owners = {_look(tex): tex for tex in _FIXED if tex != r"\phi"}
        for name, tex in self.tex.items():
            if (other := owners.setdefault(_look(tex), name)) != name:
                raise ArgumentError(f"in this notation {name} and {other} would both be printed as {tex}")


NotationChoice = Notation | str | Mapping[str, str]
AMARI = Notation(tuple(_PAPER.items()))


def is_parameter(symbol: sp.Symbol) -> bool:
    return bool(symbol.is_real) and not symbol.is_Dummy and symbol not in _VARIABLES


def tex_name(name: str, mark: str = "") -> str:
    """A name as a letter with an index, or as a word; `mark` is one more index."""
    match = re.fullmatch(r"([A-Za-z]+?)(?:_?([0-9]+)|_([A-Za-z0-9]+))?", name)
    stem, index = (match[1], match[2] or match[3]) if match else (name, None)
    if (stem in greek_letters_set and stem != "omicron") or stem in _CAPITALS:
        stem = "\\" + stem
    elif len(stem) > 1:
        stem, index = r"\mathit{" + re.sub(r"[^A-Za-z0-9]", r"\\_", name) + "}", None
    indices = ",".join(filter(None, (index, mark)))
    return stem + (f"_{{{indices}}}" if indices else "")


def _look(tex: str) -> str:
    """Equal for two symbols that a reader could not tell apart, or of which one is the square of the other."""
    return re.sub(r"[{} ]", "", tex).removesuffix("^2")


def _checked(entry: tuple[object, object]) -> tuple[str, tuple[str, str]]:
    name, tex = str(entry[0]), entry[1]
    if name not in _PAPER:
        raise ArgumentError(f"the notation cannot rename {name!r}; our names are {', '.join(_PAPER)}")
    tex = tex.strip().strip("$") if isinstance(tex, str) else ""
    if not _SYMBOL.fullmatch(tex) or tex.count("{") != tex.count("}") or "\\\\" in tex:
        raise ArgumentError(
            rf"the notation of {name} must be LaTeX for one symbol, such as \sigma_w^2, not {entry[1]!r}"
        )
    return name, (tex, _PAPER[name][1])
