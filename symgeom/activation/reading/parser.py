"""Read typed text into a SymPy expression. Text is never executed."""

import ast
import itertools
import re

import sympy as sp

from symgeom import symbols
from symgeom.activation.limits import MAX_LENGTH, MAX_NESTING, past_limit
from symgeom.activation.reading import python
from symgeom.activation.reading.calls import Reader
from symgeom.activation.reading.functions import Function, Value, extended, finite, inputs
from symgeom.activation.reading.lookalikes import refuse_lookalikes, refuse_matrices
from symgeom.activation.reading.names import Scope
from symgeom.activation.reading.spelling import VARIABLES, error_at, refuse_unspaced_product
from symgeom.errors import ReadingError

_FIRST_INPUTS = (symbols.x, symbols.x1)
_FENCE = re.compile(r"^\s*```\w*$|^\s*>>> ", re.MULTILINE)


def parse(text: str, scope: Scope | None = None, is_formula: bool = False) -> sp.Expr:
    """The expression that the text spells. Names outside `scope` become real symbols.

    A scope may hold functions too, as `E` in `E[f]` or `E(f)`. Primes, as in `f''(z)`, call its entry `"'"` with the
    function, their number and the argument. With a scope the text is one expression, which may be infinite or have
    infinite branches. Without one it may also be a definition or a function, which is applied to x. A formula is a
    quantity, so it may not be a bare comparison.

    >>> parse(r"\\frac{a}{2} x²")
    a*x**2/2
    """
    try:
        reader, body = Reader(scope or {}), _program(text, scope)
        refuse_lookalikes(text, is_formula)
        if is_formula and isinstance(getattr(body[-1], "value", None), ast.Compare):
            raise ReadingError(f"{text.strip()!r} is a comparison, not a quantity; an inequality goes in `assume`")
        if scope is not None:
            return extended(reader.run(body))
        expr = _of_inputs(reader, body)
        refuse_matrices(text, expr)
        return expr
    except (RecursionError, MemoryError):
        raise past_limit("the formula is nested too deeply") from None


def sides(text: str) -> list[str]:
    """The text cut at each `=` or `==` that stands outside all brackets.

    >>> sides("E[elu(u, alpha=a)] = 0")
    ['E[elu(u, alpha=a)] ', ' 0']
    """
    from symgeom.activation.reading.notation.equations import equal_signs

    _check_size(text)
    cuts = [0, *itertools.chain.from_iterable(equal_signs(text)), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def _check_size(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise past_limit(f"a formula may have at most {MAX_LENGTH} characters")
    if max(itertools.accumulate((c in "([{") - (c in ")]}") for c in text), default=0) >= MAX_NESTING:
        raise past_limit(f"nesting may be at most {MAX_NESTING} deep")


def _program(text: str, scope: Scope | None) -> list[ast.stmt]:
    _check_size(text)
    text = _FENCE.sub(lambda match: re.sub(r"\S", " ", match[0]), text).rstrip()
    if body := python.program(text, scope):
        return body
    # Setting up the grammar takes longer than most readings, so Python and the catalogue go without it.
    from symgeom.activation.reading.notation.equations import program

    return program(text, scope)


def _of_inputs(reader: Reader, body: list[ast.stmt]) -> sp.Expr:
    last = getattr(body[-1], "value", None)
    is_layer = len(body) == 1 and last is not None and python.makes_layer(last)
    result: Value = reader.layer(last) if is_layer and last else reader.run(body)
    if isinstance(result, Function) and result.is_layer:
        result = result()
    if isinstance(result, Function):
        variables, slots = inputs(result.signature), list(result.signature.parameters)
        result = result(*variables)
        for name in sorted(reader.record.free):
            refuse_unspaced_product(name, [s for s, v in zip(slots, variables, strict=False) if v in _FIRST_INPUTS])
        taken = {"x"} if symbols.x in variables else {*VARIABLES, "x1", "x2"}
        if clash := sorted(taken & reader.record.free):
            raise ReadingError(f"{clash[0]} is not this function's argument, and a parameter needs another name")
    elif finite(result).is_number and any(isinstance(value, Function) for value in reader.defined.values()):
        raise ReadingError(f"the last line gives the constant {result}: drop it, or call the function on x")
    for before, after, call in reader.record.overwritten:
        if reader.record.reads[before] > 1 and after != result:
            raise error_at(getattr(call, "position", 1), "this works in place, on a value that is also used elsewhere")
    return finite(result)
