"""Text that is plain Python, as a syntax tree. Python's own parser reads it, and nothing is executed."""

import ast
import itertools
import re
import warnings
from typing import TypeGuard

from symgeom.activation.reading import names
from symgeom.activation.reading.constants import DECIMAL, exact_decimal
from symgeom.activation.reading.spelling import error_at
from symgeom.errors import ReadingError

# Python would read these, but as something else: x_+, x^+, an absolute value, and a decimal comma in max or min.
_MATHEMATICS = re.compile(
    r"(?<!lambda)_[-+]|\^\s*(?:\+|-\s)|(?:^|[^)\s])\s*\||\|\s*[^(\s~]|(?i:max|min)\([^()]*[0-9],[0-9]|[^\x00-\x7f]"
)
_DERIVATIVE = re.compile(r"(?i)grad|prime|deriv|backward|diff|^d_?(?=sig|tanh|.?elu|s[wio]|mish)|^d_|_d$")
_PRIME = re.compile(r"(?i)d[a-z_]{0,3}|p{1,2}|slope|[0-9]")  # beside another function's name, as in df or tanh_p
_DEFINITION = re.compile(r"^\s*(?:def|class|import|from) ", re.MULTILINE)


def _opening(text: str) -> str:
    """Pasted code keeps its indentation."""
    return "if 1:\n" if re.match(r"(\s*\n)?[ \t]+\S", text) else ""


def parsed(text: str) -> list[ast.stmt]:
    """The statements, with `^` as a power and exact numbers. Each node has its `position` in the text."""
    opening = _opening(text)
    source = opening + text.replace("^", "**")
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    encoded = source.encode()
    starts = [0, *itertools.accumulate(map(len, encoded.splitlines(keepends=True)))]
    widths = (2 if character == "^" else len(character.encode()) for character in text)
    positions = [0] * len(opening) + [place for place, width in enumerate(widths, 1) for _ in range(width)]
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.stmt):
            start = starts[node.lineno - 1] + node.col_offset
            node.position = positions[start]  # type: ignore[union-attr]
            if isinstance(node, ast.Constant) and type(node.value) in (int, float, complex):
                digits = encoded[start : start + (node.end_col_offset or 0) - node.col_offset].decode().replace("_", "")
                if not re.fullmatch(DECIMAL, digits):
                    raise error_at(positions[start], f"{digits} is not a real decimal number")
                node.value = exact_decimal(digits)
    return [*tree.body[0].body, *tree.body[1:]] if opening else tree.body  # type: ignore[attr-defined]


def program(text: str, scope: names.Scope | None) -> list[ast.stmt] | None:
    """The statements, if the text is Python and can mean nothing else. The last gives the result."""
    is_code = scope is None and bool(_DEFINITION.search(text))
    if not is_code and _MATHEMATICS.search(re.sub("#.*", "", text)):
        return None
    try:
        body = parsed(text)
    except (SyntaxError, UnicodeError) as error:
        if is_code:
            raise error_at(_position(text, error), f"this is not valid Python: {error.args[0]}") from None
        return None
    is_code = is_code or (scope is None and len(body) > 1 and isinstance(body[-1], ast.Return))
    if not body or not (is_code or _is_plain(body, scope)):
        return None
    match body[-1]:
        case ast.Expr(value=value) | ast.Assign(value=value, targets=[ast.Name()]):
            return [*body[:-1], ast.Return(value)]
        case ast.FunctionDef() | ast.ClassDef():
            return [*body, ast.Return(ast.Name(_outermost(body)))]
    return body


def _outermost(body: list[ast.stmt]) -> str:
    """Of the functions and classes, the one that no other uses."""
    named = {part.name: part for part in body if isinstance(part, ast.FunctionDef | ast.ClassDef)}
    used = {
        node.id
        for name, part in named.items()
        for node in ast.walk(part)
        if isinstance(node, ast.Name) and node.id != name
    }
    first, *others = [name for name in named if name not in used] or named
    affixes = [first.replace(name, "", 1).strip("_") for name in named if name != first and name in first]
    if others or (len(named) > 1 and _DERIVATIVE.search(first)) or any(map(_PRIME.fullmatch, affixes)):
        raise ReadingError(f"the text defines {', '.join(named)}: keep the activation alone, or call it in a last line")
    return first


def _position(text: str, error: Exception) -> int:
    line, column = getattr(error, "lineno", 1) or 1, getattr(error, "offset", 1) or 1
    return len("".join(text.splitlines(keepends=True)[: line - 1 - bool(_opening(text))])) + column


def _is_plain(body: list[ast.stmt], scope: names.Scope | None) -> bool:
    """Not so `x(1 + x)`, `2[x + 1]`, `a = b = c`, or a formula that goes on in a second line."""
    *earlier, last = body
    if not isinstance(last, ast.Expr) and (scope is not None or not isinstance(last, ast.Assign | ast.Return)):
        return False
    nodes = [node for statement in body for node in ast.walk(statement)]
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    assigned = [getattr(statement, "targets", [None]) for statement in earlier]
    if not all(scope is None and getattr(targets[0], "id", None) in used for targets in assigned):
        return False
    if earlier and isinstance(getattr(last, "value", None), ast.UnaryOp):
        return False
    pairs = [pair for node in nodes if isinstance(node, ast.Call) for pair in node.args]
    for node in nodes:
        match node:
            case ast.List() if any(node in call.args for call in nodes if _is_prefixed(call)):
                pass
            case ast.Assign(targets=[ast.Name()]):
                pass
            case ast.Assign() | ast.Subscript() | ast.List() | ast.Set() | ast.Dict() | ast.Compare(ops=[ast.In()]):
                return False
            case ast.Tuple() if node not in pairs:
                return False
            case ast.Call(func=ast.Name(id=name)) if not (names.is_callable(name, scope or {}) or name == "partial"):
                return False
            case ast.Call(func=function) if not isinstance(function, ast.Name | ast.Attribute | ast.Lambda):
                if not makes_layer(function):
                    return False
    return True


def _is_prefixed(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)


def makes_layer(node: ast.expr) -> bool:
    """Whether this is a constructor, such as `nn.ELU(alpha)`, or `ELU(0.5)` with numbers alone."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name, value=ast.Name(id=module) | ast.Attribute(attr=module))):
            return name[0].isupper() and module in ("nn", "layers")
        case ast.Call(func=ast.Name(id=name), args=arguments) if names.torch_layer(name):
            return not any(isinstance(part, ast.Name) for argument in arguments for part in ast.walk(argument))
    return False
