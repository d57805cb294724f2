"""One expression in mathematical notation, as the syntax tree that Python would have for it."""

import ast
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import lark

from symgeom.activation.reading import names
from symgeom.activation.reading.constants import exact_decimal
from symgeom.activation.reading.notation.products import Piece, needs_brackets, product, within
from symgeom.activation.reading.notation.roles import kind_at, shown
from symgeom.activation.reading.notation.tokens import Token
from symgeom.activation.reading.spelling import error_at
from symgeom.errors import ReadingError

_SILENT = ("IF", "ELSE", "OTHERWISE", "OR", "AND", "NOT", "IN", "POWER", "COMMA", "SEMICOLON", "BAR_CLOSE", "END")
_COMPARISONS = {"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE, "==": ast.Eq, "=": ast.Eq, "!=": ast.NotEq}


def _called(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), [])


def _dotted(text: str) -> ast.expr:
    first, *attributes = text.split(".")
    return functools.reduce(ast.Attribute, attributes, ast.Name(first))  # type: ignore[arg-type]


def _with_pieces(method: Callable[..., Piece], _: str, children: list[Piece | lark.Token], __: object) -> Piece:
    """A token, whose value is our own token, becomes a piece with its terminal for a rule."""
    return method(*(Piece(ast.Tuple([]), c.type, c.value) if isinstance(c, lark.Token) else c for c in children))


@lark.v_args(wrapper=_with_pieces)
class _Builder(lark.Transformer[Token, Piece]):
    """One method for each rule of the grammar."""

    def number(self, first: Piece) -> Piece:
        return Piece(ast.Constant(exact_decimal(first.token.text)), "number", first.token)

    def name(self, first: Piece) -> Piece:
        return Piece(_dotted(first.token.text), "name", first.token)

    def literal(self, first: Piece) -> Piece:
        truths = {"True": True, "False": False, "None": None}
        value = truths[first.token.text] if first.rule == "TRUTH" else first.token.text
        return Piece(ast.Constant(value), "literal", first.token)

    def conditional(self, yes: Piece, test: Piece, no: Piece) -> Piece:
        return Piece(ast.IfExp(test.node, yes.node, no.node), "logic", yes.token)

    def either(self, *parts: Piece) -> Piece:
        return Piece(ast.BoolOp(ast.Or(), [part.node for part in parts]), "logic", parts[0].token)

    def both(self, *parts: Piece) -> Piece:
        return Piece(ast.BoolOp(ast.And(), [part.node for part in parts]), "logic", parts[0].token)

    def negated(self, part: Piece) -> Piece:
        return Piece(ast.UnaryOp(ast.Not(), part.node), "logic", part.token)

    def comparison(self, first: Piece, *rest: Piece) -> Piece:
        if strange := [sign.token for sign in rest[::2] if sign.token.text not in _COMPARISONS]:
            raise error_at(strange[0].position, "a definition cannot stand inside brackets")
        ops = [_COMPARISONS[sign.token.text]() for sign in rest[::2]]
        return Piece(ast.Compare(first.node, ops, [side.node for side in rest[1::2]]), "logic", first.token)

    def member(self, value: Piece, interval: Piece) -> Piece:
        return Piece(within(value.node, interval), "logic", value.token)

    def sum(self, first: Piece, *rest: Piece) -> Piece:
        node = first.node
        for sign, term in zip(rest[::2], rest[1::2], strict=True):
            node = ast.BinOp(node, ast.Add() if sign.token.text == "+" else ast.Sub(), term.node)
        return Piece(node, "sum", first.token)

    def signed(self, sign: Piece, value: Piece) -> Piece:
        node = ast.UnaryOp(ast.UAdd() if sign.token.text == "+" else ast.USub(), value.node)
        return Piece(node, "signed", sign.token, [value])

    def product(self, *parts: Piece) -> Piece:
        return product(*parts)

    def power(self, base: Piece, exponent: Piece) -> Piece:
        if base.rule == "applied" or (base.rule == "root" and base.token.text == "√" and not base.parts[0].brackets):
            raise needs_brackets(base)
        if exponent.rule == "part" and exponent.brackets == "_":  # (x)^2_+ is (x)_+^2.
            base, exponent = _positive_part(base), exponent.parts[0]
        return Piece(ast.BinOp(base.node, ast.Pow(), exponent.node), "power", base.token, [base, exponent])

    def part(self, value: Piece, sign: Piece) -> Piece:
        if "-" in sign.token.text:
            raise error_at(sign.token.position, "a negative part has two conventions: write min(x, 0) or max(-x, 0)")
        is_exponent = value.unbraced.rule == "number" and sign.token.text[0] == "_"
        node = ast.Tuple([]) if is_exponent else _positive_part(value).node
        return Piece(node, "part", value.token, [value], sign.token.text[0])

    def method(self, receiver: Piece, name: Piece, group: Piece) -> Piece:
        return Piece(_call(ast.Attribute(receiver.node, name.token.text[1:]), group), "call", receiver.token)

    def indicator(self, first: Piece, sub: Piece | None, group: Piece) -> Piece:
        return Piece(_called("𝟙", group.node), "indicator" if sub else "call", first.token, [group.unbraced])

    def absolute(self, bar: Piece, value: Piece) -> Piece:
        return Piece(_called("abs", value.node), "absolute", bar.token)

    def fraction(self, first: Piece, above: Piece, below: Piece) -> Piece:
        return Piece(ast.BinOp(above.node, ast.Div(), below.node), "fraction", first.token, [above, below])

    def root(self, first: Piece, value: Piece) -> Piece:
        return Piece(_called("sqrt", value.node), "root", first.token, [value])

    def indexed_root(self, first: Piece, degree: Piece, value: Piece) -> Piece:
        return Piece(_called("√", value.node, degree.node), "root", first.token, [value])

    def keyword(self, name: Piece, value: Piece) -> Piece:
        return Piece(ast.Tuple([]), "keyword", name.token, [value])

    def branch(self, value: Piece, condition: Piece | None = None) -> Piece:
        return Piece(
            ast.Tuple([value.node, condition.node if condition else ast.Constant(True)]), "branch", value.token
        )

    def cases(self, begin: Piece, *branches: Piece) -> Piece:
        return Piece(_called("Piecewise", *(branch.node for branch in branches)), "cases", begin.token)

    def group(self, opener: Piece, *inside: Piece) -> Piece:
        parts, brackets = list(inside[:-1]), opener.token.text + inside[-1].token.text
        if any(part.rule == "branch" for part in parts):
            if odd := [part for part in parts if part.rule != "branch"]:
                raise odd[0].refusal("this branch needs a condition, or the word otherwise")
            parts = [self.cases(opener, *parts)]
        node = parts[0].node if len(parts) == 1 else ast.Tuple([part.node for part in parts])
        if brackets == "[]" and [part.rule for part in parts] == ["logic"]:  # Iverson's bracket is a number.
            node = ast.UnaryOp(ast.UAdd(), node)
        return Piece(node, "group", opener.token, parts, brackets)

    def script(self, *children: Piece) -> Piece:
        if len(children) == 1:
            return Piece(ast.Constant(exact_decimal(str(len(children[0].token.text)))), "primes", children[0].token)
        *marks, sign, value = children
        value = self.signed(sign, value) if sign else value.unbraced
        is_order = not marks and value.brackets == "()" and value.parts and value.parts[0].token.text.isdigit()
        return Piece(value.node, "sub" if marks else "primes" if is_order else "raised", value.token, [value])

    def head(self, first: Piece, *scripts: Piece) -> Piece:
        return Piece(_dotted(first.token.text), "head", first.token, list(scripts))

    def call(self, head: Piece, group: Piece) -> Piece:
        if group.brackets == "{}" and group.unbraced.rule == "group":  # \max{(0, x)}
            group = group.unbraced
        if group.brackets in ("(]", "[)"):
            raise group.refusal("these brackets do not match")
        if group.brackets == "[]" and len(group.parts) > 1 and head.token.text.lower() == "log":
            raise head.refusal("Log[b, z] has its base first, and log(z, b) last: write log(z)/log(b)")
        return Piece(_scripted(head, _call(head.node, group)), "call", head.token)

    def applied(self, head: Piece, value: Piece) -> Piece:
        call = ast.Call(head.node, [value.node], [])
        return Piece(_scripted(head, call), "applied", head.token, [value, Piece(call, "call", head.token)])


def _call(function: ast.expr, group: Piece) -> ast.Call:
    keywords = [ast.keyword(part.token.text, part.parts[0].node) for part in group.parts if part.rule == "keyword"]
    if len({keyword.arg for keyword in keywords}) < len(keywords):
        raise group.refusal("a keyword is given twice")
    return ast.Call(function, [part.node for part in group.parts if part.rule != "keyword"], keywords)


def _scripted(head: Piece, call: ast.Call) -> ast.expr:
    """The call with its function's subscript, primes and power: log₂, ELU_α, φ′, sin² and tanh⁻¹."""
    name, scripts = head.token.text, {script.rule: script for script in head.parts}
    if len(scripts) < len(head.parts):
        raise head.refusal(f"{name} has two scripts of one kind")
    call.position = head.token.position  # type: ignore[attr-defined]
    if "sub" in scripts:
        meaning = names.bare(name) if names.is_function(name) else None
        has_one_setting = isinstance(meaning, names.Definition) and meaning.parameters.count(",") == 1
        if not (name == "log" or has_one_setting) or len(call.args) != 1:
            raise scripts["sub"].refusal(f"a subscript on {name} has no meaning that we know")
        call.args.append(scripts["sub"].node)
    if "primes" in scripts:
        call.func, call.args = ast.Name("'"), [call.func, scripts["primes"].node, *call.args]
    if "raised" not in scripts:
        return call
    power = scripts["raised"].parts[0]
    if power.rule == "number" and power.token.text.isdigit():
        return ast.BinOp(call, ast.Pow(), power.node)
    is_inverse = power.token.text == "-" and power.rule == "signed" and power.parts[0].rule == "number"
    if not (is_inverse and power.parts[0].token.text == "1" and len(scripts) == 1 and names.is_function("arc" + name)):
        raise head.refusal(f"write the power of {name} after its brackets")
    call.func = ast.Name("arc" + name)
    return call


def _positive_part(value: Piece) -> Piece:
    if not (value.unbraced.is_input or value.unbraced.rule in ("group", "sum")):
        raise value.refusal("a positive part is written x_+ or (...)_+; a parameter's subscript is a letter or digit")
    return Piece(_called("relu", value.node), "call", value.token)


class _Given(lark.lexer.Lexer):
    """The tokens are fed to the parser ready made."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *_: object) -> Iterator[lark.Token]:
        return iter(())


@functools.cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_suffix(".lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", lexer=_Given, transformer=_Builder())


def expression(tokens: list[Token]) -> ast.expr:
    """The tree of classified tokens."""
    parser = _parser().parse_interactive("")
    for index, token in enumerate(tokens):
        kind = "_" * (token.kind in _SILENT) + token.kind
        if token.text == r"\sqrt" and kind_at(tokens, index + 1) == "OPEN" and tokens[index + 1].text == "[":
            kind = "INDEXED_ROOT"
        try:
            parser.feed_token(lark.Token(kind, token))
        except lark.UnexpectedToken:
            what = "unknown command" if kind == "UNKNOWN" and token.text[0] == "\\" else "unexpected"
            place = f"'{shown(token)}' at position {token.position}"
            raise ReadingError(f"this is not a formula: {what} {place}; nothing was executed") from None
    try:
        return parser.feed_eof().node
    except lark.UnexpectedToken:
        last = tokens[-1]
        raise ReadingError(f"this is not a formula: something must follow position {last.position}") from None
