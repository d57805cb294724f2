"""A formula as a paper states it: a left-hand side, a chain of equal forms, and definitions after "where"."""

import ast
import graphlib
import keyword
from dataclasses import dataclass, replace

from symgeom.activation.reading import names
from symgeom.activation.reading.notation import grammar, roles
from symgeom.activation.reading.notation.roles import kind_at
from symgeom.activation.reading.notation.tokens import Token, scan
from symgeom.activation.reading.spelling import PAIR, VARIABLES, error_at
from symgeom.errors import ReadingError

_EQUALS = ("EQUALS", "ROUGHLY")
_BREAKS = ("COMMA", "SEMICOLON", "PERIOD", "GAP", "ROW", "WHERE")
_JOINS = ("SIGN", "TIMES", "OVER", *_EQUALS)


@dataclass
class _Head:
    """A left-hand side. `arguments` is None for a bare name."""

    name: str
    arguments: list[str] | None


def equal_signs(text: str) -> list[tuple[int, int]]:
    """Where each `=` or `==` outside all brackets starts and ends."""
    tokens = roles.nested(scan(text, {}))
    signs = [token for token in (tokens[index] for index in roles.outermost(tokens)) if token.text in ("=", "==")]
    return [(sign.position - 1, sign.position - 1 + len(sign.text)) for sign in signs]


def program(text: str, scope: names.Scope | None) -> list[ast.stmt]:
    """The statements that Python would have for the text. With a scope it is one expression."""
    clauses = _clauses(roles.with_cases(roles.nested(roles.unbraced(scan(text, scope or {})))))
    if not clauses:
        raise ReadingError("the text is empty: give a name such as gelu, or a formula in x")
    main, *others = clauses
    definitions = [_definition(clause) for clause in others]
    known = dict(scope or {}) | {head.name: _defined for head, _ in definitions if head.arguments is not None}
    if scope is None:
        variables, forms = _statement(main, known)
    else:
        variables, forms = None, [main]
        if signs := [main[index] for index in roles.outermost(main) if main[index].kind in _EQUALS]:
            raise error_at(signs[0].position, "this is an equation, where one expression is needed")
    trees = [_tree(form, known) for form in forms]
    result = trees[0] if len(trees) == 1 else ast.Call(ast.Name("="), trees, [])
    body = [*_assignments(definitions, result, known), ast.Return(result)]
    if variables is None:
        return body
    return [ast.FunctionDef("=", _arguments(variables), body, []), ast.Return(ast.Name("="))]


def _defined() -> None:
    """Stands in the scope for a function that the text defines."""


def _tree(tokens: list[Token], scope: names.Scope) -> ast.expr:
    return grammar.expression(roles.classified(tokens, scope))


def _arguments(variables: list[str]) -> ast.arguments:
    if bad := [name for name in variables if not name.isidentifier() or keyword.iskeyword(name)]:
        raise ReadingError(f"{bad[0]!r} cannot name a variable")
    return ast.arguments([], [ast.arg(name) for name in variables], None, [], [], None, [])


def _clauses(tokens: list[Token]) -> list[list[Token]]:
    """The main statement, and each that follows it. Alignment marks and final punctuation are dropped."""
    groups = [tokens[index : roles.closing(tokens, index) + 1] for index in roles.outermost(tokens)]
    is_aligned = any(group[0].kind == "ROW" for group in groups)
    for index in roles.outermost(tokens):
        if tokens[index].kind == "COMMA" and roles.is_decimal_comma(tokens, index):
            raise roles.decimal_comma(tokens, index)
    kinds = ["", *(group[0].kind for group in groups), ""]
    kept = [
        group
        for before, group, after in zip(kinds, groups, kinds[2:], strict=False)
        if group[0].kind != "AMPERSAND" or not (is_aligned or before in _EQUALS or after in _EQUALS)
    ]
    clauses: list[list[Token]] = [[]]
    pending: list[str] = []
    is_lambda = tokens[:1] and tokens[0].text == "lambda" and "COLON" in kinds
    for group in kept:
        kind = group[0].kind
        in_head = is_lambda and all(token.kind != "COLON" for token in clauses[0])
        if (kind in _BREAKS and not in_head) or (kind == "AND" and len(clauses) > 1):
            pending.append(kind)
            continue
        # A new line or a wide space beside an operator only lays the formula out.
        is_layout = set(pending) <= {"ROW", "GAP"} and (
            kind in (*_JOINS, "IF", "ELSE") or kind_at(clauses[-1], len(clauses[-1]) - 1) in (*_JOINS, "IF", "ELSE")
        )
        if pending and clauses[-1] and not is_layout:
            clauses.append([])
        clauses[-1] += group
        pending = []
    return clauses if clauses[0] else []


def _sides(tokens: list[Token]) -> tuple[list[list[Token]], list[Token]]:
    cuts = [index for index in roles.outermost(tokens) if tokens[index].kind in _EQUALS]
    sides = [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]
    if not all(sides):
        raise error_at(
            tokens[cuts[min(sides.index([]), len(cuts) - 1)]].position, "this sign needs a formula on each side"
        )
    return sides, [tokens[index] for index in cuts]


def _head(tokens: list[Token]) -> _Head | None:
    """A name, perhaps with scripts, and then perhaps its arguments in brackets: y, f(x), ELU_α(x), g(x; a)."""
    starts = roles.outermost(tokens)
    has_arguments = len(starts) > 1 and tokens[starts[-1]].text == "("
    label = [tokens[index] for index in (starts[:-1] if has_arguments else starts)]
    for before, token in zip([None, *label], label, strict=False):
        is_script = token.kind == "SUB" or (before is not None and before.kind == "SUB")
        is_word = token.kind in ("NAME", "FUNCTION", "UNKNOWN") and token.text[-1].isalnum()
        is_prose = before is not None and "UNKNOWN" in (before.kind, token.kind) and (is_word or token.text == "-")
        if not (is_script or is_prose or (is_word and (before is None or before.text == "-"))):
            return None
    if not has_arguments:
        return _Head(label[0].text, None) if label[0].kind != "FUNCTION" else None
    inside = tokens[starts[-1] + 1 : -1]
    is_list = all(token.kind in ("COMMA", "SEMICOLON") for token in inside[1::2])
    if not (is_list and len(inside) % 2 and all(token.kind == "NAME" for token in inside[::2])):
        return None
    stop = next((index for index, token in enumerate(inside) if token.kind == "SEMICOLON"), len(inside))
    return _Head(label[0].text, [token.text for token in inside[:stop:2]])


def _statement(tokens: list[Token], scope: names.Scope) -> tuple[list[str] | None, list[list[Token]]]:
    """The variables that the main clause declares, if any, and its equal forms."""
    kinds = [token.kind for token in tokens]
    if kinds[0] == "RETURN" and len(tokens) > 1:
        return None, [tokens[1:]]
    if tokens[0].text == "lambda" and "COLON" in kinds[:-1] and set(kinds[1 : kinds.index("COLON") : 2]) == {"NAME"}:
        stop = kinds.index("COLON")
        if set(kinds[2:stop:2]) <= {"COMMA"}:
            return [token.text for token in tokens[1:stop:2]], [tokens[stop + 1 :]]
    if kinds[:2] == ["NAME", "COLON"] and kinds[2:4] == ["NAME", "ARROW"]:
        tokens, kinds = tokens[2:], kinds[2:]
    if kinds[:2] == ["NAME", "ARROW"] and len(tokens) > 2:
        return [tokens[0].text], [tokens[2:]]
    sides, signs = _sides(tokens)
    arguments: list[str] | None = None
    while signs and (head := _head(sides[0])):
        is_first = sides[0][0] is tokens[0]
        if not is_first and (head.arguments is None or names.is_callable(head.name, scope)):
            break
        arguments, sides, signs = arguments or head.arguments, sides[1:], signs[1:]
    if rough := [sign for sign in signs if sign.kind == "ROUGHLY"]:
        raise error_at(rough[0].position, "an exact form and an approximate one are two functions: keep one of them")
    if signs and sides[0][0] is tokens[0] and any(token.kind == "PRIMES" for token in sides[0]):
        raise error_at(tokens[0].position, "this defines a derivative: give the activation itself")
    return arguments and _variables(arguments, tokens[0]), sides


def _variables(arguments: list[str], start: Token) -> list[str]:
    """Those of a left-hand side's arguments that are inputs. The others are parameters."""
    if len(arguments) == 1:
        return arguments
    if usual := [name for name in VARIABLES if name in arguments]:
        return usual[:1]
    if len(pair := sorted(name for name in arguments if name in PAIR)) == 2:
        return pair
    raise error_at(start.position, "call the variable x, or the two inputs of a gated unit x1 and x2")


def _definition(tokens: list[Token]) -> tuple[_Head, list[Token]]:
    sides, _ = _sides(tokens)
    head = _head(sides[0]) if len(sides) == 2 else None
    if head is None:
        raise error_at(
            tokens[0].position,
            "this is not a formula: after a comma or a wide space, only a definition such as a = 0.1 may follow",
        )
    if (
        head.arguments is not None
        and [token.kind for token in sides[1]] == ["NAME"]
        and names.is_function(sides[1][0].text)
    ):
        return head, [*sides[1], *(replace(token, spaced=False) for token in sides[0][1:])]  # σ(x) is the sigmoid.
    return head, sides[1]


def _assignments(definitions: list[tuple[_Head, list[Token]]], result: ast.expr, scope: names.Scope) -> list[ast.stmt]:
    """The definitions, each after those that it uses. Every one must be needed."""
    values: dict[str, ast.expr] = {}
    for head, tokens in definitions:
        if head.name in values or head.name in VARIABLES:
            raise error_at(tokens[0].position, f"{head.name} cannot be defined here")
        tree = _tree(tokens, scope)
        values[head.name] = tree if head.arguments is None else ast.Lambda(_arguments(head.arguments), tree)
    uses = {
        name: {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id in values}
        for name, tree in {**values, "=": result}.items()
    }
    if unused := sorted(values.keys() - set().union(*uses.values())):
        raise ReadingError(f"{unused[0]} is defined, but the formula does not use it")
    try:
        order = [name for name in graphlib.TopologicalSorter(uses).static_order() if name in values]
    except graphlib.CycleError as error:
        raise ReadingError(f"{error.args[1][0]} is defined in terms of itself") from None
    return [ast.Assign([ast.Name(name)], values[name]) for name in order]
