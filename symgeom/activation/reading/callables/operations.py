"""What the tracers share: constants, named operations, and the way a framework is asked to run a function."""

import functools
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
from symgeom.special import Unspecified

Floats = NDArray[np.float64]
Foreign = Callable[..., object]
# An expression for each entry. They differ where a function lays its terms along an axis of its own.
Entries = NDArray[np.object_]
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


def each(function: Callable[..., Value], *arrays: Entries | Value) -> Entries:
    return np.asarray(np.frompyfunc(functools.cache(function), len(arrays), 1)(*arrays), object)


def folded(function: Callable[..., Value], entries: Entries | Value, axis: int) -> Entries:
    return np.frompyfunc(functools.cache(function), 2, 1).reduce(entries, axis)


def only(entries: Entries | Value) -> Value:
    """The one expression that all entries have."""
    distinct = set(np.asarray(entries, object).flat) or {Unspecified(0)}
    if len(distinct) > 1:
        raise ReadingError(NOT_UNIFORM)
    return distinct.pop()


def mixing(name: str) -> ReadingError:
    return ReadingError(f"it is not a function of one number: {name} mixes several neurons")


def applied(name: str, table: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> sp.Expr:
    """The result of the operation that one of the frameworks' tables calls `name`."""
    if name == "add" and not keywords:
        return vocabulary.added(*map(extended, arguments))
    return extended(function_of(check_known(name, table))(*arguments, **keywords))


def check_known(name: str, table: str) -> names.Definition:
    """Its definition. An unknown operation is named before its arguments, which may have any shape, are read."""
    if definition := names.in_table(name, table):
        return definition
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
