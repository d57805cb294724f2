"""What the tracers share: constants, named operations, and the way a framework is asked to run a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symgeom.activation.reading import names, vocabulary
from symgeom.activation.reading.calls import function_of
from symgeom.activation.reading.constants import recognised
from symgeom.activation.reading.functions import Value, extended
from symgeom.errors import ReadingError

Floats = NDArray[np.float64]
Foreign = Callable[..., object]
PER_CHANNEL = "it has a value for each channel, so it is not one function of one number"
NOT_UNIFORM = f"{PER_CHANNEL}, or it computes a part outside its framework"


@dataclass(frozen=True)
class Subject:
    """A function, as one framework calls it. `run` raises whatever the function does if it is not that framework's."""

    run: Callable[[Sequence[Floats]], Floats]
    trace: Callable[[Sequence[Floats], Sequence[sp.Symbol]], sp.Expr]


def constant(array: object) -> sp.Expr:
    """The one number that an array holds throughout."""
    distinct = np.unique(np.asarray(array))
    if distinct.dtype.kind == "c":
        raise ReadingError("it computes with complex numbers")
    if distinct.size != 1:
        raise ReadingError(NOT_UNIFORM)
    return recognised(float(distinct[0]))


def applied(name: str, table: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> sp.Expr:
    """The result of the operation that one of the frameworks' tables calls `name`."""
    if name == "add" and not keywords:
        return vocabulary.added(*map(extended, arguments))
    if definition := names.in_table(name, table):
        return extended(function_of(definition)(*arguments, **keywords))
    raise unknown(name)


def unknown(name: str) -> ReadingError:
    reason = vocabulary.REFUSED.get(name.strip("_"), "we do not know")
    return ReadingError(f"it uses the operation {name}, which {reason}")


def cast(value: sp.Expr, kind: str) -> sp.Expr:
    """To a type of NumPy's kind: f for floats, b for truth values, i or u for integers."""
    if kind == "f" or value.is_Integer or vocabulary.is_indicator(value):
        return value
    if kind == "b":
        return vocabulary.compare(value, "!=", sp.S.Zero)
    raise ReadingError("it casts to integers, which makes infinitely many jumps, or to complex numbers")
