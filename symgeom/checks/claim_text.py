"""A claim in text or LaTeX. It may be a whole equation as we print it."""

import re

import sympy as sp

from symgeom import symbols
from symgeom.activation.reading.notation.tokens import scan
from symgeom.activation.reading.parser import parse, sides
from symgeom.display import latex, text
from symgeom.display.notation import Notation
from symgeom.errors import ArgumentError, SymgeomError
from symgeom.laws.formula import Formula
from symgeom.laws.texts import PAPER_NAMES, law_name, read_formula

_LAYOUT = re.compile(r"\\begin\{\w+\*?\}|\\displaystyle|\\\[|[&$]")
_MEAN = re.compile(r"(?<![A-Za-z])(E|Var|Cov)(?![A-Za-z])")


def paper_names(formula: Formula, written: str = "") -> dict[str, sp.Expr]:
    """Those that keep their meaning. A parameter takes its name from them, unless the claim marks it with φ, as we
    do, or the formula does not depend on it."""
    names = PAPER_NAMES | {"q_1": symbols.q1, "q_2": symbols.q2}
    if not (shared := names.keys() & set(formula.parameters)):
        return names
    marked = {token.text.removeprefix("self.") for token in scan(written, {}) if token.text.startswith("self.")}
    taken = (shared - marked) & {symbol.name for symbol in formula.expr.free_symbols}
    return {name: value for name, value in names.items() if name not in taken}


def read_text(written: str, formula: Formula) -> sp.Expr:
    """In the language of means."""
    written = _right_side(written, formula)
    names = paper_names(formula, written)
    own = [name for name in formula.parameters if name not in names]
    try:
        plain = parse(written, {name: symbols.parameter(name) for name in (*own, *symbols.ARGUMENTS)} | names, True)
        if not any(law_name(symbol.name) for symbol in plain.free_symbols if symbol.name not in formula.parameters):
            return plain.xreplace({symbols.parameter(name): symbol for name, symbol in symbols.ARGUMENTS.items()})
    except SymgeomError:
        if not _MEAN.search(written):
            raise
    definition = read_formula(written, own)
    return (definition.for_activation(formula.activation) if formula.activation else definition).expr


def equation(written: str) -> tuple[str, str] | None:
    """What stands before its first equals sign, and after it."""
    left, *others = sides(written)
    rest = written[len(left) :]
    return (_LAYOUT.sub("", left).strip(), rest[1:]) if others and not rest.startswith("==") else None


def is_name_of(formula: Formula, name: str) -> bool:
    """As it is called, or as we print it."""
    printed = (p.inline(formula.symbol, Notation.of(style)) for p in (text, latex) for style in ("amari", "poole"))
    return formula.name in (name, law_name(name)) or "".join(name.split()) in ("".join(own.split()) for own in printed)


def _right_side(written: str, formula: Formula) -> str:
    """Without the formula's own name before it, and our remark after it."""
    for remark in filter(None, (formula.note, "no closed form")):
        written = written.rstrip().removesuffix(f"({remark})")
    name, rest = equation(written) or ("", written)
    if (law := law_name(name)) not in (None, formula.name):
        raise ArgumentError(f"this claim is about {law}, but it is given for {formula.name}")
    return rest if is_name_of(formula, name) else written
