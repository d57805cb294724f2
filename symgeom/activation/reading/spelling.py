"""One spelling for each name and each sign."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

from symgeom.errors import ArgumentError, ReadingError

# The first of these that a formula has is its variable.
VARIABLES = ("x", "z", "u", "X", "Z", "U", "input", "inputs", "features", "x_i", "z_i", "u_i")
PAIR = {"x1": "x1", "x_1": "x1", "x2": "x2", "x_2": "x2"}


def _letter(character: str) -> str:
    return unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")


GREEK = {_letter(chr(code)) for code in range(ord("α"), ord("ω") + 1)}

_SIGNS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("·⋅×∗∙⊙⊗", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | dict.fromkeys("\ufeff\u200b\u2061\u2062`", " ")
    | dict.fromkeys("′’‘", "'")
    | {"≥": ">=", "⩾": ">=", "≤": "<=", "⩽": "<=", "≠": "!=", "∣": "|", "ˆ": "^", "“": '"', "”": '"'}
)
# What NFKC would flatten: x² is not x2, ½ is one factor, and 𝟙 is not 1.
_PIECES = re.compile(
    "(?P<raised>[⁰¹²³⁴-⁾ˣⁿᵃᵇᵘᶻ]+)|(?P<lowered>[₊₋ₐ-ₜᵢ-ᵪ]+)|(?P<fraction>[¼-¾⅐-⅞])|(?P<one>𝟙)|(?P<mean>𝔼)|.", re.DOTALL
)


def latin_name(name: str) -> str:
    """`α`, `\\alpha` and `alpha` are one name, and so are `\\varphi` and `phi`."""
    name = unicodedata.normalize("NFKC", name).lstrip("\\")
    if name and unicodedata.name(name[0], "").startswith("GREEK"):
        return (_letter(name[0]).capitalize() if name[0].isupper() else _letter(name[0])) + name[1:]
    return re.sub(r"^var(?=(epsilon|theta|phi|rho|sigma|kappa)(?![A-Za-z]))", "", name)


def parameter_name(name: str) -> str:
    """The name that a parameter goes by. `lambda_` is how Python must spell `lambda`.

    >>> parameter_name("λ"), parameter_name("lambda_")
    ('lambda', 'lambda')
    """
    name = latin_name(name.strip())
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def refuse_repeats(names: Iterable[object]) -> None:
    """Of values that are given under `α` and `alpha`, one would be dropped."""
    seen: set[str] = set()
    for name in map(parameter_name, map(str, names)):
        if name in seen:
            raise ArgumentError(f"{name} is given twice")
        seen.add(name)


def squeezed(name: str) -> str:
    """Case, underscores, hyphens and spaces never matter in the name of a function."""
    return re.sub(r"[\s_\-‐‑–]", "", name).lower()


def normalised(text: str) -> tuple[str, list[int]]:
    """The text with one sign for each meaning, and the position in the original of each character, from 1."""
    pieces, positions = [], []
    for match in _PIECES.finditer(text):
        plain = unicodedata.normalize("NFKC", match[0]).translate(_SIGNS)
        forms = {
            "raised": f"^{{{plain}}}",
            "lowered": f"_{{{plain}}}",
            "fraction": r"\frac{" + plain.replace("/", "}{") + "}",
            "one": r"\mathbb{1}",
            "mean": r"\mathbb{E}",
        }
        pieces.append(forms.get(str(match.lastgroup), plain))
        positions += [match.start() + 1] * len(pieces[-1])
    return "".join(pieces), positions


def refuse_unspaced_product(name: str, variables: Iterable[str]) -> None:
    """Beside the variable x, a parameter `ax`, `xa` or `alphax` is more likely a product."""
    for variable in variables:
        before, found, after = name.partition(variable) if name.startswith(variable) else name.rpartition(variable)
        other = before + after
        is_factor = other in GREEK or (len(other) == 1 and other.isalpha())
        if found and is_factor and not (before and after) and name.lower() not in GREEK:
            product = "*".join(filter(None, (before, variable, after)))
            raise ReadingError(f"{name!r} is ambiguous: write {product}, or give the parameter another name")


def error_at(position: int, message: str) -> ReadingError:
    return ReadingError(f"at position {position}: {message}")
