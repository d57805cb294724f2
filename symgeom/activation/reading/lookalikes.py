"""Notation from papers that the grammar would read as something else. Each is refused, with what to write."""

import re

import sympy as sp

from symgeom.activation.reading.spelling import error_at
from symgeom.errors import ReadingError

_D = r"(?:d|\\(?:mathrm|text|operatorname)\s*\{\s*d\s*\}|\{\\rm\s+d\})"
_GROUP = r"(?:[^{}]|\{[^{}]*\})*"
_ANYWHERE = {
    rf"\\[dt]?frac\s*\{{\s*{_D}{_GROUP}\}}\s*\{{\s*{_D}\s*(?:\\[,;]\s*)?(?!\\cdot|\\times)[\\A-Za-z]": (
        "d/d is not read: write the derivative out, or use a prime in a formula, or .diff"
    ),
}
_IN_FORMULAS = {
    r"(?<=\w)\*\s+[-+]": "a star after a name is not read: drop it, or write the sign in brackets",
    r"[uvz]\^\{\(\d\)\}": "an index in brackets is not read: the variables of a mean are u and v",
    r"(?:sigma|σ)\s*(?:['′]|\^\{?\\prime\}?|\^\{?\d\}?|²)*\s*(?:\\left)?\([^()\[\]]*\b[uvxz]\b": (
        "here σ is the deviation of the weights: write phi(u) for the activation, sigmoid(u), or sigma*(...)"
    ),
}
_ELEMENTWISE, _MATRIX = re.compile(r"[⊗⊙]|\\o(times|dot)"), re.compile(r"[UVW](\d+|_\w+)?")


def refuse_lookalikes(text: str, is_formula: bool) -> None:
    """`is_formula` says that the text is about an activation, and is not one itself."""
    for pattern, reason in (_ANYWHERE | _IN_FORMULAS if is_formula else _ANYWHERE).items():
        if match := re.search(pattern, text):
            raise error_at(match.start() + 1, reason)


def refuse_matrices(text: str, expr: sp.Expr) -> None:
    """Papers write a gated unit as f(xW) ⊗ xV. With numbers for W and V, its two inputs would be one."""
    matrices = sorted(str(symbol) for symbol in expr.free_symbols if _MATRIX.fullmatch(str(symbol)))
    if matrices and _ELEMENTWISE.search(text):
        raise ReadingError(
            f"beside an elementwise product, {matrices[0]} looks like a weight matrix: write the two inputs of a "
            "gated unit as x1 and x2, as in silu(x1)*x2; or write * for a product of numbers"
        )
