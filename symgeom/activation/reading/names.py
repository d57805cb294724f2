"""What the name of a function stands for, bare or under a prefix."""

import difflib
import functools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import sympy as sp

from symgeom.activation.reading import frameworks, vocabulary
from symgeom.activation.reading.catalogue import ALIASES, CATALOGUE, NAMES
from symgeom.activation.reading.spelling import latin_name, squeezed
from symgeom.errors import ReadingError

Scope = Mapping[str, sp.Expr | Callable[..., sp.Expr]]
CONSTANTS = {"e": sp.E, "E": sp.E, "pi": sp.pi, "Pi": sp.pi, "PI": sp.pi}
CONSTANTS |= dict.fromkeys(("inf", "Inf", "oo", "infinity", "Infinity", "infty"), sp.oo)
CONSTANTS |= dict.fromkeys(("nan", "NaN", "undefined"), sp.nan)
# These name a function before a bracket, and a parameter elsewhere.
DUAL = ("sigma", "threshold", "theta", "phi2")


class Definition(NamedTuple):
    """A function that is written in terms of others: `name(parameters) = formula`."""

    name: str
    parameters: str
    formula: str

    @property
    def is_layer(self) -> bool:
        return self.name[0].isupper()


Meaning = Definition | Callable[..., sp.Expr]


def _definition(signature: str, formula: str) -> Definition:
    """Without a formula it is our own function, under a prefix since an argument may share its name."""
    name, _, parameters = signature[:-1].partition("(")
    slots = [slot for slot in re.findall(r"(?:^|, )(\w+)", parameters) if slot not in frameworks.INERT]
    return Definition(name, parameters, formula or f"sympy.{name}({', '.join(['x'] * name[0].isupper() + slots)})")


_ENTRIES = {squeezed(name): _definition(*entry) for name, entry in zip(NAMES, CATALOGUE.items(), strict=True)}
_SYNONYMS = vocabulary.SYNONYMS | {squeezed(alias): squeezed(name) for alias, name in ALIASES.items()}


def _key(name: str) -> str:
    return "normalcdf" if name == "Phi" else _SYNONYMS.get(squeezed(name), squeezed(name))


def _literal(name: str) -> Callable[..., sp.Expr] | None:
    return vocabulary.LITERAL.get(name.replace("Phi_2", "Phi2"))


def is_function(name: str) -> bool:
    return bool(_literal(name)) or any(_key(name) in t for t in (vocabulary.FUNCTIONS, _ENTRIES, vocabulary.REFUSED))


def in_scope(name: str, scope: Scope) -> str | None:
    """The scope's own spelling of the name: `q_1` and `q1` are one."""
    spellings = (name, re.sub(r"_(?=[0-9]+$)", "", name), re.sub(r"(?<=[A-Za-z])(?=[0-9]+$)", "_", name))
    return next((spelling for spelling in spellings if spelling in scope), None)


def is_callable(name: str, scope: Scope) -> bool:
    """Whether the name is a function's, once the scope has had its say."""
    own = in_scope(name, scope)
    return is_function(name) if own is None else not isinstance(scope[own], sp.Basic)


def bare(name: str) -> Meaning:
    if meaning := _literal(name) or vocabulary.FUNCTIONS.get(_key(name)) or _ENTRIES.get(_key(name)):
        return meaning
    _refuse_if_known(name)
    hint = "; write Phi or normal_pdf" if name == "phi" else suggestion(name)
    raise ReadingError(f"unknown function {name!r}{hint} (to multiply, write {name}*(...))")


def _refuse_if_known(name: str) -> None:
    if _key(name) in vocabulary.REFUSED:
        raise ReadingError(f"{name} {vocabulary.REFUSED[_key(name)]}")


@functools.cache
def definitions(table: str) -> dict[str, Definition]:
    """The lines of one of the frameworks' tables, by name."""
    lines = [f"{name}(x, /, *, name='')" for name in frameworks.UNIVERSAL] + table.split("\n")
    found = [_definition(*line.strip().partition(" = ")[::2]) for line in lines if line.strip()]
    return {definition.name: definition for definition in found}


@functools.lru_cache(maxsize=1024)
def in_table(name: str, table: str) -> Definition | None:
    """Spelled exactly, or else in another case. A trailing underscore, which marks work in place, is passed over."""
    known = definitions(table)
    alike = (definition for other, definition in reversed(known.items()) if squeezed(other) == squeezed(name))
    return known.get(name.strip("_")) or next(alike, None)


def prefixed(prefix: str, name: str) -> Meaning:
    if prefix in frameworks.SYMPY:
        return bare(name)
    if prefix in frameworks.TABLES and (definition := in_table(name, frameworks.TABLES[prefix])):
        return definition
    _refuse_if_known(name)
    hint = f"; our own is plain {name}" if is_function(name) and _key(name) != "identity" else ""
    if prefix in frameworks.TABLES:
        raise ReadingError(f"{prefix}.{name} is not an elementwise function that we know{hint}")
    if prefix == "self":
        raise ReadingError(f"self.{name} could be any function: write it out, or pass the module itself")
    raise ReadingError(f"unknown prefix {prefix!r}: we cannot tell what its {name} does{hint}")


def method(name: str) -> Definition:
    if definition := in_table(name, frameworks.METHODS):
        return definition
    _refuse_if_known(name)
    raise ReadingError(f".{name} is not an elementwise method that we know")


def torch_layer(name: str) -> Definition | None:
    """The layer that PyTorch calls exactly this."""
    definition = definitions(frameworks.TABLES["torch.nn"]).get(name)
    return definition if definition and definition.is_layer else None


def catalogue_name(text: str) -> str | None:
    """Our own spelling, if the whole text is the name of a function, as in `Leaky ReLU` or `GELU(x)`."""
    word = r"[^\W\d_]\w+(?:[\s\-‐‑–]\w+)*|[hHΦσ](?:[\-‐‑–]\w+)?"
    match = re.fullmatch(rf"({word})\s*(?:\(\s*x?\s*\))?", text.strip()) if len(text) < 99 else None
    key = _key(latin_name(match[1])) if match else ""
    return _ENTRIES[key].name if key in _ENTRIES else key if key in vocabulary.FUNCTIONS else None


def applied_name(name: str) -> str:
    """The text that applies one of our functions to its inputs."""
    is_gated = name in NAMES and _ENTRIES[squeezed(name)].parameters.startswith("x1")
    return f"{name}(x1, x2)" if is_gated else f"{name}(x)"


def suggestion(name: str) -> str:
    known = [*NAMES, *ALIASES, *vocabulary.FUNCTIONS]
    anagrams = [word for word in known if sorted(word) == sorted(name.lower())]
    close = anagrams or difflib.get_close_matches(name.lower(), known, n=1)
    return f"; did you mean {close[0]}?" if close else "; `symgeom list` shows the names"
