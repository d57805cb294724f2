"""Read a typed formula into a SymPy expression."""

import ast
import difflib
import functools
import inspect
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import sympy as sp

from symgeom import symbols
from symgeom.activation.limits import MAX_DIGITS, MAX_MAGNITUDE, check_size, checked_power, past_limit
from symgeom.activation.reading import vocabulary
from symgeom.activation.reading.catalogue import ALIASES, CATALOGUE, NAMES
from symgeom.activation.reading.spelling import NAME_PREFIX, PRIME, syntax_tree
from symgeom.errors import ReadingError
from symgeom.special import LongDecimal

Scope = Mapping[str, sp.Expr | Callable[..., sp.Expr]]
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: checked_power,
    ast.BitAnd: operator.mul,
}
_COMPARISONS: dict[type, str] = {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_CONSTANTS = {"e": sp.E, "E": sp.E, "pi": sp.pi, "Pi": sp.pi, "PI": sp.pi, "True": sp.S.One, "False": sp.S.Zero}


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_\-‐‑–]", "", name).lower()


_ENTRIES = {_squeezed(name): entry for name, entry in zip(NAMES, CATALOGUE.items(), strict=True)}
_SYNONYMS = vocabulary.SYNONYMS | {_squeezed(alias): _squeezed(name) for alias, name in ALIASES.items()}


def _function_key(name: str) -> str | None:
    key = "normalcdf" if name == "Phi" else _SYNONYMS.get(_squeezed(name), _squeezed(name))
    return key if key in vocabulary.FUNCTIONS or key in _ENTRIES or key in vocabulary.REFUSED else None


def catalogue_name(text: str) -> str | None:
    """Our own spelling, if the whole text is the name of a function, as in `nn.LeakyReLU()`."""
    match = re.fullmatch(r"(?:\w+\.)*([\w\s\-‐‑–]+?)\s*(?:\(\s*x?\s*\))?", text.strip()) if len(text) < 99 else None
    key = _function_key("Phi" if match[1] == "Φ" else match[1]) if match and match[1][0].isalpha() else None
    return _ENTRIES[key][0].partition("(")[0] if key in _ENTRIES else key if key in vocabulary.FUNCTIONS else None


def suggestion(name: str) -> str:
    known = [*NAMES, *ALIASES, *vocabulary.FUNCTIONS]
    anagrams = [word for word in known if sorted(word) == sorted(name.lower())]
    close = anagrams or difflib.get_close_matches(name.lower(), known, n=1)
    return f"; did you mean {close[0]}?" if close else "; `symgeom list` shows the names"


def parse(text: str, scope: Scope | None = None) -> sp.Expr:
    """The expression that the text spells. Names outside `scope` become real symbols.

    A scope may hold functions too, as `E` in `E[f]` or `E(f)`. Primes, as in `f''(z)`, call its entry `"'"` with the
    function, their number and the argument.
    """
    try:
        return _scalar(_tree(text, scope or {}), scope or {})
    except RecursionError:
        raise past_limit("the formula is nested too deeply") from None


def sides(text: str) -> list[str]:
    """The text cut at each `=` or `==` that stands outside all brackets."""
    parts, depth, start = [], 0, 0
    for match in re.finditer(r"[(\[{]|[)\]}]|[<>!]=|==?", text):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if depth == 0 and match[0] in ("=", "=="):
            parts.append(text[start : match.start()])
            start = match.end()
    return [*parts, text[start:]]


def exact_decimal(text: str) -> sp.Expr:
    mantissa, _, exponent = text.lower().partition("e")
    if len(mantissa) > MAX_DIGITS or len(exponent) > 5 or abs(int(exponent or 0)) > MAX_DIGITS + MAX_MAGNITUDE:
        raise past_limit(f"a number may have at most {MAX_DIGITS} digits")
    number = sp.Rational(text)
    return LongDecimal(number) if len(mantissa.replace(".", "").strip("0")) > 12 else number


def _tree(text: str, scope: Scope) -> ast.expr:
    return syntax_tree(text, lambda name: PRIME in name or _is_own(name, scope) or _function_key(name) is not None)


def _is_own(name: str, scope: Scope) -> bool:
    return name in scope and not isinstance(scope[name], sp.Basic)


def _scalar(node: ast.expr, scope: Scope) -> sp.Expr:
    return check_size(_value(node, scope))


def _value(node: ast.expr, scope: Scope) -> sp.Expr:
    read = functools.partial(_scalar, scope=scope)
    match node:
        case ast.Constant(value=str(digits)):
            return exact_decimal(digits)
        case ast.Name(id=name):
            return _named(name.removeprefix(NAME_PREFIX), scope)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return -read(operand) if isinstance(sign, ast.USub) else read(operand)
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _ARITHMETIC:
            return _ARITHMETIC[type(op)](read(left), read(right))
        case ast.Compare(left=left, ops=ops, comparators=rights):
            sides = [read(side) for side in (left, *rights)]
            links = zip(sides, ops, sides[1:], strict=False)
            return sp.Mul(*(vocabulary.compare(a, _COMPARISONS[type(op)], b) for a, op, b in links))
        case ast.BoolOp(op=op, values=values):
            return (sp.Mul if isinstance(op, ast.And) else vocabulary.either)(*map(read, values))
        case ast.IfExp(test=test, body=yes, orelse=no):
            return vocabulary.where(read(test), read(yes), read(no))
        case ast.Call(func=ast.Name(id=name)):
            return _call(name.removeprefix(NAME_PREFIX), node, scope)
        case ast.Tuple():
            raise ReadingError("this is not a formula: brackets are empty, or a comma stands outside a function")
    raise ReadingError("this is not a formula")


def _named(name: str, scope: Scope) -> sp.Expr:
    if PRIME in name or _is_own(name, scope):
        raise ReadingError(f"{name.replace(PRIME, chr(39))} is a function, and needs an argument")
    if name in scope or name in _CONSTANTS:
        return scope.get(name, _CONSTANTS.get(name))
    key = _function_key(name)
    if key in vocabulary.REFUSED:
        raise ReadingError(f"{name} {vocabulary.REFUSED[key]}")
    if key is not None and name.lower() not in ("sigma", "threshold"):
        raise ReadingError(f"{name} is a function: write {name}(x)")
    if name.lower() in ("inf", "oo", "nan", "infinity", "infty", "none"):
        raise ReadingError(f"{name} is not a finite number")
    return symbols.parameter(name)


def _call(name: str, node: ast.Call, scope: Scope) -> sp.Expr:
    if PRIME in name:
        if "'" not in scope or len(node.args) != 1:
            raise ReadingError("a prime has a meaning only on a function of one argument inside a mean")
        plain = name.replace(PRIME, "")
        function = scope.get(plain) or (lambda z: parse(f"{plain}(x)", {"x": z}))
        return scope["'"](function, name.count(PRIME), _scalar(node.args[0], scope))
    key = name if _is_own(name, scope) else _function_key(name)
    if key is None:
        hint = "; write Phi or normal_pdf" if name.endswith("phi") else suggestion(name)
        raise ReadingError(f"unknown function {name!r}{hint} (to multiply, write {name}*(...))")
    if key in vocabulary.REFUSED:
        raise ReadingError(f"{name} {vocabulary.REFUSED[key]}")
    arguments: list[Any]
    if key == "piecewise":
        if not node.args or not all(isinstance(pair, ast.Tuple) and len(pair.elts) == 2 for pair in node.args):
            raise ReadingError("Piecewise takes pairs (value, condition)")
        arguments = [[_scalar(part, scope) for part in getattr(pair, "elts", [])] for pair in node.args]
    else:
        arguments = [_scalar(argument, scope) for argument in node.args]
    keywords = {str(word.arg).removeprefix(NAME_PREFIX): _scalar(word.value, scope) for word in node.keywords}
    function = scope[key] if _is_own(name, scope) else vocabulary.FUNCTIONS.get(key) or _catalogue_function(key)
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        usage = f" (it is {_ENTRIES[key][0]})" if key in _ENTRIES else ""
        raise ReadingError(f"wrong arguments for {name}{usage}: {error}; decimals take a point, not a comma") from None
    return function(*arguments, **keywords)


@functools.cache
def _catalogue_function(key: str) -> Callable[..., sp.Expr]:
    head, body = _ENTRIES[key]
    slots = [slot.partition("=") for slot in head.partition("(")[2].rstrip(")").split(", ")]
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    signature = inspect.Signature(
        [inspect.Parameter(name, kind, default=parse(default) if default else empty) for name, _, default in slots]
    )

    def function(*arguments: sp.Expr, **keywords: sp.Expr) -> sp.Expr:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return parse(body, bound.arguments)

    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
