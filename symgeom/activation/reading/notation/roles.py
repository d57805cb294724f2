"""The role that its neighbours give a token: which bar closes, what a comma in `cases` is, which name is called."""

import re
from dataclasses import replace

from symgeom.activation.limits import MAX_NESTING, past_limit
from symgeom.activation.reading import names
from symgeom.activation.reading.notation.tokens import Token
from symgeom.activation.reading.spelling import GREEK, VARIABLES, error_at
from symgeom.errors import ReadingError

OPENERS, CLOSERS = ("OPEN", "BAR_OPEN", "BEGIN"), ("CLOSE", "BAR_CLOSE", "END")
ENDS_VALUE = ("NUMBER", "NAME", "PART", *CLOSERS)
STARTS_VALUE = ("NUMBER", "NAME", "FUNCTION", "FRACTION", "ROOT", "INDICATOR", *OPENERS)
_PARTNERS = {"(": ")", "[": "]", "{": "}", "⦃": "⦄"}
_PUNCTUATION = ("AMPERSAND", "COMMA", "SEMICOLON", "COLON", "PERIOD", "IF", "GAP")
_CONDITIONS = ("COMPARE", "EQUALS", "IN", "IF", "AND", "OR")
# Before a bracket, these could as well be functions that we do not know.
_FUNCTION_LIKE = {"f", "g", "h", "phi", "psi", "Gamma", "zeta", "delta", "theta", "E", "H", "P", "W"}


def kind_at(tokens: list[Token], index: int) -> str:
    return tokens[index].kind if 0 <= index < len(tokens) else ""


def shown(token: Token) -> str:
    return token.text.replace("⦃", r"\{").replace("⦄", r"\}")


def closing(tokens: list[Token], start: int) -> int:
    """The index of the last token of the group that starts here, or of this token if it starts none."""
    depth = 0
    for index in range(start, len(tokens)):
        depth += (tokens[index].kind in OPENERS) - (tokens[index].kind in CLOSERS)
        if depth <= 0:
            return index
    return len(tokens)


def outermost(tokens: list[Token]) -> list[int]:
    """The indices of the tokens outside all brackets. A group counts by its opening."""
    indices = [0]
    while indices[-1] < len(tokens):
        indices.append(closing(tokens, indices[-1]) + 1)
    return indices[:-1]


def unbraced(tokens: list[Token]) -> list[Token]:
    """Without the braces that some editors put round the whole text and round single words, as in `{\\sigma}(x)`."""
    while tokens and tokens[0].text == "{" and closing(tokens, 0) == len(tokens) - 1 and tokens[-1].text == "}":
        if any(token.kind in ("IF", "OTHERWISE") for token in (tokens[1 + k] for k in outermost(tokens[1:-1]))):
            break
        tokens = tokens[1:-1]
    arguments = {index + 1 for index, token in enumerate(tokens) if token.kind in ("POWER", "SUB", "FRACTION", "ROOT")}
    arguments |= {closing(tokens, index + 1) + 1 for index, token in enumerate(tokens) if token.kind == "FRACTION"}
    spare = set()
    for index, (opener, word, closer) in enumerate(zip(tokens, tokens[1:], tokens[2:], strict=False)):
        if opener.text + closer.text == "{}" and word.kind != "NUMBER" and index not in arguments:
            is_argument = index > 0 and (tokens[index - 1].text == "]" or names.is_function(tokens[index - 1].text))
            spare |= set() if is_argument and word.kind == "NAME" else {index, index + 2}
    return [token for index, token in enumerate(tokens) if index not in spare]


def nested(tokens: list[Token]) -> list[Token]:
    """The tokens with each bar opening or closing, brackets that match, and `cases` as {a if p; b otherwise}."""
    done: list[Token] = []
    stack: list[int] = []
    last_group, is_doubtful = 0, False
    for index, token in enumerate(tokens):
        if token.kind == "BAR":
            follows_value, ahead = kind_at(done, len(done) - 1) in ENDS_VALUE, kind_at(tokens, index + 1)
            is_open = bool(stack) and done[stack[-1]].kind == "BAR_OPEN"
            group = done[last_group + 1 : -1] if done and done[-1].text == ")" and not is_open else []
            if ahead in ("OPEN", "NOT") and any(group[k].kind == "COMPARE" for k in outermost(group)):
                token = replace(token, kind="OR")
            elif follows_value and is_doubtful and ahead in (*STARTS_VALUE, "SIGN") and not is_open:
                raise error_at(token.position, "the bars are ambiguous: write abs(...)")
            else:
                token = replace(token, kind="BAR_CLOSE" if is_open and follows_value else "BAR_OPEN")
                is_doubtful = token.kind == "BAR_CLOSE" and ahead in STARTS_VALUE
        if token.kind in CLOSERS:
            if not stack or not _closes(done[stack[-1] :], token):
                raise ReadingError(f"the bracket {shown(token)!r} at position {token.position} closes nothing")
            last_group = stack.pop()
            if token.kind == "END":
                done[last_group + 1 :] = _rows(done[last_group + 1 :])
        done.append(token)
        if token.kind in OPENERS:
            stack.append(len(done) - 1)
            if len(stack) > MAX_NESTING:
                raise past_limit(f"nesting may be at most {MAX_NESTING} deep")
    if stack:
        token = done[stack[-1]]
        raise ReadingError(f"the open bracket {shown(token)!r} at position {token.position} is never closed")
    return done


def _closes(group: list[Token], closer: Token) -> bool:
    opener = group[0]
    if OPENERS.index(opener.kind) != CLOSERS.index(closer.kind):
        return False
    is_interval = opener.text + closer.text in ("(]", "[)") and any(token.kind == "COMMA" for token in group)
    return opener.kind != "OPEN" or is_interval or _PARTNERS[opener.text] == closer.text


def with_cases(tokens: list[Token]) -> list[Token]:
    """Branches outside all brackets, as `cases`: "a if p, b otherwise", or each after an equals sign of its own."""
    outer = outermost(tokens)
    end = next((index for index in outer if tokens[index].kind == "OTHERWISE"), 0)
    first = next((index for index in outer if tokens[index].kind == "IF" and index < end), None)
    if first is None:
        return tokens
    start = max((index + 1 for index in outer if index < first and tokens[index].kind == "EQUALS"), default=0)
    rows, is_compared = tokens[start : end + 1], False
    for index in outermost(rows):
        kind = rows[index].kind
        if is_compared and kind in ("EQUALS", "COMMA", "SEMICOLON"):
            rows[index] = replace(rows[index], kind="ROW")
        is_compared = kind in ("COMPARE", "EQUALS", "IN") if kind in _CONDITIONS else is_compared
        is_compared &= rows[index].kind != "ROW" or kind == "ROW"
    brackets = [replace(tokens[start], kind="BEGIN"), replace(tokens[end], kind="END")]
    return [*tokens[:start], brackets[0], *_rows(rows), brackets[1], *with_cases(tokens[end + 1 :])]


def _rows(tokens: list[Token]) -> list[Token]:
    """Whatever stands between a value and its condition is one IF; at the end of a row it is only punctuation."""
    done: list[Token] = []
    pending: Token | None = None
    for index in outermost(tokens):
        token = tokens[index]
        starts_row = kind_at(done, len(done) - 1) in ("", "SEMICOLON")
        if token.kind in _PUNCTUATION:
            pending = None if starts_row else pending or replace(token, kind="IF")
            continue
        if token.kind in ("ELSE", "OTHERWISE"):
            done.append(replace(token, kind="OTHERWISE"))
        elif token.kind == "ROW":
            done += [] if starts_row else [replace(token, kind="SEMICOLON")]
        else:
            is_joined = token.kind in ("AND", "OR") or kind_at(done, len(done) - 1) in ("AND", "OR")
            done += [pending] if pending and not is_joined else []
            done += tokens[index : closing(tokens, index) + 1]
        pending = None
    return done[:-1] if kind_at(done, len(done) - 1) == "SEMICOLON" else done


def classified(tokens: list[Token], scope: names.Scope) -> list[Token]:
    """The tokens of one expression, as the grammar's terminals."""
    done: list[Token] = []
    for index, token in enumerate(tokens):
        before, after = kind_at(done, len(done) - 1), kind_at(tokens, index + 1)
        kind = {"AMPERSAND": "AND", "EQUALS": "COMPARE"}.get(token.kind, token.kind)
        if kind == "COMPARE" and before == "KEYWORD":
            continue
        if (token.text in ("1", "I", "chi") and after == "SUB") or (token.text == "I" and after == "OPEN"):
            kind = "INDICATOR"
        elif kind == "NAME" and after == "EQUALS" and before in ("OPEN", "COMMA") and _in_call(done):
            kind = "KEYWORD"
        elif kind == "NAME" and before != "SUB" and _is_called(tokens, index, scope):
            kind = "FUNCTION"
        elif kind == "COMMA":
            _refuse_decimal_comma(tokens, index, done)
        elif kind == "GAP" and not (before in ENDS_VALUE and after in STARTS_VALUE):
            continue
        if kind == "FUNCTION" and kind_at(tokens, _past_scripts(tokens, index + 1)) not in STARTS_VALUE:
            raise error_at(token.position, f"{token.text} is a function, and needs an argument")
        done.append(replace(token, kind=kind))
    return done


def _enclosing(done: list[Token]) -> int:
    """The index of the bracket that is open after these tokens, or −1."""
    depth = 0
    for index in reversed(range(len(done))):
        depth += (done[index].kind in CLOSERS) - (done[index].kind in OPENERS)
        if depth < 0:
            return index
    return -1


def _in_call(done: list[Token]) -> bool:
    return kind_at(done, _enclosing(done) - 1) in ("FUNCTION", "METHOD")


def _past_scripts(tokens: list[Token], index: int) -> int:
    while (kind := kind_at(tokens, index)) in ("PRIMES", "POWER", "SUB"):
        index += kind != "PRIMES"
        index = closing(tokens, index + (kind_at(tokens, index) == "SIGN")) + 1
    return index


def _is_called(tokens: list[Token], index: int, scope: names.Scope) -> bool:
    name, start = tokens[index].text, _past_scripts(tokens, index + 1)
    if kind_at(tokens, index + 1) == "PRIMES":
        return True
    if kind_at(tokens, start) not in STARTS_VALUE:
        return False
    operand = tokens[start]
    if names.in_scope(name, scope) is not None or (names.is_function(name) and names.squeezed(name) not in names.DUAL):
        return names.is_callable(name, scope)
    if operand.kind != "OPEN" or name in (*VARIABLES, "pi", "e", "v", "q", "c"):
        return False
    if names.is_function(name):
        return not (operand.spaced and operand.is_latex)
    if start > index + 1 or (operand.spaced and operand.is_latex):
        return False
    if "." in name:
        return not operand.spaced and name.rpartition(".")[2] not in names.CONSTANTS
    stem = re.split("[_0-9]", name)[0]
    is_like_function = name in _FUNCTION_LIKE or (name == "gamma" and not operand.is_latex)
    is_factor = operand.spaced or ((len(stem) == 1 or stem.lower() in GREEK) and not is_like_function)
    # A factor needs no bracket round a multiple of the variable, so that is taken for a call, of an unknown function.
    inside = tokens[start + 1 : closing(tokens, start)]
    is_multiple = all(token.kind in ("NAME", "NUMBER", "TIMES", "GAP") for token in inside)
    has_variable = any(token.text in (*VARIABLES, "v") for token in inside)
    return not is_factor or (operand.text == "(" and is_multiple and has_variable)


def is_decimal_comma(tokens: list[Token], index: int) -> bool:
    is_between_numbers = kind_at(tokens, index - 1) == kind_at(tokens, index + 1) == "NUMBER"
    before, comma, after = tokens[index - 1 : index + 2] if is_between_numbers else [tokens[index]] * 3
    return is_between_numbers and before.text.isdigit() and after.position == comma.position + 1


def decimal_comma(tokens: list[Token], index: int) -> ReadingError:
    before, comma, after = tokens[index - 1 : index + 2]
    return ReadingError(
        f"a decimal comma at position {comma.position}: write {before.text}.{after.text}, "
        "or put a space after a comma that separates"
    )


def _refuse_decimal_comma(tokens: list[Token], index: int, done: list[Token]) -> None:
    """In an interval or a call, the number of parts tells; but max and min take any number."""
    if not is_decimal_comma(tokens, index):
        return
    opening = _enclosing(done)
    owner = done[opening - 1] if opening > 0 else None
    if owner and owner.text.lower() in ("max", "min"):
        start = next(k for k, token in enumerate(tokens) if token.position == done[opening].position)
        inside = tokens[start + 1 : closing(tokens, start)]
        if sum(inside[k].kind == "COMMA" for k in outermost(inside)) == 1:
            return
    elif owner and owner.kind in ("FUNCTION", "METHOD", "IN", "SUB", "OPEN"):
        return
    raise decimal_comma(tokens, index)
