"""Turn mathematics as people type it into a Python syntax tree. Nothing is executed."""

import ast
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

from symgeom.activation.limits import MAX_LENGTH, MAX_NESTING, past_limit
from symgeom.errors import ReadingError

# Every name gets this prefix, so that `lambda` is a name like any other, and numbers become strings, to stay exact.
NAME_PREFIX = "n_"
PRIME = "_prime_"

_SIGNS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("·⋅×∗∙", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | dict.fromkeys("\ufeff\u200b$`", " ")
    | {"≥": ">=", "≤": "<=", "≠": "!=", "∣": "|", "ˆ": "^"}
)
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ˣ]+")
_FRACTIONS = re.compile("(?<![0-9])[¼-¾⅐-⅞]")
_HEAD = re.compile(r"\s*(?:(?:\\?\w+\s*\(\s*[xzu]\s*\)|y|f|phi|φ)\s*:?=(?!=)|lambda\s+[xzu]\s*:|[xzu]\s*(?:->|↦|→))")
_TOKEN = re.compile(
    r"""(?P<skip>\s+|\\(?:left|right|operatorname|mathrm|text)\b|\\[,;!\ ])
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<operator>\\(?:cdot|times)\b|\*\*|[<>=!]=|[-+*/^<>=&,]|\b(?:if|else|and|or)\b)
      | (?P<name>√|[Α-Ωα-ω](?:_?[0-9]+|_\w+)?|\\?[A-Za-z]\w*(?:\.[A-Za-z]\w*)*)(?P<primes>['′]*)
      | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<bar>\|)""",
    re.VERBOSE | re.ASCII,
)
_OPERATORS = {"^": "**", r"\cdot": "*", r"\times": "*"}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "|": "|"}
_VALUES = ("number", "name", "group")
VARIABLES = ("x", "z", "u")
# Before a bracket, these could as well be functions that we do not know.
_FUNCTION_LIKE = {"f", "g", "h", "phi", "varphi", "psi", "gamma", "Gamma", "beta", "zeta", "delta", "theta", "H", "W"}
GREEK = {
    unicodedata.name(chr(code)).split()[-1].lower().replace("lamda", "lambda") for code in range(ord("α"), ord("ω") + 1)
}


@dataclass
class _Token:
    kind: str
    text: str
    position: int = 0
    spaced: bool = False
    inside: list["_Token"] = field(default_factory=list)


def latin_name(name: str) -> str:
    """`α`, `\\alpha` and `alpha` are one name."""
    name = unicodedata.normalize("NFKC", name).lstrip("\\")
    if name and unicodedata.name(name[0], "").startswith("GREEK"):
        letter = unicodedata.name(name[0]).split()[-1].lower().replace("lamda", "lambda")
        return (letter.capitalize() if name[0].isupper() else letter) + name[1:]
    return name


def syntax_tree(text: str, is_function: Callable[[str], bool]) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise past_limit(f"a formula may have at most {MAX_LENGTH} characters")
    text = _SUPERSCRIPTS.sub(lambda match: f"^({match[0]})", text)
    text = _FRACTIONS.sub(lambda match: f"({match[0]})", text)
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    if head := _HEAD.match(text):
        text = " " * head.end() + text[head.end() :]
    tokens = _grouped(_tokens(text))
    if not tokens:
        raise ReadingError("the text is empty: give a name such as gelu, or a formula in x")
    try:
        return ast.parse(_python_source(tokens, is_function), mode="eval").body
    except SyntaxError:
        raise ReadingError("this is not a formula: an operator lacks an operand, or is out of place") from None
    except (RecursionError, MemoryError):
        raise past_limit(f"nesting may be at most {MAX_NESTING} deep") from None


def _tokens(text: str) -> list[_Token]:
    tokens: list[_Token] = []
    position, spaced = 0, False
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            raise ReadingError(
                f"this is not a formula: unexpected {text[position]!r} at position {position + 1}; nothing was executed"
            )
        kind = "name" if match["name"] else str(match.lastgroup)
        word = _OPERATORS.get(match[0], match[0])
        if kind == "name":
            word = "sqrt" if word == "√" else latin_name(match["name"]).rpartition(".")[2]
            word += PRIME * len(match["primes"])
        if kind != "skip":
            tokens.append(_Token(kind, word, position + 1, spaced))
        position, spaced = match.end(), kind == "skip"
    return tokens


def _grouped(tokens: list[_Token]) -> list[_Token]:
    """Nest the tokens by their brackets. A bar closes if one is open and a value has just ended."""
    stack = [_Token("group", "")]
    for token in tokens:
        top = stack[-1]
        bar_closes = token.kind == "bar" and top.text == "|" and top.inside and top.inside[-1].kind in _VALUES
        if token.kind == "close" or bar_closes:
            if _CLOSERS.get(stack.pop().text) != token.text:
                raise ReadingError(f"the bracket {token.text!r} at position {token.position} closes nothing")
            continue
        top.inside.append(token)
        if token.kind in ("open", "bar"):
            token.kind = "group"
            stack.append(token)
            if len(stack) > MAX_NESTING:
                raise past_limit(f"nesting may be at most {MAX_NESTING} deep")
    if len(stack) > 1:
        raise ReadingError(f"the open bracket {stack[-1].text!r} at position {stack[-1].position} is never closed")
    return stack[0].inside


def _python_source(tokens: list[_Token], is_function: Callable[[str], bool], callee: str = "") -> str:
    _refuse_decimal_comma(tokens, callee)
    pending, words = tokens[::-1], []
    done: list[_Token] = []
    while pending:
        token = pending.pop()
        if done and done[-1].kind in _VALUES and token.kind in _VALUES:
            _refuse_unclear_product(done, token)
            done.append(_Token("operator", "*"))
            words.append("*")
        is_keyword = bool(pending) and pending[-1].text == "="
        if token.kind == "name" and token.text == "frac" and [t.kind for t in pending[-2:]] == ["group"] * 2:
            token = _Token("group", "(", inside=[pending.pop(), _Token("operator", "/"), pending.pop()])
        if token.kind == "name" and is_function(token.text) and not is_keyword and _has_operand(pending):
            words.append(_call(token, pending, is_function))
            token = _Token("group", "(")
        elif token.kind == "group":
            opening = f"{NAME_PREFIX}abs(" if token.text == "|" else "("
            words.append(opening + _python_source(token.inside, is_function) + ")")
        elif token.kind == "name" and pending and _is_unknown_call(token, pending[-1]):
            words.append(f"{NAME_PREFIX}{token.text}()")  # The reader names it, and suggests a known one.
            pending.pop()
        else:
            words.append({"number": repr(token.text), "name": NAME_PREFIX + token.text}.get(token.kind, token.text))
        done.append(token)
    return " ".join(words)


def _has_operand(pending: list[_Token]) -> bool:
    is_power = len(pending) >= 3 and pending[-1].text == "**" and {t.kind for t in pending[-3:-1]} <= set(_VALUES)
    return is_power or (bool(pending) and pending[-1].kind in _VALUES)


def _call(name: _Token, pending: list[_Token], is_function: Callable[[str], bool]) -> str:
    """Consume `f(…)`, `f x` or `f^2(…)`."""
    power = ""
    if pending[-1].text == "**":
        pending.pop()
        power = _python_source([pending.pop()], is_function)
        if not re.fullmatch(r"\(?'[0-9]+'\)?", power):
            raise ReadingError(f"write the power of {name.text} at position {name.position} after its brackets")
    operand = pending.pop()
    is_bracketed = operand.kind == "group" and operand.text != "|"
    if not is_bracketed and pending and (pending[-1].kind in _VALUES or pending[-1].text in ("**", "/")):
        raise ReadingError(f"put brackets round the argument of {name.text} at position {name.position}")
    arguments = _python_source(operand.inside if is_bracketed else [operand], is_function, name.text)
    return f"{NAME_PREFIX}{name.text}({arguments})" + (f" ** {power}" if power else "")


def _is_unknown_call(name: _Token, following: _Token) -> bool:
    if following.kind != "group" or following.text == "|" or name.text in (*VARIABLES, "pi", "e"):
        return False
    stem = re.split("[_0-9]", name.text)[0]
    is_factor = (len(stem) == 1 or stem in GREEK or following.spaced) and (
        name.text not in _FUNCTION_LIKE or following.spaced
    )
    return not is_factor or [token.text for token in following.inside] in [[variable] for variable in VARIABLES]


def _refuse_unclear_product(done: list[_Token], right: _Token) -> None:
    """People disagree on 1/2x and e^2x, so neither is guessed at."""
    if right.kind == "number":
        raise ReadingError(f"an operator is missing before the number at position {right.position}")
    before = done[:-1]
    operand = done[-1]
    while True:
        while before and before[-1].text in ("+", "-") and (len(before) == 1 or before[-2].kind == "operator"):
            before.pop()
        if len(before) < 2 or before[-1].text not in ("**", "/"):
            return
        left = before[-2]
        if before[-1].text == "/":
            if left.kind == operand.kind == "number" and right.spaced:
                return
            break
        if (left.text == "e" or left.kind == "number") and operand.kind != "group" and operand.text not in VARIABLES:
            break
        before, operand = before[:-2], left
    raise ReadingError(
        f"ambiguous at position {right.position}: add brackets or a * to show where the exponent or denominator ends"
    )


def _refuse_decimal_comma(tokens: list[_Token], callee: str) -> None:
    commas = [index for index, token in enumerate(tokens) if token.text == ","]
    if callee and not (callee.lower() in ("max", "min") and len(commas) > 1):
        return  # The number of arguments tells.
    for index in commas:
        if 0 < index < len(tokens) - 1:
            before, after = tokens[index - 1], tokens[index + 1]
            if before.text.isdigit() and after.kind == "number" and not after.spaced:
                raise ReadingError(
                    f"a decimal comma at position {tokens[index].position}: write {before.text}.{after.text}, "
                    "or put a space after a comma that separates"
                )
