"""What it means when two things stand side by side: a product, an argument, or something that we do not guess at."""

import ast
from dataclasses import dataclass, field

from symgeom.activation.reading import python
from symgeom.activation.reading.notation.tokens import Token
from symgeom.activation.reading.spelling import PAIR, VARIABLES, error_at
from symgeom.errors import ReadingError

_INPUTS = (*VARIABLES, *PAIR, "v", "t")


@dataclass
class Piece:
    """A node, with how it was written: its rule, its first token, and the pieces inside it."""

    node: ast.expr
    rule: str
    token: Token
    parts: list["Piece"] = field(default_factory=list)
    brackets: str = ""

    def __post_init__(self) -> None:
        self.node.position = getattr(self.node, "position", self.token.position)  # type: ignore[attr-defined]

    @property
    def is_input(self) -> bool:
        return self.rule == "name" and self.token.text in _INPUTS

    @property
    def unbraced(self) -> "Piece":
        """Braces only group, and do not show."""
        return self.parts[0].unbraced if self.brackets == "{}" and len(self.parts) == 1 else self

    def refusal(self, message: str) -> ReadingError:
        return error_at(self.token.position, message)


def within(value: ast.expr, interval: Piece) -> ast.expr:
    if len(interval.parts) != 2 or interval.brackets not in ("[]", "[)", "(]", "()"):
        raise interval.refusal("an interval is written as [a, b], (a, b), [a, b) or (a, b]")
    ops: list[ast.cmpop] = [ast.LtE() if bracket in "[]" else ast.Lt() for bracket in interval.brackets]
    return ast.Compare(interval.parts[0].node, ops, [value, interval.parts[1].node])


def product(first: Piece, *rest: Piece) -> Piece:
    """Of factors, and the signs TIMES and OVER where they are written."""
    factors: list[tuple[str, Piece]] = [("TIMES", first)]
    operator = ""
    for item in rest:
        if item.rule in ("TIMES", "OVER"):
            operator = item.rule
            continue
        if operator == "OVER" and _tail(factors[-1][1]).rule == "applied":
            raise needs_brackets(_tail(factors[-1][1]))
        if operator or not _absorbs(factors[-1][1], item):
            if not operator:
                _refuse_unclear_product(factors, item)
            factors.append((operator, item))
        operator = ""
    node = first.node
    for operator, factor in factors[1:]:
        node = ast.BinOp(node, ast.Div() if operator == "OVER" else ast.Mult(), factor.node)
    return Piece(node, "product", first.token)


def _tail(piece: Piece) -> Piece:
    """What the next factor would touch."""
    return _tail(piece.parts[-1]) if piece.rule in ("signed", "power") else piece


def needs_brackets(applied: Piece) -> ReadingError:
    return ReadingError(f"put brackets round the argument of {applied.token.text} at position {applied.token.position}")


def _absorbs(left: Piece, right: Piece) -> bool:
    """Take in what follows where it is an argument: ELU(0.5)(x), 𝟙_{x > 0}(x), 𝟙_{[0, 1]}(x) and sin 2x."""
    last, is_argument = _tail(left), right.brackets == "()" and len(right.parts) == 1
    if left.rule == "call" and is_argument and python.makes_layer(left.node):
        left.node = ast.Call(left.node, [right.node], [])
    elif last.rule == "indicator" and is_argument and (len(last.parts[0].parts) == 2 or right.parts[0].is_input):
        if len(last.parts[0].parts) == 2:
            last.node.args = [within(right.node, last.parts[0])]  # type: ignore[attr-defined]
        last.rule = "call"
    elif last.rule == "applied" and right.is_input and not right.token.spaced and last.token.text not in ("log", "ln"):
        argument, call = last.parts
        if argument.is_input or argument.rule not in ("number", "name") or len(call.node.args) > 1:  # type: ignore[attr-defined]
            return False
        call.node.args = [ast.BinOp(argument.node, ast.Mult(), right.node)]  # type: ignore[attr-defined]
        last.parts[0] = right
    else:
        return False
    return True


def _is_index(group: Piece) -> bool:
    return all(_tail(part).rule in ("number", "name") and part.rule != "power" for part in group.parts)


def _refuse_unclear_product(factors: list[tuple[str, Piece]], right: Piece) -> None:
    """People disagree on 1/2x, e^2x, √2x and 2½, so none is guessed at."""
    operator, left = factors[-1]
    last, position = _tail(left), right.token.position
    if last.rule == "applied" and right.token.kind != "FUNCTION":
        raise needs_brackets(last)
    if last.rule == "root" and last.token.text == "√" and not last.parts[0].brackets and not right.token.spaced:
        raise needs_brackets(last)
    is_power_of_number = right.rule == "power" and right.token.is_latex and last.rule != "number"
    if right.token.kind == "NUMBER" and not is_power_of_number:
        raise ReadingError(f"an operator is missing before the number at position {position}")
    if right.brackets == "[]" and not right.token.is_latex and last.rule != "number" and _is_index(right):
        raise right.refusal("an index has no meaning in a function of one number; to multiply, write *")
    is_numeric = right.rule == "fraction" and all(part.unbraced.rule == "number" for part in right.parts)
    if is_numeric and last.rule == "number" and left.rule != "power":
        raise right.refusal("a whole number beside a fraction is ambiguous: write + or *")
    is_unclear = operator == "OVER" and not (_tail(factors[-2][1]).rule == left.rule == "number" and right.token.spaced)
    while left.rule in ("signed", "power"):
        base, left = left.parts[0] if left.rule == "power" else None, left.parts[-1]
        exponent = left.parts[0] if left.rule == "signed" else left
        if base and (base.token.text == "e" or base.rule == "number") and exponent.rule in ("number", "name"):
            is_unclear |= not exponent.is_input
    if is_unclear:
        raise ReadingError(
            f"ambiguous at position {position}: add brackets or a * to show where the exponent or denominator ends"
        )
